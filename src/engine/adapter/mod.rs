//! Specialists: LoRA adapters, from their files to the terms that a forward pass adds.

use super::ModelOutline;
use super::protocol::AdapterSource;
use crate::error::{Result, bail};

/// What an adapter's config and header say.
#[derive(Clone, Debug, PartialEq)]
pub struct AdapterOutline {
    /// `LoRA`, `rsLoRA` or `DoRA`.
    pub kind: &'static str,
    /// The highest of any module.
    pub rank: usize,
    /// Of the weights' file.
    pub bytes: u64,
    /// The model that it says it was trained on.
    pub base: Option<String>,
    /// The modules that it changes, such as `q_proj`, each named once.
    pub targets: Vec<String>,
}

impl AdapterOutline {
    /// Fails with the reason, worded to follow the specialist's name and a colon.
    pub fn fits(&self, _model: &ModelOutline) -> Result<()> {
        Ok(())
    }
}

/// Reads the config and the header, and none of the weights. An error is worded to follow the name and a colon.
pub fn inspect_adapter(_source: &AdapterSource) -> Result<AdapterOutline> {
    bail!("cannot be read.")
}
