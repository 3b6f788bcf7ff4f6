//! A text's final hidden states, which stand in for an encoder's.

use super::runner::Logits;
use super::{Keep, Loaded};
use crate::aside::guarded;
use crate::engine::job::Job;
use crate::error::{Result, bail};

impl Loaded {
    /// Does `work` with no specialist, so that a text has one embedding whichever is active.
    pub fn as_the_base<T>(&mut self, job: &Job, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = self.adapters.save();
        let outcome = guarded(|| self.adapt(&[], job).and_then(|()| work(self)));
        self.adapters.restore(before, &mut self.runner).and(outcome)
    }

    /// `[tokens, width]`. Nothing of them stays in the KV cache.
    pub fn final_states(&mut self, tokens: &[u32], job: &Job) -> Result<Vec<f32>> {
        if tokens.iter().any(|&id| id as usize >= self.runner.vocab()) {
            bail!("{}: its tokenizer gives a token that its weights do not have.", self.info.name);
        }
        self.runner.fit_rope(tokens.len());
        self.runner.with_sequence(&[], Keep::Nothing, |runner, sequence| {
            let mut states = Vec::new();
            for part in runner.passes(tokens, Logits::None) {
                states.extend(runner.final_states(sequence, part, &job.cancel)?);
            }
            Ok(states)
        })
    }
}
