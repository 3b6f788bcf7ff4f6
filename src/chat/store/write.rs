//! Writes chats and their changes, inside a transaction, and keeps the index in step.

use rusqlite::{Connection, params};

use super::sql::{self, Sql, numbers};
use super::trouble::Attempt;
use super::{odds, read, words};
use crate::chat::message::now;
use crate::chat::record::{self, json};
use crate::chat::{Answer, Change, Chat, Head, Id, Message};
use crate::engine::protocol::Picture;

/// Of a deleted chat's terms. For more, writing the index anew is quicker than erasing each from it.
const MOST_ERASED_BYTES: i64 = 20_000;
/// The screen waits while a sent message is indexed, and a long one may be refused and have to be erased again. So a
/// longer one is kept as a piece until its answer ends, and only this much of the queue is indexed.
const MOST_INDEXED_AT_ONCE_BYTES: usize = 16 << 10;

/// Adds to what is stored, and takes nothing from it.
pub fn save(db: &Connection, whole: &Chat) -> Attempt {
    let Head { id, title, created, leaf, tuning, queued } = whole.head();
    let sql = "INSERT INTO chats (id, created, used, turn, leaf, title, tuning, queued) VALUES (?, ?, 0, 0, ?, ?, ?, ?)
               ON CONFLICT (id) DO UPDATE SET leaf = excluded.leaf, title = iif(title = '', excluded.title, title),
                   tuning = excluded.tuning, queued = excluded.queued";
    db.run(sql, params![id, created.as_millisecond(), leaf, title, json(&record::Tuning::of(tuning)), json(queued)])?;
    let Some(chat) = read::find(db, Some(*id))? else { return Ok(()) };
    index_head(db, chat)?;
    let unwritten = leaf.and_then(|leaf| whole.get(leaf)).filter(|last| last.text.is_empty());
    for message in whole.messages() {
        match find(db, chat, message.id)? {
            Some(number) => catch_up(db, number, message)?,
            None if unwritten.is_some_and(|answer| answer.parent == Some(message.id)) => ask(db, chat, message)?,
            None => add(db, chat, message)?,
        }
    }
    mark_used(db, chat)
}

/// False if the chat, or a message that a change needs, is not stored. The changes before that one stand.
pub fn change(db: &Connection, id: Id, changes: &[Change]) -> Attempt<bool> {
    let Some(chat) = read::find(db, Some(id))? else { return Ok(false) };
    for change in changes {
        if !apply(db, chat, change)? {
            return Ok(false);
        }
    }
    let empty = "SELECT 1 FROM chats WHERE number = ?1 AND queued = '[]'
                 AND NOT EXISTS (SELECT 1 FROM messages WHERE chat = ?1)";
    if db.number(empty, [chat])?.is_some() {
        delete(db, chat)?;
    } else if changes.iter().any(|change| !matches!(change, Change::Title(_))) {
        mark_used(db, chat)?;
    }
    Ok(true)
}

pub fn delete(db: &Connection, chat: i64) -> Attempt {
    let bytes = db.number("SELECT sum(octet_length(terms)) FROM search WHERE rowid BETWEEN ? AND ?", numbers(chat))?;
    let merges = bytes > Some(MOST_ERASED_BYTES);
    let erase_in_place = |is_on: bool| db.run("INSERT INTO search (search, rank) VALUES ('secure-delete', ?)", [is_on]);
    if merges {
        erase_in_place(false)?;
    }
    db.run("DELETE FROM search WHERE rowid BETWEEN ? AND ?", numbers(chat))?;
    if merges {
        db.run("INSERT INTO search (search) VALUES ('optimize')", [])?;
        erase_in_place(true)?;
    }
    db.run("DELETE FROM chats WHERE number = ?", [chat])
}

/// Puts a message's pieces into its text, and its words into the index.
pub fn gather(db: &Connection, number: i64) -> Attempt {
    let message = read::message(db, number)?;
    db.run("UPDATE messages SET text = ? WHERE number = ?", params![message.text, number])?;
    db.run("DELETE FROM pieces WHERE message = ?", [number])?;
    index(db, number, &read::searched(db, number, &message)?)
}

fn apply(db: &Connection, chat: i64, change: &Change) -> Attempt<bool> {
    let with = |id: Id, work: &dyn Fn(i64) -> Attempt| Ok(find(db, chat, id)?.map(work).transpose()?.is_some());
    let after = |id: Option<Id>, work: &dyn Fn() -> Attempt| match id {
        Some(id) => with(id, &|_| work()),
        None => work().map(|()| true),
    };
    match change {
        Change::Add(message) if find(db, chat, message.id)?.is_some() => {}
        Change::Add(message) if message.answer.is_none() => return after(message.parent, &|| ask(db, chat, message)),
        Change::Add(message) => return after(message.parent, &|| add(db, chat, message)),
        Change::Append { message, text } => return with(*message, &|number| append(db, number, text)),
        Change::Finish { message, answer } => {
            let [first, last] = numbers(chat);
            let mut growing = read::growing(db)?.into_iter().filter(|number| (first..=last).contains(number));
            growing.try_for_each(|number| gather(db, number))?;
            return with(*message, &|number| finish(db, number, answer));
        }
        Change::LeaveOut(id, is_left_out) => {
            let sql = "UPDATE messages SET is_left_out = ? WHERE number = ?";
            return with(*id, &|number| db.run(sql, params![is_left_out, number]));
        }
        Change::Pin(id, is_pinned) => {
            let sql = "UPDATE messages SET is_pinned = ? WHERE number = ?";
            return with(*id, &|number| db.run(sql, params![is_pinned, number]));
        }
        Change::Leaf(leaf) => {
            return after(*leaf, &|| db.run("UPDATE chats SET leaf = ? WHERE number = ?", params![leaf, chat]));
        }
        Change::Remove(id) => {
            let followed = db.number("SELECT 1 FROM messages WHERE chat = ? AND parent = ?", params![chat, id])?;
            if let (Some(number), None) = (find(db, chat, *id)?, followed) {
                db.run("DELETE FROM messages WHERE number = ?", [number])?;
                index(db, number, "")?;
            }
        }
        Change::Tuning(tuning) => {
            db.run("UPDATE chats SET tuning = ? WHERE number = ?", params![json(&record::Tuning::of(tuning)), chat])?;
        }
        Change::Title(title) => {
            db.run("UPDATE chats SET title = ? WHERE number = ?", params![title, chat])?;
            index_head(db, chat)?;
        }
        Change::Queued(queued) => {
            db.run("UPDATE chats SET queued = ? WHERE number = ?", params![json(queued), chat])?;
            index_head(db, chat)?;
        }
    }
    Ok(true)
}

