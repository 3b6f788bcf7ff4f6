use crate::home::{Home, fixture};
use crate::hub::{Hub, Mishap};
use crate::terminal::{ESC, Terminal};

const OFFER: &str = "Press Enter to download HuggingFaceTB/SmolLM2-360M-Instruct";
const WEIGHTS: &str = "model.safetensors";

fn start(home: &Home, hub: &Hub, arguments: &[&str]) -> Terminal {
    let mut command = home.sconce(arguments);
    command.env("HF_ENDPOINT", hub.endpoint());
    Terminal::start(command)
}

#[test]
fn the_offer_downloads_on_enter_resumes_after_esc_and_answers_what_was_typed() {
    let (home, hub) = (Home::new(), Hub::serve(fixture("llama")));
    hub.plan(WEIGHTS, [Mishap::Stall(200_000)]);
    let mut terminal = start(&home, &hub, &[]);
    terminal.wait_for(OFFER).wait_for("692 MiB");
    assert!(hub.state().requests.is_empty());

    terminal.send("hello").wait_for("queued  hello").wait_for("Downloading");
    terminal.wait_until("progress", |terminal| terminal.numbers_before(" KiB / ").iter().any(|&kib| kib >= 195));
    terminal.write(ESC).wait_for(OFFER).wait_for("It resumes at").wait_for_draft("hello");
    terminal.write("\r").wait_for_answers(1);
    assert!(hub.ranges(WEIGHTS)[1].is_some());
}

#[test]
fn a_repository_that_is_named_is_downloaded_without_an_offer() {
    let (home, hub) = (Home::new(), Hub::serve(fixture("llama")));
    start(&home, &hub, &["-m", "someone/tiny"]).wait_for("tiny is ready");
}

#[test]
fn without_a_network_the_chat_says_how_to_use_a_local_file() {
    let home = Home::new();
    let mut terminal = Terminal::start(home.sconce(&[]));
    terminal.wait_for(OFFER).send("hello").wait_for("Could not reach").wait_for(OFFER).wait_for("/model PATH");
    terminal.wait_for_draft("hello");
}

#[test]
fn a_missing_or_cut_off_file_keeps_the_chat_open_for_another() {
    let home = Home::new();
    home.write("half.gguf", &std::fs::read(fixture("llama.gguf")).unwrap()[..60_000]);
    let mut terminal = Terminal::start(home.sconce(&["-m", "gone.gguf"]));
    terminal.wait_for("gone.gguf: no such file").send("/model half.gguf").wait_for("half.gguf: ");
    terminal.send("hello").wait_for("Choose one with /model").wait_for_draft("hello").write("\x03");
    terminal.send(&format!("/model {}", fixture("llama.gguf"))).send("hello").wait_for_answers(1);
}

#[test]
fn the_next_start_opens_the_model_used_last() {
    let home = Home::new();
    let mut first = home.chat();
    first.wait_for("Q8_0 (from ").wait_for("--quantize").write("\x04").wait_for_exit();
    Terminal::start(home.sconce(&[])).wait_for("llama is ready");
}

#[test]
fn a_model_is_pulled_from_the_picker_while_the_chat_answers_and_is_then_listed() {
    let home = Home::new();
    home.write("served/tiny-Q8_0.gguf", std::fs::read(fixture("../quants/q8_0.gguf")).unwrap());
    home.write("served/tiny-Q4_0.gguf", std::fs::read(fixture("../quants/q4_0.gguf")).unwrap());
    let hub = Hub::serve(home.path("served"));
    let mut terminal = start(&home, &hub, &["-m", &fixture("llama")]);
    terminal.wait_for("is ready").write("\x10").paste("ada/tiny").wait_for("↓ ada/tiny").write("\r");
    terminal.wait_for("▌Q8_0").wait_for("Q4_0");
    hub.plan("tiny-Q8_0.gguf", [Mishap::Stall(200_000)]);
    terminal.write("\r").wait_for("Downloading tiny:Q8_0").send("hello").wait_for_answers(1);
    hub.wait_for_stall();
    hub.release();
    terminal.wait_for("Downloaded ada/tiny:Q8_0").send("/model tiny-Q8_0");
    terminal.wait_until("the new model", |terminal| terminal.text().lines().next().unwrap().contains("tiny"));
}

#[test]
fn a_model_whose_file_is_cut_short_or_deleted_goes_on_and_loading_it_again_says_why_not() {
    for (is_deleted, cause) in [(false, "cut off"), (true, "no such file")] {
        let (home, bytes) = (Home::new(), std::fs::read(fixture("llama.gguf")).unwrap());
        home.write("own.gguf", &bytes);
        let mut terminal = Terminal::start(home.sconce(&["-m", "./own.gguf"]));
        terminal.wait_for("is ready").send("one").wait_for_answers(1);
        home.write("own.gguf", &bytes[..bytes.len() / 2]);
        is_deleted.then(|| std::fs::remove_file(home.path("own.gguf")).unwrap());
        terminal.send("two").wait_for_answers(2).send("/unload").wait_for_notice("The chat is kept");
        terminal.send("/model ./own.gguf").wait_for_notice(cause).quit();
        assert_eq!(crate::home::questions(&home.last_chat()), ["one", "two"]);
    }
}
