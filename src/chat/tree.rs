//! A chat: its messages as a tree, the branch in use, and a log of what has changed.

use std::collections::HashMap;

use jiff::Timestamp;

use super::message::{self, Answer, Figures, Id, Message, Sight, Token};
use crate::config::Tuning;
use crate::error::{Result, bail};

/// All of a chat but its messages.
#[derive(Clone, Debug, PartialEq)]
pub struct Head {
    pub id: Id,
    pub title: String,
    pub created: Timestamp,
    /// The last message of the branch in use.
    pub leaf: Option<Id>,
    pub tuning: Tuning,
    /// Messages that have been sent, and wait for their turn.
    pub queued: Vec<String>,
}

/// Each names only what it changes, so that it undoes nothing that another copy of sconce has done to the same chat.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Add(Box<Message>),
    /// Only the copy that added a message changes its text.
    Append {
        message: Id,
        text: String,
    },
    /// An answer has ended.
    Finish {
        message: Id,
        answer: Box<Answer>,
    },
    /// Unless another message follows it.
    Remove(Id),
    LeaveOut(Id, bool),
    Pin(Id, bool),
    Leaf(Option<Id>),
    Title(String),
    Tuning(Tuning),
    Queued(Vec<String>),
}

#[derive(Clone, Debug)]
pub struct Chat {
    head: Head,
    messages: HashMap<Id, Message>,
    /// The oldest first.
    children: HashMap<Option<Id>, Vec<Id>>,
    /// The child that was last in use, which stepping back to a branch returns to.
    chosen: HashMap<Option<Id>, Id>,
    changes: Vec<Change>,
}

impl PartialEq for Chat {
    fn eq(&self, other: &Self) -> bool {
        self.head == other.head && self.messages() == other.messages()
    }
}

impl Chat {
    pub fn new(tuning: Tuning) -> Self {
        let (id, created) = (Id::random(), message::now());
        Self::empty(Head { id, title: String::new(), created, leaf: None, tuning, queued: Vec::new() })
    }

    fn empty(head: Head) -> Self {
        Self { head, messages: HashMap::new(), children: HashMap::new(), chosen: HashMap::new(), changes: Vec::new() }
    }

    /// Each message comes after its parent, and branches in their order. The leaf is taken on to the end of its branch.
    pub fn from_parts(head: Head, messages: Vec<Message>) -> Result<Self> {
        let mut chat = Self::empty(head);
        for (message, number) in messages.into_iter().zip(1..) {
            if chat.messages.contains_key(&message.id) {
                bail!("message {number} has the id of an earlier one.");
            }
            if message.parent.is_some_and(|parent| !chat.messages.contains_key(&parent)) {
                bail!("message {number} follows a message that is not before it.");
            }
            chat.insert(message);
        }
        chat.head.leaf = chat.end_of(chat.head.leaf.filter(|leaf| chat.messages.contains_key(leaf)));
        Ok(chat)
    }

