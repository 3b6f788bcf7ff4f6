//! The tokenizer, template and generation settings in a Hugging Face folder.

use serde_json::Value;
use tokenizers::models::bpe::BPE;
use tokenizers::{
    DecoderWrapper, NormalizerWrapper, PostProcessorWrapper, PreTokenizerWrapper, Tokenizer, TokenizerImpl,
};

use super::Parts;
use crate::engine::format::Folder;
use crate::engine::protocol::Sampling;
use crate::error::{InFile, Result};

type BpeTokenizer = TokenizerImpl<BPE, NormalizerWrapper, PreTokenizerWrapper, PostProcessorWrapper, DecoderWrapper>;

pub(super) fn parts(folder: &Folder) -> Result<Parts> {
    let json =
        folder.text("tokenizer.json")?.ok_or("has no tokenizer.json. Download that file too.").in_file(&folder.path)?;
    // Naming the model's kind spares the crate two whole copies of the vocabulary while it guesses.
    let tokenizer = serde_json::from_str::<BpeTokenizer>(&json).map(Tokenizer::from).or_else(|_| json.parse());
    let tokenizer: Tokenizer =
        tokenizer.map_err(|cause| format!("is damaged: {cause}.")).in_file(&folder.path.join("tokenizer.json"))?;
    let (settings, specials) = (folder.json("tokenizer_config.json")?, folder.json("special_tokens_map.json")?);
    let generation = folder.json("generation_config.json")?;

    let named = |name: &'static str| {
        let spelt = [&settings[name], &specials[name]]
            .into_iter()
            .find_map(|token| token.as_str().or(token["content"].as_str()));
        Some((name, spelt?.to_owned()))
    };
    let ids = |value: &Value| -> Vec<u32> {
        let list = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        list.iter().filter_map(|id| id.as_u64()?.try_into().ok()).collect()
    };
    let mut end_tokens = [ids(&generation["eos_token_id"]), ids(&folder.config["eos_token_id"])].concat();
    end_tokens.extend(named("eos_token").and_then(|(_, token)| tokenizer.token_to_id(&token)));

    let template = match folder.text("chat_template.jinja")? {
        Some(template) => Some(template),
        None => chosen_template(&settings).or(chosen_template(&folder.json("chat_template.json")?)),
    };
    let named_tokens = ["bos_token", "eos_token", "unk_token", "pad_token"].into_iter().filter_map(named).collect();
    Ok(Parts { tokenizer, template, named_tokens, end_tokens, sampling: sampling(&generation) })
}

/// The template is a string, or a list of named ones.
fn chosen_template(settings: &Value) -> Option<String> {
    let template = match &settings["chat_template"] {
        Value::Array(list) => &list.iter().find(|entry| entry["name"] == "default").or(list.first())?["template"],
        single => single,
    };
    template.as_str().map(str::to_owned)
}

fn sampling(generation: &Value) -> Sampling {
    let number = |key: &str| generation[key].as_f64().map(|n| n as f32);
    Sampling {
        temperature: if generation["do_sample"] == false { Some(0.0) } else { number("temperature") },
        top_k: generation["top_k"].as_u64().map(|k| k as usize),
        top_p: number("top_p"),
        min_p: number("min_p"),
        repeat_penalty: number("repetition_penalty"),
    }
}
