//! `--speculate`. How much is drafted depends on the machine, but a model that is named is always tried.

use serde_json::{Value, json};

use crate::home::{Home, LLAMA, assert_has, fixture};

const GREEDY: [&str; 7] = ["--raw", "--temperature", "0", "--max-tokens", "12", "-m", LLAMA];

fn home() -> Home {
    let home = Home::new();
    home.install("models/llama.gguf", "sconce/models/twin.gguf");
    home.install("models/llama2.gguf", "sconce/models/stranger.gguf");
    home
}

fn batch(home: &Home, args: &[&str], values: &[Value]) -> Vec<Value> {
    let line = |value| format!("{}\n", json!({"prompt": "The lamp is lit. The lamp is", "speculate": value}));
    let input: String = values.iter().map(line).collect();
    home.pipe(&[&["run", "--batch", "-"], &GREEDY[..], args].concat(), input).ok().endings()
}

#[test]
fn a_request_wins_over_the_command_line_and_that_over_the_config_and_none_changes_the_text() {
    let home = home();
    home.write("sconce/config.toml", "[engine]\nthreads = 1\nspeculate = \"twin\"\n");
    let by_config = batch(&home, &[], &[Value::Null, json!("OFF"), json!("ngram"), json!("auto")]);
    let by_option = batch(&home, &["--speculate", "off"], &[Value::Null, json!("twin")]);
    for done in by_config.iter().chain(&by_option) {
        assert_eq!((&done["text"], &done["completion_tokens"]), (&by_config[1]["text"], &json!(12)));
    }
    for done in [&by_config[0], &by_option[1]] {
        assert!(done["accepted"].as_u64() > Some(0) && done["drafted"].as_u64() >= done["accepted"].as_u64(), "{done}");
    }
    assert_eq!([&by_config[1]["drafted"], &by_option[0]["drafted"]], [0, 0]);
    assert_has(&home.run(&[&["run", "The lamp"], &GREEDY[..]].concat()).ok().stderr, &["drafted", "accepted"]);
}

#[test]
fn what_cannot_draft_is_refused_with_the_cause_and_the_batch_goes_on() {
    let home = home();
    home.write("sconce/models/cut.gguf", &std::fs::read(fixture("models/llama.gguf")).unwrap()[..100]);
    let cases = [
        (json!("stranger"), "stranger cannot draft for llama, because their vocabularies differ"),
        (json!("ngrams"), "Did you mean ngram? No model matches \"ngrams\""),
        (json!("cut"), "The model for drafts cannot be loaded"),
        (json!("on"), "speculate must be auto, off, ngram or a smaller model, not \"on\""),
        (json!(true), "speculate must be"),
    ];
    let values: Vec<_> = cases.iter().map(|(value, _)| value.clone()).chain([json!("twin")]).collect();
    let endings = batch(&home, &[], &values);
    for (ending, (_, cause)) in endings.iter().zip(&cases) {
        assert_eq!(ending["event"], "error");
        assert_has(ending["text"].as_str().unwrap(), &[cause]);
    }
    assert_eq!(endings[cases.len()]["event"], "done");
}
