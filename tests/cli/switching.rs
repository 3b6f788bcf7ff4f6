//! Changing specialists and models between the requests of a batch.

use serde_json::{Value, json};

use crate::home::{ALL, Home, LLAMA, LORA_FILE, QV, Running, WIDE, assert_has, fixture};

const PROMPT: &str = "The keeper lit the lamp at dusk, and the boats came home.";

fn home() -> Home {
    let home = Home::new();
    home.install(ALL, "sconce/adapters/all");
    home.install(QV, "sconce/adapters/qv");
    home
}

struct Batch(Running);

impl Batch {
    fn start(home: &Home, args: &[&str]) -> Self {
        let common = ["run", "--batch", "-", "-m", LLAMA, "--max-tokens", "8", "--temperature", "0"];
        Self(home.spawn(&[&common, args].concat()))
    }

    /// The `done` or `error` event of a request with these fields.
    fn ask(&mut self, mut fields: Value) -> Value {
        fields["prompt"] = PROMPT.into();
        self.0.send(format!("{fields}\n"));
        self.0.until_any(&["done", "error"])
    }

    fn with(&mut self, adapters: &[&str]) -> Value {
        self.ask(json!({"adapters": adapters}))
    }
}

#[track_caller]
fn assert_cached(done: &Value) {
    assert_eq!(done["cached_tokens"], done["prompt_tokens"].as_u64().unwrap() - 1, "{done}");
}

#[test]
fn a_request_has_the_command_lines_specialists_unless_it_lists_its_own() {
    let home = home();
    let mut batch = Batch::start(&home, &["-a", "all"]);
    let requests =
        [json!({}), json!({"adapters": []}), json!({"adapters": ["qv:0.5", "all"]}), json!({"adapters": "all"})];
    let done = requests.map(|fields| batch.ask(fields));
    assert_eq!(json!(done.each_ref().map(|done| &done["adapters"])), json!([["all"], [], ["qv:0.5", "all"], ["all"]]));
    assert!(done[0]["text"] == done[3]["text"] && done[0]["text"] != done[1]["text"]);
    assert_eq!(done[1]["text"], Batch::start(&home, &[]).ask(json!({}))["text"]);
}

#[test]
fn each_specialist_and_scale_has_its_own_cache_and_going_back_finds_it() {
    let home = home();
    let mut batch = Batch::start(&home, &[]);
    let sets: [&[&str]; 4] = [&[], &["all"], &["all:0.5"], &["qv"]];
    for (first, set) in sets.map(|set| batch.with(set)).iter().zip(sets) {
        let again = batch.with(set);
        assert_eq!((&first["cached_tokens"], &first["text"]), (&json!(0), &again["text"]), "{set:?}");
        assert_cached(&again);
    }
}

#[test]
fn going_back_to_a_model_finds_its_cache_unless_the_memory_budget_made_it_leave() {
    let home = home();
    let there_and_back = || {
        let mut batch = Batch::start(&home, &[]);
        let first = batch.with(&["all"]);
        assert_eq!(batch.ask(json!({"model": WIDE}))["model"], "llama-wide");
        let again = batch.with(&["all"]);
        assert_eq!(again["text"], first["text"]);
        assert_eq!(batch.0.finish().ok().stderr.matches("llama: BF16 weights quantised").count(), 1);
        again
    };
    assert_cached(&there_and_back());
    home.write("sconce/config.toml", "[engine]\nthreads = 1\nmemory_budget_mb = 1\nquantize = 'q8'");
    assert_eq!(there_and_back()["cached_tokens"], 0);
}

#[test]
fn a_file_retrained_under_the_same_name_gets_no_stale_weights_or_cache() {
    let home = home();
    let mut batch = Batch::start(&home, &["-a", "all"]);
    let before = batch.ask(json!({}));
    // The same shapes and size, as after more training: the sign of every weight in the file's second half flips.
    let mut weights = std::fs::read(fixture(ALL).join(LORA_FILE)).unwrap();
    let half = weights.len() / 2;
    weights.iter_mut().rev().take(half).step_by(4).for_each(|byte| *byte ^= 0x80);
    home.write(&format!("sconce/adapters/all/{LORA_FILE}"), weights);
    let after = batch.ask(json!({}));
    assert!(after["cached_tokens"] == 0 && after["text"] != before["text"], "{after}");
    assert_eq!(after["text"], Batch::start(&home, &[]).with(&["all"])["text"]);
}

#[test]
fn a_new_specialist_and_a_new_version_are_used_as_soon_as_they_appear() {
    let home = home();
    let mut batch = Batch::start(&home, &[]);
    assert_has(batch.with(&["boat"])["text"].as_str().unwrap(), &["line 1: No specialist matches"]);
    for (fixture, name, twin) in [(QV, "boat_v1", "qv"), (ALL, "boat_v2", "all")] {
        home.install(fixture, &format!("sconce/adapters/{name}"));
        let done = batch.with(&["boat"]);
        assert_eq!((&done["adapters"], &done["text"]), (&json!([name]), &batch.with(&[twin])["text"]));
    }
}

#[test]
fn a_damaged_or_misfit_specialist_is_one_error_and_the_batch_goes_on() {
    let home = home();
    home.install(ALL, "sconce/adapters/cut");
    home.write(
        &format!("sconce/adapters/cut/{LORA_FILE}"),
        &std::fs::read(fixture(ALL).join(LORA_FILE)).unwrap()[..30_000],
    );
    let mut batch = Batch::start(&home, &["-a", "qv"]);
    let before = batch.ask(json!({}));
    let cases = [
        (json!({"adapters": ["all", "cut"]}), "line 2: cut: "),
        (json!({"adapters": ["sql"]}), "line 3: sql: made for"),
        (json!({"model": WIDE}), "line 4: qv: made for"),
        (json!({"adapters": [1]}), "line 5: adapters must be text or a list of texts"),
    ];
    for (fields, message) in cases {
        let ending = batch.ask(fields);
        assert_eq!(ending["event"], "error");
        assert_has(ending["text"].as_str().unwrap(), &[message]);
    }
    let after = batch.ask(json!({}));
    assert_eq!(after["text"], before["text"]);
    assert_cached(&after);
}

#[test]
fn a_requests_system_prompt_wins_over_its_specialists() {
    let home = home();
    home.write("sconce/adapters/qv/specialist.toml", "system = 'Answer with one short query.'");
    let mut batch = Batch::start(&home, &[]);
    let mut length = |fields| batch.ask(fields)["prompt_tokens"].clone();
    assert_eq!(length(json!({"adapters": ["qv"]})), length(json!({"system": "Answer with one short query."})));
    assert_eq!(length(json!({"adapters": ["qv"], "system": "No."})), length(json!({"system": "No."})));
    assert_eq!(length(json!({"adapters": ["qv"], "raw": true})), length(json!({"raw": true})));
}

#[test]
fn a_batch_whose_own_specialist_is_missing_does_not_start() {
    let failed =
        Home::new().pipe(&["run", "--batch", "-", "-a", "lamp"], "{}\n{}\n").fails(1, &["No specialist matches"]);
    assert_eq!(failed.endings().len(), 1);
}
