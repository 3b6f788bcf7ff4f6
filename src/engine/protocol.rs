//! Commands in, events out: all that the rest of the program knows of the engine.
//!
//! Commands run one at a time, in order. Each but `Cancel`, `ReadAhead`, `Foresee` and `TimeLayers` ends in exactly one event
//! for which [`Event::is_last`] holds. Several models may be loaded, and work goes to the current one.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use super::attending::*;
pub use super::comparisons::*;
pub use super::devices::*;
pub use super::figures::*;
pub use super::picture::{Detail, Picture};
pub use super::remembering::*;
pub use super::routes::*;
pub use super::serving::*;

/// A model's reasoning stands between these, at the start of its answer.
pub const THINK_START: &str = "<think>";
pub const THINK_END: &str = "</think>";

/// What an engine is asked to do.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Command {
    /// Makes a model the current one, with no specialist, and ends in `Loaded`. That is immediate if it is still
    /// loaded and its files are unchanged. If it fails or is cancelled, the current model stays, with its specialists,
    /// unless it had to give up its VRAM first. Then `Resident` no longer lists it, and there is no current model.
    Load(LoadOptions),
    /// Ends in `Unloaded`. After the current model has gone, there is none.
    Unload(PathBuf),
    /// Sets the current model's specialists, in order, from their files as they are now. Ends in `Adapted`.
    /// If it fails or is cancelled, the active ones stay.
    Adapt(Vec<Adapter>),
    /// Ends in `Done`, also when it is cancelled.
    Generate(Request),
    /// Answers in [`COLUMNS`] at once, and ends in `Compared`, also when it is cancelled once they have begun. The
    /// current model and its specialists stay.
    Compare(Vec<Column>),
    /// Scores the answer that the conversation has begun with, with these specialists and with none. Ends in `Contrasted`.
    Contrast(Conversation, Vec<Adapter>),
    /// With the encoder at that path, or else the current model's hidden states. Ends in `Embedded`.
    Embed(Option<PathBuf>, Vec<String>),
    /// Ends in `Routed`, and switches to nothing.
    Route(Routing),
    /// Ends in `Scored`.
    Score(Prompt),
    /// Ends in `Measured`.
    Measure(Trial),
    /// Empties the current model's KV cache, and gives its memory back. Ends in `Cleared`.
    ClearCache,
    /// Computes a prompt that is likely to be asked for. Any later command takes its place, and it reports
    /// only `Foreseen`, its passes, the cache and memory.
    ReadAhead(Prompt),
    /// A `ReadAhead` that stops after `Foreseen`, and computes nothing.
    Foresee(Prompt),
    /// Whether a pass on a GPU waits after each part to time it, which slows it. Takes effect at once, also in an answer.
    TimeLayers(bool),
    /// Stops every command sent before it, running or waiting.
    Cancel,
}

/// What an engine reports.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    #[non_exhaustive]
    Progress {
        stage: Stage,
        done: u64,
        total: u64,
    },
    /// One sampled token. The `text`s of an answer add up to [`Answer::text`].
    #[non_exhaustive]
    Token {
        /// A server may leave out this and the log-probability, and may send several tokens as one.
        id: Option<u32>,
        text: String,
        logprob: Option<f32>,
        /// Likeliest first, without the sampled token and without those under 0.1%.
        runners_up: Vec<RunnerUp>,
    },
    /// Before the first token: the template has opened the reasoning itself, so the answer starts inside it and has no
    /// [`THINK_START`]. Not sent for an answer that was [begun](Conversation::begun).
    Reasoning,
    /// Older turns are left out of the prompt. It comes again if more must leave for the answer to go on.
    Window(Window),
    /// The messages that the prompt of a read-ahead leaves out, or why it would be refused.
    Foreseen(Result<Vec<usize>, String>),
    /// The prompt has been read; tokens follow.
    Prefilled(Prefill),
    /// One pass of reading ahead has ended.
    #[non_exhaustive]
    ReadAhead {
        tokens: usize,
        time: Duration,
    },
    /// The KV cache has changed.
    Cache(CacheUsage),
    /// Its pages have changed, or the current model has.
    Pages(PageMap),
    /// The decoding steps since the last of these: about ten times a second, and before `Done`.
    Profile(Profile),
    /// The models in memory have changed. The most recently used is first.
    Resident(Vec<Resident>),
    /// From the current model's server, every few seconds and between any other events.
    Server(ServerFigures),
    Notice(String),
    /// VRAM ran out, and the current model now has fewer layers on the GPU and an empty cache. The command goes on.
    /// If the model could not be loaded again, the command fails instead, and `Resident` no longer lists it.
    Moved(ModelInfo),
    Loaded(ModelInfo),
    Unloaded(Unloaded),
    #[non_exhaustive]
    Adapted {
        /// The memory that the active specialists take.
        bytes: u64,
    },
    #[non_exhaustive]
    Cleared {
        /// As in [`Unloaded`].
        freed_bytes: Option<u64>,
        freed_vram_bytes: Option<u64>,
    },
    Done(Answer),
    /// What one answer of a comparison would give alone, from `Loaded` with its model to `Done` or `Failed`.
    Column(usize, Box<Event>),
    Compared,
    Contrasted(Vec<Contrast>),
    /// Unit vectors.
    Embedded(Vec<Vec<f32>>),
    Routed(Route),
    Scored(Score),
    Measured(Speed),
    Cancelled,
    Failed(String),
}

