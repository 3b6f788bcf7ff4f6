//! `sconce embed`. Its numbers are held against sentence-transformers' in `tests/support/encoders.rs`.

use std::fs;

use crate::download::online;
use crate::home::{Home, LLAMA, assert_has, fixture};
use crate::hub::Hub;

pub const BERT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/encoders/bert");

#[test]
fn each_line_gets_a_unit_vector_whatever_its_line_end_and_a_blank_one_too() {
    let embed = |input: &str| Home::new().pipe(&["embed", "-m", BERT], input).ok().stdout;
    let plain = embed("The lamp\n\nThe ferry\n");
    let length = |line: &str| line.split(' ').map(|x| x.parse::<f32>().unwrap().powi(2)).sum::<f32>();
    assert!(plain.lines().count() == 3 && plain.lines().all(|line| (length(line) - 1.0).abs() < 1e-4), "{plain}");
    let first = |text: &str| text.lines().map(|line| line.split(' ').next().unwrap().parse().unwrap()).collect();
    let [wanted, found]: [Vec<f32>; 2] = [first(&plain), first(&embed("\u{feff}The lamp\r\n\r\nThe ferry"))];
    assert!(found.len() == 3 && wanted.iter().zip(&found).all(|(a, b)| (a - b).abs() < 1e-5), "{found:?}");
    assert_eq!(embed(""), "");
}

#[test]
fn the_lines_before_a_bad_one_are_answered() {
    let finished = Home::new().pipe(&["embed", "--json", "-m", BERT], b"The lamp\n\xff\n").fails(1, &["line 2"]);
    let lines = finished.lines();
    assert!(lines.len() == 2 && lines[0]["embedding"].is_array() && lines[1]["event"] == "error", "{lines:?}");
}

#[test]
fn the_default_encoder_is_downloaded_on_first_use_with_its_modules() {
    let folder = fixture("encoders/distilbert");
    let hub = Hub::serve(&folder);
    for file in ["1_Pooling/config.json", "2_Dense/config.json", "2_Dense/model.safetensors"] {
        hub.state().files.insert(file.into(), fs::read(folder.join(file)).unwrap());
    }
    let mut home = online(&hub);
    let wanted = home.pipe(&["embed", "-m", folder.to_str().unwrap()], "The lamp").ok().stdout;
    let first = home.pipe(&["embed"], "The lamp").ok();
    assert_has(&first.stderr, &["sentence-transformers/all-MiniLM-L6-v2"]);
    home.set("HF_HUB_OFFLINE", "1");
    assert_eq!([&first.stdout, &home.pipe(&["embed"], "The lamp").ok().stdout], [&wanted; 2]);
}

#[test]
fn with_no_encoder_to_be_had_the_chat_model_serves_and_says_so() {
    let home = Home::new();
    home.install("models/llama", "sconce/models/llama");
    let found = home.pipe(&["embed"], "The lamp").ok();
    assert_has(&found.stderr, &["hidden states serve"]);
    assert_eq!(found.stdout, home.pipe(&["embed", "-m", LLAMA], "The lamp").ok().stdout);
}

#[test]
fn a_folder_that_cannot_be_followed_is_refused_with_the_cause() {
    for (file, contents, cause) in [
        ("1_Pooling/config.json", r#"{"pooling_mode": "median"}"#, "has the pooling \"median\""),
        ("modules.json", r#"[{"type": "a.Pooling", "path": "../x"}]"#, "lies outside the folder"),
        ("modules.json", r#"[{"type": "a.LSTM", "path": ""}]"#, "has the module a.LSTM"),
        ("config.json", r#"{"model_type": "bert"}"#, "has no usable hidden_size"),
        ("model.safetensors", "", "model.safetensors"),
    ] {
        let home = Home::new();
        home.install("encoders/bert", "odd");
        home.write(&format!("odd/{file}"), contents);
        home.pipe(&["embed", "-m", "./odd"], "The lamp").fails(1, &[cause]);
    }
}
