//! `candle-cpu` stands in for a GPU, whose room is the VRAM budget.

use serde_json::{Value, json};

use crate::home::{Home, LLAMA, assert_has};

const SPLIT: [&str; 4] = ["--device", "candle-cpu", "--gpu-layers", "2"];

fn with_a_model() -> Home {
    let home = Home::new();
    home.install("models/llama", "sconce/models/llama");
    home
}

fn listed(home: &Home, args: &[&str]) -> Value {
    home.run(&[&["list", "--json"], args].concat()).result()["models"][0].clone()
}

fn layers(line: &Value) -> Value {
    json!([line["gpu_layers"], line["layers"]])
}

#[test]
fn a_split_is_explained_on_stderr_and_counted_in_done_and_in_bench() {
    let home = with_a_model();
    for command in [&["run", "Hello", "--max-tokens", "2"][..], &["bench", "-p", "4", "-n", "2", "-r", "1"]] {
        let finished = home.run(&[command, &["--json"], &SPLIT].concat());
        assert_has(&finished.stderr, &["2 of 3 layers on candle-cpu"]);
        assert!(!finished.stdout.contains("Running "));
        let line = finished.result();
        assert_eq!((layers(&line), &line["device"]), (json!([2, 3]), &json!("candle-cpu 2/3 + cpu")));
    }
}

#[test]
fn no_gpu_layers_is_the_cpu_and_the_option_wins_over_the_config() {
    let home = with_a_model();
    home.write("sconce/config.toml", "[engine]\nthreads = 1\ndevice = candle-cpu\ngpu_layers = 0\n");
    let done = home.ask(&[]).result();
    assert!(done["gpu_layers"] == 0 && done["device"].as_str().unwrap().starts_with("cpu"), "{done}");
    assert_eq!(layers(&home.ask(&["--gpu-layers", "99"]).result()), json!([3, 3]));
    home.run(&["run", "x", "--gpu-layers", "-1"]).fails(2, &["--gpu-layers"]);
}

#[test]
fn a_batch_names_a_models_device_once() {
    let request = "{\"prompt\": \"Hello\", \"max_tokens\": 1}\n";
    let finished = Home::new().pipe(&[&["run", "--batch", "-", "-m", LLAMA][..], &SPLIT].concat(), request.repeat(2));
    assert_eq!((finished.endings().len(), finished.stderr.matches("Running ").count()), (2, 1));
}

#[test]
fn the_list_shows_the_split_that_a_load_then_makes() {
    let home = with_a_model();
    let (model, done) = (listed(&home, &SPLIT), home.ask(&SPLIT).result());
    assert_eq!((layers(&model), &model["device"]), (layers(&done), &json!("candle-cpu")));
    assert!(model["estimated_vram_bytes"].as_u64() > Some(0) && model["fits"] == true, "{model}");
    assert_has(&home.run(&[&["list"][..], &SPLIT].concat()).ok().stdout, &["2/3 GPU: ~", " VRAM, ~", " RAM, fits"]);
    let on_cpu = listed(&home, &["--device", "cpu"]);
    assert_eq!(json!([on_cpu["device"], on_cpu["estimated_vram_bytes"], on_cpu["layers"]]), json!(["cpu", 0, 3]));
}

#[test]
fn a_speed_is_shown_only_for_its_device_and_an_older_record_is_the_cpus() {
    let home = with_a_model();
    let old = json!({"version": 1, "models": [{"path": home.path("sconce/models/llama"), "decode_tok_s": 7.0}]});
    home.write("sconce/speeds.json", old.to_string());
    assert!(listed(&home, &SPLIT)["decode_tok_s"].is_null());
    home.run(&[&["run", "--temperature", "0", "--max-tokens", "20", "Hello"][..], &SPLIT].concat()).ok();
    assert!(listed(&home, &SPLIT)["decode_tok_s"].is_number());
    assert!(listed(&home, &SPLIT[..2])["decode_tok_s"].is_null());
    assert_eq!(listed(&home, &["--device", "cpu"])["decode_tok_s"], 7.0);
}

#[test]
fn doctor_gives_the_configured_device_with_its_room() {
    let home = Home::new();
    home.write("sconce/config.toml", "[engine]\ndevice = candle-cpu\nvram_budget_mb = 64\n");
    let device = &home.run(&["doctor", "--json"]).result()["device"];
    assert_eq!(json!([device["chosen"], device["room_bytes"], device["why"]]), json!(["candle-cpu", 64 << 20, null]));
    assert_has(&home.run(&["doctor"]).ok().stdout, &["chosen       candle-cpu", "room         64 MiB"]);
}

#[test]
fn a_device_that_cannot_be_had_fails_a_run_is_a_problem_and_leaves_the_list_without_fits() {
    let (home, absent) = (with_a_model(), ["--device", "cuda:99"]);
    let error = home.ask(&absent).fails(1, &[]).lines().pop().unwrap();
    assert_has(&error["text"].as_str().unwrap().to_lowercase(), &["cuda"]);
    let report = home.run(&[&["doctor", "--json"][..], &absent].concat()).result();
    assert!(report["device"]["chosen"].is_null() && report["problems"].to_string().contains("cuda"), "{report}");
    assert!(listed(&home, &absent)["fits"].is_null());
}
