use crate::home::Home;
use crate::terminal::{ESC, Terminal};

const F2: &str = "\x1bOQ";
const F3: &str = "\x1bOR";
const F5: &str = "\x1b[15~";
const F6: &str = "\x1b[17~";

fn after_an_answer(home: &Home) -> Terminal {
    let mut terminal = home.chat();
    terminal.resize(160, 48).write(F2).wait_for("no answers yet").send("hello").wait_for(" length │");
    terminal
}

#[test]
fn a_message_sent_from_the_dashboard_fills_its_panels() {
    let home = Home::new();
    let mut terminal = after_an_answer(&home);
    for text in [" a token ", "slowest ", "scratch reused", "base ", "hello"] {
        terminal.wait_for(text);
    }
    terminal
        .wait_until("the bandwidth", |terminal| terminal.text().contains("% │") && !terminal.text().contains("of n/a"));
    terminal.write(F3).wait_for("paused").write("\x1b[Z").wait_for("Esc all panels");
    terminal.write(ESC).wait_for("Esc chat").write(ESC).wait_for_answers(1);
}

#[test]
fn the_history_is_exported_and_no_file_is_overwritten() {
    let home = Home::new();
    let mut terminal = after_an_answer(&home);
    terminal.write(F5).wait_for("Saved the history as");
    let file = std::fs::read_dir(home.path("exports")).unwrap().next().unwrap().unwrap().path();
    let json: serde_json::Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    assert_eq!([&json["version"], &json["answers"][0]["completion_tokens"]], [1, 6]);
    assert!(json["answers"][0]["token_ms"]["attention"].as_f64().unwrap() > 0.0);

    terminal.send("/export-history mine.csv").wait_for("/mine.csv");
    let csv = std::fs::read_to_string(home.path("mine.csv")).unwrap();
    assert!(csv.lines().last().unwrap().starts_with("1,\"answer\","), "{csv}");
    terminal.send("/export-history mine.csv").wait_for("exists already");
    assert_eq!(std::fs::read_to_string(home.path("mine.csv")).unwrap(), csv);
}

#[test]
fn clearing_empties_the_page_map() {
    let home = Home::new();
    let mut terminal = after_an_answer(&home);
    terminal.write(F6).wait_for("Cleared the KV cache").wait_for("│ empty ").wait_for("─ 0 / ").wait_for("hits n/a");
}

#[cfg(target_os = "linux")]
#[test]
fn two_gpus_have_a_card_each_until_one_is_lost() {
    let (home, driver) = (Home::new(), crate::nvml::Driver::new());
    let mut command = home.sconce(&["-m", &crate::home::fixture("llama")]);
    command.env("LD_LIBRARY_PATH", driver.folder());
    let mut terminal = Terminal::start(command);
    terminal.resize(120, 40).wait_for("is ready").write(F2).wait_for("6.0 GiB / 24.0 GiB");
    assert_eq!(terminal.text().matches("°C").count(), 2);
    driver.set("hot");
    terminal.wait_for("GPU 0 is throttled by heat");
    driver.set("lost");
    terminal.wait_for("GPU 0 has stopped answering").wait_for(" lost │");
    assert_eq!(terminal.text().matches("°C").count(), 1);
}
