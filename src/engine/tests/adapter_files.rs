//! Adapters that are damaged, of a kind that cannot run, or written in another way.

use std::collections::{BTreeMap, HashMap};

use rand::{Rng, SeedableRng};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::{Value, json};

use crate::engine::protocol::*;
use crate::engine::testing::{Driver, adapter, adapter_at, fixture, options};
use crate::engine::{inspect, inspect_adapter};

const TEXT: &str = "The keeper of the lighthouse wrote in his book.";
const QUERY: &str = "base_model.model.model.layers.0.self_attn.q_proj";

/// Each tensor's shape and F32 bytes.
type Tensors = BTreeMap<String, (Vec<usize>, Vec<u8>)>;

/// `llama-qv`, with its config's `keys` replaced and its tensors edited.
fn edited(keys: &Value, edit: impl Fn(&mut Tensors), header: Option<HashMap<String, String>>) -> tempfile::TempDir {
    let (from, to) = (fixture("adapters/llama-qv"), tempfile::tempdir().unwrap());
    let mut config: Value = serde_json::from_slice(&std::fs::read(from.join("adapter_config.json")).unwrap()).unwrap();
    config.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    std::fs::write(to.path().join("adapter_config.json"), config.to_string()).unwrap();
    let bytes = std::fs::read(from.join("adapter_model.safetensors")).unwrap();
    let stored = SafeTensors::deserialize(&bytes).unwrap().tensors().into_iter();
    let mut tensors = stored.map(|(name, view)| (name, (view.shape().to_vec(), view.data().to_vec()))).collect();
    edit(&mut tensors);
    let views =
        tensors.iter().map(|(name, (shape, data))| (name, TensorView::new(Dtype::F32, shape.clone(), data).unwrap()));
    std::fs::write(to.path().join("adapter_model.safetensors"), safetensors::serialize(views, header).unwrap())
        .unwrap();
    to
}

fn with(name: &str, shape: &[usize]) -> impl Fn(&mut Tensors) + use<> {
    let (name, shape) = (name.to_owned(), shape.to_vec());
    move |tensors| drop(tensors.insert(name.clone(), (shape.clone(), vec![0; 4 * shape.iter().product::<usize>()])))
}

fn renamed(from: &'static str, to: &'static str) -> impl Fn(&mut Tensors) {
    move |tensors| *tensors = tensors.iter().map(|(name, tensor)| (name.replace(from, to), tensor.clone())).collect()
}

/// The reason, which the headers alone must give too.
fn refusal(driver: &Driver, folder: &tempfile::TempDir) -> String {
    let (adapter, model) = (adapter_at(folder.path(), 1.0), inspect(&fixture("models/llama"), Quantize::None).unwrap());
    let foreseen = inspect_adapter(&adapter.source).and_then(|outline| outline.fits(&model)).unwrap_err().to_string();
    assert_eq!(driver.failure(Command::Adapt(vec![adapter.clone()])), format!("{}: {foreseen}", adapter.name));
    foreseen
}

#[test]
fn a_config_that_cannot_be_honoured_is_refused_by_name() {
    let driver = Driver::loaded(options("models/llama"));
    for (keys, reason) in [
        (json!({"init_lora_weights": "pissa_niter_4"}), "PiSSA"),
        (json!({"init_lora_weights": "olora"}), "OLoRA"),
        (json!({"init_lora_weights": "loftq"}), "LoftQ"),
        (json!({"loftq_config": {"loftq_bits": 4}}), "LoftQ"),
        (json!({"init_lora_weights": "novel"}), "\"novel\""),
        (json!({"peft_type": "IA3"}), "IA3"),
        (json!({"alora_invocation_tokens": [1, 2]}), "activated LoRA"),
        (json!({"layer_replication": [[0, 2], [1, 3]]}), "layer_replication"),
        (json!({"use_dora": true}), "has no magnitudes"),
        (json!({"r": 4}), "rank 4, but its weights have rank 8"),
        (json!({"lora_alpha": "ten"}), "lora_alpha has \"ten\""),
        (json!({"lora_alpha": 1e300}), "its alpha is"),
        (json!({"alpha_pattern": {"(": 1}}), "no regular expression"),
    ] {
        let refusal = refusal(&driver, &edited(&keys, |_| {}, None));
        assert!(refusal.contains(reason), "{refusal}");
    }
}

