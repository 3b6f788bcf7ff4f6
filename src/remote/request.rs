//! Words a request in a server's dialect.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::client::Stop;
use super::listing::{Offered, Product, adapters_of};
use super::model::{Model, Written};
use crate::aside::Aside;
use crate::engine::protocol::{Conversation, Detail, Message, Picture, Prompt, Request, Role, Sampling, THINK_END};
use crate::engine::without_reasoning;
use crate::error::{Result, bail};

/// The part of an answer that a server is to go on from.
pub fn begun(chat: &Conversation) -> &str {
    chat.begun.rsplit_once(THINK_END).map_or(&chat.begun, |(_, body)| body.trim_start())
}

/// The route and the body.
pub fn of(
    model: &Model,
    specialists: &[(Offered, f32)],
    request: &Request,
    stop: Stop,
) -> Result<(&'static str, Value)> {
    let mut body = json!({"model": model.own.id, "stream": true, "stream_options": {"include_usage": true}});
    let route = match &request.prompt {
        Prompt::Raw(text) => {
            body["prompt"] = json!(text);
            // Unlike a chat's, its default is 16.
            if model.product == Product::Vllm {
                body["max_tokens"] = Value::Null;
            }
            "completions"
        }
        Prompt::Chat(chat) => {
            conversation(model, chat, &mut body, stop)?;
            if request.runners_up > 0 {
                (body["logprobs"], body["top_logprobs"]) = (json!(true), json!(request.runners_up + 1));
            }
            "chat/completions"
        }
    };
    settings(model.product, request, &mut body);
    match model.product {
        Product::Llama { .. } => {
            // Their numbers can change when the server restarts, and one that is not named may keep its own scale.
            let all = adapters_of(&model.client.patient(), model.product, &model.own.id, stop)
                .map_err(|fault| model.client.error(fault))?;
            if let Some((gone, _)) = specialists.iter().find(|(one, _)| all.iter().all(|other| other.name != one.name))
            {
                bail!("{}: {} no longer has it.", gone.name, model.client.server.name);
            }
            let scale = |one: &Offered| {
                specialists.iter().filter(|(own, _)| own.name == one.name).fold(0.0, |sum, (_, scale)| sum + scale)
            };
            if !all.is_empty() {
                body["lora"] = all
                    .iter()
                    .map(|one| json!({"id": one.id.parse::<u64>().ok(), "scale": number(scale(one))}))
                    .collect();
            }
        }
        _ => specialists.iter().for_each(|(one, _)| body["model"] = json!(one.id)),
    }
    Ok((route, body))
}

/// With the digits that were typed.
fn number(value: f32) -> Value {
    json!(value.to_string().parse::<f64>().ok())
}

/// What the user has not chosen is left to the server, which has the model's own files.
fn settings(product: Product, request: &Request, body: &mut Value) {
    let Sampling { temperature, top_k, top_p, min_p, repeat_penalty } = request.sampling;
    let is_llama = matches!(product, Product::Llama { .. });
    let is_greedy = temperature == Some(0.0) && (is_llama || product == Product::Vllm);
    let fields = [
        ("temperature", temperature.map(number)),
        ("top_p", top_p.map(number)),
        ("top_k", top_k.map(|most| if most == 0 && product == Product::Vllm { json!(-1) } else { json!(most) })),
        ("min_p", min_p.map(number)),
        (
            if is_llama { "repeat_penalty" } else { "repetition_penalty" },
            repeat_penalty.or(is_greedy.then_some(1.0)).map(number),
        ),
        ("max_tokens", request.max_tokens.map(Value::from)),
        ("seed", request.seed.map(|seed| json!(seed % (1 << 63)))),
        ("stop", (!request.stop.is_empty()).then(|| json!(request.stop))),
    ];
    for (name, value) in fields {
        value.into_iter().for_each(|value| body[name] = value);
    }
}

fn conversation(model: &Model, chat: &Conversation, body: &mut Value, stop: Stop) -> Result<()> {
    if !model.info.sees && chat.messages.last().is_some_and(|last| !last.pictures.is_empty()) {
        bail!("{} cannot see pictures on {}. Choose a model that can.", model.info.name, model.client.server.name);
    }
    let (mut messages, mut written) = (Vec::new(), Written::new());
    for message @ Message { role, content, pictures } in &chat.messages {
        let text = if without_reasoning(message).len() < content.len() {
            without_reasoning(message).trim_start()
        } else {
            content
        };
        let content = if pictures.is_empty() || !model.info.sees {
            json!("[a picture]\n".repeat(pictures.len()) + text)
        } else {
            let parts = pictures.iter().map(|one| part(model, one, chat.detail, &mut written, stop));
            parts.chain([Ok(json!({"type": "text", "text": text}))]).collect::<Result<_>>()?
        };
        messages.push(json!({"role": role, "content": content}));
    }
    if !begun(chat).is_empty() {
        if model.product == Product::Other {
            bail!("{} cannot go on with an answer. Ask for it again instead.", model.client.server.name);
        }
        messages.push(json!({"role": Role::Assistant, "content": begun(chat)}));
        if model.product == Product::Vllm {
            (body["continue_final_message"], body["add_generation_prompt"]) = (json!(true), json!(false));
        }
    }
    body["messages"] = messages.into();
    model.written.lock().into_iter().for_each(|mut latest| *latest = std::mem::take(&mut written));
    match (chat.thinking.filter(|_| model.info.thinking.is_some()), model.product) {
        (None, _) => {}
        (Some(is_on), Product::Ollama) => body["reasoning_effort"] = json!(if is_on { "medium" } else { "none" }),
        (Some(is_on), _) => body["chat_template_kwargs"] = json!({"enable_thinking": is_on}),
    }
    Ok(())
}

/// Written anew, so that every server sees it upright, and none gets the place or the camera from its file.
fn part(model: &Model, picture: &Picture, detail: Detail, written: &mut Written, stop: Stop) -> Result<Value> {
    let longest = [512, 1024, 2048][picture.seen_in(detail) as usize];
    let (key, picture) = ((picture.id(), longest), picture.clone());
    let kept = model.written.lock().ok().and_then(|latest| latest.get(&key).cloned());
    let write = move || {
        let (kind, bytes) = picture.written_anew(longest)?;
        Ok(format!("data:{kind};base64,{}", STANDARD.encode(bytes)))
    };
    let url = kept.map_or_else(|| Aside::start(write)?.wait(stop), Ok)?;
    written.insert(key, url.clone());
    Ok(json!({"type": "image_url", "image_url": {"url": url}}))
}
