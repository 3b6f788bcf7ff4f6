//! A server's model that has been chosen, and the specialists that it can be given.

use std::collections::HashMap;
use std::sync::Mutex;

use serde_json::json;

use super::client::{Client, Stop};
use super::faults::Fault;
use super::listing::{Listing, Offered, Product, count, items};
use crate::config::Server;
use crate::engine::protocol::{Adapter, Host, ModelInfo, Placement, REMOTE, Served, UNKNOWN_CONTEXT};
use crate::error::{Result, bail};

/// Pictures as data URLs, by their contents and longest side.
pub type Written = HashMap<(u128, u32), String>;

pub struct Model {
    pub client: Client,
    pub product: Product,
    pub own: Offered,
    pub info: ModelInfo,
    /// Those of the latest request, which the next is likely to repeat.
    pub written: Mutex<Written>,
}

impl Model {
    pub fn open(servers: &[Server], served: Served, stop: Stop) -> Result<Self> {
        let client = Client::of(servers, served)?;
        let listing = Listing::of(&client, stop).map_err(|fault| client.error(fault))?;
        let (own, product) = (listing.model(served.name)?.clone(), listing.product);
        // What a server does not say, it is left to refuse.
        let (mut context, mut sees, mut reasons, mut format) = (own.context, true, true, String::new());
        let is_llama = matches!(product, Product::Llama { .. });
        let props = is_llama.then(|| client.json(&product.route("/props", &own.id), None, stop));
        // Its list needs no key. An empty request tells a wrong key from a proxy that passes on only `/v1`.
        if let Some(Err(Fault::Unauthorised)) = props
            && let Err(fault @ Fault::Unauthorised) = client.json("chat/completions", Some(&json!({})), stop)
        {
            return Err(client.error(fault));
        }
        if let Some(Ok(props)) = props {
            context = count(&props["default_generation_settings"]["n_ctx"]);
            sees = props["modalities"]["vision"] == true;
            reasons = props["chat_template"].as_str().is_some_and(|source| source.contains("enable_thinking"));
        } else if product == Product::Ollama
            && let Ok(shown) = client.json("/api/show", Some(&json!({"model": own.id})), stop)
        {
            let can = |what: &str| {
                shown["capabilities"].is_null() || items(&shown["capabilities"]).iter().any(|one| one == what)
            };
            (sees, reasons) = (can("vision"), can("thinking"));
            format = shown["details"]["quantization_level"].as_str().unwrap_or_default().chars().take(12).collect();
        }
        let Server { name, url, .. } = client.server.clone();
        let info = ModelInfo {
            name: own.name.clone(),
            format,
            quantised_from: None,
            kv: Default::default(),
            attending: Default::default(),
            backend: format!("{REMOTE} {name}"),
            placement: Placement {
                why: format!("{} runs on {url}, and the conversation is sent there.", own.name),
                ..Placement::default()
            },
            threads: 0,
            context: context.unwrap_or(UNKNOWN_CONTEXT),
            weight_bytes: 0,
            sampling: Default::default(),
            thinking: reasons.then_some(true),
            sees,
            host: Some(Box::new(Host { name, product: product.name(), url })),
        };
        Ok(Self { client, product, own, info, written: Mutex::default() })
    }

    /// What the server calls each that is on, with its scale. An error starts with the specialist's name.
    pub fn fitted(&self, adapters: &[Adapter], stop: Stop) -> Result<Vec<(Offered, f32)>> {
        let (server, mut fitted) = (&self.client.server.name, Vec::new());
        for Adapter { name, source, .. } in adapters {
            match source.path().and_then(Served::of) {
                None => bail!("{name}: it is on this machine, and {server} uses only its own specialists."),
                Some(served) if served.server != server => {
                    bail!("{name}: it is on {}, and not on {server}.", served.server)
                }
                Some(_) => {}
            }
        }
        if adapters.is_empty() {
            return Ok(fitted);
        }
        let listing = Listing::of(&self.client, stop).map_err(|fault| self.client.error(fault))?;
        for Adapter { name, scale, .. } in adapters {
            let mut fitting = listing.specialists.iter().filter(|one| listing.fits(one, &self.own));
            let Some(found) = fitting.find(|one| one.name == *name) else {
                bail!("{name}: {server} does not have it for {}.", self.own.name)
            };
            match self.product {
                _ if *scale == 0.0 => {}
                Product::Vllm if *scale != 1.0 => bail!("{name}: vLLM takes a specialist at its own scale only."),
                Product::Vllm if !fitted.is_empty() => bail!("{name}: vLLM takes one specialist at a time."),
                _ => fitted.push((found.clone(), *scale)),
            }
        }
        Ok(fitted)
    }
}
