use crate::home::{Home, LLAMA, assert_has};

const FILE: &str = "sconce/config.toml";

#[test]
fn the_config_applies_in_any_encoding_and_the_command_line_wins() {
    let text =
        "\u{feff}System = 'Café'\r\n[Engine]\r\nQuantize = NONE\r\n[sampling]\r\nmax-tokens = 3\r\ntop-k = 1\r\n";
    let args = ["run", "--json", "-m", LLAMA, "Hello"];
    let options = ["--system", "Café", "--quantize", "none", "--max-tokens", "3", "--temperature", "0"];
    let wanted = Home::new().run(&[&args[..], &options].concat()).result();
    for bytes in [text.into(), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()] {
        let home = Home::new();
        home.write(FILE, bytes);
        let done = home.run(&args).result();
        for field in ["text", "format", "prompt_tokens", "completion_tokens"] {
            assert_eq!(done[field], wanted[field]);
        }
        let done = home.ask(&["-m", LLAMA, "--quantize", "q8", "--system", ""]).result();
        assert!(done["format"] == "Q8_0" && done["completion_tokens"] == 1);
        assert!(done["prompt_tokens"].as_u64() < wanted["prompt_tokens"].as_u64());
    }
}

#[test]
fn the_models_own_sampling_settings_win_over_the_config() {
    let home = Home::new();
    home.write(FILE, "[engine]\nthreads = 1\n[sampling]\ntemperature = 50\nmax_tokens = 12");
    home.install("models/llama", "picky");
    home.write("picky/generation_config.json", r#"{"do_sample": true, "temperature": 0.0001}"#);
    let ids = |args: &[&str]| home.run(&[&["run", "--json", "Hello"], args].concat()).ok().tokens("id");
    let greedy = ids(&["-m", LLAMA, "--temperature", "0"]);
    assert_eq!(ids(&["-m", "picky", "--seed", "1"]), greedy);
    assert_ne!(ids(&["-m", LLAMA, "--seed", "1"]), greedy);
}

#[test]
fn a_broken_config_is_an_error_that_names_the_file_the_line_and_the_cause() {
    let cases = [
        ("\n\nsystem = \"open", "line 3: "),
        ("mouse = 3", "line 1: mouse must be true or false, not 3"),
        ("theme = []", "line 1: theme must be text in quotes, not a list"),
        ("[engine]\r\ndevice = 'abacus'", "line 2: engine.device must be one of auto, cpu, cuda, cuda:N, metal or"),
        ("[engine]\nthreads = 0", "line 2: engine.threads must be \"auto\" or a whole number from 1 to 1024"),
        ("[engine]\nmemory_budget_mb = 0", "line 2: engine.memory_budget_mb must be \"auto\" or a whole number"),
        ("[engine]\nread_ahead = 1", "line 2: engine.read_ahead must be true or false"),
        ("[sampling]\ntop_k = -1", "line 2: sampling.top_k must be a whole number"),
        ("[sampling]\n\ntop_p = 1.5", "line 3: top_p must be from 0 to 1"),
        ("[sampling]\ntemperature = 'warm'", "line 2: sampling.temperature must be a number"),
        ("[sampling]\ntop_k = 1\ntop-k = 2", "line 3: sampling.top_k is already set on line 2"),
        ("mouse = 'wheel'\nversion = 2", "line 2: version 2 was written for a newer sconce"),
    ];
    for (text, message) in cases {
        let home = Home::new();
        home.write(FILE, text);
        home.ask(&["-m", LLAMA]).fails(1, &[&format!("{}, {message}", home.path(FILE).display())]);
    }
}

#[test]
fn an_unknown_key_is_a_warning_that_says_where_a_misplaced_one_belongs() {
    let home = Home::new();
    home.write(FILE, "temperature = 0\n[engine]\nturbo = true");
    let stderr = home.ask(&["-m", LLAMA]).ok().stderr;
    assert_has(
        &stderr,
        &["line 1: unknown setting temperature", "under [sampling]", "line 3: unknown setting engine.turbo"],
    );
}

#[test]
fn without_sconce_home_the_platforms_folders_are_used() {
    let mut home = Home::new();
    home.set("SCONCE_HOME", "");
    home.write("user/.config/sconce/config.toml", "[engine]\nquantize = 'none'");
    home.install("models/llama", "user/.local/share/sconce/models/mine");
    let done = home.ask(&[]).result();
    assert_eq!([&done["model"], &done["format"]], ["mine", "BF16"]);
    assert!(home.path("user/.local/state/sconce/last-model.json").is_file());
}

#[test]
fn the_first_chat_start_leaves_the_folders_and_a_config_that_sets_nothing() {
    let home = Home::new();
    std::fs::remove_file(home.path(FILE)).unwrap();
    home.run(&[]);
    assert!(home.path("sconce/models").is_dir() && home.path("sconce/adapters").is_dir());
    let written = std::fs::read_to_string(home.path(FILE)).unwrap();
    assert_has(&written, &["\n# temperature = 0.7\n", "\n[sampling]\n"]);
    let settings: Vec<_> = written.lines().filter(|line| line.starts_with(char::is_alphabetic)).collect();
    assert_eq!(settings, ["version = 1"]);
    assert_eq!(home.run(&["tokenize", "-m", LLAMA]).ok().stderr, "");

    home.write(FILE, "# mine");
    home.run(&[]);
    assert_eq!(std::fs::read_to_string(home.path(FILE)).unwrap(), "# mine");
}
