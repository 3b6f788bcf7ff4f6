//! Embeddings against those of sentence-transformers and transformers, and routing with the real encoder.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::reference::fixture;

const MINI_LM: &str = "sentence-transformers/all-MiniLM-L6-v2";

fn read(name: &str) -> Value {
    serde_json::from_slice(&fs::read(fixture(name)).unwrap()).unwrap()
}

fn sconce(home: &Path, args: &[&str], lines: &[String]) -> Vec<Value> {
    let mut input = tempfile::NamedTempFile::new().unwrap();
    input.write_all(lines.join("\n").as_bytes()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_sconce"));
    command.args(args).arg("--json").env("SCONCE_HOME", home).stdin(Stdio::from(input.reopen().unwrap()));
    let output = command.output().unwrap();
    assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}

/// A distance of 0.04 between unit vectors is a cosine of 0.9992.
fn check(name: &str, options: &[&str], most_distance: f64) {
    let (expected, home) = (read("encoders/expected.json"), tempfile::tempdir().unwrap());
    let wanted = Vec::<Vec<f64>>::deserialize(&expected["embeddings"][name]).unwrap();
    let texts = Vec::<String>::deserialize(&expected["texts"]).unwrap();
    let model = if name == MINI_LM { name.into() } else { fixture(name) };
    let args = [&["embed", "-m", model.to_str().unwrap()], options].concat();
    let lines = sconce(home.path(), &args, &texts[..wanted.len()]);
    assert_eq!(lines.len(), wanted.len());
    for ((line, wanted), text) in lines.iter().zip(wanted).zip(texts) {
        let found = Vec::<f64>::deserialize(&line["embedding"]).unwrap();
        let distance = found.iter().zip(&wanted).map(|(a, b)| (a - b).powi(2)).sum::<f64>().sqrt();
        println!("{name} {options:?}: distance {distance:.6}");
        assert!(found.len() == wanted.len() && distance <= most_distance, "{name}: {distance} for {text:?}");
    }
}

#[test]
fn each_family_and_pooling_gives_the_embeddings_of_sentence_transformers() {
    for name in ["encoders/bert", "encoders/distilbert", "encoders/roberta", "encoders/mpnet"] {
        check(name, &[], 0.001);
    }
}

#[test]
fn a_chat_model_gives_the_mean_of_transformers_hidden_states() {
    for name in ["models/llama", "models/qwen3.5"] {
        for place in [&["--device=cpu"][..], &["--device=candle-cpu"], &["--device=candle-cpu", "--gpu-layers=1"]] {
            check(name, &[place, &["--quantize=none"]].concat(), 0.01);
        }
    }
}

#[test]
#[ignore = "downloads 87 MiB into the Hugging Face cache"]
fn the_real_minilm_gives_the_embeddings_of_sentence_transformers_and_routes_nine_in_ten_messages_right() {
    check(MINI_LM, &[], 0.001);
    for set in ["tuning", "held-out"] {
        let share = share_routed_right(set);
        assert!(set == "tuning" || share >= 0.9, "{share}");
    }
}

fn share_routed_right(name: &str) -> f64 {
    let (set, home) = (read(&format!("routing/{name}.json")), tempfile::tempdir().unwrap());
    for specialist in set["specialists"].as_array().unwrap() {
        let folder = home.path().join("adapters").join(specialist["name"].as_str().unwrap());
        fs::create_dir_all(&folder).unwrap();
        for file in ["adapter_config.json", "adapter_model.safetensors"] {
            fs::copy(fixture("adapters/llama-qv").join(file), folder.join(file)).unwrap();
        }
        let card = format!("description = {}\nexamples = {}\n", specialist["description"], specialist["examples"]);
        fs::write(folder.join("specialist.toml"), card).unwrap();
    }
    let messages = Vec::<(Option<String>, String)>::deserialize(&set["messages"]).unwrap();
    let requests: Vec<_> = messages.iter().map(|(_, text)| json!({"prompt": text}).to_string()).collect();
    let model = fixture("models/llama");
    let args = ["run", "--batch", "-", "-m", model.to_str().unwrap(), "-a", "auto", "--max-tokens", "1"];
    let answers: Vec<_> = sconce(home.path(), &args, &requests).into_iter().filter(|e| e["event"] == "done").collect();
    assert_eq!(answers.len(), messages.len());
    // Right and all, for messages meant for a specialist and for none.
    let mut counts = [[0_u32; 2]; 2];
    for ((label, _), done) in messages.iter().zip(answers) {
        let [right, all] = &mut counts[usize::from(label.is_none())];
        (*right, *all) = (*right + u32::from(done["adapters"][0].as_str() == label.as_deref()), *all + 1);
    }
    let [[right, all], [right_of_none, all_of_none]] = counts;
    println!("{name}: {right} of {all} meant for a specialist, and {right_of_none} of {all_of_none} meant for none");
    f64::from(right + right_of_none) / f64::from(all + all_of_none)
}
