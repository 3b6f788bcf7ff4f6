//! `score`, `tokenize` and `bench`.

use serde_json::{Value, json};

use crate::home::{Home, LLAMA, assert_has, expected};

#[test]
fn score_gives_a_logprob_for_each_token_after_the_first_and_their_perplexity() {
    let (home, case) = (Home::new(), &expected()["cases"][0]);
    let (args, text) = (["score", "-m", LLAMA, "--quantize", "none", "--json"], case["text"].as_str().unwrap());
    let score = home.pipe(&args, text).result();
    assert_eq!(score["tokens"], case["tokens"]);
    let numbers = |list: &Value| serde_json::from_value::<Vec<f64>>(list.clone()).unwrap();
    let (found, known) = (numbers(&score["logprobs"]), numbers(&case["logprobs"]));
    assert!(found.len() == known.len() && found.iter().zip(known).all(|(a, b)| (a - b).abs() < 0.1), "{found:?}");
    let perplexity = score["perplexity"].as_f64().unwrap();
    assert!((perplexity.ln() + found.iter().sum::<f64>() / found.len() as f64).abs() < 1e-5);

    let table = home.pipe(&args[..5], text).ok().stdout;
    assert_eq!(table.lines().count(), found.len() + 3);
    assert_has(&table, &[&format!("{:.4}", found[0]), &format!("perplexity {perplexity:.4}")]);
    home.run(&args).fails(1, &["empty"]);
}

#[test]
fn a_cache_in_8_bits_changes_scores_a_little_and_is_left_to_the_cpu() {
    let (home, case) = (Home::new(), &expected()["cases"][0]);
    let score = |args: &[&str]| {
        let usual = ["score", "-m", LLAMA, "--quantize", "none", "--json"];
        let finished = home.pipe(&[&usual, args].concat(), case["text"].as_str().unwrap()).ok();
        (finished.stderr.contains("stays in f16"), finished.result()["perplexity"].as_f64().unwrap())
    };
    let [(_, whole), (is_told, halved)] = ["f16", "Q8"].map(|kv| score(&["--device", "cpu", "--kv", kv]));
    assert!(!is_told && halved != whole && (halved / whole - 1.0).abs() < 0.01, "{halved} for {whole}");
    let (_, on_gpu) = score(&["--device", "candle-cpu"]);
    home.write("sconce/config.toml", "[engine]\nkv = 'q8'");
    assert_eq!([score(&["--device", "cpu"]), score(&["--device", "candle-cpu"])], [(false, halved), (true, on_gpu)]);
    home.run(&["score", "--kv", "q4"]).fails(2, &["f16", "q8"]);
}

#[test]
fn tokenize_takes_its_input_byte_for_byte() {
    let (home, case) = (Home::new(), &expected()["cases"][0]);
    let tokenize = |args: &[&str], text: &str| home.pipe(&[&["tokenize", "-m", LLAMA], args].concat(), text).ok();
    let (text, tokens) = (case["text"].as_str().unwrap(), case["tokens"].as_array().unwrap());
    assert_eq!(tokenize(&["--json"], text).result(), json!({"text": text, "tokens": tokens}));
    assert_eq!(tokenize(&["--json", "--bare"], text).result()["tokens"], json!(tokens[1..]));
    assert_eq!(tokenize(&["--json"], "\u{feff} a\r\n").result()["text"], "\u{feff} a\r\n");
    assert_eq!(tokenize(&[], "<|eot_id|>").stdout, "507 511\n");
}

#[test]
fn tokenize_chat_renders_the_template() {
    let (home, chat) = (Home::new(), &expected()["chat"]);
    let args = ["tokenize", "-m", LLAMA, "--chat", "--json"];
    let result = home.pipe(&args, chat["messages"].to_string()).result();
    assert_eq!(result, json!({"text": chat["text"], "tokens": chat["tokens"]}));
    let readable = home.pipe(&args[..4], chat["messages"].to_string()).ok().stdout;
    assert_has(&readable, &[chat["text"].as_str().unwrap(), "\n507 509 "]);
    home.pipe(&args, "Hello").fails(1, &["JSON array of messages"]);
}

#[test]
fn tokenize_needs_no_weights() {
    let home = Home::new();
    home.install("models/llama", "light");
    std::fs::remove_file(home.path("light/model.safetensors")).unwrap();
    assert_eq!(home.run(&["tokenize", "-m", "light"]).ok().stdout, "507\n");
}

#[test]
fn bench_prints_a_line_for_each_depth_with_null_for_a_skipped_half() {
    let home = Home::new();
    // The benchmark sizes its own context.
    home.write("sconce/config.toml", "[engine]\nthreads = 1\ncontext = 8");
    let bench = |args: &[&str]| home.run(&[&["bench", "-m", LLAMA, "-r", "1"], args].concat()).ok();
    let rows = bench(&["-p", "16", "-n", "4", "-d", "0,40", "--json"]).lines();
    assert_eq!(rows.iter().map(|row| &row["depth"]).collect::<Vec<_>>(), [0, 40]);
    for field in ["prefill_tok_s", "decode_tok_s", "peak_rss_bytes"] {
        assert!(rows.iter().all(|row| row[field].as_f64().unwrap() > 0.0));
    }
    let row = bench(&["-p", "0", "-n", "4", "--json"]).result();
    assert!(row.get("prefill_tok_s") == Some(&Value::Null) && row["decode_tok_s"].is_number());
    assert_has(&bench(&["-p", "16", "-n", "0"]).stdout, &["depth", "prefill tok/s", "n/a", "MiB"]);
}
