//! What a model will take, before it is loaded.

use super::backend::cpu;
use super::kv::PAGE_TOKENS;
use super::protocol::{Estimate, LoadOptions};
use super::{ModelOutline, budget};
use crate::error::Result;

/// Both were measured with SmolLM2 on Linux.
const PROGRAM_BYTES: u64 = 14 << 20;
const TOKENIZER_BYTES_PER_TOKEN: u64 = 280;

impl ModelOutline {
    /// On the CPU back end. Fails as a load would if the context cannot be had. `total_bytes` is the machine's memory.
    pub fn estimate(
        &self,
        options: &LoadOptions,
        total_bytes: Option<u64>,
        _offer: &super::protocol::Offer,
    ) -> Result<Estimate> {
        let (spec, page_bytes) = (&self.spec, cpu::page_bytes(&self.spec));
        let context = budget::settle(options, spec.trained_context, page_bytes, total_bytes)?.context;
        Ok(Estimate {
            placement: Default::default(),
            quantised_to: self.quantised_to,
            vram_bytes: 0,
            context,
            weight_bytes: self.weight_bytes,
            kv_bytes: context.div_ceil(PAGE_TOKENS) as u64 * page_bytes as u64,
            other_bytes: cpu::scratch_bytes(spec) + TOKENIZER_BYTES_PER_TOKEN * spec.vocab as u64 + PROGRAM_BYTES,
            token_bytes: self.token_bytes,
        })
    }
}
