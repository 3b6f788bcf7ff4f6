//! A SigLIP vision tower, on the decoder's kernels. Its patches are one sequence in which every row sees all.

use serde_json::json;

use super::MAX_ROWS;
use super::attend::Attention;
use super::kernels::rows;
use super::matrix::{Matrix, Store};
use super::pool::Pool;
use super::project::{Norm, Projector, Rows, Write, each_row, normalise};
use super::simd::{Simd, vectorised, with_best};
use crate::engine::backend::{Batch, Paging, Row};
use crate::engine::format::quant::Target;
use crate::engine::format::requantise;
use crate::engine::job::{Job, Progress};
use crate::engine::kv::{PAGE_TOKENS, PageId};
use crate::engine::model::patch::Stack;
use crate::engine::model::{self, Activation, Slot};
use crate::engine::protocol::Stage;
use crate::engine::vision::{Shape, Tensors, Tower};
use crate::error::{Error, Result};

type Linear = model::Linear<Matrix, Vec<f32>>;
/// Its weights and its biases.
type LayerNorm = [Vec<f32>; 2];

struct Layer {
    norms: [LayerNorm; 2],
    qkv: [Linear; 3],
    out: Linear,
    up: Linear,
    down: Linear,
}

struct OnCpu<S> {
    shape: Shape,
    heads: model::Attention,
    projector: Projector<S>,
    attention: Attention<S>,
    pages: Vec<PageId>,
    embedding: Linear,
    positions: Vec<f32>,
    layers: Vec<Layer>,
    last_norm: LayerNorm,
}

/// With the bytes of its weights. `quantises` rounds those that are floats to 8 bits.
pub fn load_tower(
    shape: Shape,
    tensors: &Tensors,
    threads: usize,
    quantises: bool,
    job: &Job,
) -> Result<(Box<dyn Tower>, u64)> {
    let (Shape { width, ffn_width, .. }, patch_len) = (shape, 3 * shape.patch * shape.patch);
    let (mut pool, mut bytes, quiet) = (Pool::new(threads)?, 0, job.through(&|_| {}));
    let vector = |name: String, len: usize| Ok::<_, Error>(tensors.get(&name, 1, len)?.to_f32());
    let norm =
        |name: &str| Ok::<_, Error>([vector(format!("{name}.weight"), width)?, vector(format!("{name}.bias"), width)?]);
    let mut linear = |name: &str, rows: usize, cols: usize, quantises: bool| -> Result<Linear> {
        let mut tensor = tensors.get(&format!("{name}.weight"), rows, cols)?;
        if quantises && tensor.dtype.is_float() && requantise::applies(Target::Q8, &tensor) {
            let stored = tensor.clone();
            tensor = stored.quantised(Target::Q8, &job.cancel)?;
            stored.evict(0..rows);
        }
        let matrix = Store::for_tensors([&tensor].into_iter())?.pack(
            &tensor,
            &mut pool,
            &mut quiet.progress(Stage::Loading, 1),
        )?;
        bytes += matrix.bytes() as u64;
        Ok(Linear { matrix, bias: Some(vector(format!("{name}.bias"), rows)?) })
    };
    let (embedding, mut layers) = (linear("embeddings.patch_embedding", width, patch_len, false)?, Vec::new());
    for layer in 0..shape.layers {
        let named = |part: &str| format!("encoder.layers.{layer}.{part}");
        let [query, key, value, out] = ["q", "k", "v", "out"]
            .map(|part| linear(&named(&format!("self_attn.{part}_proj")), width, width, quantises));
        layers.push(Layer {
            norms: [norm(&named("layer_norm1"))?, norm(&named("layer_norm2"))?],
            qkv: [query?, key?, value?],
            out: out?,
            up: linear(&named("mlp.fc1"), ffn_width, width, quantises)?,
            down: linear(&named("mlp.fc2"), width, ffn_width, quantises)?,
        });
    }
    let positions = tensors.get("embeddings.position_embedding.weight", shape.patches(), width)?.to_f32();
    let (last_norm, pages) = (norm("post_layernorm")?, Vec::from_iter(0..shape.patches().div_ceil(PAGE_TOKENS)));

    // A decoder of one layer with a rope that does not turn has the same scratch and the same attention.
    let mut spec = model::describe_config(&json!({
        "model_type": "llama", "num_hidden_layers": 1, "hidden_size": width, "num_attention_heads": shape.heads,
        "intermediate_size": ffn_width.max(patch_len), "rms_norm_eps": shape.norm_eps,
    }))?;
    spec.ropes.iter_mut().for_each(|rope| rope.frequencies.fill(0.0));
    let heads = spec.attentions().next().copied().ok_or_else(|| Error::new("its vision tower has no attention."))?;
    let tower = with_best!(s => {
        let attention = Attention::new(&spec, 0..1, (pages.len(), Paging::default()), pool.threads())?;
        let projector = Projector::new(s, pool, &spec)?;
        Box::new(OnCpu { shape, heads, projector, attention, pages, embedding, positions, layers, last_norm }) as Box<dyn Tower>
    });
    Ok((tower, bytes))
}

