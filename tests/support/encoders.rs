//! Embeddings against those of sentence-transformers and transformers.

use serde::Deserialize;

use crate::lines::{fixture, read, sconce};

const MINI_LM: &str = "sentence-transformers/all-MiniLM-L6-v2";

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
fn the_real_minilm_gives_the_embeddings_of_sentence_transformers() {
    check(MINI_LM, &[], 0.001);
}
