//! A turn of the conversation: the request, its stream of tokens, and the ways in which it ends.

use std::time::Instant;

use super::action::{Action, Keep, Verb};
use super::job::Turn;
use super::sending::Outgoing;
use super::{App, Effect, Flash, Job, Kind, Progress, figures};
use crate::chat::{self, Author, Figures, Id, Message};
use crate::engine::protocol::{Answer, Command, Event, RunnerUp, StopReason};

pub const GIVEN_BACK: &str = "\nYour message is back in the input.";

/// An answer that is wanted for a message that is already in the chat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Again {
    After(Option<Id>),
    Continuing(Id),
}

/// `limit` is the most tokens that were asked for.
pub fn figures_of(answer: &Answer, limit: Option<usize>, context: usize) -> Figures {
    let Answer { stop, prefill, completion_tokens, decode_tok_s, .. } = *answer;
    let below_the_limit = limit.is_none_or(|limit| completion_tokens < limit);
    let context_is_full =
        stop == StopReason::Length && (below_the_limit || prefill.prompt_tokens + completion_tokens >= context);
    Figures { stop, context_is_full, prefill, completion_tokens, decode_tok_s }
}

impl App {
    /// Starts the retry or the queued message that is due, if any.
    pub(super) fn start_answering(&mut self) {
        let chat = self.transcript.chat();
        let turn = Turn { leaf_before: chat.head().leaf, ..Turn::default() };
        match self.pending.again.take() {
            Some(Again::After(parent)) => self.generate(parent, turn),
            Some(Again::Continuing(id)) => {
                if let Some(parent) = chat.get(id).map(|message| message.parent) {
                    self.generate(parent, Turn { continues: Some(id), ..turn });
                }
            }
            None => {
                let Some(Outgoing { text, files, replaces, .. }) = self.queue.pop_front_if(|next| next.files.is_some())
                else {
                    return;
                };
                self.transcript.drop_refusals();
                let question = Message::new(self.parent_of_next(replaces), text, None);
                let question = Message { attachments: files.unwrap_or_default(), ..question };
                let id = self.transcript.change(|chat| chat.add(question));
                self.generate(Some(id), Turn { question: Some(id), replaces, ..turn });
            }
        }
    }

    /// What a message would follow that `replaces` another, or else ends the chat.
    pub(super) fn parent_of_next(&self, replaces: Option<Id>) -> Option<Id> {
        let chat = self.transcript.chat();
        replaces.and_then(|id| chat.get(id)).map_or(chat.head().leaf, |replaced| replaced.parent)
    }

    /// The new answer starts once any switch has been made.
    pub(super) fn answer_again(&mut self, again: Again) {
        (self.pending.again, self.pending.overriding, self.mode) = (Some(again), None, None);
        self.load_offered();
        if self.is_answering() {
            self.stop_job();
        }
        self.transcript.follow();
    }

    pub fn is_streaming(&self) -> bool {
        matches!(self.job, Some(Job::Answering(Turn { tokens: 1.., .. }) | Job::Comparing(_)))
    }

    pub fn awaits_first_token(&self) -> bool {
        matches!(self.job, Some(Job::Answering(Turn { tokens: 0, .. })))
    }

    /// The answer that is being written.
    pub fn being_written(&self) -> Option<Id> {
        if let Some(Job::Answering(turn)) = &self.job { turn.answer } else { self.column_being_written() }
    }

    /// Keeps the answer as far as it has come, and drops the rest of its events.
    pub(super) fn abandon_answer(&mut self) {
        match &mut self.job {
            Some(Job::Answering(turn)) if let Some(id) = turn.answer => {
                turn.answer = None;
                match turn.tokens {
                    0 => drop(self.transcript.change(|chat| chat.remove(id))),
                    _ => drop(self.transcript.write(id, |chat| chat.finish(id, None))),
                }
            }
            Some(Job::Comparing(_)) if self.comparison.is_some() => drop(self.wind_up_columns()),
            _ => return self.comparison = None,
        }
        self.comparison = None;
        self.flash =
            Some(Flash::News("The answer in the other chat was stopped, and is kept as far as it came.".into()));
        self.stop_job();
    }

