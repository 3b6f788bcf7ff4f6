//! Where a model runs.

use std::fmt;
use std::str::FromStr;

/// What computes a model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Device {
    /// A GPU that works and has room, else the CPU.
    #[default]
    Auto,
    Cpu,
    /// By CUDA's own numbers. `None` is the one with the most room.
    Cuda(Option<usize>),
    Metal,
    /// The GPU's back end, run on the processor.
    CandleCpu,
}

impl FromStr for Device {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_ascii_lowercase().replace(['_', ' '], "-");
        if let Some(Ok(index)) = text.strip_prefix("cuda:").map(str::parse) {
            return Ok(Self::Cuda(Some(index)));
        }
        let named = [Self::Auto, Self::Cpu, Self::Cuda(None), Self::Metal, Self::CandleCpu];
        named
            .into_iter()
            .find(|device| device.to_string() == text)
            .ok_or("auto, cpu, cuda, cuda:N, metal or candle-cpu")
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Auto => "auto",
            Self::Cpu => "cpu",
            Self::Cuda(None) => "cuda",
            Self::Cuda(Some(index)) => return write!(formatter, "cuda:{index}"),
            Self::Metal => "metal",
            Self::CandleCpu => "candle-cpu",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuId {
    /// What `--device` calls exactly this one.
    pub device: Device,
    pub name: String,
    /// As NVML writes it, whose order is not CUDA's.
    pub uuid: Option<String>,
    /// Its memory is the machine's own.
    pub shares_ram: bool,
}

/// What a new model would be offered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Offer {
    Gpu {
        gpu: GpuId,
        /// The VRAM that is free, and that which our loaded models would give up.
        room_bytes: u64,
    },
    Cpu {
        /// Follows "because", with no full stop. Empty if the CPU was asked for.
        why: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    /// `None` if all of the model is on the CPU.
    pub gpu: Option<GpuId>,
    /// The last ones, with the output head.
    pub gpu_layers: usize,
    pub layers: usize,
    /// A sentence that says where it runs and why.
    pub why: String,
}

impl Placement {
    pub fn is_split(&self) -> bool {
        self.gpu.is_some() && self.gpu_layers < self.layers
    }
}
