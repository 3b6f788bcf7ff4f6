//! Memory and processor use, through sysinfo.

use sysinfo::System;

use super::Sample;
use crate::os;

pub struct Machine {
    system: Option<System>,
}

impl Machine {
    /// Takes the first processor reading. Use is the difference between two, which sysinfo needs 200 ms apart.
    pub fn new() -> Self {
        let mut system = System::new().ok();
        system.iter_mut().for_each(System::refresh_cpu_usage);
        Self { system }
    }

    pub fn sample(&mut self) -> Sample {
        let Some(system) = &mut self.system else { return Sample::default() };
        system.refresh_cpu_usage();
        Sample {
            cores: system.cpus().iter().map(|cpu| (cpu.usage() / 100.0).clamp(0.0, 1.0)).collect(),
            resident_bytes: os::resident_bytes(),
            total_bytes: os::memory().map(|memory| memory.total_bytes),
            ..Sample::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_counts_touched_memory_and_reads_no_other_process() {
        let touched = std::hint::black_box(vec![1u8; 96 << 20]);
        let mut machine = Machine::new();
        let sample = machine.sample();
        assert!(sample.resident_bytes > Some(touched.len() as u64));
        assert!(sample.resident_bytes < sample.total_bytes);
        assert_eq!(sample.total_bytes, os::memory().map(|memory| memory.total_bytes));
        assert!(!sample.cores.is_empty());
        assert_eq!(machine.system.unwrap().processes().len(), 0);
    }
}
