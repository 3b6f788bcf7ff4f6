//! Turns a server's stream into the events of an answer, and times it as it arrives here.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::client::Stop;
use super::faults::Fault;
use super::listing::{Offered, Product, count, items};
use super::model::Model;
use super::request;
use super::stream::Events;
use crate::engine::protocol::{
    Answer, Event, Prefill, Profile, Prompt, Request, RunnerUp, Sampling, StopReason, THINK_END, THINK_START,
};
use crate::error::{Error, Result};

const REPORT_EVERY: Duration = Duration::from_millis(100);
const LEAST_RUNNER_UP: f32 = 0.001;
/// A server that never ends an answer must not take all memory.
const MOST_ANSWER_BYTES: usize = 16 << 20;

struct Reading<'a> {
    model: &'a Model,
    request: &'a Request,
    emit: &'a dyn Fn(Event),
    started: Instant,
    /// When the first and the latest token came.
    span: Option<(Instant, Instant)>,
    text: String,
    chunks: usize,
    /// The answer was begun inside its reasoning, which then needs no opening tag.
    is_opened: bool,
    is_reasoning: bool,
    prefill: Prefill,
    completion_tokens: Option<usize>,
    stop: Option<StopReason>,
    unreported: Profile,
}

pub fn answer(
    model: &Model,
    specialists: &[(Offered, f32)],
    request: &Request,
    stop: Stop,
    emit: &dyn Fn(Event),
) -> Result<Answer> {
    request.sampling.problem().map_or(Ok(()), |problem| Err(Error::new(problem)))?;
    let chat = if let Prompt::Chat(chat) = &request.prompt { Some(chat) } else { None };
    let begun = chat.map_or("", request::begun);
    let mut reading = Reading {
        model,
        request,
        emit,
        started: Instant::now(),
        span: None,
        text: String::new(),
        chunks: 0,
        is_opened: begun.trim_start().starts_with(THINK_START),
        is_reasoning: false,
        prefill: Prefill::default(),
        completion_tokens: None,
        // To some servers, 0 is no limit.
        stop: (request.max_tokens == Some(0)).then_some(StopReason::Length),
        unreported: Profile::default(),
    };
    let read = match reading.stop {
        Some(_) => Ok(()),
        None => request::of(model, specialists, request, stop)
            .and_then(|(route, body)| reading.read(route, &body, stop).map_err(|fault| model.client.error(fault))),
    };
    reading.report();
    let stop = match (reading.stop, read) {
        // Only the usage can follow the end.
        (Some(stop), _) => stop,
        (None, Ok(())) => StopReason::End,
        (None, Err(Error::Cancelled)) => StopReason::Cancelled,
        (None, Err(error)) => return Err(error),
    };
    let Reading { text, prefill, chunks, span, .. } = reading;
    let completion_tokens = reading.completion_tokens.unwrap_or(chunks);
    let rate =
        |(first, last): (Instant, Instant)| completion_tokens.saturating_sub(1) as f64 / (last - first).as_secs_f64();
    let decode_tok_s = span.filter(|_| chunks > 1).map(rate).filter(|rate| rate.is_finite());
    Ok(Answer {
        text,
        stop,
        prefill,
        completion_tokens,
        decode_tok_s,
        undrafted_tok_s: None,
        drafts: Default::default(),
        encoded_tiles: 0,
    })
}

/// A sentence on the settings that the server would drop without a word.
pub fn ignored(model: &Model, request: &Request) -> Option<String> {
    let Sampling { top_k, min_p, repeat_penalty, .. } = request.sampling;
    let given = [("top_k", top_k.is_some()), ("min_p", min_p.is_some()), ("repeat_penalty", repeat_penalty.is_some())];
    let names: Vec<_> = given.into_iter().filter(|(_, is_given)| *is_given).map(|(name, _)| name).collect();
    (model.product == Product::Ollama && !names.is_empty())
        .then(|| format!("Ollama takes these only from its Modelfile: {}.", names.join(", ")))
}

