//! Saved chats: going on with them, saving none, sharing the database, and a database that cannot be written.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::home::{Home, SCONCE, answers, fixture, questions};
use crate::terminal::{RETRY, Terminal};

const SECRET: &str = "xyzzyplugh";

fn is_anywhere_in(path: &Path, text: &str) -> bool {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().any(|entry| is_anywhere_in(&entry.path(), text)),
        Err(_) => std::fs::read(path).is_ok_and(|bytes| bytes.windows(text.len()).any(|part| part == text.as_bytes())),
    }
}

/// The chat, started by a shell that first runs `setup`.
fn chat_after(home: &Home, setup: &str) -> Terminal {
    let script = format!("{setup}; exec \"$0\" -m \"$1\" --threads 1 --temperature 0 --max-tokens 6");
    let mut terminal = Terminal::start(home.command("/bin/sh", &["-c", &script, SCONCE, &fixture("llama")]));
    terminal.wait_for("is ready");
    terminal
}

fn header(terminal: &Terminal) -> String {
    terminal.text().lines().next().unwrap_or_default().to_owned()
}

fn home_with_a_chat() -> Home {
    let home = Home::new();
    home.chat().send("first").wait_for_answers(1).quit();
    home
}

#[test]
fn continue_brings_back_the_model_the_specialist_the_settings_and_the_branches() {
    let home = Home::new();
    let mut terminal = home.chat_with(&["-a", &fixture("../adapters/llama-all:0.5")]);
    terminal.send("/system Be brief.").send("Who lit it?").wait_for_answers(1);
    terminal.write(RETRY).wait_for("‹ 2/2 ›").wait_for_answers(1).write("\x1b[1;2D").wait_for("‹ 1/2 ›").quit();
    home.json(&["run", "-m", &fixture("llama-wide"), "--max-tokens", "1", "Be the model that was used last."]);

    let mut terminal = Terminal::start(home.command(SCONCE, &["--continue", "--threads", "1"]));
    terminal.wait_for("‹ 1/2 ›").wait_until("the header", |terminal| {
        let row = header(terminal);
        row.contains(" llama ") && row.contains("+ llama-all 0.5")
    });
    terminal.write(RETRY).wait_for("‹ 3/3 ›").wait_for_answers(1).write("\x1b[A").wait_for_draft("Who lit it?");
    let chat = home.last_chat();
    assert_eq!((answers(&chat), &chat["tuning"]["system"]), (vec![answers(&chat)[0]; 3], &"Be brief.".into()));
}

#[test]
fn continue_comes_back_to_what_was_chosen_after_the_last_answer_and_earlier_models_are_found_by_name() {
    let home = Home::new();
    home.write("elsewhere/lantern.gguf", std::fs::read(fixture("llama.gguf")).unwrap());
    let mut terminal = home.chat_with(&["-a", &fixture("../adapters/llama-all")]);
    terminal.send("Who lit it?").wait_for_answers(1).send("/adapter none").send("/model ./elsewhere/lantern.gguf");
    terminal.wait_until("the switch", |terminal| header(terminal).contains("lantern")).quit();
    home.json(&["run", "-m", &fixture("llama-wide"), "--max-tokens", "1", "Be the model that was used last."]);

    let mut terminal = Terminal::start(home.command(SCONCE, &["--continue", "--threads", "1"]));
    terminal.wait_until("the header", |terminal| header(terminal).contains("lantern"));
    terminal.write(RETRY).wait_for("‹ 2/2 ›").wait_for_answers(1);
    assert!(!header(&terminal).contains("llama-all"), "{}", header(&terminal));
    terminal.quit();
    home.json(&["run", "-m", "LANTERN", "--max-tokens", "1", "Be found."]);
}

#[test]
fn continue_says_that_the_chosen_model_has_gone_and_takes_that_of_the_last_answer() {
    let home = Home::new();
    home.write("lantern.gguf", std::fs::read(fixture("llama.gguf")).unwrap());
    let mut terminal = home.chat();
    terminal.send("first").wait_for_answers(1).send("/model ./lantern.gguf");
    terminal.wait_until("the switch", |terminal| header(terminal).contains("lantern")).quit();
    std::fs::remove_file(home.path("lantern.gguf")).unwrap();
    let mut terminal = home.continued(&[]);
    terminal.wait_for_notice("is no longer at").wait_for_notice("lantern.gguf").send("second").wait_for_answers(2);
    assert!(header(&terminal).contains(" llama "), "{}", header(&terminal));
}

#[test]
fn a_model_that_is_away_for_one_start_leaves_its_specialist_on_and_is_taken_again_when_it_is_back() {
    let home = Home::new();
    for name in ["old.gguf", "models/other.gguf"] {
        home.write(name, std::fs::read(fixture("llama.gguf")).unwrap());
    }
    let mut terminal = Terminal::start(home.sconce(&["-m", "./old.gguf", "-a", &fixture("../adapters/llama-all")]));
    terminal.wait_for("is ready").send("first").wait_for_answers(1).quit();
    for (from, to, model) in [("old.gguf", "away", " other "), ("away", "old.gguf", " old ")] {
        std::fs::rename(home.path(from), home.path(to)).unwrap();
        let is_back =
            |terminal: &mut Terminal| [model, "+ llama-all"].iter().all(|part| header(terminal).contains(part));
        home.continued(&[]).wait_until("the header", is_back).quit();
    }
}

