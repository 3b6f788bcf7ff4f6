//! One decoder, described by a [`Spec`]. Each family's file fills in the spec from the model's own files.

mod attach;
mod decoder;
mod llama;
pub mod patch;
mod rope;
mod slot;
mod spec;
mod split;
mod weights;

pub use decoder::{Attached, Decoder, Model};

pub use rope::Rope;
pub use slot::{Part, Slot};
pub use spec::{Names, Spec};
pub use split::SplitModel;
pub use weights::{Layer, Linear, Weights};

use super::format::Source;
use crate::error::{Result, bail};

/// The spec of a model, or the reason why it cannot run.
pub fn describe(source: &Source) -> Result<Spec> {
    match source {
        Source::Folder(folder) => describe_config(&folder.config),
        Source::Gguf(metadata) => match metadata.need("general.architecture", |keys, key| keys.text(key))?.as_str() {
            "llama" => llama::from_gguf(metadata)?.checked(),
            other => unsupported(other),
        },
    }
}

/// The same, from a folder's `config.json`.
pub fn describe_config(config: &serde_json::Value) -> Result<Spec> {
    if let Some(scheme) = ["quantization_config", "quantization"].iter().map(|key| &config[key]).find(|v| v.is_object())
    {
        let method = scheme["quant_method"].as_str().unwrap_or("MLX").to_uppercase();
        bail!("is quantised with {method}, which is not supported. Use the original model or a GGUF version.");
    }
    match config["model_type"].as_str() {
        Some("llama") => llama::from_config(config)?.checked(),
        Some(other) => unsupported(other),
        None => bail!("its config.json has no model_type."),
    }
}

fn unsupported(architecture: &str) -> Result<Spec> {
    bail!(
        "is a {architecture} model, which is not supported. sconce runs the Llama family, such as SmolLM2 and Llama 3."
    )
}
