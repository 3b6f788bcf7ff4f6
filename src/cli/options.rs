//! The options that the chat and the subcommands share. They may stand before or after the subcommand.

use std::path::PathBuf;

use clap::ValueHint;
use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};

use crate::config::{MAX_THREADS, Tuning};
use crate::engine::protocol::{
    Detail, Device, KvType, LEAST_ATTENTION_BUDGET, MOST_BLENDED, Method, Quantize, Sampling,
};
use crate::units;

#[derive(clap::Args)]
pub struct Options {
    /// Print JSON, one object a line (subcommands only)
    #[arg(long, global = true, help_heading = None::<&str>)]
    pub json: bool,
    #[command(flatten)]
    pub loading: Loading,
    #[command(flatten)]
    pub answering: Answering,
    #[command(flatten)]
    pub routing: Routing,
    #[command(flatten)]
    pub pictures: Pictures,
    #[command(flatten)]
    pub serving: Serving,
}

#[derive(clap::Args)]
#[command(next_help_heading = "A server")]
pub struct Serving {
    /// Answer with a server's model: its OpenAI-style base, such as http://127.0.0.1:8080/v1, or its name in the config
    #[arg(long, global = true, value_name = "URL")]
    pub server: Option<String>,
    /// The environment variable that holds its API key [default: SCONCE_API_KEY]
    #[arg(long, global = true, value_name = "NAME")]
    pub api_key_env: Option<String>,
    /// For how long a server may be silent [default: 120]
    #[arg(long, global = true, value_name = "SECONDS", value_parser = count(1, u32::MAX.into()))]
    pub server_timeout: Option<usize>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Pictures")]
pub struct Pictures {
    /// A picture or a video to go with the message; can be repeated
    #[arg(long = "image", global = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// How finely a model looks at a picture; less is faster
    #[arg(long, global = true, ignore_case = true, value_name = "LEVEL")]
    pub detail: Option<Detail>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Routing")]
pub struct Routing {
    /// The sentence encoder for -a auto and embed: a folder, a repository, or model for the chat model's hidden states
    #[arg(long, global = true, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub encoder: Option<String>,
    /// With -a auto, the K best specialists answer together, weighted by their scores [default: 1]
    #[arg(long, global = true, value_name = "K", value_parser = count(1, MOST_BLENDED as u64))]
    pub blend: Option<usize>,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Loading")]
pub struct Loading {
    /// A GGUF file, a Hugging Face folder or repository, or part of a model's name [default: the last one used]
    #[arg(short, long, global = true, value_parser = NonEmptyStringValueParser::new())]
    pub model: Option<String>,
    /// What computes the model: auto, cpu, cuda, cuda:N, metal or candle-cpu [default: a GPU with room, else the CPU]
    #[arg(long, global = true, value_parser = device, value_hint = ValueHint::Other)]
    pub device: Option<Device>,
    /// The most layers to put on the GPU; 0 is the CPU alone [default: as many as fit]
    #[arg(long, global = true, value_name = "N", allow_negative_numbers = true)]
    pub gpu_layers: Option<usize>,
    /// CPU threads [default: one for each physical core]
    #[arg(long, global = true, value_name = "N", value_parser = count(1, MAX_THREADS as u64))]
    pub threads: Option<usize>,
    /// The most tokens in a prompt and its answer [default: what the model was trained for]
    #[arg(long, global = true, value_name = "N", value_parser = count(1, MAX_TOKENS))]
    pub context: Option<usize>,
    /// What to do with F32, F16 and BF16 weights on load
    #[arg(long, global = true, ignore_case = true, value_name = "TYPE")]
    pub quantize: Option<Quantize>,
    /// How the KV cache stores keys and values
    #[arg(long, global = true, ignore_case = true, value_name = "TYPE")]
    pub kv: Option<KvType>,
    /// Which keys a token attends to
    #[arg(long, global = true, ignore_case = true, value_name = "KIND")]
    pub attention: Option<Method>,
    /// How many keys sparse and hnsw attend to [default: 384]
    #[arg(long, global = true, value_name = "N", value_parser = count(LEAST_ATTENTION_BUDGET as u64, MAX_TOKENS))]
    pub attention_budget: Option<usize>,
    /// A Jinja chat template to use in place of the model's
    #[arg(long, global = true, value_name = "FILE")]
    pub template: Option<PathBuf>,
    #[command(flatten)]
    pub adapters: Adapters,
    /// In the chat, compute nothing until a message is sent
    #[arg(long, global = true)]
    pub no_read_ahead: bool,
}

// Not global, for the same reason as `Stop`.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Loading")]
pub struct Adapters {
    /// A specialist (LoRA adapter): a folder, file, repository or name, with an optional scale, or auto; can be repeated
    #[arg(short = 'a', long = "adapter", value_name = "NAME[:SCALE]", value_parser = NonEmptyStringValueParser::new())]
    pub names: Vec<String>,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Answering")]
pub struct Answering {
    /// A named way of answering: precise, balanced, creative, or one from the config
    #[arg(long, global = true, value_name = "NAME", value_hint = ValueHint::Other)]
    pub preset: Option<String>,
    /// The system prompt
    #[arg(long, global = true, value_name = "TEXT", allow_hyphen_values = true)]
    pub system: Option<String>,
    /// Continue the text as it is, with no chat template
    #[arg(long, global = true)]
    pub raw: bool,
    /// Whether the model reasons before it answers, where its chat template has a switch for that
    #[arg(long, global = true, value_name = "on|off", ignore_case = true, value_parser = switch())]
    #[arg(hide_possible_values = true)]
    pub thinking: Option<bool>,
    /// The longest answer, in tokens
    #[arg(long, global = true, value_name = "N", allow_negative_numbers = true)]
    pub max_tokens: Option<usize>,
    /// How freely to choose tokens; 0 always takes the likeliest
    #[arg(long, global = true, value_name = "X", allow_negative_numbers = true)]
    pub temperature: Option<f32>,
    /// Choose among the likeliest tokens whose probabilities add up to X; 1 is off
    #[arg(long, global = true, value_name = "X", allow_negative_numbers = true)]
    pub top_p: Option<f32>,
    /// Choose among the N likeliest tokens; 0 is off
    #[arg(long, global = true, value_name = "N", allow_negative_numbers = true)]
    pub top_k: Option<usize>,
    /// Leave out tokens less likely than X times the likeliest; 0 is off
    #[arg(long, global = true, value_name = "X", allow_negative_numbers = true)]
    pub min_p: Option<f32>,
    /// Above 1 discourages tokens that have already appeared
    #[arg(long, global = true, value_name = "X", allow_negative_numbers = true)]
    pub repeat_penalty: Option<f32>,
    /// Makes sampling repeatable
    #[arg(long, global = true, value_name = "N", allow_negative_numbers = true)]
    pub seed: Option<u64>,
    /// Where guesses at the next tokens come from: the conversation's n-grams, or a smaller model too [default: auto]
    #[arg(long, global = true, value_name = "auto|off|ngram|MODEL", value_parser = Tuning::checked_speculate)]
    pub speculate: Option<String>,
    #[command(flatten)]
    pub stop: Stop,
}

// Not global, because clap lets a global list after the subcommand replace the one before it.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Answering")]
pub struct Stop {
    /// End the answer where this text appears; can be repeated
    #[arg(long = "stop", value_name = "TEXT", allow_hyphen_values = true, value_parser = stop_text)]
    pub texts: Vec<String>,
}

pub const MAX_TOKENS: u64 = u32::MAX as u64;

pub fn count(least: u64, most: u64) -> impl TypedValueParser<Value = usize> {
    move |text: &str| match text.parse::<u64>() {
        Ok(count) if (least..=most).contains(&count) => Ok(count as usize),
        Ok(count) if count > most => Err(format!("the most is {}", units::count(most as usize))),
        Ok(_) => Err(format!("the least is {least}")),
        Err(_) => Err(format!("it takes a whole number from {least} to {}", units::count(most as usize))),
    }
}

fn switch() -> impl TypedValueParser<Value = bool> {
    PossibleValuesParser::new(["on", "off"]).map(|word| word.eq_ignore_ascii_case("on"))
}

fn device(text: &str) -> Result<Device, String> {
    text.parse().map_err(|values| format!("it must be {values}."))
}

pub fn stop_text(text: &str) -> Result<String, &'static str> {
    if text.is_empty() { Err("a stop string cannot be empty.") } else { Ok(text.to_owned()) }
}

impl Answering {
    /// Without the preset.
    pub fn tuning(&self) -> Tuning {
        let Self { temperature, top_k, top_p, min_p, repeat_penalty, max_tokens, seed, thinking, .. } = *self;
        let sampling = Sampling { temperature, top_k, top_p, min_p, repeat_penalty };
        Tuning { system: self.system.clone(), sampling, max_tokens, seed, thinking, speculate: self.speculate.clone() }
    }

    /// What is wrong with these options together, as a sentence.
    pub fn problem(&self) -> Option<String> {
        if self.raw && self.system.as_ref().is_some_and(|system| !system.is_empty()) {
            return Some("a system prompt needs the chat template, which raw turns off. Use one or the other.".into());
        }
        if self.raw && self.thinking.is_some() {
            return Some(
                "thinking is a switch of the chat template, which raw turns off. Use one or the other.".into(),
            );
        }
        self.tuning().sampling.problem()
    }
}
