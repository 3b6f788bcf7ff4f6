//! `-a auto`. The tiny encoder knows no meanings, so a message that is meant for a specialist is one of its examples.

use std::fs;

use serde_json::{Value, json};

use crate::embed::BERT;
use crate::home::{ALL, Home, LLAMA, QV, assert_has};

const AUTO: [&str; 11] =
    ["run", "--json", "-m", LLAMA, "-a", "auto", "--temperature", "0", "--max-tokens", "8", "--raw"];
const FOR_SHIPS: &str = "select the ferry from the lake";
const FOR_SUMS: &str = "12 + 7 > 3?";

fn stocked(threshold: f32) -> Home {
    let home = Home::new();
    home.write("sconce/config.toml", format!("[routing]\nencoder = '{BERT}'\nthreshold = {threshold}\n"));
    for (from, name, example) in
        [(ALL, "ships", FOR_SHIPS), (QV, "sums", FOR_SUMS), ("adapters/kinds-wide", "wide", "a")]
    {
        home.install(from, &format!("sconce/adapters/{name}"));
        home.write(&format!("sconce/adapters/{name}/specialist.toml"), format!("examples = ['{example}']"));
    }
    home
}

fn route(home: &Home, args: &[&str]) -> Value {
    home.run(&[&AUTO, args].concat()).result()
}

fn ranked(done: &Value) -> Vec<&str> {
    done["route"]["scores"].as_array().unwrap().iter().map(|score| score["name"].as_str().unwrap()).collect()
}

#[test]
fn the_closest_of_those_that_fit_writes_the_answer_and_else_the_base() {
    let home = stocked(0.9);
    for (message, name, reason) in
        [(FOR_SHIPS, "ships", "closest"), (FOR_SUMS, "sums", "closest"), ("zq", "none", "none_close")]
    {
        let named = AUTO.map(|word| if word == "auto" { name } else { word });
        let (done, wanted) = (route(&home, &[message]), home.run(&[&named[..], &[message]].concat()).result());
        assert_eq!([&done["adapters"], &done["text"]], [&wanted["adapters"], &wanted["text"]]);
        assert_eq!((&done["route"]["reason"], ranked(&done).len()), (&json!(reason), 2));
    }
    let told = home.run(&["run", "-m", LLAMA, "-a", "auto", "--max-tokens", "1", FOR_SUMS]).ok().stderr;
    assert_has(&told, &["sums 1.00", "ships"]);
    assert_eq!(route(&home, &["--encoder", "model", FOR_SUMS])["adapters"], json!(["sums"]));
    home.ask(&["-m", LLAMA, "--blend", "2"]).fails(2, &["Add -a auto"]);
}

#[test]
fn a_blend_is_the_stack_that_it_names() {
    let home = stocked(0.1);
    home.write("sconce/adapters/sums/specialist.toml", format!("examples = ['{FOR_SHIPS} 1']"));
    let done = route(&home, &["--blend", "2", FOR_SHIPS]);
    let [first, second] = [0, 1].map(|at| done["adapters"][at].as_str().unwrap());
    assert!(first.starts_with("ships:0.") && second.starts_with("sums:0."), "{done}");
    let named = AUTO.map(|word| if word == "auto" { first } else { word });
    assert_eq!(home.run(&[&named[..], &["-a", second, FOR_SHIPS]].concat()).result()["text"], done["text"]);
}

#[test]
fn a_batch_follows_up_and_sees_specialists_come_and_go() {
    let home = stocked(0.99);
    let mut batch = home.spawn(&[&AUTO[..10], &["--batch", "-"]].concat());
    let mut ask = |texts: &[&str]| {
        let roles = ["user", "assistant"].into_iter().cycle();
        let messages: Vec<_> =
            texts.iter().zip(roles).map(|(text, role)| json!({"role": role, "content": text})).collect();
        batch.send(format!("{}\n", json!({"messages": messages})));
        batch.until_any(&["done", "error"])
    };
    let done = ask(&[FOR_SHIPS, "Yes.", "why?"]);
    assert_eq!(done["adapters"], json!(["ships"]), "{done}");
    assert_eq!(ask(&["why?"])["adapters"], json!([]));
    home.install(QV, "sconce/adapters/reasons");
    home.write("sconce/adapters/reasons/specialist.toml", "examples = ['why?']");
    assert_eq!(ask(&["why?"])["adapters"], json!(["reasons"]));
    fs::remove_dir_all(home.path("sconce/adapters/reasons")).unwrap();
    assert!(!ranked(&ask(&["why?"])).contains(&"reasons"));
    home.write("sconce/adapters/sums/specialist.toml", "description = [");
    assert_has(&home.run(&[&AUTO[..], &["why?"]].concat()).ok().stderr, &["auto leaves out sums", "specialist.toml"]);
}

#[test]
fn scores_are_the_same_from_the_cache_and_after_damage_to_it() {
    let home = stocked(0.9);
    let scores = || route(&home, &["The lamp"])["route"]["scores"].clone();
    let (first, files) = (scores(), fs::read_dir(home.path("sconce/cache/embeddings")).unwrap());
    let file = files.map(|file| file.unwrap().path()).next().unwrap();
    let (mut bytes, written) = (fs::read(&file).unwrap(), file.metadata().unwrap().modified().unwrap());
    assert_eq!((scores(), file.metadata().unwrap().modified().unwrap()), (first.clone(), written));
    let middle = bytes.len() / 2;
    bytes[middle..][..4000].fill(0x3c);
    fs::write(&file, &bytes).unwrap();
    assert_eq!(scores(), first);
    assert!(fs::read(&file).unwrap() != bytes);
}

#[test]
fn a_model_that_no_specialist_fits_answers_by_itself() {
    let (home, model) = (stocked(0.0), crate::home::fixture("models/gemma4"));
    let done = home.ask(&["-m", model.to_str().unwrap(), "-a", "auto"]).result();
    assert_eq!([&done["adapters"], &done["route"]["reason"]], [&json!([]), &json!("none_fits")]);
}
