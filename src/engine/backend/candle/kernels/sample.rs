//! Draws a token from logits that stay on the device.

use bytemuck::{Pod, Zeroable};

use super::{Address, Gpu, Launch, Operation, Rows};
use crate::engine::backend::Draw;
use crate::engine::backend::cpu::log_sum_exp;
use crate::error::Result;

pub const MAX_TOP_K: usize = 128;
/// Four to a block.
const SLICES: usize = 128;
pub const SHORTLIST_WORDS: usize = SLICES * (2 + 2 * MAX_TOP_K);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Sample {
    logits: Address,
    seen: Address,
    lists: Address,
    token: Address,
    logprob: Address,
    vocab: u32,
    top_k: u32,
    temperature: f32,
    top_p: f32,
    min_p: f32,
    repeat_penalty: f32,
    chance: f32,
    unused: u32,
}

impl Operation for Sample {
    fn launches(&self) -> impl IntoIterator<Item = Launch> {
        [("shortlist", [SLICES / 4, 1, 1]), ("draw_token", [1, 1, 1])]
    }

    unsafe fn plain(&self) {
        let (vocab, top_k) = (self.vocab as usize, self.top_k as usize);
        // SAFETY: the caller's promise.
        let (logits, seen) =
            unsafe { (self.logits.read::<f32>(0, vocab), self.seen.write::<u32>(0, vocab.div_ceil(32))) };
        let penalised = |(token, &logit): (usize, &f32)| {
            let penalty = if seen[token / 32] >> (token % 32) & 1 == 1 { self.repeat_penalty } else { 1.0 };
            (token, if logit > 0.0 { logit / penalty } else { logit * penalty }.clamp(f32::MIN, f32::MAX))
        };
        let likelier_first = |a: &(usize, f32), b: &(usize, f32)| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0));
        let mut all: Vec<_> = logits.iter().enumerate().map(penalised).collect();
        all.select_nth_unstable_by(top_k - 1, likelier_first);
        let best = &mut all[..top_k];
        best.sort_by(likelier_first);
        let weight = |logit: f32| if logit == best[0].1 { 1.0 } else { ((logit - best[0].1) / self.temperature).exp() };
        let weights: Vec<_> = best.iter().map(|&(_, logit)| weight(logit)).collect();
        let enough = if self.top_p < 1.0 { self.top_p * weights.iter().sum::<f32>() } else { f32::MAX };
        // The total weight up to each token that the settings allow.
        let mut totals = vec![weights[0]];
        for weight in weights[1..].iter().take_while(|&&weight| weight > 0.0 && weight >= self.min_p) {
            let before = totals[totals.len() - 1];
            totals.extend((before < enough).then_some(before + weight));
        }
        let last = totals.len() - 1;
        let token = best[totals.iter().position(|&total| total > self.chance * totals[last]).unwrap_or(last)].0;
        seen[token / 32] |= 1 << (token % 32);
        // SAFETY: the caller's promise.
        unsafe {
            self.token.write(0, 1)[0] = token as u32;
            self.logprob.write(0, 1)[0] = logits[token] - log_sum_exp(logits);
        }
    }
}

impl Gpu {
    /// Writes a token and its log-probability to `drawn`, and sets the token's bit in `seen`.
    pub fn sample(&self, logits: &Rows, draw: Draw, [seen, lists, drawn]: [&Rows; 3]) -> Result<()> {
        let (vocab, rule) = (logits.len(), draw.rule);
        assert!((1..=MAX_TOP_K.min(vocab)).contains(&rule.top_k));
        assert!([seen.len(), lists.len(), drawn.len()] == [vocab.div_ceil(32), SHORTLIST_WORDS, 2]);
        let sample = Sample {
            logits: logits.address(),
            seen: seen.address(),
            lists: lists.address(),
            token: drawn.address(),
            logprob: drawn.address().plus(size_of::<u32>()),
            vocab: vocab as u32,
            top_k: rule.top_k as u32,
            temperature: rule.temperature,
            top_p: rule.top_p,
            min_p: rule.min_p,
            repeat_penalty: rule.repeat_penalty,
            chance: draw.chance,
            unused: 0,
        };
        // SAFETY: the lengths have been checked.
        unsafe { self.run(&sample, drawn) }
    }
}
