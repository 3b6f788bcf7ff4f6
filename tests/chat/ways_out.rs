use libc::{SIGBUS, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};

use crate::home::{Home, SCONCE};
use crate::terminal::Terminal;

#[test]
fn every_way_to_quit_restores_the_terminal() {
    for keys in ["\x04", "\x03\x03", "/quit\r"] {
        let home = Home::new();
        let mut terminal = home.chat();
        assert!(terminal.is_taken());
        assert!(terminal.write(keys).wait_for_exit().success() && terminal.is_restored(), "{keys:?}");
    }
}

#[test]
fn quitting_does_not_wait_for_the_answer() {
    let home = Home::new();
    let mut terminal = home.endless_chat();
    assert!(terminal.send("hello").wait_for("Esc stop").write("\x04").wait_for_exit().success());
    assert!(terminal.is_restored());
}

#[test]
fn a_signal_restores_the_terminal_and_is_the_cause_of_death() {
    for signal in [SIGTERM, SIGINT, SIGHUP, SIGQUIT] {
        let home = Home::new();
        let mut terminal = Terminal::start(home.command("/bin/sh", &["-c", "ulimit -c 0; exec $0", SCONCE]));
        let status = terminal.wait_for("Enter download").signal(signal).wait_for_exit();
        assert!(status.signal().is_some() && terminal.is_restored(), "{signal}: {status}");
    }
}

#[test]
fn sigtstp_gives_the_terminal_back_and_sigcont_takes_it_again() {
    let home = Home::new();
    let mut terminal = home.chat();
    terminal.write("draft").wait_for_draft("draft").signal(SIGTSTP).wait_until("the shell", |t| t.is_restored());
    terminal.wait_until("the chat", |t| t.signal(SIGCONT).is_taken()).write(" again").wait_for_draft("draft again");
}

#[test]
fn ctrl_z_returns_to_a_shell_that_gets_its_keys_and_fg_returns_to_the_chat() {
    let home = Home::new();
    let script = "set -m; $0; echo stopped; read line; echo got $line; read line; fg";
    let mut terminal = Terminal::start(home.command("/bin/sh", &["-c", script, SCONCE]));
    terminal.wait_for("Enter download").write("draft\x1a").wait_for("stopped");
    assert!(terminal.is_restored());
    terminal.write("keys\r").wait_for("got keys").write("\r").wait_for_draft("draft");
    assert!(terminal.is_taken());
    assert!(terminal.write("\x15\x04").wait_for_exit().success() && terminal.is_restored());
}

#[test]
fn a_closed_terminal_ends_the_chat_even_if_no_hangup_is_sent() {
    for is_controlling in [true, false] {
        let home = Home::new();
        let mut command = home.sconce(&[]);
        command.set_controlling_tty(is_controlling);
        assert!(!Terminal::start(command).wait_for("Enter download").close().wait_for_exit().success());
    }
}

#[test]
fn a_crash_or_a_rarer_fatal_signal_restores_the_terminal() {
    for signal in [libc::SIGABRT, libc::SIGSEGV, libc::SIGUSR1, libc::SIGALRM] {
        let home = Home::new();
        let model = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/models/llama");
        let script = "ulimit -c 0; exec \"$0\" -m \"$1\"";
        let mut terminal = Terminal::start(home.command("/bin/sh", &["-c", script, SCONCE, model]));
        assert!(terminal.wait_for("is ready").is_taken());
        assert!(!terminal.signal(signal).wait_for_exit().success() && terminal.is_restored(), "signal {signal}");
    }
}

#[test]
fn a_bus_error_restores_the_terminal_and_blames_the_model_file() {
    let home = Home::new();
    let mut terminal = home.chat();
    // The signal is sent by hand: a real one needs the file to shrink in the instant that it is read.
    assert_eq!(terminal.signal(SIGBUS).wait_for_exit().exit_code(), 1);
    assert!(terminal.is_restored() && terminal.text().contains("a model file was cut short"), "{}", terminal.text());
}

#[test]
fn without_a_terminal_on_either_side_the_error_points_to_run() {
    for script in ["$0 </dev/null", "$0 >/dev/null"] {
        let home = Home::new();
        let mut terminal = Terminal::start(home.command("/bin/sh", &["-c", script, SCONCE]));
        assert_eq!(terminal.wait_for_exit().exit_code(), 1);
        assert!(terminal.output().contains("sconce run") && !terminal.output().contains("\x1b[?"));
    }
}
