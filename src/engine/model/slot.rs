//! The places in a decoder that hold weights, by which an adapter says what it changes.

use std::ops::Range;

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
    pub fn products(layers: Range<usize>) -> impl Iterator<Item = Self> {
        let parts = [Part::Query, Part::Key, Part::Value, Part::AttentionOut, Part::Gate, Part::Up, Part::Down];
        layers.flat_map(move |layer| parts.map(|part| Self::Layer(layer, part))).chain([Self::Head])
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
    pub fn layer_numbers(&self) -> Range<usize> {
        self.first_layer..self.first_layer + self.layers.len()
    }

    pub fn holds(&self, slot: Slot) -> bool {
        match slot {
            Slot::Embedding => self.embedding.is_some(),
            Slot::FinalNorm | Slot::Head => self.final_norm.is_some(),
            Slot::Layer(layer, _) => self.layer_numbers().contains(&layer),
        }
    }

    /// `None` for a norm, and for a slot of another part.
    pub fn linear(&self, slot: Slot) -> Option<&Linear<M, V>> {
        let (layer, part) = match slot {
            _ if !self.holds(slot) => return None,
            Slot::FinalNorm => return None,
            Slot::Embedding => return self.embedding.as_ref(),
            Slot::Head => return self.head.as_ref().or(self.embedding.as_ref()),
            Slot::Layer(layer, part) => (&self.layers[layer - self.first_layer], part),
        };
        Some(match part {
            Part::AttentionNorm | Part::FfnNorm => return None,
            Part::Query => &layer.qkv[0],
            Part::Key => &layer.qkv[1],
            Part::Value => &layer.qkv[2],
            Part::AttentionOut => &layer.attention_out,
            Part::Gate => &layer.gate_up[0],
            Part::Up => &layer.gate_up[1],
            Part::Down => &layer.down,
        })
    }
}
