//! The device draws the tokens that the host's sampler would.

use safetensors::Dtype;
use serde_json::{Value, json};

use crate::machine::{Machine, ONE_GPU, greedy, launches, with};
use crate::random::{SMALL, Shape, prompt};

const TOKENS: usize = 8;

/// Returns how many tokens were drawn on the device.
fn draws_as_the_cpu(vocab: usize, settings: &[Value]) -> usize {
    let machine = Machine::new(ONE_GPU);
    // Rounding in the KV cache moves logits by 0.0001, enough to reorder some of 128 candidates. With F32 and next to no
    // attention, both samplers see the same order.
    let model = Shape { layers: 1, vocab, dtype: Dtype::F32, attention: 1e-4, ..SMALL }.write(&machine, "model");
    let plain = json!({"temperature": 1, "top_k": 40, "top_p": 1, "min_p": 0, "repeat_penalty": 1});
    let plain = with(greedy(&prompt(60), TOKENS), &plain);
    let request = |(seed, settings)| with(with(plain.clone(), &json!({"seed": seed})), settings);
    let requests: Vec<_> = settings.iter().enumerate().map(request).collect();
    let [found, expected] = ["cuda", "cpu"]
        .map(|device| machine.batch(&["-m", &model, "--quantize", "none", "--device", device], &requests));
    let both = format!("{}\n{}", found.stdout, expected.stdout);
    for (settings, (found, expected)) in settings.iter().zip(found.endings().iter().zip(expected.endings())) {
        assert_eq!(found["text"], expected["text"], "{settings}\n{both}");
    }
    assert_eq!(found.tokens("id"), expected.tokens("id"));
    for (found, expected) in found.tokens("logprob").iter().zip(expected.tokens("logprob")) {
        assert!((found.as_f64().unwrap() - expected.as_f64().unwrap()).abs() < 1e-4, "{found} is not {expected}");
    }
    launches(&machine.calls_after_trial(), "draw_token")
}

#[test]
fn each_setting_draws_the_tokens_of_the_cpu_from_a_vocabulary_with_several_for_each_lane() {
    let settings = [
        json!({"temperature": 0}),
        json!({"top_k": 1}),
        json!({"top_k": 5, "temperature": 3}),
        json!({"top_k": 128, "temperature": 2}),
        json!({"top_k": 128, "temperature": 100}),
        json!({"top_p": 0.6}),
        json!({"min_p": 0.3}),
        json!({"top_k": 64, "top_p": 0.9, "min_p": 0.05, "temperature": 0.7, "repeat_penalty": 1.2}),
    ];
    assert!(draws_as_the_cpu(8203, &settings) >= settings.len() * (TOKENS - 1));
}

#[test]
fn the_repeat_penalty_covers_the_prompt_and_the_steps_queued_before() {
    // A penalty below 1 makes the tokens that were seen the likeliest, so leaving one out shows.
    let settings = [
        json!({"repeat_penalty": 0.2}),
        json!({"repeat_penalty": 0.5, "temperature": 2}),
        json!({"repeat_penalty": 0.7, "top_k": 3}),
        json!({"repeat_penalty": 5, "top_k": 1}),
    ];
    assert!(draws_as_the_cpu(512, &settings) >= settings.len() * (TOKENS - 1));
}

#[test]
fn settings_beyond_the_device_are_drawn_on_the_host_to_the_same_tokens() {
    assert!(draws_as_the_cpu(512, &[json!({"top_k": 129}), json!({"top_k": 0, "top_p": 0.9})]) < TOKENS);
}

#[test]
fn steps_queued_past_a_stop_are_discarded_and_leave_the_cache_sound() {
    let machine = Machine::new(ONE_GPU);
    let model = SMALL.write(&machine, "model");
    let loading = |device| ["-m", &model, "--quantize", "none", "--device", device];
    let whole = greedy(&prompt(25), 20);
    let pieces = machine.batch(&loading("cpu"), std::slice::from_ref(&whole)).tokens("text");
    let mut plain_pieces =
        pieces[4..].iter().filter_map(Value::as_str).filter(|text| text.len() > 2 && text.is_ascii());
    let requests = [with(whole.clone(), &json!({"stop": plain_pieces.next().unwrap()})), whole];
    let [found, expected] = ["cuda", "cpu"].map(|device| machine.batch(&loading(device), &requests));
    assert_eq!(found.endings()[0]["stop"], "stop");
    assert_eq!(found.tokens("id"), expected.tokens("id"));
}
