//! `$EDITOR`, played by shell scripts.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::home::{Home, SCONCE, answers, fixture};
use crate::terminal::{ESC, Terminal};

const OPEN: &str = "\x07";
/// Adds a line that is typed to the file, which is its last argument.
const ADD_A_LINE: &str =
    "for file; do :; done; echo editing; until read -r line; do :; done; echo \" $line\" >> \"$file\"";

/// An endless chat, which keeps its temporary files in `tmp`.
fn chat(home: &Home, editor: &str) -> Terminal {
    std::fs::create_dir_all(home.path("tmp")).unwrap();
    let path = format!("{}:/usr/bin:/bin", home.path("bin").display());
    home.endless_chat_with(&[("EDITOR", editor), ("PATH", &path), ("TMPDIR", home.path("tmp").to_str().unwrap())])
}

fn temporary_files(home: &Home) -> Vec<PathBuf> {
    std::fs::read_dir(home.path("tmp")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn the_editor_finds_the_terminal_restored_and_the_draft_in_a_private_file_that_then_goes() {
    let home = Home::new();
    let mut terminal = chat(&home, &home.script("bin/edit", ADD_A_LINE));
    assert!(terminal.paste("one\ncafé").write(OPEN).wait_for("editing").is_restored());
    assert_eq!(temporary_files(&home)[0].metadata().unwrap().permissions().mode() & 0o777, 0o600);
    terminal.resize(100, 20).write("two\r").wait_for_draft("one\ncafé two").write("!").wait_for_draft("one\ncafé two!");
    assert!(terminal.is_taken() && temporary_files(&home).is_empty());
    terminal.write("\x03").quit();
}

#[test]
fn the_editor_gets_every_key() {
    let (home, keys) = (Home::new(), "ab\x1b[A\x03\x04\x1a\x07\r\x1b".repeat(20));
    let script =
        format!("stty raw -echo; echo editing; dd bs=1 count={} of=keys 2>/dev/null; echo done > \"$1\"", keys.len());
    let mut terminal = chat(&home, &home.script("bin/edit", &script));
    terminal.write(OPEN).wait_for("editing");
    for key in keys.chars() {
        terminal.write(&key.to_string());
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    terminal.wait_for_draft("done");
    assert_eq!(home.read("keys"), keys);
}

#[test]
fn an_editor_may_have_arguments_or_spaces_and_may_survive_ctrl_c() {
    let home = Home::new();
    let script = format!("trap 'echo caught once' INT; trap 'echo caught again' QUIT; {ADD_A_LINE}");
    let spaced = home.script("my tools/an editor", &script);
    home.script("bin/edit", &script);
    for editor in [&spaced, &format!("'{spaced}' --wait"), "edit", "LANG=C edit -w", "cd . && edit"] {
        let mut terminal = chat(&home, editor);
        terminal.paste("one").write(OPEN).wait_for("editing").write("\x03").wait_for("caught once");
        terminal.write("\x1c").wait_for("caught again").write("two\r").wait_for_draft("one two");
    }
}

#[test]
fn ctrl_c_that_ends_the_editor_does_not_end_the_chat() {
    let home = Home::new();
    let mut terminal = chat(&home, &home.script("bin/edit", ADD_A_LINE));
    terminal.paste("one").write(OPEN).wait_for("editing").write("\x03").wait_for_notice("the text is as it was");
    terminal.write(" two").wait_for_draft("one two").write("\x03").quit();
}

#[test]
fn ctrl_z_in_the_editor_goes_to_the_shell_and_fg_goes_back_to_the_editor() {
    let home = Home::new();
    let script = "set -m; \"$0\" -m \"$1\"; echo stopped; read line; echo got $line; fg";
    let mut command = home.command("/bin/sh", &["-c", script, SCONCE, &fixture("llama")]);
    command.env("VISUAL", home.script("edit", &format!("trap 'echo resumed' CONT; {ADD_A_LINE}")));
    command.env("EDITOR", "false");
    let mut terminal = Terminal::start(command);
    terminal.wait_for("is ready").paste("one").write(OPEN).wait_for("editing").write("\x1a").wait_for("stopped");
    assert!(terminal.write("keys\r").wait_for("got keys").wait_for("resumed").is_restored());
    assert!(terminal.write("two\r").wait_for_draft("one two").is_taken());
    terminal.write("\x03").quit();
}

#[test]
fn an_editor_that_fails_crashes_or_is_missing_costs_neither_the_draft_nor_the_terminal() {
    let home = Home::new();
    home.script("bin/fails", "echo spoilt > \"$1\"; exit 3");
    home.script("bin/crashes", "stty raw -echo; kill -KILL $$");
    home.script("bin/removes", "rm \"$1\"");
    for (editor, cause) in [
        ("fails", "status: 3"),
        ("crashes", "SIGKILL"),
        ("removes", "sconce-"),
        ("absent -w", "There is no editor absent"),
    ] {
        let mut terminal = chat(&home, editor);
        assert!(terminal.paste("one").write(OPEN).wait_for_notice(cause).wait_for_draft("one").is_taken());
        terminal.write("\x03").quit();
        assert!(temporary_files(&home).is_empty());
    }
}

#[test]
fn an_answer_goes_on_and_is_saved_behind_the_editor_without_drawing_over_it() {
    let home = Home::new();
    let mut terminal = chat(&home, &home.script("bin/edit", ADD_A_LINE));
    let before = terminal.send("hello").wait_until("tokens", |terminal| terminal.streamed() > 0).streamed();
    let written = terminal.paste("one").write(OPEN).wait_for("editing\n").output().trim_end().to_owned();
    let saved = || answers(&home.last_chat())[0].len();
    // What was on its way to the disk when the editor opened accounts for one step at most.
    for _ in 0..3 {
        let so_far = saved();
        terminal.wait_until("more of the answer", |_| saved() > so_far);
    }
    assert_eq!(terminal.output().trim_end(), written);
    terminal.write("two\r").wait_for_draft("one two").write(ESC).wait_for("cancelled");
    assert!(terminal.streamed() > before);
}

#[test]
fn sigterm_ends_the_editor_too_and_leaves_the_terminal_restored_and_no_file() {
    let home = Home::new();
    home.script(
        "bin/edit",
        "trap 'echo > ended; exit 1' TERM; stty raw -echo; echo editing; while :; do read line; done",
    );
    let mut terminal = chat(&home, "edit --wait");
    let status = terminal.paste("one").write(OPEN).wait_for("editing").signal(libc::SIGTERM).wait_for_exit();
    assert!(status.signal().is_some() && terminal.is_restored() && home.path("ended").exists());
    assert!(temporary_files(&home).is_empty());
    home.chat().write("\x1b[A").wait_for_draft("one");
}
