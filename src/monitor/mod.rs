//! Samples the machine on threads of its own, so that a slow driver never holds up the interface.

mod gpu;
mod machine;
mod problems;
mod sample;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

pub use problems::problems;
pub use sample::{Cpu, Gpu, Gpus, Sample};

const PERIOD: Duration = Duration::from_secs(1);

pub struct Monitor(mpsc::Sender<bool>);

impl Monitor {
    /// While someone watches, there is a sample at once and then twice a second.
    pub fn set_watched(&self, watched: bool) {
        let _ = self.0.send(watched);
    }
}

/// Calls `report` once a second until it returns false.
pub fn spawn(report: impl Fn(Sample) -> bool + Send + 'static) -> std::io::Result<Monitor> {
    let (sender, changes) = mpsc::channel();
    let sample = move || {
        let gpus = gpu::Watcher::spawn(gpu::nvml_sampler);
        let mut machine = machine::Machine::new();
        let mut watched = false;
        std::thread::sleep(sysinfo::MINIMUM_CPU_UPDATE_INTERVAL);
        while report(Sample { gpus: gpus.latest(PERIOD * 5), ..machine.sample() }) {
            match changes.recv_timeout(if watched { PERIOD / 2 } else { PERIOD }) {
                Ok(now) => watched = now,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => std::thread::sleep(PERIOD),
            }
        }
    };
    std::thread::Builder::new().name("monitor".into()).spawn(sample).map(|_| Monitor(sender))
}

/// This machine's read bandwidth in GB/s.
pub fn bandwidth_aside(_threads: usize, _cancelled: impl Fn() -> bool) -> crate::error::Result<f64> {
    Err(crate::error::Error::new("The bandwidth could not be measured."))
}
