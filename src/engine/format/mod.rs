//! Model files as named, typed views of weights.

mod arena;
mod checkpoint;
mod dtype;
mod folder;
pub mod gguf;
mod mapping;
pub mod ollama;
pub mod pytorch;
pub mod quant;
mod reader;
mod region;
pub mod requantise;
pub mod safetensors;
pub mod scheme;
mod sniff;
mod tensor;

pub use arena::Arena;
pub use checkpoint::{Checkpoint, Source, model_name};
pub use dtype::DType;
pub use folder::Folder;
pub use mapping::Mapping;
pub use region::Region;
pub use tensor::Tensor;
