//! What the operating system says about this process and its machine.
#![allow(unsafe_code)]

mod cgroup;
mod disk;
mod linux;
mod probe;

use std::path::Path;

use sysinfo::System;

pub use disk::free_disk_bytes;
pub use probe::{Probe, refresh_own_process};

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
    Some(Probe::new()?.memory()?.usable)
}

/// The memory that this process has resident.
pub fn resident_bytes() -> Option<u64> {
    Probe::new()?.resident_bytes()
}

/// Hardware threads that this process may use, under its affinity and its container's quota.
pub fn logical_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Physical cores that this process may use. Two threads on one core only slow each other down.
pub fn cores() -> usize {
    let physical = linux::cores(Path::new("/")).or_else(|| System::physical_core_count().ok());
    physical.unwrap_or(usize::MAX).clamp(1, logical_cores())
}

/// This process's id as drivers report it, which cannot be known inside a container.
pub fn host_pid() -> Option<u32> {
    // The kernel gives its first namespace this fixed number.
    let is_first = || std::fs::read_link("/proc/self/ns/pid").is_ok_and(|name| name == Path::new("pid:[4026531836]"));
    (!cfg!(target_os = "linux") || is_first()).then(std::process::id)
}

/// Pages that have gone to or come from swap since the machine started. Only Linux counts them.
pub fn swapped_pages() -> Option<u64> {
    linux::swapped_pages(Path::new("/"))
}

/// Has Linux end this process, and no other, if memory runs out.
pub fn be_killed_first() {
    if cfg!(target_os = "linux") {
        let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    }
}

/// The most memory that this process has had resident.
pub fn peak_rss_bytes() -> Option<u64> {
    // `getrusage` on Linux also counts the parent's memory from before `exec`.
    #[cfg(target_os = "linux")]
    {
        Some(linux::number(&linux::read("/proc/self/status")?, "VmHWM:")? * 1024)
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

/// Tells candle how many threads to use for products and for the rest, which it takes only from the environment.
/// Left to itself, it counts the cores again for each product.
/// Does nothing off the main thread, and must be called before any other is started.
pub fn set_candle_threads(threads: [usize; 2]) {
    if std::thread::current().name() == Some("main") {
        for (name, threads) in ["RAYON_NUM_THREADS", "CANDLE_NUM_THREADS"].into_iter().zip(threads) {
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