#[test]
fn a_chat_keeps_the_specialists_that_are_left_and_downloads_none() {
    let home = Home::new();
    home.chat_with(&["-a", &fixture("../adapters/llama-all:0.5")]).send("first").wait_for_answers(1).quit();
    let mut chat = home.last_chat();
    let stack = chat["messages"][1]["answer"]["author"]["specialists"].as_array_mut().unwrap();
    for gone in ["deleted", "ada/sql"] {
        stack.insert(0, serde_json::json!({"name": gone, "typed": gone, "scale": 1.0}));
    }
    home.write("chat.json", chat.to_string());
    home.json(&["chats", "import", "chat.json"]);
    let mut terminal = home.continued(&[]);
    terminal.wait_for_notice("No specialist matches \"deleted\"").wait_for_notice("/adapter ada/sql downloads it.");
    terminal.send("second").wait_for_answers(2);
    assert!(header(&terminal).contains("+ llama-all 0.5"), "{}", header(&terminal));
}

#[test]
fn continue_with_no_saved_chat_says_so_and_starts_one() {
    let home = Home::new();
    home.chat().quit();
    assert!(!home.path("chats.db").exists());
    home.continued(&[]).wait_for("no saved chat to continue").send("hello").wait_for_answers(1).quit();
    assert_eq!(questions(&home.last_chat()), ["hello"]);
}

#[test]
fn a_chat_whose_model_has_gone_says_so_and_goes_on_with_another() {
    let home = Home::new();
    for name in ["old.gguf", "models/other.gguf"] {
        home.write(name, std::fs::read(fixture("llama.gguf")).unwrap());
    }
    Terminal::start(home.sconce(&["-m", "./old.gguf"])).wait_for("is ready").send("first").wait_for_answers(1).quit();
    std::fs::remove_file(home.path("old.gguf")).unwrap();
    let mut terminal = home.continued(&[]);
    terminal.wait_for_notice("which is no longer at").wait_for_notice("old.gguf").send("second").wait_for_answers(2);
    assert_eq!(questions(&home.last_chat()), ["first", "second"]);
}

#[test]
fn a_chat_that_is_not_to_be_saved_leaves_nothing_typed_on_disk() {
    for (config, arguments, is_saved) in
        [("", &[][..], true), ("", &["--no-save"], false), ("save_chats = false", &[], false)]
    {
        let home = Home::new();
        home.write("config.toml", config);
        let mut terminal = home.chat_with(arguments);
        terminal.send(&format!("/system {SECRET}")).send(SECRET).wait_for_answers(1);
        terminal.send(&format!("/rename {SECRET}")).send("/new").wait_for("is ready").send(SECRET).wait_for_answers(1);
        assert_eq!(terminal.text().contains("not saved"), !is_saved);
        terminal.paste(SECRET).wait_for_draft(SECRET).signal(libc::SIGTERM).wait_for_exit();
        assert_eq!(is_anywhere_in(&home.path(""), SECRET), is_saved, "{config} {arguments:?}");
    }
}

#[test]
fn two_copies_that_start_together_both_save() {
    let home = Home::new();
    let mut copies = [home.chat(), home.chat()];
    for turn in 1..=3 {
        copies.iter_mut().zip(["a", "b"]).for_each(|(copy, name)| _ = copy.send(&format!("{name}{turn}")));
        copies.iter_mut().for_each(|copy| _ = copy.wait_for_answers(turn));
    }
    copies.iter_mut().for_each(Terminal::quit);
    let chats = home.chats();
    let mut saved: Vec<_> = chats.iter().map(|chat| (questions(chat).join(" "), answers(chat).len())).collect();
    saved.sort();
    assert_eq!(saved, [("a1 a2 a3".into(), 3), ("b1 b2 b3".into(), 3)]);
}

#[test]
fn what_two_copies_add_to_one_chat_becomes_branches() {
    let home = home_with_a_chat();
    let mut copies = [home.continued(&[]), home.continued(&[])];
    copies.iter_mut().zip(["left", "right"]).for_each(|(copy, text)| _ = copy.wait_for_answers(1).send(text));
    copies.iter_mut().for_each(|copy| copy.wait_for_answers(2).quit());
    let chats = home.chats();
    let mut asked = questions(&chats[0]);
    asked.sort();
    assert_eq!((chats.len(), asked, answers(&chats[0]).len()), (1, vec!["first", "left", "right"], 3));
    home.continued(&[]).wait_for("/2 ›");
}

