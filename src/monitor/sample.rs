//! What is known about the machine at one moment. `None`, or an empty list, is a value that it does not report.

use std::sync::Arc;

use serde::Serialize;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    /// This process's resident memory.
    pub resident_bytes: Option<u64>,
    pub peak_resident_bytes: Option<u64>,
    /// The machine's memory, or the container's where that is less.
    pub total_bytes: Option<u64>,
    pub available_bytes: Option<u64>,
    pub is_container_limit: bool,
    /// Used, and total.
    pub swap_bytes: Option<(u64, u64)>,
    /// Pages are moving to or from swap now. Swap that is merely in use costs nothing.
    pub swapping: bool,
    /// How busy each core is, from 0 to 1.
    pub cores: Vec<f32>,
    /// This process's share, in cores.
    pub own_cpu: Option<f32>,
    pub cpu: Arc<Cpu>,
    pub gpus: Gpus,
}

/// The counts are of the cores that this process may use, under its affinity and its container's quota.
/// They are 0 until the processor has been read.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Cpu {
    pub name: Option<String>,
    pub physical_cores: usize,
    pub logical_cores: usize,
    pub features: Vec<&'static str>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Gpus {
    /// The driver has not answered, or has stopped answering.
    #[default]
    Unknown,
    /// Why there is none, in a few words.
    Absent(String),
    /// Never empty.
    Found(Vec<Gpu>),
}

impl Gpus {
    pub fn found(&self) -> &[Gpu] {
        if let Self::Found(gpus) = self { gpus } else { &[] }
    }

    /// The only way to tell which card the engine means.
    pub fn with_uuid(&self, uuid: Option<&str>) -> Option<&Gpu> {
        self.found().iter().find(|gpu| gpu.has_uuid(uuid))
    }
}

/// Each value can be unsupported on its own, as under WSL or with unified memory.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Gpu {
    pub name: Option<String>,
    /// CUDA orders its devices otherwise than NVML, so only this or `pci` tells which one is meant.
    pub uuid: Option<String>,
    pub pci: Option<String>,
    /// It has stopped answering. It keeps its name and its place in the list.
    pub lost: bool,
    /// By all processes.
    pub vram_used_bytes: Option<u64>,
    pub vram_total_bytes: Option<u64>,
    /// `None` also where the driver's process ids are not ours, as in a container.
    pub vram_ours_bytes: Option<u64>,
    /// From 0 to 1.
    pub busy: Option<f32>,
    pub temperature_c: Option<u32>,
    pub power_w: Option<f32>,
    pub power_limit_w: Option<f32>,
    pub clock_mhz: Option<u32>,
    pub max_clock_mhz: Option<u32>,
    pub memory_clock_mhz: Option<u32>,
    /// The limit that the memory's top clock and the bus's width give. It is not measured.
    pub peak_bandwidth_gb_s: Option<f64>,
    /// A running total from any start: the driver's counter, else the power summed over time.
    pub energy_j: Option<f64>,
    /// Words to follow "is throttled by". An idle GPU is slow too, but is not throttled.
    pub throttle: Option<&'static str>,
}

impl Gpu {
    /// Two unknown ones are no match.
    pub fn has_uuid(&self, uuid: Option<&str>) -> bool {
        self.uuid.as_deref().zip(uuid).is_some_and(|(own, other)| own.eq_ignore_ascii_case(other))
    }
}
