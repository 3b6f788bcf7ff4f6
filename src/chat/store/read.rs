//! Reads chats. A value that makes no sense gives way to a default, so that the rest of its chat still opens.

use std::collections::{BTreeMap, HashSet};

use rusqlite::{Connection, Result, Row};

use super::sql::{self, Sql};
use super::trouble::{Attempt, Trouble};
use super::{odds, schema};
use crate::chat::message::misplaced;
use crate::chat::{Answer, Attachment, Author, Chat, Head, Id, Message, record};
use crate::engine::protocol::Picture;

/// The number of a chat, or of the one last used.
pub fn find(db: &Connection, id: Option<Id>) -> Attempt<Option<i64>> {
    match id {
        Some(id) => db.number("SELECT number FROM chats WHERE id = ?", [id]),
        None => db.number("SELECT number FROM chats ORDER BY turn DESC, used DESC LIMIT 1", []),
    }
}

pub fn chat(db: &Connection, chat: i64) -> Attempt<Chat> {
    let version = schema::version(db)?;
    let read = |row: &Row| {
        let tokens = odds::unpack(sql::bytes(row, 11)?).unwrap_or_default();
        Ok((row.get::<_, i64>(10)?, (bare_message(row)?, tokens)))
    };
    let sql = format!("SELECT {}, number, odds FROM messages WHERE chat = ?", message_columns(version));
    let mut numbered = BTreeMap::from_iter(db.all(&sql, [chat], read)?);
    let sql = "SELECT message, text FROM pieces WHERE message BETWEEN ? AND ? ORDER BY number";
    for (number, text) in db.all(sql, sql::numbers(chat), |row| Ok((row.get(0)?, sql::text(row, 1)?)))? {
        numbered.entry(number).and_modify(|(message, _)| message.text += &text);
    }
    let sql =
        "SELECT path, text, tokens, number, message FROM attachments WHERE message BETWEEN ? AND ? ORDER BY number";
    let read = |row: &Row| Ok((attachment(row)?, row.get::<_, i64>(3)?, row.get(4)?));
    for (file, owner, number) in db.all(sql, sql::numbers(chat), read)? {
        let sql = "SELECT file, width, height, thumbnail, is_frame, detail FROM pictures WHERE attachment = ? ORDER BY number";
        let pictures = if version < 3 { Vec::new() } else { db.all(sql, [owner], picture)? };
        numbered.entry(number).and_modify(|(message, _)| message.attachments.push(Attachment { pictures, ..file }));
    }
    let (mut messages, mut seen) = (Vec::<Message>::new(), HashSet::new());
    for (mut message, tokens) in numbered.into_values() {
        if message.parent.is_some_and(|parent| !seen.contains(&parent)) {
            message.parent = messages.last().map(|last| last.id);
        }
        if let Some(answer) = message.answer.as_mut().filter(|_| misplaced(&tokens, &message.text).is_none()) {
            answer.tokens = tokens;
        }
        seen.insert(message.id);
        messages.push(message);
    }
    Chat::from_parts(head(db, chat)?, messages).map_err(|cause| Trouble::Damaged(cause.to_string()))
}

pub fn head(db: &Connection, chat: i64) -> Attempt<Head> {
    let read = |row: &Row| {
        Ok(Head {
            id: row.get(0)?,
            title: sql::text(row, 1)?,
            created: sql::time(row, 2)?,
            leaf: row.get(3)?,
            tuning: sql::json(row, 4)?.and_then(|tuning| record::Tuning::checked(tuning).ok()).unwrap_or_default(),
            queued: sql::json(row, 5)?.unwrap_or_default(),
        })
    };
    db.first("SELECT id, title, created, leaf, tuning, queued FROM chats WHERE number = ?", [chat], read)?
        .ok_or_else(lost)
}

/// Without its attachments and tokens, which can be large.
pub fn message(db: &Connection, number: i64) -> Attempt<Message> {
    let sql = format!("SELECT {} FROM messages WHERE number = ?", message_columns(schema::version(db)?));
    let mut message = db.first(&sql, [number], bare_message)?.ok_or_else(lost)?;
    let pieces = "SELECT text FROM pieces WHERE message = ? ORDER BY number";
    message.text.extend(db.all(pieces, [number], |row| sql::text(row, 0))?);
    Ok(message)
}

/// Only a write brings a database up to date.
fn message_columns(version: usize) -> String {
    let later = if version < 2 { "0, NULL" } else { "is_pinned, sight" };
    format!("id, parent, created, text, is_left_out, author, figures, is_edited, {later}")
}

/// From a row that starts with the [`message_columns`].
fn bare_message(row: &Row) -> Result<Message> {
    let figures = sql::json(row, 6)?.and_then(|figures| record::Figures::checked(figures).ok());
    let (is_edited, sight) = (row.get(7)?, sql::json(row, 9)?.map(record::Sight::read).unwrap_or_default());
    Ok(Message {
        id: row.get(0)?,
        parent: row.get(1)?,
        created: sql::time(row, 2)?,
        text: sql::text(row, 3)?,
        attachments: Vec::new(),
        is_left_out: row.get(4)?,
        is_pinned: row.get(8)?,
        answer: author(row, 5)?.map(|author| Answer { author, is_edited, figures, tokens: Vec::new(), sight }),
    })
}

pub fn author(row: &Row, column: usize) -> Result<Option<Author>> {
    let author = sql::json(row, column)?.map(record::Author::read);
    Ok((!sql::bytes(row, column)?.is_empty()).then(|| author.unwrap_or_default()))
}

/// The messages that have pieces, whose words the index lacks.
pub fn growing(db: &Connection) -> Attempt<Vec<i64>> {
    // CROSS keeps SQLite from going through all the messages.
    let sql = "SELECT DISTINCT message FROM pieces CROSS JOIN messages ON messages.number = message";
    db.all(sql, [], |row| row.get(0))
}

/// All of a message that a search looks at. The tags of its reasoning are no words of it.
pub fn searched(db: &Connection, number: i64, message: &Message) -> Attempt<String> {
    let names = "SELECT path FROM attachments WHERE message = ? ORDER BY number";
    let names = db.all(names, [number], |row| sql::text(row, 0))?.join(" ");
    Ok([message.body(), &names, &message.text[message.parts().reasoning.unwrap_or_default()]].join(" "))
}

fn attachment(row: &Row) -> Result<Attachment> {
    let tokens = row.get::<_, Option<u32>>(2).unwrap_or_default().map(|tokens| tokens as usize);
    Ok(Attachment { pictures: Vec::new(), path: sql::text(row, 0)?, text: sql::text(row, 1)?, tokens })
}

fn picture(row: &Row) -> Result<Picture> {
    let size = [1, 2].map(|column| row.get(column).unwrap_or(1));
    let mut picture = Picture::stored(sql::bytes(row, 0)?.into(), size, sql::bytes(row, 3)?.into());
    picture.is_frame = row.get(4)?;
    picture.detail = row.get::<_, String>(5).ok().and_then(|name| clap::ValueEnum::from_str(&name, true).ok());
    Ok(picture)
}

fn lost() -> Trouble {
    Trouble::Damaged("an index names a row that is not there".into())
}
