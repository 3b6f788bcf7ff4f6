//! A model, from its options to its unloading.

use std::path::PathBuf;

use super::{Attending, Device, Host, Placement, Sampling};

/// A model, and how to run it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LoadOptions {
    /// A GGUF file or a Hugging Face folder.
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
