//! One answer: reads the prompt, then samples, streams and decodes until something stops it.

mod abreast;

use std::time::{Duration, Instant};

use super::draft::{Drafter, Drafting};
use super::runner::Logits;
use super::sample::{Sampled, Sampler, finite};
use super::saving::saved;
use super::steps::{Extra, Steps};
use super::stream::Stream;
use super::{Keep, Loaded, Runner};
use crate::engine::job::Job;
use crate::engine::kv::{Sequence, is_picture};
use crate::engine::protocol::{Answer, Drafts, Event, Prefill, Prompt, Request, Speculate, Stage, StopReason, Window};
use crate::engine::text::Text;
use crate::engine::vision::Placed;
use crate::error::{Error, Result, bail};
pub use abreast::Standing;

pub(super) fn rate(tokens: usize, time: Duration) -> Option<f64> {
    (tokens > 0 && !time.is_zero()).then(|| tokens as f64 / time.as_secs_f64())
}

/// How many more tokens an answer may sample.
#[derive(Clone, Copy)]
struct Room {
    limit: usize,
    /// After these, the whole sequence must be computed again.
    under_one_rope: usize,
}

/// It holds nothing of a back end, so it can go on after the model has moved.
pub struct Answering<'a> {
    request: &'a Request,
    job: &'a Job<'a>,
    text: &'a Text,
    started: Instant,
    sampler: Sampler,
    stream: Stream<'a>,
    /// The prompt and the answer so far.
    tokens: Vec<u32>,
    /// Where in `tokens` the answer starts, with any part of it that was begun.
    answer_at: usize,
    opens_reasoning: bool,
    window: Window,
    pictures: Vec<Placed>,
    encoded_tiles: usize,
    prefill: Prefill,
    steps: Steps,
}

impl<'a> Answering<'a> {
    pub fn new(request: &'a Request, text: &'a Text, job: &'a Job) -> Result<Self> {
        if let Some(notice) = matches!(request.prompt, Prompt::Chat(_)).then(|| text.announce()).flatten() {
            job.notice(notice);
        }
        let stops: Vec<_> = request.stop.iter().cloned().chain(text.stop(&request.prompt)).collect();
        Ok(Self {
            request,
            job,
            text,
            started: Instant::now(),
            sampler: Sampler::new(request, text.sampling)?,
            stream: Stream::new(text.decoder(true), &stops, job),
            tokens: Vec::new(),
            answer_at: 0,
            opens_reasoning: false,
            window: Window::default(),
            pictures: Vec::new(),
            encoded_tiles: 0,
            prefill: Prefill::default(),
            steps: Steps::default(),
        })
    }

    /// `drafter` is the smaller model that the request names.
    pub fn go_on(&mut self, model: &mut Loaded, mut drafter: Option<&mut Loaded>) -> Result<StopReason> {
        // One that comes from a lane may have filled the context there.
        self.slide(model)?;
        let Some(Room { limit, under_one_rope }) = self.room(model)? else { return Ok(StopReason::Length) };
        let reusable = self.reusable();
        let speculates =
            self.request.speculate != Speculate::Off && model.can_check_drafts() && self.pictures.is_empty();
        let stop = model.runner.with_sequence(&reusable, Keep::All, |runner, sequence| {
            self.prefill(runner, sequence).and_then(|()| {
                Drafter::with(drafter.as_deref_mut(), &self.tokens.clone(), self.job, |drafter| {
                    let drafting = speculates.then(|| Drafting::new(&self.tokens, self.text, drafter));
                    self.decode(runner, sequence, drafting, limit.min(under_one_rope))
                })
            })
        });
        model.runner.report_latest(self.job);
        if self.stream.tokens > 0 {
            model.latest_answer = self.tokens[self.answer_at..].to_vec();
        }
        if stop == Ok(StopReason::Length) && (under_one_rope < limit || self.slide(model)?) {
            return self.go_on(model, drafter);
        }
        if stop.is_ok() {
            model.save(
                saved(&self.request.prompt),
                &self.tokens[..model.runner.latest_tokens],
                self.answer_at,
                self.job,
            );
        }
        stop
    }

    /// If it is the context that has stopped the answer, lets more turns leave. Returns whether that has made room.
    fn slide(&mut self, model: &mut Loaded) -> Result<bool> {
        let (sampled, context) = (self.stream.tokens, model.info.context);
        if self.tokens.len() <= context
            || self.request.max_tokens == Some(sampled)
            || matches!(self.request.prompt, Prompt::Raw(_))
        {
            return Ok(false);
        }
        let prompt = model.read_before(&self.request.prompt, sampled, self.job)?;
        let has_room = prompt.window.left_out.len() > self.window.left_out.len() && prompt.answer_at < self.answer_at;
        if has_room {
            self.tokens.splice(..self.answer_at, prompt.tokens[..prompt.answer_at].iter().copied());
            self.answer_at = prompt.answer_at;
            self.pictures = prompt.pictures;
            self.look_through(prompt.window);
        }
        Ok(has_room)
    }

