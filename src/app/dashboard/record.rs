//! The history in the shape in which it is exported. `docs/dashboard.md` describes the fields.

use std::time::Instant;

use serde::Serialize;

use crate::engine::protocol::{StopReason, Vram};
use crate::monitor::Gpu;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Record {
    /// What `time_s` counts from.
    #[serde(skip)]
    pub origin: Option<Instant>,
    pub machine: Machine,
    pub samples: Vec<Moment>,
    pub answers: Vec<Answered>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Machine {
    pub cpu: Option<String>,
    pub total_bytes: Option<u64>,
    pub bandwidth_gb_s: Option<f64>,
    pub gpu_names: Vec<Option<String>>,
    pub gpu_uuids: Vec<Option<String>>,
    pub gpu_peak_bandwidths_gb_s: Vec<Option<f64>>,
}

/// The speeds are over the time since the moment before.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Moment {
    pub time_s: f64,
    pub decode_tok_s: Option<f64>,
    pub prefill_tok_s: Option<f64>,
    pub read_gb_s: Option<f64>,
    pub kv_tokens: Option<usize>,
    pub kv_bytes: Option<u64>,
    pub resident_bytes: Option<u64>,
    pub available_bytes: Option<u64>,
    pub cpu_busy: Option<f64>,
    pub gpus: Vec<GpuMoment>,
    pub vram: Vec<VramMoment>,
}

/// What our models hold on one device.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct VramMoment {
    device: String,
    uuid: Option<String>,
    weight_bytes: u64,
    adapter_bytes: u64,
    kv_bytes: u64,
    scratch_bytes: u64,
}

impl VramMoment {
    pub fn of(Vram { gpu, weight_bytes, adapter_bytes, kv_bytes, scratch_bytes }: Vram) -> Self {
        Self { device: gpu.device.to_string(), uuid: gpu.uuid, weight_bytes, adapter_bytes, kv_bytes, scratch_bytes }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct GpuMoment {
    vram_used_bytes: Option<u64>,
    vram_ours_bytes: Option<u64>,
    busy: Option<f32>,
    temperature_c: Option<u32>,
    power_w: Option<f32>,
    clock_mhz: Option<u32>,
}

impl GpuMoment {
    pub fn of(gpu: &Gpu) -> Self {
        let &Gpu { vram_used_bytes, vram_ours_bytes, busy, temperature_c, power_w, clock_mhz, .. } = gpu;
        Self { vram_used_bytes, vram_ours_bytes, busy, temperature_c, power_w, clock_mhz }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Answered {
    pub time_s: f64,
    pub number: usize,
    pub model: String,
    /// Empty for the base model.
    pub specialist: String,
    pub device: String,
    pub gpu_layers: usize,
    pub layers: usize,
    pub prompt_tokens: usize,
    pub cached_tokens: usize,
    pub completion_tokens: usize,
    pub drafted: usize,
    pub accepted: usize,
    pub stop: StopReason,
    pub decode_tok_s: Option<f64>,
    pub prefill_tok_s: Option<f64>,
    pub first_token_ms: Option<f64>,
    pub gap_median_ms: Option<f64>,
    pub gap_p99_ms: Option<f64>,
    pub token_bytes: Option<f64>,
    pub read_gb_s: Option<f64>,
    pub token_ms: SplitMs,
    pub gpu_joules_per_token: Vec<Option<f64>>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SplitMs {
    pub attention: Option<f64>,
    pub feed_forward: Option<f64>,
    pub adapter: Option<f64>,
    pub head: Option<f64>,
    pub sampling: Option<f64>,
    pub drafting: Option<f64>,
}
