use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::home::{ALL, Home, LLAMA, LORA_FILE, QV, WIDE, assert_has, fixture};

fn list(home: &Home, args: &[&str]) -> Value {
    home.run(&[&["list", "--json"], args].concat()).result()
}

fn names(entries: &Value) -> Vec<&str> {
    entries.as_array().unwrap().iter().map(|entry| entry["name"].as_str().unwrap()).collect()
}

#[test]
fn an_empty_home_lists_the_bundled_specialists_and_says_how_to_get_a_model() {
    let home = Home::new();
    let listed = list(&home, &[]);
    assert_eq!((&listed["models"], names(&listed["adapters"])), (&json!([]), vec!["sql", "shell", "commit"]));
    for adapter in listed["adapters"].as_array().unwrap() {
        assert!(adapter["rank"].is_u64() && adapter["bytes"].as_u64().unwrap() <= 2_000_000, "{adapter}");
        assert!(adapter["description"].is_string() && adapter["examples"][0].is_string() && adapter["fits"].is_null());
    }
    let text = home.run(&["list"]).ok();
    assert_has(&text.stdout, &["SmolLM2-360M-Instruct", "sconce/models", "sconce/adapters", "bundled"]);
    assert_eq!(text.stderr, "");
}

#[test]
fn every_listed_name_is_short_and_finds_what_it_stands_beside() {
    let home = Home::new();
    home.install("models/llama", "sconce/models/keeper");
    home.install("quants/q4_0.gguf", "sconce/models/keeper.gguf");
    home.install("quants/q4_1.gguf", "sconce/models/new/boat.gguf");
    home.install("quants/q5_0.gguf", "sconce/models/old/boat.gguf");
    home.install("quants/q6_k.gguf", "sconce/models/old/dusk.gguf");
    home.install("models/llama", "hf/hub/models--acme--Lamp/snapshots/abc");
    symlink(home.path("sconce/models/keeper.gguf"), home.path("sconce/models/twin.gguf")).unwrap();
    for name in ["sql", "sql_v2", "run/checkpoint-5"] {
        home.install(QV, &format!("sconce/adapters/{name}"));
    }
    let listed = list(&home, &[]);
    assert_eq!(names(&listed["models"]), ["keeper.gguf", "keeper", "new/boat", "old/boat", "dusk", "Lamp"]);
    for model in listed["models"].as_array().unwrap() {
        home.ask(&["-m", model["name"].as_str().unwrap()]).ok();
        let last: Value = serde_json::from_slice(&fs::read(home.path("sconce/last-model.json")).unwrap()).unwrap();
        assert_eq!(last["path"], model["path"]);
    }
    let adapters = names(&listed["adapters"]);
    assert_eq!(adapters, ["adapters/sql", "sql_v2", "run/checkpoint-5", "bundled/sql", "shell", "commit"]);
    for name in &adapters[..3] {
        assert_eq!(home.ask(&["-m", LLAMA, "-a", name]).result()["adapters"], json!([name]));
    }
}

#[test]
fn specialists_are_checked_against_the_named_or_default_model() {
    let home = Home::new();
    home.install("models/llama", "sconce/models/keeper");
    home.install(QV, "sconce/adapters/qv");
    home.write("sconce/adapters/qv/specialist.toml", "description = 'Tells tales'");
    let listed = list(&home, &[]);
    let (model, adapter) = (&listed["models"][0], &listed["adapters"][0]);
    let size = |file: &str| fs::metadata(fixture(file)).unwrap().len();
    assert_eq!(
        json!(["bytes", "source", "format", "quantised_to", "fits"].map(|field| &model[field])),
        json!([size("models/llama/model.safetensors"), "models folder", "BF16", "Q8_0", true])
    );
    assert_eq!(
        json!(["path", "rank", "bytes", "description", "fits", "reason"].map(|field| &adapter[field])),
        json!([home.path("sconce/adapters/qv"), 8, size(&format!("{QV}/{LORA_FILE}")), "Tells tales", true, null])
    );

    let listed = list(&home, &["-m", WIDE]);
    assert_eq!([&listed["model"], &listed["models"][1]["source"]], [WIDE, "path"]);
    assert_eq!(listed["adapters"][0]["fits"], false);
    let reason = listed["adapters"][0]["reason"].as_str().unwrap();
    assert_has(&home.run(&["list", "-m", WIDE]).ok().stdout, &[&format!("qv: {reason}"), "Tells tales"]);
    home.run(&["list", "-m", "acme/lamp"]).fails(1, &["acme/lamp is not downloaded"]);
}

#[test]
fn damaged_files_are_listed_with_the_reason() {
    let home = Home::new();
    home.write("sconce/models/page.gguf", "<!DOCTYPE html><html>Not found</html>");
    home.install(QV, "sconce/adapters/card");
    home.write("sconce/adapters/card/specialist.toml", "description = 1");
    home.write("sconce/adapters/pointer.safetensors", "version https://git-lfs.github.com/spec/v1\n");
    let (listed, text) = (list(&home, &[]), home.run(&["list"]).ok().stdout);
    let (model, adapters) = (&listed["models"][0], &listed["adapters"]);
    for (entry, cause) in [(model, "web page"), (&adapters[0], "Git LFS"), (&adapters[1], "line 1: description")] {
        assert_has(entry["error"].as_str().unwrap(), &[cause]);
        assert_has(&text, &[cause]);
    }
}

