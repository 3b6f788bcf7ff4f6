//! Reads a vision tower's weights.

use std::collections::BTreeMap;

use super::Found;
use crate::engine::format::gguf::{self, Shortcuts};
use crate::engine::format::{Checkpoint, Tensor};
use crate::error::{Error, InFile, Result, bail};

/// Parts of an `mmproj`'s names, and transformers'.
const RENAMED: [(&str, &str); 15] = [
    ("v.patch_embd", "embeddings.patch_embedding"),
    ("v.position_embd", "embeddings.position_embedding"),
    ("v.post_ln", "post_layernorm"),
    ("v.blk", "encoder.layers"),
    (".attn_q", ".self_attn.q_proj"),
    (".attn_k", ".self_attn.k_proj"),
    (".attn_v", ".self_attn.v_proj"),
    (".attn_out", ".self_attn.out_proj"),
    (".ln1", ".layer_norm1"),
    (".ln2", ".layer_norm2"),
    (".ffn_up", ".mlp.fc1"),
    (".ffn_down", ".mlp.fc2"),
    ("mm.model.fc", "modality_projection.proj"),
    ("mm.input_projection.", "mm_input_projection_"),
    ("mm.soft_emb_norm", "mm_soft_emb_norm"),
];

/// By transformers' names, from below the tower's or the connector's own module.
pub struct Tensors(pub BTreeMap<String, Tensor>);

impl Tensors {
    /// In any shape that has its values.
    pub fn get(&self, name: &str, rows: usize, cols: usize) -> Result<Tensor> {
        match self.0.get(name) {
            Some(tensor) if (tensor.rows, tensor.cols) == (rows, cols) => Ok(tensor.clone()),
            Some(tensor) if tensor.rows * tensor.cols == rows * cols => Tensor::of_floats(&tensor.to_f32(), cols),
            Some(_) => bail!("its vision tower's {name} is not of the size that its settings give."),
            None => bail!("lacks its vision tower's {name}."),
        }
    }
}

impl Found {
    pub fn tensors(&self) -> Result<Tensors> {
        if !self.is_gguf() {
            let modules = ["vision_model.", "vision_tower.", "connector.", "multi_modal_projector."];
            let own = |(name, tensor): (String, _)| {
                Some((modules.iter().find_map(|module| name.split_once(module))?.1.to_owned(), tensor))
            };
            let (checkpoint, ()) = Checkpoint::open(&self.path, |_| Ok(()))?;
            return Ok(Tensors(checkpoint.tensors.into_iter().filter_map(own).collect()));
        }
        let tensors = gguf::open(&self.path, &mut Shortcuts::default())?.tensors().in_file(&self.path)?;
        let first = tensors
            .get("v.blk.0.ffn_up.weight")
            .ok_or_else(|| Error::new("has no vision tower."))
            .in_file(&self.path)?;
        // Early files have the two names the other way round.
        let swap = [[".mlp.fc1", ".mlp.fc2"], [".mlp.fc2", ".mlp.fc1"]]
            .map(|pair| Some(pair).filter(|_| first.cols != self.shape.width));
        let renamed = |(name, tensor): (String, _)| {
            let name = RENAMED.iter().fold(name, |name, (theirs, ours)| name.replace(theirs, ours));
            let swapped =
                swap.iter().flatten().find(|[from, _]| name.contains(from)).map(|[from, to]| name.replace(from, to));
            (swapped.unwrap_or(name), tensor)
        };
        Ok(Tensors(tensors.into_iter().map(renamed).collect()))
    }
}