impl Event {
    /// Whether it ends its command.
    pub fn is_last(&self) -> bool {
        use Event::*;
        matches!(
            self,
            Loaded(_)
                | Unloaded(_)
                | Adapted { .. }
                | Cleared { .. }
                | Done(_)
                | Compared
                | Contrasted(_)
                | Embedded(_)
                | Routed(_)
                | Scored(_)
                | Measured(_)
                | Cancelled
                | Failed(_)
        )
    }
}

/// What a `Progress` event counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Counted in bytes.
    Quantising,
    /// Counted in bytes.
    Loading,
    /// Counted in the tokens that are not cached.
    Reading,
    /// Counted in the texts that are new to the router, or to recall.
    Embedding,
    /// Counted in the vision tower's layers, for all the tiles that are new.
    Looking,
}

/// A model, and how to run it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LoadOptions {
    /// A GGUF file, a Hugging Face folder, or a [`Served`] model.
    pub path: PathBuf,
    pub device: Device,
    /// The most layers to put on the GPU. `None` is as many as fit.
    pub gpu_layers: Option<usize>,
    /// For all loaded models together. `None` is whatever is free.
    pub vram_budget_bytes: Option<u64>,
    /// `None` is one for each physical core.
    pub threads: Option<usize>,
    /// `None` is the length the model was trained for, or what the KV budget holds if that is less.
    pub context: Option<usize>,
    pub quantize: Quantize,
    pub kv: KvType,
    pub(crate) attending: Attending,
    /// `None` is room for two full contexts, within a quarter of the machine's memory.
    pub kv_budget_bytes: Option<u64>,
    /// For all loaded models together, with their specialists and KV caches. `None` is half the machine's memory.
    pub memory_budget_bytes: Option<u64>,
    /// A Jinja file to use in place of the model's chat template.
    pub template: Option<PathBuf>,
    /// A model that has none says what stands in for it as it loads, and not with its first answer.
    pub needs_template: bool,
    /// Where weights quantised on load are kept for the next start.
    pub cache_dir: PathBuf,
}

impl LoadOptions {
    /// The defaults.
    pub fn new(path: PathBuf, cache_dir: PathBuf) -> Self {
        Self {
            path,
            device: Device::Auto,
            gpu_layers: None,
            vram_budget_bytes: None,
            threads: None,
            context: None,
            quantize: Quantize::Auto,
            kv: KvType::F16,
            attending: Attending::default(),
            kv_budget_bytes: None,
            memory_budget_bytes: None,
            template: None,
            needs_template: false,
            cache_dir,
        }
    }
}

/// What to do with F32, F16 and BF16 weights. Files that are already quantised are left alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum Quantize {
    /// `q8`, except that F16 and BF16 stay as they are on a GPU that holds all of them.
    #[default]
    Auto,
    None,
    Q8,
    Q4,
}

/// How the KV cache stores keys and values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[non_exhaustive]
pub enum KvType {
    #[default]
    F16,
    /// 8 bits, in half the memory. A model with layers on a GPU keeps f16.
    Q8,
}

/// A model as it has been loaded.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ModelInfo {
    pub name: String,
    /// The weights as they run, such as `Q8_0` or `Q4_K_M`.
    pub format: String,
    /// The file's own type, such as `BF16`, if the weights were quantised on load.
    pub quantised_from: Option<String>,
    pub kv: KvType,
    pub(crate) attending: Attending,
    /// Such as `cpu avx2`, `cuda:0` or `cuda:0 20/32 + cpu`.
    pub backend: String,
    pub(crate) placement: Placement,
    pub threads: usize,
    pub context: usize,
    pub weight_bytes: u64,
    /// The defaults in the model's own files.
    pub sampling: Sampling,
    /// The default of the template's switch for reasoning; `None` if it has none that works.
    pub thinking: Option<bool>,
    /// It takes pictures.
    pub sees: bool,
    /// `None` on this machine.
    pub(crate) host: Option<Box<Host>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unloaded {
    pub name: String,
    /// The fall in the process's resident memory; `None` where the system does not report it.
    pub freed_bytes: Option<u64>,
    /// The rise in free VRAM, as the CUDA or Metal driver reports it; `None` if the model had none.
    pub freed_vram_bytes: Option<u64>,
}

