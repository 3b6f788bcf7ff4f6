//! One line of a batch, checked field by field so that an error can name the field.

use std::path::PathBuf;

use clap::ValueEnum;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::options::{Answering, Stop, stop_text};
use super::output::shorten;
use super::setup::{self, Setup};
use crate::config::Tuning;
use crate::engine::protocol::{Conversation, Detail, MOST_RECALLED, Memory, Message, Prompt, Role};
use crate::error::{Error, Result, bail};

const QUOTED_CHARS: usize = 40;
const COUNT: &str = "a whole number, 0 or more";
const DETAILS: &str = "low, medium or full";
const MESSAGES: &str = r#"a list of {"role": "system" | "user" | "assistant", "content": text}"#;

/// A line, with the command line's options as its defaults.
pub struct Asked {
    /// `None` is the command line's.
    pub model: Option<String>,
    pub adapters: Vec<String>,
    /// The line's fields over its preset, over the command line.
    pub given: Tuning,
    pub stop: Vec<String>,
    /// Without the system prompt, which may be a specialist's.
    pub prompt: Prompt,
}

/// `command_line` is [`Setup::given_tuning`].
pub fn parse(line: &str, setup: &Setup, command_line: &Tuning) -> Result<Asked> {
    let mut fields = match serde_json::from_str(line) {
        Ok(Value::Object(map)) => Fields { map, known: Vec::new() },
        Ok(_) => bail!(r#"a request is a JSON object, such as {{"prompt": "Hello"}}."#),
        Err(cause) => bail!(
            "not valid JSON: {}. A batch has one object on each line.",
            cause.to_string().replace("at line 1 column", "at column")
        ),
    };
    let text: Option<String> = fields.take("prompt", "text")?;
    let list: Option<Value> = fields.take("messages", MESSAGES)?;
    let model = fields.take("model", "text")?;
    let chat: Option<String> = fields.take("chat", "text")?;
    let recall: Option<usize> = fields.take("recall", COUNT)?;
    if recall > Some(MOST_RECALLED) {
        bail!("recall must be from 0 to {MOST_RECALLED}.");
    }
    let adapters = fields.texts("adapters")?.unwrap_or_else(|| setup.options.loading.adapters.names.clone());
    let system: Option<String> = fields.take("system", "text")?;
    let raw: Option<bool> = fields.take("raw", "true or false")?;
    let thinking = fields.switch("thinking")?;
    let defaults = &setup.options.answering;
    // A default gives way to what the request asks for itself; only a request at odds with itself is an error.
    let wants_template =
        list.is_some() || thinking.is_some() || system.as_ref().is_some_and(|system| !system.is_empty());
    let raw = raw.unwrap_or(defaults.raw && !wants_template);
    let own = Answering {
        raw,
        thinking,
        preset: fields.take("preset", "text")?,
        system: system.clone(),
        max_tokens: fields.take("max_tokens", COUNT)?,
        temperature: fields.take("temperature", "a number")?,
        top_p: fields.take("top_p", "a number")?,
        top_k: fields.take("top_k", COUNT)?,
        min_p: fields.take("min_p", "a number")?,
        repeat_penalty: fields.take("repeat_penalty", "a number")?,
        seed: fields.take("seed", COUNT)?,
        speculate: fields.speculate()?,
        stop: fields.stop()?.unwrap_or_else(|| defaults.stop.clone()),
    };
    let images = fields.paths("images")?.unwrap_or_else(|| setup.options.pictures.files.clone());
    let detail: Option<String> = fields.take("detail", DETAILS)?;
    let known =
        |word: String| Detail::from_str(&word, true).map_err(|_| Error::new(format!("detail must be {DETAILS}.")));
    let detail = detail.map(known).transpose()?;
    fields.finish()?;
    if let Some(problem) = own.problem() {
        bail!("{problem}");
    }
    let given = match &own.preset {
        Some(name) => own.tuning().or(setup.settings.preset(name)?).or(&defaults.tuning()),
        None => own.tuning().or(command_line),
    };
    let prompt = match (text, list) {
        (Some(_), Some(_)) => bail!("give prompt or messages, not both."),
        (None, None) => bail!("a request needs prompt or messages."),
        (None, Some(_)) if raw => bail!("messages need the chat template, which raw turns off. Give a prompt."),
        (Some(text), None) => setup::prompt(text, raw),
        (None, Some(list)) => {
            let chat = conversation(list)?;
            if system.is_some() && chat.messages.iter().any(|message| message.role == Role::System) {
                bail!("give system or a system message, not both.");
            }
            setup::conversation(chat)
        }
    };
    let mut prompt = setup.illustrated(prompt.map_err(Error::new)?, &images)?;
    if let Prompt::Chat(Conversation { memory, detail: own, .. }) = &mut prompt {
        *own = detail.unwrap_or(*own);
        memory.recall = recall.unwrap_or(setup.settings.recall);
        memory.saved = chat.and_then(|name| setup.settings.saved(&setup.folders.cache, format!("batch {name}")));
    } else if chat.is_some() {
        bail!("chat names a conversation, which needs the chat template that raw turns off.");
    }
    Ok(Asked { model, adapters, given, stop: own.stop.texts, prompt })
}

pub fn conversation(list: Value) -> Result<Conversation> {
    let Value::Array(items) = list else { bail!("messages must be {MESSAGES}.") };
    let message = |item| {
        let Value::Object(mut map) = item else { bail!("must be an object with role and content.") };
        if let Some(Value::String(role)) = map.get_mut("role") {
            *role = role.trim().to_lowercase();
        }
        // As transformers takes it. Its pictures are given beside it.
        if let Some(Value::Array(parts)) = map.get("content")
            && parts.iter().all(|part| {
                part["text"].is_string()
                    || part.as_object().is_some_and(|one| one.len() == 1 && part["type"] == "image")
            })
        {
            map["content"] = parts.iter().filter_map(|part| part["text"].as_str()).collect::<String>().into();
        }
        let mut fields = Fields { map, known: Vec::new() };
        let (role, content) = (fields.take("role", "system, user or assistant")?, fields.take("content", "text")?);
        let is_pinned = fields.take("pinned", "true or false")? == Some(true);
        let images = fields.paths("images")?.unwrap_or_default();
        fields.finish()?;
        let (Some(role), Some(content)) = (role, content) else { bail!("needs both role and content.") };
        if role != Role::User && !images.is_empty() {
            bail!("only a message of the user's can have images.");
        }
        Ok((Message { role, content, pictures: setup::pictures(&images)? }, is_pinned))
    };
    let numbered = |(item, number)| message(item).map_err(|cause| Error::new(format!("message {number}: {cause}")));
    let (messages, pins): (Vec<_>, Vec<bool>) =
        items.into_iter().zip(1_usize..).map(numbered).collect::<Result<_>>()?;
    let memory = Memory { pinned: (0..pins.len()).filter(|&index| pins[index]).collect(), ..Memory::default() };
    Ok(Conversation { memory, ..messages.into() })
}

/// The fields of an object that have not been taken yet.
struct Fields {
    map: Map<String, Value>,
    known: Vec<&'static str>,
}

impl Fields {
    /// `null` is the same as leaving the field out.
    fn take<T: DeserializeOwned>(&mut self, name: &'static str, wanted: &str) -> Result<Option<T>> {
        self.known.push(name);
        let mut value = self.map.shift_remove(name).unwrap_or_default();
        // Data frames write a column of counts with gaps as `20.0`.
        if value.is_f64()
            && let Some(whole) = value.as_f64().filter(|x| x.fract() == 0.0 && (0.0..9e15).contains(x))
        {
            value = Value::from(whole as u64);
        }
        serde::Deserialize::deserialize(&value).map_err(|_| {
            Error::new(format!("{name} must be {wanted}, not {}.", shorten(&value.to_string(), QUOTED_CHARS)))
        })
    }

    /// One text counts as a list of one.
    fn texts(&mut self, name: &'static str) -> Result<Option<Vec<String>>> {
        if let Some(one @ Value::String(_)) = self.map.get_mut(name) {
            *one = Value::Array(vec![one.take()]);
        }
        self.take(name, "text or a list of texts")
    }

    fn paths(&mut self, name: &'static str) -> Result<Option<Vec<PathBuf>>> {
        Ok(self.texts(name)?.map(|texts| texts.into_iter().map(PathBuf::from).collect()))
    }

    /// Takes the command line's "on" and "off" too.
    fn switch(&mut self, name: &'static str) -> Result<Option<bool>> {
        if let Some(value) = self.map.get_mut(name)
            && let Some(word @ ("on" | "off")) = value.as_str().map(str::to_lowercase).as_deref()
        {
            *value = Value::Bool(word == "on");
        }
        self.take(name, "true or false")
    }

    fn speculate(&mut self) -> Result<Option<String>> {
        let typed: Option<String> = self.take("speculate", r#""auto", "off", "ngram" or a model's name"#)?;
        typed.as_deref().map(Tuning::checked_speculate).transpose().map_err(Error::new)
    }

    fn stop(&mut self) -> Result<Option<Stop>> {
        let Some(texts) = self.texts("stop")? else { return Ok(None) };
        let texts = texts.iter().map(|text| stop_text(text)).collect::<Result<_, _>>().map_err(Error::new)?;
        Ok(Some(Stop { texts }))
    }

    fn finish(self) -> Result<()> {
        match self.map.keys().next() {
            Some(name) => {
                bail!("unknown field \"{}\". The fields are {}.", shorten(name, QUOTED_CHARS), self.known.join(", "))
            }
            None => Ok(()),
        }
    }
}
