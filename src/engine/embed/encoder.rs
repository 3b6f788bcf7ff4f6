//! A sentence encoder: its tokenizer, its layers and its pooling.

use std::path::Path;

use tokenizers::{Encoding, PostProcessor, Tokenizer, TruncationDirection};

use super::bert::{Bert, Family};
use super::enough;
use super::recipe::Recipe;
use crate::aside::Aside;
use crate::engine::format::{Checkpoint, Folder, Source};
use crate::engine::job::Cancel;
use crate::engine::text::contained;
use crate::error::{Error, InFile, Result};

/// Short texts share a pass up to this many tokens, padding included.
const PASS_TOKENS: usize = 256;

pub struct Encoder {
    tokenizer: Tokenizer,
    bert: Bert,
    recipe: Recipe,
    /// With the special ones.
    most_tokens: usize,
}

impl Encoder {
    pub fn load(path: &Path) -> Result<Self> {
        let no_encoder = || format!("is not a sentence encoder. Those that run are folders of {}.", Family::NAMES);
        let folder = path.is_dir().then(|| Folder::open(path)).ok_or_else(no_encoder).in_file(path)??;
        let family = Family::of(&folder.config).ok_or_else(no_encoder).in_file(path)?;
        let (json, file) = (folder.bytes("tokenizer.json")?, path.join("tokenizer.json"));
        let json = json.ok_or("has no tokenizer.json, which an encoder needs.").in_file(path)?;
        let tokenizer = Aside::start(move || contained(|| Tokenizer::from_bytes(json)).in_file(&file))?;

        let (recipe, config) = (Recipe::read(&folder)?, folder.config.clone());
        let stated = folder.json("tokenizer_config.json")?["model_max_length"].as_u64().map(|most| most as usize);
        let (checkpoint, ()) = Checkpoint::of(path, Source::Folder(folder), |_| Ok(()))?;
        let bert = Bert::new(family, &config, checkpoint.tensors).in_file(path)?;
        let mut tokenizer = tokenizer.wait(|| false)?;
        tokenizer.with_padding(None).with_truncation(None).map_err(failed)?;
        let most_tokens = recipe.most_tokens.or(stated).unwrap_or(usize::MAX).min(bert.most_tokens());
        Ok(Self { tokenizer, bert, recipe, most_tokens })
    }

    pub fn read(&self, texts: &[&str], most: usize, cancel: &Cancel) -> Result<Vec<Vec<f32>>> {
        let encode = |text: &str| self.encode(&self.recipe.prepare(text), most.min(self.most_tokens));
        // All of the prompt but its closing token.
        let skipped = match self.recipe.skips_the_prompt && !self.recipe.prompt.is_empty() {
            true => encode("")?.len() - 1,
            false => 0,
        };
        let encoded = texts.iter().map(|text| cancel.check().and_then(|()| encode(text)));
        let mut waiting: Vec<_> = encoded.collect::<Result<Vec<_>>>()?.into_iter().enumerate().collect();
        waiting.sort_by_key(|(_, encoding)| encoding.len());
        let (width, mut readings) = (self.bert.width(), Vec::new());
        while let Some((_, longest)) = waiting.last() {
            cancel.check()?;
            let pass = waiting.split_off(waiting.len().saturating_sub((PASS_TOKENS / longest.len()).max(1)));
            let states = self.bert.states(&pass.iter().map(|(_, encoding)| encoding.get_ids()).collect::<Vec<_>>())?;
            for ((index, _), states) in pass.iter().zip(states) {
                readings.push((*index, self.recipe.pool(&states, width, skipped)?));
            }
        }
        readings.sort_by_key(|&(index, _)| index);
        Ok(readings.into_iter().map(|(_, reading)| reading).collect())
    }

    /// From 1 to `most` tokens. A longer text loses its end, and keeps the closing token.
    fn encode(&self, text: &str, most: usize) -> Result<Encoding> {
        let specials = self.tokenizer.get_post_processor().map_or(0, |processor| processor.added_tokens(false));
        let encode = |text: &str| contained(|| self.tokenizer.encode_fast(text, false)).map_err(failed);
        let mut encoding = enough(text, most, encode, Encoding::len)?;
        encoding.truncate(most.saturating_sub(specials), 0, TruncationDirection::Right);
        encoding.take_overflowing();
        let encoding = contained(|| self.tokenizer.post_process(encoding, None, true)).map_err(failed)?;
        if (1..=most).contains(&encoding.len()) { Ok(encoding) } else { Err(failed("it gives no usable tokens")) }
    }
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new(format!("The encoder's tokenizer failed: {cause}."))
}
