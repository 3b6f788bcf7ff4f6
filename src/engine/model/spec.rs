//! The shape of a decoder.

use super::Rope;
use crate::error::{Result, bail};

#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub layers: usize,
    pub width: usize,
    pub ffn_width: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_dim: usize,
    pub vocab: usize,
    /// The longest sequence that the model was trained for.
    pub trained_context: usize,
    pub norm_eps: f32,
    pub rope: Rope,
    /// The output head is the embedding table, unless the file has a head of its own.
    pub tied_head: bool,
    /// Those of the container that the model came in.
    pub names: &'static Names,
    pub family: &'static Family,
}

/// An adapter may come in another container than its base.
#[derive(Debug, PartialEq)]
pub struct Family {
    /// GGUF's `general.architecture`.
    pub architecture: &'static str,
    pub folder: Names,
    pub gguf: Names,
}

/// What one container calls a family's tensors, without `.weight` or `.bias`.
#[derive(Debug, PartialEq)]
pub struct Names {
    pub embedding: &'static str,
    pub final_norm: &'static str,
    pub head: &'static str,
    /// Comes before the layer's number and one of the names below.
    pub layer: &'static str,
    pub attention_norm: &'static str,
    pub query: &'static str,
    pub key: &'static str,
    pub value: &'static str,
    pub attention_out: &'static str,
    pub ffn_norm: &'static str,
    pub gate: &'static str,
    pub up: &'static str,
    pub down: &'static str,
    /// The rows of each query and key head are stored with the head's two halves interleaved.
    pub interleaved_heads: bool,
}

impl Spec {
    /// The width of all query heads together.
    pub fn query_width(&self) -> usize {
        self.heads * self.head_dim
    }

    /// The width of all key heads, or of all value heads.
    pub fn kv_width(&self) -> usize {
        self.kv_heads * self.head_dim
    }

    /// Refuses sizes that no real model has, before anything is allocated by them.
    pub(super) fn checked(self) -> Result<Self> {
        for (name, value, limit) in [
            ("number of layers", self.layers, 1 << 10),
            ("width", self.width, 1 << 16),
            ("feed-forward width", self.ffn_width, 1 << 18),
            ("number of heads", self.heads, 1 << 10),
            ("number of KV heads", self.kv_heads, self.heads),
            ("head size", self.head_dim, 1 << 10),
            ("vocabulary size", self.vocab, 1 << 22),
            ("context length", self.trained_context, 1 << 30),
        ] {
            if !(1..=limit).contains(&value) {
                bail!("is damaged: its {name} is {value}, and must be from 1 to {limit}.");
            }
        }
        if !self.heads.is_multiple_of(self.kv_heads) || !self.head_dim.is_multiple_of(2) {
            bail!("is damaged: {} heads of {} cannot share {} KV heads.", self.heads, self.head_dim, self.kv_heads);
        }
        if !(self.norm_eps >= 0.0 && self.rope.frequencies(self.head_dim).iter().all(|f| f.is_finite())) {
            bail!("is damaged: its norm or rope settings are not valid numbers.");
        }
        Ok(self)
    }
}
