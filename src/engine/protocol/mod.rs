//! Commands in, events out: the only way to a running engine.
//!
//! Commands run one at a time, in order. Each but `Cancel`, `ReadAhead`, `Foresee` and `TimeLayers` ends in exactly one event
//! for which [`Event::is_last`] holds. Several models may be loaded, and work goes to the current one.

mod adapters;
mod attending;
mod comparisons;
mod devices;
mod figures;
mod models;
mod remembering;
mod requests;
mod results;
mod routes;
mod serving;

use std::path::PathBuf;
use std::time::Duration;

pub use adapters::*;
pub use attending::*;
pub use comparisons::*;
pub use devices::*;
pub use figures::*;
pub use models::*;
pub use remembering::*;
pub use requests::*;
pub use results::*;
pub use routes::*;
pub use serving::*;

pub use super::picture::{Detail, Picture};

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
    /// Counted in the tokens that a draft model has not cached.
    Briefing,
}
