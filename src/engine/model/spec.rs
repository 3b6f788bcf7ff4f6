//! The shape of a decoder.

use super::families::Family;
use super::{Names, Recurrence, Rope};
use crate::engine::protocol::KvType;
use crate::error::{Result, bail};

#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub layers: Vec<Layer>,
    pub width: usize,
    pub vocab: usize,
    /// The longest sequence that the model was trained for.
    pub trained_context: usize,
    pub norm_eps: f32,
    /// The norms are LayerNorms, with a bias, in place of RMS norms.
    pub layer_norms: bool,
    pub wiring: Wiring,
    pub activation: Activation,
    /// The feed-forward is `down(act(gate(x)) * up(x))` in place of `down(act(up(x)))`.
    pub gated: bool,
    pub ropes: Vec<Rope>,
    pub embedding_scale: f32,
    /// Logits become `cap * tanh(logit / cap)`.
    pub logit_cap: Option<f32>,
    /// The size of the further embedding that a token has for each layer.
    pub per_layer_width: Option<usize>,
    /// Each layer ends by multiplying the stream with a number of its own.
    pub scales_layers: bool,
    /// The output head is the embedding table, unless the file has a head of its own.
    pub tied_head: bool,
    /// Those of the container that the model came in.
    pub names: &'static Names,
    pub family: &'static Family,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wiring {
    /// Attention adds to the stream, and then the feed-forward does. Each has a norm before it.
    Serial,
    /// The same, with a norm after each as well.
    Sandwiched,
    /// Both read the same stream, through one norm.
    Parallel,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    Silu,
    /// The tanh form.
    Gelu,
}

/// A layer with both a feed-forward and experts adds up the two.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layer {
    pub attention: Option<Attention>,
    /// Takes the place of attention.
    pub recurrence: Option<Recurrence>,
    pub ffn_width: Option<usize>,
    /// The feed-forward's result is multiplied by the sigmoid of one more projection of its input.
    pub weighs_ffn: bool,
    pub experts: Option<Experts>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    pub heads: usize,
    pub kv_heads: usize,
    pub head_dim: usize,
    /// An index into [`Spec::ropes`].
    pub rope: usize,
    /// Of the scores; `None` is one over the root of the head's size.
    pub scale: Option<f32>,
    /// Scores become `cap * tanh(score / cap)`.
    pub score_cap: Option<f32>,
    /// How many positions a token sees, its own among them.
    pub window: Option<usize>,
    pub kv: Kv,
    /// Each query and key head has an RMS norm before the rope.
    pub norms_heads: bool,
    /// Each value head has an RMS norm without weights.
    pub norms_values: bool,
    /// The projection of each query head is followed by a gate of the same size, whose sigmoid multiplies the
    /// head's result.
    pub gated: bool,
}

