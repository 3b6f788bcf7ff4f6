//! An adapter's settings: PEFT's `adapter_config.json`, or what a lone file's header says in its place.

use std::collections::HashMap;

use fancy_regex::Regex;
use serde_json::{Map, Value};

use crate::engine::format::gguf::Metadata;
use crate::error::{Error, Result, bail};

/// Settings that make a LoRA something other than an added term.
const UNSUPPORTED: [(&str, &str); 8] = [
    ("alora_invocation_tokens", "activated LoRA"),
    ("arrow_config", "Arrow routing"),
    ("kasa_config", "KaSA"),
    ("layer_replication", "replicated layers"),
    ("target_parameters", "terms on bare parameters"),
    ("trainable_token_indices", "trainable tokens"),
    ("use_bdlora", "block-diagonal LoRA"),
    ("use_qalora", "QA-LoRA"),
];
/// Values of `init_lora_weights` that leave the base as it is.
const PLAIN_STARTS: [&str; 5] = ["gaussian", "eva", "orthogonal", "mica", "nora"];
const CHANGED_BASES: [&str; 6] = ["PiSSA", "OLoRA", "LoftQ", "CorDA", "LoRA_GA", "Astra"];

#[derive(Default)]
pub struct Config {
    /// `None` where nothing says, which makes it the rank.
    pub alpha: Option<f64>,
    rank: Option<f64>,
    alpha_pattern: Vec<(Regex, f64)>,
    rank_pattern: Vec<(Regex, f64)>,
    pub rank_stabilised: bool,
    pub dora: bool,
    /// Ends of the names of modules that were trained as copies of the base's.
    pub saved_modules: Vec<String>,
    /// Its targets are in every layer of its base.
    pub spans_all_layers: bool,
    pub base: Option<String>,
}

impl Config {
    /// A key that is left out has the default of PEFT's `LoraConfig`.
    pub fn of_peft(json: &str) -> Result<Self> {
        match serde_json::from_str(json) {
            Ok(Value::Object(keys)) => {
                let config = Self::of_keys(keys)?;
                Ok(Self { alpha: config.alpha.or(Some(8.0)), ..config })
            }
            Ok(_) => bail!("its config is not a JSON object."),
            Err(cause) => bail!("its config is not valid JSON: {cause}."),
        }
    }

    /// Trainers that write one file put PEFT's keys, or a whole config, in its header.
    pub fn of_header(metadata: HashMap<String, String>) -> Result<Self> {
        if let Some(json) = ["adapter_config", "lora_adapter_metadata"].iter().find_map(|key| metadata.get(*key)) {
            return Self::of_peft(json);
        }
        let key = |key: String| if key == "alpha" { "lora_alpha".to_owned() } else { key };
        let value = |text: String| match text.as_str() {
            "True" | "False" => Value::Bool(text == "True"),
            "None" => Value::Null,
            _ => serde_json::from_str(&text).unwrap_or(Value::String(text)),
        };
        Self::of_keys(metadata.into_iter().map(|(name, text)| (key(name), value(text))).collect())
    }

    pub fn of_gguf(keys: &Metadata) -> Result<Self> {
        if keys.text("general.type").as_deref() != Some("adapter") {
            bail!("is a model, not a LoRA adapter.");
        }
        if let Some(kind) = keys.text("adapter.type").filter(|kind| kind != "lora") {
            bail!("is a {kind} adapter, and only LoRA is supported.");
        }
        if keys.numbers("adapter.alora.invocation_tokens").is_some() {
            bail!("uses activated LoRA, which is not supported.");
        }
        Ok(Self {
            // As in llama.cpp, 0 stands for none.
            alpha: keys.number("adapter.lora.alpha").filter(|&alpha| alpha != 0.0),
            base: keys.text("general.base_model.0.name"),
            ..Self::default()
        })
    }

