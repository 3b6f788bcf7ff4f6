//! Gives every tensor of an adapter its place in a module, from names and shapes alone. None is passed over.

use std::collections::BTreeMap;

use super::config::Config;
use crate::engine::format::Tensor;
use crate::engine::model::patch::MAX_RANK;
use crate::error::{Result, bail};

#[derive(Clone, Debug, PartialEq)]
pub enum Container {
    Peft,
    Gguf { architecture: Option<String> },
}

#[derive(Debug, PartialEq)]
pub struct Plan {
    pub container: Container,
    /// By the name that the module has in the base model.
    pub modules: BTreeMap<String, Module>,
    pub base: Option<String>,
    pub spans_all_layers: bool,
    pub states_alpha: bool,
    rank_stabilised: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Module {
    pub a: Option<Shape>,
    pub b: Option<Shape>,
    pub b_bias: Option<Shape>,
    pub magnitude: Option<Shape>,
    /// Takes the place of the base's.
    pub weight: Option<Shape>,
    /// Likewise.
    pub bias: Option<Shape>,
    pub scale: f32,
    /// `weight` was trained as a copy, so a module that is tied to this one keeps the base's.
    pub is_copy: bool,
}

#[derive(Debug, PartialEq)]
pub struct Shape {
    pub tensor: String,
    pub rows: usize,
    pub cols: usize,
}

type Field = fn(&mut Module) -> &mut Option<Shape>;

impl Plan {
    pub fn new(config: Config, container: Container, tensors: &BTreeMap<String, Tensor>) -> Result<Self> {
        if !tensors.keys().any(|name| name.contains("lora_")) {
            bail!("is not a LoRA adapter: none of its {} tensors is a lora_A or lora_B.", tensors.len());
        }
        let mut modules = BTreeMap::<_, Module>::new();
        for (name, tensor) in tensors {
            let Some((module, field)) = place(name) else { bail!("has the tensor {name}, which sconce cannot apply.") };
            let shape = Shape { tensor: name.clone(), rows: tensor.rows, cols: tensor.cols };
            if let Some(other) = field(modules.entry(module).or_default()).replace(shape) {
                bail!("has both {} and {name}. Save one adapter to a file.", other.tensor);
            }
        }
        for (name, module) in &mut modules {
            module.is_copy = config.saved_modules.iter().any(|saved| name.ends_with(saved.as_str()));
            module.scale = match (&module.a, &module.b) {
                (Some(_), Some(b)) if b.cols > MAX_RANK => bail!("has rank {}, and the limit is {MAX_RANK}.", b.cols),
                (Some(_), Some(_)) if config.dora && module.magnitude.is_none() => {
                    bail!("is incomplete: its config says DoRA, but {name} has no magnitudes.")
                }
                (Some(_), Some(b)) => config.scale(name, b.cols)?,
                (None, None) if module.b_bias.is_none() && module.magnitude.is_none() => 0.0,
                (a, _) => bail!("is incomplete: {name} has no lora_{}.", if a.is_some() { 'B' } else { 'A' }),
            };
        }
        let Config { base, spans_all_layers, rank_stabilised, alpha, .. } = config;
        Ok(Self { container, modules, base, spans_all_layers, rank_stabilised, states_alpha: alpha.is_some() })
    }

    pub fn kind(&self) -> &'static str {
        match self.modules.values().any(|module| module.magnitude.is_some()) {
            true => "DoRA",
            false if self.rank_stabilised => "rsLoRA",
            false => "LoRA",
        }
    }

    pub fn rank(&self) -> usize {
        self.modules.values().flat_map(|module| &module.b).map(|b| b.cols).max().unwrap_or(0)
    }
}

/// The module that the tensor `name` belongs to, and which of its fields it fills.
fn place(name: &str) -> Option<(String, Field)> {
    // A file written from a model's `state_dict` still has the name that the adapter had in training.
    let parts: Vec<_> =
        name.trim_start_matches("base_model.model.").split('.').filter(|part| *part != "default").collect();
    let (module, field): (_, Field) = match parts.as_slice() {
        [module @ .., "lora_A", "weight"] | [module @ .., "lora_embedding_A"] | [module @ .., "weight", "lora_a"] => {
            (module, |module| &mut module.a)
        }
        [module @ .., "lora_B", "weight"] | [module @ .., "lora_embedding_B"] | [module @ .., "weight", "lora_b"] => {
            (module, |module| &mut module.b)
        }
        [module @ .., "lora_B", "bias"] => (module, |module| &mut module.b_bias),
        [module @ .., "lora_magnitude_vector", "weight"] | [module @ .., "lora_magnitude_vector"] => {
            (module, |module| &mut module.magnitude)
        }
        [module @ .., "base_layer" | "modules_to_save", "weight"] | [module @ .., "weight"] => {
            (module, |module| &mut module.weight)
        }
        [module @ .., "base_layer" | "modules_to_save", "bias"] | [module @ .., "bias"] => {
            (module, |module| &mut module.bias)
        }
        _ => return None,
    };
    Some((module.join("."), field))
}