fn find(db: &Connection, chat: i64, id: Id) -> Attempt<Option<i64>> {
    db.number("SELECT number FROM messages WHERE chat = ? AND id = ?", params![chat, id])
}

fn add(db: &Connection, chat: i64, message: &Message) -> Attempt {
    let Message { id, parent, created, text, attachments, is_left_out, is_pinned, answer } = message;
    let last = db.number("SELECT max(number) FROM messages WHERE number BETWEEN ? AND ?", numbers(chat))?;
    let number = last.unwrap_or(numbers(chat)[0]).saturating_add(1);
    let sql = "INSERT INTO messages (number, chat, id, parent, created, is_left_out, is_pinned, is_edited, text)
               VALUES (?, ?, ?, ?, ?, ?, ?, 0, ?)";
    db.run(sql, params![number, chat, id, parent, created.as_millisecond(), is_left_out, is_pinned, text])?;
    for attachment in attachments {
        let tokens = attachment.tokens.and_then(|tokens| i64::try_from(tokens).ok());
        let sql = "INSERT INTO attachments (message, path, tokens, text) VALUES (?, ?, ?, ?)";
        db.run(sql, params![number, attachment.path, tokens, attachment.text])?;
        let owner = db.last_insert_rowid();
        for Picture { bytes, size: [width, height], thumbnail, is_frame, detail, .. } in &attachment.pictures {
            let sql = "INSERT INTO pictures (attachment, width, height, is_frame, detail, thumbnail, file) VALUES (?, ?, ?, ?, ?, ?, ?)";
            let detail = detail.map(|detail| detail.to_string());
            db.run(sql, params![owner, width, height, is_frame, detail, &thumbnail[..], &bytes[..]])?;
        }
    }
    answer.iter().try_for_each(|answer| finish(db, number, answer))?;
    index(db, number, &read::searched(db, number, message)?)
}

/// Adds a message that has yet to be answered.
fn ask(db: &Connection, chat: i64, message: &Message) -> Attempt {
    if message.text.len() <= MOST_INDEXED_AT_ONCE_BYTES {
        return add(db, chat, message);
    }
    add(db, chat, &Message { text: String::new(), ..message.clone() })?;
    find(db, chat, message.id)?.map_or(Ok(()), |number| append(db, number, &message.text))
}

fn append(db: &Connection, number: i64, text: &str) -> Attempt {
    db.run("INSERT INTO pieces (message, text) VALUES (?, ?)", params![number, text])
}

fn finish(db: &Connection, number: i64, answer: &Answer) -> Attempt {
    let author = json(&record::Author::of(&answer.author));
    let figures = answer.figures.map(|figures| json(&record::Figures::of(figures)));
    let sight = record::Sight::of(&answer.sight).map(|sight| json(&sight));
    let sql = "UPDATE messages SET author = ?, is_edited = ?, figures = ?, odds = ?, sight = ? WHERE number = ?";
    db.run(sql, params![author, answer.is_edited, figures, odds::pack(&answer.tokens), sight, number])
}

/// A text only grows, so of two versions of a message the longer is the later.
fn catch_up(db: &Connection, number: i64, message: &Message) -> Attempt {
    let stored = read::message(db, number)?;
    let Some(gained) = message.text.strip_prefix(&stored.text) else { return Ok(()) };
    if !gained.is_empty() {
        append(db, number, gained)?;
        gather(db, number)?;
    }
    let later = message.answer.as_ref().filter(|answer| !gained.is_empty() || answer.figures.is_some());
    later.map_or(Ok(()), |answer| finish(db, number, answer))
}

fn mark_used(db: &Connection, chat: i64) -> Attempt {
    let turn = db.number("SELECT max(turn) FROM chats", [])?.unwrap_or(0).saturating_add(1);
    db.run("UPDATE chats SET used = ?, turn = ? WHERE number = ?", [now().as_millisecond(), turn, chat])
}

fn index_head(db: &Connection, chat: i64) -> Attempt {
    let Head { title, queued, .. } = read::head(db, chat)?;
    let text = format!("{title} {}", queued.join(" "));
    index(db, numbers(chat)[0], &text[..text.floor_char_boundary(MOST_INDEXED_AT_ONCE_BYTES)])
}

fn index(db: &Connection, number: i64, text: &str) -> Attempt {
    let terms = words::terms(text);
    let old = db.first("SELECT terms FROM search WHERE rowid = ?", [number], |row| sql::text(row, 0))?;
    if old.unwrap_or_default() == terms {
        Ok(())
    } else if terms.is_empty() {
        db.run("DELETE FROM search WHERE rowid = ?", [number])
    } else {
        db.run("REPLACE INTO search (rowid, terms) VALUES (?, ?)", params![number, terms])
    }
}
