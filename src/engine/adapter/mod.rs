//! Specialists: LoRA adapters, from their files to the terms that a forward pass adds.

mod claims;
mod config;
mod file;
mod fit;
mod plan;
mod registry;
mod strength;
mod weights;

use std::sync::Arc;

use file::{Extent, File};
use plan::Plan;
pub use registry::Registry;
pub use strength::strength_per_layer;

use super::ModelOutline;
use super::job::Cancel;
use super::protocol::AdapterSource;
use crate::error::Result;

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
    plan: Shared,
}

/// Quick to compare with its own copies, as each look for new specialists does.
#[derive(Clone, Debug)]
struct Shared(Arc<Plan>);

impl PartialEq for Shared {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

impl AdapterOutline {
    /// Fails with the reason, worded to follow the specialist's name and a colon.
    pub fn fits(&self, model: &ModelOutline) -> Result<()> {
        fit::slots(&self.plan.0, &model.spec, &model.name).map(drop)
    }
}

/// Reads the config and the header, and none of the weights. An error is worded to follow the name and a colon.
pub fn inspect_adapter(source: &AdapterSource) -> Result<AdapterOutline> {
    let File { plan, bytes, .. } = File::read(source, Extent::Header, &Cancel::default())?;
    let mut targets: Vec<_> =
        plan.modules.keys().filter_map(|name| name.rsplit('.').next()).map(str::to_owned).collect();
    targets.sort();
    targets.dedup();
    Ok(AdapterOutline {
        kind: plan.kind(),
        rank: plan.rank(),
        bytes: bytes.len() as u64,
        base: plan.base.clone(),
        targets,
        plan: Shared(Arc::new(plan)),
    })
}
