//! Going from one chat to another, and what can be done with a whole chat.

use super::action::{Action, Keep};
use super::keeping::title_from;
use super::switching::{Wanted, remembered};
use super::transcript::Transcript;
use super::{App, Effect, Flash, Kind, Lookup, command};
use crate::chat::protocol::{Request, Subject};
use crate::chat::{Author, Change, Chat, Id, Specialist};
use crate::engine::protocol::Served;
use crate::error::Result;
use crate::library::{AUTO, Found, Left, no_longer_at};

/// A chat that has been asked for. Messages wait for it.
#[derive(Debug, Default)]
pub struct Opening {
    /// The message that a search found, and the words that it found there.
    pub found: Option<(Id, String)>,
    /// It is the last chat, at the start; with whether the command line named a model, and specialists.
    pub at_start: Option<(bool, bool)>,
    pub left: Option<Left>,
}

fn typed<'a>(named: impl Iterator<Item = &'a Specialist>, has_auto: bool) -> Vec<String> {
    named.map(|one| format!("{}:{}", one.typed, one.scale)).chain(has_auto.then(|| AUTO.into())).collect()
}

impl App {
    pub(super) fn act_on_chat(&mut self, keep: Keep, argument: &str) {
        let (open, listed) = (self.transcript.chat().head().id, self.highlighted_chat().map(|chat| chat.id));
        let id = listed.unwrap_or(open);
        let mistake = |text: &str| Some(Flash::Mistake(text.into()));
        match keep {
            Keep::New => self.new_chat(),
            Keep::Private => self.show_chat(Transcript::new(Chat::new(self.settings.given.clone()), true)),
            Keep::List => self.open_chats(argument),
            Keep::Rename if listed.is_some() => self.start_renaming(),
            Keep::Rename if argument.is_empty() => {
                self.draft.set(&format!("/rename {}", self.transcript.chat().head().title))
            }
            Keep::Rename => self.rename(id, argument),
            Keep::Delete if listed.is_none() && !self.transcript.is_stored => {
                self.flash = mistake("This chat is not saved.")
            }
            Keep::Delete => self.delete(id),
            Keep::Undelete => self.undelete(),
            Keep::Export if id == open && !self.transcript.has_messages() => {
                self.flash = mistake("This chat is empty.")
            }
            Keep::Export => {
                let chat = if id == open {
                    Subject::Given(Box::new(self.transcript.chat().clone()))
                } else {
                    Subject::Stored(id)
                };
                self.effects.push(Effect::Keep(Request::Export { chat, to: command::name(argument) }));
            }
            Keep::Import if argument.is_empty() => self.draft.set("/import "),
            Keep::Import => self.effects.push(Effect::Keep(Request::Import(command::name(argument)))),
        }
    }

    /// In a chat with no message yet, this goes back to the one before, so that a slip of the finger loses nothing.
    fn new_chat(&mut self) {
        let last = self.last_chat.take_if(|_| !self.transcript.has_messages());
        let goes_back = last.is_some();
        self.show_chat(last.unwrap_or_else(|| self.settings.blank_chat()));
        if goes_back {
            self.flash = Some(Flash::News("Back in the last chat, since the new one was empty.".into()));
        }
    }

    /// Messages that wait go back to the input, unless they wait for a chat that has none yet.
    fn show_chat(&mut self, next: Transcript) {
        self.abandon_answer();
        if self.transcript.has_messages() {
            self.give_back_queue();
        }
        self.stop_editing();
        (self.pending.again, self.pending.changes, self.mode) = (None, None, None);
        self.has_secrets |= self.transcript.is_private;
        let (queue, earlier) = (std::mem::take(&mut self.queue), self.effects.len());
        self.keep();
        // Waiting messages are saved with the next chat before they are taken from this one.
        let leaving = if queue.is_empty() { Vec::new() } else { self.effects.split_off(earlier) };
        self.queue = queue;
        if self.cannot_save {
            self.set_aside_unsaved();
        }
        let left = std::mem::replace(&mut self.transcript, next);
        self.last_chat.take_if(|last| last.chat().head().id == self.transcript.chat().head().id);
        if left.has_messages() {
            self.last_chat = Some(left);
        }
        self.keep();
        self.effects.extend(leaving);
    }