fn as_norm([weight, bias]: &LayerNorm) -> Norm<'_> {
    Norm { weight, bias: Some(bias) }
}

impl Shape {
    /// `[patches, 3, patch, patch]`
    fn cut_up(&self, pixels: &[f32]) -> Vec<f32> {
        let (Self { side, patch, .. }, mut patches) = (*self, Vec::with_capacity(pixels.len()));
        for (top, left) in (0..self.patches()).map(|at| (at / (side / patch) * patch, at % (side / patch) * patch)) {
            for line in 0..3 * patch {
                patches.extend(&pixels[(line / patch * side + top + line % patch) * side + left..][..patch]);
            }
        }
        patches
    }
}

impl<S: Simd> Tower for OnCpu<S> {
    fn encode(&mut self, pixels: &[f32], progress: &mut Progress) -> Result<Vec<f32>> {
        let Self { shape, heads, projector, attention, pages, embedding, positions, layers, last_norm } = self;
        let (s, width, count, cancel) = (projector.simd, shape.width, shape.patches(), &progress.cancel());
        let (plain, sequences) = (Stack(Vec::new()), &[&pages[..]]);
        let of = |linear| plain.linear(Slot::Head, linear);
        let rows: Vec<_> = (0..count).map(|position| Row { position, together: count, ..Row::default() }).collect();
        let batches = || {
            rows.chunks(MAX_ROWS).map(|rows| Batch {
                rows,
                sequences,
                cancel,
                draw: None,
                timed: false,
                long_rope: false,
                selects: false,
            })
        };

        let (mut stream, part) = (positions.clone(), MAX_ROWS * width);
        for (patches, stream) in
            shape.cut_up(pixels).chunks(MAX_ROWS * embedding.matrix.cols).zip(stream.chunks_mut(part))
        {
            projector.project(
                Rows { values: patches, norm: None, cancel },
                [&of(&*embedding)],
                [stream],
                Write::Add,
            )?;
        }
        let (mut queries, mut hidden) = (vec![0.0; count * width], vec![0.0; MAX_ROWS * shape.ffn_width]);
        let [mut keys, mut values] = [(); 2].map(|()| vec![0.0; part]);
        for Layer { norms, qkv, out, up, down } in layers.iter() {
            for ((batch, stream), queries) in batches().zip(stream.chunks(part)).zip(queries.chunks_mut(part)) {
                let (keys, values) = (&mut keys[..stream.len()], &mut values[..stream.len()]);
                let x = Rows { values: stream, norm: Some(as_norm(&norms[0])), cancel };
                projector.project(x, qkv.each_ref().map(of).each_ref(), [queries, keys, values], Write::Set)?;
                attention.begin(&batch);
                attention.store(s, &mut projector.pool, &batch, (0, heads), [None; 2], [queries, keys, values]);
            }
            for ((batch, stream), queries) in batches().zip(stream.chunks_mut(part)).zip(queries.chunks(part)) {
                let (attended, hidden) =
                    (&mut values[..stream.len()], &mut hidden[..batch.rows.len() * shape.ffn_width]);
                attention.begin(&batch);
                attention.attend(s, &mut projector.pool, &batch, (0, heads), queries, attended)?;
                projector.project(Rows { values: attended, norm: None, cancel }, [&of(out)], [stream], Write::Add)?;
                projector.project(
                    Rows { values: stream, norm: Some(as_norm(&norms[1])), cancel },
                    [&of(up)],
                    [hidden],
                    Write::Set,
                )?;
                each_row(
                    s,
                    &mut projector.pool,
                    hidden,
                    shape.ffn_width,
                    #[inline(always)]
                    |_, row: &mut [f32]| rows::activate(s, Activation::Gelu, row),
                );
                projector.project(Rows { values: hidden, norm: None, cancel }, [&of(down)], [stream], Write::Add)?;
            }
            progress.advance(1)?;
        }
        for (row, out) in stream.chunks_exact(width).zip(queries.chunks_exact_mut(width)) {
            vectorised!(s, normalise(s, row, as_norm(last_norm), shape.norm_eps, out));
        }
        Ok(queries)
    }
}
