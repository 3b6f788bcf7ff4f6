use std::io::{BufRead, BufReader, Read};

use serde_json::{Value, json};

use crate::home::{Finished, Home, LLAMA, Running, assert_has, expected};

fn greedy(args: &[&str], input: &str) -> Finished {
    let options = ["-m", LLAMA, "--quantize", "none", "run", "--temperature", "0", "--max-tokens", "16"];
    Home::new().pipe(&[&options, args].concat(), input)
}

/// Equal for two runs only if the model saw the same prompt.
fn fingerprint(args: &[&str], input: &str) -> Vec<Value> {
    greedy(&[args, &["--json"]].concat(), input).ok().tokens("logprob")
}

#[test]
fn json_has_an_event_for_each_token_and_every_field_of_done() {
    let case = &expected()["cases"][0];
    let finished = greedy(&["--raw", "--json", "--speculate", "off"], case["text"].as_str().unwrap());
    assert_eq!(json!(finished.tokens("id")), case["greedy"]);
    let text: String = finished.tokens("text").iter().map(|text| text.as_str().unwrap()).collect();
    let mut done = finished.result();
    let fields = done.as_object_mut().unwrap();
    for measured in ["first_token_ms", "prefill_tok_s", "decode_tok_s"] {
        assert!(fields.remove(measured).unwrap().as_f64().unwrap() > 0.0);
    }
    assert_has(fields.remove("device").unwrap().as_str().unwrap(), &["cpu"]);
    let rest = json!({
        "event": "done", "text": text, "stop": "length", "model": "llama", "adapters": [], "prompt_tokens": 22,
        "cached_tokens": 0, "completion_tokens": 16, "swap_ms": 0.0, "drafted": 0, "accepted": 0, "format": "BF16",
        "quantised_from": null, "gpu_layers": 0, "layers": 3, "encoded_tiles": 0,
    });
    assert_eq!(done, rest);
}

#[test]
fn piped_stdout_is_exactly_the_answer_and_the_figures_go_to_stderr() {
    let text = expected()["cases"][0]["text"].as_str().unwrap().to_owned();
    let plain = greedy(&["--raw", &text], "").ok();
    assert_eq!(plain.stdout, greedy(&["--raw", "--json", &text], "").result()["text"]);
    assert_eq!(plain.stderr.lines().count(), 1, "{}", plain.stderr);
    assert_has(&plain.stderr, &["prompt tokens 22", "answer tokens 16", "first token", "prefill", "decode", "length"]);
}

#[test]
fn quantising_on_load_is_said_on_stderr_and_in_done() {
    let finished = Home::new().ask(&["-m", LLAMA]);
    assert_has(&finished.stderr, &["BF16", "Q8_0", "--quantize none"]);
    let done = finished.result();
    assert_eq!([&done["format"], &done["quantised_from"]], ["Q8_0", "BF16"]);
    assert_eq!(done["decode_tok_s"], 0.0, "one token gives no decode speed");
}

#[test]
fn piped_text_is_the_prompt_or_is_appended_to_it() {
    let whole = fingerprint(&["Count:\n\nboats"], "");
    assert_eq!(fingerprint(&["Count:"], "boats\r\n"), whole);
    assert_eq!(fingerprint(&[], "\u{feff}Count:\n\nboats\n"), whole);
    assert_ne!(fingerprint(&["Count:"], ""), whole);
    assert_ne!(fingerprint(&["Count:\n\nboats", "--system", "Be brief."], ""), whole);
}

#[test]
fn raw_input_is_taken_byte_for_byte() {
    let whole = fingerprint(&["--raw", "the lamp\r\n"], "");
    assert_eq!(fingerprint(&["--raw", "the la"], "mp\r\n"), whole);
    assert_ne!(fingerprint(&["--raw"], "the lamp\n"), whole);
}

#[test]
fn a_template_file_replaces_the_models() {
    let home = Home::new();
    home.write("bare.jinja", "{{ bos_token }}{{ messages[0].content }}");
    let template = home.path("bare.jinja");
    assert_eq!(fingerprint(&["--template", template.to_str().unwrap()], "dusk"), fingerprint(&["--raw"], "dusk"));
}

