//! Which of our memory is on which GPU, and which is in RAM.

use super::View;
use crate::engine::protocol::{Resident, Vram};
use crate::monitor::Gpu;

/// At least one of the two is known.
#[derive(Debug)]
pub struct Card<'a> {
    /// With its number in NVML's order.
    pub nvml: Option<(usize, &'a Gpu)>,
    /// What our models hold on it.
    pub held: Option<Vram>,
}

/// Weights, adapters, KV cache and scratch.
pub fn parts_of(vram: &Vram) -> [u64; 4] {
    [vram.weight_bytes, vram.adapter_bytes, vram.kv_bytes, vram.scratch_bytes]
}

/// The same four parts, less what lies in a GPU's own memory.
pub fn in_ram(model: &Resident) -> [Option<u64>; 4] {
    let scratch_bytes = model.scratch.map(|scratch| scratch.bytes);
    let whole = [Some(model.weight_bytes), Some(model.adapter_bytes), Some(model.kv_bytes), scratch_bytes];
    let away = model.vram.as_ref().filter(|vram| !vram.gpu.shares_ram).map_or([0; 4], parts_of);
    std::array::from_fn(|part| whole[part].map(|bytes| bytes.saturating_sub(away[part])))
}

impl<'a> View<'a> {
    /// The sums over our models, for each GPU that holds any.
    pub fn vram(&self) -> Vec<Vram> {
        let mut sums: Vec<Vram> = Vec::new();
        for vram in self.models().into_iter().filter_map(|model| model.vram) {
            match sums.iter_mut().find(|sum| sum.gpu == vram.gpu) {
                Some(sum) => {
                    sum.weight_bytes += vram.weight_bytes;
                    sum.adapter_bytes += vram.adapter_bytes;
                    sum.kv_bytes += vram.kv_bytes;
                    sum.scratch_bytes += vram.scratch_bytes;
                }
                None => sums.push(vram),
            }
        }
        sums
    }

    /// Every GPU that NVML or the engine knows. Those in use come first, so that they are the last to lose their room.
    pub fn cards(&self) -> Vec<Card<'a>> {
        let (mut unmatched, mut cards) = (self.vram(), Vec::new());
        for (index, gpu) in self.meters.machine.gpus.found().iter().enumerate() {
            let held = unmatched.iter().position(|vram| gpu.has_uuid(vram.gpu.uuid.as_deref()));
            cards.push(Card { nvml: Some((index, gpu)), held: held.map(|at| unmatched.remove(at)) });
        }
        cards.extend(unmatched.into_iter().map(|vram| Card { nvml: None, held: Some(vram) }));
        cards.sort_by_key(|card| card.held.is_none());
        cards
    }

    pub fn has_gpus(&self) -> bool {
        !self.cards().is_empty()
    }
}
