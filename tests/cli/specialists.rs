//! Finding specialists, and `-a` in each subcommand.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::home::{ALL, Finished, Home, LLAMA, LORA_FILE, QV, WIDE, assert_has, fixture};

fn ask(home: &Home, name: &str) -> Finished {
    home.ask(&["-m", LLAMA, "-a", name])
}

/// The label of the specialist that `name` finds.
#[track_caller]
fn label(home: &Home, name: &str) -> Value {
    ask(home, name).result()["adapters"][0].clone()
}

/// Tells adapters apart by what they compute.
#[track_caller]
fn perplexity(home: &Home, args: &[&str]) -> f64 {
    home.pipe(&[&["score", "--json", "-m", LLAMA], args].concat(), "The lamp is lit.").result()["perplexity"]
        .as_f64()
        .unwrap()
}

#[test]
fn specialists_before_and_after_the_subcommand_stack_with_their_scales_as_in_peft() {
    let home = Home::new();
    home.install(ALL, "sconce/adapters/all");
    home.install(QV, "sconce/adapters/qv");
    let expected: Value =
        serde_json::from_slice(&fs::read(fixture("adapters/llama-stacked/expected.json")).unwrap()).unwrap();
    let case = &expected["cases"][0];
    let args = ["-a", "all:0.5", "score", "--adapter", "qv:1.5", "--json", "-m", LLAMA, "--quantize", "none"];
    let scored = home.pipe(&args, case["text"].as_str().unwrap()).result();
    let [ours, theirs] = [&scored, case].map(|result| result["logprobs"].as_array().unwrap());
    let error: f64 = ours.iter().zip(theirs).map(|(a, b)| (a.as_f64().unwrap() - b.as_f64().unwrap()).abs()).sum();
    assert!(ours.len() == theirs.len() && error / (ours.len() as f64) < 0.02, "{error}");
}

#[test]
fn run_and_bench_name_their_specialists() {
    let home = Home::new();
    home.install(ALL, "sconce/adapters/all");
    home.install(QV, "sconce/adapters/qv");
    let with = |args: &[&str]| home.run(&[args, &["-m", LLAMA, "-a", "all:1.0", "-a", "qv:-.50"]].concat()).ok();
    assert_eq!(with(&["run", "--json", "--max-tokens", "1", "Hi"]).result()["adapters"], json!(["all", "qv:-0.5"]));
    assert_has(&with(&["run", "--max-tokens", "1", "Hi"]).stderr, &["with all + qv:-0.5 · prompt tokens"]);
    assert_has(&with(&["bench", "-p", "4", "-n", "2", "-r", "1"]).stderr, &["llama Q8_0 + all + qv:-0.5 on cpu"]);
    home.run(&["bench", "-m", WIDE, "-a", "all"]).fails(1, &["all: "]);
}

#[test]
fn a_scale_of_zero_and_none_are_the_base() {
    let home = Home::new();
    home.install(ALL, "sconce/adapters/all");
    let base = perplexity(&home, &[]);
    assert_eq!(["all:0", "all:-0", "none", "None"].map(|name| perplexity(&home, &["-a", name])), [base; 4]);
    assert_ne!(perplexity(&home, &["-a", "all"]), base);
    assert_eq!(label(&home, "all:-0"), "all:0");
}

#[test]
fn a_scale_must_be_a_number_within_the_limit_and_a_colon_can_be_part_of_a_name() {
    let home = Home::new();
    for name in ["sconce/adapters/all", "sconce/adapters/run-12:30", "out/a:b"] {
        home.install(ALL, name);
    }
    for name in ["all:nan", "all:inf", "all:100.5", "all:-1e9", "all:0,5", "all:", "acme/all:half"] {
        ask(&home, name).fails(1, &[&format!("{name}: the scale must be a number from -100 to 100")]);
    }
    for (name, wanted) in [("run-12:30", "run-12:30"), ("run-12:30:2", "run-12:30:2"), ("out/a:b:0.5", "a:b:0.5")] {
        assert_eq!(label(&home, name), wanted);
    }
}

