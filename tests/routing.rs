//! The router's accuracy with the real encoder. docs/performance.md has its present figures.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail it by panicking")]

#[path = "support/lines.rs"]
mod lines;

use std::fs;

use lines::{fixture, read, sconce};
use serde::Deserialize;
use serde_json::json;

#[test]
#[ignore = "downloads 87 MiB"]
fn nine_in_ten_held_out_messages_are_routed_right() {
    let held_out = share_routed_right("held-out");
    assert!(held_out >= 0.9, "{held_out}");
}

#[test]
#[ignore = "downloads 87 MiB"]
fn the_weights_still_suit_the_everyday_sets_that_they_were_fitted_on() {
    let shares = ["tuning-1", "tuning-2", "tuning-3"].map(share_routed_right);
    assert!(shares.iter().all(|&share| share >= 0.9), "{shares:?}");
}

/// The niche set holds the mean at 88%, so CI skips this.
#[test]
#[ignore = "downloads 87 MiB, and fails"]
fn unmet_goal_nine_in_ten_with_niche_trades_too() {
    let shares = ["tuning-1", "tuning-2", "tuning-3", "tuning-4"].map(share_routed_right);
    assert!(shares.iter().sum::<f64>() >= 4.0 * 0.9, "{shares:?}");
}

fn share_routed_right(name: &str) -> f64 {
    let (set, home) = (read(&format!("routing/{name}.json")), tempfile::tempdir().unwrap());
    for specialist in set["specialists"].as_array().unwrap() {
        let folder = home.path().join("adapters").join(specialist["name"].as_str().unwrap());
        fs::create_dir_all(&folder).unwrap();
        for file in ["adapter_config.json", "adapter_model.safetensors"] {
            fs::copy(fixture("adapters/llama-qv").join(file), folder.join(file)).unwrap();
        }
        let card = format!("description = {}\nexamples = {}\n", specialist["description"], specialist["examples"]);
        fs::write(folder.join("specialist.toml"), card).unwrap();
    }
    let messages = Vec::<(Option<String>, String)>::deserialize(&set["messages"]).unwrap();
    let requests: Vec<_> = messages.iter().map(|(_, text)| json!({"prompt": text}).to_string()).collect();
    let model = fixture("models/llama");
    let args = ["run", "--batch", "-", "-m", model.to_str().unwrap(), "-a", "auto", "--max-tokens", "1"];
    let answers: Vec<_> = sconce(home.path(), &args, &requests).into_iter().filter(|e| e["event"] == "done").collect();
    assert_eq!(answers.len(), messages.len());
    // Right and all, for messages meant for a specialist and for none.
    let mut counts = [[0_u32; 2]; 2];
    for ((label, _), done) in messages.iter().zip(answers) {
        let [right, all] = &mut counts[usize::from(label.is_none())];
        (*right, *all) = (*right + u32::from(done["adapters"][0].as_str() == label.as_deref()), *all + 1);
    }
    let [[right, all], [right_of_none, all_of_none]] = counts;
    println!("{name}: {right} of {all} meant for a specialist, and {right_of_none} of {all_of_none} meant for none");
    f64::from(right + right_of_none) / f64::from(all + all_of_none)
}
