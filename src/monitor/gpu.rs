//! NVIDIA GPUs, through NVML, which is loaded at run time if the driver is there.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Gpus {
    /// The driver has not answered, or has stopped answering.
    #[default]
    Unknown,
    /// Empty on a machine without one.
    Found(Vec<Gpu>),
}

/// Each value can be unsupported on its own, as under WSL or with unified memory.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Gpu {
    /// Used by all processes, and total.
    pub vram_bytes: Option<(u64, u64)>,
    /// From 0 to 1.
    pub busy: Option<f32>,
}

/// Loads NVML, once, and returns what reads it.
pub fn nvml_sampler() -> impl FnMut() -> Gpus {
    let nvml = Nvml::init();
    move || read(&nvml)
}

fn read(nvml: &Result<Nvml, NvmlError>) -> Gpus {
    let nvml = match nvml {
        Ok(nvml) => nvml,
        Err(NvmlError::LibloadingError(_) | NvmlError::LibraryNotFound | NvmlError::DriverNotLoaded) => {
            return Gpus::Found(Vec::new());
        }
        Err(_) => return Gpus::Unknown,
    };
    let gpu = |index| {
        nvml.device_by_index(index).map_or(Gpu::default(), |device| Gpu {
            vram_bytes: device.memory_info().ok().map(|memory| (memory.used, memory.total)),
            busy: device.utilization_rates().ok().map(|rates| rates.gpu as f32 / 100.0),
        })
    };
    nvml.device_count().map_or(Gpus::Unknown, |count| Gpus::Found((0..count).map(gpu).collect()))
}

/// Keeps the latest reading from a thread of its own, because a call into a driver can hang.
pub struct Watcher(Arc<Mutex<Option<(Gpus, Instant)>>>);

impl Watcher {
    pub fn spawn<Sampler: FnMut() -> Gpus>(start: impl FnOnce() -> Sampler + Send + 'static) -> Self {
        let latest = Arc::new(Mutex::new(None));
        let shared = Arc::downgrade(&latest);
        // Without the thread there is never a reading, which shows as `n/a`.
        let _ = std::thread::Builder::new().name("gpu monitor".into()).spawn(move || {
            let mut sample = start();
            while let Some(latest) = shared.upgrade() {
                let reading = (sample(), Instant::now());
                if let Ok(mut latest) = latest.lock() {
                    *latest = Some(reading);
                }
                drop(latest);
                std::thread::sleep(super::PERIOD);
            }
        });
        Self(latest)
    }

    pub fn latest(&self, max_age: Duration) -> Gpus {
        let reading = self.0.lock().ok().and_then(|latest| latest.clone());
        reading.filter(|(_, at)| at.elapsed() < max_age).map_or(Gpus::Unknown, |(gpus, _)| gpus)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_the_library_there_is_no_gpu() {
        assert_eq!(read(&Nvml::builder().lib_path("no-such-library".as_ref()).init()), Gpus::Found(Vec::new()));
    }

    #[test]
    fn a_driver_that_hangs_or_has_gone_quiet_reads_as_unknown() {
        let (answer, answers) = std::sync::mpsc::channel();
        let watcher = Watcher::spawn(move || move || answers.recv().unwrap_or_default());
        assert_eq!(watcher.latest(Duration::MAX), Gpus::Unknown);
        answer.send(Gpus::Found(Vec::new())).unwrap();
        while watcher.latest(Duration::MAX) == Gpus::Unknown {
            std::thread::yield_now();
        }
        assert_eq!(watcher.latest(Duration::ZERO), Gpus::Unknown);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn each_value_of_each_gpu_can_be_unavailable_on_its_own() {
        const DRIVER: &str = "
            enum { OK = 0, NOT_SUPPORTED = 3, LOST = 15 };
            struct memory { unsigned version; unsigned long long total, reserved, free, used; };
            int nvmlInit_v2(void) { return OK; }
            int nvmlShutdown(void) { return OK; }
            int nvmlDeviceGetCount_v2(unsigned *count) { *count = 3; return OK; }
            int nvmlDeviceGetHandleByIndex_v2(unsigned i, long *gpu) { *gpu = i + 1; return i == 2 ? LOST : OK; }
            int nvmlDeviceGetMemoryInfo_v2(long gpu, struct memory *memory) {
                memory->total = 800; memory->used = 200; return gpu == 1 ? OK : NOT_SUPPORTED;
            }
            int nvmlDeviceGetUtilizationRates(long gpu, unsigned *rates) {
                rates[0] = 50; return gpu == 2 ? OK : NOT_SUPPORTED;
            }";
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("nvml.c"), DRIVER).unwrap();
        let arguments = ["-shared", "-fPIC", "-o", "nvml.so", "nvml.c"];
        assert!(std::process::Command::new("cc").args(arguments).current_dir(&folder).status().unwrap().success());

        let nvml = Nvml::builder().lib_path(folder.path().join("nvml.so").as_os_str()).init();
        let first = Gpu { vram_bytes: Some((200, 800)), busy: None };
        let second = Gpu { vram_bytes: None, busy: Some(0.5) };
        assert_eq!(read(&nvml), Gpus::Found(vec![first, second, Gpu::default()]));
    }
}
