//! The Llama family: Llama 2 and 3, SmolLM2, TinyLlama and their fine-tunes.

use serde_json::Value;

use super::rope::{Rope, Scaling};
use super::spec::{Family, Names, Spec};
use crate::engine::format::gguf::Metadata;
use crate::error::{Error, Result, bail};

const FAMILY: Family = Family { architecture: "llama", folder: FOLDER_NAMES, gguf: GGUF_NAMES };

const FOLDER_NAMES: Names = Names {
    embedding: "model.embed_tokens",
    final_norm: "model.norm",
    head: "lm_head",
    layer: "model.layers",
    attention_norm: "input_layernorm",
    query: "self_attn.q_proj",
    key: "self_attn.k_proj",
    value: "self_attn.v_proj",
    attention_out: "self_attn.o_proj",
    ffn_norm: "post_attention_layernorm",
    gate: "mlp.gate_proj",
    up: "mlp.up_proj",
    down: "mlp.down_proj",
    interleaved_heads: false,
};

const GGUF_NAMES: Names = Names {
    embedding: "token_embd",
    final_norm: "output_norm",
    head: "output",
    layer: "blk",
    attention_norm: "attn_norm",
    query: "attn_q",
    key: "attn_k",
    value: "attn_v",
    attention_out: "attn_output",
    ffn_norm: "ffn_norm",
    gate: "ffn_gate",
    up: "ffn_up",
    down: "ffn_down",
    interleaved_heads: true,
};

/// A key that is left out has the default of transformers' `LlamaConfig`.
pub fn from_config(config: &Value) -> Result<Spec> {
    let count = |key: &str, default: usize| match &config[key] {
        Value::Null => Ok(default),
        value => match value.as_f64() {
            Some(n) if n >= 0.0 && n.fract() == 0.0 => Ok(n as usize),
            _ => bail!("in its config.json, {key} is {value}, which is no whole number."),
        },
    };
    if let Some(activation) = config["hidden_act"].as_str().filter(|name| !matches!(*name, "silu" | "swish")) {
        bail!("uses the activation {activation}, which is not supported.");
    }
    let (width, heads) = (count("hidden_size", 4096)?, count("num_attention_heads", 32)?);
    Ok(Spec {
        layers: count("num_hidden_layers", 32)?,
        width,
        ffn_width: count("intermediate_size", 11008)?,
        heads,
        kv_heads: count("num_key_value_heads", heads)?,
        head_dim: count("head_dim", width / heads.max(1))?,
        vocab: count("vocab_size", 32000)?,
        trained_context: count("max_position_embeddings", 2048)?,
        norm_eps: config["rms_norm_eps"].as_f64().unwrap_or(1e-6) as f32,
        rope: rope_from_config(config)?,
        tied_head: config["tie_word_embeddings"].as_bool().unwrap_or(false),
        names: &FAMILY.folder,
        family: &FAMILY,
    })
}

/// Reads both spellings: `rope_parameters`, and the older `rope_theta` with `rope_scaling`.
fn rope_from_config(config: &Value) -> Result<Rope> {
    let get = |key: &str| {
        let places = [&config["rope_scaling"], &config["rope_parameters"], config];
        places.into_iter().map(|place| &place[key]).find(|value| !value.is_null())
    };
    let number = |key: &str| get(key).and_then(Value::as_f64).map(|n| n as f32);
    let need = |key: &str| number(key).ok_or_else(|| Error::new(format!("its config.json lacks the rope's {key}.")));
    if number("partial_rotary_factor").is_some_and(|part| part != 1.0) {
        bail!("rotates only part of each head, which is not supported.");
    }
    let scaling = match get("rope_type").or_else(|| get("type")).and_then(Value::as_str) {
        None | Some("default") => Scaling::Linear(1.0),
        Some("linear") => Scaling::Linear(need("factor")?),
        Some("llama3") => Scaling::Llama3 {
            factor: need("factor")?,
            low: need("low_freq_factor")?,
            high: need("high_freq_factor")?,
            original_context: need("original_max_position_embeddings")?,
        },
        Some(other) => bail!("uses {other} rope scaling, which is not supported."),
    };
    Ok(Rope { theta: number("rope_theta").unwrap_or(10_000.0), scaling })
}

pub fn from_gguf(keys: &Metadata) -> Result<Spec> {
    let need = |key: &str| keys.need(key, Metadata::count);
    if let Some(experts @ 1..) = keys.count("llama.expert_count") {
        bail!("is a mixture of {experts} experts, which is not supported.");
    }
    let (width, heads) = (need("llama.embedding_length")?, need("llama.attention.head_count")?);
    let head_dim = keys.count("llama.attention.key_length").unwrap_or(width / heads.max(1));
    if keys.count("llama.rope.dimension_count").is_some_and(|rotated| rotated != head_dim) {
        bail!("rotates only part of each head, which is not supported.");
    }
    let tensors = keys.tensors()?;
    let factor = keys.number("llama.rope.scaling.factor").or(keys.number("llama.rope.scale_linear"));
    let scaling = match (tensors.get("rope_freqs.weight"), keys.text("llama.rope.scaling.type").as_deref()) {
        (Some(factors), _) if factors.rows * factors.cols == head_dim / 2 => Scaling::Each(factors.to_f32()),
        (Some(_), _) => bail!("is damaged: its rope_freqs do not match its head size."),
        (None, Some("none")) => Scaling::Linear(1.0),
        (None, None | Some("linear")) => Scaling::Linear(factor.filter(|&f| f != 0.0).unwrap_or(1.0) as f32),
        (None, Some(other)) => bail!("uses {other} rope scaling, which is not supported."),
    };
    let Some(embedding) = tensors.get("token_embd.weight") else { bail!("has no weights: token_embd is missing.") };
    Ok(Spec {
        layers: need("llama.block_count")?,
        width,
        ffn_width: need("llama.feed_forward_length")?,
        heads,
        kv_heads: keys.count("llama.attention.head_count_kv").unwrap_or(heads),
        head_dim,
        vocab: embedding.rows,
        trained_context: need("llama.context_length")?,
        norm_eps: keys.need("llama.attention.layer_norm_rms_epsilon", Metadata::number)? as f32,
        rope: Rope { theta: keys.number("llama.rope.freq_base").unwrap_or(10_000.0) as f32, scaling },
        tied_head: true,
        names: &FAMILY.gguf,
        family: &FAMILY,
    })
}