#[test]
fn a_path_may_be_a_folder_a_file_in_it_a_lone_file_or_a_run_with_one_checkpoint() {
    let home = Home::new();
    home.install(ALL, "user/run/checkpoint-500");
    home.write("user/run/checkpoint-500/specialist.toml", "");
    let wanted = perplexity(&home, &["-a", fixture(ALL).to_str().unwrap()]);
    let files =
        ["", "adapter_config.json", LORA_FILE, "specialist.toml"].map(|file| format!("~/run/checkpoint-500/{file}"));
    for name in files.iter().map(String::as_str).chain(["user/run", "user/run/checkpoint-500/."]) {
        assert_eq!((perplexity(&home, &["-a", name]), label(&home, name)), (wanted, json!("checkpoint-500")), "{name}");
    }
    home.install(&format!("{ALL}.gguf"), "Mon Modèle.GGUF");
    home.install(&format!("{QV}/{LORA_FILE}"), "lone.safetensors");
    assert_eq!([label(&home, "Mon Modèle.GGUF"), label(&home, "./lone.safetensors")], ["Mon Modèle", "lone"]);

    home.install(QV, "user/run/checkpoint-1000");
    ask(&home, "~/run").fails(1, &["holds 2 specialists", "checkpoint-500", "checkpoint-1000"]);
}

#[test]
fn a_whole_name_wins_over_a_partial_one_and_an_ambiguous_one_lists_the_candidates() {
    let home = Home::new();
    for name in ["keeper", "keeper-large", "run/checkpoint-500", "run/checkpoint-1000"] {
        home.install(QV, &format!("sconce/adapters/{name}"));
    }
    home.install(&format!("{ALL}.gguf"), "sconce/adapters/keeper.gguf");
    home.install(&format!("{QV}/{LORA_FILE}"), "sconce/adapters/old/boat.safetensors");
    let cases = [
        ("KEEPER", "keeper"),
        ("keeper.gguf", "keeper.gguf"),
        ("large", "keeper-large"),
        ("run/checkpoint-500", "run/checkpoint-500"),
        ("checkpoint-1000", "run/checkpoint-1000"),
        ("boat", "old/boat"),
    ];
    for (name, wanted) in cases {
        assert_eq!(label(&home, name), wanted);
    }
    ask(&home, "keep").fails(1, &["matches 2 specialists", "keeper (adapters folder)", "keeper-large"]);
    ask(&home, "run").fails(1, &["matches 2 specialists", "run/checkpoint-500", "run/checkpoint-1000"]);
    for name in ["lamp", "run/checkpoint-2", "bundled/lamp"] {
        ask(&home, name).fails(1, &[&format!("No specialist matches \"{name}\""), "sconce/adapters"]);
    }
}

#[test]
fn a_bare_name_is_the_highest_version_by_number_and_the_users_wins_over_the_bundled() {
    let home = Home::new();
    // The bundled one is made for the starter model, so the tiny one refuses it.
    home.write("sql/schema.sql", "");
    ask(&home, "sql").fails(1, &["sql: made for"]);
    home.install(QV, "sconce/adapters/sql");
    assert_eq!(label(&home, "sql"), "sql");
    home.install(QV, "sconce/adapters/sql_v9");
    home.install(&format!("{ALL}.gguf"), "sconce/adapters/sql_v10.gguf");
    for (name, wanted) in
        [("sql", "sql_v10"), ("sq", "sql_v10"), ("sql_v9", "sql_v9"), ("adapters/sql", "adapters/sql")]
    {
        assert_eq!(label(&home, name), wanted);
    }
    ask(&home, "bundled/sql").fails(1, &["bundled/sql: made for"]);
}