#[test]
fn no_tensor_is_passed_over() {
    let driver = Driver::loaded(options("models/llama"));
    let check = |edit: &dyn Fn(&mut Tensors), reason: &str| {
        let refusal = refusal(&driver, &edited(&json!({}), edit, None));
        assert!(refusal.contains(reason), "{refusal}");
    };
    check(&with(&format!("{QUERY}.lora_E"), &[8]), "q_proj.lora_E, which sconce cannot apply");
    check(&with("base_model.model.score.weight", &[2, 64]), "score.weight, for which llama has no place");
    check(&with("base_model.model.model.norm.bias", &[64]), "norm.bias, which sconce cannot apply");
    check(&with("base_model.model.lm_head.weight", &[514, 64]), "a vocabulary of 514 tokens, but llama has 512");
    check(&with(&format!("{QUERY}.lora_B.weight"), &[128, 8]), "is 128 by 8, but llama calls for 64 by 8");
    check(&with(&format!("{QUERY}.lora_A.default.weight"), &[8, 64]), "has both");
    check(&|tensors| drop(tensors.remove(&format!("{QUERY}.lora_B.weight"))), "q_proj has no lora_B");
    check(&renamed("layers.2.", "layers.5."), "a model of 6 layers, but llama has 3");
    check(&|tensors| tensors.retain(|name, _| !name.contains("layers.2.")), "a model of 2 layers, but llama has 3");
    check(&Tensors::clear, "is not a LoRA adapter");
}

#[test]
fn weights_that_are_no_numbers_are_refused() {
    let driver = Driver::loaded(options("models/llama"));
    for value in [f32::NAN, f32::NEG_INFINITY, 1e30] {
        let spoil =
            |tensors: &mut Tensors| tensors.values_mut().last().unwrap().1[..4].copy_from_slice(&value.to_le_bytes());
        let folder = edited(&json!({}), spoil, None);
        assert!(
            driver.failure(Command::Adapt(vec![adapter_at(folder.path(), 1.0)])).contains("lora_B.weight holds NaN")
        );
    }
}

#[test]
fn other_spellings_of_an_adapter_give_the_same_numbers() {
    let driver = Driver::loaded(options("models/llama"));
    driver.adapt(&[adapter("llama-qv", 1.0)]);
    let (expected, plain) = (driver.score(TEXT), json!({}));
    let in_header = edited(&plain, |_| {}, Some([("lora_alpha".into(), "10".into()), ("r".into(), "8".into())].into()));
    std::fs::remove_file(in_header.path().join("adapter_config.json")).unwrap();
    let first_match_wins = json!({"lora_alpha": 1, "alpha_pattern": {"proj": 2, "^model.*[qv]_proj": 10, "q_proj": 3}});
    for folder in [
        edited(&plain, renamed(".weight", ".default.weight"), None),
        edited(&plain, renamed("base_model.model.", ""), None),
        edited(&plain, renamed("model.model.", "model."), None),
        edited(&first_match_wins, |_| {}, None),
        in_header,
    ] {
        driver.adapt(&[adapter_at(&folder.path().join("adapter_model.safetensors"), 1.0)]);
        assert_eq!(driver.score(TEXT), expected);
    }
}

#[test]
fn no_damage_to_a_header_is_taken_for_a_bug() {
    let (driver, folder, mut rng) = (
        Driver::loaded(options("models/llama")),
        tempfile::tempdir().unwrap(),
        rand_chacha::ChaCha8Rng::seed_from_u64(1),
    );
    let mut refused = 0;
    for name in ["llama-qv.gguf", "llama-qv/adapter_model.safetensors"] {
        let whole = std::fs::read(fixture("adapters").join(name)).unwrap();
        for round in 0..150 {
            let (mut bytes, path) = (whole.clone(), folder.path().join(round.to_string()));
            let at = rng.random_range(0..1200);
            if round % 5 == 0 {
                bytes.truncate(at)
            } else {
                bytes[at] = b"\x00\x01\x02\xff0129"[rng.random_range(0..8)]
            }
            std::fs::write(&path, bytes).unwrap();
            if let Some(Event::Failed(text)) = driver.run(Command::Adapt(vec![adapter_at(&path, 1.0)])).pop() {
                assert!(!text.contains("bug"), "{text}");
                refused += 1;
            }
            driver.score(TEXT);
        }
    }
    assert!(refused > 150);
}
