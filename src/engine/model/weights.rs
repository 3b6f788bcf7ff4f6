//! A decoder's weights by role: first as views of the file, then as a back end holds them.

use std::collections::BTreeMap;

use super::Spec;
use crate::engine::format::Tensor;
use crate::engine::job::Cancel;
use crate::error::{Result, bail};

/// `M` is a matrix and `V` a vector.
pub struct Weights<M, V> {
    /// `[vocab, width]`
    pub embedding: Linear<M, V>,
    pub layers: Vec<Layer<M, V>>,
    pub final_norm: V,
    /// `[vocab, width]`; `None` if the embedding serves as the head.
    pub head: Option<Linear<M, V>>,
}

pub struct Layer<M, V> {
    pub attention_norm: V,
    /// `[query_width, width]`, then `[kv_width, width]` twice
    pub qkv: [Linear<M, V>; 3],
    /// `[width, query_width]`
    pub attention_out: Linear<M, V>,
    pub ffn_norm: V,
    /// `[ffn_width, width]` each
    pub gate_up: [Linear<M, V>; 2],
    /// `[width, ffn_width]`
    pub down: Linear<M, V>,
}

pub struct Linear<M, V> {
    pub matrix: M,
    pub bias: Option<V>,
}

impl Weights<Tensor, Tensor> {
    /// Finds every tensor that `spec` calls for, and checks its shape.
    pub fn find(spec: &Spec, tensors: &BTreeMap<String, Tensor>) -> Result<Self> {
        let (names, width) = (spec.names, spec.width);
        let optional = |name: String, rows: usize, cols: usize| match tensors.get(&name) {
            Some(t) if (t.rows, t.cols) != (rows, cols) => {
                bail!("its tensor {name} is {} by {}, but its settings call for {rows} by {cols}.", t.rows, t.cols)
            }
            Some(t) if rows == 1 && !t.dtype.is_float() => bail!("is damaged: its vector {name} is quantised."),
            found => Ok(found.cloned()),
        };
        let weight = |name: &str, rows, cols| match optional(format!("{name}.weight"), rows, cols)? {
            Some(tensor) => Ok(tensor),
            None => bail!("is incomplete: its tensor {name}.weight is missing."),
        };
        let linear = |name: &str, rows, cols| -> Result<_> {
            Ok(Linear { matrix: weight(name, rows, cols)?, bias: optional(format!("{name}.bias"), 1, rows)? })
        };
        let rotated = |name: &str, rows| -> Result<_> {
            let Linear { matrix, bias } = linear(name, rows, width)?;
            let order = |t: Tensor| if names.interleaved_heads { t.with_interleaved_heads(spec.head_dim) } else { t };
            Ok(Linear { matrix: order(matrix), bias: bias.map(|bias| order(bias.into_column())) })
        };
        let layer = |index: usize| -> Result<_> {
            let name = |part: &str| format!("{}.{index}.{part}", names.layer);
            Ok(Layer {
                attention_norm: weight(&name(names.attention_norm), 1, width)?,
                qkv: [
                    rotated(&name(names.query), spec.query_width())?,
                    rotated(&name(names.key), spec.kv_width())?,
                    linear(&name(names.value), spec.kv_width(), width)?,
                ],
                attention_out: linear(&name(names.attention_out), width, spec.query_width())?,
                ffn_norm: weight(&name(names.ffn_norm), 1, width)?,
                gate_up: [
                    linear(&name(names.gate), spec.ffn_width, width)?,
                    linear(&name(names.up), spec.ffn_width, width)?,
                ],
                down: linear(&name(names.down), width, spec.ffn_width)?,
            })
        };
        let has_head = tensors.contains_key(&format!("{}.weight", names.head));
        Ok(Self {
            embedding: linear(names.embedding, spec.vocab, width)?,
            layers: (0..spec.layers).map(layer).collect::<Result<_>>()?,
            final_norm: weight(names.final_norm, 1, width)?,
            head: (has_head || !spec.tied_head).then(|| linear(names.head, spec.vocab, width)).transpose()?,
        })
    }

    /// Some downloaders make the whole file first and fill it in later, so its size proves nothing.
    pub fn check_filled(&self, cancel: &Cancel) -> Result<()> {
        // A layer that was added to a model may have outputs that are all zero, but never inputs.
        let inputs = self.layers.iter().flat_map(|layer| layer.qkv.iter().chain(&layer.gate_up));
        for linear in inputs.chain([&self.embedding]).chain(&self.head) {
            cancel.check()?;
            if linear.matrix.is_blank() {
                bail!(
                    "is only partly downloaded: some of its weights are all zeros. Finish the download, or start it again."
                );
            }
        }
        Ok(())
    }
}

impl<M, V> Weights<M, V> {
    pub fn matrices(&self) -> impl Iterator<Item = &M> {
        let layers = self.layers.iter().flat_map(|l| l.qkv.iter().chain(&l.gate_up).chain([&l.attention_out, &l.down]));
        [&self.embedding].into_iter().chain(layers).chain(&self.head).map(|linear| &linear.matrix)
    }

    /// Converts the weights in the order in which a forward pass reads them.
    pub fn convert<N, W>(
        &self,
        mut matrix: impl FnMut(&M) -> Result<N>,
        vector: impl Fn(&V) -> Result<W>,
    ) -> Result<Weights<N, W>> {
        let mut linear = |from: &Linear<M, V>| -> Result<_> {
            Ok(Linear { matrix: matrix(&from.matrix)?, bias: from.bias.as_ref().map(&vector).transpose()? })
        };
        let layer = |from: &Layer<M, V>| {
            Ok(Layer {
                attention_norm: vector(&from.attention_norm)?,
                qkv: [linear(&from.qkv[0])?, linear(&from.qkv[1])?, linear(&from.qkv[2])?],
                attention_out: linear(&from.attention_out)?,
                ffn_norm: vector(&from.ffn_norm)?,
                gate_up: [linear(&from.gate_up[0])?, linear(&from.gate_up[1])?],
                down: linear(&from.down)?,
            })
        };
        Ok(Weights {
            layers: self.layers.iter().map(layer).collect::<Result<_>>()?,
            final_norm: vector(&self.final_norm)?,
            head: self.head.as_ref().map(&mut linear).transpose()?,
            embedding: linear(&self.embedding)?,
        })
    }
}
