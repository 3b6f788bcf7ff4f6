//! The measurements that the rail and the dashboard show.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::dashboard::{Bandwidth, Decoding, History};
use crate::engine::protocol::{Answer, CacheUsage, PageMap, Prefill, Resident, ServerFigures};
use crate::monitor::Sample;

/// A point of the graph covers at least this long, which evens out the jitter between single tokens.
const POINT: Duration = Duration::from_millis(100);
const POINTS_KEPT: usize = 256;
const LONG_SILENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default)]
pub struct Meters {
    /// Decoding speeds in tok/s, oldest first. The time between answers is left out.
    pub speeds: VecDeque<f64>,
    /// Over the running or latest answer.
    pub decode_tok_s: Option<f64>,
    /// Since the running answer's latest token, if that is long enough to be told.
    pub silence: Option<Duration>,
    pub prefill: Option<Prefill>,
    pub cache: Option<CacheUsage>,
    pub pages: Option<PageMap>,
    pub machine: Sample,
    pub server: ServerFigures,
    pub bandwidth: Bandwidth,
    pub history: History,
    answer: Option<Stretch>,
    point: Option<Stretch>,
    aside: HashMap<PathBuf, Aside>,
}

/// The speeds of a model that is not the current one.
#[derive(Clone, Debug)]
struct Aside {
    speeds: VecDeque<f64>,
    decode_tok_s: Option<f64>,
    prefill: Option<Prefill>,
    decoding: Decoding,
    prefill_tok_s: Option<f64>,
}

/// The tokens that followed the one at `start`.
#[derive(Clone, Copy, Debug)]
struct Stretch {
    start: Instant,
    end: Instant,
    tokens: u32,
}

impl Stretch {
    fn starting(at: Instant) -> Self {
        Self { start: at, end: at, tokens: 0 }
    }

    fn extended(stretch: Option<Self>, at: Instant) -> Self {
        stretch.map_or(Self::starting(at), |old| Self { end: at, tokens: old.tokens + 1, ..old })
    }

    fn tok_s(self) -> Option<f64> {
        (self.end > self.start).then(|| f64::from(self.tokens) / (self.end - self.start).as_secs_f64())
    }
}

impl Meters {
    /// Puts the speeds of the model at `path` aside, for when it is used again. The next has already reported its cache.
    pub fn leave_model(&mut self, path: PathBuf) {
        let (decoding, prefill_tok_s) = self.history.swap_model(Decoding::default(), None);
        let (speeds, decode_tok_s, prefill) =
            (std::mem::take(&mut self.speeds), self.decode_tok_s.take(), self.prefill.take());
        self.aside.insert(path, Aside { speeds, decode_tok_s, prefill, decoding, prefill_tok_s });
    }

    /// Brings back the speeds of the model at `path`. Those of a model that is no longer `loaded` are forgotten.
    pub fn enter_model(&mut self, path: &Path, loaded: &[Resident]) {
        self.aside.retain(|path, _| loaded.iter().any(|model| model.path == *path));
        if let Some(Aside { speeds, decode_tok_s, prefill, decoding, prefill_tok_s }) = self.aside.remove(path) {
            (self.speeds, self.decode_tok_s, self.prefill) = (speeds, decode_tok_s, prefill);
            self.history.swap_model(decoding, prefill_tok_s);
        }
    }

    /// The current model runs elsewhere now, so its averages begin again.
    pub fn change_device(&mut self) {
        self.history.change_device();
        (self.answer, self.point, self.decode_tok_s) = (None, None, None);
    }

    /// The figures of the answer before stay until this one has its own, since it may yet be refused.
    pub fn start_answer(&mut self) {
        (self.answer, self.point, self.silence) = (None, None, None);
    }

    /// `at` is when the engine gave the token, however much later it is seen here.
    pub fn token(&mut self, at: Instant) {
        if self.answer.is_none() {
            self.decode_tok_s = None;
        }
        let (answer, point) = (Stretch::extended(self.answer, at), Stretch::extended(self.point, at));
        (self.answer, self.point, self.silence) = (Some(answer), Some(point), None);
        if point.end - point.start >= POINT {
            self.plot(point);
            (self.point, self.decode_tok_s) = (Some(Stretch::starting(at)), answer.tok_s());
        }
    }

    pub fn listen(&mut self, now: Instant) {
        self.silence =
            self.answer.map(|answer| now.saturating_duration_since(answer.end)).filter(|&time| time >= LONG_SILENCE);
    }

    pub fn finish_answer(&mut self, answer: &Answer) {
        // An answer shorter than one point still leaves its mark.
        if let Some(whole) = self.answer.take().filter(|whole| whole.end - whole.start < POINT) {
            self.plot(whole);
        }
        (self.decode_tok_s, self.prefill) = (answer.decode_tok_s, Some(answer.prefill));
    }

    fn plot(&mut self, stretch: Stretch) {
        self.speeds.extend(stretch.tok_s());
        if self.speeds.len() > POINTS_KEPT {
            self.speeds.pop_front();
        }
    }
}
