//! Texts as unit vectors: from a sentence encoder, or from a chat model's hidden states.

mod bert;
mod encoder;
mod recipe;
mod store;

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use bert::Family;
use encoder::Encoder;
use recipe::Recipe;
pub use store::Store;

use super::format::Folder;
use super::generate::Loaded;
use super::job::Job;
use super::models::Models;
use crate::error::Result;
use crate::stamp::Stamp;

/// No token of a real vocabulary changes with text that is this many tokens after it.
const LOOK_AHEAD_TOKENS: usize = 128;

/// Whether the text of a `config.json` describes an encoder of a known family.
pub fn is_encoder_config(json: &str) -> bool {
    serde_json::from_str(json).is_ok_and(|config| Family::of(&config).is_some())
}

pub fn is_encoder(path: &Path) -> bool {
    path.is_dir() && Folder::open(path).is_ok_and(|folder| Family::of(&folder.config).is_some())
}

thread_local! {
    /// The latest encoder stays loaded, for whichever model routes or recalls with it.
    static LATEST: Cell<Option<(PathBuf, Stamp, Rc<Encoder>)>> = const { Cell::new(None) };
}

pub struct Embedder<'a> {
    source: Source<'a>,
    /// Names the weights as they run. `None` while their files are too new to tell a later change by.
    pub identity: Option<u64>,
}

enum Source<'a> {
    Encoder(Rc<Encoder>),
    Model(&'a mut Loaded, Box<Recipe>),
}

impl<'a> Embedder<'a> {
    /// The encoder at `path`, or else the current model.
    pub fn open(path: Option<&Path>, models: &'a mut Models) -> Result<Self> {
        if let Some(path) = path {
            return Self::encoder(path);
        }
        let (model, path, stamp) = models.current_with_files()?;
        let recipe = if path.is_dir() { Recipe::read(&Folder::open(path)?)? } else { Recipe::default() };
        let form = xxhash_rust::xxh3::xxh3_64(model.info.format.as_bytes());
        let identity = stamp.digest().map(|files| files ^ form);
        Ok(Self { source: Source::Model(model, Box::new(recipe)), identity })
    }

    pub fn encoder(path: &Path) -> Result<Self> {
        let stamp = Stamp::of(&[path, &path.join("1_Pooling")]);
        let (path, stamp, encoder) =
            match LATEST.take().filter(|(known, then, _)| known == path && stamp.confirms(then)) {
                Some(loaded) => loaded,
                None => (path.to_owned(), stamp, Rc::new(Encoder::load(path)?)),
            };
        let identity = stamp.digest();
        LATEST.set(Some((path, stamp, encoder.clone())));
        Ok(Self { identity, source: Source::Encoder(encoder) })
    }

    pub fn is_encoder(&self) -> bool {
        matches!(self.source, Source::Encoder(_))
    }

    /// A unit vector for each text, from at most the first `most` tokens, and no more than the model takes.
    pub fn read(&mut self, texts: &[&str], most: usize, job: &Job) -> Result<Vec<Vec<f32>>> {
        match &mut self.source {
            Source::Encoder(encoder) => encoder.read(texts, most, &job.cancel),
            Source::Model(model, recipe) => model.as_the_base(job, |model| {
                let most = most.min(model.info.context).min(recipe.most_tokens.unwrap_or(usize::MAX));
                let read = |text: &&str| {
                    let text = recipe.prepare(text);
                    let mut tokens = enough(&text, most, |text| model.text.plain_tokens(text, true), Vec::len)?;
                    if tokens.is_empty() {
                        tokens = model.text.plain_tokens(" ", true)?;
                    }
                    tokens.truncate(most);
                    let states = model.final_states(&tokens, job)?;
                    recipe.pool(&states, states.len() / tokens.len().max(1), 0)
                };
                texts.iter().map(read).collect()
            }),
        }
    }
}

/// Tokenises no more of a long `text` than its first `most` tokens need.
fn enough<T>(text: &str, most: usize, encode: impl Fn(&str) -> Result<T>, count: fn(&T) -> usize) -> Result<T> {
    let wanted = most.saturating_add(LOOK_AHEAD_TOKENS);
    let mut bytes = wanted.saturating_mul(6);
    loop {
        let tokens = encode(&text[..text.floor_char_boundary(bytes)])?;
        if bytes >= text.len() || count(&tokens) >= wanted {
            return Ok(tokens);
        }
        bytes = bytes.saturating_mul(4);
    }
}