/// A specialist, as the engine knows it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Adapter {
    /// Starts every message about it.
    pub name: String,
    pub source: AdapterSource,
    /// Multiplies the adapter's own scale. 0 turns it off.
    pub scale: f32,
}

impl Adapter {
    /// At its own scale.
    pub fn new(name: String, path: PathBuf) -> Self {
        Self { name, source: AdapterSource::Path(path), scale: 1.0 }
    }

    pub(crate) fn label(&self) -> String {
        label(&self.name, self.scale)
    }
}

/// A specialist's name, with its scale unless that is 1.
pub fn label(name: &str, scale: f32) -> String {
    if scale == 1.0 { name.into() } else { format!("{name}:{scale}") }
}

/// Where the weights of a specialist are.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AdapterSource {
    /// A PEFT folder, a lone safetensors file or a GGUF LoRA.
    Path(PathBuf),
    Bundled(&'static BundledAdapter),
}

impl AdapterSource {
    pub(crate) fn path(&self) -> Option<&Path> {
        match self {
            Self::Path(path) => Some(path),
            Self::Bundled(_) => None,
        }
    }
}

/// The files of a PEFT folder that is compiled in.
#[derive(Eq)]
pub struct BundledAdapter {
    /// Tells it from the others.
    pub name: &'static str,
    pub config: &'static str,
    pub weights: &'static [u8],
}

impl PartialEq for BundledAdapter {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl std::fmt::Debug for BundledAdapter {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(self.name)
    }
}

/// A prompt, and how to answer it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Request {
    pub prompt: Prompt,
    /// The user's explicit choices. They win over the model's own defaults.
    pub sampling: Sampling,
    /// Used where neither `sampling` nor the model's files have a value.
    pub fallback: Sampling,
    /// `None` runs until the model stops or the context is full.
    pub max_tokens: Option<usize>,
    /// `None` is a fresh random seed.
    pub seed: Option<u64>,
    pub stop: Vec<String>,
    /// How many other tokens each `Token` event names. With any, a GPU leaves sampling to the host.
    pub runners_up: usize,
    pub speculate: Speculate,
}

impl Request {
    /// With the model's own sampling settings, and no limit.
    pub fn new(prompt: Prompt) -> Self {
        let (sampling, fallback, stop, speculate) = Default::default();
        Self { prompt, sampling, fallback, max_tokens: None, seed: None, stop, runners_up: 0, speculate }
    }
}

/// Where drafts come from. They change the speed of an answer, and never its text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Speculate {
    /// `Ngram`, but it says nothing where that cannot be had.
    #[default]
    Auto,
    Off,
    /// From what followed the same tokens earlier in the conversation.
    Ngram,
    /// From a smaller model too, which is loaded if need be and stays so.
    Model(PathBuf),
}

impl Speculate {
    pub(crate) const WORDS: [&str; 3] = ["auto", "off", "ngram"];

    /// `None` if `typed` is none of [`Speculate::WORDS`], and so names a model.
    pub(crate) fn of_word(typed: &str) -> Option<Self> {
        let mut meanings = Self::WORDS.into_iter().zip([Self::Auto, Self::Off, Self::Ngram]);
        meanings.find(|(word, _)| word.eq_ignore_ascii_case(typed.trim())).map(|(_, meaning)| meaning)
    }
}

/// What an answer follows.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Prompt {
    /// Taken byte for byte, with special tokens read as special and the default ones (BOS) added.
    Raw(String),
    /// Put through the chat template. Special tokens in the contents stay text.
    Chat(Conversation),
}

impl Prompt {
    /// Of all its text.
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Raw(text) => text.len(),
            Self::Chat(chat) => chat.bytes(|message| &message.content),
        }
    }
}

/// Messages, of which the last is answered.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Conversation {
    pub messages: Vec<Message>,
    /// The template's switch for reasoning; `None` leaves its default.
    pub thinking: Option<bool>,
    /// The start of the answer, which the model goes on from. Its events have only the new text.
    pub begun: String,
    pub(crate) memory: Memory,
    pub(crate) detail: Detail,
}

impl Conversation {
    /// Of its text, with only that `part` of each message.
    pub(crate) fn bytes(&self, part: fn(&Message) -> &str) -> usize {
        self.messages.iter().map(|message| part(message).len()).sum::<usize>() + self.begun.len()
    }
}

