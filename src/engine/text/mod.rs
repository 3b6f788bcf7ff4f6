//! Text in and out of a model: its tokenizer, chat template and end tokens.

mod chat;
mod decode;
mod fallback;
mod folder;
mod gguf;
mod loose;
mod marks;
mod pictures;
mod reasoning;
mod template;
#[cfg(test)]
mod tests;
mod tojson;
mod tokenizer;
mod vocabulary;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

pub use decode::Decoder;
use fallback::Fallback;
use reasoning::Habits;
use template::Template;
pub use tokenizer::contained;
use vocabulary::Vocabulary;

use super::format::{Source, model_name};
use super::protocol::{Prompt, Sampling, Tokenized, Window};
use super::vision::{self, Found, Placed};
use crate::error::{Result, bail};
use crate::text_file;

/// What a container says about text.
struct Parts {
    vocabulary: Vocabulary,
    template: Option<String>,
    /// `bos_token` and the like, as a template sees them.
    named_tokens: BTreeMap<&'static str, String>,
    end_tokens: Vec<u32>,
    sampling: Sampling,
}

impl Parts {
    fn new(vocabulary: Vocabulary) -> Self {
        let (named_tokens, end_tokens, sampling) = Default::default();
        Self { vocabulary, template: None, named_tokens, end_tokens, sampling }
    }
}

/// A prompt, ready for the model.
pub struct Encoded {
    text: String,
    pub tokens: Vec<u32>,
    /// Where in `tokens` the answer starts: at their end, unless it has been begun.
    pub answer_at: usize,
    /// The answer starts inside reasoning that the template has opened.
    pub opens_reasoning: bool,
    pub window: Window,
    pub pictures: Vec<Placed>,
}

pub struct Text {
    vocabulary: Vocabulary,
    template: Template,
    /// The file to blame for the template's errors.
    template_file: PathBuf,
    /// What stands in for a template that the model lacks.
    fallback: Option<&'static Fallback>,
    is_announced: AtomicBool,
    habits: Habits,
    end_tokens: Vec<u32>,
    /// The defaults in the model's own files.
    pub sampling: Sampling,
    pub vision: Option<Found>,
}

/// Whether a tokenizer is there and of a known kind, without building it.
pub fn check(source: &Source, path: &Path) -> Result<()> {
    match source {
        Source::Gguf(keys) => gguf::check_rule(keys, path),
        Source::Folder(folder) => {
            let has_one =
                [folder::TOKENIZER, "tokenizer.model", "vocab.json"].iter().any(|name| folder.path.join(name).exists());
            // With none of them, loading fails at once and says what is missing.
            if has_one { Ok(()) } else { folder::parts(folder).map(drop) }
        }
    }
}

impl Text {
    pub fn load(source: &Source, path: &Path, template_file: Option<&Path>) -> Result<Self> {
        let Parts { mut vocabulary, template, named_tokens, mut end_tokens, sampling } = match source {
            Source::Gguf(metadata) => gguf::parts(metadata, path)?,
            Source::Folder(folder) => folder::parts(folder)?,
        };
        let vision =
            vision::find(source, path).filter(|found| vocabulary.added_id(found.framing.placeholder()).is_some());
        let source = match template_file.map(|file| text_file::read(file, template::MAX_SOURCE_BYTES)) {
            Some(Ok(source)) => Some(source),
            Some(Err(error)) => bail!("Cannot read the chat template. {error}"),
            None => template.filter(|source| !source.trim().is_empty()),
        };
        let (source, fallback) = match source {
            Some(source) => (source, None),
            None => {
                let fallback = Fallback::of(&vocabulary);
                let bos = named_tokens.get("bos_token").and_then(|token| vocabulary.id(token));
                end_tokens.extend(fallback.end_token().and_then(|token| vocabulary.id(token)));
                (fallback.source(bos.is_some() && vocabulary.encode("", true)?.first().copied() == bos), Some(fallback))
            }
        };
        let marks = vocabulary.find_marks(&source);
        let template = Template::new(&source, named_tokens.into_iter().collect(), marks);
        Ok(Self {
            vision,
            vocabulary,
            habits: Habits::of(&template),
            template,
            template_file: template_file.unwrap_or(path).to_owned(),
            fallback,
            is_announced: AtomicBool::new(false),
            end_tokens,
            sampling: if sampling.problem().is_some() { Sampling::default() } else { sampling },
        })
    }

    /// `bare` leaves the default special tokens off a raw prompt. A template writes its own.
    pub fn tokenize(&self, prompt: &Prompt, bare: bool) -> Result<Tokenized> {
        let Encoded { text, tokens, .. } = self.encode(prompt, bare, &[])?;
        let tokens = self.as_transformers_has(&tokens);
        Ok(Tokenized { text, tokens, notice: matches!(prompt, Prompt::Chat(_)).then(|| self.announce()).flatten() })
    }

    /// An answer that is begun with the text of `latest_answer` gets those very tokens.
    pub fn encode(&self, prompt: &Prompt, bare: bool, latest_answer: &[u32]) -> Result<Encoded> {
        match prompt {
            Prompt::Raw(text) => {
                let tokens = self.vocabulary.encode(text, !bare)?;
                Ok(Encoded {
                    text: text.clone(),
                    answer_at: tokens.len(),
                    tokens,
                    opens_reasoning: false,
                    window: Window::default(),
                    pictures: Vec::new(),
                })
            }
            Prompt::Chat(chat) => self.encode_chat(chat, latest_answer),
        }
    }

    /// The default of the template's switch for reasoning, if it has one.
    pub fn thinking(&self) -> Option<bool> {
        self.habits.thinking
    }

    /// The tokens of `text` as a message's content.
    pub fn count(&self, text: &str) -> Result<usize> {
        Ok(self.plain_tokens(text, false)?.len())
    }

    /// The same tokens, or with the default special ones around them.
    pub fn plain_tokens(&self, text: &str, is_enclosed: bool) -> Result<Vec<u32>> {
        self.vocabulary.encode(&self.vocabulary.defuse(text), is_enclosed)
    }

    /// Says which format stands in for a missing template, the first time that it is asked.
    pub fn announce(&self) -> Option<String> {
        let format = self.fallback.filter(|_| !self.is_announced.swap(true, Ordering::Relaxed))?.name;
        let name = model_name(&self.template_file);
        Some(format!(
            "{name} has no chat template, so sconce uses {format}. Give another with --template FILE, or use --raw."
        ))
    }

    /// The text that ends the answer to `prompt`, in a format that has no token for that.
    pub fn stop(&self, prompt: &Prompt) -> Option<String> {
        self.fallback.filter(|_| matches!(prompt, Prompt::Chat(_)))?.stop().map(str::to_owned)
    }

    /// The fewest tokens that `bytes` of text can be.
    pub fn fewest_tokens(&self, bytes: usize) -> usize {
        bytes / self.vocabulary.longest_token_bytes()
    }

    /// How the two vocabularies differ, if a token means one thing here and another in `other`.
    pub fn differs_from(&self, other: &Self) -> Option<String> {
        self.vocabulary.differs_from(&other.vocabulary)
    }

    pub fn is_end(&self, token: u32) -> bool {
        self.end_tokens.contains(&token)
    }

    /// `continues` is whether the tokens go on from earlier text, so that a space before them is real.
    pub fn decoder(&self, continues: bool) -> Decoder<'_> {
        Decoder::new(&self.vocabulary, continues)
    }
}
