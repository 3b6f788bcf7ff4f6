//! Reads memory again and again, and pays only once for finding out where.

use std::path::Path;

use sysinfo::{Process, ProcessRefreshKind, ProcessesToUpdate, System};

use super::Memory;
use super::cgroup::Cgroup;

pub struct Probe {
    system: System,
    cgroup: Option<Cgroup>,
}

pub struct Reading {
    /// The machine's, or the container's where that is less.
    pub usable: Memory,
    pub is_container_limit: bool,
    /// Used, and total.
    pub swap_bytes: (u64, u64),
}

impl Probe {
    pub fn new() -> Option<Self> {
        Some(Self { system: System::new().ok()?, cgroup: Cgroup::find(Path::new("/")) })
    }

    pub fn memory(&mut self) -> Option<Reading> {
        let system = &mut self.system;
        system.refresh_memory();
        let machine = Memory { total_bytes: system.total_memory(), available_bytes: system.available_memory() };
        let usable = self.cgroup.as_ref().map_or(machine, |cgroup| cgroup.limit(machine));
        (machine.total_bytes > 0).then(|| Reading {
            usable,
            is_container_limit: usable.total_bytes < machine.total_bytes,
            swap_bytes: (system.total_swap().saturating_sub(system.free_swap()), system.total_swap()),
        })
    }

    pub fn resident_bytes(&mut self) -> Option<u64> {
        refresh_own_process(&mut self.system, ProcessRefreshKind::nothing().with_memory()).map(Process::memory)
    }
}

/// Reads no other process and none of our threads, which would be slow.
pub fn refresh_own_process(system: &mut System, what: ProcessRefreshKind) -> Option<&Process> {
    let pid = sysinfo::get_current_pid().ok()?;
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, what.without_tasks());
    system.process(pid)
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_other_process_is_read() {
        let mut probe = super::Probe::new().unwrap();
        assert!(probe.resident_bytes() > Some(0) && probe.memory().is_some());
        assert_eq!(probe.system.processes().len(), 1);
    }
}
