//! What a batch's conversations remember past the context, and how that is told.

use std::path::PathBuf;

use super::setup::Setup;
use super::{locate, output};
use crate::app::figures;
use crate::engine::protocol::{Conversation, Recalled, Window};
use crate::error::{Error, Result};
use crate::library::{self, Found};

/// Text has fewer bytes to a token, so a conversation that is longer than this is about to fill the context.
const BYTES_PER_TOKEN: usize = 3;

/// Keeps the encoder that it has found from one request to the next.
#[derive(Default)]
pub struct Recalling(Option<Option<PathBuf>>);

impl Recalling {
    /// The encoder is downloaded only for a conversation that needs it.
    pub fn equip(&mut self, chat: &mut Conversation, context: usize, setup: &Setup) -> Result<()> {
        let bytes = chat.bytes(|message| &message.content);
        if self.0.is_none() && chat.memory.recall > 0 && chat.messages.len() > 2 && 2 * bytes > context {
            let found = library::find_encoder(setup.encoder(), &setup.folders).and_then(|found| match found {
                None => Ok(Some(None)),
                Some(Found::Local(path)) => Ok(Some(Some(path))),
                Some(Found::Remote(_)) if bytes < BYTES_PER_TOKEN * context => Ok(None),
                Some(Found::Remote(repo)) => {
                    locate::announce_and_download(library::download_encoder, &repo, setup).map(|path| Some(Some(path)))
                }
            });
            self.0 = match found {
                Err(Error::Message(cause)) => {
                    output::note(&format!(
                        "{cause}\nWith no encoder, older messages are recalled by their words alone."
                    ));
                    Some(None)
                }
                found => found?,
            };
        }
        chat.memory.encoder = self.0.clone().flatten();
        Ok(())
    }
}

/// `window`, for a request that has `shift` messages before those that the user gave.
pub fn as_given(window: &Window, shift: usize) -> Window {
    let recalled = window.recalled.iter().map(|one| Recalled { message: one.message - shift, ..one.clone() });
    Window { left_out: window.left_out.iter().map(|index| index - shift).collect(), recalled: recalled.collect() }
}

/// Messages count from 1.
pub fn notices(window: &Window) -> Vec<String> {
    let runs =
        window.left_out.chunk_by(|a, b| a + 1 == *b).map(|run| match [run[0], run[run.len() - 1]].map(|at| at + 1) {
            [first, last] if first == last => first.to_string(),
            [first, last] => format!("{first} to {last}"),
        });
    let left = format!("{} ({}).", figures::no_longer_fit(window.left_out.len()), runs.collect::<Vec<_>>().join(", "));
    let recalled = window.recalled.iter().map(|one| format!("Recalled from message {}: {}", one.message + 1, one.text));
    [left].into_iter().chain(recalled).collect()
}
