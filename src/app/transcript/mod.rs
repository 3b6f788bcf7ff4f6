//! The open chat, and its branch in use as entries among the notices.

mod body;
pub mod entry;
mod view;

pub use body::{Body, Colours, stops};
pub use view::Shown;

use crate::chat::{Chat, Id, Message, Sight, Token};
use crate::engine::protocol::{RunnerUp, THINK_START};
use entry::{Entry, Kind, Place};

#[derive(Debug)]
pub struct Transcript {
    chat: Chat,
    /// Nothing of it is saved.
    pub is_private: bool,
    /// The database has it, so that its changes are enough.
    pub is_stored: bool,
    /// Its title was not made from its first message.
    pub is_named: bool,
    /// Answers are shown token by token.
    shows_odds: bool,
    /// Whether reasoning starts out open.
    unfolds: bool,
    entries: Vec<Entry>,
    /// The entry and place at the top of the view, and rows from there; `None` while the view follows the end.
    anchor: Option<(usize, Place, isize)>,
}

impl Transcript {
    pub fn new(chat: Chat, is_private: bool) -> Self {
        let (is_named, entries) = (!chat.head().title.is_empty(), Vec::new());
        let (is_stored, shows_odds, unfolds, anchor) = Default::default();
        let mut transcript = Self { chat, is_private, is_stored, is_named, shows_odds, unfolds, entries, anchor };
        transcript.show_branch();
        transcript
    }

    pub fn chat(&self) -> &Chat {
        &self.chat
    }

    /// For all changes to the chat but to a message's text or figures.
    pub fn change<T>(&mut self, change: impl FnOnce(&mut Chat) -> T) -> T {
        let (leaf, result) = (self.chat.head().leaf, change(&mut self.chat));
        if leaf != self.chat.head().leaf {
            self.show_branch();
        }
        result
    }

    /// Changes the text or figures of the message `id`. Returns its entry, if it is on the branch in use.
    pub fn write(&mut self, id: Id, change: impl FnOnce(&mut Chat)) -> Option<&mut Entry> {
        change(&mut self.chat);
        let index = self.index_of(id)?;
        let entry = &mut self.entries[index];
        entry.follow(self.chat.get(id)?);
        Some(entry)
    }

    /// Adds a token to an answer, after the tag for reasoning if it `opens` that. Returns what [`Self::write`] does.
    pub fn append(
        &mut self,
        id: Id,
        opens: bool,
        text: &str,
        logprob: Option<f32>,
        runners_up: Vec<RunnerUp>,
    ) -> Option<&mut Entry> {
        self.write(id, |chat| {
            if opens {
                chat.append(id, &format!("{THINK_START}\n"), None);
            }
            let start = chat.get(id).map_or(0, |message| message.text.len());
            chat.append(
                id,
                text,
                logprob.map(|logprob| Token { bytes: start..start + text.len(), logprob, runners_up }),
            );
        })
    }

    /// Above the message `streaming`, if that is last.
    pub fn note(&mut self, kind: Kind, text: &str, streaming: Option<Id>) {
        let is_above = streaming.is_some() && self.entries.last().and_then(Entry::id) == streaming;
        let index = self.entries.len() - usize::from(is_above);
        self.entries.insert(index, Entry::new(kind, text));
        if let Some((anchored, ..)) = self.anchor.as_mut().filter(|anchor| anchor.0 >= index) {
            *anchored += 1;
        }
    }

    /// While the view is scrolled back they stay, so that it keeps its place.
    pub fn drop_refusals(&mut self) {
        if self.anchor.is_none() {
            self.entries.retain(|entry| entry.kind != Kind::Refusal);
        }
    }

    /// From a chat that never had a message, so that what was said at the start is not missed.
    pub fn take_notes(&mut self, other: &mut Self) {
        self.entries.extend(other.entries.extract_if(.., |entry| entry.id().is_none()));
        other.anchor = None;
    }

    pub fn has_messages(&self) -> bool {
        !self.chat.is_empty()
    }

    pub fn has_pictures(&self) -> bool {
        self.entries.iter().any(|entry| !entry.thumbnails.is_empty())
    }

