//! Reads one GPU, any of whose values may be missing.

use std::time::Instant;

use nvml_wrapper::bitmasks::device::ThrottleReasons as Reasons;
use nvml_wrapper::enum_wrappers::device::{Clock, TemperatureSensor};
use nvml_wrapper::enums::device::UsedGpuMemory;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::struct_wrappers::device::ProcessInfo;
use nvml_wrapper::{Device, Nvml};

use super::energy::Energy;
use super::older;
use crate::monitor::Gpu;
use crate::monitor::problems::{HARDWARE, HEAT, POWER_LIMIT, POWER_SUPPLY};

pub struct Card {
    /// `None` if it was lost before we came.
    device: Option<Device<'static>>,
    /// The values that never change.
    fixed: Gpu,
    energy: Energy,
}

impl Card {
    /// `None` for a GPU that is not ours to use, which `nvidia-smi` leaves out too.
    pub fn open(nvml: &'static Nvml, index: u32) -> Option<Self> {
        let device = match nvml.device_by_index(index) {
            Err(NvmlError::NoPermission) => return None,
            device => device.ok(),
        };
        let fixed = device.as_ref().map_or_else(Gpu::default, |device| Gpu {
            name: device.name().ok(),
            uuid: device.uuid().ok(),
            pci: device.pci_info().ok().map(|pci| pci.bus_id),
            max_clock_mhz: device.max_clock_info(Clock::Graphics).ok(),
            peak_bandwidth_gb_s: (device.max_clock_info(Clock::Memory).ok().zip(device.memory_bus_width().ok()))
                .and_then(|(mhz, bits)| bandwidth_gb_s(mhz, bits)),
            ..Gpu::default()
        });
        Some(Self { device, fixed, energy: Energy::default() })
    }

    pub fn read(&mut self, pid: Option<u32>) -> Gpu {
        let read = self.device.as_ref().and_then(|device| values(device, &self.fixed, pid));
        let gpu = read.unwrap_or_else(|| Gpu { lost: true, ..self.fixed.clone() });
        Gpu { energy_j: self.energy.total_j(gpu.energy_j, gpu.power_w, Instant::now()), ..gpu }
    }
}

/// NVML gives the clock so that every kind of memory makes two transfers in a cycle.
fn bandwidth_gb_s(clock_mhz: u32, bus_bits: u32) -> Option<f64> {
    Some(2.0 * f64::from(clock_mhz) * f64::from(bus_bits) / 8.0 / 1e3).filter(|&gb_s| gb_s > 0.0)
}

/// `None` if the GPU is lost. `energy_j` is the driver's counter as it is.
fn values(device: &Device, fixed: &Gpu, pid: Option<u32>) -> Option<Gpu> {
    let mut calls = Calls::default();
    let watts = |milliwatts: u32| milliwatts as f32 / 1000.0;
    let memory = calls.take(device.memory_info().map(|memory| (memory.used, memory.total)));
    let (vram_used_bytes, vram_total_bytes) = memory.or_else(|| calls.take(older::memory_bytes(device))).unzip();
    let busy = calls.take(device.utilization_rates()).map(|rates| (rates.gpu as f32 / 100.0).min(1.0));
    let processes = || device.running_compute_processes().or_else(|_| device.running_compute_processes_v2());
    let gpu = Gpu {
        vram_used_bytes,
        vram_total_bytes,
        vram_ours_bytes: pid.and_then(|pid| share_of(pid, &calls.take(processes())?)),
        busy,
        temperature_c: calls.take(device.temperature(TemperatureSensor::Gpu)),
        power_w: calls.take(device.power_usage()).map(watts),
        power_limit_w: calls
            .take(device.enforced_power_limit().or_else(|_| device.power_management_limit()))
            .map(watts),
        clock_mhz: calls.take(device.clock_info(Clock::Graphics)),
        memory_clock_mhz: calls.take(device.clock_info(Clock::Memory)),
        energy_j: calls.take(device.total_energy_consumption()).map(|millijoules| millijoules as f64 / 1000.0),
        throttle: calls.take(device.current_throttle_reasons()).and_then(|reasons| throttle(reasons, busy)),
        ..fixed.clone()
    };
    // A GPU that has fallen off the bus often gives nothing but "unknown error".
    let is_lost = calls.said_lost || (calls.failed && !calls.answered);
    (!is_lost).then_some(gpu)
}

