//! Samples the machine on threads of its own, so that a slow driver never holds up the interface.

mod gpu;
mod machine;

use std::time::Duration;

#[cfg(test)]
pub use gpu::Gpu;
pub use gpu::Gpus;

const PERIOD: Duration = Duration::from_secs(1);

/// `None`, or an empty list, is a value that the machine does not report.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    /// This process's resident memory.
    pub resident_bytes: Option<u64>,
    /// The machine's memory, or the container's where that is less.
    pub total_bytes: Option<u64>,
    /// How busy each core is, from 0 to 1.
    pub cores: Vec<f32>,
    pub gpus: Gpus,
}

/// Calls `report` once a second until it returns false.
pub fn spawn(report: impl Fn(Sample) -> bool + Send + 'static) -> std::io::Result<()> {
    let sample = move || {
        let gpus = gpu::Watcher::spawn(gpu::nvml_sampler);
        let mut machine = machine::Machine::new();
        std::thread::sleep(sysinfo::MINIMUM_CPU_UPDATE_INTERVAL);
        while report(Sample { gpus: gpus.latest(PERIOD * 5), ..machine.sample() }) {
            std::thread::sleep(PERIOD);
        }
    };
    std::thread::Builder::new().name("monitor".into()).spawn(sample).map(drop)
}
