use crate::home::{Home, LLAMA, assert_has};

#[test]
fn every_help_page_has_examples() {
    for command in [
        &[][..],
        &["run"],
        &["score"],
        &["tokenize"],
        &["bench"],
        &["list"],
        &["doctor"],
        &["embed"],
        &["pull"],
        &["chats"],
        &["completions"],
        &["man"],
    ] {
        let help = Home::new().run(&[command, &["--help"]].concat()).ok();
        assert_has(&help.stdout, &["Examples:", &format!("sconce {}", command.concat())]);
        assert_eq!(help.stdout.contains("--model"), !matches!(command, ["chats" | "completions" | "man"]));
    }
}

#[test]
fn completions_and_man_pages_have_the_subcommands_and_their_options() {
    let home = Home::new();
    for shell in ["bash", "zsh", "Fish", "powershell", "elvish"] {
        assert_has(&home.run(&["completions", shell]).ok().stdout, &["tokenize", "attention-budget"]);
    }
    let zsh = home.run(&["completions", "zsh"]).ok().stdout;
    assert!(!zsh.contains("[:SCALE]") && zsh.contains("(precise balanced creative)"));
    assert_has(&home.run(&["completions", "fish"]).ok().stdout, &["or argparse"]);
    home.run(&["completions", "teapot"]).fails(2, &["bash"]);
    assert_has(
        &home.run(&["man"]).ok().stdout,
        &[".TH sconce 1", "\\-\\-server", "sconce\\-run(1)", ".SH EXAMPLES", ".SH FILES"],
    );
    let shows_sampling = |subcommand| home.run(&[subcommand, "--help"]).ok().stdout.contains("--top-p");
    assert_eq!(["run", "chats", "doctor"].map(shows_sampling), [true, false, false]);
    home.run(&["man", "pages/man1"]).ok();
    assert_has(&std::fs::read_to_string(home.path("pages/man1/sconce-run.1")).unwrap(), &["\\-\\-batch"]);
}

#[test]
fn wrong_usage_exits_with_2_and_names_the_option() {
    let cases: [(&[&str], &str); 14] = [
        (&["run", "x", "--threads", "0"], "--threads"),
        (&["run", "x", "--threads", "1025"], "the most is 1,024"),
        (&["run", "x", "--context", "0"], "--context"),
        (&["run", "x", "--temperature", "-1"], "temperature must be 0 or more"),
        (&["--temperature", "nan", "run", "x"], "temperature must be"),
        (&["run", "x", "--top-p", "1.5"], "top_p must be from 0 to 1"),
        (&["run", "x", "--max-tokens", "-1"], "--max-tokens"),
        (&["run", "x", "--stop", ""], "cannot be empty"),
        (&["run", "x", "--device", "abacus"], "candle-cpu"),
        (&["--raw", "run", "x", "--system", "y"], "chat template"),
        (&["run", "x", "--batch", "-"], "--batch"),
        (&["bench", "-p", "0", "-n", "0"], "nothing to measure"),
        (&["bench", "-p", "16", "-n", "1", "-d", "8", "--context", "20"], "24 tokens"),
        (&["--json"], "sconce run --json"),
    ];
    for (args, message) in cases {
        assert_eq!(Home::new().run(args).fails(2, &[message]).stdout, "");
    }
}

#[test]
fn with_json_every_failure_is_an_error_event() {
    let home = Home::new();
    home.write("page.gguf", "<!DOCTYPE html><html>Not found</html>");
    let cases: [(&[&str], i32, &str); 5] = [
        (&["run", "-m", "./missing.gguf"], 1, "missing.gguf: no such file"),
        (&["run", "-m", "page.gguf"], 1, "page.gguf"),
        (&["score", "-m", "page.gguf"], 1, "page.gguf"),
        (&["run", "-m", LLAMA, "--context", "4"], 1, "context"),
        (&["run", "--top-k", "many"], 2, "--top-k"),
    ];
    for (args, status, message) in cases {
        let lines = home.pipe(&[args, &["--json"]].concat(), "Hello there").fails(status, &[message]).lines();
        assert_eq!((lines.len(), lines[0]["event"].as_str()), (1, Some("error")));
        assert_has(lines[0]["text"].as_str().unwrap(), &[message]);
    }
}

#[test]
fn control_characters_are_escaped_in_json_and_shown_on_stderr() {
    let name = "./a\x1b[2J\x7f\u{9b}.gguf";
    let failed = Home::new().ask(&["-m", name]).fails(1, &["a␛[2J␡�.gguf"]);
    assert_has(&failed.stdout, &[r"a\u001b[2J\u007f\u009b.gguf"]);
    assert_has(failed.lines()[0]["text"].as_str().unwrap(), &[name]);
}
