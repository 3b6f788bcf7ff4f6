//! Specialists, and where their weights are.

use std::path::{Path, PathBuf};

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