    /// A continued answer is a new message that starts as the old one, so that no stored text is ever changed.
    fn generate(&mut self, parent: Option<Id>, turn: Turn) {
        let Some(turn) = self.start_comparing(parent, turn) else { return };
        self.comparison = None;
        let route = self.take_route();
        let begun = turn.continues.and_then(|id| self.transcript.chat().get(id));
        // An answer that was cut inside a character ends in a stand-in for it.
        let text = begun.map_or("", |begun| begun.text.trim_end_matches(char::REPLACEMENT_CHARACTER)).to_owned();
        let mut answer = begun.and_then(|begun| begun.answer.clone()).unwrap_or_default();
        answer.tokens.retain(|token| token.bytes.end <= text.len());
        let earlier_tokens = answer.figures.map_or(answer.tokens.len(), |figures| figures.completion_tokens);
        let now = self.author().unwrap_or_default();
        let is_handed_over = begun.is_some() && !figures::is_same_author(&answer.author, &now);
        // The old one stays as a branch if it is another's work, or if the branches would change places.
        let is_latest = |id: &Id| self.transcript.chat().children(parent).last() == Some(id);
        let continues = turn.continues.filter(|id| !is_handed_over && is_latest(id));
        let model = match begun {
            Some(_) if is_handed_over => {
                let first = [vec![answer.author.model.clone()], figures::credits(&answer.author)].concat().join(" + ");
                format!("{first}, then {}", now.model)
            }
            Some(_) => answer.author.model.clone(),
            None => now.model.clone(),
        };
        let answer =
            chat::Answer { author: Author { model, route, ..now }, figures: None, sight: Default::default(), ..answer };
        let (prompt, places) = self.prompt_for(self.cast(), parent, None, &text);
        let request = self.request_for(self.cast(), prompt);
        let (limit, message) = (request.max_tokens, Message::new(parent, text, Some(answer)));
        self.effects.push(Effect::Engine(Command::Generate(request)));
        let id = self.transcript.change(|chat| chat.add(message));
        if let Some(entry) = self.transcript.entry_mut(id) {
            entry.footer.retain(|group| *group != [figures::INTERRUPTED]);
        }
        self.meters.start_answer();
        self.recovery.allow();
        let is_slowed = self.dashboard.times_layers && self.runs_on_a_gpu();
        self.job = Some(Job::Answering(Turn {
            answer: Some(id),
            continues,
            earlier_tokens,
            limit,
            is_slowed,
            places,
            ..turn
        }));
    }

    pub(super) fn on_answering(&mut self, event: Event, at: Instant) {
        if event.is_last() {
            return self.end_turn(event);
        }
        let Some(Job::Answering(turn @ Turn { answer: Some(_), .. })) = &mut self.job else { return };
        match event {
            Event::Progress { stage, done, total } => turn.progress = Some((stage, Progress { done, total })),
            Event::Prefilled(prefill) => self.meters.prefill = Some(prefill),
            Event::Window(window) if let Some(id) = turn.answer => {
                let places = turn.places.clone();
                self.on_window(id, window, &places);
            }
            Event::Reasoning => turn.starts_in_reasoning = true,
            Event::Token { text, logprob, runners_up, .. } => {
                self.meters.token(at);
                self.add_token(&text, logprob, runners_up);
            }
            _ => {}
        }
    }

    fn add_token(&mut self, text: &str, logprob: Option<f32>, runners_up: Vec<RunnerUp>) {
        let (Some(id), Some(Job::Answering(turn))) = (self.being_written(), &mut self.job) else { return };
        (turn.progress, turn.tokens) = (None, turn.tokens + 1);
        if let Some(begun) = turn.continues.take() {
            self.transcript.change(|chat| chat.remove(begun));
        }
        let opens = std::mem::take(&mut turn.starts_in_reasoning);
        let entry = self.transcript.append(id, opens, text, logprob, runners_up);
        if let Some(footer) = entry.map(|entry| &mut entry.footer) {
            footer.retain(|group| *group != [figures::INTERRUPTED]);
            footer.push(figures::so_far(turn.earlier_tokens + turn.tokens, self.meters.decode_tok_s));
        }
    }

