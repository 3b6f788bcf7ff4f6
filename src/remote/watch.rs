//! Asks the current model's server for its own figures, on a thread beside the answers.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::Emit;
use super::client::Client;
use super::faults::Fault;
use super::listing::{Product, count, items};
use super::model::Model;
use crate::aside;
use crate::engine::protocol::{Event, ServerFigures};
use crate::error::Result;

/// While nothing of ours is being answered, and while something is.
const PERIODS: [Duration; 2] = [Duration::from_secs(3), Duration::from_secs(1)];

/// The thread ends when this is dropped.
pub struct Watch(mpsc::Sender<bool>);

impl Watch {
    pub fn start(model: &Model, emit: Emit) -> Result<Self> {
        let (sender, changes) = mpsc::channel();
        let mut asking = Asking {
            client: model.client.clone(),
            product: model.product,
            id: model.own.id.clone(),
            lacks: Vec::new(),
            before: None,
        };
        aside::spawn("sconce-watch", move || {
            let mut is_answering = false;
            while asking.product != Product::Other {
                emit(Event::Server(asking.figures()));
                is_answering = match changes.recv_timeout(PERIODS[usize::from(is_answering)]) {
                    Ok(is_answering) => changes.try_iter().last().unwrap_or(is_answering),
                    Err(RecvTimeoutError::Timeout) => is_answering,
                    Err(RecvTimeoutError::Disconnected) => return,
                };
            }
        })?;
        Ok(Self(sender))
    }

    pub fn set_answering(&self, is_answering: bool) {
        let _ = self.0.send(is_answering);
    }
}

struct Asking {
    client: Client,
    product: Product,
    id: String,
    /// The routes that it does not have, which are not asked for again.
    lacks: Vec<&'static str>,
    /// vLLM's counts of generated and of prompt tokens at the last reading.
    before: Option<(Instant, [Option<f64>; 2])>,
}

impl Asking {
    fn figures(&mut self) -> ServerFigures {
        let read = match self.product {
            Product::Llama { .. } => {
                self.get("/metrics").and_then(|metrics| Ok(of_llama(&metrics, &json(self.get("/slots")?))))
            }
            Product::Vllm => self.get("/metrics").map(|metrics| of_vllm(&metrics, Instant::now(), &mut self.before)),
            _ => self.get("/api/ps").map(|loaded| of_ollama(&json(loaded), &self.id)),
        };
        let failed =
            |fault| ServerFigures { problem: Some(self.client.error(fault).to_string()), ..Default::default() };
        ServerFigures { server: self.client.server.name.clone(), ..read.unwrap_or_else(failed) }
    }

    /// Empty if the server keeps it to itself.
    fn get(&mut self, route: &'static str) -> Result<String, Fault> {
        if self.lacks.contains(&route) {
            return Ok(String::new());
        }
        match self.client.text(&self.product.route(route, &self.id), None, &|| false) {
            Err(Fault::NotFound(_) | Fault::Unauthorised | Fault::Redirected(_) | Fault::Status(501, _)) => {
                self.lacks.push(route);
                Ok(String::new())
            }
            // A router says so of a model that it has yet to load.
            Err(Fault::Status(400, _)) => Ok(String::new()),
            text => text,
        }
    }
}

fn json(text: String) -> Value {
    serde_json::from_str(&text).unwrap_or_default()
}

/// The values of a Prometheus metric under all its labels.
fn values<'a>(metrics: &'a str, name: &'a str) -> impl Iterator<Item = f64> + 'a {
    let value = move |line: &str| {
        let rest = line.strip_prefix(name).filter(|rest| rest.starts_with(['{', ' ']))?;
        rest.rsplit('}').next()?.split_whitespace().next()?.parse().ok()
    };
    metrics.lines().filter_map(value).filter(|value: &f64| (0.0..1e18).contains(value))
}

fn sum(metrics: &str, name: &str) -> Option<f64> {
    values(metrics, name).reduce(|a, b| a + b)
}

fn of_vllm(metrics: &str, now: Instant, before: &mut Option<(Instant, [Option<f64>; 2])>) -> ServerFigures {
    let totals = ["vllm:generation_tokens_total", "vllm:prompt_tokens_total"].map(|name| sum(metrics, name));
    let earlier = before.replace((now, totals));
    let [decode_tok_s, prefill_tok_s] = [0, 1].map(|which| {
        let (then, counts) = earlier?;
        // A count that has fallen is from after a restart.
        Some((totals[which]? - counts[which]?) / (now - then).as_secs_f64()).filter(|rate| (0.0..1e12).contains(rate))
    });
    let mean = |name| Some(sum(metrics, name)? / values(metrics, name).count() as f64);
    let [running, waiting] = ["vllm:num_requests_running", "vllm:num_requests_waiting"]
        .map(|name| sum(metrics, name).map(|count| count as u64));
    let kv_share =
        mean("vllm:kv_cache_usage_perc").or_else(|| mean("vllm:gpu_cache_usage_perc")).map(|share| share.min(1.0));
    ServerFigures { kv_share, running, waiting, decode_tok_s, prefill_tok_s, ..Default::default() }
}

