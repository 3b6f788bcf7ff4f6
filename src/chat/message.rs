//! One message of a chat.

use std::ops::Range;
use std::path::PathBuf;

use jiff::Timestamp;

use crate::engine::protocol::{Picture, Prefill, Route, RunnerUp, StopReason, THINK_END, THINK_START};

/// Names a chat or a message. It is random, so that two running copies need not agree on the next one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub i64);

impl Id {
    /// Below 2^53, which any reader of JSON holds exactly.
    pub fn random() -> Self {
        Self(rand::random_range(1..1 << 53))
    }

    /// What the engine saves this chat's KV cache under.
    pub fn cache_name(self) -> String {
        format!("chat {}", self.0)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub id: Id,
    /// The message before it. Messages with the same parent are branches.
    pub parent: Option<Id>,
    pub created: Timestamp,
    /// An answer's starts with its reasoning, if it has any, between [`THINK_START`] and [`THINK_END`].
    pub text: String,
    pub attachments: Vec<Attachment>,
    /// The model does not see it.
    pub is_left_out: bool,
    /// Its turn never leaves the window.
    pub is_pinned: bool,
    /// `None` for the user's.
    pub answer: Option<Answer>,
}

/// A file as it was when its message was sent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attachment {
    /// As it was typed.
    pub path: String,
    pub text: String,
    /// In the place of a text: one, or a video's frames.
    pub pictures: Vec<Picture>,
    /// For the model of that time, if one was loaded.
    pub tokens: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    pub author: Author,
    /// The user has changed the text.
    pub is_edited: bool,
    /// `None` while it is being written, if that was broken off, and if it is edited.
    pub figures: Option<Figures>,
    /// In the order of the text. They need not cover it.
    pub tokens: Vec<Token>,
    pub sight: Sight,
}

/// What an answer was written without, because the context was full, and what was brought back of that.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sight {
    /// Places on its branch, from 0.
    pub unseen: Vec<Range<usize>>,
    pub recalled: Vec<String>,
}

impl Sight {
    pub fn unseen_count(&self) -> usize {
        self.unseen.iter().map(Range::len).fold(0, usize::saturating_add)
    }

    pub fn lacks(&self, place: usize) -> bool {
        self.unseen.iter().any(|run| run.contains(&place))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Author {
    pub model: String,
    /// Tells two models of one name apart.
    pub path: PathBuf,
    pub specialists: Vec<Specialist>,
    /// How they were chosen, under `auto`.
    pub route: Option<Route>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Specialist {
    pub name: String,
    /// What it was asked for by: a name or a path.
    pub typed: String,
    pub scale: f32,
}

/// What was measured of a finished answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figures {
    pub stop: StopReason,
    /// That is why it stopped.
    pub context_is_full: bool,
    pub prefill: Prefill,
    pub completion_tokens: usize,
    pub decode_tok_s: Option<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    /// Its bytes in the message's text; none if it only began a character.
    pub bytes: Range<usize>,
    pub logprob: f32,
    pub runners_up: Vec<RunnerUp>,
}

/// The bytes of a message's text, without the tags and the white space next to them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parts {
    pub reasoning: Option<Range<usize>>,
    /// The reasoning has not been closed, so there is no body yet.
    pub is_thinking: bool,
    pub body: Range<usize>,
}

impl Message {
    pub fn new(parent: Option<Id>, text: String, answer: Option<Answer>) -> Self {
        let (id, attachments) = (Id::random(), Vec::new());
        Self { id, parent, created: now(), text, attachments, is_left_out: false, is_pinned: false, answer }
    }

    pub fn pictures(&self) -> impl Iterator<Item = &Picture> + Clone {
        self.attachments.iter().flat_map(|file| &file.pictures)
    }

    pub fn parts(&self) -> Parts {
        let (text, end) = (self.text.as_str(), self.text.len());
        let Some(inside) = text.trim_start().strip_prefix(THINK_START).filter(|_| self.answer.is_some()) else {
            return Parts { reasoning: None, is_thinking: false, body: 0..end };
        };
        let inside = inside.trim_start();
        let (reasoning, body) = inside.split_once(THINK_END).map_or((inside, None), |(a, b)| (a, Some(b)));
        let (start, reasoning) = (end - inside.len(), reasoning.trim_end());
        Parts {
            reasoning: (!reasoning.is_empty()).then_some(start..start + reasoning.len()),
            is_thinking: body.is_none(),
            body: end - body.unwrap_or_default().trim_start().len()..end,
        }
    }

    /// The text without any reasoning.
    pub fn body(&self) -> &str {
        &self.text[self.parts().body]
    }
}

/// The first token that is out of order, or is not whole characters of `text`.
pub(super) fn misplaced(tokens: &[Token], text: &str) -> Option<usize> {
    let mut end = 0;
    tokens.iter().position(|Token { bytes, .. }| {
        std::mem::replace(&mut end, bytes.end) > bytes.start || text.get(bytes.clone()).is_none()
    })
}

pub(super) fn now() -> Timestamp {
    as_stored(Timestamp::now())
}

/// `text` as a code block that nothing in it can close.
pub fn fenced(text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).fold(2, usize::max) + 1);
    format!("{fence}\n{}\n{fence}", text.strip_suffix('\n').unwrap_or(text))
}

/// To the millisecond.
pub(super) fn as_stored(time: Timestamp) -> Timestamp {
    Timestamp::from_millisecond(time.as_millisecond()).unwrap_or(time)
}