    fn of_keys(keys: Map<String, Value>) -> Result<Self> {
        let keys = Value::Object(keys);
        check_is_supported(&keys)?;
        let names = |key: &str| keys[key].as_array().into_iter().flatten().filter_map(Value::as_str);
        let names_no_layer = |name: &str| !name.contains(|c: char| c.is_ascii_digit());
        let optional = |key| (!keys[key].is_null()).then(|| number(key, &keys[key])).transpose();
        Ok(Self {
            alpha: optional("lora_alpha")?,
            rank: optional("r")?,
            alpha_pattern: patterns("alpha_pattern", &keys)?,
            rank_pattern: patterns("rank_pattern", &keys)?,
            rank_stabilised: is_set(&keys["use_rslora"]),
            dora: is_set(&keys["use_dora"]),
            saved_modules: names("modules_to_save").map(str::to_owned).collect(),
            spans_all_layers: keys["target_modules"].is_array()
                && names("target_modules").all(names_no_layer)
                && keys["layers_to_transform"].is_null()
                && !is_set(&keys["exclude_modules"]),
            base: keys["base_model_name_or_path"].as_str().filter(|name| !name.is_empty()).map(str::to_owned),
        })
    }

    /// The scale of the term on `module`, whose tensors have `rank`.
    pub fn scale(&self, module: &str, rank: usize) -> Result<f32> {
        let first_match = |patterns: &[(Regex, f64)]| {
            patterns.iter().find(|(pattern, _)| pattern.is_match(module).unwrap_or(false)).map(|&(_, value)| value)
        };
        let rank = rank as f64;
        if let Some(stated) = first_match(&self.rank_pattern).or(self.rank).filter(|&stated| stated != rank) {
            bail!(
                "its config gives {module} rank {stated}, but its weights have rank {rank}. They were not saved together."
            );
        }
        let alpha = first_match(&self.alpha_pattern).or(self.alpha).unwrap_or(rank);
        match (alpha / if self.rank_stabilised { rank.sqrt() } else { rank }) as f32 {
            scale if scale.is_finite() => Ok(scale),
            _ => bail!("is damaged: its alpha is {alpha:e}."),
        }
    }
}

fn check_is_supported(keys: &Value) -> Result<()> {
    if let Some(kind) = keys["peft_type"].as_str().filter(|kind| !kind.eq_ignore_ascii_case("lora")) {
        bail!("is a {kind} adapter, and only LoRA and DoRA are supported.");
    }
    if let Some((key, what)) = UNSUPPORTED.iter().find(|(key, _)| is_set(&keys[key])) {
        bail!("uses {what} ({key}), which is not supported.");
    }
    let start = keys["init_lora_weights"].as_str().map(str::to_lowercase);
    let start = start.filter(|start| !PLAIN_STARTS.contains(&start.as_str()));
    let Some(start) = start.or_else(|| is_set(&keys["loftq_config"]).then(|| "loftq".to_owned())) else {
        return Ok(());
    };
    match CHANGED_BASES.iter().find(|name| start.starts_with(&name.to_lowercase())) {
        Some(name) => bail!(
            "was trained with {name}, which changes the base model's weights. Convert it to a plain LoRA with PEFT, \
             or merge it into its base."
        ),
        None => {
            bail!("was trained with init_lora_weights \"{start}\", which may have changed the base model's weights.")
        }
    }
}

/// Python's idea of truth.
fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(keys) => !keys.is_empty(),
    }
}

fn number(key: &str, value: &Value) -> Result<f64> {
    value.as_f64().ok_or_else(|| Error::new(format!("in its config, {key} has {value}, which is no number.")))
}

/// In the file's order. Each is a regular expression for a module's name, or for what follows any dot in it.
fn patterns(key: &str, keys: &Value) -> Result<Vec<(Regex, f64)>> {
    let compile = |(pattern, value): (&String, &Value)| match Regex::new(&format!(r"^(?:.*\.)?(?:{pattern})$")) {
        Ok(regex) => Ok((regex, number(key, value)?)),
        Err(_) => bail!("in its config, {key} has \"{pattern}\", which is no regular expression."),
    };
    keys[key].as_object().into_iter().flatten().map(compile).collect()
}
