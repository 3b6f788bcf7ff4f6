//! Where each layer's keys and values lie in a KV page.

use std::ops::Range;

use crate::engine::kv::PAGE_TOKENS;
use crate::engine::model::{Attention, Spec};
use crate::engine::protocol::{Attending, KvType, LoadOptions, Method};

/// Their attention is spread too widely for a few keys to stand for all.
const EXACT_LAYERS: usize = 2;

/// All that decides what a model's pages hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Paging {
    pub kv: KvType,
    pub attending: Attending,
}

impl From<&LoadOptions> for Paging {
    fn from(options: &LoadOptions) -> Self {
        let is_exact = options.attending.method == Method::Exact;
        Self { kv: options.kv, attending: if is_exact { Attending::default() } else { options.attending } }
    }
}

impl Paging {
    /// Whether an index picks the keys of `layer`. Layers that share them do it alike, and those with a window read few anyway.
    pub fn is_indexed(&self, spec: &Spec, layer: usize) -> bool {
        let source_of = |layer: usize| Some(spec.layers[layer].attention?.shared_with().unwrap_or(layer));
        let mut sharers = (0..spec.layers.len()).filter(|&other| source_of(other) == source_of(layer));
        let is_whole = |other: usize| spec.layers[other].attention.is_some_and(|shape| shape.window.is_none());
        self.attending.method != Method::Exact && source_of(layer) >= Some(EXACT_LAYERS) && sharers.all(is_whole)
    }
}

/// A page holds, for each layer that stores any and for each of its KV heads, keys and then values. All
/// positions are kept, in or out of a window, so that any prefix can be taken up again.
pub struct PageLayout {
    /// In halves, by the model's number for a layer. A layer that shares keys and values has its source's.
    pub starts: Vec<usize>,
    /// In halves.
    pub len: usize,
}

impl PageLayout {
    /// For the back end that runs `layers`.
    pub fn new(spec: &Spec, layers: Range<usize>, kv: KvType) -> Self {
        let (mut starts, mut len) = (vec![0; spec.layers.len()], 0);
        for (layer, attention) in layers.filter_map(|layer| Some((layer, spec.layers[layer].attention?))) {
            starts[layer] = attention.shared_with().map_or(len, |source| starts[source]);
            len += if attention.shared_with().is_none() { attention.kv_heads * head_len(&attention, kv) } else { 0 };
        }
        Self { starts, len }
    }

    pub fn start_byte(&self, layer: usize) -> usize {
        self.starts[layer] * size_of::<u16>()
    }

    pub fn bytes(&self) -> usize {
        self.len * size_of::<u16>()
    }
}

/// A head's size in a page.
pub fn padded_dims(attention: &Attention) -> usize {
    attention.head_dim.next_multiple_of(8)
}

/// The halves that one KV head takes. In 8 bits, each key and each value has one for its scale.
fn head_len(attention: &Attention, kv: KvType) -> usize {
    match kv {
        KvType::F16 => 2 * PAGE_TOKENS * padded_dims(attention),
        KvType::Q8 => PAGE_TOKENS * (padded_dims(attention) + 2),
    }
}

/// Of all layers together.
pub fn page_bytes(spec: &Spec, kv: KvType) -> usize {
    PageLayout::new(spec, 0..spec.layers.len(), kv).bytes()
}
