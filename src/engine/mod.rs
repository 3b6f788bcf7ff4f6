//! Runs models on a background thread. It knows nothing of the terminal or the config.

mod adapter;
mod backend;
mod budget;
mod counter;
mod embed;
mod format;
mod front;
mod generate;
mod job;
mod kv;
mod load;
mod model;
mod models;
mod outline;
mod picture;
mod plan;
mod preview;
pub mod protocol;
mod route;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod text;
mod vectors;
mod vision;
mod window;
mod words;
mod worker;

use std::path::Path;

pub use adapter::{AdapterOutline, inspect_adapter, strength_per_layer};
pub use backend::candle::faults as gpu_faults;
pub use backend::cpu::measure_bandwidth;
pub use embed::{is_encoder, is_encoder_config};
pub use format::gguf::{Shortcuts, SplitName};
pub use format::model_name;
pub use format::ollama::{Manifest, gguf_of};
pub use format::safetensors::is_whole_safetensors;
pub use front::{Front, Local};
pub use job::Job;
pub use kv::forget_saved;
pub use outline::{ModelOutline, inspect, inspect_with};
pub use preview::{Preview, Purpose, check_type_name};
use protocol::{Prompt, Tokenized};
pub use route::is_short;
pub use vectors::dot;
pub use window::without_reasoning;
pub use worker::Engine;

use crate::error::{Error, Result};

/// Checks that the text of a `config.json` describes a model that can run.
pub fn check_config(json: &str) -> Result<()> {
    let config = serde_json::from_str(json)
        .map_err(|error| Error::new(format!("its config.json is not valid JSON: {error}.")))?;
    model::describe_config(&config).map(drop)
}

/// The instruction set that the CPU back end uses on this processor.
pub fn kernels() -> &'static str {
    backend::cpu::chosen().set.name()
}

/// Why that is not the one that would be expected.
pub fn kernel_problems() -> &'static [String] {
    &backend::cpu::chosen().problems
}

/// The tokens of `prompt`, without loading weights. `bare` adds no special tokens to a raw prompt.
pub fn tokenize(path: &Path, template: Option<&Path>, prompt: &Prompt, bare: bool) -> Result<Tokenized> {
    text::Text::load(&format::Source::open(path)?, path, template)?.tokenize(prompt, bare)
}

/// The `--features` for a GPU that this build has.
pub const GPU_FEATURES: &[&str] = &[
    #[cfg(feature = "cuda")]
    "cuda",
    #[cfg(feature = "metal")]
    "metal",
];

/// Fails if `options` name a device that cannot be had. Starting a driver can take a second.
pub fn offer(options: &protocol::LoadOptions) -> Result<protocol::Offer> {
    backend::candle::find(options)?.offer(options)
}