    pub(super) fn open_chat(&mut self, id: Option<Id>, opening: Opening) {
        self.mode = None;
        if id == Some(self.transcript.chat().head().id) {
            return self.go_to_match(opening.found);
        }
        self.opening = Some(opening);
        self.effects.push(Effect::Keep(Request::Open(id)));
    }

    /// `has_model` is whether the model of its last answer is still on disk.
    pub(super) fn on_opened(&mut self, opened: Result<Option<Box<Chat>>>, has_model: bool) {
        let Opening { found, at_start, left } = self.opening.take().unwrap_or_default();
        let (names_model, names_specialists) = at_start.unwrap_or_default();
        let mut author = None;
        match opened {
            Ok(Some(mut chat)) => {
                if at_start.is_some() {
                    chat.tune(self.settings.given.or(&chat.head().tuning));
                }
                self.show_saved(*chat, true);
                self.go_to_match(found);
                author = self.transcript.last_answer().and_then(|last| Some(last.answer.as_ref()?.author.clone()));
                match left.filter(|left| self.place_in_chat() == Some((left.chat, left.leaf))) {
                    Some(left) if !left.is_gone => {
                        self.on_found(Ok(Found::Local(left.model)));
                        if !names_specialists {
                            self.restore_named(left.specialists);
                        }
                        return;
                    }
                    // Where the last answer's model has gone too, that is said below.
                    Some(left) if has_model && author.is_some() => {
                        self.note(Kind::Notice, no_longer_at(&left.model));
                        self.fall_short();
                    }
                    _ => {}
                }
            }
            Ok(None) if at_start.is_some() => self.note(Kind::Notice, "There is no saved chat to continue."),
            Ok(None) => self.announce(Kind::Error, "That chat has been deleted.".into()),
            Err(error) => self.announce(Kind::Error, error.to_string()),
        }
        // Specialists outlast a local model that has gone, but not a server.
        let outlasts = |author: &Author| has_model || Served::of(&author.path).is_none();
        let with_specialists = author.clone().filter(|author| !names_model && !names_specialists && outlasts(author));
        if let Some(gone) = author.take_if(|_| !has_model || names_model).filter(|_| !names_model) {
            let served = Served::of(&gone.path);
            let text = match served {
                Some(served) => format!("This chat was with a server. /model {served} sends it there again."),
                None => format!("This chat was with {}, which is no longer at {}.", gone.model, gone.path.display()),
            };
            self.note(Kind::Notice, text);
            if served.is_none() {
                self.fall_short();
            }
        }
        match (&author, at_start) {
            (Some(author), Some(_)) => self.on_found(Ok(Found::Local(author.path.clone()))),
            (Some(author), None) => self.choose_model(Wanted::Path(author.path.clone())),
            (None, Some((false, _))) => self.effects.push(Effect::FindDefault),
            (None, _) => {}
        }
        with_specialists.into_iter().for_each(|author| self.restore_specialists(&author));
    }

    fn restore_specialists(&mut self, author: &Author) {
        let next: Vec<_> = self.next_specialists().into_iter().map(remembered).collect();
        if next == author.specialists && self.is_routing() == author.route.is_some() {
            return;
        }
        let routed: Vec<_> = author.route.iter().flat_map(|route| &route.chosen).map(|(name, _)| name).collect();
        let named = author.specialists.iter().filter(|one| !routed.contains(&&one.name));
        self.restore_named(typed(named, author.route.is_some()));
    }

    /// The ids of the open chat and of its last message.
    fn place_in_chat(&self) -> Option<(i64, i64)> {
        let head = self.transcript.chat().head();
        head.leaf.map(|leaf| (head.id.0, leaf.0))
    }

    /// What stands in for a missing file was not chosen, so `--continue` asks for the file again.
    pub(super) fn fall_short(&mut self) {
        self.opened_short = self.place_in_chat();
    }

