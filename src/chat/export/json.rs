//! The whole tree as JSON, and back.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::chat::message::{as_stored, misplaced};
use crate::chat::{self, Chat, Head, Id, record};
use crate::engine::protocol;
use crate::error::{Error, Result, bail};

const FORMAT: &str = "sconce-chat";
const VERSION: u64 = 1;

/// What every version has.
#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Label {
    format: Option<String>,
    version: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    format: String,
    version: u64,
    #[serde(default)]
    title: String,
    created: Timestamp,
    leaf: Option<i64>,
    #[serde(default)]
    tuning: record::Tuning,
    #[serde(default)]
    queued: Vec<String>,
    messages: Vec<Message>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Message {
    id: i64,
    parent: Option<i64>,
    created: Timestamp,
    text: String,
    #[serde(default)]
    attachments: Vec<Attachment>,
    #[serde(default)]
    is_left_out: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_pinned: bool,
    answer: Option<Answer>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Attachment {
    path: String,
    text: String,
    tokens: Option<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pictures: Vec<Picture>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Picture {
    base64: String,
    #[serde(default)]
    is_frame: bool,
    detail: Option<protocol::Detail>,
}

impl Picture {
    fn of(picture: protocol::Picture) -> Self {
        Self { base64: STANDARD.encode(&picture.bytes), is_frame: picture.is_frame, detail: picture.detail }
    }

    fn checked(self) -> Result<protocol::Picture> {
        let bytes = STANDARD.decode(self.base64).map_err(|_| Error::new("a picture is not in base64."))?;
        let mut picture = protocol::Picture::new(bytes).map_err(|cause| Error::new(format!("a picture {cause}")))?;
        (picture.is_frame, picture.detail) = (self.is_frame, self.detail);
        Ok(picture)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    author: record::Author,
    #[serde(default)]
    is_edited: bool,
    figures: Option<record::Figures>,
    #[serde(default)]
    tokens: Vec<Token>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sight: Option<record::Sight>,
}

/// Its first byte, the byte after its last, its log-probability and its runners-up. JSON has no −∞, so that is `null`.
#[derive(Serialize, Deserialize)]
struct Token(usize, usize, Option<f32>, Vec<(String, Option<f32>)>);

pub fn text(chat: &Chat) -> String {
    let Head { id: _, title, created, leaf, tuning, queued } = chat.head().clone();
    let (leaf, tuning) = (leaf.map(|leaf| leaf.0), record::Tuning::of(&tuning));
    let messages = chat.messages().into_iter().cloned().map(Message::of).collect();
    record::json(&Document { format: FORMAT.into(), version: VERSION, title, created, leaf, tuning, queued, messages })
        + "\n"
}

/// With new ids, so that it is a chat of its own however often it is imported.
pub fn parse(text: &str) -> Result<Chat> {
    let wrong =
        |cause| Error::new(format!("not a chat's JSON export: {cause}. Give a file that sconce exported as JSON."));
    let label: Label = serde_json::from_str(text).map_err(|cause| wrong(cause.to_string()))?;
    match (label.format.as_deref(), label.version) {
        (Some(FORMAT), Some(VERSION)) => {}
        (Some(FORMAT), Some(newer @ VERSION..)) => {
            bail!("exported by a newer sconce (version {newer}). Update sconce.")
        }
        _ => return Err(wrong(format!("it lacks \"format\": \"{FORMAT}\" or \"version\": {VERSION}"))),
    }
    let document = serde_json::from_str::<Document>(text).map_err(|cause| Error::new(format!("{cause}.")));
    document
        .and_then(Document::checked)
        .map_err(|cause| Error::new(format!("{cause} Correct it, or export the chat again.")))
}

impl Document {
    fn checked(self) -> Result<Chat> {
        let Self { title, created, leaf, tuning, queued, messages, .. } = self;
        if messages.is_empty() && queued.is_empty() {
            bail!("the chat has no messages.");
        }
        if let Some(leaf) = leaf.filter(|&leaf| messages.iter().all(|message| message.id != leaf)) {
            bail!("the leaf, {leaf}, is none of the messages.");
        }
        let mut ids = HashMap::new();
        let mut renew = |old| *ids.entry(old).or_insert_with(Id::random);
        let (created, leaf) = (as_stored(created), leaf.map(&mut renew));
        let head = Head { id: Id::random(), title, created, leaf, tuning: tuning.checked()?, queued };
        let messages = messages.into_iter().zip(1..).map(|(message, number)| {
            message.checked(&mut renew).map_err(|cause| Error::new(format!("message {number}: {cause}")))
        });
        Chat::from_parts(head, messages.collect::<Result<_>>()?)
    }
}

impl Message {
    fn of(message: chat::Message) -> Self {
        let chat::Message { id, parent, created, text, attachments, is_left_out, is_pinned, answer } = message;
        let attachment = |chat::Attachment { path, text, tokens, pictures }| Attachment {
            path,
            text,
            tokens,
            pictures: pictures.into_iter().map(Picture::of).collect(),
        };
        let (attachments, answer) = (attachments.into_iter().map(attachment).collect(), answer.map(Answer::of));
        Self {
            id: id.0,
            parent: parent.map(|parent| parent.0),
            created,
            text,
            attachments,
            is_left_out,
            is_pinned,
            answer,
        }
    }

    fn checked(self, mut renew: impl FnMut(i64) -> Id) -> Result<chat::Message> {
        let Self { id, parent, created, text, attachments, is_left_out, is_pinned, answer } = self;
        let attachment = |Attachment { path, text, tokens, pictures }| {
            let pictures = pictures.into_iter().map(Picture::checked).collect::<Result<_>>()?;
            Ok(chat::Attachment { path, text, pictures, tokens: tokens.map(record::count).transpose()? })
        };
        let attachments = attachments.into_iter().map(attachment).collect::<Result<_>>()?;
        let answer = answer.map(|answer| answer.checked(&text)).transpose()?;
        let (id, parent, created) = (renew(id), parent.map(renew), as_stored(created));
        Ok(chat::Message { id, parent, created, text, attachments, is_left_out, is_pinned, answer })
    }
}

impl Answer {
    fn of(chat::Answer { author, is_edited, figures, tokens, sight }: chat::Answer) -> Self {
        let token = |chat::Token { bytes, logprob, runners_up }| {
            let runners_up = runners_up.into_iter().map(|other| (other.text, Some(other.logprob)));
            Token(bytes.start, bytes.end, Some(logprob), runners_up.collect())
        };
        let (author, figures) = (record::Author::of(&author), figures.map(record::Figures::of));
        Self {
            author,
            is_edited,
            figures,
            tokens: tokens.into_iter().map(token).collect(),
            sight: record::Sight::of(&sight),
        }
    }

    fn checked(self, text: &str) -> Result<chat::Answer> {
        let tokens = self.tokens.into_iter().map(Token::checked).collect::<Result<Vec<_>>>()?;
        if let Some(at) = misplaced(&tokens, text) {
            bail!("token {} is out of order, or is not whole characters of the text.", at + 1);
        }
        let (author, figures) = (self.author.read(), self.figures.map(record::Figures::checked).transpose()?);
        Ok(chat::Answer {
            author,
            is_edited: self.is_edited,
            figures,
            tokens,
            sight: self.sight.map(record::Sight::read).unwrap_or_default(),
        })
    }
}

impl Token {
    fn checked(self) -> Result<chat::Token> {
        let logprob = |logprob: Option<f32>| match logprob.unwrap_or(f32::NEG_INFINITY) {
            // Rounding can put a certain token a little above 0.
            logprob @ ..0.001 => Ok(logprob),
            logprob => bail!("a log-probability must be 0 or less, not {logprob}."),
        };
        let runners_up =
            self.3.into_iter().map(|(text, odds)| Ok(protocol::RunnerUp { text, logprob: logprob(odds)? }));
        Ok(chat::Token {
            bytes: self.0..self.1,
            logprob: logprob(self.2)?,
            runners_up: runners_up.collect::<Result<_>>()?,
        })
    }
}
