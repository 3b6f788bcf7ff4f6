//! Writes a conversation's pictures into its prompt.

use super::Text;
use crate::engine::kv::is_picture;
use crate::engine::protocol::{Conversation, Detail, Picture};
use crate::engine::vision::{Framing, Placed};
use crate::error::{InFile, Result};

impl Text {
    pub(super) fn framing(&self) -> Option<&Framing> {
        self.vision.as_ref().map(|found| &found.framing)
    }

    /// `None` if the model cannot see.
    pub fn picture_tokens(&self, picture: &Picture, detail: Detail) -> Option<usize> {
        let framing = self.framing()?;
        let detail = framing.detail(picture, detail);
        let rows = framing.rows() - usize::from(framing.placeholder() == framing.row_token());
        let around = self.vocabulary.encode(&framing.text(picture, detail), false).ok()?.len();
        Some(around + rows * framing.tile_count(picture, detail))
    }

    /// `tokens`, with the model's one token for each row of a picture.
    pub fn as_transformers_has(&self, tokens: &[u32]) -> Vec<u32> {
        let row = self.framing().and_then(|framing| self.vocabulary.id(framing.row_token())).unwrap_or(0);
        tokens.iter().map(|&token| if is_picture(token) { row } else { token }).collect()
    }

    /// The tokens of a rendered `prompt`, which has a placeholder for each of the conversation's pictures.
    pub(super) fn encode_with_pictures(&self, prompt: &str, chat: &Conversation) -> Result<(Vec<u32>, Vec<Placed>)> {
        let pictures: Vec<_> = chat.messages.iter().flat_map(|message| &message.pictures).collect();
        let Some(framing) = self.framing().filter(|_| !pictures.is_empty()) else {
            return Ok((self.vocabulary.encode(prompt, false)?, Vec::new()));
        };
        let misplaced = || Err("the chat template does not write each picture once.").in_file(&self.template_file);
        let pieces: Vec<_> = prompt.split(framing.placeholder()).collect();
        if pieces.len() != pictures.len() + 1 {
            return misplaced();
        }
        let (mut text, mut placed) = (pieces[0].to_owned(), Vec::new());
        for (picture, after) in pictures.into_iter().zip(&pieces[1..]) {
            let detail = framing.detail(picture, chat.detail);
            text.extend([&framing.text(picture, detail), *after]);
            placed.push(Placed {
                picture: picture.clone(),
                detail,
                starts: vec![0; framing.tile_count(picture, detail)],
            });
        }
        let (plain, marker) = (self.vocabulary.encode(&text, false)?, self.vocabulary.id(framing.placeholder()));
        let (mut between, mut tokens) = (plain.split_inclusive(|&token| Some(token) == marker), Vec::new());
        for placed in &mut placed {
            for tile in 0..placed.starts.len() {
                let Some(before) = between.next().filter(|part| part.last().copied() == marker) else {
                    return misplaced();
                };
                tokens.extend(&before[..before.len() - usize::from(framing.placeholder() == framing.row_token())]);
                placed.starts[tile] = tokens.len();
                tokens.extend((0..framing.rows()).map(|row| framing.token(placed.key(tile), row)));
            }
        }
        tokens.extend(between.flatten());
        Ok((tokens, placed))
    }
}