fn of_llama(metrics: &str, slots: &Value) -> ServerFigures {
    let (own, slots) = (|name: &str| sum(metrics, &format!("llamacpp:{name}")), items(slots));
    let is_busy = |slot: &&Value| slot["is_processing"] == true || slot["state"] == 1;
    let busy = (!slots.is_empty()).then(|| slots.iter().filter(is_busy).count() as u64);
    // Its gauges start again at each reading, and its counts are for all the time that it has been working.
    let rate = |tokens, seconds| Some(own(tokens)? / own(seconds)?).filter(|rate| rate.is_finite());
    ServerFigures {
        kv_share: own("kv_cache_usage_ratio").map(|share| share.min(1.0)),
        running: own("requests_processing").map(|count| count as u64).or(busy),
        waiting: own("requests_deferred").map(|count| count as u64),
        decode_tok_s: rate("tokens_predicted_total", "tokens_predicted_seconds_total"),
        prefill_tok_s: rate("prompt_tokens_total", "prompt_seconds_total"),
        context: slots.first().and_then(|slot| count(&slot["n_ctx"])),
        ..Default::default()
    }
}

fn of_ollama(loaded: &Value, id: &str) -> ServerFigures {
    let own = items(&loaded["models"])
        .iter()
        .find(|model| model["name"] == id || model["model"] == id)
        .unwrap_or(&Value::Null);
    ServerFigures {
        vram_bytes: own["size_vram"].as_u64(),
        context: count(&own["context_length"]),
        ..Default::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn vllm_is_read_under_its_old_and_its_new_names_over_all_its_engines() {
        for usage in ["kv_cache_usage_perc", "gpu_cache_usage_perc"] {
            let metrics = |generated: u32| {
                format!(
                    "# HELP vllm:{usage} 9\nvllm:{usage}{{engine=\"0\",model_name=\"a }} b\"}} 0.25\nvllm:{usage}{{engine=\"1\"}} 7.5e-1\n\
                     vllm:num_requests_running{{engine=\"0\"}} 2.0\nvllm:num_requests_running{{engine=\"1\"}} 1.0 1700000000\n\
                     vllm:num_requests_waiting_by_reason{{reason=\"capacity\"}} 4.0\nvllm:generation_tokens_total {generated}\n"
                )
            };
            let (start, mut before) = (Instant::now(), None);
            let [first, second, restarted] = [(100, 0), (160, 2), (5, 3)].map(|(generated, seconds)| {
                of_vllm(&metrics(generated), start + Duration::from_secs(seconds), &mut before)
            });
            assert_eq!(first, ServerFigures { kv_share: Some(0.5), running: Some(3), ..Default::default() });
            assert_eq!([second.decode_tok_s, restarted.decode_tok_s], [Some(30.0), None]);
        }
    }

    #[test]
    fn llama_server_is_read_from_its_metrics_or_else_its_slots() {
        let metrics = "llamacpp:requests_processing 2\nllamacpp:requests_deferred 1\nllamacpp:kv_cache_usage_ratio 0.5\n\
                       llamacpp:tokens_predicted_total 90\nllamacpp:tokens_predicted_seconds_total 3\n\
                       llamacpp:prompt_tokens_total 0\nllamacpp:prompt_seconds_total 0\n";
        let wanted = ServerFigures {
            kv_share: Some(0.5),
            running: Some(2),
            waiting: Some(1),
            decode_tok_s: Some(30.0),
            ..Default::default()
        };
        assert_eq!(of_llama(metrics, &Value::Null), wanted);
        let slots = json!([{"n_ctx": 512, "is_processing": true}, {"state": 1}, {"is_processing": false}]);
        assert_eq!(of_llama("", &slots), ServerFigures { running: Some(2), context: Some(512), ..Default::default() });
    }

    #[test]
    fn ollama_reports_only_on_a_model_that_it_has_loaded() {
        let loaded = json!({"models": [{"name": "a:latest", "size_vram": 7, "context_length": 4096}]});
        assert_eq!(
            of_ollama(&loaded, "a:latest"),
            ServerFigures { vram_bytes: Some(7), context: Some(4096), ..Default::default() }
        );
        assert_eq!(of_ollama(&loaded, "b:latest"), ServerFigures::default());
    }
}
