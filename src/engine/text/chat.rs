//! From a conversation to the tokens of its prompt.

use super::reasoning::{before_empty_block, inside, opening};
use super::template::{Asking, Turn};
use super::vocabulary::restore;
use super::{Encoded, Text};
use crate::engine::protocol::{Conversation, Message, Role, THINK_END};
use crate::error::{InFile, Result};

impl Text {
    pub(super) fn encode_chat(&self, chat: &Conversation, latest_answer: &[u32]) -> Result<Encoded> {
        let mut prompt = self.render(&chat.messages, chat.thinking)?;
        let mut begun = chat.begun.as_str();
        if !begun.is_empty() {
            (prompt, begun) = self.fit(prompt, chat)?;
        }
        let begun_tokens = match self.recall(begun, latest_answer) {
            Some(sampled) => sampled.to_vec(),
            None => {
                begun = opening(&prompt).and_then(|space| begun.strip_prefix(space)).unwrap_or(begun);
                self.vocabulary.encode_answer(begun, !prompt.ends_with(char::is_whitespace))?
            }
        };
        let marked = self.vocabulary.mark(&prompt);
        // The two are encoded apart, since no sampled token can have joined them.
        let (mut tokens, pictures) = self.encode_with_pictures(&marked, chat)?;
        let answer_at = tokens.len();
        tokens.extend(begun_tokens);
        let opens_reasoning = chat.begun.is_empty() && opening(&prompt).is_some();
        let text = restore(&(marked + &self.vocabulary.mark(&self.vocabulary.defuse_answer(begun))));
        Ok(Encoded { text, tokens, answer_at, opens_reasoning, window: Default::default(), pictures })
    }

    fn render(&self, messages: &[Message], thinking: Option<bool>) -> Result<String> {
        let thinking = self.habits.thinking.and(thinking);
        let turn = |Message { role, content, pictures }: &Message| match role {
            Role::Assistant => self.habits.turn(self.vocabulary.defuse_answer(content), thinking),
            _ => match self.framing() {
                Some(framing) => {
                    Turn::new(*role, self.vocabulary.defuse(content)).after(pictures.len(), framing.placeholder())
                }
                // They are from before a change of model.
                None => Turn::new(*role, "[a picture]\n".repeat(pictures.len()) + &self.vocabulary.defuse(content)),
            },
        };
        self.template
            .render(&messages.iter().map(turn).collect::<Vec<_>>(), Asking::next(thinking))
            .in_file(&self.template_file)
    }

    /// A prompt that the begun answer can follow, and the part of that answer which it leaves to write.
    /// Where the switch has since been set against the answer, the answer wins.
    fn fit<'a>(&self, mut prompt: String, chat: &'a Conversation) -> Result<(String, &'a str)> {
        let thought = inside(&chat.begun);
        let clashes = if thought.is_some() { before_empty_block(&prompt) } else { opening(&prompt) }.is_some();
        if clashes {
            prompt = self.render(&chat.messages, Some(thought.is_some()))?;
        }
        Ok(match (thought, opening(&prompt)) {
            (Some(thought), Some(_)) => (prompt, thought),
            (Some(_), None) => (before_empty_block(&prompt).unwrap_or(&prompt).to_owned(), &chat.begun),
            (None, Some(space)) => (format!("{prompt}{space}{THINK_END}{space}{space}"), &chat.begun),
            (None, None) => (prompt, &chat.begun),
        })
    }

    /// The start of `sampled` that spells `begun`. Encoding a text need not give the tokens that it was sampled as.
    fn recall<'a>(&self, begun: &str, sampled: &'a [u32]) -> Option<&'a [u32]> {
        let (mut decoder, mut rest) = (self.decoder(false), begun);
        let last = sampled
            .iter()
            .map_while(|&token| {
                rest = rest.strip_prefix(&decoder.push(token))?;
                Some(rest.is_empty() && !decoder.is_holding())
            })
            .enumerate()
            .filter_map(|(at, is_spelt)| is_spelt.then_some(at))
            .last()?;
        (!begun.is_empty()).then(|| &sampled[..=last])
    }
}
