//! The tokenizer, template and generation settings in a GGUF file's keys.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokenizers::models::bpe::{BPE, Merges, Vocab};
use tokenizers::{AddedToken, DecoderWrapper, NormalizerWrapper, PostProcessorWrapper, PreTokenizerWrapper, Tokenizer};

use super::Parts;
use super::vocabulary::failed;
use crate::engine::format::gguf::Metadata;
use crate::engine::protocol::Sampling;
use crate::error::{Result, bail};

const NORMAL: f64 = 1.0;
const UNKNOWN: f64 = 2.0;
const CONTROL: f64 = 3.0;
const USER_DEFINED: f64 = 4.0;

/// Tokens that end a turn in the common chat formats. Many files name only the end of a document.
const TURN_ENDS: [&str; 6] = ["<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|endoftext|>", "<|end|>"];

const LLAMA_3_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

pub(super) fn parts(keys: &Metadata) -> Result<Parts> {
    let tokens = keys.need("tokenizer.ggml.tokens", Metadata::texts)?;
    let mut kinds = keys.numbers("tokenizer.ggml.token_type").unwrap_or_default();
    kinds.resize(tokens.len(), NORMAL);
    let id = |role: &str| keys.count(&format!("tokenizer.ggml.{role}_token_id")).filter(|&id| id < tokens.len());
    // Of two equal spellings, the first id wins.
    let vocab: Vocab = tokens.iter().cloned().enumerate().rev().map(|(id, token)| (token, id as u32)).collect();

    let (mut tokenizer, adds_bos) = match keys.need("tokenizer.ggml.model", Metadata::text)?.as_str() {
        "gpt2" => byte_level(keys, vocab)?,
        "llama" => (sentencepiece(keys, vocab, &tokens, &kinds)?, true),
        other => bail!("has a tokenizer of the kind {other}, which is not supported."),
    };
    let added = tokens.iter().zip(&kinds).filter(|(_, kind)| [UNKNOWN, CONTROL, USER_DEFINED].contains(kind));
    let added = added.map(|(token, &kind)| AddedToken::from(token, kind != USER_DEFINED).normalized(false));
    tokenizer.add_tokens(added).map_err(failed)?;
    if let Some(bos) = id("bos").filter(|_| keys.flag("tokenizer.ggml.add_bos_token").unwrap_or(adds_bos)) {
        let steps = json!([{"SpecialToken": {"id": "bos", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]);
        let specials = json!({"bos": {"id": "bos", "ids": [bos], "tokens": [tokens[bos]]}});
        let processor =
            json!({"type": "TemplateProcessing", "single": steps, "pair": steps, "special_tokens": specials});
        tokenizer.with_post_processor(Some(part::<PostProcessorWrapper>(processor)?));
    }

    // GGUF has room for one id of each role, so a model's list of end tokens is lost in conversion.
    let turn_ends =
        TURN_ENDS.iter().filter_map(|token| tokenizer.token_to_id(token)).filter(|&id| kinds[id as usize] == CONTROL);
    let end_tokens = ["eos", "eot", "eom"].into_iter().filter_map(id).map(|id| id as u32).chain(turn_ends).collect();
    let roles = [("bos_token", "bos"), ("eos_token", "eos"), ("unk_token", "unknown"), ("pad_token", "padding")];
    let setting = |name: &str| keys.number(&format!("general.sampling.{name}")).map(|n| n as f32);
    Ok(Parts {
        template: keys.text("tokenizer.chat_template"),
        named_tokens: roles.into_iter().filter_map(|(name, role)| Some((name, tokens[id(role)?].clone()))).collect(),
        end_tokens,
        sampling: Sampling {
            temperature: setting("temp"),
            top_k: keys.count("general.sampling.top_k"),
            top_p: setting("top_p"),
            min_p: setting("min_p"),
            repeat_penalty: setting("penalty_repeat"),
        },
        tokenizer,
    })
}

/// A step of the tokenizer, spelt as `tokenizer.json` would.
fn part<T: DeserializeOwned>(description: Value) -> Result<T> {
    serde_json::from_str(&description.to_string()).map_err(failed)
}

/// The tokenizer, and whether its kind adds BOS where the file does not say.
fn byte_level(keys: &Metadata, vocab: Vocab) -> Result<(Tokenizer, bool)> {
    let bytes = |gpt2_words: bool| json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": gpt2_words});
    let (steps, is_llama_3) = match keys.text("tokenizer.ggml.pre").as_deref() {
        Some("llama-bpe" | "llama3" | "llama-v3") => {
            let words =
                json!({"type": "Split", "pattern": {"Regex": LLAMA_3_WORDS}, "behavior": "Isolated", "invert": false});
            (json!([words, bytes(false)]), true)
        }
        Some("smollm" | "starcoder" | "refact") => {
            (json!([{"type": "Digits", "individual_digits": true}, bytes(true)]), false)
        }
        Some("gpt-2" | "phi-2") => (json!([bytes(true)]), false),
        Some(other) => {
            bail!("splits text by the rule {other}, which is not supported. Use the model's original folder.")
        }
        None => bail!(
            "does not say how it splits text (tokenizer.ggml.pre), so it would answer wrongly. Use a newer conversion."
        ),
    };
    let merges = keys.need("tokenizer.ggml.merges", Metadata::texts)?;
    let merges = merges.into_iter().filter_map(|pair| pair.split_once(' ').map(|(a, b)| (a.to_owned(), b.to_owned())));
    let model = BPE::builder().vocab_and_merges(vocab, merges.collect()).ignore_merges(is_llama_3);
    let mut tokenizer = Tokenizer::new(model.build().map_err(failed)?);
    tokenizer
        .with_pre_tokenizer(Some(part::<PreTokenizerWrapper>(json!({"type": "Sequence", "pretokenizers": steps}))?));
    tokenizer.with_decoder(Some(part::<DecoderWrapper>(bytes(true))?));
    Ok((tokenizer, is_llama_3))
}

/// SentencePiece joins the neighbours that make the best-scoring token. As BPE, that is a merge for every
/// way to cut a token in two, ranked by its score.
fn sentencepiece(keys: &Metadata, vocab: Vocab, tokens: &[String], kinds: &[f64]) -> Result<Tokenizer> {
    let scores = keys.need("tokenizer.ggml.scores", Metadata::numbers)?;
    let mut ranked: Vec<_> =
        tokens.iter().zip(scores).zip(kinds).filter(|(_, kind)| **kind == NORMAL).map(|(t, _)| t).collect();
    ranked.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    let cuts = ranked.into_iter().flat_map(|(token, _)| token.char_indices().skip(1).map(|(at, _)| token.split_at(at)));
    let merges: Merges = cuts
        .filter(|(a, b)| vocab.contains_key(*a) && vocab.contains_key(*b))
        .map(|(a, b)| (a.into(), b.into()))
        .collect();
    let mut tokenizer =
        Tokenizer::new(BPE::builder().vocab_and_merges(vocab, merges).byte_fallback(true).build().map_err(failed)?);

    let mut steps = vec![json!({"type": "Replace", "pattern": {"String": " "}, "content": "▁"})];
    if keys.flag("tokenizer.ggml.add_space_prefix").unwrap_or(true) {
        steps.insert(0, json!({"type": "Prepend", "prepend": "▁"}));
    }
    tokenizer
        .with_normalizer(Some(part::<NormalizerWrapper>(json!({"type": "Sequence", "normalizers": steps}))?))
        .map_err(failed)?;
    Ok(tokenizer)
}
