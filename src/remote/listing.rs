//! What a server is, and the models and specialists that it has.

use std::path::Path;

use serde_json::Value;

use super::client::{Client, Stop};
use super::faults::Fault;
use crate::engine::model_name;
use crate::error::{Result, bail};
use crate::http::link;

const MOST_MODELS: usize = 2000;
const NAMED_IN_AN_ERROR: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    /// A router has several models, and each request names one.
    Llama {
        is_router: bool,
    },
    Vllm,
    Ollama,
    Other,
}

impl Product {
    pub fn name(self) -> &'static str {
        match self {
            Self::Llama { .. } => "llama-server",
            Self::Vllm => "vLLM",
            Self::Ollama => "Ollama",
            Self::Other => "OpenAI-style",
        }
    }

    /// One of llama-server's own routes, for the model with this `id`. Asking does not load it.
    pub(super) fn route(self, route: &str, id: &str) -> String {
        match self {
            Self::Llama { is_router: true } => format!("{route}?model={}&autoload=false", link::escape(id)),
            _ => route.into(),
        }
    }
}

/// A model or a specialist.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Offered {
    /// Short, and unique on its server.
    pub name: String,
    /// What a request calls it.
    pub id: String,
    pub context: Option<usize>,
    pub bytes: Option<u64>,
    /// The list says that it takes pictures, as llama-server's can.
    pub sees: bool,
    /// For a specialist, the id of its model.
    pub parent: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    pub server: String,
    pub url: String,
    pub product: Product,
    pub models: Vec<Offered>,
    pub specialists: Vec<Offered>,
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], |all| &all[..all.len().min(MOST_MODELS)])
}

pub(super) fn count(value: &Value) -> Option<usize> {
    value.as_u64().filter(|&count| count > 0).map(|count| count.min(u32::MAX.into()) as usize)
}

/// A path gives way to its last part. A name that is taken gets a number.
fn named(mut all: Vec<Offered>) -> Vec<Offered> {
    let short = |one: &Offered| match one.name.starts_with(['/', '.']) || one.name.to_lowercase().ends_with(".gguf") {
        true => model_name(Path::new(one.name.trim_start_matches('@').rsplit('\\').next().unwrap_or_default())),
        false => one.name.clone(),
    };
    let names: Vec<_> = all.iter().map(short).collect();
    for (at, (one, name)) in all.iter_mut().zip(&names).enumerate() {
        one.name = if names[..at].contains(name) { format!("{name}-{at}") } else { name.clone() };
    }
    all
}

/// The LoRA adapters of one of llama-server's models. Their ids are numbers.
pub(super) fn adapters_of(client: &Client, product: Product, model: &str, stop: Stop) -> Result<Vec<Offered>, Fault> {
    let list = match client.json(&product.route("/lora-adapters", model), None, stop) {
        // A proxy in front of it may pass on only `/v1`.
        Err(Fault::NotFound(_) | Fault::Status(..) | Fault::Garbled | Fault::Unauthorised | Fault::Redirected(_)) => {
            Value::Null
        }
        list => list?,
    };
    let adapter = |one: &Value| {
        let (name, id) = (one["path"].as_str()?.into(), one["id"].as_u64()?.to_string());
        Some(Offered { name, id, parent: Some(model.into()), ..Offered::default() })
    };
    Ok(named(items(&list).iter().filter_map(adapter).collect()))
}

impl Listing {
    pub(super) fn of(client: &Client, stop: Stop) -> Result<Self, Fault> {
        let reply = client.json("models", None, stop)?;
        // An Ollama with no models has `null` there.
        let cards = items(reply.get("data").ok_or(Fault::Garbled)?);
        let is_by = |owner: &str| cards.iter().any(|card| card["owned_by"] == owner);
        let product = if is_by("llamacpp") {
            Product::Llama { is_router: cards.iter().any(|card| card["status"].is_object()) }
        } else if is_by("vllm") {
            Product::Vllm
        } else if client.json("/api/version", None, stop).is_ok_and(|reply| reply["version"].is_string()) {
            Product::Ollama
        } else {
            Product::Other
        };
        let offered = |card: &Value| {
            let id = card["id"].as_str().filter(|id| !id.is_empty())?;
            let parent = card["parent"].as_str().filter(|_| product == Product::Vllm).map(String::from);
            let (context, bytes) = (count(&card["max_model_len"]), card["meta"]["size"].as_u64());
            let mut own = items(&reply["models"]).iter().filter(|one| one["model"] == id);
            let sees = own.any(|one| items(&one["capabilities"]).iter().any(|what| what == "multimodal"));
            Some(Offered { name: id.into(), id: id.into(), context, bytes, sees, parent })
        };
        let (mut specialists, models): (Vec<_>, _) =
            named(cards.iter().filter_map(offered).collect()).into_iter().partition(|one| one.parent.is_some());
        if matches!(product, Product::Llama { .. }) {
            let is_up = |card: &&Value| card["status"]["value"].as_str().is_none_or(|status| status == "loaded");
            for id in cards.iter().filter(is_up).filter_map(|card| card["id"].as_str()) {
                specialists.extend(adapters_of(client, product, id, stop)?);
            }
        }
        Ok(Self { server: client.server.name.clone(), url: client.server.url.clone(), product, models, specialists })
    }

    /// By a whole or partial name. None means the only one.
    pub fn model(&self, typed: &str) -> Result<&Offered> {
        self.only("model", typed, &self.models)
    }

    pub fn specialist(&self, typed: &str) -> Result<&Offered> {
        self.only("specialist", typed, &self.specialists)
    }

    /// vLLM serves one model, under any number of names.
    pub fn fits(&self, specialist: &Offered, model: &Offered) -> bool {
        let is_anothers = |parent: &String| *parent != model.id && self.product != Product::Vllm;
        !specialist.parent.as_ref().is_some_and(is_anothers)
    }

    fn only<'a>(&self, what: &str, typed: &str, all: &'a [Offered]) -> Result<&'a Offered> {
        let (server, wanted) = (&self.server, typed.trim().to_lowercase());
        let tests: [&dyn Fn(&Offered) -> bool; 3] = [
            &|one| one.name == typed || one.id == typed,
            &|one| [wanted.clone(), format!("{wanted}:latest")].contains(&one.name.to_lowercase()),
            &|one| one.name.to_lowercase().contains(&wanted),
        ];
        let found = tests
            .into_iter()
            .map(|test| Vec::from_iter(all.iter().filter(|one| test(one))))
            .find(|found| !found.is_empty());
        let list = |some: &[&Offered]| {
            let more =
                (some.len() > NAMED_IN_AN_ERROR).then(|| format!("\n  and {} more", some.len() - NAMED_IN_AN_ERROR));
            some.iter()
                .take(NAMED_IN_AN_ERROR)
                .map(|one| format!("\n  @{server}/{}", one.name))
                .chain(more)
                .collect::<String>()
        };
        match found.unwrap_or_default()[..] {
            [first, ref others @ ..] if others.iter().all(|other| other.name == first.name) => Ok(first),
            [] if all.is_empty() => bail!("{server}: the server has no {what}s."),
            [] => bail!("{server}: the server has no {what} \"{typed}\". It has:{}", list(&Vec::from_iter(all))),
            ref several if wanted.is_empty() => {
                bail!("{server}: the server has {} {what}s. Choose one:{}", several.len(), list(several))
            }
            ref several => bail!(
                "\"{typed}\" matches {} {what}s on {server}. Give more of the name:{}",
                several.len(),
                list(several)
            ),
        }
    }
}
