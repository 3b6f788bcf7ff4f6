//! A chat whose model is on a GPU.

use std::time::Duration;

use super::{Chat, SMOL, machine, model, pages};
use crate::engine::protocol::*;
use crate::monitor::{Gpu, Gpus};

/// CUDA's first card, which is NVML's second.
pub fn gpu() -> GpuId {
    let (name, uuid) = ("NVIDIA GeForce RTX 4090".into(), Some("GPU-1".into()));
    GpuId { device: Device::Cuda(Some(0)), name, uuid, shares_ram: false }
}

/// That card as NVML reports it.
pub fn card(used_mib: u64, ours_mib: Option<u64>) -> Gpu {
    let (vram_used_bytes, vram_ours_bytes) = (Some(used_mib << 20), ours_mib.map(|mib| mib << 20));
    Gpu { vram_used_bytes, vram_ours_bytes, ..machine(2).gpus.found()[1].clone() }
}

/// With `gpu_layers` of its 32 layers on that card.
pub fn placed(gpu_layers: usize) -> ModelInfo {
    let (backend, holds) = match gpu_layers {
        32 => ("cuda:0".into(), "all 32 layers".into()),
        _ => (format!("cuda:0 {gpu_layers}/32 + cpu"), format!("{gpu_layers} of 32 layers")),
    };
    let why = format!("Running on cuda:0 (NVIDIA GeForce RTX 4090), which holds {holds}.");
    ModelInfo { backend, placement: Placement { gpu: Some(gpu()), gpu_layers, layers: 32, why }, ..model() }
}

pub fn resident(gpu: GpuId, gpu_layers: usize) -> Resident {
    let share = |mib: u64| (mib << 20) * gpu_layers as u64 / 32;
    Resident {
        path: SMOL.into(),
        name: model().name,
        bytes: 392 << 20,
        weight_bytes: 368 << 20,
        adapter_bytes: 8 << 20,
        scratch: Some(Scratch { bytes: 16 << 20, buffers: 12, passes: 1204, regrown: 0 }),
        vram: Some(Vram {
            gpu,
            weight_bytes: share(368),
            adapter_bytes: share(8),
            kv_bytes: 0,
            scratch_bytes: share(16),
        }),
        ..Resident::default()
    }
}

impl Chat {
    /// Ready and stocked, with 40 MiB of KV cache.
    pub fn on_gpu(gpu_layers: usize) -> Self {
        let mut chat = Self::loading();
        chat.room = Some(Ok(Offer::Gpu { gpu: gpu(), room_bytes: 20 << 30 }));
        let page_vram_bytes = pages().page_bytes * gpu_layers as u64 / 32;
        let usage =
            CacheUsage { active_tokens: 900, held_tokens: 1024, budget_tokens: 16384, committed_bytes: 40 << 20 };
        chat.engine(Event::Pages(PageMap { page_vram_bytes, ..pages() })).engine(Event::Cache(usage));
        chat.engine(Event::Resident(vec![resident(gpu(), gpu_layers)]))
            .engine(Event::Loaded(placed(gpu_layers)))
            .stock();
        chat
    }

    pub fn sample_cards(&mut self, cards: &[Gpu]) -> &mut Self {
        self.sample(crate::monitor::Sample { gpus: Gpus::Found(cards.into()), ..machine(0) })
    }

    /// As [`Chat::decode`], on a GPU whose layers are not timed.
    pub fn decode_untimed(&mut self, gap_ms: u64, steps: usize) -> &mut Self {
        for step in 0..steps {
            self.token(if step == 0 { "month, " } else { "" }, gap_ms);
        }
        let read = Traffic {
            weight_bytes: (366 << 20) * steps as u64,
            kv_bytes: (9 << 20) * steps as u64,
            ..Traffic::default()
        };
        self.engine(Event::Profile(Profile {
            gaps: vec![Duration::from_millis(gap_ms); steps],
            read,
            ..Profile::default()
        }))
    }
}