impl Reading<'_> {
    fn read(&mut self, route: &str, body: &Value, stop: Stop) -> Result<(), Fault> {
        let client = &self.model.client;
        let reply = client.send(route, Some(body), client.server.timeout, stop)?;
        if reply.is_json {
            return self.take(&reply.text()?).map(drop);
        }
        let mut events = Events::default();
        while let Some(chunk) = reply.next_chunk()? {
            for data in events.feed(&chunk)? {
                if self.take(&data)? {
                    return Ok(());
                }
            }
        }
        match events.finish().map(|data| self.take(&data)) {
            Some(Ok(true)) => Ok(()),
            Some(Err(fault)) if fault != Fault::Garbled => Err(fault),
            _ => Err(Fault::Dropped),
        }
    }

    /// Returns whether that was the last event.
    fn take(&mut self, data: &str) -> Result<bool, Fault> {
        if data.trim() == "[DONE]" {
            return Ok(true);
        }
        let event: Value = serde_json::from_str(data).map_err(|_| Fault::Garbled)?;
        Fault::in_stream(&event).map_or(Ok(()), Err)?;
        let (choice, usage) = (&event["choices"][0], &event["usage"]);
        let delta = if choice["delta"].is_object() { &choice["delta"] } else { &choice["message"] };
        let first = |places: [&Value; 2]| {
            places.into_iter().filter_map(Value::as_str).find(|text| !text.is_empty()).unwrap_or_default().to_owned()
        };
        let (thought, said) =
            (first([&delta["reasoning_content"], &delta["reasoning"]]), first([&delta["content"], &choice["text"]]));
        let text = self.tagged(&thought, &said);
        if !text.is_empty() {
            self.add(self.model.client.without_key(&text), items(&choice["logprobs"]["content"]));
        }
        if self.text.len() > MOST_ANSWER_BYTES {
            return Err(Fault::TooLong);
        }
        if usage.is_object() {
            self.prefill.prompt_tokens = count(&usage["prompt_tokens"]).unwrap_or(0);
            let cached =
                count(&usage["prompt_tokens_details"]["cached_tokens"]).or(count(&event["timings"]["cache_n"]));
            self.prefill.cached_tokens = cached.unwrap_or(0).min(self.prefill.prompt_tokens);
            self.completion_tokens = count(&usage["completion_tokens"]);
        }
        let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) else {
            return Ok(false);
        };
        self.span.iter_mut().for_each(|(_, last)| *last = Instant::now());
        self.stop = Some(match reason {
            "abort" | "error" => return Err(Fault::Midway(format!("finish_reason {reason}"))),
            "length" => StopReason::Length,
            _ if choice["stop_reason"].is_string() => StopReason::Stop,
            _ => StopReason::End,
        });
        Ok(false)
    }

    /// As a local model would have written them.
    fn tagged(&mut self, thought: &str, said: &str) -> String {
        let mut text = String::new();
        if !thought.is_empty() {
            text.extend((!std::mem::replace(&mut self.is_opened, true)).then(|| format!("{THINK_START}\n")));
            text.push_str(thought);
            self.is_reasoning = true;
        }
        if !said.is_empty() && std::mem::take(&mut self.is_reasoning) {
            text.push_str(THINK_END);
        }
        text + said
    }

    /// `odds` has an entry for each of its tokens, if they were asked for.
    fn add(&mut self, text: String, odds: &[Value]) {
        let now = Instant::now();
        match &mut self.span {
            Some((_, last)) => self.unreported.gaps.push(now - std::mem::replace(last, now)),
            None => {
                self.span = Some((now, now));
                self.prefill.first_token_ms = Some((now - self.started).as_secs_f64() * 1e3);
                (self.emit)(Event::Prefilled(self.prefill));
            }
        }
        let own = if let [only] = odds { only } else { &Value::Null };
        let logprob = |one: &Value| one["logprob"].as_f64().map(|logprob| logprob as f32);
        let others = items(&own["top_logprobs"]).iter().filter(|other| other["token"] != own["token"]);
        let runners_up = others
            .filter_map(|other| Some(RunnerUp { text: other["token"].as_str()?.into(), logprob: logprob(other)? }))
            .filter(|other| other.logprob.exp() >= LEAST_RUNNER_UP)
            .take(self.request.runners_up)
            .collect();
        self.text.push_str(&text);
        self.chunks += 1;
        let id = own["id"].as_u64().and_then(|id| id.try_into().ok());
        (self.emit)(Event::Token { id, text, logprob: logprob(own), runners_up });
        if self.unreported.time() >= REPORT_EVERY {
            self.report();
        }
    }

    fn report(&mut self) {
        if !self.unreported.gaps.is_empty() {
            (self.emit)(Event::Profile(std::mem::take(&mut self.unreported)));
        }
    }
}
