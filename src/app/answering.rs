//! A turn of the conversation: the request, its stream of tokens, and the ways in which it ends.

use std::time::Instant;

use super::action::Action;
use super::entry::{Entry, Kind};
use super::job::Turn;
use super::{App, Effect, Job, Progress, figures};
use crate::engine::protocol::{Answer, Command, Event, Request, StopReason};

impl App {
    /// Starts the retry or the queued message that is due, if any.
    pub(super) fn start_answering(&mut self) {
        if std::mem::take(&mut self.pending.retry) && self.transcript.has_messages() {
            let replaced = self.transcript.pop_message();
            self.transcript.follow();
            self.generate(None, replaced);
        } else if let Some(message) = self.queue.pop_front() {
            self.generate(Some(message), None);
        }
    }

    /// The new answer starts once any switch has been made.
    pub(super) fn retry(&mut self) {
        self.pending.retry = true;
        self.load_offered();
        if self.is_answering() {
            self.stop_job();
        }
    }

    pub fn is_streaming(&self) -> bool {
        matches!(self.job, Some(Job::Answering(Turn { tokens: 1.., .. })))
    }

    pub fn awaits_first_token(&self) -> bool {
        matches!(self.job, Some(Job::Answering(Turn { tokens: 0, .. })))
    }

    /// In a chat with no message yet, this goes back to the one before, so that a slip of the finger loses nothing.
    pub(super) fn new_chat(&mut self) {
        self.pending.retry = false;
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

    fn generate(&mut self, message: Option<String>, replaced: Option<Entry>) {
        let prompt = self.prompt(message.as_deref());
        self.effects.push(Effect::Engine(Command::Generate(Request { prompt, ..self.settings.request.clone() })));
        if let Some(message) = message {
            self.transcript.push(Entry::new(Kind::User, message));
        }
        self.transcript.push(Entry::new(Kind::Answer(self.author().unwrap_or_default()), ""));
        self.meters.start_answer();
        self.recovery.allow();
        let is_slowed = self.dashboard.times_layers && self.runs_on_a_gpu();
        self.job = Some(Job::Answering(Turn { replaced, is_slowed, ..Turn::default() }));
    }

    pub(super) fn on_answering(&mut self, event: Event, at: Instant) {
        if event.is_last() {
            return self.end_turn(event);
        }
        let Some(Job::Answering(turn @ Turn { abandoned: false, .. })) = &mut self.job else { return };
        match event {
            Event::Progress { stage, done, total } => turn.progress = Some((stage, Progress { done, total })),
            Event::Prefilled(prefill) => self.meters.prefill = Some(prefill),
            Event::Token { text, .. } => {
                (turn.progress, turn.tokens) = (None, turn.tokens + 1);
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
                self.keep(&answer, turn.is_slowed);
            }
            Event::Failed(cause) => {
                let returned = if turn.replaced.is_none() { "\nYour message is back in the input." } else { "" };
                self.give_up_waiting();
                self.undo(turn);
                self.fail(format!("{cause}{returned}"), None);
            }
            _ => self.undo(turn),
        }
    }

    fn keep(&mut self, answer: &Answer, is_slowed: bool) {
        self.meters.finish_answer(answer);
        let is_telling =
            !is_slowed && self.specialists.active.is_empty() && answer.completion_tokens >= figures::TOKENS_FOR_A_SPEED;
        if let (true, Some(path), Some(model), Some(decode_tok_s)) =
            (is_telling, &self.model_path, &self.model, answer.decode_tok_s)
        {
            self.effects.push(Effect::RecordSpeed {
                model: path.clone(),
                placement: model.placement.clone(),
                decode_tok_s,
            });
        }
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
            // With no answer to replace, a retry is the same question asked afresh.
            if std::mem::take(&mut self.pending.retry) {
                self.queue.push_front(question.text.as_str().into());
            } else {
                self.draft.give_back(question.text.as_str());
            }
        }
    }
}
