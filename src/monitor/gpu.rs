//! NVIDIA GPUs, through NVML, which is loaded at run time if the driver is there.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

use super::{Gpu, Gpus};

/// Loads NVML, once, and returns what reads it.
pub fn nvml_sampler() -> impl FnMut() -> Gpus {
    let nvml = Nvml::init();
    move || read(&nvml)
}

fn read(nvml: &Result<Nvml, NvmlError>) -> Gpus {
    let nvml = match nvml {
        Ok(nvml) => nvml,
        Err(NvmlError::LibloadingError(_) | NvmlError::LibraryNotFound | NvmlError::DriverNotLoaded) => {
            return Gpus::Absent("no NVIDIA driver found".into());
        }
        Err(_) => return Gpus::Unknown,
    };
    let gpu = |index| {
        nvml.device_by_index(index).map_or(Gpu::default(), |device| Gpu {
            vram_used_bytes: device.memory_info().ok().map(|memory| memory.used),
            vram_total_bytes: device.memory_info().ok().map(|memory| memory.total),
            busy: device.utilization_rates().ok().map(|rates| rates.gpu as f32 / 100.0),
            ..Gpu::default()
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
