//! What the engine does with a loaded model: answer, compare, read ahead, score and measure.

mod ahead;
mod answer;
mod compare;
mod contrast;
mod draft;
mod lanes;
mod measure;
mod recurrent;
mod runner;
mod sample;
mod score;
mod states;
mod steps;
mod stops;
mod stream;
mod survey;
mod usage;

use std::sync::{Arc, Weak};

pub use answer::Answering;
pub use compare::compare;
pub use runner::{Keep, Runner};

use super::adapter::Registry;
use super::job::Job;
use super::load::OnGpu;
use super::protocol::{Adapter, Message, ModelInfo, Prompt, Role, THINK_END, THINK_START};
use super::text::{Encoded, Text};
use crate::aside::Aside;
use crate::error::{Error, Result, bail};
use crate::units::count;

/// A text up to this long is tokenized well within the time allowed for a cancel.
const QUICK_TEXT_BYTES: usize = 16 << 10;

pub struct Loaded {
    pub info: ModelInfo,
    pub text: Arc<Text>,
    pub runner: Runner,
    pub adapters: Registry,
    /// `None` if all of it is on the CPU.
    pub on_gpu: Option<OnGpu>,
    /// Its tokens as they were sampled, in case it is continued.
    pub latest_answer: Vec<u32>,
    /// The vocabulary that its own was last found to agree with.
    pub drafts_for: Weak<Text>,
    /// It has said why it does not draft as it was asked to.
    pub has_refused_drafts: bool,
}

impl Loaded {
    /// Only the CPU back end gives a row the same bits in any batch, without which a draft could change the text.
    pub fn can_check_drafts(&self) -> bool {
        self.on_gpu.is_none()
    }

    pub fn adapt(&mut self, adapters: &[Adapter], job: &Job) -> Result<()> {
        self.adapters.adapt(adapters, &mut self.runner, job)
    }

    /// The tokens of `prompt`, which are known to the model and fit its context.
    fn read(&self, prompt: &Prompt, job: &Job) -> Result<Encoded> {
        let fewest = self.text.fewest_tokens(bytes(prompt, without_reasoning));
        let too_long = |size: String| {
            let (context, name) = (count(self.info.context), &self.info.name);
            let remedy = match prompt {
                Prompt::Chat(chat) if chat.messages.len() > 2 && !is_mostly_its_last(&chat.messages) => {
                    "Start a new chat"
                }
                _ => "Shorten it",
            };
            Error::new(format!(
                "The prompt is {size} tokens, longer than the {context}-token context of {name}. {remedy}, or raise --context."
            ))
        };
        if fewest > self.info.context {
            return Err(too_long(format!("at least {}", count(fewest))));
        }
        let encoded = if bytes(prompt, |message| &message.content) <= QUICK_TEXT_BYTES {
            self.text.encode(prompt, false, &self.latest_answer)?
        } else {
            self.encode_aside(prompt, job)?
        };
        let tokens = &encoded.tokens;
        if tokens.len() > self.info.context {
            return Err(too_long(count(tokens.len())));
        }
        if let Some(id) = tokens.iter().find(|&&id| id as usize >= self.runner.vocab()) {
            bail!(
                "{}: its tokenizer gives token {id}, but its weights have only {}.",
                self.info.name,
                self.runner.vocab()
            );
        }
        Ok(encoded)
    }

    fn encode_aside(&self, prompt: &Prompt, job: &Job) -> Result<Encoded> {
        let (text, prompt, latest) = (self.text.clone(), prompt.clone(), self.latest_answer.clone());
        let encoded = Aside::start(move || text.encode(&prompt, false, &latest))?.wait(|| job.cancel.is_set())?;
        crate::os::trim_heap();
        Ok(encoded)
    }
}

/// The length of `prompt`, with only that `part` of each message.
fn bytes(prompt: &Prompt, part: fn(&Message) -> &str) -> usize {
    match prompt {
        Prompt::Raw(text) => text.len(),
        Prompt::Chat(chat) => chat.messages.iter().map(|message| part(message).len()).sum::<usize>() + chat.begun.len(),
    }
}

/// What every template keeps of a message.
fn without_reasoning(Message { role, content }: &Message) -> &str {
    match content.rsplit_once(THINK_END) {
        _ if *role != Role::Assistant => content,
        Some((_, body)) => body,
        None => content.split_once(THINK_START).map_or(content, |(before, _)| before),
    }
}

/// Then a new chat would not help.
fn is_mostly_its_last(messages: &[Message]) -> bool {
    let all: usize = messages.iter().map(|message| message.content.len()).sum();
    messages.last().is_some_and(|last| 10 * last.content.len() > 9 * all)
}
