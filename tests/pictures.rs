//! The real binary with pictures, against the tokens and numbers of transformers.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail it by panicking")]

#[path = "support/lines.rs"]
mod lines;

use lines::{fixture, read, sconce};
use serde::Deserialize;
use serde_json::{Value, json};

/// For pictures that the engine has resized itself. Attending to a picture causally gives 0.64.
const MEAN_ERROR: f64 = 0.12;
const MARGIN: f64 = 0.5;

fn path(name: &str) -> String {
    fixture(&format!("vision/{name}")).to_str().unwrap().into()
}

fn numbers(list: &Value) -> Vec<f64> {
    Vec::deserialize(list).unwrap()
}

fn batch(args: &[&str], requests: &[Value]) -> Vec<Value> {
    let (home, requests) = (tempfile::tempdir().unwrap(), Vec::from_iter(requests.iter().map(Value::to_string)));
    sconce(home.path(), &[&["run", "--batch", "-", "--temperature", "0"], args].concat(), &requests)
}

fn endings(events: Vec<Value>) -> Vec<Value> {
    events.into_iter().filter(|event| event["event"] == "done" || event["event"] == "error").collect()
}

/// The greedy tokens must be the same up to the first step whose margin is below `margin`.
fn check_answer(args: &[&str], case: &Value, margin: f64) {
    let (home, image) = (tempfile::tempdir().unwrap(), path(case["image"].as_str().unwrap()));
    let args = &[args, &["--image", &image, "--detail", case["detail"].as_str().unwrap_or("full")]].concat();
    let tokenized =
        sconce(home.path(), &[&["tokenize", "--chat"], &args[..]].concat(), &[case["messages"].to_string()]);
    assert_eq!(tokenized[0]["tokens"], case["tokens"], "{args:?}");
    let (wanted, margins) = (numbers(&case["greedy"]), numbers(&case["greedy_margin"]));
    let events = batch(args, &[json!({"messages": case["messages"], "max_tokens": wanted.len()})]);
    let found: Vec<_> = events.iter().filter_map(|event| event["id"].as_f64()).collect();
    let differs = (0..wanted.len()).find(|&at| found.get(at) != wanted.get(at));
    let has_ended = |at: usize| at + 1 == wanted.len() && events.last().unwrap()["stop"] == "end";
    assert!(differs.is_none_or(|at| margins[at] < margin || has_ended(at)), "{args:?}: {found:?} {wanted:?}");
}

#[test]
fn both_families_give_the_answers_of_transformers_from_a_folder_and_with_an_mmproj() {
    let places: [&[&str]; 3] =
        [&["--device", "cpu"], &["--device", "candle-cpu"], &["--device", "candle-cpu", "--gpu-layers", "1"]];
    for (family, ending) in [("gemma3", ""), ("gemma3", ".gguf"), ("smolvlm", ""), ("smolvlm", ".gguf")] {
        let (model, home) = (path(&format!("{family}{ending}")), tempfile::tempdir().unwrap());
        for case in read(&format!("vision/{family}/expected.json"))["cases"].as_array().unwrap() {
            for place in places {
                let (args, image) =
                    (&[&["-m", &model, "--quantize", "none"], place].concat(), path(case["image"].as_str().unwrap()));
                check_answer(args, case, MARGIN);
                let score = [&["score", "--chat", "--image", &image], &args[..]].concat();
                let found = numbers(&sconce(home.path(), &score, &[case["messages"].to_string()])[0]["logprobs"]);
                let errors = found.iter().zip(numbers(&case["logprobs"])).map(|(a, b)| (a - b).abs());
                let error = errors.sum::<f64>() / found.len() as f64;
                println!("{family}{ending} {} {place:?}: {error:.4}", case["image"]);
                assert!(error < MEAN_ERROR, "{args:?}: {error}");
            }
        }
    }
}

#[test]
#[ignore = "downloads 490 MiB"]
fn the_real_smolvlm_gives_the_prompt_and_the_answer_of_transformers() {
    for case in read("vision/smolvlm-256m.json")["cases"].as_array().unwrap() {
        check_answer(&["-m", "HuggingFaceTB/SmolVLM-256M-Instruct", "--quantize", "none"], case, 0.1);
    }
}

#[test]
fn a_picture_is_encoded_once_and_another_of_its_size_never_takes_its_pages() {
    let [plain, grey] = ["formats/plain.png", "formats/grey.jpg"].map(path);
    let first = |images: &[&String]| json!({"role": "user", "content": "What is it?", "images": images});
    let follow_up =
        json!([first(&[&plain]), {"role": "assistant", "content": "A flag."}, {"role": "user", "content": "Whose?"}]);
    let requests = [json!([first(&[&plain])]), follow_up, json!([first(&[&grey])]), json!([first(&[&grey, &plain])])];
    let requests = requests.map(|messages| json!({"messages": messages, "max_tokens": 12, "repeat_penalty": 1.1}));
    for (family, tiles, before_the_picture) in [("gemma3", 1, 8), ("smolvlm", 3, 7)] {
        let (model, count) = (["-m", &path(family)], |done: &Value, field: &str| done[field].as_u64().unwrap());
        let done = endings(batch(&model, &requests));
        assert_eq!(Vec::from_iter(done.iter().map(|one| count(one, "encoded_tiles"))), [tiles, 0, tiles, 0]);
        assert!(count(&done[1], "cached_tokens") + 4 >= count(&done[0], "prompt_tokens"), "{}", done[1]);
        assert_eq!(count(&done[2], "cached_tokens"), before_the_picture);
        for (request, done) in requests.iter().zip(&done) {
            assert_eq!(endings(batch(&model, std::slice::from_ref(request)))[0]["text"], done["text"]);
        }
    }
}

#[test]
fn what_cannot_be_shown_is_refused_with_the_cause() {
    let (folder, jpeg) = (tempfile::tempdir().unwrap(), std::fs::read(path("formats/plain.jpg")).unwrap());
    // A GIF of 60,000 by 60,000 pixels.
    let huge = b"GIF89a\x60\xea\x60\xea\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
    let files = [("cut.jpg", &jpeg[..jpeg.len() - 40]), ("text.png", b"text"), ("huge.gif", huge)];
    let mut requests = Vec::from(files.map(|(name, bytes)| {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        json!({"prompt": "a", "images": [folder.path().join(name)]})
    }));
    requests.push(json!({"prompt": "a", "images": path("square.png"), "raw": true}));
    requests.push(json!({"prompt": "a", "images": path("square.png"), "model": fixture("models/llama")}));
    let causes =
        ["cut.jpg: is damaged", "not a PNG, JPEG", "60,000 by 60,000 pixels", "raw turns off", "llama cannot see"];
    let errors = endings(batch(&["-m", &path("gemma3")], &requests));
    assert!(
        errors.len() == 5
            && errors.iter().zip(causes).all(|(error, cause)| error["text"].as_str().unwrap().contains(cause)),
        "{errors:?}"
    );
}
