//! From a prompt to tokens that fit the context.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64;

use super::Loaded;
use crate::aside::Aside;
use crate::engine::job::Job;
use crate::engine::kv::is_picture;
use crate::engine::protocol::{Conversation, Message, Prompt, Role, Window};
use crate::engine::text::{Encoded, Text};
use crate::engine::window::{self, Recaller, Room, Turn, without_reasoning};
use crate::error::{Error, Result, bail};
use crate::units::count;

/// A text up to this long is tokenized well within the time allowed for a cancel.
const QUICK_TEXT_BYTES: usize = 16 << 10;
/// About what the words around the recalled passages take, and those before each.
const PREFACE_TOKENS: [usize; 2] = [10, 4];

/// What spares a long conversation from being gone through again at every turn.
#[derive(Default)]
pub struct Reader {
    /// The tokens of each message of the latest one, by its hash.
    counts: HashMap<u64, usize>,
    recaller: Recaller,
}

impl Loaded {
    /// The tokens of `prompt`, which are known to the model and fit its context.
    pub(super) fn read(&mut self, prompt: &Prompt, job: &Job) -> Result<Encoded> {
        self.read_before(prompt, 0, job)
    }

    /// The same, with room if it can be made for the `sampled` tokens of an answer that is under way.
    pub(super) fn read_before(&mut self, prompt: &Prompt, sampled: usize, job: &Job) -> Result<Encoded> {
        let last = if let Prompt::Chat(chat) = prompt { chat.messages.last() } else { None };
        if !self.info.sees && last.is_some_and(|last| !last.pictures.is_empty()) {
            bail!(
                "{} cannot see pictures. Choose a model that can, such as HuggingFaceTB/SmolVLM-256M-Instruct.",
                self.info.name
            );
        }
        let encoded = match prompt {
            Prompt::Chat(chat) if window::turns(&chat.messages).len() > 1 => self.slide(chat, sampled, job)?,
            _ => self.encode(prompt, job)?.map_err(|size| self.too_long(prompt, &size, false))?,
        };
        if let Some(id) = encoded.tokens.iter().find(|&&id| id as usize >= self.runner.vocab() && !is_picture(id)) {
            let (name, vocab) = (&self.info.name, self.runner.vocab());
            bail!("{name}: its tokenizer gives token {id}, but its weights have only {vocab}.");
        }
        Ok(encoded)
    }

    fn too_long(&self, prompt: &Prompt, size: &str, has_pins: bool) -> Error {
        let (context, name) = (count(self.info.context), &self.info.name);
        let (pins, unpin) = if has_pins { (", with the pinned messages", " unpin some,") } else { ("", "") };
        let remedy = match prompt {
            Prompt::Chat(chat) if !chat.begun.is_empty() => "Ask for the rest in a new message",
            Prompt::Chat(chat) if chat.messages.iter().any(|one| !one.pictures.is_empty()) => {
                "Shorten it, lower the pictures' detail"
            }
            _ => "Shorten it",
        };
        Error::new(format!(
            "The prompt is {size} tokens, longer than the {context}-token context of {name}{pins}. {remedy},{unpin} or raise --context."
        ))
    }

    fn slide(&mut self, chat: &Conversation, sampled: usize, job: &Job) -> Result<Encoded> {
        let room = Room::new(self.info.context, chat.memory.answer_tokens, chat.memory.recall > 0);
        let (turns, fixed) = self.measure_turns(chat, sampled, job)?;
        let (last, mut recalls) = (turns.len() - 1, chat.memory.recall > 0);
        let (asking, mut cut) = (turns[last].messages.start, window::cut(&turns, fixed, room));
        loop {
            let gone = turns[..cut].iter().filter(|turn| !turn.is_pinned).flat_map(|turn| turn.messages.clone());
            let left_out: Vec<_> = gone.filter(|&index| chat.messages[index].role != Role::System).collect();
            let cost = |text: &str| self.text.count(text).map_or(usize::MAX, |tokens| tokens + PREFACE_TOKENS[1]);
            let recalled = match recalls && !left_out.is_empty() {
                true => self.reader.recaller.recall(
                    (chat, asking),
                    &left_out,
                    (room.recall.saturating_sub(PREFACE_TOKENS[0]), cost),
                    job,
                )?,
                false => Vec::new(),
            };
            let shown = |index: usize| {
                let preface = window::preface(if index == asking { &recalled } else { &[] }, &chat.messages);
                Message { content: preface + &chat.messages[index].content, ..chat.messages[index].clone() }
            };
            let messages =
                (0..chat.messages.len()).filter(|index| left_out.binary_search(index).is_err()).map(shown).collect();
            let within = Conversation {
                messages,
                thinking: chat.thinking,
                begun: chat.begun.clone(),
                detail: chat.detail,
                ..Default::default()
            };
            // The count was an estimate, since a template may write anything.
            let is_the_least = cut == last && recalled.is_empty();
            let within = Prompt::Chat(within);
            match self.encode(&within, job)? {
                Ok(mut encoded) if is_the_least || encoded.tokens.len() + sampled + room.answer / 2 <= room.context => {
                    encoded.window = Window { left_out, recalled };
                    return Ok(encoded);
                }
                Err(size) if is_the_least => {
                    return Err(self.too_long(&within, &size, turns[..last].iter().any(|turn| turn.is_pinned)));
                }
                _ if cut == last => recalls = false,
                _ => cut += (last - cut).div_ceil(2),
            }
        }
    }

