//! Model files as named, typed views of weights.

mod checkpoint;
mod dtype;
mod folder;
pub mod gguf;
mod mapping;
pub mod quant;
pub mod requantise;
mod sniff;
mod tensor;

pub use checkpoint::{Checkpoint, Source, model_name};
pub use dtype::DType;
pub use folder::{Folder, is_whole_safetensors};
pub use mapping::{Arena, Mapping};
pub use tensor::Tensor;