#[test]
fn adapters_are_no_broken_models_and_other_tools_downloads_are_left_out() {
    let home = Home::new();
    home.install(QV, "sconce/models/folder");
    home.install(&format!("{ALL}.gguf"), "sconce/models/file.gguf");
    home.install(&format!("{QV}/{LORA_FILE}"), "sconce/models/lone.safetensors");
    home.install("models/llama.gguf", "sconce/models/keeper.gguf");
    home.install(QV, "hf/hub/models--acme--lora/snapshots/abc");
    home.install("models/llama", "hf/hub/models--acme--bert/snapshots/abc");
    home.write("hf/hub/models--acme--bert/snapshots/abc/config.json", r#"{"model_type": "bert"}"#);
    home.install("models/llama/model.safetensors", "hf/hub/models--acme--paint/snapshots/abc/unet.safetensors");
    let listed = list(&home, &[]);
    assert_eq!(names(&listed["models"]), ["keeper"]);
    assert_eq!(names(&listed["adapters"])[3..], ["file", "lone", "folder", "acme/lora"]);
}

#[test]
fn the_speed_is_that_of_the_last_long_answer_without_a_specialist() {
    let home = Home::new();
    home.install("models/llama", "sconce/models/keeper");
    home.install(QV, "sconce/adapters/qv");
    home.write("sconce/speeds.json", "{\"vers");
    let run = |args: &[&str]| home.run(&[&["run", "--json", "--temperature", "0", "Hello"], args].concat()).result();
    let speed = || list(&home, &[])["models"][0]["decode_tok_s"].as_f64();
    run(&["--max-tokens", "3"]);
    run(&["--max-tokens", "20", "-a", "qv"]);
    assert_eq!(speed(), None);
    let measured = run(&["--max-tokens", "20", "--speculate", "off"])["decode_tok_s"].as_f64().unwrap();
    assert!((speed().unwrap() - measured).abs() < 1e-6);

    // Passes that had a draft are left out.
    let drafted = run(&["--max-tokens", "20", "--speculate", &format!("{}.gguf", crate::home::LLAMA)]);
    let others = [measured, drafted["decode_tok_s"].as_f64().unwrap()];
    assert!(others.iter().all(|other| (speed().unwrap() - other).abs() > 1e-6), "{drafted}");
}

#[test]
fn columns_line_up_and_names_and_descriptions_stay_text() {
    let home = Home::new();
    for name in ["灯台", "a\x1b[2J\nb"] {
        home.install(QV, &format!("sconce/adapters/{name}"));
    }
    home.write("sconce/adapters/灯台/specialist.toml", r#"description = "One\nline\u001b[31m""#);
    let text = home.run(&["list"]).ok().stdout;
    assert_has(&text, &["\n  a␛[2J␊b  22 KiB ", "\n  灯台     22 KiB ", "One line␛[31m\n"]);
}

#[test]
fn a_model_that_is_linked_and_named_by_its_real_path_is_listed_once() {
    let home = Home::new();
    home.install("quants/q4_0.gguf", "elsewhere/real.gguf");
    home.install("quants/q4_1.gguf", "sconce/models/boat.gguf");
    let real = home.path("elsewhere/real.gguf");
    symlink(&real, home.path("sconce/models/link.gguf")).unwrap();
    let listed = list(&home, &["-m", real.to_str().unwrap()]);
    assert_eq!((names(&listed["models"]), &listed["model"]), (vec!["boat", "link"], &json!("link")));
}

#[test]
fn a_model_whose_tokenizer_is_missing_or_unknown_and_a_piece_of_a_file_are_listed_with_the_reason() {
    let home = Home::new();
    home.install("models/llama", "sconce/models/mute");
    std::fs::remove_file(home.path("sconce/models/mute/tokenizer.json")).unwrap();
    let mut bytes = std::fs::read(format!("{LLAMA}.gguf")).unwrap();
    let rule = bytes.windows(9).position(|name| name == b"llama-bpe").unwrap();
    bytes[rule..rule + 5].copy_from_slice(b"weird");
    home.write("sconce/models/odd.gguf", &bytes);
    home.write("sconce/models/big.gguf.part1of2", &bytes[..1000]);
    let listed = home.run(&["list", "--json"]).result();
    let errors: Vec<_> =
        listed["models"].as_array().unwrap().iter().map(|model| model["error"].as_str().unwrap()).collect();
    for reason in ["tokenizer.json", "the rule weird-bpe", "part1of2"] {
        assert!(errors.len() == 3 && errors.iter().any(|error| error.contains(reason)), "{errors:?}");
    }
}

#[test]
fn a_download_that_was_cut_off_is_named() {
    let home = Home::new();
    home.write("hf/hub/models--ada--big/blobs/abc.incomplete", vec![0; 2048]);
    assert_has(&home.run(&["list"]).ok().stdout, &["ada/big is partly downloaded (2 KiB)"]);
}
