//! One answer: reads the prompt, then samples, streams and decodes until something stops it.

use std::time::{Duration, Instant};

use super::runner::Logits;
use super::sample::Sampler;
use super::steps::Steps;
use super::stops::Stops;
use super::{Keep, Loaded, Runner};
use crate::engine::job::Job;
use crate::engine::kv::Sequence;
use crate::engine::protocol::{Answer, CacheUsage, Event, Prefill, Prompt, Request, Stage, StopReason};
use crate::engine::text::{Decoder, Text};
use crate::error::{Error, Result, bail};

impl Loaded {
    pub fn answer(&mut self, request: &Request, job: &Job) -> Result<Answer> {
        let mut run = Run {
            job,
            text: &self.text,
            started: Instant::now(),
            sampler: Sampler::new(request, self.text.sampling)?,
            stream: Stream::new(self.text.decoder(matches!(request.prompt, Prompt::Raw(_))), &request.stop, job),
            prefill: Prefill::default(),
            steps: Steps::default(),
        };
        let ready = job.cancel.check().and_then(|()| self.adapters.refresh(&mut self.runner, job));
        let stop = ready.and_then(|()| self.read(&request.prompt, job)).and_then(|prompt| {
            // The last token is always computed, since its logits are needed.
            let Some((_, reusable)) = prompt.split_last() else { bail!("The prompt is empty.") };
            let room = self.info.context - prompt.len() + 1;
            let mut active_tokens = 0;
            let stop = self.runner.with_sequence(reusable, Keep::All, |runner, sequence| {
                let limit = request.max_tokens.map_or(room, |most| most.min(room));
                let stop = run.prefill(runner, sequence, &prompt).and_then(|()| run.decode(runner, sequence, limit));
                active_tokens = sequence.tokens().len();
                stop
            });
            self.runner.report(CacheUsage { active_tokens, ..self.runner.usage(None) }, job);
            stop
        });
        let stop = if stop == Err(Error::Cancelled) { StopReason::Cancelled } else { stop? };
        run.stream.flush();
        run.steps.report(job);
        Ok(Answer {
            text: run.stream.text,
            stop,
            prefill: run.prefill,
            completion_tokens: run.stream.tokens,
            decode_tok_s: rate(run.steps.count, run.steps.time),
        })
    }
}

pub(super) fn rate(tokens: usize, time: Duration) -> Option<f64> {
    (tokens > 0 && !time.is_zero()).then(|| tokens as f64 / time.as_secs_f64())
}

struct Run<'a> {
    job: &'a Job<'a>,
    text: &'a Text,
    started: Instant,
    sampler: Sampler,
    stream: Stream<'a>,
    prefill: Prefill,
    steps: Steps,
}

impl Run<'_> {
    fn prefill(&mut self, runner: &mut Runner, sequence: &mut Sequence, prompt: &[u32]) -> Result<()> {
        let new = &prompt[sequence.tokens().len()..];
        (self.prefill.prompt_tokens, self.prefill.cached_tokens) = (prompt.len(), prompt.len() - new.len());
        runner.prompt_tokens += prompt.len() as u64;
        runner.cached_tokens += self.prefill.cached_tokens as u64;
        // The first pass can take seconds, and its pages should show meanwhile.
        runner.table.reserve(sequence, runner.passes(new, Logits::Last).next().map_or(0, <[u32]>::len))?;
        runner.report(runner.usage(Some(sequence)), self.job);
        let (mut progress, started) = (self.job.progress(Stage::Reading, new.len()), Instant::now());
        runner.extend(sequence, new, &self.job.cancel, |runner, sequence, tokens| {
            runner.report(runner.usage(Some(sequence)), self.job);
            progress.advance(tokens)
        })?;
        self.prefill.prefill_tok_s = rate(new.len(), started.elapsed());
        Ok(())
    }

    fn decode(&mut self, runner: &mut Runner, sequence: &mut Sequence, limit: usize) -> Result<StopReason> {
        for step in 0..limit {
            let (token, logprob) = self.steps.sampling(|| self.sampler.sample(runner.logits(), sequence.tokens()))?;
            self.steps.sampled(runner.model.last_pass(), runner.kv_bytes(sequence), self.job);
            if step == 0 {
                self.prefill.first_token_ms = Some(self.started.elapsed().as_secs_f64() * 1e3);
                (self.job.emit)(Event::Prefilled(self.prefill));
            }
            if self.text.is_end(token) {
                return Ok(StopReason::End);
            }
            if self.steps.sampling(|| self.stream.push(token, logprob)) {
                return Ok(StopReason::Stop);
            }
            if step + 1 < limit {
                runner.report(runner.usage(Some(sequence)), self.job);
                runner.extend(sequence, &[token], &self.job.cancel, |_, _, _| Ok(()))?;
            }
        }
        Ok(StopReason::Length)
    }
}

/// Turns tokens into events whose texts add up to the answer.
struct Stream<'a> {
    job: &'a Job<'a>,
    decoder: Decoder<'a>,
    stops: Stops<'a>,
    /// A token with text held back waits for the next: if there is none, its event must carry that text.
    waiting: Option<(u32, String, f32)>,
    text: String,
    tokens: usize,
}

impl<'a> Stream<'a> {
    fn new(decoder: Decoder<'a>, stops: &'a [String], job: &'a Job) -> Self {
        Self { job, decoder, stops: Stops::new(stops), waiting: None, text: String::new(), tokens: 0 }
    }

    /// Returns whether a stop string has appeared.
    fn push(&mut self, id: u32, logprob: f32) -> bool {
        self.send("");
        self.tokens += 1;
        let (text, stopped) = self.stops.push(&self.decoder.push(id));
        self.waiting = Some((id, text, logprob));
        if stopped || !(self.stops.is_holding() || self.decoder.is_holding()) {
            self.send("");
        }
        stopped
    }

    fn flush(&mut self) {
        let held = self.stops.finish() + &self.decoder.finish();
        self.send(&held);
    }

    fn send(&mut self, more: &str) {
        if let Some((id, text, logprob)) = self.waiting.take() {
            let text = text + more;
            self.text.push_str(&text);
            (self.job.emit)(Event::Token { id, text, logprob });
        }
    }
}
