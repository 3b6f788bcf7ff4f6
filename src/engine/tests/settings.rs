//! A model's settings, as a stranger may have written them.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::files::{copy_of, replace_file};
use crate::engine::generate::Answering;
use crate::engine::job::Job;
use crate::engine::load::load;
use crate::engine::model::{Spec, describe_config};
use crate::engine::protocol::*;
use crate::engine::testing::{fixture, options, request};
use crate::testing::seeded;

const FOLDERS: [&str; 10] = [
    "gemma2",
    "gemma3-vision",
    "gemma4",
    "gemma4-moe",
    "gemma4-unified",
    "mixtral",
    "phi2",
    "phi3",
    "qwen3-moe-mixed",
    "qwen3-yarn",
];
const GGUFS: [&str; 6] = ["gemma3", "gemma4", "gemma4-moe", "mixtral", "phi2", "phi3"];

fn config(model: &str) -> Value {
    serde_json::from_slice(&std::fs::read(fixture("models").join(model).join("config.json")).unwrap()).unwrap()
}

fn changed(model: &str, pointer: &str, value: Value) -> crate::error::Result<Spec> {
    let (mut config, (parent, key)) = (config(model), pointer.rsplit_once('/').unwrap());
    config.pointer_mut(parent).unwrap()[key] = value;
    describe_config(&config)
}

/// Of every value within `value`, but only of the first two of a list.
fn pointers(value: &Value, at: &str) -> Vec<String> {
    let keys = value.as_object().into_iter().flatten().map(|(key, inner)| (format!("{at}/{key}"), inner));
    let items =
        value.as_array().into_iter().flatten().take(2).zip(0..).map(|(inner, index)| (format!("{at}/{index}"), inner));
    keys.chain(items).flat_map(|(at, inner)| pointers(inner, &at).into_iter().chain([at])).collect()
}

/// Loads the model and answers with it, if it can. A fault in the engine is a panic here, or says that it is a bug.
fn survives(path: &std::path::Path) -> bool {
    let (job, request) = (Job::unwatched(), Request { max_tokens: Some(2), ..request("The") });
    let options = LoadOptions { path: path.to_owned(), context: Some(64), threads: Some(1), ..options("") };
    let answer = load(&options, None, &job, |_| ())
        .and_then(|mut model| Answering::new(&request, &model.text.clone(), &job)?.go_on(&mut model, None));
    !answer.is_err_and(|error| {
        ["hit a bug", "lacks weights", "reserve"].iter().any(|sign| error.to_string().contains(sign))
    })
}

#[test]
fn what_cannot_run_is_refused_by_name() {
    for (model, key, value, cause) in [
        ("gemma3-vision", "/model_type", json!("paligemma"), "is a paligemma model"),
        ("mistral-vision", "/text_config/model_type", json!("ministral3"), "is a ministral3 model"),
        ("gemma4", "/text_config/quantization_config", json!({"quant_method": "gptq"}), "with GPTQ"),
        ("gemma3", "/use_bidirectional_attention", json!(true), "both directions"),
        ("gemma3-new", "/layer_types", json!(["chunked_attention"]), "type \"chunked_attention\""),
        ("gemma4", "/text_config/num_kv_shared_layers", json!(5), "no earlier layer"),
        ("qwen2", "/hidden_act", json!("relu"), "activation relu"),
        ("qwen2", "/partial_rotary_factor", json!(0.5), "only part of each head"),
        ("phi2", "/qk_layernorm", json!(true), "qk_layernorm"),
        ("phi3", "/rope_scaling/long_factor", json!([1.0]), "long_factor do not match"),
        ("mixtral", "/num_experts_per_tok", json!(5), "5 of 4 experts"),
        ("mixtral", "/num_local_experts", json!(1_u64 << 40), "must be from 1 to"),
    ] {
        let error = changed(model, key, value).unwrap_err().to_string();
        assert!(error.contains(cause), "{model} {key}: {error}");
    }
}