/// What the calls of one reading have said about the GPU as a whole.
#[derive(Default)]
struct Calls {
    answered: bool,
    failed: bool,
    said_lost: bool,
}

impl Calls {
    fn take<T>(&mut self, result: Result<T, NvmlError>) -> Option<T> {
        self.answered |= result.is_ok();
        self.failed |= matches!(result, Err(NvmlError::Unknown));
        self.said_lost |= matches!(result, Err(NvmlError::GpuLost | NvmlError::ResetRequired));
        result.ok()
    }
}

/// Where the driver gives no size for some process, as on Windows, its list is no proof that we use nothing.
fn share_of(pid: u32, processes: &[ProcessInfo]) -> Option<u64> {
    processes.iter().try_fold(0, |ours: u64, process| match process.used_gpu_memory {
        UsedGpuMemory::Used(bytes) if process.pid == pid => Some(ours.saturating_add(bytes)),
        UsedGpuMemory::Used(_) => Some(ours),
        UsedGpuMemory::Unavailable => None,
    })
}

fn throttle(reasons: Reasons, busy: Option<f32>) -> Option<&'static str> {
    // Laptops name their software limits all the time that the GPU rests.
    let is_idle = reasons.contains(Reasons::GPU_IDLE) || busy == Some(0.0);
    let limits = Reasons::SW_THERMAL_SLOWDOWN | Reasons::SW_POWER_CAP;
    let reasons = if is_idle { reasons - limits } else { reasons };
    // `HW_SLOWDOWN` comes with either of the other hardware causes, so it is looked at after them.
    let causes = [
        (Reasons::HW_THERMAL_SLOWDOWN | Reasons::SW_THERMAL_SLOWDOWN, HEAT),
        (Reasons::HW_POWER_BRAKE_SLOWDOWN, POWER_SUPPLY),
        (Reasons::HW_SLOWDOWN, HARDWARE),
        (Reasons::SW_POWER_CAP, POWER_LIMIT),
    ];
    causes.into_iter().find(|(cause, _)| reasons.intersects(*cause)).map(|(_, words)| words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bandwidth_is_that_of_the_data_sheet_for_gddr_and_for_hbm() {
        let cards = [(10_501, 384), (2619, 5120), (2619, 0)];
        assert_eq!(
            cards.map(|(mhz, bits)| bandwidth_gb_s(mhz, bits).map(f64::round)),
            [Some(1008.0), Some(3352.0), None]
        );
    }

    #[test]
    fn rest_and_chosen_clocks_are_no_throttle() {
        let cases = [
            (Reasons::GPU_IDLE | Reasons::SW_POWER_CAP, None, None),
            (Reasons::SW_THERMAL_SLOWDOWN, Some(0.0), None),
            (Reasons::APPLICATIONS_CLOCKS_SETTING | Reasons::SYNC_BOOST, Some(0.9), None),
            (Reasons::SW_POWER_CAP, Some(0.9), Some(POWER_LIMIT)),
            (Reasons::SW_POWER_CAP | Reasons::SW_THERMAL_SLOWDOWN, None, Some(HEAT)),
            (Reasons::HW_SLOWDOWN | Reasons::HW_POWER_BRAKE_SLOWDOWN, Some(0.0), Some(POWER_SUPPLY)),
            (Reasons::HW_SLOWDOWN, Some(0.9), Some(HARDWARE)),
        ];
        for (reasons, busy, expected) in cases {
            assert_eq!(throttle(reasons, busy), expected, "{reasons:?}");
        }
    }
}
