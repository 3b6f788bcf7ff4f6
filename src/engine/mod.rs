pub mod protocol;
use crate::error::Result;
use protocol::*;
use std::path::Path;

/// A handle to the engine thread. Dropping it cancels whatever is running, without waiting.
pub struct Engine;

impl Engine {
    /// Starts the thread, which calls `emit` with each event.
    pub fn spawn(emit: impl Fn(Event) + Send + 'static) -> Result<Self> { todo!() }
    /// Never blocks.
    pub fn send(&self, command: Command) { todo!() }
}

/// Checks from its headers that `path` is a model that can run, and sizes it.
pub fn inspect(path: &Path, quantize: Quantize) -> Result<ModelSummary> { todo!() }

/// Checks that the text of a `config.json` describes a model that can run.
pub fn check_config(json: &str) -> Result<()> { todo!() }

/// The tokens of `prompt`, without loading weights. `bare` adds no special tokens to a raw prompt.
pub fn tokenize(path: &Path, template: Option<&Path>, prompt: &Prompt, bare: bool) -> Result<Tokenized> { todo!() }
