//! The real binary against answers from transformers and PEFT, on both back ends and split between them.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail it by panicking")]

#[path = "support/encoders.rs"]
mod encoders;
#[path = "support/lines.rs"]
mod lines;
#[path = "support/padded.rs"]
mod padded;
#[path = "support/reference.rs"]
mod reference;

use reference::*;

const EVERYWHERE: Reference =
    Reference { places: &[Place::on("cpu"), Place::on("candle-cpu"), Place::split("candle-cpu")], env: &[] };

/// Each is a folder, and most are also a GGUF file.
const FAMILIES: &[&str] = &[
    "gemma2",
    "gemma3",
    "gemma3-new",
    "gemma4",
    "mistral",
    "mistral-nowindow",
    "mixtral",
    "phi2",
    "phi3",
    "phi4-mini",
    "qwen2",
    "qwen3",
    "qwen3-moe",
    "qwen3-moe-new",
    "qwen3-yarn",
    "llama2",
    "gemma3-vision",
    "gemma4-moe",
    "gemma4-unified",
    "mistral-vision",
    "phi3-crossing",
    "qwen2-window",
    "qwen2.5-vl",
    "qwen3-moe-mixed",
    "qwen3-vl",
    "smolvlm",
];

fn gguf(base: &str) -> Option<String> {
    Some(format!("models/{base}.gguf")).filter(|name| fixture(name).exists())
}

#[test]
fn every_family_gives_the_answers_of_transformers_from_a_folder() {
    for family in FAMILIES {
        EVERYWHERE.check_fixtures(&[&format!("models/{family}")], "none", FLOAT_ACTIVATIONS);
    }
}

#[test]
fn every_family_gives_the_answers_of_transformers_from_a_gguf() {
    for name in FAMILIES.iter().filter_map(|family| gguf(family)) {
        EVERYWHERE.check_fixtures(&[&name], "none", FLOAT_ACTIVATIONS);
    }
}

#[test]
fn adapters_on_the_ggufs_of_other_families_give_the_answers_of_peft() {
    EVERYWHERE.check_adapters(|name| !is_for_llama(name), gguf, "none", FLOAT_ACTIVATIONS);
}

#[test]
fn adapters_on_the_folders_of_other_families_give_the_answers_of_peft() {
    EVERYWHERE.check_adapters(|name| !is_for_llama(name), folder, "none", FLOAT_ACTIVATIONS);
}

#[test]
fn recurrent_layers_give_those_answers_on_either_side_of_a_split() {
    const ACROSS: Place = Place { device: "candle-cpu", gpu_layers: Some(2) };
    let (across, models) = (
        Reference { places: &[ACROSS], env: &[] },
        ["models/qwen3.5", "models/qwen3.5.gguf", "models/qwen3.5-moe", "models/qwen3.5-moe.gguf"],
    );
    EVERYWHERE.check_fixtures(&models, "none", FLOAT_ACTIVATIONS);
    EVERYWHERE.check_fixtures(&models[..1], "q8", QUANTISED_ON_LOAD);
    across.check_adapters(|name| name.starts_with("qwen35-"), gguf, "none", FLOAT_ACTIVATIONS);
}

#[test]
fn adapters_on_a_folder_give_the_answers_of_peft() {
    EVERYWHERE.check_adapters(is_for_llama, folder, "none", FLOAT_ACTIVATIONS);
}

#[test]
fn adapters_on_a_gguf_give_the_answers_of_peft() {
    EVERYWHERE.check_adapters(is_for_llama, gguf, "none", FLOAT_ACTIVATIONS);
}

#[test]
fn adapters_on_a_quantised_base_stay_close_to_peft() {
    EVERYWHERE.check_adapters(one_of_each, folder, "q8", QUANTISED_ON_LOAD);
    EVERYWHERE.check_adapters(
        |_| true,
        |base| (base == "llama-wide").then(|| "quants/q8_0.gguf".into()),
        "auto",
        QUANTISED_ON_LOAD,
    );
}

#[test]
fn folders_give_the_answers_of_transformers() {
    EVERYWHERE.check_fixtures(&FOLDERS, "none", FLOAT_ACTIVATIONS);
}

#[test]
fn unquantised_ggufs_give_the_answers_of_transformers() {
    EVERYWHERE.check_fixtures(&FLOAT_GGUFS, "none", FLOAT_ACTIVATIONS);
}

#[test]
fn quantised_ggufs_give_the_answers_of_their_dequantised_weights() {
    EVERYWHERE.check_fixtures(&QUANTISED_GGUFS, "auto", EIGHT_BIT_ACTIVATIONS);
    EVERYWHERE.check_fixtures(&CODEBOOK_GGUFS, "auto", EIGHT_BIT_ACTIVATIONS);
}

#[test]
fn quantised_ggufs_give_those_answers_with_their_layer_on_either_side_of_a_split() {
    let (split, folder) = (Reference { places: &[Place::split("candle-cpu")], env: &[] }, tempfile::tempdir().unwrap());
    for (name, real) in QUANTISED_GGUFS.into_iter().flat_map(|name| [(name, 0), (name, 1)]) {
        let model = folder.path().join(format!("{real}-{}", name.replace('/', "-")));
        padded::write(&fixture(name), real, &model);
        let answers = fixture(name).with_extension("").join("expected.json");
        split.check(model.to_str().unwrap(), &[], &answers, "auto", EIGHT_BIT_ACTIVATIONS);
    }
}

#[test]
fn quantising_on_load_stays_close() {
    EVERYWHERE.check_fixtures(&["models/llama", "models/llama.gguf", "models/llama-wide"], "q8", QUANTISED_ON_LOAD);
}

#[test]
#[ignore = "downloads 259 MiB into the Hugging Face cache"]
fn the_real_smollm2_gives_the_answers_of_transformers() {
    let (model, answers) = ("HuggingFaceTB/SmolLM2-135M-Instruct", fixture("smollm2-135m.json"));
    EVERYWHERE.check(model, &[], &answers, "none", FLOAT_ACTIVATIONS);
    EVERYWHERE.check(model, &[], &answers, "q8", EIGHT_BIT_ACTIVATIONS);
}
