use serde_json::{Value, json};

use crate::home::{Home, LLAMA, WIDE, assert_has, expected};

const BATCH: [&str; 9] = ["run", "--batch", "-", "-m", LLAMA, "--max-tokens", "4", "--temperature", "0"];

fn endings(args: &[&str], requests: &[Value]) -> Vec<Value> {
    let input: String = requests.iter().map(|request| format!("{request}\n")).collect();
    Home::new().pipe(&[&BATCH, args].concat(), input).ok().endings()
}

#[test]
fn a_request_is_answered_before_the_next_is_written_by_an_engine_that_stays_warm() {
    let home = Home::new();
    let mut running = home.spawn(&BATCH);
    let request = format!("{}\n", json!({"messages": expected()["chat"]["messages"]}));
    running.send(&request);
    let first = running.until("done");
    running.send(&request);
    let second = running.until("done");
    running.finish().ok();
    assert_eq!(first["prompt_tokens"], expected()["chat"]["tokens"].as_array().unwrap().len());
    assert_eq!(first["cached_tokens"], 0);
    assert!(second["cached_tokens"].as_u64().unwrap() > 0);
}

#[test]
fn each_bad_line_is_one_error_that_names_it_and_the_batch_goes_on() {
    let cases: [(&[u8], &str); 19] = [
        (b"{\"prompt\": ", "not valid JSON"),
        (b"{\"prompt\": \"caf\xe9\"}", "not UTF-8"),
        (b"[1]", "a JSON object"),
        (b"{}", "needs prompt or messages"),
        (br#"{"prompt": ""}"#, "empty"),
        (br#"{"messages": []}"#, "empty"),
        (br#"{"prompt": "a", "messages": []}"#, "not both"),
        (br#"{"prompt": 7}"#, "prompt must be text, not 7"),
        (br#"{"prompt": "a", "max_tokens": 1.5}"#, "max_tokens must be a whole number"),
        (br#"{"prompt": "a", "max_token": 1}"#, "unknown field \"max_token\""),
        (br#"{"prompt": "a", "top_p": 2}"#, "top_p must be from 0 to 1"),
        (br#"{"prompt": "a", "stop": [""]}"#, "cannot be empty"),
        (br#"{"prompt": "a", "adapters": ["lamp"]}"#, "No specialist matches"),
        (br#"{"prompt": "a", "images": ["a.png"]}"#, "a.png: No such file"),
        (br#"{"prompt": "a", "model": "./none.gguf"}"#, "none.gguf: no such file"),
        (br#"{"prompt": "a", "raw": true, "system": "b"}"#, "chat template"),
        (br#"{"messages": [{"role": "user", "content": "a"}], "raw": true}"#, "chat template"),
        (br#"{"messages": [{"role": "robot", "content": "a"}]}"#, "message 1: role must be"),
        (br#"{"messages": [{"role": "user"}]}"#, "message 1: needs both"),
    ];
    let mut input = cases.map(|(line, _)| line).join(&b'\n');
    input.extend(b"\n{\"prompt\": \"a\", \"adapters\": [], \"images\": [], \"seed\": null}");
    let mut endings = Home::new().pipe(&BATCH, input).ok().endings();
    assert_eq!(endings.pop().unwrap()["event"], "done");
    assert_eq!(endings.len(), cases.len());
    for (i, (ending, (_, cause))) in endings.iter().zip(cases).enumerate() {
        assert_has(ending["text"].as_str().unwrap(), &[&format!("line {}: ", i + 1), cause]);
    }
}

#[test]
fn files_saved_on_windows_give_the_same_answers_and_line_numbers() {
    // In UTF-16, the first two letters contain the bytes of a line feed.
    let windows = "\u{feff}{\"prompt\": \"\u{a0a}\u{100} café\"}\r\n\r\n  \r\n{}\r\n";
    let utf16 = |unit: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    let answer = &endings(&[], &[json!({"prompt": "\u{a0a}\u{100} café"})])[0];
    for bytes in [windows.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        let home = Home::new();
        home.write("requests.jsonl", bytes);
        let endings = home.run(&BATCH.map(|arg| if arg == "-" { "requests.jsonl" } else { arg })).ok().endings();
        assert_eq!((endings.len(), &endings[0]["text"]), (2, &answer["text"]));
        assert_has(endings[1]["text"].as_str().unwrap(), &["line 4: "]);
    }
}

#[test]
fn the_command_line_gives_defaults_that_a_request_overrides_for_itself() {
    let system = |text| json!([{"role": "System ", "content": text}, {"role": "user", "content": "a"}]);
    let requests = [
        json!({"prompt": "a", "max_tokens": 2.0}),
        json!({"messages": system("Be brief.")}),
        json!({"prompt": "a", "system": "Take all the time you need."}),
        json!({"messages": system("Take all the time you need.")}),
        json!({"prompt": "a", "raw": true}),
    ];
    let done = endings(&["--system", "Be brief."], &requests);
    assert_eq!([&done[0]["completion_tokens"], &done[1]["completion_tokens"]], [2, 4]);
    let lengths: Vec<_> = done.iter().map(|done| done["prompt_tokens"].as_u64().unwrap()).collect();
    assert!(lengths[0] == lengths[1] && lengths[1] < lengths[2] && lengths[2] == lengths[3], "{lengths:?}");
    assert_eq!(lengths[4], 2);
}

#[test]
fn a_request_has_its_own_seed_and_stop_strings() {
    let sampled =
        |seed, stop: Value| json!({"prompt": "a", "temperature": 1, "max_tokens": 16, "seed": seed, "stop": stop});
    let done = endings(&[], &[1, 1, 2].map(|seed| sampled(seed, Value::Null)));
    assert!(done[0]["text"] == done[1]["text"] && done[0]["text"] != done[2]["text"]);
    let letter = done[0]["text"].as_str().unwrap().chars().find(char::is_ascii_alphabetic).unwrap();
    let stopped = endings(&[], &[sampled(1, json!(letter)), sampled(1, json!(["never", letter]))]);
    assert_eq!([&stopped[0]["stop"], &stopped[1]["stop"]], ["stop", "stop"]);
}

#[test]
fn a_request_without_a_model_goes_back_to_the_command_lines() {
    let (plain, wide) = (json!({"prompt": "a"}), json!({"prompt": "a", "model": WIDE}));
    let done = endings(&[], &[plain.clone(), wide.clone(), wide, plain]);
    let seen: Vec<_> = done.iter().map(|done| done["model"].as_str().unwrap()).collect();
    assert_eq!(seen, ["llama", "llama-wide", "llama-wide", "llama"]);
    assert!(done[0]["text"] == done[3]["text"] && done[0]["text"] != done[1]["text"]);
}

#[test]
fn requests_that_name_their_models_need_no_default_one() {
    let request = json!({"prompt": "a", "model": LLAMA, "max_tokens": 1});
    assert_eq!(Home::new().pipe(&["run", "--batch", "-"], request.to_string()).result()["event"], "done");
}

#[test]
fn a_line_past_the_limit_is_refused_before_it_ends_and_the_next_is_answered() {
    let home = Home::new();
    let mut running = home.spawn(&BATCH);
    running.send(vec![b'a'; (16 << 20) + 1]);
    assert_has(running.until("error")["text"].as_str().unwrap(), &["line 1: ", "16 MiB"]);
    running.send("aaa\n{\"prompt\": \"a\"}\n");
    let endings = running.finish().ok().endings();
    assert_eq!((endings.len(), endings[0]["event"].as_str()), (1, Some("done")));
}

#[test]
fn a_batch_that_cannot_start_fails_with_one_error_event() {
    for (file, model, message) in [("none.jsonl", LLAMA, "none.jsonl"), ("-", "./none", "./none: no such file")] {
        let failed = Home::new().pipe(&["run", "--batch", file, "-m", model], "{}\n{}\n").fails(1, &[message]);
        assert_eq!(failed.endings().len(), 1);
    }
}

#[test]
fn ctrl_c_ends_a_batch_that_is_waiting_for_a_request() {
    let home = Home::new();
    let mut running = home.spawn(&BATCH);
    running.send("{\"prompt\": \"a\"}\n");
    running.until("done");
    running.interrupt();
    assert_eq!(running.wait().fails(1, &["Cancelled"]).stdout, "");
}
