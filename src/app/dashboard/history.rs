//! What has been measured since the chat began, within fixed bounds. It is recorded whether or not anyone looks.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::decoding::Decoding;
use super::record::{Answered, GpuMoment, Moment, SplitMs, VramMoment};
use super::series::Series;
use crate::app::figures;
use crate::engine::protocol::{Answer, CacheUsage, ModelInfo, Prefill, Profile, Vram};
use crate::monitor::Sample;

/// An hour of them while the dashboard is open, and two otherwise.
pub const MOMENTS_KEPT: usize = 7200;
pub const ANSWERS_KEPT: usize = 500;
const STACKS_KEPT: usize = 256;
/// After a longer silence the process was stopped, and a sample says nothing about that time.
const SAMPLE_REACH: Duration = Duration::from_secs(3);

/// Times count from `origin`.
#[derive(Clone, Debug, Default)]
pub struct History {
    pub origin: Option<Instant>,
    pub now: Duration,
    /// Where the series of the machine end.
    pub sampled: Duration,
    pub decode: Series,
    pub prefill: Series,
    pub resident: Series,
    pub cpu: Series,
    pub gpus_busy: Vec<Series>,
    /// Of the current model's latest prompt that was long enough to tell.
    pub prefill_tok_s: Option<f64>,
    pub moments: VecDeque<Moment>,
    pub answers: VecDeque<Answered>,
    /// The stacks of specialists in the order in which they were first seen, which gives each a lasting colour.
    stacks: Vec<String>,
    running: Decoding,
    latest: Decoding,
    /// Since the last moment.
    recent: Decoding,
    recent_prefill_tok_s: Option<f64>,
}

impl History {
    /// The running answer's, or the one's before until that has decoded something.
    pub fn decoding(&self) -> &Decoding {
        if self.running.steps > 0 { &self.running } else { &self.latest }
    }

    /// 0 is the base model's.
    pub fn colour_of(&self, stack: &str) -> usize {
        self.stacks.iter().position(|known| known == stack).map_or(0, |index| index + 1)
    }

    pub fn meet(&mut self, stack: &str) {
        if !stack.is_empty() && self.colour_of(stack) == 0 {
            if self.stacks.len() == STACKS_KEPT {
                self.stacks.clear();
            }
            self.stacks.push(stack.into());
        }
    }

    /// Takes another model's latest decoding and prefill speed, and returns those that it had.
    pub fn swap_model(&mut self, latest: Decoding, prefill_tok_s: Option<f64>) -> (Decoding, Option<f64>) {
        (std::mem::replace(&mut self.latest, latest), std::mem::replace(&mut self.prefill_tok_s, prefill_tok_s))
    }

    pub fn change_device(&mut self) {
        (self.running, self.latest, self.recent, self.prefill_tok_s) = Default::default();
    }

    pub fn add_profile(&mut self, profile: &Profile, at: Instant) {
        let (end, time) = (self.advance(at), profile.time());
        if !time.is_zero() {
            self.decode.add(end, time, profile.gaps.len() as f64 / time.as_secs_f64());
        }
        self.running.add(profile);
        self.recent.add(profile);
    }

    pub fn add_prefill(&mut self, prefill: Prefill, at: Instant) {
        let tokens = figures::computed_tokens(prefill);
        let time = prefill.prefill_tok_s.and_then(|tok_s| Duration::try_from_secs_f64(tokens as f64 / tok_s).ok());
        self.add_reading(tokens, time.unwrap_or_default(), at);
    }

    /// Prompt tokens that were computed, for an answer or ahead of one.
    pub fn add_reading(&mut self, tokens: usize, time: Duration, at: Instant) {
        let (end, tok_s) = (self.advance(at), tokens as f64 / time.as_secs_f64());
        if tokens < figures::TOKENS_FOR_A_PREFILL_SPEED || time.is_zero() {
            return;
        }
        self.prefill.add(end, time, tok_s);
        (self.prefill_tok_s, self.recent_prefill_tok_s) = (Some(tok_s), Some(tok_s));
    }

