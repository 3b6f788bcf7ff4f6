//! BERT and its relatives. All run as candle-transformers' BERT layers, after embeddings of their own kind.

use std::collections::{BTreeMap, HashMap};

use candle_core::{DType, Device, Module, Tensor as Array};
use candle_nn::{LayerNorm, VarBuilder};
use candle_transformers::models::bert::{BertEncoder, Config, HiddenAct};
use serde_json::Value;

use crate::engine::format::{Tensor, quant};
use crate::error::{Result, bail};

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Bert,
    Distil,
    Roberta,
    Mpnet,
}

/// Parts of the others' names for their tensors, and BERT's.
const RENAMED: [(&str, &str); 17] = [
    ("transformer.layer", "encoder.layer"),
    ("attention.q_lin", "attention.self.query"),
    ("attention.k_lin", "attention.self.key"),
    ("attention.v_lin", "attention.self.value"),
    ("attention.out_lin", "attention.output.dense"),
    ("sa_layer_norm", "attention.output.LayerNorm"),
    ("ffn.lin1", "intermediate.dense"),
    ("ffn.lin2", "output.dense"),
    ("output_layer_norm", "output.LayerNorm"),
    ("attention.attn.q", "attention.self.query"),
    ("attention.attn.k", "attention.self.key"),
    ("attention.attn.v", "attention.self.value"),
    ("attention.attn.o", "attention.output.dense"),
    ("attention.LayerNorm", "attention.output.LayerNorm"),
    ("LayerNorm.gamma", "LayerNorm.weight"),
    ("LayerNorm.beta", "LayerNorm.bias"),
    ("encoder.relative_attention_bias", "distances"),
];
/// MPNet sorts the distances between tokens into these, half for each direction.
const BUCKETS: usize = 32;

impl Family {
    pub const NAMES: &str = "BERT, DistilBERT, RoBERTa, XLM-RoBERTa and MPNet";

    pub fn of(config: &Value) -> Option<Self> {
        Some(match config["model_type"].as_str()? {
            "bert" => Self::Bert,
            "distilbert" => Self::Distil,
            "roberta" | "xlm-roberta" | "camembert" => Self::Roberta,
            "mpnet" => Self::Mpnet,
            _ => return None,
        })
    }
}

pub struct Bert {
    /// They stay in their file, since few of a large vocabulary's rows are ever read.
    words: Tensor,
    positions: Tensor,
    first_position: usize,
    /// What is added to every token of a first segment.
    segment: Vec<f32>,
    norm: LayerNorm,
    layers: BertEncoder,
    /// `[BUCKETS, heads]`, to add to attention's scores.
    distances: Option<Array>,
}

impl Bert {
    /// An error is worded to follow the folder's name.
    pub fn new(family: Family, settings: &Value, tensors: BTreeMap<String, Tensor>) -> Result<Self> {
        let mut tensors: BTreeMap<_, _> =
            tensors.into_iter().map(|(name, tensor)| (as_in_bert(&name), tensor)).collect();
        let config = config(family, settings)?;
        let width = config.hidden_size;
        let mut table = |name: &str| match tensors.remove(&format!("embeddings.{name}.weight")) {
            Some(table) if table.cols != width => {
                bail!("its {name} are {} wide, and its config says {width}.", table.cols)
            }
            table => Ok(table),
        };
        let (Some(words), Some(positions)) = (table("word_embeddings")?, table("position_embeddings")?) else {
            bail!("has no embeddings of words and positions among its weights.");
        };
        let mut segment = table("token_type_embeddings")?.map(|table| table.to_f32()).unwrap_or_default();
        segment.resize(width, 0.0);
        let mut arrays = HashMap::new();
        for (name, tensor) in tensors {
            if ["embeddings.LayerNorm", "encoder.layer", "distances"].iter().any(|start| name.starts_with(start)) {
                let array = Array::from_vec(tensor.to_f32(), (tensor.rows, tensor.cols), &Device::Cpu)?;
                let is_vector = name.ends_with(".bias") || name.contains("LayerNorm");
                arrays.insert(name, if is_vector { array.flatten_all()? } else { array });
            }
        }
        let weights = VarBuilder::from_tensors(arrays, DType::F32, &Device::Cpu);
        let load = || {
            let distances = || weights.get((BUCKETS, config.num_attention_heads), "distances.weight");
            Ok::<_, candle_core::Error>((
                candle_nn::layer_norm(width, config.layer_norm_eps, weights.pp("embeddings.LayerNorm"))?,
                BertEncoder::load(weights.pp("encoder"), &config)?,
                (family == Family::Mpnet).then(distances).transpose()?,
            ))
        };
        let (norm, layers, distances) = match load() {
            Ok(parts) => parts,
            Err(cause) => {
                let cause = cause.to_string();
                bail!("its weights do not match its config: {}.", cause.lines().next().unwrap_or_default())
            }
        };
        let first_position =
            if matches!(family, Family::Roberta | Family::Mpnet) { config.pad_token_id + 1 } else { 0 };
        Ok(Self { words, positions, first_position, segment, norm, layers, distances })
    }

