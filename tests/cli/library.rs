use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::home::{Home, assert_has};

/// Which of the quantised fixtures answers.
fn format(home: &Home, args: &[&str]) -> Value {
    home.ask(args).result()["format"].clone()
}

#[test]
fn the_largest_usable_model_is_the_default_wherever_it_lies_in_the_models_folder() {
    let home = Home::new();
    home.install("quants/q4_0.gguf", "sconce/models/small.gguf");
    home.install("quants/q8_0.gguf", "elsewhere/à trier/Mon Modèle.GGUF");
    home.write("sconce/models/huge.gguf", vec![b' '; 4 << 20]);
    symlink(home.path("elsewhere"), home.path("sconce/models/disk/linked")).unwrap();
    symlink("..", home.path("sconce/models/disk/loop")).unwrap();
    symlink("nowhere", home.path("sconce/models/gone.gguf")).unwrap();
    let finished = home.ask(&[]);
    assert_has(&finished.stderr, &["huge.gguf", "gone.gguf: a dangling link"]);
    assert_eq!(finished.stderr.lines().count(), 2, "{}", finished.stderr);
    assert_eq!(finished.result()["format"], "Q8_0");
}

#[test]
fn the_last_model_used_comes_first_until_it_is_gone() {
    let home = Home::new();
    home.install("quants/q8_0.gguf", "sconce/models/large.gguf");
    home.install("quants/q4_0.gguf", "small.gguf");
    home.write("bad.gguf", "no model");
    home.ask(&["-m", "small.gguf"]).ok();
    home.ask(&["-m", "bad.gguf"]).fails(1, &["bad.gguf"]);
    home.pipe(&["score", "-m", "large"], "a b").ok();
    let record: Value = serde_json::from_slice(&std::fs::read(home.path("sconce/last-model.json")).unwrap()).unwrap();
    assert_eq!(record, json!({"version": 1, "path": home.path("small.gguf")}));
    assert_eq!(format(&home, &[]), "Q4_0");

    std::fs::remove_file(home.path("small.gguf")).unwrap();
    let finished = home.ask(&[]);
    assert_has(&finished.stderr, &["last model used", "small.gguf"]);
    assert_eq!(finished.result()["format"], "Q8_0");
    home.write("sconce/last-model.json", "{\"vers");
    assert_eq!(format(&home, &[]), "Q8_0");
}

#[test]
fn a_whole_name_wins_over_a_partial_one_and_an_ambiguous_one_lists_the_candidates() {
    let home = Home::new();
    home.install("quants/q4_0.gguf", "sconce/models/old/Keeper.gguf");
    home.install("quants/q8_0.gguf", "sconce/models/keeper-large.gguf");
    home.write("sconce/models/keeper-large-copy.gguf", "GGUF");
    home.install("quants/q5_0.gguf", "hf/hub/models--acme--Boat-GGUF/snapshots/abc/boat.gguf");
    for (name, wanted) in
        [("KEEPER", "Q4_0"), ("old/keeper.gguf", "Q4_0"), ("Large", "Q8_0"), ("acme/boat-gguf", "Q5_0")]
    {
        assert_eq!(format(&home, &["-m", name]), wanted, "{name}");
    }
    home.ask(&["-m", "keep"]).fails(1, &["matches 2 models", "old/Keeper.gguf", "keeper-large.gguf"]);
    home.ask(&["-m", "lamp"]).fails(1, &["No model matches \"lamp\"", "sconce/models"]);
}

#[test]
fn a_file_of_a_hugging_face_folder_means_the_folder_and_a_tilde_means_home() {
    let home = Home::new();
    home.install("models/llama", "user/mine");
    for name in ["~/mine", "user/mine/", "user/mine/config.json", "~/mine/model.safetensors"] {
        assert_eq!(home.ask(&["-m", name]).result()["model"], "mine");
    }
}
