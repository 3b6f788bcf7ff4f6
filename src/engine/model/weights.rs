//! A decoder's weights by role: first as views of the file, then as a back end holds them.

use std::collections::BTreeMap;

use super::Spec;
use crate::engine::format::Tensor;
use crate::engine::job::Cancel;
use crate::error::{Error, Result, bail};

/// All of a model, or the part of it that one back end runs. `M` is a matrix and `V` a vector.
pub struct Weights<M, V> {
    /// `[vocab, width]`, in the part that starts a pass
    pub embedding: Option<Linear<M, V>>,
    /// The model's number for `layers[0]`.
    pub first_layer: usize,
    pub layers: Vec<Layer<M, V>>,
    /// In the part that ends a pass.
    pub final_norm: Option<V>,
    /// `[vocab, width]`; `None` if this part has no head, or if its own embedding serves as one.
    pub head: Option<Linear<M, V>>,
    /// The model's head is its embedding.
    pub tied: bool,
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

#[derive(Clone)]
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
        let tied = spec.tied_head && !tensors.contains_key(&format!("{}.weight", names.head));
        Ok(Self {
            embedding: Some(linear(names.embedding, spec.vocab, width)?),
            first_layer: 0,
            layers: (0..spec.layers).map(layer).collect::<Result<_>>()?,
            final_norm: Some(weight(names.final_norm, 1, width)?),
            head: (!tied).then(|| linear(names.head, spec.vocab, width)).transpose()?,
            tied,
        })
    }

    /// Keeps the embedding and the first `layers` layers, and returns the rest. A tied head becomes a copy.
    pub fn split_off(&mut self, layers: usize) -> Self {
        Self {
            embedding: None,
            first_layer: layers,
            layers: self.layers.split_off(layers),
            final_norm: self.final_norm.take(),
            head: self.head.take().or_else(|| self.embedding.clone()),
            tied: self.tied,
        }
    }

    /// Some downloaders make the whole file first and fill it in later, so its size proves nothing.
    pub fn check_filled(&self, cancel: &Cancel) -> Result<()> {
        // A layer that was added to a model may have outputs that are all zero, but never inputs.
        let inputs = self.layers.iter().flat_map(|layer| layer.qkv.iter().chain(&layer.gate_up));
        for linear in inputs.chain(&self.embedding).chain(&self.head) {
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

impl<M, V> Layer<M, V> {
    pub fn matrices(&self) -> impl Iterator<Item = &M> {
        self.qkv.iter().chain(&self.gate_up).chain([&self.attention_out, &self.down]).map(|linear| &linear.matrix)
    }
}

impl<M, V> Weights<M, V> {
    pub fn matrices(&self) -> impl Iterator<Item = &M> {
        let ends = self.embedding.iter().chain(&self.head).map(|linear| &linear.matrix);
        ends.chain(self.layers.iter().flat_map(Layer::matrices))
    }

    /// Converts the weights in the order in which a forward pass reads them. `matrices` is given those that take
    /// the same input together, and returns one for each.
    pub fn convert<N, W>(
        &self,
        matrices: impl FnMut(&[&M]) -> Result<Vec<N>>,
        vector: impl Fn(&V) -> Result<W>,
    ) -> Result<Weights<N, W>> {
        let mut converter = Converter { matrices, vector: &vector };
        let layer = |from: &Layer<M, V>| {
            Ok(Layer {
                attention_norm: vector(&from.attention_norm)?,
                qkv: converter.linears(from.qkv.each_ref())?,
                attention_out: converter.linear(&from.attention_out)?,
                ffn_norm: vector(&from.ffn_norm)?,
                gate_up: converter.linears(from.gate_up.each_ref())?,
                down: converter.linear(&from.down)?,
            })
        };
        Ok(Weights {
            first_layer: self.first_layer,
            layers: self.layers.iter().map(layer).collect::<Result<_>>()?,
            final_norm: self.final_norm.as_ref().map(&vector).transpose()?,
            head: self.head.as_ref().map(|head| converter.linear(head)).transpose()?,
            embedding: self.embedding.as_ref().map(|table| converter.linear(table)).transpose()?,
            tied: self.tied,
        })
    }
}

struct Converter<'a, F, V, W> {
    matrices: F,
    vector: &'a dyn Fn(&V) -> Result<W>,
}

impl<F, V, W> Converter<'_, F, V, W> {
    fn linears<M, N, const COUNT: usize>(&mut self, from: [&Linear<M, V>; COUNT]) -> Result<[Linear<N, W>; COUNT]>
    where
        F: FnMut(&[&M]) -> Result<Vec<N>>,
    {
        let matrices = (self.matrices)(&from.map(|linear| &linear.matrix))?.into_iter().zip(from);
        let linear = |(matrix, from): (N, &Linear<M, V>)| {
            Ok(Linear { matrix, bias: from.bias.as_ref().map(self.vector).transpose()? })
        };
        matrices
            .map(linear)
            .collect::<Result<Vec<_>>>()?
            .try_into()
            .map_err(|_| Error::new("A back end lost a matrix."))
    }

    fn linear<M, N>(&mut self, from: &Linear<M, V>) -> Result<Linear<N, W>>
    where
        F: FnMut(&[&M]) -> Result<Vec<N>>,
    {
        self.linears([from]).map(|[linear]| linear)
    }
}