    pub fn width(&self) -> usize {
        self.words.cols
    }

    pub fn most_tokens(&self) -> usize {
        self.positions.rows.saturating_sub(self.first_position)
    }

    /// `[tokens, width]` for each text, which has from 1 to [`Bert::most_tokens`] tokens.
    pub fn states(&self, texts: &[&[u32]]) -> Result<Vec<Vec<f32>>> {
        let (width, longest) = (self.width(), texts.iter().map(|tokens| tokens.len()).max().unwrap_or(0));
        let (mut inputs, mut mask) = (vec![0.0; texts.len() * longest * width], vec![f32::MIN; texts.len() * longest]);
        let mut place = vec![0.0; width];
        for (text, tokens) in texts.iter().enumerate() {
            for (position, &token) in tokens.iter().enumerate() {
                if token as usize >= self.words.rows {
                    bail!(
                        "The encoder's tokenizer gives token {token}, but its weights have only {}.",
                        self.words.rows
                    );
                }
                let input = &mut inputs[(text * longest + position) * width..][..width];
                quant::dequantise(self.words.dtype, self.words.row(token as usize), input);
                quant::dequantise(self.positions.dtype, self.positions.row(self.first_position + position), &mut place);
                input.iter_mut().zip(&place).zip(&self.segment).for_each(|((x, place), segment)| *x += place + segment);
                mask[text * longest + position] = 0.0;
            }
        }
        let inputs = Array::from_vec(inputs, (texts.len(), longest, width), &Device::Cpu)?;
        let mut mask = Array::from_vec(mask, (texts.len(), 1, 1, longest), &Device::Cpu)?;
        if let Some(distances) = &self.distances {
            let buckets = (0..longest).flat_map(|query| (0..longest).map(move |key| bucket(query, key)));
            let biases = distances.index_select(&Array::from_iter(buckets, &Device::Cpu)?, 0)?;
            mask = mask.broadcast_add(&biases.t()?.reshape((1, (), longest, longest))?)?;
        }
        let states = self.layers.forward(&self.norm.forward(&inputs)?, &mask)?.flatten_all()?.to_vec1::<f32>()?;
        let own = |(states, tokens): (&[f32], &&[u32])| states[..tokens.len() * width].to_vec();
        Ok(states.chunks_exact(longest * width).zip(texts).map(own).collect())
    }
}

/// Without the prefix that a model with a head has.
fn as_in_bert(name: &str) -> String {
    let bare = ["bert.", "distilbert.", "roberta.", "mpnet."].iter().find_map(|prefix| name.strip_prefix(prefix));
    RENAMED.iter().fold(bare.unwrap_or(name).to_owned(), |name, (theirs, ours)| name.replace(theirs, ours))
}

/// Exact up to 8 tokens apart, and logarithmic from there to 128.
fn bucket(query: usize, key: usize) -> u32 {
    let (distance, exact) = (query.abs_diff(key), BUCKETS / 4);
    let far = || exact + ((distance as f32 / exact as f32).ln() / (128.0 / exact as f32).ln() * exact as f32) as usize;
    let within = if distance < exact { distance } else { far().min(BUCKETS / 2 - 1) };
    (within + if key > query { BUCKETS / 2 } else { 0 }) as u32
}

fn config(family: Family, settings: &Value) -> Result<Config> {
    let either = |keys: [&str; 2]| &settings[keys[usize::from(family == Family::Distil)]];
    let count = |keys: [&str; 2]| match either(keys).as_u64() {
        Some(count @ 1..0x10_0000) => Ok(count as usize),
        _ => bail!("its config.json has no usable {}.", keys[usize::from(family == Family::Distil)]),
    };
    if let Some(kind) = settings["position_embedding_type"].as_str().filter(|&kind| kind != "absolute") {
        bail!("has {kind} positions, which sconce cannot run.");
    }
    let hidden_act = match either(["hidden_act", "activation"]).as_str() {
        None | Some("gelu") => HiddenAct::Gelu,
        Some("gelu_new" | "gelu_pytorch_tanh" | "gelu_fast") => HiddenAct::GeluApproximate,
        Some("relu") => HiddenAct::Relu,
        Some(other) => bail!("has the activation {other}, which sconce cannot run."),
    };
    Ok(Config {
        hidden_size: count(["hidden_size", "dim"])?,
        num_hidden_layers: count(["num_hidden_layers", "n_layers"])?,
        num_attention_heads: count(["num_attention_heads", "n_heads"])?,
        intermediate_size: count(["intermediate_size", "hidden_dim"])?,
        hidden_act,
        layer_norm_eps: settings["layer_norm_eps"].as_f64().unwrap_or(1e-12),
        pad_token_id: settings["pad_token_id"].as_u64().map_or(1, |id| id.min(1 << 20) as usize),
        ..Config::default()
    })
}
