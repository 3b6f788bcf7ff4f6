//! What the processor is, and how busy its cores and this process are.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sysinfo::{MINIMUM_CPU_UPDATE_INTERVAL, ProcessRefreshKind, System};

use super::Cpu;
use crate::os;

#[derive(Clone, Default)]
pub struct Use {
    pub cpu: Arc<Cpu>,
    pub cores: Vec<f32>,
    pub own_cpu: Option<f32>,
}

/// Use is the difference between two readings, which sysinfo needs 200 ms apart, so the first call waits for that.
pub fn reader() -> impl FnMut() -> Use {
    let mut system = System::new().ok();
    let mut own_time = system.as_mut().and_then(refresh);
    let mut refreshed = Instant::now();
    let name = system.as_ref().and_then(|system| system.cpus().first()).map(|cpu| cpu.brand().trim().to_owned());
    let cpu = Cpu {
        name: name.filter(|name| !name.is_empty()),
        physical_cores: os::cores(),
        logical_cores: os::logical_cores(),
        features: features(),
    };
    let mut latest = Use { cpu: Arc::new(cpu), ..Use::default() };
    std::thread::sleep(MINIMUM_CPU_UPDATE_INTERVAL);
    move || {
        let span = refreshed.elapsed();
        if let Some(system) = system.as_mut().filter(|_| span >= MINIMUM_CPU_UPDATE_INTERVAL) {
            let before = std::mem::replace(&mut own_time, refresh(system));
            refreshed = Instant::now();
            latest.cores = system.cpus().iter().map(|cpu| (cpu.usage() / 100.0).clamp(0.0, 1.0)).collect();
            // Time is counted in ticks, so a span can be given one too many.
            let share = |(before, now): (_, Duration)| now.saturating_sub(before).div_duration_f32(span);
            latest.own_cpu = before.zip(own_time).map(|times| share(times).min(latest.cores.len() as f32));
        }
        latest.clone()
    }
}

/// Reads the cores, and returns the processor time that this process has had.
fn refresh(system: &mut System) -> Option<Duration> {
    // The cores come first: reading a process also starts sysinfo's 200 ms, within which it leaves them as they were.
    system.refresh_cpu_usage();
    let process = os::refresh_own_process(system, ProcessRefreshKind::nothing().with_cpu())?;
    Some(Duration::from_millis(process.accumulated_cpu_time()))
}

/// Those that matter to inference.
fn features() -> Vec<&'static str> {
    #[allow(unused_macros, reason = "other processors have no list")]
    macro_rules! present {
        ($detected:ident: $($name:tt)*) => {
            [$(std::arch::$detected!($name).then_some($name)),*].into_iter().flatten().collect()
        };
    }
    #[cfg(target_arch = "x86_64")]
    {
        present!(is_x86_feature_detected: "avx" "avx2" "fma" "f16c" "avxvnni" "avx512f" "avx512vnni" "avx512bf16")
    }
    #[cfg(target_arch = "aarch64")]
    {
        present!(is_aarch64_feature_detected: "neon" "fp16" "dotprod" "i8mm" "bf16" "sve")
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    Vec::new()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_shows_as_ours_and_on_a_core() {
        let mut read = reader();
        let first = read();
        assert!((1..=first.cpu.logical_cores).contains(&first.cpu.physical_cores));
        assert!(!first.cores.is_empty() && first.own_cpu.is_some());
        // Asking without a pause is the work.
        let shows_work = |now: Use| now.own_cpu > Some(0.0) && now.cores.iter().any(|&busy| busy > 0.0);
        let start = Instant::now();
        while !shows_work(read()) {
            assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting for the work to show");
        }
    }
}