    fn look_through(&mut self, window: Window) {
        if window != self.window {
            (self.job.emit)(Event::Window(window.clone()));
            self.window = window;
        }
    }

    /// Reads the request's prompt, unless the answer has begun, and chooses the rope. `None` if the context is full.
    fn room(&mut self, model: &mut Loaded) -> Result<Option<Room>> {
        self.job.cancel.check()?;
        if self.stream.tokens == 0 {
            model.adapters.refresh(&mut model.runner, self.job)?;
            let prompt = model.read(&self.request.prompt, self.job)?;
            let continues = matches!(self.request.prompt, Prompt::Raw(_)) || prompt.answer_at < prompt.tokens.len();
            self.stream.decoder = self.text.decoder(continues);
            (self.tokens, self.answer_at, self.opens_reasoning) =
                (prompt.tokens, prompt.answer_at, prompt.opens_reasoning);
            self.pictures = prompt.pictures;
            self.look_through(prompt.window);
        }
        let Some(read) = self.tokens.len().checked_sub(1) else { bail!("The prompt is empty.") };
        let Some(room @ 1..) = model.info.context.checked_sub(read) else { return Ok(None) };
        let limit = self.request.max_tokens.map_or(room, |most| room.min(most - self.stream.tokens));
        let under_one_rope = model.runner.fit_rope(self.tokens.len()).saturating_add(1);
        model.restore(saved(&self.request.prompt), &self.tokens[..read], self.job)?;
        self.encoded_tiles += model.look_past_the_cache(&self.pictures, &self.tokens[..read], self.job)?;
        Ok(Some(Room { limit, under_one_rope }))
    }

    /// The last token is always computed, since its logits are needed.
    fn reusable(&self) -> Vec<u32> {
        self.tokens[..self.tokens.len() - 1].to_vec()
    }

    pub fn finish(mut self, stop: Result<StopReason>) -> Result<Answer> {
        let stop = if stop == Err(Error::Cancelled) { StopReason::Cancelled } else { stop? };
        self.stream.flush();
        self.steps.report(self.job);
        Ok(Answer {
            text: self.stream.text,
            stop,
            prefill: self.prefill,
            completion_tokens: self.stream.tokens,
            decode_tok_s: rate(self.steps.all.count, self.steps.all.time),
            undrafted_tok_s: rate(self.steps.undrafted.count, self.steps.undrafted.time),
            drafts: self.steps.drafts,
            encoded_tiles: self.encoded_tiles,
        })
    }

    fn prefill(&mut self, runner: &mut Runner, sequence: &mut Sequence) -> Result<()> {
        let (cached_tokens, new) = (sequence.tokens().len(), &self.tokens[sequence.tokens().len()..]);
        // An answer that goes on after a move keeps the figures of its start.
        let figures = if self.stream.tokens == 0 { &mut self.prefill } else { &mut Prefill::default() };
        (figures.prompt_tokens, figures.cached_tokens) = (self.tokens.len(), cached_tokens);
        if self.stream.tokens == 0 {
            runner.prompt_tokens += self.tokens.len() as u64;
            runner.cached_tokens += cached_tokens as u64;
        }
        // The first pass can take seconds, and its pages should show meanwhile.
        runner.table.reserve(sequence, runner.passes(new, Logits::Last).next().map_or(0, <[u32]>::len))?;
        runner.report(runner.usage(Some(sequence)), self.job);
        let (mut progress, started) = (self.job.progress(Stage::Reading, new.len()), Instant::now());
        runner.read_prompt(sequence, &self.tokens, |runner, sequence, tokens| {
            runner.extend(sequence, tokens, &self.job.cancel, |runner, sequence, tokens| {
                runner.report(runner.usage(Some(sequence)), self.job);
                progress.advance(tokens)
            })
        })?;
        runner.checkpoints.keep_latest(sequence);
        figures.prefill_tok_s = rate(new.len(), started.elapsed());
        Ok(())
    }

    /// From the logits that the prompt has left.
    fn sample_first(&mut self, runner: &mut Runner) -> Result<Option<StopReason>> {
        let first = self.sampler.sample(runner.logits(0), &self.tokens)?;
        self.steps.start();
        if self.stream.tokens == 0 {
            self.prefill.first_token_ms = Some(self.started.elapsed().as_secs_f64() * 1e3);
            (self.job.emit)(Event::Prefilled(self.prefill));
            if self.opens_reasoning {
                (self.job.emit)(Event::Reasoning);
            }
        }
        Ok(self.accept(first))
    }

