//! A turn of the conversation: the request, its stream of tokens, and the ways in which it ends.

use std::time::Instant;

use super::action::Action;
use super::entry::{Entry, Kind};
use super::job::Turn;

use super::{App, Effect, Job, Progress, figures};
use crate::engine::protocol::{Answer, Command, Event, Message, Prompt, Request, Role, StopReason};

impl App {
    pub(super) fn ask(&mut self, message: String) {
        self.transcript.push(Entry::new(Kind::User, message));
        self.generate(Turn::default());
    }

    pub(super) fn retry(&mut self) {
        let replaced = self.transcript.pop_message();
        self.transcript.follow();
        self.generate(Turn { replaced, ..Turn::default() });
    }

    /// In a chat with no message yet, this goes back to the one before, so that a slip of the finger loses nothing.
    pub(super) fn new_chat(&mut self) {
        if !self.transcript.has_messages() {
            self.transcript = self.last_chat.take().unwrap_or_default();
            return;
        }
        if let Some(Job::Answering(turn)) = &mut self.job {
            turn.abandoned = true;
            self.stop_job();
            self.give_back_queue();
        }
        self.last_chat = Some(std::mem::take(&mut self.transcript));
    }

    fn generate(&mut self, turn: Turn) {
        let system = self.settings.system.clone().map(|content| Message { role: Role::System, content });
        let messages = system.into_iter().chain(self.transcript.messages());
        let prompt = match self.settings.request.prompt {
            Prompt::Raw(_) => Prompt::Raw(messages.map(|message| message.content).collect()),
            Prompt::Chat(_) => Prompt::Chat(messages.collect()),
        };
        self.effects.push(Effect::Engine(Command::Generate(Request { prompt, ..self.settings.request.clone() })));
        let name = self.model.as_ref().map(|model| model.name.clone()).unwrap_or_default();
        self.transcript.push(Entry::new(Kind::Answer(name), ""));
        self.meters.start_answer();
        self.job = Some(Job::Answering(turn));
    }

    pub(super) fn on_answering(&mut self, event: Event, at: Instant) {
        if event.is_last() {
            return self.end_turn(event);
        }
        let Some(Job::Answering(turn @ Turn { abandoned: false, .. })) = &mut self.job else { return };
        match event {
            Event::Progress { done, total, .. } => turn.reading = Some(Progress { done, total }),
            Event::Prefilled(prefill) => self.meters.prefill = Some(prefill),
            Event::Token { text, .. } => {
                (turn.reading, turn.tokens) = (None, turn.tokens + 1);
                self.meters.token(at);
                if let Some(answer) = self.transcript.last_mut() {
                    answer.text.push(&text);
                    answer.figures = vec![figures::tokens(turn.tokens)];
                    answer.figures.extend(self.meters.decode_tok_s.map(figures::speed));
                }
            }
            _ => {}
        }
    }

    fn end_turn(&mut self, event: Event) {
        let (Some(Job::Answering(turn @ Turn { abandoned: false, .. })), _) = self.end_job() else { return };
        match event {
            Event::Done(answer)
                if answer.stop != StopReason::Cancelled || !answer.text.is_empty() && turn.replaced.is_none() =>
            {
                self.keep(&answer);
            }
            Event::Failed(cause) => {
                let returned = if turn.replaced.is_none() { "\nYour message is back in the input." } else { "" };
                self.give_back_queue();
                self.undo(turn);
                self.note(Kind::Error, format!("{cause}{returned}"));
                self.transcript.follow();
            }
            _ => self.undo(turn),
        }
    }

    fn keep(&mut self, answer: &Answer) {
        self.meters.finish_answer(answer);
        let used = answer.prefill.prompt_tokens + answer.completion_tokens;
        let context = self.model.as_ref().map_or(0, |model| model.context);
        let below_the_limit = self.settings.request.max_tokens.is_none_or(|limit| answer.completion_tokens < limit);
        let context_is_full = answer.stop == StopReason::Length && (below_the_limit || used >= context);
        if let Some(entry) = self.transcript.last_mut() {
            entry.figures = figures::of_answer(answer, context_is_full);
        }
        if context_is_full {
            let (size, key) = (figures::tokens(context), Action::NewChat.key());
            self.note(Kind::Notice, format!("The context is full at {size}. {key} starts a new chat."));
        }
    }

    /// Leaves the history as it was before the turn.
    fn undo(&mut self, turn: Turn) {
        self.transcript.pop_message();
        if let Some(answer) = turn.replaced {
            self.transcript.push(answer);
        } else if let Some(question) = self.transcript.pop_message() {
            self.draft.give_back(question.text.as_str());
        }
    }
}
