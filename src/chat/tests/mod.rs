//! What the tests of chats share.

mod damage;
mod export;
mod import;
mod keeper;
mod search;
mod store;
mod tree;

use std::path::PathBuf;

use proptest::prelude::*;

use super::{Answer, Attachment, Author, Chat, Figures, Id, Message, Specialist, Store, Token};
use crate::config::Tuning;
use crate::engine::protocol::{Prefill, RunnerUp, Sampling, StopReason};

/// A folder for a database.
struct Disk(tempfile::TempDir);

impl Disk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("chats.db")
    }

    fn store(&self) -> Store {
        Store::new(self.path())
    }

    /// As another program would open it.
    fn connect(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path()).unwrap()
    }

    fn bytes(&self) -> Vec<u8> {
        std::fs::read(self.path()).unwrap()
    }

    fn files(&self) -> Vec<PathBuf> {
        std::fs::read_dir(self.0.path()).unwrap().map(|file| file.unwrap().path()).collect()
    }
}

fn ask(chat: &mut Chat, text: &str) -> Id {
    chat.add(Message::new(chat.head().leaf, text.into(), None))
}

fn answer(chat: &mut Chat, text: &str) -> Id {
    let author = Author { model: "tiny".into(), ..Author::default() };
    chat.add(Message::new(chat.head().leaf, text.into(), Some(Answer { author, ..Answer::default() })))
}

/// The user and the model take turns.
fn chat(title: &str, texts: &[&str]) -> Chat {
    let mut chat = Chat::new(Tuning::default());
    chat.rename(title.into());
    for (text, turn) in texts.iter().zip([ask, answer].iter().cycle()) {
        turn(&mut chat, text);
    }
    chat.take_changes();
    chat
}

fn commit(store: &mut Store, chat: &mut Chat) {
    assert_eq!(store.change(chat.head().id, &chat.take_changes()), Ok(true));
}

fn titles(store: &mut Store, query: &str) -> Vec<String> {
    store.search(query, 200).unwrap().chats.into_iter().map(|chat| chat.title).collect()
}

#[track_caller]
fn assert_says<T: std::fmt::Debug>(result: crate::error::Result<T>, parts: &[&str]) {
    let error = result.unwrap_err().to_string();
    assert!(parts.iter().all(|part| error.contains(part)), "{parts:?} in {error}");
}

/// What to do, to which message, and with what text.
type Step = (u8, usize, String);

fn steps() -> impl Strategy<Value = Vec<Step>> {
    prop::collection::vec((0..11u8, 0..1000usize, "[a-c é灯🕯\0\n\r'\"\\\\]{0,12}"), 0..40)
}

fn take(chat: &mut Chat, (kind, n, text): Step) {
    let messages = chat.messages();
    let some = messages.get(n % (messages.len() + 1)).map(|message| message.id);
    let id = some.unwrap_or(Id(0));
    match kind {
        0 => {
            let mut picture = crate::testing::picture("plain.png");
            picture.is_frame = n % 5 == 0;
            picture.detail = (n % 7 < 4).then_some(crate::engine::protocol::Detail::Medium);
            let pictures = vec![picture; n % 4 / 2 * (1 + n % 2)];
            let attachments =
                vec![Attachment { pictures, path: text.clone(), text: text.repeat(2), tokens: Some(n) }; n % 3];
            chat.add(Message { attachments, ..Message::new(some, text, None) });
        }
        1 | 2 => {
            let specialists =
                vec![Specialist { name: text.clone(), typed: "./x".into(), scale: n as f32 / 7.0 }; n % 3];
            #[cfg(unix)]
            let path = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(&b"/m\xff"[..n % 4]).into();
            #[cfg(not(unix))]
            let path = PathBuf::from(&text);
            let (reason, scores) = (crate::engine::protocol::Reason::FollowUp, vec![(text.clone(), n as f32 / 9.0)]);
            let route = (n % 2 == 1).then(|| crate::engine::protocol::Route { reason, chosen: Vec::new(), scores });
            let author = Author { model: text.clone(), path, specialists, route };
            chat.add(Message::new(some, text, Some(Answer { author, is_edited: n % 5 == 0, ..Answer::default() })));
        }
        3 | 4 => {
            let end = chat.get(id).map_or(0, |message| message.text.len());
            let runners_up = vec![RunnerUp { text: text.repeat(n % 20), logprob: f32::NEG_INFINITY }; n % 3];
            let token = Token { bytes: end..end + text.len(), logprob: n as f32 / -7.0, runners_up };
            chat.append(id, &text, (n % 4 > 0).then_some(token));
        }
        5 => {
            let prefill =
                Prefill { prompt_tokens: n, cached_tokens: n / 2, first_token_ms: Some(12.5), prefill_tok_s: None };
            let stop = [StopReason::End, StopReason::Length, StopReason::Stop, StopReason::Cancelled][n % 4];
            let decode_tok_s = Some(n as f64 / 8.0);
            if n % 2 == 0 {
                chat.set_sight(id, super::Sight { unseen: vec![0..n, n + 2..n + 4], recalled: vec![text] });
            }
            chat.finish(
                id,
                Some(Figures { stop, context_is_full: n % 3 == 0, prefill, completion_tokens: n, decode_tok_s }),
            );
        }
        6 if chat.messages().len() > 1 => drop(chat.remove(id)),
        7 if n % 2 == 0 => chat.pin(id, n % 3 > 0),
        7 => chat.leave_out(id, n % 3 > 0),
        8 => chat.go_to(some),
        9 => chat.rename(text),
        _ => {
            let sampling = Sampling { temperature: Some(n as f32 / 7.0), top_k: Some(n), ..Sampling::default() };
            chat.set_queued(vec![text.clone(); n % 3]);
            chat.tune(Tuning {
                system: Some(text),
                sampling,
                max_tokens: Some(n),
                seed: Some(u64::MAX),
                thinking: Some(false),
                speculate: (n % 2 == 0).then(|| "ngram".into()),
            });
        }
    }
}