    /// Only the answer that `is_charted` has had its steps recorded.
    pub fn add_answer(
        &mut self,
        answer: &Answer,
        who: (&ModelInfo, String),
        is_charted: bool,
        gpus: usize,
        at: Instant,
    ) {
        let ((model, specialist), unrecorded) = (who, Decoding::default());
        self.meet(&specialist);
        let (time_s, prefill) = (self.advance(at).as_secs_f64(), answer.prefill);
        let decoding = if is_charted { &self.running } else { &unrecorded };
        let [attention, feed_forward, adapter, head, sampling, drafting] =
            decoding.split().map(|sum| decoding.ms_per_token(sum).filter(|_| decoding.is_timed()));
        let answered = Answered {
            time_s,
            number: self.answers.back().map_or(1, |last| last.number + 1),
            model: model.name.clone(),
            specialist,
            device: model.backend.clone(),
            gpu_layers: model.placement.gpu_layers,
            layers: model.placement.layers,
            prompt_tokens: prefill.prompt_tokens,
            cached_tokens: prefill.cached_tokens,
            completion_tokens: answer.completion_tokens,
            drafted: answer.drafts.drafted,
            accepted: answer.drafts.accepted,
            stop: answer.stop,
            decode_tok_s: answer.decode_tok_s,
            prefill_tok_s: figures::prefill_tok_s(prefill),
            first_token_ms: prefill.first_token_ms,
            gap_median_ms: decoding.gap_ms(0.5),
            gap_p99_ms: decoding.gap_ms(0.99),
            token_bytes: decoding.per_token(decoding.sum.read.bytes() as f64),
            read_gb_s: decoding.gb_s(),
            token_ms: SplitMs { attention, feed_forward, adapter, head, sampling, drafting },
            gpu_joules_per_token: (0..gpus).map(|gpu| decoding.joules_per_token(gpu)).collect(),
        };
        keep(&mut self.answers, answered, ANSWERS_KEPT);
    }

    pub fn end_decoding(&mut self) {
        if self.running.steps > 0 {
            self.latest = std::mem::take(&mut self.running);
        }
    }

    pub fn add_sample(&mut self, sample: &Sample, cache: Option<CacheUsage>, vram: Vec<Vram>, at: Instant) {
        let (end, gpus, cpu_busy) = (self.advance(at), sample.gpus.found(), figures::cpu_busy(sample));
        let length = end.saturating_sub(std::mem::replace(&mut self.sampled, end)).min(SAMPLE_REACH);
        self.gpus_busy.resize_with(gpus.len().max(self.gpus_busy.len()), Series::default);
        let of_gpus = self.gpus_busy.iter_mut().zip(gpus.iter().map(|gpu| gpu.busy.map(f64::from)));
        let resident = sample.resident_bytes.map(|bytes| bytes as f64);
        for (series, value) in of_gpus.chain([(&mut self.cpu, cpu_busy), (&mut self.resident, resident)]) {
            value.into_iter().for_each(|value| series.add(end, length, value));
        }
        if self.running.steps > 0 {
            self.running.read_energy(end, gpus);
        }
        let recent = std::mem::take(&mut self.recent);
        let moment = Moment {
            time_s: end.as_secs_f64(),
            decode_tok_s: recent.tok_s(),
            prefill_tok_s: self.recent_prefill_tok_s.take(),
            read_gb_s: recent.gb_s(),
            kv_tokens: cache.map(|cache| cache.held_tokens),
            kv_bytes: cache.map(|cache| cache.committed_bytes),
            resident_bytes: sample.resident_bytes,
            available_bytes: sample.available_bytes,
            cpu_busy,
            gpus: gpus.iter().map(GpuMoment::of).collect(),
            vram: vram.into_iter().map(VramMoment::of).collect(),
        };
        keep(&mut self.moments, moment, MOMENTS_KEPT);
    }

    /// Events come from several threads, so one may be a little older than the one before.
    fn advance(&mut self, at: Instant) -> Duration {
        let time = at.saturating_duration_since(*self.origin.get_or_insert(at));
        self.now = self.now.max(time);
        time
    }
}

fn keep<T>(list: &mut VecDeque<T>, item: T, limit: usize) {
    if list.len() == limit {
        list.pop_front();
    }
    list.push_back(item);
}