impl From<Vec<Message>> for Conversation {
    fn from(messages: Vec<Message>) -> Self {
        Self { messages, ..Self::default() }
    }
}

/// One turn of one speaker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Message {
    pub role: Role,
    pub content: String,
    /// They stand before the content.
    #[serde(skip)]
    pub pictures: Vec<Picture>,
}

impl Message {
    /// With no pictures.
    pub fn new(role: Role, content: String) -> Self {
        Self { role, content, pictures: Vec::new() }
    }
}

/// Who has written a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Role {
    System,
    User,
    Assistant,
}

/// Sampling settings from one source; `None` leaves a setting to the next source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Sampling {
    /// 0 is greedy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f32>,
    /// 0 is off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_k: Option<usize>,
    /// 1 is off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub top_p: Option<f32>,
    /// 0 is off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_p: Option<f32>,
    /// 1 is off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat_penalty: Option<f32>,
}

impl Sampling {
    /// These settings, with the gaps filled from `other`.
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            temperature: self.temperature.or(other.temperature),
            top_k: self.top_k.or(other.top_k),
            top_p: self.top_p.or(other.top_p),
            min_p: self.min_p.or(other.min_p),
            repeat_penalty: self.repeat_penalty.or(other.repeat_penalty),
        }
    }

    /// The first setting that is out of range, as a sentence.
    pub(crate) fn problem(&self) -> Option<String> {
        let check = |name: &str, value: Option<f32>, allowed: fn(f32) -> bool, range: &str| {
            let wrong = value.filter(|&x| !(x.is_finite() && allowed(x)))?;
            Some(format!("{name} must be {range}, not {wrong}."))
        };
        let fraction = |x| (0.0..=1.0).contains(&x);
        check("temperature", self.temperature, |x| x >= 0.0, "0 or more")
            .or_else(|| check("top_p", self.top_p, fraction, "from 0 to 1"))
            .or_else(|| check("min_p", self.min_p, fraction, "from 0 to 1"))
            .or_else(|| check("repeat_penalty", self.repeat_penalty, |x| x > 0.0, "above 0"))
    }
}

/// How a prompt was read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Prefill {
    pub prompt_tokens: usize,
    /// How many of the prompt's tokens came from the KV cache.
    pub cached_tokens: usize,
    /// From the start of the request to the first sampled token; `None` if none was sampled.
    pub first_token_ms: Option<f64>,
    /// Over the tokens that were computed; `None` if the prompt was not read to its end.
    pub prefill_tok_s: Option<f64>,
}

/// A token that the model could have written instead.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RunnerUp {
    pub text: String,
    /// Under the model itself, before any sampling setting.
    pub logprob: f32,
}

/// A whole answer, with its figures.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Answer {
    pub text: String,
    pub stop: StopReason,
    pub prefill: Prefill,
    /// Sampled tokens, without the end token.
    pub completion_tokens: usize,
    /// `None` if no token was decoded after the first.
    pub decode_tok_s: Option<f64>,
    /// Over the passes that had no draft, which says more of the model and less of the text.
    pub undrafted_tok_s: Option<f64>,
    pub(crate) drafts: Drafts,
    /// The tiles of pictures that had to be encoded for it.
    pub encoded_tiles: usize,
}

/// Why an answer ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum StopReason {
    /// The model ended its turn.
    End,
    /// `max_tokens` was reached, or the context is full.
    Length,
    /// A stop string appeared.
    Stop,
    Cancelled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CacheUsage {
    /// Tokens of the running or latest request.
    pub active_tokens: usize,
    /// All tokens held: the active ones and those kept for reuse.
    pub held_tokens: usize,
    pub budget_tokens: usize,
    /// Memory of the pages that have been written.
    pub committed_bytes: u64,
}

/// The log-probability of each token of a text.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Score {
    pub tokens: Vec<u32>,
    /// `logprobs[i]` belongs to `tokens[i + 1]`.
    pub logprobs: Vec<f32>,
    pub(crate) keys: KeysRead,
}

/// One benchmark run: `prefill` tokens at once and, separately, `decode` tokens one by one, each after
/// `depth` tokens already in the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Trial {
    pub depth: usize,
    pub prefill: usize,
    pub decode: usize,
    pub repeats: usize,
}

/// Medians over a trial's repeats; `None` for a half that was skipped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Speed {
    pub prefill_tok_s: Option<f64>,
    pub decode_tok_s: Option<f64>,
}

/// A prompt as the model receives it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tokenized {
    pub text: String,
    pub tokens: Vec<u32>,
    /// Names the format that stood in for a missing template.
    pub notice: Option<String>,
}
