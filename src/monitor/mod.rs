//! Samples the machine on threads of its own, so that a slow driver never holds up the interface.

mod bandwidth;
mod gpu;
mod memory;
mod problems;
mod processor;
mod sample;
mod sampler;

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

pub use bandwidth::{BANDWIDTH_FLAG, bandwidth_aside};
pub use problems::{gpu_build_advice, problems};
pub use sample::{Cpu, Gpu, Gpus, Sample};
use sampler::Sampler;

const PERIOD: Duration = Duration::from_secs(1);
const WATCHED_PERIOD: Duration = Duration::from_millis(500);
/// A reading that takes longer goes into the next sample.
const PATIENCE: Duration = Duration::from_millis(300);
/// For a reading that a message waits for.
const FRESH_PATIENCE: Duration = Duration::from_secs(1);

type Reply = Box<dyn FnOnce(Gpus) + Send>;

enum Order {
    Watch(bool),
    ReadGpus(Reply),
}

/// Dropping it leaves the sampling running.
pub struct Monitor(mpsc::Sender<Order>);

impl Monitor {
    /// While someone watches, there is a sample at once and then twice a second.
    pub fn set_watched(&self, watched: bool) {
        let _ = self.0.send(Order::Watch(watched));
    }

    /// Calls `reply` once, with a reading that began after this call or else with `Unknown`.
    pub fn read_gpus(&self, reply: impl FnOnce(Gpus) + Send + 'static) {
        if let Err(mpsc::SendError(Order::ReadGpus(reply))) = self.0.send(Order::ReadGpus(Box::new(reply))) {
            reply(Gpus::Unknown);
        }
    }
}

/// Calls `report` once a second until it returns false.
pub fn spawn(report: impl Fn(Sample) -> bool + Send + 'static) -> std::io::Result<Monitor> {
    let (sender, changes) = mpsc::channel();
    let watch = move || {
        let mut samplers = Samplers::start();
        repeat(&changes, [PERIOD, WATCHED_PERIOD], |reply| match reply {
            None => report(samplers.sample(PATIENCE)),
            Some(reply) => {
                reply(samplers.gpus.fresh(Instant::now() + FRESH_PATIENCE).unwrap_or_default());
                true
            }
        });
    };
    std::thread::Builder::new().name("monitor".into()).spawn(watch).map(|_| Monitor(sender))
}

/// One sample, without whatever has not answered within `patience`.
pub fn sample_once(patience: Duration) -> Sample {
    let mut samplers = Samplers::start();
    // Swapping is a rate, so it takes two readings. The processor's first one spans the time between them.
    let first = samplers.sample(patience);
    samplers.memory.ask();
    Sample { swapping: samplers.memory.answer(Instant::now() + PATIENCE).swapping, ..first }
}

/// Calls `step` until it returns false, and at once whenever `changes` says that someone has begun to watch.
/// In between, `step` is handed each request for a reading.
fn repeat(changes: &Receiver<Order>, [unwatched, watched]: [Duration; 2], mut step: impl FnMut(Option<Reply>) -> bool) {
    let mut is_watched = false;
    loop {
        let started = Instant::now();
        if !step(None) {
            return;
        }
        loop {
            let left = if is_watched { watched } else { unwatched }.saturating_sub(started.elapsed());
            match changes.recv_timeout(left) {
                Ok(Order::Watch(true)) if !is_watched => break is_watched = true,
                Ok(Order::Watch(now)) => is_watched = now,
                Ok(Order::ReadGpus(reply)) => _ = step(Some(reply)),
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => break std::thread::sleep(left),
            }
        }
    }
}

struct Samplers {
    /// Fills in only its own part.
    memory: Sampler<Sample>,
    processor: Sampler<processor::Use>,
    gpus: Sampler<Gpus>,
}

impl Samplers {
    fn start() -> Self {
        Self {
            memory: Sampler::spawn("memory monitor", memory::reader),
            processor: Sampler::spawn("cpu monitor", processor::reader),
            gpus: Sampler::spawn("gpu monitor", gpu::reader),
        }
    }

    fn sample(&mut self, patience: Duration) -> Sample {
        let deadline = Instant::now() + patience;
        self.memory.ask();
        self.processor.ask();
        self.gpus.ask();
        let processor::Use { cpu, cores, own_cpu } = self.processor.answer(deadline);
        Sample { cpu, cores, own_cpu, gpus: self.gpus.answer(deadline), ..self.memory.answer(deadline) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NEVER: Duration = Duration::from_secs(3600);

    #[test]
    fn watching_brings_a_sample_at_once_and_then_the_shorter_period() {
        for (periods, steps) in [([NEVER, NEVER], 2), ([NEVER, Duration::ZERO], 5)] {
            let ((sender, changes), mut left) = (mpsc::channel(), steps);
            let monitor = Monitor(sender);
            monitor.set_watched(true);
            repeat(&changes, periods, |_| {
                left -= 1;
                left > 0
            });
        }
    }

    #[test]
    fn a_hung_driver_and_a_panicked_sampler_leave_the_rest_of_the_sample() {
        let (_never_sent, blocked) = mpsc::channel();
        let mut samplers = Samplers {
            memory: Sampler::spawn("memory", memory::reader),
            processor: Sampler::spawn("panics", || || panic!("a sampler's bug")),
            gpus: Sampler::spawn("hangs", || move || blocked.recv().unwrap_or_default()),
        };
        let mut samples = std::iter::repeat_with(|| samplers.sample(Duration::from_millis(5)));
        let sample = samples.find(|sample| sample.total_bytes.is_some()).unwrap();
        assert_eq!((sample.gpus, sample.cores), (Gpus::Unknown, Vec::new()));
    }
}
