//! Connects the thread that keeps the chats to the app.

use std::io::Write;

use super::{Sender, send};
use crate::app::Event;
use crate::chat::export::{self, Format};
use crate::chat::protocol::Report;
use crate::chat::{Chat, Keeper};
use crate::config::Folders;
use crate::error::{Error, Result};
use crate::new_file::Place;
use crate::printable;

pub fn spawn(folders: &Folders, sender: Sender) -> Result<Keeper> {
    Keeper::spawn(folders.chats.clone(), exports(folders), move |report| {
        let event = match report {
            Report::Opened(Ok(Some(chat))) if has_its_model(&chat) => Event::OpenedWithItsModel(chat),
            report => Event::Kept(report),
        };
        send(&sender, event);
    })
}

fn exports(folders: &Folders) -> std::path::PathBuf {
    folders.state.join("exports")
}

/// Puts the chats that the store did not take in a file, or else on the screen. Adds to `cause` where they are.
pub fn rescue(chats: &[Chat], folders: &Folders, cause: &Error) -> Error {
    let places = [exports(folders), std::env::temp_dir()].map(Place::Folder);
    let rescued =
        |chat: &Chat| match places.iter().find_map(|place| export::write(chat, Some(Format::Json), place).ok()) {
            Some(path) => format!("\nThis brings it back: sconce chats import {}", path.display()),
            None => {
                let _ = writeln!(std::io::stdout(), "{}", printable::text(&Format::Markdown.text(chat)));
                "\nNo file could be written, so it is printed above.".into()
            }
        };
    Error::new(format!("{cause}{}", chats.iter().map(rescued).collect::<String>()))
}

fn has_its_model(chat: &Chat) -> bool {
    chat.branch().iter().rev().find_map(|message| message.answer.as_ref()).is_some_and(|last| last.author.path.exists())
}