#[test]
fn a_model_with_no_template_says_which_format_it_gets_unless_it_needs_none() {
    let home = Home::new();
    home.install("models/llama", "bare");
    home.write("bare/tokenizer_config.json", "{}");
    home.write("own.jinja", "{{ messages[0].content }}");
    let said =
        |args: &[&str]| home.run(&[&["-m", "bare", "run", "--max-tokens", "1", "Hi"], args].concat()).ok().stderr;
    assert_has(&said(&[]), &["bare has no chat template", "Llama 3's format", "--template FILE"]);
    assert!(![said(&["--raw"]), said(&["--template", "own.jinja"])].concat().contains("no chat template"));
}

#[test]
fn stop_strings_before_and_after_the_subcommand_all_count() {
    let answer = greedy(&["--json", "Hello"], "").result()["text"].as_str().unwrap().to_owned();
    let stop = answer.chars().skip(3).find(char::is_ascii_alphabetic).unwrap().to_string();
    let options = ["-m", LLAMA, "--quantize", "none", "--temperature", "0", "--json", "Hello"];
    for [before, after] in [[stop.as_str(), "---never"], ["---never", &stop]] {
        let done = Home::new().run(&[&["--stop", before, "run", "--stop", after][..], &options].concat()).result();
        assert_eq!([&done["stop"], &done["text"]], ["stop", answer.split(&stop).next().unwrap()]);
    }
}

#[test]
fn each_sampling_option_reaches_the_sampler() {
    let home = Home::new();
    let ids = |args: &[&str]| {
        home.run(&[&["run", "-m", LLAMA, "--json", "--max-tokens", "24", "Hello"], args].concat()).ok().tokens("id")
    };
    assert_eq!(ids(&["--seed", "1"]), ids(&["--seed", "1"]));
    assert_ne!(ids(&["--seed", "1"]), ids(&["--seed", "2"]));
    let greedy = ids(&["--temperature", "0"]);
    for only_the_best in [["--top-k", "1"], ["--top-p", "0.0001"], ["--min-p", "1"]] {
        assert_eq!(ids(&only_the_best), greedy);
    }
    assert_ne!(ids(&["--temperature", "0", "--repeat-penalty", "0.01"]), greedy);
}

#[test]
fn an_empty_or_undecodable_prompt_is_refused_before_a_model_is_sought() {
    let home = Home::new();
    home.pipe(&["run"], " \n").fails(1, &["The prompt is empty"]);
    home.run(&["run", "--raw", ""]).fails(1, &["The prompt is empty"]);
    home.pipe(&["run", "--raw"], b"caf\xe9").fails(1, &["not UTF-8", "byte 4"]);
}

#[test]
fn input_past_the_limit_is_refused_without_waiting_for_its_end() {
    let home = Home::new();
    let mut running = home.spawn(&["run"]);
    running.send(vec![b'a'; (16 << 20) + 1]);
    running.wait().fails(1, &["limit of 16 MiB"]);
}

#[test]
fn a_closed_pipe_is_a_quiet_exit_even_with_more_requests_to_come() {
    let home = Home::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = home.command(&["run", "--batch", "-", "-m", LLAMA, "--quantize", "none"]);
    let mut running = Running::start(command.stdout(writer));
    running.send("{\"prompt\": \"Hello\"}\n");
    assert_eq!(running.wait().ok().stderr, "");
}

#[test]
fn ctrl_c_ends_the_answer_with_done() {
    let home = Home::new();
    // With a long context and its last token favoured, the model repeats itself for minutes.
    home.install("models/llama", "long");
    let config = std::fs::read_to_string(home.path("long/config.json")).unwrap();
    home.write("long/config.json", config.replace("2048", "200000"));
    let (reader, writer) = std::io::pipe().unwrap();
    let args = ["run", "-m", "long", "--json", "--temperature", "0", "--repeat-penalty", "0.001", "--raw", "a"];
    let mut running = Running::start(home.command(&args).stdout(writer));
    running.stdin = None;
    let (mut reader, mut output) = (BufReader::new(reader), String::new());
    reader.read_line(&mut output).unwrap();
    running.interrupt();
    reader.read_to_string(&mut output).unwrap();
    let finished = Finished { stdout: output, ..running.wait() };
    let tokens = finished.tokens("id").len();
    let done = finished.result();
    assert_eq!((&done["stop"], &done["completion_tokens"]), (&json!("cancelled"), &json!(tokens)));
}

#[test]
fn ctrl_c_ends_the_wait_for_stdin() {
    let home = Home::new();
    let mut running = home.spawn(&["run"]);
    // More than a pipe holds, so the program is reading by the time this returns.
    running.send(vec![b'a'; 1 << 20]);
    running.interrupt();
    running.wait().fails(1, &["Cancelled"]);
}