#[test]
fn adapters_among_the_models_are_found_and_models_are_not_taken_for_adapters() {
    let home = Home::new();
    home.install(QV, "sconce/models/boat");
    home.install(&format!("{ALL}.gguf"), "sconce/models/keeper-lora.gguf");
    home.install("models/llama.gguf", "sconce/models/keeper.gguf");
    home.install(QV, "hf/hub/models--acme--Lamp-LoRA/snapshots/abc");
    home.install(&format!("{ALL}.gguf"), "hf/hub/models--acme--Dusk-GGUF/snapshots/abc/f16.gguf");
    let cases = [
        ("boat", "boat"),
        ("keeper", "keeper-lora"),
        ("lamp", "acme/Lamp-LoRA"),
        ("acme/Dusk-GGUF", "acme/Dusk-GGUF/f16"),
    ];
    for (name, wanted) in cases {
        assert_eq!(label(&home, name), wanted);
    }
}

#[test]
fn what_is_no_usable_specialist_is_refused_with_the_reason() {
    let home = Home::new();
    home.write("empty/notes.txt", "");
    home.write("sconce/adapters/page.safetensors", "<!DOCTYPE html><html>Not found</html>");
    home.install(&format!("{QV}/adapter_config.json"), "sconce/adapters/half/adapter_config.json");
    symlink("nowhere", home.path("sconce/adapters/gone")).unwrap();
    let cases = [
        ("auto:2", "auto chooses by the message"),
        (":0.5", "name is empty"),
        ("./lost", "./lost: no such file"),
        ("./empty", "holds no adapter_config.json"),
        (LLAMA, "is a model, not a specialist"),
        ("gone", "a dangling link"),
        ("page", "web page"),
        ("half", LORA_FILE),
    ];
    for (name, message) in cases {
        ask(&home, name).fails(1, &[message]);
    }
}

#[test]
fn the_system_prompt_is_the_command_lines_then_the_specialists_then_the_configs() {
    let home = Home::new();
    home.write("sconce/config.toml", "system = 'From the config.'");
    home.install(QV, "sconce/adapters/plain");
    home.install(QV, "sconce/adapters/folder");
    home.write(
        "sconce/adapters/folder/specialist.toml",
        "\u{feff}System = \"From the folder.\"\r\nexamples = [\r\n'a',\r\n]\r\n",
    );
    home.install(&format!("{ALL}.gguf"), "sconce/adapters/file.gguf");
    home.write("sconce/adapters/file.toml", "system = 'From the file.'");
    let cases: [(&[&str], &str); 5] = [
        (&["-a", "plain"], "From the config."),
        (&["-a", "plain", "-a", "folder", "-a", "file"], "From the folder."),
        (&["-a", "folder:0", "-a", "file"], "From the file."),
        (&["-a", "folder", "--system", "Given."], "Given."),
        (&["-a", "folder", "--system", ""], ""),
    ];
    for (args, system) in cases {
        let length = |args: &[&str]| home.ask(&[&["-m", LLAMA], args].concat()).result()["prompt_tokens"].clone();
        assert_eq!(length(args), length(&["--system", system]), "{args:?}");
        let tokenize = [&["tokenize", "--chat", "-m", LLAMA], args].concat();
        assert_has(&home.pipe(&tokenize, r#"[{"role": "user", "content": "Hello"}]"#).ok().stdout, &[system]);
    }
    let raw = |args: &[&str]| home.ask(&[&["-m", LLAMA, "--raw"], args].concat()).result()["prompt_tokens"].clone();
    assert_eq!(raw(&["-a", "folder"]), raw(&[]));
}

#[test]
fn a_mistake_in_a_card_names_the_file_and_the_line_and_an_unknown_key_is_a_warning() {
    let (home, card) = (Home::new(), "sconce/adapters/qv/specialist.toml");
    home.install(QV, "sconce/adapters/qv");
    let cases = [
        ("\ndescription = \"open", "line 2: "),
        ("system = 3", "line 1: system must be text in quotes, not 3"),
        ("examples = ['a', 1]", "line 1: examples must be a list of texts"),
    ];
    for (text, message) in cases {
        home.write(card, text);
        ask(&home, "qv").fails(1, &[&format!("{}, {message}", home.path(card).display())]);
    }
    home.write(card, "examples = 'one'\nsytem = 'Be brief.'");
    assert_has(&ask(&home, "qv").ok().stderr, &["specialist.toml, line 2: unknown key sytem"]);
}
