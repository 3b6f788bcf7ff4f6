//! Drafts from a smaller model, which follows the answer in a sequence of its own.

use std::iter::repeat;
use std::time::Instant;

use super::costs::{Costs, Pass, Plan};
use super::mean::Mean;
use crate::engine::generate::runner::Logits;
use crate::engine::generate::sample::Sampler;
use crate::engine::generate::{Keep, Loaded, Runner};
use crate::engine::job::Job;
use crate::engine::kv::Sequence;
use crate::engine::protocol::Stage;
use crate::error::{Error, Result};

/// Its tokens are classed by the probability that it gives them.
const CLASSES: usize = 5;
/// How often it is taken to be right, until that is known.
const GUESSED_CHANCE: f32 = 0.7;
/// The tokens after which a model that does not pay is tried again. Each try makes the wait four times as long.
const FIRST_WAIT: usize = 8;

pub struct Drafter<'a> {
    name: &'a str,
    runner: &'a mut Runner,
    sequence: &'a mut Sequence,
    /// The most tokens that its sequence may have.
    room: usize,
    /// How many tokens the conversation had at its latest draft. Those after them may have been wrong.
    settled: usize,
    /// The probability that it gave each token of that draft, until the draft has been marked.
    unmarked: Vec<f32>,
    right: Mean,
    right_by_class: [Mean; CLASSES],
    /// Of one token, in passes of the large model.
    cost: Mean,
    wait: usize,
    /// Since it was last asked.
    read_bytes: u64,
}

impl Drafter<'_> {
    /// Runs `work` with `model` as the drafter, once that has read all but the last token of `prompt`.
    pub fn with<T>(
        model: Option<&mut Loaded>,
        prompt: &[u32],
        job: &Job,
        work: impl FnOnce(Option<Drafter>) -> Result<T>,
    ) -> Result<T> {
        let can_read = |model: &&mut Loaded| prompt.len() < model.info.context && knows(&model.runner, prompt);
        let Some(Loaded { runner, info, .. }) = model.filter(can_read) else { return work(None) };
        let room = info.context.min(runner.fit_rope(prompt.len()).saturating_add(prompt.len()));
        let prompt = &prompt[..prompt.len() - 1];
        runner.with_sequence(prompt, Keep::All, |runner, sequence| {
            let mut progress = job.progress(Stage::Briefing, prompt.len() - sequence.tokens().len());
            runner.read_prompt(sequence, prompt, |runner, sequence, tokens| {
                runner.passes(tokens, Logits::None).try_for_each(|part| {
                    runner.pass(sequence, part, Logits::None, &job.cancel).map(drop)?;
                    progress.advance(part.len())
                })
            })?;
            runner.checkpoints.keep_latest(sequence);
            let (unmarked, right, right_by_class, cost, wait, read_bytes) = Default::default();
            let (name, settled) = (info.name.as_str(), prompt.len());
            work(Some(Drafter {
                name,
                runner,
                sequence,
                room,
                settled,
                unmarked,
                right,
                right_by_class,
                cost,
                wait,
                read_bytes,
            }))
        })
    }

    /// `None` if it should leave this pass to the n-grams, whose plan is `rival`.
    ///
    /// How often it is right shows only when it runs. So it is also tried now and then while it does not pay.
    pub fn plan(&mut self, tokens: &[u32], pass: Pass, costs: &Costs, rival: Plan) -> Option<Plan> {
        if pass.room == 0 || tokens.len() > self.room || !knows(self.runner, &tokens[self.settled..]) {
            return None;
        }
        let plan = costs.plan(pass, repeat(self.chance()), self.cost());
        if plan.gain > rival.gain {
            self.wait = FIRST_WAIT;
            return Some(plan);
        }
        let is_due = rival.tokens == 0 && tokens.len() >= self.settled + self.wait;
        is_due.then(|| {
            self.wait = FIRST_WAIT.max(4 * self.wait);
            plan
        })
    }

    /// Appends to `tokens` at least one, and more while the next is likely to be worth its time at `plan`'s speed.
    pub fn draft(
        &mut self,
        tokens: &mut Vec<u32>,
        (pass, plan): (Pass, Plan),
        costs: &Costs,
        sampler: &mut Sampler,
        job: &Job,
    ) -> Result<()> {
        let held = &self.sequence.tokens()[self.settled..];
        let agreed = held.iter().zip(&tokens[self.settled..tokens.len() - 1]).take_while(|(a, b)| a == b).count();
        if agreed < held.len() {
            self.runner.take_back(self.sequence, self.settled + agreed, self.settled)?;
        }
        self.settled = tokens.len();
        let mut all_right = 1.0;
        loop {
            let (started, unread) = (Instant::now(), &tokens[self.sequence.tokens().len()..]);
            let (rows, drafted, read_bytes) = (unread.len(), self.unmarked.len(), &mut self.read_bytes);
            self.runner.extend(self.sequence, unread, &job.cancel, |runner, sequence, _| {
                *read_bytes += runner.model.last_pass().read.bytes() + runner.kv_bytes(sequence);
                Ok(())
            })?;
            if drafted == 0 {
                self.runner.checkpoint(self.sequence)?;
            }
            let guess = sampler.guess(self.runner.logits(0), tokens, drafted);
            let (token, logprob) = guess.map_err(|cause| Error::new(format!("{}: {cause}", self.name)))?;
            if let Some(cost) = costs.in_passes(started.elapsed()).filter(|_| rows <= 2) {
                self.cost.fade(0.9);
                self.cost.add(cost, 1.0);
            }
            tokens.push(token);
            self.unmarked.push(logprob.exp());
            all_right *= self.chance_at(logprob.exp());

            let rows = pass.rows + drafted + 1;
            let next_costs = self.cost() + costs.of(rows + 1) - costs.of(rows);
            let is_full = drafted + 1 == pass.room || tokens.len() > self.room;
            if is_full || all_right * self.chance() < plan.gain * next_costs {
                return Ok(());
            }
        }
    }

    /// The first `right` tokens of its latest draft were sampled too, and `missed` is whether the next was not.
    pub fn mark(&mut self, right: usize, missed: bool) {
        for (index, probability) in self.unmarked.drain(..).take(right + usize::from(missed)).enumerate() {
            self.right.tally(index < right);
            self.right_by_class[class(probability)].tally(index < right);
        }
    }

    pub fn take_read_bytes(&mut self) -> u64 {
        std::mem::take(&mut self.read_bytes)
    }

    fn chance(&self) -> f32 {
        self.right.or(GUESSED_CHANCE, 8.0)
    }

    fn chance_at(&self, probability: f32) -> f32 {
        self.right_by_class[class(probability)].or(self.chance().midpoint(probability), 3.0)
    }

    /// Nothing, until it has been timed.
    fn cost(&self) -> f32 {
        self.cost.or(0.0, 0.1)
    }
}

/// Two models with one tokenizer may still differ in the last, added tokens.
fn knows(runner: &Runner, tokens: &[u32]) -> bool {
    tokens.iter().all(|&token| (token as usize) < runner.vocab())
}

fn class(probability: f32) -> usize {
    ((probability * CLASSES as f32) as usize).min(CLASSES - 1)
}
