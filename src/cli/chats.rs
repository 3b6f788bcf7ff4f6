//! `sconce chats`: the saved chats, for scripts.

use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;
use serde_json::json;

use super::failure::Outcome;
use super::table::{self, Align, Row};
use super::{input, output};
use crate::chat::export::{self, Format};
use crate::chat::protocol::Summary;
use crate::chat::{Chat, Id, Store};
use crate::config::{Folders, expand_home};
use crate::error::{InFile, Result};
use crate::new_file::Place;

const EXAMPLES: &str = "\
Examples:
  sconce chats                              list them, the latest first
  sconce chats borrow checker               those with these words
  sconce chats export last > chat.md
  sconce chats export last -o chat.json
  sconce chats import chat.json";

const TITLE_CHARS: usize = 60;

/// List, search, export, import and delete saved chats
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, disable_help_subcommand = true)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    search: Search,
}

#[derive(clap::Args)]
struct Search {
    /// List only the chats that have all of these; the last may be the start of a word
    words: Vec<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the chats, the most recently used first
    List(Search),
    /// Print a chat, or write it to a new file
    Export {
        /// A chat's id, or `last`
        #[arg(value_name = "ID", value_parser = which)]
        chat: Which,
        /// The branch in use as Markdown, or the whole chat as JSON [default: by the file's extension, else md]
        #[arg(long, ignore_case = true)]
        format: Option<Format>,
        /// A new file, or a folder [default: stdout]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Save JSON exports as new chats, and print their ids
    Import {
        /// `-` is stdin
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Delete a chat for good
    Delete {
        /// A chat's id
        id: i64,
    },
}

/// `None` is the chat that was last used.
#[derive(Clone)]
struct Which(Option<Id>);

fn which(text: &str) -> Result<Which, &'static str> {
    if text.eq_ignore_ascii_case("last") {
        return Ok(Which(None));
    }
    text.parse().map(|id| Which(Some(Id(id)))).map_err(|_| "it must be `last`, or an id from `sconce chats`.")
}

pub fn start(args: Args, json: bool) -> Outcome {
    let folders = Folders::from_environment()?;
    let mut store = Store::new(folders.chats);
    match args.action.unwrap_or(Action::List(args.search)) {
        Action::List(Search { words }) => {
            list(&store.search(&words.join(" "), usize::MAX)?.chats, !words.is_empty(), json)
        }
        Action::Export { chat, format, output } => export(&store.get(chat.0)?, format, output.as_deref(), json),
        Action::Import { files } => import(&mut store, &files, json),
        Action::Delete { id } => {
            let chat = store.delete(Id(id))?;
            crate::engine::forget_saved(&folders.cache, &Id(id).cache_name());
            if json {
                return name(&chat);
            }
            output::note(&format!("Deleted \"{}\".", table::one_line(&chat.head().title)));
            Ok(())
        }
    }
}

fn list(chats: &[Summary], is_search: bool, json: bool) -> Outcome {
    if json {
        let chat = |Summary { id, title, used, messages, model, excerpt, .. }: &_| json!({"id": id.0, "title": title, "used": used, "messages": messages, "model": model, "excerpt": excerpt});
        return output::json(&json!({"chats": chats.iter().map(chat).collect::<Vec<_>>()}));
    }
    if chats.is_empty() {
        output::note(if is_search { "No chat has these words." } else { "No chat has been saved yet." });
        return Ok(());
    }
    let zone = TimeZone::system();
    let row = |chat: &Summary| Row {
        cells: [
            chat.id.0.to_string(),
            chat.used.to_zoned_datetime(zone.clone()).strftime("%Y-%m-%d %H:%M").to_string(),
            chat.messages.to_string(),
            chat.model.clone().unwrap_or_default(),
            output::shorten(&chat.title, TITLE_CHARS),
        ],
        remark: (!chat.marks.is_empty()).then(|| chat.excerpt.clone()),
    };
    let (left, right) = (Align::Left, Align::Right);
    let columns = [("ID", right), ("USED", left), ("MESSAGES", right), ("MODEL", left), ("TITLE", left)];
    output::text(&table::draw_within(output::columns(), columns, chats.iter().map(row)))
}

fn export(chat: &Chat, format: Option<Format>, to: Option<&Path>, json: bool) -> Outcome {
    let Some(to) = to.filter(|&to| to != "-") else {
        return output::text(&format.unwrap_or(if json { Format::Json } else { Format::Markdown }).text(chat));
    };
    let path = export::write(chat, format, &Place::typed(to))?.display().to_string();
    if json { output::json(&json!({"path": path})) } else { output::text(&format!("{path}\n")) }
}

/// All are read before any is saved, so that running it again after a mistake makes no chat twice.
fn import(store: &mut Store, files: &[PathBuf], json: bool) -> Outcome {
    let read = |file: &PathBuf| match file.to_str() {
        Some("-") => export::parse(&input::text()?).in_file(Path::new("stdin")),
        _ => export::read(&expand_home(file)),
    };
    let chats = files.iter().map(read).collect::<Result<Vec<_>>>()?;
    // A closed stdout ends the printing, not the saving.
    let mut printed = Ok(());
    for chat in &chats {
        store.save(chat)?;
        printed =
            printed.and_then(|()| if json { name(chat) } else { output::text(&format!("{}\n", chat.head().id.0)) });
    }
    printed
}

fn name(chat: &Chat) -> Outcome {
    output::json(&json!({"id": chat.head().id.0, "title": chat.head().title}))
}