    /// Of the branch in use.
    pub fn messages(&self) -> impl DoubleEndedIterator<Item = &Message> {
        self.entries.iter().filter_map(|entry| self.chat.get(entry.id()?))
    }

    pub fn last_answer(&self) -> Option<&Message> {
        self.messages().rfind(|message| message.answer.is_some())
    }

    /// That of the latest answer that the model has begun. An edited one has none of its own.
    pub fn sight(&self) -> Option<&Sight> {
        let mut answers = self.messages().filter_map(|message| Some((message, message.answer.as_ref()?)));
        let is_telling = |(message, answer): &(&Message, &crate::chat::Answer)| {
            answer.sight.unseen_count() > 0 || !answer.is_edited && !message.text.is_empty()
        };
        answers.rfind(is_telling).map(|(_, answer)| &answer.sight)
    }

    pub fn mark_unseen(&mut self) {
        let sight = self.sight().cloned().unwrap_or_default();
        let messages = self.entries.iter_mut().filter(|entry| entry.id().is_some());
        messages.enumerate().for_each(|(place, entry)| entry.is_unseen = sight.lacks(place));
    }

    /// Which of its branches a message is, from 0, and how many there are.
    pub fn branches(&self, message: &Message) -> (usize, usize) {
        let siblings = self.chat.children(message.parent);
        (siblings.iter().position(|&id| id == message.id).unwrap_or(0), siblings.len())
    }

    /// Such as `‹ 2/3 ›`.
    pub fn branch_mark(&self, message: &Message) -> Option<String> {
        let (index, count) = self.branches(message);
        (count > 1).then(|| format!("‹ {}/{count} ›", index + 1))
    }

    pub fn entry(&self, id: Id) -> Option<&Entry> {
        self.index_of(id).map(|index| &self.entries[index])
    }

    pub fn entry_mut(&mut self, id: Id) -> Option<&mut Entry> {
        self.index_of(id).map(|index| &mut self.entries[index])
    }

    pub fn shows_odds(&self) -> bool {
        self.shows_odds
    }

    pub fn show_odds(&mut self, shows_odds: bool) {
        if std::mem::replace(&mut self.shows_odds, shows_odds) == shows_odds {
            return;
        }
        for entry in &mut self.entries {
            if let Some(answer) = entry.id().and_then(|id| self.chat.get(id)).filter(|one| one.answer.is_some()) {
                *entry = Entry {
                    is_unfolded: entry.is_unfolded,
                    is_unseen: entry.is_unseen,
                    ..Entry::of(answer, shows_odds)
                };
            }
        }
    }

    /// Opens or folds the reasoning of every answer, and of those to come. Returns whether it is now open.
    pub fn toggle_all_reasoning(&mut self) -> bool {
        let latest = self.entries.iter().rfind(|entry| entry.reasoning.is_some());
        self.unfolds = !latest.map_or(self.unfolds, |entry| entry.is_unfolded);
        self.entries.iter_mut().for_each(|entry| entry.is_unfolded = self.unfolds);
        self.unfolds
    }

    fn index_of(&self, id: Id) -> Option<usize> {
        self.entries.iter().rposition(|entry| entry.id() == Some(id))
    }

    /// Keeps the entries as far as the old branch and the new one agree.
    fn show_branch(&mut self) {
        let branch = self.chat.branch();
        let mut fresh = branch.iter().peekable();
        let parts = |entry: &Entry| entry.id().is_some_and(|id| fresh.next_if(|message| message.id == id).is_none());
        let kept = self.entries.iter().position(parts).unwrap_or(self.entries.len());
        let (gone, notes): (Vec<_>, Vec<_>) = self.entries.drain(kept..).partition(|entry| entry.id().is_some());
        // Notices from the latest turn still hold. Those from further down another branch would only be clutter.
        self.entries.extend(notes.into_iter().filter(|_| gone.len() <= 2));
        let entry = |message: &&Message| Entry { is_unfolded: self.unfolds, ..Entry::of(message, self.shows_odds) };
        let added: Vec<_> = fresh.map(entry).collect();
        self.entries.extend(added);
        self.mark_unseen();
        if self.anchor.is_some_and(|(index, ..)| index >= kept) {
            self.anchor = (kept < self.entries.len()).then_some((kept, Place::Above { row: 0 }, 0));
        }
    }
}