    /// What `--continue` is to come back to.
    pub fn left(&self) -> Option<Left> {
        let place =
            self.place_in_chat().filter(|&place| !self.transcript.is_private && Some(place) != self.opened_short);
        let ((chat, leaf), model) = (place?, self.model_path.clone()?);
        let named: Vec<_> = self.named_specialists().iter().map(remembered).collect();
        Some(Left { chat, leaf, model, specialists: typed(named.iter(), self.is_routing()), is_gone: false })
    }

    fn restore_named(&mut self, names: Vec<String>) {
        if names.is_empty() {
            self.choose_specialists(Vec::new());
        } else {
            self.look_up(Lookup { names, is_local: true, ..Lookup::default() });
        }
    }

    fn show_saved(&mut self, chat: Chat, is_stored: bool) {
        let unanswered = chat.head().queued.join("\n");
        let mut next = Transcript::new(chat, !self.settings.saves);
        next.is_stored = is_stored;
        if !self.transcript.has_messages() {
            next.take_notes(&mut self.transcript);
        }
        self.show_chat(next);
        if !unanswered.is_empty() {
            self.draft.give_back(&unanswered);
            self.note(Kind::Notice, "What was still waiting for an answer is back in the input.");
        }
    }

    pub(super) fn on_imported(&mut self, imported: Result<Box<Chat>>) {
        match imported {
            Ok(chat) => {
                self.effects.extend(self.settings.saves.then(|| Effect::Keep(Request::Save(chat.clone()))));
                self.show_saved(*chat, self.settings.saves);
                self.note(Kind::Notice, "Imported as a new chat.");
            }
            Err(error) => self.announce(Kind::Error, error.to_string()),
        }
    }

    pub(super) fn rename(&mut self, id: Id, title: &str) {
        let title = title_from(title);
        let open = [&mut self.transcript].into_iter().chain(&mut self.last_chat).find(|one| one.chat().head().id == id);
        let is_stored = open.as_ref().is_none_or(|transcript| transcript.is_stored);
        if let Some(transcript) = open {
            transcript.is_named = true;
            transcript.change(|chat| chat.rename(title.clone()));
        }
        self.effects.extend(is_stored.then(|| Effect::Keep(Request::Change(id, vec![Change::Title(title)]))));
    }

    fn delete(&mut self, id: Id) {
        if id == self.transcript.chat().head().id {
            let list = self.mode.take();
            self.show_chat(self.settings.blank_chat());
            (self.mode, self.deleted_while_open) = (list, Some(id));
        }
        self.last_chat.take_if(|last| last.chat().head().id == id);
        self.forget_saved_cache(id);
        self.effects.push(Effect::Keep(Request::Delete(id)));
        self.search_chats();
    }

    pub(super) fn on_deleted(&mut self, deleted: Result<Box<Chat>>) {
        match deleted {
            Ok(chat) => {
                let texts: Vec<_> = chat.messages().into_iter().map(|message| message.text.as_str()).collect();
                self.history.forget(|line| texts.contains(&line));
                let title = chat.head().title.clone();
                self.trash.push(*chat);
                let key = self.key(Action::Keep(Keep::Undelete));
                self.flash = Some(Flash::News(format!("{key} undoes the delete of \"{title}\".")));
            }
            Err(error) => self.announce(Kind::Error, error.to_string()),
        }
    }

    fn undelete(&mut self) {
        let Some(chat) = self.trash.pop() else {
            self.flash = Some(Flash::Mistake("No chat has been deleted since sconce started.".into()));
            return;
        };
        self.effects.push(Effect::Keep(Request::Save(Box::new(chat.clone()))));
        self.flash = Some(Flash::News(format!("\"{}\" is back.", chat.head().title)));
        let list = self.mode.take();
        if list.is_none() || self.deleted_while_open == Some(chat.head().id) && !self.transcript.has_messages() {
            self.show_saved(chat, true);
        }
        self.mode = list;
        self.search_chats();
    }
}
