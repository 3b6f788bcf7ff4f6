//! The real binary against answers from transformers and PEFT: tokens, log-probabilities and greedy ids.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail it by panicking")]

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Expected {
    cases: Vec<Case>,
    chat: Option<Value>,
}

#[derive(Deserialize)]
struct Case {
    text: String,
    tokens: Value,
    logprobs: Vec<f64>,
    greedy: Vec<u64>,
    greedy_margin: Vec<f64>,
}

/// The mean error allowed in log-probabilities, and the margin below which a greedy step is a toss-up.
#[derive(Clone, Copy)]
struct Tolerance(f64, f64);

const FLOAT_ACTIVATIONS: Tolerance = Tolerance(0.02, 0.04);
const EIGHT_BIT_ACTIVATIONS: Tolerance = Tolerance(0.12, 0.5);
/// Rounding a tiny model's weights moves every greedy step.
const QUANTISED_ON_LOAD: Tolerance = Tolerance(0.2, f64::INFINITY);

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn check(
    model: &str,
    adapters: &[String],
    answers: &Path,
    quantize: &str,
    Tolerance(mean_error, clear_margin): Tolerance,
) {
    let expected: Expected = serde_json::from_slice(&std::fs::read(answers).unwrap()).unwrap();
    let home = tempfile::tempdir().unwrap();
    let sconce = |args: &[&str], input: &str| -> Vec<Value> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sconce"));
        command.args(args).args(["--json", "-m", model]).env("SCONCE_HOME", home.path());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "{model} {args:?}: {output:?}");
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
    };

    if let Some(chat) = expected.chat.filter(|_| adapters.is_empty()) {
        let found = sconce(&["tokenize", "--chat"], &chat["messages"].to_string());
        assert_eq!(found, [json!({"text": chat["text"], "tokens": chat["tokens"]})], "{model}");
    }
    for device in ["cpu", "candle-cpu"] {
        for case in &expected.cases {
            let (mut loading, label) =
                (vec!["--device", device, "--quantize", quantize], format!("{model} {adapters:?} on {device}"));
            loading.extend(adapters.iter().flat_map(|adapter| ["-a", adapter]));
            let score = sconce(&[&["score"], &loading[..]].concat(), &case.text).remove(0);
            assert_eq!(score["tokens"], case.tokens, "{label}");
            let found = Vec::<f64>::deserialize(&score["logprobs"]).unwrap();
            let error = found.iter().zip(&case.logprobs).map(|(a, b)| (a - b).abs()).sum::<f64>() / found.len() as f64;
            println!("{label}, --quantize {quantize}: mean error {error:.4}");
            assert!(found.len() == case.logprobs.len() && error <= mean_error, "{label}: mean error {error}");

            let clear = case.greedy_margin.iter().take_while(|&&margin| margin >= clear_margin).count();
            if clear > 0 {
                let greedy = ["run", "--raw", "--temperature", "0", "--max-tokens", &clear.to_string()];
                let events = sconce(&[&greedy[..], &loading].concat(), &case.text);
                let ids: Vec<_> = events.iter().filter_map(|event| event["id"].as_u64()).collect();
                assert_eq!(ids, case.greedy[..clear], "{label}");
            }
        }
    }
}

fn check_fixtures(names: &[&str], quantize: &str, tolerance: Tolerance) {
    for path in names.iter().map(|name| fixture(name)) {
        check(path.to_str().unwrap(), &[], &path.with_extension("").join("expected.json"), quantize, tolerance);
    }
}

/// Checks each adapter whose name is `wanted` on the file that `model` gives for its base, if it gives one.
fn check_adapters(wanted: fn(&str) -> bool, model: fn(&str) -> Option<String>, quantize: &str, tolerance: Tolerance) {
    let mut checked = 0;
    for path in std::fs::read_dir(fixture("adapters")).unwrap().map(|entry| entry.unwrap().path()) {
        let answers = path.with_extension("").join("expected.json");
        let facts: Value = serde_json::from_slice(&std::fs::read(&answers).unwrap()).unwrap();
        let Some(model) = model(facts["base"].as_str().unwrap()) else { continue };
        let scaled =
            |path: &Path, facts: &Value| format!("{}:{}", path.display(), facts["scale"].as_f64().unwrap_or(1.0));
        let adapters: Vec<_> = match facts["stack"].as_array() {
            Some(stack) => {
                stack.iter().map(|one| scaled(&path.with_file_name(one["adapter"].as_str().unwrap()), one)).collect()
            }
            None => vec![scaled(&path, &facts)],
        };
        if wanted(path.file_name().unwrap().to_str().unwrap()) {
            check(fixture(&model).to_str().unwrap(), &adapters, &answers, quantize, tolerance);
            checked += 1;
        }
    }
    assert!(checked > 0);
}

#[test]
fn adapters_on_a_folder_give_the_answers_of_peft() {
    check_adapters(|_| true, |base| Some(format!("models/{base}")), "none", FLOAT_ACTIVATIONS);
}

#[test]
fn adapters_on_a_gguf_give_the_answers_of_peft() {
    let gguf = |base: &str| Some(format!("models/{base}.gguf")).filter(|name| fixture(name).exists());
    check_adapters(|_| true, gguf, "none", FLOAT_ACTIVATIONS);
}

#[test]
fn adapters_on_a_quantised_base_stay_close_to_peft() {
    let one_of_each =
        |name: &str| ["llama-all", "llama-dora", "llama-qv.gguf", "kinds-embed-dora", "kinds-saved"].contains(&name);
    check_adapters(one_of_each, |base| Some(format!("models/{base}")), "q8", QUANTISED_ON_LOAD);
    check_adapters(
        |_| true,
        |base| (base == "llama-wide").then(|| "quants/q8_0.gguf".into()),
        "auto",
        QUANTISED_ON_LOAD,
    );
}

#[test]
fn folders_give_the_answers_of_transformers() {
    let folders = ["models/llama", "models/llama-new", "models/llama-sharded", "models/llama-wide"];
    check_fixtures(&folders, "none", FLOAT_ACTIVATIONS);
}

#[test]
fn unquantised_ggufs_give_the_answers_of_transformers() {
    let files = ["models/llama.gguf", "models/llama-wide.gguf", "models/mistral-nowindow.gguf", "quants/bf16.gguf"];
    check_fixtures(&files, "none", FLOAT_ACTIVATIONS);
}

#[test]
fn quantised_ggufs_give_the_answers_of_their_dequantised_weights() {
    for name in ["q4_0", "q4_1", "q5_0", "q8_0", "q4_k", "q6_k", "q4_k_m"] {
        check_fixtures(&[&format!("quants/{name}.gguf")], "auto", EIGHT_BIT_ACTIVATIONS);
    }
}

#[test]
fn quantising_on_load_stays_close() {
    check_fixtures(&["models/llama", "models/llama.gguf", "models/llama-wide"], "auto", QUANTISED_ON_LOAD);
}

#[test]
#[ignore = "downloads 259 MiB into the Hugging Face cache"]
fn the_real_smollm2_gives_the_answers_of_transformers() {
    let (model, answers) = ("HuggingFaceTB/SmolLM2-135M-Instruct", fixture("smollm2-135m.json"));
    check(model, &[], &answers, "none", FLOAT_ACTIVATIONS);
    check(model, &[], &answers, "auto", EIGHT_BIT_ACTIVATIONS);
}
