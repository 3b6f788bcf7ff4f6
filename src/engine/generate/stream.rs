//! Turns tokens into events whose texts add up to the answer.

use super::sample::Sampled;
use super::stops::Stops;
use crate::engine::job::Job;
use crate::engine::protocol::{Event, RunnerUp};
use crate::engine::text::Decoder;

pub struct Stream<'a> {
    job: &'a Job<'a>,
    pub decoder: Decoder<'a>,
    stops: Stops,
    /// A token with text held back waits for the next: if there is none, its event must carry that text.
    waiting: Option<(u32, String, f32, Vec<RunnerUp>)>,
    pub text: String,
    pub tokens: usize,
}

impl<'a> Stream<'a> {
    pub fn new(decoder: Decoder<'a>, stops: &[String], job: &'a Job) -> Self {
        Self { job, decoder, stops: Stops::new(stops), waiting: None, text: String::new(), tokens: 0 }
    }

    /// Returns whether a stop string has appeared.
    pub fn push(&mut self, Sampled { id, logprob, runners_up }: Sampled) -> bool {
        self.send("");
        self.tokens += 1;
        let named = |(id, logprob)| RunnerUp { text: self.decoder.preview(id), logprob };
        let runners_up = runners_up.into_iter().map(named).collect();
        let (text, stopped) = self.stops.push(&self.decoder.push(id));
        self.waiting = Some((id, text, logprob, runners_up));
        if stopped || !(self.stops.is_holding() || self.decoder.is_holding()) {
            self.send("");
        }
        stopped
    }

    pub fn flush(&mut self) {
        let held = self.stops.finish() + &self.decoder.finish();
        self.send(&held);
    }

    fn send(&mut self, more: &str) {
        if let Some((id, text, logprob, runners_up)) = self.waiting.take() {
            let text = text + more;
            self.text.push_str(&text);
            (self.job.emit)(Event::Token { id: Some(id), text, logprob: Some(logprob), runners_up });
        }
    }
}
