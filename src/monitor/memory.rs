//! The machine's memory and ours, and whether pages are moving to or from swap.

use std::time::{Duration, Instant};

use super::Sample;
use crate::os;

/// A program that wakes up fetches a few pages on any machine.
const SWAPPING_PAGES_PER_S: f64 = 512.0;
/// In less time than this, those few pages would pass for a rate.
const SHORTEST_SPAN: Duration = Duration::from_millis(150);

/// What it returns has only the fields about memory.
pub fn reader() -> impl FnMut() -> Sample {
    let (mut probe, mut traffic, mut peak_resident_bytes) = (os::Probe::new(), Traffic::default(), None);
    move || {
        let Some(probe) = &mut probe else { return Sample::default() };
        let (memory, resident_bytes) = (probe.memory(), probe.resident_bytes());
        // Not every system keeps a peak.
        peak_resident_bytes = peak_resident_bytes.max(resident_bytes).max(os::peak_rss_bytes());
        let swap_bytes = memory.as_ref().map(|memory| memory.swap_bytes);
        Sample {
            resident_bytes,
            peak_resident_bytes,
            total_bytes: memory.as_ref().map(|memory| memory.usable.total_bytes),
            available_bytes: memory.as_ref().map(|memory| memory.usable.available_bytes),
            is_container_limit: memory.is_some_and(|memory| memory.is_container_limit),
            swap_bytes,
            swapping: traffic.is_swapping(swap_bytes.and_then(swap_counter), Instant::now()),
            ..Sample::default()
        }
    }
}

/// A number that changes with each page that moves. What Windows calls used swap changes with every allocation.
fn swap_counter((used_bytes, total_bytes): (u64, u64)) -> Option<u64> {
    match total_bytes {
        0 => None,
        _ if cfg!(target_os = "macos") => Some(used_bytes / 4096),
        _ => os::swapped_pages(),
    }
}

#[derive(Default)]
struct Traffic {
    last: Option<(u64, Instant)>,
    is_heavy: bool,
}

impl Traffic {
    fn is_swapping(&mut self, pages: Option<u64>, now: Instant) -> bool {
        if self.last.is_none_or(|(_, then)| now - then >= SHORTEST_SPAN) {
            self.is_heavy = self.last.zip(pages).is_some_and(|((before, then), pages)| {
                pages.abs_diff(before) as f64 >= SWAPPING_PAGES_PER_S * (now - then).as_secs_f64()
            });
            self.last = pages.map(|pages| (pages, now));
        }
        self.is_heavy
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn swapping_is_pages_that_move_now_and_not_those_that_once_did() {
        let (mut traffic, start) = (Traffic::default(), Instant::now());
        let readings = [(0, 900_000), (1000, 900_020), (1010, 900_040), (2000, 905_000), (3000, 905_000)];
        let swapping = readings.map(|(ms, pages)| traffic.is_swapping(Some(pages), start + Duration::from_millis(ms)));
        assert_eq!(swapping, [false, false, false, true, false]);
    }

    /// Memory belongs to a whole process, so the test starts itself again where no other test allocates.
    #[test]
    #[cfg(target_os = "linux")]
    fn memory_is_within_5_percent_of_what_the_kernel_says() {
        if std::env::var_os("MEMORY_TEST_ALONE").is_none() {
            let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
            let output = alone.arg("memory_is_within_5_percent").env("MEMORY_TEST_ALONE", "1").output().unwrap();
            let text = String::from_utf8_lossy(&output.stdout);
            return assert!(text.contains(" 1 passed"), "{text}");
        }
        let kernel = |file: &str, key: &str| {
            let text = std::fs::read_to_string(file).unwrap();
            text.split_once(key).unwrap().1.split_whitespace().next().unwrap().parse::<u64>().unwrap() * 1024
        };
        let assert_close = |ours: Option<u64>, theirs: u64| {
            assert!(ours.unwrap().abs_diff(theirs) <= theirs / 20, "{ours:?} for {theirs}");
        };
        // smaps counts page by page, where the file that sysinfo reads has a running total.
        let resident = || kernel("/proc/self/smaps_rollup", "Rss:");
        let mut read = reader();
        let _untouched = std::hint::black_box(vec![0u8; 256 << 20]);
        let _kept = std::hint::black_box(vec![1u8; 128 << 20]);
        let freed = std::hint::black_box(vec![1u8; 64 << 20]);
        let peak = resident();
        assert_close(read().resident_bytes, peak);
        drop(freed);
        let sample = read();
        assert_close(sample.resident_bytes, resident());
        assert_close(sample.peak_resident_bytes, peak);
        assert!(sample.resident_bytes < Some(peak - (48 << 20)));
        if !sample.is_container_limit {
            assert_eq!(sample.total_bytes, Some(kernel("/proc/meminfo", "MemTotal:")));
            // Other processes move this one, so it has only to agree at some moment.
            let agrees = |ours: u64| ours.abs_diff(kernel("/proc/meminfo", "MemAvailable:")) <= ours / 20;
            assert!((0..100).any(|_| agrees(read().available_bytes.unwrap())));
        }
    }
}