#[test]
fn a_nested_config_gets_the_defaults_that_it_leaves_out() {
    let spec = describe_config(&json!({"model_type": "gemma3", "text_config": {
        "hidden_size": 2560, "intermediate_size": 10240, "model_type": "gemma3_text", "num_hidden_layers": 34,
        "rope_scaling": {"factor": 8.0, "rope_type": "linear"}, "sliding_window": 1024,
    }}))
    .unwrap();
    let [local, global] = [4, 5].map(|layer| spec.layers[layer].attention.unwrap());
    assert_eq!((global.heads, global.kv_heads, global.head_dim, spec.vocab), (8, 4, 256, 262_208));
    assert_eq!((local.window, global.window, spec.tied_head), (Some(1024), None, true));
    let frequency = |rope: usize| spec.ropes[rope].frequencies[64];
    assert!((frequency(local.rope) * 100.0 - 1.0).abs() < 1e-5 && (frequency(global.rope) * 8000.0 - 1.0).abs() < 1e-5);
}

#[test]
fn a_damaged_config_never_panics() {
    let odd = json!([
        null,
        0,
        1,
        2,
        3,
        7,
        16,
        64,
        -1,
        0.5,
        1e-300,
        1e300,
        1023,
        65535,
        u64::MAX,
        true,
        false,
        "",
        "yarn",
        "longrope",
        "proportional",
        "sliding_attention",
        "full_attention",
        [],
        [0],
        {}
    ]);
    let odd = odd.as_array().unwrap();
    for model in FOLDERS {
        let ((_home, folder), whole) = (copy_of(&format!("models/{model}")), config(model));
        let places = pointers(&whole, "");
        proptest!(seeded(40), |(damage in prop::collection::vec((0..places.len(), 0..odd.len()), 1..4))| {
            let mut config = whole.clone();
            for (place, value) in damage {
                config.pointer_mut(&places[place]).into_iter().for_each(|old| *old = odd[value].clone());
            }
            replace_file(&folder.join("config.json"), config.to_string().as_bytes());
            prop_assert!(survives(&folder), "{config}");
        });
        // Reading the settings is cheap enough to try every single change.
        for (place, value) in places.iter().flat_map(|place| odd.iter().map(move |value| (place, value))) {
            let mut config = whole.clone();
            *config.pointer_mut(place).unwrap() = value.clone();
            let _ = describe_config(&config);
        }
    }
}

#[test]
fn damaged_gguf_settings_never_panic() {
    let (home, odd) =
        (tempfile::tempdir().unwrap(), [0, 1, 2, 3, 7, 16, 64, 1023, 65535, u32::MAX, f32::INFINITY.to_bits()]);
    for model in GGUFS {
        let whole = std::fs::read(fixture(&format!("models/{model}.gguf"))).unwrap();
        let prefix = format!("\0{}.", model.replace("-moe", "").replace("mixtral", "llama"));
        // A key follows its length of eight bytes. Its value follows its type, and in a list twelve bytes more.
        let keys = (7..whole.len().min(1 << 16)).filter(|&at| whole[at..].starts_with(prefix.as_bytes()));
        let values = keys.map(|at| at + 1 + usize::from(whole[at - 7]) + 4);
        let places: Vec<_> = values.map(|at| if whole[at - 4] == 9 { at + 12 } else { at }).collect();
        assert!(places.len() > 8, "{model}");
        proptest!(seeded(40), |(damage in prop::collection::vec((0..places.len(), 0..odd.len()), 1..3))| {
            let (mut bytes, path) = (whole.clone(), home.path().join("damaged.gguf"));
            for (place, value) in damage {
                bytes[places[place]..][..4].copy_from_slice(&odd[value].to_le_bytes());
            }
            replace_file(&path, &bytes);
            prop_assert!(survives(&path));
        });
    }
}
