//! What the operating system says about this process and its machine.
#![allow(unsafe_code)]

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    pub total_bytes: u64,
    pub available_bytes: u64,
}

impl Memory {
    /// What can be taken. Linux kills a process that takes more than is available. The others make room by
    /// compressing and swapping.
    pub fn free_bytes(self) -> u64 {
        if cfg!(target_os = "linux") { self.available_bytes } else { self.total_bytes }
    }
}

/// The machine's memory, or the container's where that is less.
pub fn memory() -> Option<Memory> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let (total, available) = (system.total_memory(), system.available_memory());
    // A cgroup counts file cache as used, though it is given back on demand; `rss` leaves it out.
    let limit = system.cgroup_limits().filter(|limit| limit.total_memory < total);
    (total > 0).then(|| Memory {
        total_bytes: limit.as_ref().map_or(total, |limit| limit.total_memory),
        available_bytes: limit.map_or(available, |limit| available.min(limit.total_memory.saturating_sub(limit.rss))),
    })
}

/// Physical cores that this process may use. Two threads on one core only slow each other down.
pub fn cores() -> usize {
    let allowed = std::thread::available_parallelism().map_or(1, usize::from);
    System::physical_core_count().map_or(allowed, |physical| physical.clamp(1, allowed))
}

/// The memory that this process has resident. Reads no other process, which would be slow.
pub fn resident_bytes() -> Option<u64> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    let memory_only = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, memory_only);
    Some(system.process(pid)?.memory())
}

/// The most memory that this process has had resident.
pub fn peak_rss_bytes() -> Option<u64> {
    // `getrusage` on Linux also counts the parent's memory from before `exec`.
    #[cfg(target_os = "linux")]
    {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let value = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        Some(value.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
    }
    #[cfg(target_os = "macos")]
    {
        let mut usage = std::mem::MaybeUninit::<libc::rusage>::uninit();
        // SAFETY: `usage` is writable, and is read only after the call has filled it.
        unsafe {
            (libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr()) == 0).then(|| usage.assume_init().ru_maxrss as u64)
        }
    }
    #[cfg(not(any(target_os = "linux", target_os = "macos")))]
    None
}

/// Tells candle how many threads to use, which it takes only from the environment.
/// Does nothing off the main thread, and must be called before any other is started.
pub fn set_candle_threads(threads: usize) {
    if std::thread::current().name() == Some("main") {
        for name in ["RAYON_NUM_THREADS", "CANDLE_NUM_THREADS"] {
            // SAFETY: there is no other thread yet to read the environment.
            unsafe { std::env::set_var(name, threads.to_string()) };
        }
    }
}

/// Makes threads that start from now on share the main heap. [`trim_heap`] cannot shorten the heaps that glibc
/// otherwise gives them, and each may keep a whole tokenizer's worth after an unload.
pub fn share_one_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` has no preconditions.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// Hands freed heap memory back to the system; glibc would otherwise keep it resident.
pub fn trim_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `malloc_trim` has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}