/// Where a layer's keys and values come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kv {
    Own,
    /// One projection gives both. They part at their norms.
    KeysAsValues,
    /// It stores none, and reads those of this earlier layer.
    SharedWith(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Experts {
    pub count: usize,
    /// How many of them a token goes through: those with the highest softmax of the router's scores.
    pub active: usize,
    pub width: usize,
    /// The weights of the chosen ones are scaled to add up to 1.
    pub renormalised: bool,
}

impl Attention {
    /// The width of all heads' results together.
    pub fn width(&self) -> usize {
        self.heads * self.head_dim
    }

    /// The width of all query heads together, with their gates.
    pub fn query_width(&self) -> usize {
        self.width() * (1 + usize::from(self.gated))
    }

    /// The width of all key heads, or of all value heads.
    pub fn kv_width(&self) -> usize {
        self.kv_heads * self.head_dim
    }

    pub fn scale(&self) -> f32 {
        self.scale.unwrap_or((self.head_dim as f32).sqrt().recip())
    }

    pub fn shared_with(&self) -> Option<usize> {
        if let Kv::SharedWith(layer) = self.kv { Some(layer) } else { None }
    }

    /// The earliest position that a token at `position` sees.
    pub fn first_seen(&self, position: usize) -> usize {
        self.window.map_or(0, |window| (position + 1).saturating_sub(window))
    }
}

impl Spec {
    pub fn attentions(&self) -> impl Iterator<Item = &Attention> {
        self.layers.iter().flat_map(|layer| &layer.attention)
    }

    /// With the number of each one's layer.
    pub(super) fn attentions_mut(&mut self) -> impl Iterator<Item = (usize, &mut Attention)> {
        self.layers.iter_mut().enumerate().filter_map(|(index, layer)| Some((index, layer.attention.as_mut()?)))
    }

    /// The largest `size` of any layer's attention.
    pub fn widest(&self, size: impl Fn(&Attention) -> usize) -> usize {
        self.attentions().map(size).max().unwrap_or(0)
    }

    /// Of any feed-forward or expert.
    pub fn widest_hidden(&self) -> usize {
        let widths = self.layers.iter().flat_map(|layer| [layer.ffn_width, layer.experts.map(|experts| experts.width)]);
        widths.chain([self.per_layer_width]).flatten().max().unwrap_or(0)
    }

    /// Those of the layers that have any, which all have the same.
    pub fn experts(&self) -> Option<Experts> {
        self.layers.iter().find_map(|layer| layer.experts)
    }

    /// The width of a token's embeddings for all layers together.
    pub fn per_layer_total(&self) -> usize {
        self.per_layer_width.unwrap_or(0) * self.layers.len()
    }

    /// A sequence of more tokens than this turns all of them by the rope's long frequencies.
    pub fn long_after(&self) -> Option<usize> {
        self.ropes.iter().find_map(|rope| Some(rope.long.as_ref()?.0))
    }

    /// Whether the layers from `first` on can run on another back end than those before.
    pub fn can_split_at(&self, first: usize) -> bool {
        let mut sources = self.layers[first..].iter().filter_map(|layer| layer.attention?.shared_with());
        sources.all(|source| source >= first)
    }

    /// The bytes of keys and values that the last of `tokens` attends to.
    pub fn kv_bytes_read(&self, tokens: usize, kv: KvType) -> u64 {
        let seen = |attention: &Attention| {
            let halves = match kv {
                KvType::F16 => 2 * attention.kv_width(),
                KvType::Q8 => attention.kv_width() + 2 * attention.kv_heads,
            };
            tokens.min(attention.window.unwrap_or(tokens)) * halves
        };
        (size_of::<u16>() * self.attentions().map(seen).sum::<usize>()) as u64
    }

    /// Refuses settings that are each in range, but do not go together.
    pub(super) fn checked(self) -> Result<Self> {
        for attention @ &Attention { heads, kv_heads, head_dim, .. } in self.attentions() {
            if !heads.is_multiple_of(kv_heads) || !head_dim.is_multiple_of(2) {
                bail!("is damaged: {heads} heads of {head_dim} cannot share {kv_heads} KV heads.");
            }
            let stored = |attention: &Attention| (attention.kv_heads, attention.head_dim);
            let source = attention.shared_with().map(|source| self.layers[source].attention.as_ref().map(stored));
            if source.is_some_and(|source| source != Some(stored(attention))) {
                bail!("is damaged: layers that share their keys and values have heads of different sizes.");
            }
            if 2 * self.ropes[attention.rope].frequencies.len() > head_dim {
                bail!("is damaged: its rope is wider than its heads of {head_dim}.");
            }
        }
        if let Some(Experts { count, active, .. }) = self.experts().filter(|experts| experts.active > experts.count) {
            bail!("is damaged: it chooses {active} of {count} experts.");
        }
        let factors = self.attentions().flat_map(|attention| [attention.scale, attention.score_cap]);
        let positive = factors.chain([self.logit_cap]).flatten().all(|factor| factor > 0.0 && factor.is_finite());
        if !(positive && self.norm_eps >= 0.0 && self.ropes.iter().all(Rope::is_sound)) {
            bail!("is damaged: its norm or rope settings are not valid numbers.");
        }
        Ok(self)
    }
}