    pub fn head(&self) -> &Head {
        &self.head
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub fn get(&self, id: Id) -> Option<&Message> {
        self.messages.get(&id)
    }

    /// All branches, in an order that [`Self::from_parts`] takes.
    pub fn messages(&self) -> Vec<&Message> {
        let (mut ordered, mut waiting) = (Vec::new(), vec![None]);
        while let Some(id) = waiting.pop() {
            ordered.extend(id.and_then(|id| self.get(id)));
            waiting.extend(self.children(id).iter().rev().copied().map(Some));
        }
        ordered
    }

    /// The branch in use, from its first message.
    pub fn branch(&self) -> Vec<&Message> {
        self.up_to(self.head.leaf)
    }

    pub fn up_to(&self, last: Option<Id>) -> Vec<&Message> {
        let last = last.and_then(|last| self.get(last));
        let mut messages: Vec<_> = std::iter::successors(last, |message| self.get(message.parent?)).collect();
        messages.reverse();
        messages
    }

    /// The messages that follow `parent`, or that start the chat; the oldest first.
    pub fn children(&self, parent: Option<Id>) -> &[Id] {
        self.children.get(&parent).map_or(&[], Vec::as_slice)
    }

    /// What has changed since this was last called.
    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    /// It becomes the end of the branch in use.
    pub fn add(&mut self, message: Message) -> Id {
        let id = message.id;
        self.changes.push(Change::Add(Box::new(message.clone())));
        self.insert(message);
        self.go_to(Some(id));
        id
    }

    /// With a log-probability and runners-up if `text` is a token.
    pub fn append(&mut self, id: Id, text: &str, token: Option<Token>) {
        let Some(message) = self.messages.get_mut(&id) else { return };
        message.text.push_str(text);
        if let Some(answer) = &mut message.answer {
            answer.tokens.extend(token);
        }
        self.changes.push(Change::Append { message: id, text: text.into() });
    }

    /// It is stored with the answer's end.
    pub fn set_sight(&mut self, id: Id, sight: Sight) {
        if let Some(answer) = self.messages.get_mut(&id).and_then(|message| message.answer.as_mut()) {
            answer.sight = sight;
        }
    }

    pub fn finish(&mut self, id: Id, figures: Option<Figures>) {
        let Some(answer) = self.messages.get_mut(&id).and_then(|message| message.answer.as_mut()) else { return };
        answer.figures = figures;
        self.changes.push(Change::Finish { message: id, answer: Box::new(answer.clone()) });
    }

    /// Takes out a message that no other follows.
    pub fn remove(&mut self, id: Id) -> Option<Message> {
        let message = self.children(Some(id)).is_empty().then(|| self.messages.remove(&id))??;
        self.children.entry(message.parent).or_default().retain(|&child| child != id);
        if self.head.leaf == Some(id) {
            self.set_leaf(self.end_of(message.parent));
        }
        self.changes.push(Change::Remove(id));
        Some(message)
    }

    pub fn leave_out(&mut self, id: Id, is_left_out: bool) {
        if let Some(message) = self.messages.get_mut(&id) {
            message.is_left_out = is_left_out;
            self.changes.push(Change::LeaveOut(id, is_left_out));
        }
    }

    pub fn pin(&mut self, id: Id, is_pinned: bool) {
        if let Some(message) = self.messages.get_mut(&id) {
            message.is_pinned = is_pinned;
            self.changes.push(Change::Pin(id, is_pinned));
        }
    }

    /// Uses the branch through `id`, as far as it goes.
    pub fn go_to(&mut self, id: Option<Id>) {
        let old: Vec<_> = self.branch().iter().map(|message| (message.parent, message.id)).collect();
        self.chosen.extend(old);
        self.set_leaf(self.end_of(id));
    }

    pub fn rename(&mut self, title: String) {
        self.head.title.clone_from(&title);
        self.changes.push(Change::Title(title));
    }

    pub fn tune(&mut self, tuning: Tuning) {
        if tuning != self.head.tuning {
            self.head.tuning = tuning.clone();
            self.changes.push(Change::Tuning(tuning));
        }
    }

    pub fn set_queued(&mut self, queued: Vec<String>) {
        self.head.queued.clone_from(&queued);
        self.changes.push(Change::Queued(queued));
    }

    fn insert(&mut self, message: Message) {
        self.children.entry(message.parent).or_default().push(message.id);
        self.messages.insert(message.id, message);
    }

    fn set_leaf(&mut self, leaf: Option<Id>) {
        if std::mem::replace(&mut self.head.leaf, leaf) != leaf {
            self.changes.push(Change::Leaf(leaf));
        }
    }

    fn end_of(&self, mut id: Option<Id>) -> Option<Id> {
        while let Some(latest) = self.children(id).last() {
            id = Some(*self.chosen.get(&id).filter(|chosen| self.messages.contains_key(chosen)).unwrap_or(latest));
        }
        id
    }
}
