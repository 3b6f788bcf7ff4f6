//! The places in a decoder that hold weights, by which an adapter says what it changes.

use super::spec::{Names, Spec};
use super::{Linear, Weights};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    Embedding,
    FinalNorm,
    Head,
    Layer(usize, Part),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    AttentionNorm,
    Query,
    Key,
    Value,
    AttentionOut,
    FfnNorm,
    Gate,
    Up,
    Down,
}

impl Slot {
    /// Those whose whole matrix is read for every token.
    pub fn products(layers: usize) -> impl Iterator<Item = Self> {
        let parts = [Part::Query, Part::Key, Part::Value, Part::AttentionOut, Part::Gate, Part::Up, Part::Down];
        (0..layers).flat_map(move |layer| parts.map(|part| Self::Layer(layer, part))).chain([Self::Head])
    }

    /// Numbers the slots densely, so that a forward pass finds one without a search.
    pub fn index(self) -> usize {
        match self {
            Self::Embedding => 0,
            Self::FinalNorm => 1,
            Self::Head => 2,
            Self::Layer(layer, part) => 3 + layer * (Part::Down as usize + 1) + part as usize,
        }
    }

    /// The widths of what comes out and of what goes in. A norm has no matrix, and so no second one.
    pub fn widths(self, spec: &Spec) -> (usize, Option<usize>) {
        match self {
            Self::FinalNorm | Self::Layer(_, Part::AttentionNorm | Part::FfnNorm) => (spec.width, None),
            Self::Embedding => (spec.width, Some(spec.vocab)),
            Self::Head => (spec.vocab, Some(spec.width)),
            Self::Layer(_, Part::Query) => (spec.query_width(), Some(spec.width)),
            Self::Layer(_, Part::Key | Part::Value) => (spec.kv_width(), Some(spec.width)),
            Self::Layer(_, Part::AttentionOut) => (spec.width, Some(spec.query_width())),
            Self::Layer(_, Part::Gate | Part::Up) => (spec.ffn_width, Some(spec.width)),
            Self::Layer(_, Part::Down) => (spec.width, Some(spec.ffn_width)),
        }
    }
}

impl Names {
    /// The slot of the module `name`, whether or not the model has that many layers.
    pub fn slot(&self, name: &str) -> Option<Slot> {
        let Some(rest) = name.strip_prefix(self.layer).and_then(|rest| rest.strip_prefix('.')) else {
            let outer =
                [(self.embedding, Slot::Embedding), (self.final_norm, Slot::FinalNorm), (self.head, Slot::Head)];
            return outer.into_iter().find_map(|(known, slot)| (known == name).then_some(slot));
        };
        let (layer, name) = rest.split_once('.')?;
        let parts = [
            (self.attention_norm, Part::AttentionNorm),
            (self.query, Part::Query),
            (self.key, Part::Key),
            (self.value, Part::Value),
            (self.attention_out, Part::AttentionOut),
            (self.ffn_norm, Part::FfnNorm),
            (self.gate, Part::Gate),
            (self.up, Part::Up),
            (self.down, Part::Down),
        ];
        let part = parts.into_iter().find_map(|(known, part)| (known == name).then_some(part))?;
        Some(Slot::Layer(layer.parse::<u32>().ok()? as usize, part))
    }
}

impl<M, V> Weights<M, V> {
    /// `None` for a norm.
    pub fn linear(&self, slot: Slot) -> Option<&Linear<M, V>> {
        Some(match slot {
            Slot::FinalNorm | Slot::Layer(_, Part::AttentionNorm | Part::FfnNorm) => return None,
            Slot::Embedding => &self.embedding,
            Slot::Head => self.head.as_ref().unwrap_or(&self.embedding),
            Slot::Layer(layer, Part::Query) => &self.layers[layer].qkv[0],
            Slot::Layer(layer, Part::Key) => &self.layers[layer].qkv[1],
            Slot::Layer(layer, Part::Value) => &self.layers[layer].qkv[2],
            Slot::Layer(layer, Part::AttentionOut) => &self.layers[layer].attention_out,
            Slot::Layer(layer, Part::Gate) => &self.layers[layer].gate_up[0],
            Slot::Layer(layer, Part::Up) => &self.layers[layer].gate_up[1],
            Slot::Layer(layer, Part::Down) => &self.layers[layer].down,
        })
    }
}