    fn end_turn(&mut self, event: Event) {
        let (Some(Job::Answering(turn @ Turn { answer: Some(id), .. })), _) = self.end_job() else { return };
        match event {
            Event::Done(answer) if answer.stop != StopReason::Cancelled || !answer.text.is_empty() => {
                self.finish(id, &answer, &turn);
            }
            Event::Failed(cause) if turn.tokens > 0 && (self.host().is_some() || turn.question.is_none()) => {
                self.give_up_waiting();
                self.transcript.write(id, |chat| chat.finish(id, None));
                let retry = self.key(Action::On(Verb::Retry));
                self.fail(format!("{cause}\nThe answer is kept as far as it came. {retry} asks again."), None);
            }
            Event::Failed(cause) => {
                self.give_up_waiting();
                self.undo(id, &turn);
                if turn.question.is_some() { self.refuse(&cause) } else { self.fail(cause, None) }
            }
            _ if turn.question.is_none() && turn.tokens > 0 => {
                self.transcript.write(id, |chat| chat.finish(id, None));
            }
            _ => self.undo(id, &turn),
        }
    }

    /// Says why a message is back in the input.
    pub(super) fn refuse(&mut self, cause: &str) {
        self.note(Kind::Refusal, format!("{cause}{GIVEN_BACK}"));
        self.transcript.follow();
    }

    fn finish(&mut self, id: Id, answer: &Answer, turn: &Turn) {
        self.meters.finish_answer(answer);
        let Answer { completion_tokens, undrafted_tok_s, .. } = *answer;
        let is_telling =
            !turn.is_slowed && self.specialists.active.is_empty() && completion_tokens >= figures::TOKENS_FOR_A_SPEED;
        if let (true, Some(path), Some(model), Some(decode_tok_s)) =
            (is_telling, &self.model_path, &self.model, undrafted_tok_s)
        {
            self.effects.push(Effect::RecordSpeed {
                model: path.clone(),
                placement: model.placement.clone(),
                decode_tok_s,
            });
        }
        let context = self.model.as_ref().map_or(0, |model| model.context);
        let completion_tokens = turn.earlier_tokens + completion_tokens;
        let figures = Figures { completion_tokens, ..figures_of(answer, turn.limit, context) };
        self.transcript.change(|chat| turn.continues.map(|begun| chat.remove(begun)));
        self.transcript.write(id, |chat| chat.finish(id, Some(figures)));
        self.transcript.mark_unseen();
        if figures.context_is_full {
            let (size, key) = (figures::tokens(context), self.key(Action::Keep(Keep::New)));
            let text = match self.host() {
                Some(host) => format!("{} ended the answer at its context's end, or at its own limit.", host.name),
                None if self.settings.is_raw => format!("The context is full at {size}. {key} starts a new chat."),
                None => {
                    format!("The context is full at {size}. The chat can go on, with what is recalled of this answer.")
                }
            };
            self.note(Kind::Notice, text);
        }
    }

    /// Leaves the chat as it was before the turn, but for a question that is about to be answered again.
    pub(super) fn undo(&mut self, id: Id, turn: &Turn) {
        let is_asked_again = self.pending.again == Some(Again::After(turn.question));
        let question = self.transcript.change(|chat| {
            chat.remove(id);
            let question = turn.question.filter(|_| !is_asked_again).and_then(|question| chat.remove(question));
            if question.is_some() || turn.question.is_none() {
                chat.go_to(turn.leaf_before.filter(|&leaf| chat.get(leaf).is_some()));
            }
            question
        });
        if let Some(question) = question {
            self.give_back(&question.text, turn.replaces);
        }
    }
}
