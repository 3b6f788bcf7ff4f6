//! `sconce run --compare`.

use crate::home::{ALL, Home, LLAMA, QV, assert_has};

const RUN: [&str; 8] = ["run", "-m", LLAMA, "--temperature", "0", "--max-tokens", "12", "Who keeps the lamp?"];

fn stocked() -> Home {
    let home = Home::new();
    home.install(ALL, "sconce/adapters/all");
    home.install(QV, "sconce/adapters/qv");
    home.write("sconce/adapters/qv/specialist.toml", "system = 'Be brief.'");
    home.install("models/qwen3", "sconce/models/other");
    home
}

#[test]
fn each_column_has_its_label_its_speed_and_the_text_that_it_has_alone() {
    let home = stocked();
    let compared = home.run(&[&RUN[..], &["--json", "--compare", "base,all:0.5,qv+all,other"]].concat()).ok().lines();
    let alone: [(&str, &[&str]); 4] = [
        ("base", &["-m", LLAMA]),
        ("all:0.5", &["-m", LLAMA, "-a", "all:0.5"]),
        ("qv+all", &["-m", LLAMA, "-a", "qv", "-a", "all"]),
        ("other", &["-m", "other"]),
    ];
    for (column, (label, args)) in alone.into_iter().enumerate() {
        let wanted = home.run(&[&["run", "--json"], &RUN[3..], args].concat()).result();
        let own: Vec<_> = compared.iter().filter(|line| line["column"] == column).collect();
        let (done, tokens) = own.split_last().unwrap();
        for field in ["text", "adapters", "model", "prompt_tokens", "stop"] {
            assert_eq!(done[field], wanted[field], "{label}");
        }
        assert_eq!(tokens.iter().map(|token| token["text"].as_str().unwrap()).collect::<String>(), done["text"]);
        assert!(own.iter().all(|line| line["label"] == label) && done["decode_tok_s"].as_f64().unwrap() > 0.0);
    }
}

#[test]
fn as_text_the_columns_stand_one_below_the_other() {
    let home = stocked();
    let [base, all] = ["none", "all"].map(|name| home.run(&[&RUN[..], &["-a", name]].concat()).ok().stdout);
    let compared = home.run(&[&RUN[..], &["--compare", "base", "--compare", "all"]].concat()).ok();
    let [base, all] = [&base, &all].map(|text| text.strip_suffix('\n').unwrap_or(text));
    assert_eq!(compared.stdout, format!("== base ==\n{base}\n\n== all ==\n{all}\n"));
    assert_eq!(compared.stderr.matches("prompt tokens").count(), 2);
}

#[test]
fn mistakes_are_named_before_any_column_starts() {
    let home = stocked();
    home.install("adapters/kinds-wide", "sconce/adapters/wide");
    for (args, status, cause) in [
        (&["base"][..], 2, "2 to 4 columns"),
        (&["base,all,all,all,all"], 2, "2 to 4 columns"),
        (&["base,all", "-a", "qv"], 2, "Leave out -a"),
        (&["base,zzz"], 1, "zzz"),
        (&["base,wide"], 1, "256 wide"),
        (&["base,other+other"], 1, "two models"),
    ] {
        let finished = home.run(&[&RUN[..], &["--compare"], args].concat()).fails(status, &[cause]);
        assert_eq!(finished.stdout, "");
    }
    assert_has(&home.run(&["run", "--help"]).ok().stdout, &["--compare base,sql"]);
}