#[test]
fn a_damaged_database_is_reported_and_left_as_it_is_while_the_chat_goes_on() {
    let home = home_with_a_chat();
    let whole = std::fs::read(home.path("chats.db")).unwrap();
    let scribbled = [&whole[..4096], &vec![0x55; whole.len() - 4096]].concat();
    for damaged in [b"Some notes.\n".repeat(100), scribbled, whole[..whole.len() / 2].to_vec()] {
        home.write("chats.db", &damaged);
        let _ = std::fs::remove_file(home.path("rescued.md"));
        let mut terminal = home.continued(&[]);
        terminal.send("second").wait_for_answers(1).wait_for("not saved").wait_for_notice("It is left as it is");
        terminal.wait_for_notice("chats.db").send("/export rescued.md").wait_for("Exported the chat");
        assert_eq!(terminal.write("\x04").wait_for_exit().exit_code(), 1);
        assert!(terminal.is_restored() && terminal.text().contains("were not saved"), "{}", terminal.text());
        assert!(std::fs::read(home.path("chats.db")).unwrap() == damaged && home.read("rescued.md").contains("second"));
    }
}

#[test]
fn a_disk_that_takes_no_more_is_reported_and_harms_nothing_that_was_saved() {
    let home = home_with_a_chat();
    let before = std::fs::read(home.path("chats.db")).unwrap();
    let mut terminal = chat_after(&home, "ulimit -f 1");
    terminal.send("second").wait_for("not saved").wait_for_notice("chats.db").wait_for_notice("space");
    assert_eq!(
        terminal.wait_for_answers(1).send("third").wait_for_answers(2).write("\x04").wait_for_exit().exit_code(),
        1
    );
    assert!(terminal.is_restored() && terminal.text().contains("were not saved"), "{}", terminal.text());
    terminal.wait_for("third").wait_for("printed above");
    assert!(std::fs::read(home.path("chats.db")).unwrap() == before);
    assert_eq!(questions(&home.last_chat()), ["first"]);
}

#[test]
#[cfg(target_os = "linux")]
fn what_waited_for_room_is_saved_once_there_is_some() {
    for setup in ["ulimit -S -f 0", "ulimit -S -f 400"] {
        let home = Home::new();
        let (mut terminal, mut sent) = (chat_after(&home, setup), Vec::new());
        while !terminal.text().contains("not saved") {
            let message = format!("<{}>", sent.len());
            terminal.send(&message).wait_until("its answer", |terminal| {
                terminal.text().rsplit_once(&message).is_some_and(|(_, below)| below.contains("tokens cached"))
            });
            sent.push(message);
        }
        terminal.lift_file_size_limit().wait_for("being saved again").quit();
        assert_eq!(questions(&home.last_chat()), sent);
    }
}

#[test]
fn only_the_user_can_read_the_database_whatever_the_umask() {
    let home = Home::new();
    let mut terminal = chat_after(&home, "umask 0");
    terminal.send("hello").wait_for_answers(1).send("/export chat.md").wait_for("Exported the chat");
    for name in ["chats.db", "chats.db-wal", "chats.db-shm", "chat.md"] {
        assert_eq!(home.path(name).metadata().unwrap().permissions().mode() & 0o777, 0o600, "{name}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_read_only_home_is_reported_and_keeps_its_chats_and_the_new_one_can_be_exported() {
    let (home, elsewhere) = (home_with_a_chat(), Home::new());
    let chmod = |mode| {
        assert!(std::process::Command::new("chmod").args(["-R", mode]).arg(home.path("")).status().unwrap().success())
    };
    chmod("a-w");
    // Permissions hold for root only once it has given up these two powers.
    let script = r#"[ "$(id -u)" = 0 ] && set -- setpriv --bounding-set=-dac_override,-fowner "$@"; exec "$@""#;
    let chat = [SCONCE, "-m", &fixture("llama"), "--threads", "1", "--max-tokens", "6"];
    let mut command = home.command("/bin/sh", &[&["-c", script, "sh"][..], &chat].concat());
    command.env("TMPDIR", elsewhere.path(""));
    let mut terminal = Terminal::start(command);
    terminal.wait_for("is ready").send("second").wait_for("not saved").wait_for_notice("chats.db").wait_for_answers(1);
    terminal.send(&format!("/export {}", elsewhere.path("kept.md").display()));
    terminal.wait_until("the export", |_| {
        std::fs::read_to_string(elsewhere.path("kept.md")).is_ok_and(|text| text.contains("second"))
    });
    assert_eq!(terminal.write("\x04").wait_for_exit().exit_code(), 1);
    assert!(terminal.is_restored() && terminal.text().contains("were not saved"), "{}", terminal.text());
    chmod("u+w");
    assert_eq!(questions(&home.last_chat()), ["first"]);
    let mut files = std::fs::read_dir(elsewhere.path("")).unwrap().map(|entry| entry.unwrap().path());
    let rescued = files.find(|path| path.extension().is_some_and(|ending| ending == "json")).unwrap();
    assert!(std::fs::read_to_string(rescued).unwrap().contains("second"));
    terminal.wait_for("sconce chats import");
}
