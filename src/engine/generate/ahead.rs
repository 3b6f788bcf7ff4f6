//! Reads a prompt before it is asked for, so that the answer starts at once.

use std::time::Instant;

use super::Loaded;
use super::runner::{Keep, Logits, Runner};
use super::saving::saved;
use crate::engine::job::{Cancel, Job};
use crate::engine::kv::in_passes;
use crate::engine::protocol::{Event, Prompt};
use crate::engine::text::Encoded;
use crate::error::{Error, Result};

/// Real work throws away the pass that it interrupts, so passes are short. At this size they are still efficient.
const PASS_TOKENS: usize = 32;

impl Loaded {
    /// Says what becomes of `prompt`, and returns it as it was read.
    pub fn foresee(&mut self, prompt: &Prompt, outdated: &Cancel, job: &Job) -> Result<Encoded> {
        outdated.check()?;
        let read = self.read(prompt, job);
        match &read {
            Ok(read) => (job.emit)(Event::Foreseen(Ok(read.window.left_out.clone()))),
            Err(Error::Cancelled) => {}
            Err(error) => (job.emit)(Event::Foreseen(Err(error.to_string()))),
        }
        read
    }

    /// `outdated` is set once there is a newer guess. That shares most of its tokens, so the pass under way is finished.
    pub fn read_ahead(&mut self, prompt: &Prompt, outdated: &Cancel, job: &Job) -> Result<()> {
        let (saved, read) = (saved(prompt), self.foresee(prompt, outdated, job)?);
        let prompt = &read.tokens;
        // An answer computes the last token itself, for its logits.
        let tokens = &prompt[..prompt.len().saturating_sub(1)];
        self.runner.fit_rope(prompt.len());
        self.restore(saved, tokens, job)?;
        self.look_past_the_cache(&read.pictures, tokens, job)?;
        self.runner.with_sequence(tokens, Keep::AsGuess, |runner, sequence| {
            let report = |runner: &Runner, sequence: &_| runner.report(runner.usage(Some(sequence)), job);
            report(runner, sequence);
            runner.read_prompt(sequence, tokens, |runner, sequence, tokens| {
                for part in in_passes(tokens, PASS_TOKENS) {
                    outdated.check()?;
                    let started = Instant::now();
                    runner.pass(sequence, part, Logits::None, &job.cancel).map(drop)?;
                    (job.emit)(Event::ReadAhead { tokens: part.len(), time: started.elapsed() });
                    report(runner, sequence);
                }
                Ok(())
            })
        })
    }
}