    /// With the tokens that every prompt has.
    fn measure_turns(&mut self, chat: &Conversation, sampled: usize, job: &Job) -> Result<(Vec<Turn>, usize)> {
        let (mut known, mut counts) = (std::mem::take(&mut self.reader.counts), Vec::new());
        for text in chat.messages.iter().map(without_reasoning).chain([chat.begun.as_str()]) {
            let (key, fewest) = (xxh3_64(text.as_bytes()), self.text.fewest_tokens(text.len()));
            let tokens = match known.get(&key) {
                Some(&tokens) => Ok(tokens),
                None if fewest > self.info.context => Ok(fewest),
                None => job
                    .cancel
                    .check()
                    .and_then(|()| self.with_text(text.len(), text.to_owned(), job, |own, text| own.count(&text))),
            };
            let Ok(tokens) = tokens else {
                self.reader.counts.extend(known.drain());
                return tokens.map(|_| Default::default());
            };
            self.reader.counts.insert(key, tokens);
            counts.push(tokens);
        }
        for (tokens, message) in counts.iter_mut().zip(&chat.messages) {
            *tokens +=
                message.pictures.iter().filter_map(|one| self.text.picture_tokens(one, chat.detail)).sum::<usize>();
        }
        let of_role = |messages: std::ops::Range<usize>, role| -> usize {
            messages.filter(|&index| chat.messages[index].role == role).map(|index| counts[index]).sum()
        };
        let frame = |roles: &[Role]| {
            let system = chat.messages.first().map(|first| first.role).filter(|&role| role == Role::System);
            let messages = system.iter().chain(roles).map(|&role| Message::new(role, "a".into())).collect();
            let bare = Prompt::Chat(Conversation { messages, thinking: chat.thinking, ..Default::default() });
            self.text.encode(&bare, false, &[]).map_or(0, |encoded| encoded.tokens.len().saturating_sub(roles.len()))
        };
        let once = frame(&[Role::User]);
        let each = frame(&[Role::User, Role::Assistant, Role::User]).saturating_sub(once);
        let turn = |messages: std::ops::Range<usize>| {
            let [asked, answered] = [Role::User, Role::Assistant].map(|role| of_role(messages.clone(), role));
            let is_pinned = chat.memory.pinned.iter().any(|index| messages.contains(index));
            Turn { tokens: [asked, asked + answered + each], is_pinned, messages }
        };
        let mut turns: Vec<_> = window::turns(&chat.messages).into_iter().map(turn).collect();
        if let Some(last) = turns.last_mut() {
            last.tokens[0] = last.tokens[1] - each + counts[chat.messages.len()] + sampled;
        }
        Ok((turns, once + of_role(0..chat.messages.len(), Role::System)))
    }

    /// The inner error is its size, if that is more than the context.
    fn encode(&self, prompt: &Prompt, job: &Job) -> Result<Result<Encoded, String>> {
        let kept = if let Prompt::Chat(chat) = prompt { chat.bytes(without_reasoning) } else { prompt.bytes() };
        let fewest = self.text.fewest_tokens(kept);
        if fewest > self.info.context {
            return Ok(Err(format!("at least {}", count(fewest))));
        }
        let (size, given) = (prompt.bytes(), (prompt.clone(), self.latest_answer.clone()));
        let encoded =
            self.with_text(size, given, job, |text, (prompt, latest)| text.encode(&prompt, false, &latest))?;
        Ok(if encoded.tokens.len() > self.info.context { Err(count(encoded.tokens.len())) } else { Ok(encoded) })
    }

    /// Tokenizes so many `bytes`: aside, if a cancel would have to wait for it.
    fn with_text<G: Send + 'static, T: Send + 'static>(
        &self,
        bytes: usize,
        given: G,
        job: &Job,
        work: fn(&Text, G) -> Result<T>,
    ) -> Result<T> {
        if bytes <= QUICK_TEXT_BYTES {
            return work(&self.text, given);
        }
        let text = self.text.clone();
        let done = Aside::start(move || work(&text, given))?.wait(|| job.cancel.is_set())?;
        crate::os::trim_heap();
        Ok(done)
    }
}
