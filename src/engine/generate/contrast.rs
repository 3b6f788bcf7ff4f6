//! How likely each token of an answer is with some specialists, and without them.

use super::runner::Logits;
use super::sample::normaliser;
use super::survey::Survey;
use super::{Keep, Loaded};
use crate::aside::guarded;
use crate::engine::job::{Job, Progress};
use crate::engine::protocol::{Adapter, Contrast, Conversation, Prompt, RunnerUp, Stage};
use crate::engine::text::Encoded;
use crate::error::{Result, bail};

/// A token's log-probability, and the likeliest token in its place with its own.
type Odds = (f32, (u32, f32));

impl Loaded {
    /// The answer is what `chat` has begun with.
    pub fn contrast(&mut self, chat: Conversation, adapters: &[Adapter], job: &Job) -> Result<Vec<Contrast>> {
        let prompt = self.read(&Prompt::Chat(chat), job)?;
        let answer = &prompt.tokens[prompt.answer_at..];
        if answer.is_empty() || prompt.answer_at == 0 {
            bail!("The answer is empty.");
        }
        self.look(&prompt.pictures, 0, job)?;
        let (before, mut progress) = (self.adapters.save(), job.progress(Stage::Reading, 2 * answer.len()));
        let mut under = |adapters| self.adapt(adapters, job).and_then(|()| self.odds(&prompt, &mut progress, job));
        let both = guarded(|| Ok([under(adapters)?, under(&[])?]));
        self.adapters.restore(before, &mut self.runner)?;

        let ([adapted, base], mut decoder) = (both?, self.text.decoder(false));
        let contrast = |((&id, (logprob, _)), (base_logprob, (likeliest, its_logprob))): ((&u32, Odds), Odds)| {
            let instead =
                (likeliest != id).then(|| RunnerUp { text: decoder.preview(likeliest), logprob: its_logprob });
            Contrast { text: decoder.push(id), logprob, base_logprob, instead }
        };
        Ok(answer.iter().zip(adapted).zip(base).map(contrast).collect())
    }

    fn odds(&mut self, prompt: &Encoded, progress: &mut Progress, job: &Job) -> Result<Vec<Odds>> {
        let (tokens, mut targets) = (&prompt.tokens, prompt.tokens[prompt.answer_at..].iter());
        let (before, inputs) = tokens[..tokens.len() - 1].split_at(prompt.answer_at - 1);
        let (mut survey, mut likeliest, mut odds) = (Survey::default(), Vec::new(), Vec::new());
        self.runner.fit_rope(tokens.len());
        self.runner.with_sequence(before, Keep::All, |runner, sequence| {
            runner.read_prompt(sequence, before, |runner, sequence, tokens| {
                let mut parts = runner.passes(tokens, Logits::None);
                parts.try_for_each(|part| runner.pass(sequence, part, Logits::None, &job.cancel).map(drop))
            })?;
            for part in runner.passes(inputs, Logits::All) {
                for (logits, &next) in runner.pass(sequence, part, Logits::All, &job.cancel)?.zip(&mut targets) {
                    let normaliser = normaliser(&mut survey, logits)?;
                    survey.highest(logits, 1, f32::NEG_INFINITY, &mut likeliest);
                    let (id, logit) = likeliest.first().copied().unwrap_or((next, logits[next as usize]));
                    odds.push((logits[next as usize] - normaliser, (id, logit - normaliser)));
                }
                progress.advance(part.len())?;
            }
            Ok(odds)
        })
    }
}
