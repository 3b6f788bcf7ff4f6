//! Files that a message names with `@`.

use std::fs::File;

use crate::home::{Home, figures, fixture, messages};

const NOTES: &str = "Lit in 1759, and again in 1882.\n灯台 café\n";

#[test]
fn a_completed_path_shows_the_models_own_count_and_reaches_the_model() {
    let home = Home::new();
    let notes = NOTES.repeat(5);
    home.write("papers/notes.txt", &notes);
    let file = File::open(home.path("papers/notes.txt")).unwrap();
    let ids = home.run(&["tokenize", "--bare", "-m", &fixture("llama")], file).stdout;
    let count = String::from_utf8(ids).unwrap().split_whitespace().count();

    let mut terminal = home.chat();
    terminal.write("Read @pap").wait_for("papers/").write("\t").wait_for("notes.txt").write("\t");
    terminal.wait_for(&format!("@ papers/notes.txt  {count} tokens")).write("\r").wait_for_answers(1);
    let chat = home.last_chat();
    let attached = &messages(&chat)[0]["attachments"][0];
    assert_eq!((&attached["text"], &attached["tokens"]), (&notes.into(), &count.into()));
    assert!(figures(&chat, "prompt_tokens")[0] > count as u64);
}

#[test]
fn a_binary_file_or_a_pipe_is_refused_and_the_message_comes_back() {
    let home = Home::new();
    home.write("photo.png", b"\x89PNG\r\n\x1a\n\0\0");
    home.write("photo.raw", b"\x89PNG\0\0");
    assert!(std::process::Command::new("mkfifo").arg(home.path("pipe")).status().unwrap().success());
    for (message, reason) in [
        ("See @photo.raw now", "is a binary file"),
        ("See @photo.png now", "is damaged"),
        ("See @pipe now", "a device or a pipe"),
    ] {
        home.chat().send(message).wait_for("back in the input").wait_for_notice(reason).wait_for_draft(message);
    }
}

#[test]
fn a_dropped_picture_shows_its_cost_and_a_thumbnail_and_is_saved_and_a_blind_model_gives_the_draft_back() {
    let (home, vision) = (Home::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/vision"));
    home.write("my flag.png", std::fs::read(format!("{vision}/formats/plain.png")).unwrap());
    let dropped = format!("'{}'", home.path("my flag.png").display());
    let mut blind = home.chat();
    blind.paste(&dropped).wait_for("cannot see").write("Whose?\r").wait_for("back in the input");
    assert!(blind.wait_for_notice("cannot see pictures").draft().contains("flag.png"));

    let mut command = home.sconce(&["-m", &format!("{vision}/gemma3")]);
    command.env("TERM", "xterm-kitty");
    let mut terminal = crate::terminal::Terminal::start(command);
    terminal.wait_for("is ready").paste(&dropped).wait_for(" tokens · ").write("Whose?\r").wait_for_answers(1);
    terminal.wait_until("its version is asked for", |terminal| terminal.output().contains("\x1b[>c"));
    terminal.write("\x1b[>1;4000;35c");
    terminal.wait_until("the picture is sent to kitty", |terminal| terminal.output().contains("\x1b_G")).quit();
    assert!(messages(&home.last_chat())[0]["attachments"][0]["pictures"][0]["base64"].is_string());
    std::fs::remove_file(home.path("my flag.png")).unwrap();
    home.continued(&[]).wait_for("▀▀▀▀");
}
