//! One source of readings on a thread of its own, where it may hang or panic alone.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

/// How long the last reading stands in for one that is late.
const GRACE: Duration = Duration::from_secs(4);

pub struct Sampler<T> {
    questions: Sender<()>,
    answers: Receiver<T>,
    /// When the open question was put. There is never a second, so that none pile up behind a hang.
    asked: Option<Instant>,
    /// The open question has been waited for once, which is enough.
    is_late: bool,
    latest: T,
}

impl<T: Clone + Default + Send + 'static> Sampler<T> {
    /// `start` runs on the thread too, since loading a driver can hang as well.
    pub fn spawn<Read: FnMut() -> T>(name: &str, start: impl FnOnce() -> Read + Send + 'static) -> Self {
        let ((questions, asked), (answer, answers)) = (mpsc::channel(), mpsc::channel());
        // A thread that could not start is like one that has panicked: its values are unknown.
        let _ = std::thread::Builder::new().name(name.into()).spawn(move || {
            let mut read = start();
            while asked.recv().is_ok() && answer.send(read()).is_ok() {}
        });
        Self { questions, answers, asked: None, is_late: false, latest: T::default() }
    }

    pub fn ask(&mut self) {
        if let Ok(late) = self.answers.try_recv() {
            (self.latest, self.asked) = (late, None);
        }
        if self.asked.is_none() {
            let _ = self.questions.send(());
            (self.asked, self.is_late) = (Some(Instant::now()), false);
        }
    }

    /// The answer if it comes by `deadline`, else the one before it, and in the end the default.
    pub fn answer(&mut self, deadline: Instant) -> T {
        let wait = if self.is_late { Duration::ZERO } else { deadline.saturating_duration_since(Instant::now()) };
        match self.answers.recv_timeout(wait) {
            Ok(reading) => (self.latest, self.asked) = (reading, None),
            Err(RecvTimeoutError::Timeout) if self.asked.is_some_and(|at| at.elapsed() < GRACE) => {}
            Err(_) => self.latest = T::default(),
        }
        self.is_late = self.asked.is_some();
        self.latest.clone()
    }

    /// A reading that began after this call, if one comes by `deadline`.
    pub fn fresh(&mut self, deadline: Instant) -> Option<T> {
        self.ask();
        if self.is_late {
            return None;
        }
        let reading = self.answer(deadline);
        self.asked.is_none().then_some(reading)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(sampler: &mut Sampler<u32>, patience_s: u64) -> u32 {
        sampler.ask();
        sampler.answer(Instant::now() + Duration::from_secs(patience_s))
    }

    #[test]
    fn a_hang_is_waited_for_once_then_reads_as_unknown_until_it_ends() {
        let (give, readings) = mpsc::channel();
        let mut sampler = Sampler::spawn("hangs", || move || readings.recv().unwrap_or_default());
        give.send(7).unwrap();
        assert_eq!(ask(&mut sampler, 3600), 7);
        assert_eq!(ask(&mut sampler, 0), 7);
        sampler.asked = sampler.asked.map(|at| at - GRACE);
        assert_eq!(ask(&mut sampler, 3600), 0);
        give.send(8).unwrap();
        while ask(&mut sampler, 0) != 8 {
            std::thread::yield_now();
        }
    }

    #[test]
    fn neither_an_old_reading_nor_a_late_one_passes_for_fresh() {
        let (give, readings) = mpsc::channel();
        let mut sampler = Sampler::spawn("slow", || move || readings.recv().unwrap_or_default());
        let in_an_hour = Instant::now() + Duration::from_secs(3600);
        give.send(7).unwrap();
        assert_eq!(sampler.fresh(in_an_hour), Some(7));
        assert_eq!([Instant::now(), in_an_hour].map(|deadline| sampler.fresh(deadline)), [None, None]);
    }

    #[test]
    fn after_a_panic_no_old_reading_is_shown() {
        let mut reading = Some(7);
        let mut sampler = Sampler::spawn("panics", move || move || reading.take().unwrap());
        assert_eq!([(); 3].map(|()| ask(&mut sampler, 3600)), [7, 0, 0]);
    }
}
