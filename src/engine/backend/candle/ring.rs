//! Tokens that are drawn on the device, and wait there for the next step and for the host.

use std::sync::Arc;

use candle_core::DType;

use super::gpu::Gpu;
use super::kernels::{MAX_TOP_K, SHORTLIST_WORDS};
use super::rows::Rows;
use crate::engine::backend::{Draw, Ring, Rule};
use crate::error::{Error, Result};

const SLOTS: usize = 8;

pub struct Tokens {
    gpu: Arc<Gpu>,
    vocab: usize,
    /// Whether this device looks a token up, so that a step can start from the one before.
    has_table: bool,
    /// `[SLOTS, 2]`: a token and its log-probability
    slots: Rows,
    /// A bit for each token, for the repeat penalty.
    seen: Rows,
    shortlists: Rows,
    /// Of the pass under way.
    pub logits: Option<Rows>,
}

/// The 32-bit words of the three buffers.
pub fn words(vocab: usize) -> [usize; 3] {
    [2 * SLOTS, vocab.div_ceil(32), SHORTLIST_WORDS]
}

impl Tokens {
    pub fn new(gpu: &Arc<Gpu>, vocab: usize, has_table: bool) -> Result<Self> {
        let [slots, seen, shortlists] = words(vocab).map(|len| Rows::lasting(gpu, 1, len, DType::U32));
        let (slots, seen, shortlists) = (slots?.in_rows(SLOTS), seen?, shortlists?);
        Ok(Self { gpu: gpu.clone(), vocab, has_table, slots, seen, shortlists, logits: None })
    }

    pub fn token(&self, slot: usize) -> Rows {
        self.slots.rows(slot..slot + 1).cols(0..1)
    }

    pub fn buffers(&self) -> [&Rows; 3] {
        [&self.slots, &self.seen, &self.shortlists]
    }
}

impl Ring for Tokens {
    fn slots(&self, rule: &Rule) -> usize {
        match rule.top_k {
            k if k > MAX_TOP_K || k >= self.vocab => 0,
            _ if self.has_table => SLOTS,
            _ => 1,
        }
    }

    fn remember(&mut self, history: &[u32]) -> Result<()> {
        let mut bits = vec![0; self.seen.len()];
        history.iter().for_each(|token| bits[*token as usize / 32] |= 1 << (token % 32));
        self.gpu.put(&bits, &self.seen)
    }

    fn queue(&mut self, draw: Draw) -> Result<()> {
        let logits = self.logits.take().ok_or_else(|| Error::new("There are no logits to draw from."))?;
        self.gpu.sample(&logits, draw, [&self.seen, &self.shortlists, &self.slots.rows(draw.slot..draw.slot + 1)])
    }

    fn read(&mut self, count: usize) -> Result<Vec<(u32, f32)>> {
        let words = self.slots.read::<u32>(&self.gpu)?;
        Ok(words.as_chunks().0[..count].iter().map(|&[token, logprob]| (token, f32::from_bits(logprob))).collect())
    }
}
