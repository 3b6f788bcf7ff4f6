//! Saves the open chat as it changes, and says what the thread that keeps the chats reports.

use super::{App, Effect, Kind, text};
use crate::chat::protocol::{Report, Request};

const TITLE_COLUMNS: usize = 60;

impl App {
    /// Hands over whatever has changed since the last event.
    pub(super) fn keep(&mut self) {
        let queued = self.queue.iter().map(|message| &message.text);
        if !queued.clone().eq(&self.transcript.chat().head().queued) {
            self.transcript.change(|chat| chat.set_queued(queued.cloned().collect()));
        }
        self.entitle();
        let changes = self.transcript.change(|chat| chat.take_changes());
        let chat = self.transcript.chat();
        let has_content = !chat.is_empty() || !chat.head().queued.is_empty();
        let request = match self.transcript.is_stored {
            _ if self.transcript.is_private || changes.is_empty() => return,
            true => Request::Change(chat.head().id, changes),
            false if has_content => Request::Save(Box::new(chat.clone())),
            false => return,
        };
        self.transcript.is_stored = has_content;
        self.effects.push(Effect::Keep(request));
    }

    /// A chat is called after its first message until the user names it.
    fn entitle(&mut self) {
        let chat = self.transcript.chat();
        let first = chat.children(None).first().and_then(|&id| chat.get(id)).map(|message| &message.text);
        let first = first.or(chat.head().queued.first());
        if !self.transcript.is_named && first.is_some() == chat.head().title.is_empty() {
            let title = first.map(|text| title_from(text)).unwrap_or_default();
            self.transcript.change(|chat| chat.rename(title));
        }
    }

    pub(super) fn on_report(&mut self, report: Report) {
        match report {
            Report::History(lines) => self.history.add_earlier(lines),
            Report::Found { query, found } => self.on_chats_found(&query, found),
            Report::Opened(opened) => self.on_opened(opened, false),
            Report::Deleted(deleted) => self.on_deleted(deleted),
            Report::Imported(imported) => self.on_imported(imported),
            Report::Exported(Ok(path)) => {
                self.announce(Kind::Notice, format!("Exported the chat to {}", path.display()))
            }
            Report::Exported(Err(error)) => self.announce(Kind::Error, error.to_string()),
            Report::Missing(id) => {
                let open = [&self.transcript].into_iter().chain(&self.last_chat).map(|transcript| transcript.chat());
                let whole = open.filter(|chat| chat.head().id == id).map(|chat| Request::Save(Box::new(chat.clone())));
                self.effects.extend(whole.map(Effect::Keep));
            }
            Report::Failing(cause) => {
                self.cannot_save = true;
                self.announce(Kind::Error, format!("{cause}\nThe chat goes on, and /export PATH saves it elsewhere."));
            }
            Report::Recovered => {
                self.cannot_save = false;
                self.unsaved.clear();
                self.note(Kind::Notice, "Chats are being saved again, and nothing was lost.");
            }
        }
    }

    /// Holds on to the open chat, in case the store never takes it.
    pub(super) fn set_aside_unsaved(&mut self) {
        let chat = self.transcript.chat();
        if !self.transcript.is_private && !chat.is_empty() {
            self.unsaved.retain(|other| other.head().id != chat.head().id);
            self.unsaved.push(chat.clone());
        }
    }

    /// The chats that the store may lack.
    pub fn into_unsaved(mut self) -> Vec<crate::chat::Chat> {
        self.set_aside_unsaved();
        self.unsaved
    }

    /// The last things to save before the process ends. A draft goes into the input history.
    pub fn close(&mut self) -> Vec<Effect> {
        self.abandon_answer();
        if !self.has_secrets && !self.draft.as_str().trim().is_empty() {
            self.remember_input(self.draft.as_str().into());
        }
        self.keep();
        std::mem::take(&mut self.effects)
    }
}

/// One line of whole words, and never empty.
pub fn title_from(message: &str) -> String {
    let start = message.trim_start();
    let words: Vec<_> = start[..start.floor_char_boundary(16 * TITLE_COLUMNS)].split_whitespace().collect();
    match text::wrap(&words.join(" "), TITLE_COLUMNS).as_slice() {
        [only] if !only.is_empty() => only.clone(),
        rows => format!("{}…", rows.first().map_or("", String::as_str)),
    }
}
