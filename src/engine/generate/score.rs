//! The log-probability of each token of a text.

use super::runner::Logits;
use super::sample::normaliser;
use super::survey::Survey;
use super::{Keep, Loaded};
use crate::engine::job::Job;
use crate::engine::protocol::{KeysRead, Prompt, Score, Stage};
use crate::error::{Result, bail};

impl Loaded {
    pub fn score(&mut self, prompt: &Prompt, job: &Job) -> Result<Score> {
        let read = self.read(prompt, job)?;
        self.look(&read.pictures, 0, job)?;
        let tokens = self.text.as_transformers_has(&read.tokens);
        if tokens.len() < 2 {
            bail!("Scoring needs a text of at least two tokens, and this one has {}.", tokens.len());
        }
        let (inputs, mut targets) = (&read.tokens[..tokens.len() - 1], tokens[1..].iter());
        let (mut logprobs, mut progress) = (Vec::new(), job.progress(Stage::Reading, inputs.len()));
        let (mut survey, mut keys) = (Survey::default(), KeysRead::default());
        self.runner.fit_rope(tokens.len());
        self.runner.with_sequence(&[], Keep::Nothing, |runner, sequence| {
            for part in runner.passes(inputs, Logits::All) {
                if part.len() > runner.most_logits() {
                    bail!("This model's pictures have too many rows to be scored.");
                }
                for (logits, &next) in runner.pass(sequence, part, Logits::All, &job.cancel)?.zip(&mut targets) {
                    logprobs.push(logits[next as usize] - normaliser(&mut survey, logits)?);
                }
                keys.add(&runner.model.last_pass().keys);
                progress.advance(part.len())?;
            }
            Ok(())
        })?;
        Ok(Score { tokens, logprobs, keys })
    }
}
