//! What Enter does with the draft, and how a message that was not answered comes back to it.

use super::action::Action;
use super::command::{self, Parsed};
use super::{App, Effect, Flash, mention};
use crate::chat::protocol::Request;
use crate::chat::{Answer, Attachment, Id, Message};

/// A message that has been sent, and waits for its turn.
#[derive(Debug)]
pub struct Outgoing {
    pub text: String,
    /// `None` while they are being read.
    pub files: Option<Vec<Attachment>>,
    /// The message that it is an edit of.
    pub replaces: Option<Id>,
    /// The columns that are to answer it, as they were typed.
    pub columns: Option<Vec<String>>,
}

impl Outgoing {
    /// What stands before the text of a comparison.
    pub fn command(&self) -> Option<String> {
        self.columns.as_deref().map(|typed| format!("{} -- ", super::comparing::command_for(typed)))
    }
}

/// The draft is a new version of an earlier message.
#[derive(Debug)]
pub struct Editing {
    pub message: Id,
    /// The draft from before, which comes back afterwards.
    set_aside: String,
}

impl App {
    pub(super) fn send(&mut self) {
        if self.completion.chosen.is_some() || self.example().is_some() {
            // A file's name is only a part of the message, and a folder's only a part of the name.
            let is_a_path = self.path_being_written().is_some();
            self.complete();
            if is_a_path {
                return;
            }
        }
        match command::parse(self.draft.as_str()) {
            _ if self.edits_an_answer() => self.replace_answer(),
            // It runs only on a second Enter, since the guess may be /delete.
            Parsed::Mistake(_) if self.completed().is_some() => self.complete(),
            Parsed::Mistake(text) => self.flash = Some(Flash::Mistake(text)),
            Parsed::Command(action, argument) => {
                let argument = argument.to_owned();
                self.take_draft();
                self.act(action, &argument);
            }
            Parsed::Message => self.send_message(),
        }
    }

    fn send_message(&mut self) {
        if self.job.is_none() {
            self.accept_offer();
        }
        if self.job.is_none() && self.model.is_none() {
            let picker = self.key(Action::Picker);
            self.flash = Some(Flash::Mistake(format!("No model is loaded. Choose one with /model NAME or {picker}.")));
        } else if !self.draft.as_str().trim().is_empty() {
            let (text, replaces) = (self.take_draft(), self.stop_editing());
            self.enqueue(text, replaces);
        }
    }

    pub(super) fn enqueue(&mut self, text: String, replaces: Option<Id>) {
        let paths = mention::paths(&text);
        self.queue.push_back(Outgoing { text, files: paths.is_empty().then(Vec::new), replaces, columns: None });
        // Afresh, since a file may have changed while the message was being written.
        self.effects.extend((!paths.is_empty()).then_some(Effect::ReadFiles(paths)));
        self.transcript.follow();
    }

    fn take_draft(&mut self) -> String {
        let text = self.draft.take();
        self.remember_input(text.clone());
        text
    }

    pub(super) fn remember_input(&mut self, text: String) {
        if !self.transcript.is_private {
            self.effects.push(Effect::Keep(Request::Typed(self.transcript.chat().head().id, text.clone())));
        }
        self.history.add(text);
    }

    pub(super) fn start_editing(&mut self, message: Id) {
        let Some(text) = self.transcript.chat().get(message).map(|message| message.text.clone()) else { return };
        let set_aside = self.editing.take().map_or_else(|| self.draft.as_str().into(), |editing| editing.set_aside);
        self.draft.set(&text);
        (self.editing, self.mode) = (Some(Editing { message, set_aside }), None);
    }

    /// Returns the message that was being edited.
    pub(super) fn stop_editing(&mut self) -> Option<Id> {
        let Editing { message, set_aside } = self.editing.take()?;
        self.draft.set(&set_aside);
        Some(message)
    }

    pub fn edited(&self) -> Option<&Message> {
        self.transcript.chat().get(self.editing.as_ref()?.message)
    }

    pub fn edits_an_answer(&self) -> bool {
        self.edited().is_some_and(|message| message.answer.is_some())
    }

    fn replace_answer(&mut self) {
        let (text, old) = (self.draft.as_str(), self.edited());
        if let Some(old) = old.filter(|old| old.text != text) {
            let author = old.answer.as_ref().map(|answer| answer.author.clone()).unwrap_or_default();
            let new =
                Message::new(old.parent, text.into(), Some(Answer { author, is_edited: true, ..Answer::default() }));
            self.transcript.change(|chat| chat.add(new));
            self.transcript.follow();
        }
        self.stop_editing();
    }

    /// An edit comes back as one, unless something else has been typed since.
    pub(super) fn give_back(&mut self, text: &str, replaces: Option<Id>) {
        let is_alone = self.draft.is_empty() && self.editing.is_none();
        self.draft.give_back(text);
        if let Some(message) = replaces.filter(|_| is_alone) {
            self.editing = Some(Editing { message, set_aside: String::new() });
        }
    }

    /// A comparison comes back as its command only if it will be all that the input holds.
    pub(super) fn give_back_queue(&mut self) {
        let is_alone = self.queue.len() == 1 && self.draft.is_empty();
        while let Some(message) = self.queue.pop_back() {
            let command = message.command().filter(|_| is_alone && message.replaces.is_none());
            self.give_back(&(command.unwrap_or_default() + &message.text), message.replaces);
        }
    }
}