    /// Samples at most `limit` more tokens.
    fn decode(
        &mut self,
        runner: &mut Runner,
        sequence: &mut Sequence,
        mut drafting: Option<Drafting>,
        limit: usize,
    ) -> Result<StopReason> {
        if limit == 0 {
            return Ok(StopReason::Length);
        }
        let (end, rule) = (self.tokens.len() + limit, self.sampler.rule);
        let mut stop = self.sample_first(runner)?;
        runner.costs.start_answer();
        if let Some(drafting) = &mut drafting {
            drafting.follow(&self.tokens, 0);
        }
        // A device gives back only the token that it drew.
        let slots = runner.model.ring().filter(|_| self.request.runners_up == 0).map_or(0, |ring| ring.slots(&rule));
        if let Some(ring) = runner.model.ring().filter(|_| slots > 0 && rule.repeat_penalty != 1.0) {
            ring.remember(&Vec::from_iter(self.tokens.iter().copied().filter(|&token| !is_picture(token))))?;
        }
        while stop.is_none() && self.tokens.len() < end {
            runner.report(runner.usage(Some(sequence)), self.job);
            stop = match slots.min(end - self.tokens.len()) {
                0 => self.sample_on_host(runner, sequence, drafting.as_mut(), end)?,
                most => self.sample_on_device(runner, sequence, most)?,
            };
        }
        Ok(stop.unwrap_or(StopReason::Length))
    }

    /// One pass, and a token from each of its rows for as long as the draft has it too, up to `end` tokens in all.
    fn sample_on_host(
        &mut self,
        runner: &mut Runner,
        sequence: &mut Sequence,
        mut drafting: Option<&mut Drafting>,
        end: usize,
    ) -> Result<Option<StopReason>> {
        if let Some(drafting) = &mut drafting {
            let room = end - self.tokens.len() - 1;
            self.steps.drafting(|| drafting.propose(room, (runner, sequence), &mut self.sampler, self.job))?;
        }
        let (start, draft) = (sequence.tokens().len(), drafting.as_deref().map_or(&[][..], Drafting::draft));
        runner.step(sequence, &self.tokens[start..], draft, self.job)?;
        let mut extra = Extra { drafts: Drafts { drafted: draft.len(), accepted: 0 }, ..Extra::default() };
        let stop = loop {
            let sampled = self.steps.sampling(|| self.sampler.sample(runner.logits(extra.steps), &self.tokens))?;
            let (is_drafted, stop) = (draft.get(extra.steps) == Some(&sampled.id), self.accept(sampled));
            extra.drafts.accepted += usize::from(is_drafted);
            if stop.is_some() || !is_drafted || self.job.cancel.is_set() {
                break stop;
            }
            sequence.commit(&[self.last_token()]);
            extra.steps += 1;
        };
        let kv_bytes = runner.kv_bytes(sequence);
        if let Some(drafting) = drafting {
            extra.draft_bytes = self.steps.drafting(|| {
                if stop.is_none() {
                    runner.take_back(sequence, sequence.tokens().len(), start)?;
                }
                Ok::<_, Error>(drafting.follow(&self.tokens, extra.drafts.accepted))
            })?;
        }
        self.steps.sampled(1 + extra.steps);
        self.steps.keep(runner.model.last_pass(), kv_bytes, extra, self.job);
        Ok(stop)
    }

    /// Steps past a stop are thrown away: the sequence never learns of their keys and values, and a recurrent
    /// state that has read them is not kept.
    fn sample_on_device(
        &mut self,
        runner: &mut Runner,
        sequence: &mut Sequence,
        most: usize,
    ) -> Result<Option<StopReason>> {
        let count = if self.job.times_layers() { 1 } else { most.min(self.steps.worth_queueing()) };
        let draws: Vec<_> = (0..count).map(|slot| self.sampler.draw(slot)).collect();
        let drawn = runner.queue(sequence, self.last_token(), &draws, self.job)?;
        self.steps.sampled(count);
        for (id, logprob) in drawn {
            self.job.cancel.check()?;
            sequence.commit(&[self.last_token()]);
            self.sampler.drawn += 1;
            self.steps.keep(runner.model.last_pass(), runner.kv_bytes(sequence), Extra::default(), self.job);
            if let Some(stop) = self.accept(Sampled { id, logprob: finite(logprob)?, runners_up: Vec::new() }) {
                return Ok(Some(stop));
            }
        }
        Ok(None)
    }

    fn last_token(&self) -> u32 {
        self.tokens[self.tokens.len() - 1]
    }

    fn accept(&mut self, token: Sampled) -> Option<StopReason> {
        if self.text.is_end(token.id) {
            return Some(StopReason::End);
        }
        self.tokens.push(token.id);
        self.steps.sampling(|| self.stream.push(token)).then_some(StopReason::Stop)
    }
}
