//! Keeps the report of a panic from being lost on the alternate screen, or from being printed over the chat.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::thread;

/// A panic on the calling thread restores the terminal and is printed. Any other only goes to `log`.
pub fn catch(log: PathBuf) {
    let (drawing_thread, print) = (thread::current().id(), std::panic::take_hook());
    std::panic::set_hook(Box::new(move |panic| {
        let thread = thread::current();
        let (name, trace) = (thread.name().unwrap_or("unnamed"), std::backtrace::Backtrace::force_capture());
        let _ = append(&log, &format!("{} thread '{name}' {panic}\n{trace}\n", jiff::Timestamp::now()));
        if thread.id() == drawing_thread {
            super::terminal::restore();
            print(panic);
        }
    }));
}

fn append(log: &Path, text: &str) -> std::io::Result<()> {
    log.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    std::fs::File::options().create(true).append(true).open(log)?.write_all(text.as_bytes())
}

#[cfg(all(test, unix))]
mod tests {
    use std::io::Read;

    use portable_pty::{CommandBuilder, PtySize, native_pty_system};

    use crate::runtime::terminal::{Guard, LEAVE};

    /// The hook and the terminal belong to a whole process, so the test starts itself again in a pseudo-terminal.
    #[test]
    fn only_a_panic_of_the_drawing_thread_reaches_the_terminal_and_only_once_that_is_restored() {
        if let Some(log) = std::env::var_os("PANIC_TEST_LOG") {
            super::catch(log.into());
            let _terminal = Guard::enter(true).unwrap();
            std::thread::spawn(|| panic!("in the background")).join().unwrap_err();
            assert!(crate::runtime::terminal::is_taken());
            panic!("while drawing");
        }
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("state/sconce.log");
        let mut command = CommandBuilder::new(std::env::current_exe().unwrap());
        command.args(["only_a_panic_of_the_drawing_thread", "--nocapture"]);
        command.env("PANIC_TEST_LOG", &log);
        let pty = native_pty_system().openpty(PtySize::default()).unwrap();
        let settings = pty.master.get_termios();
        let mut child = pty.slave.spawn_command(command).unwrap();
        drop(pty.slave);
        let mut output = Vec::new();
        let _ = pty.master.try_clone_reader().unwrap().read_to_end(&mut output);
        assert!(!child.wait().unwrap().success());

        let output = String::from_utf8_lossy(&output);
        let (during, after) = output.split_once(LEAVE).unwrap();
        assert!(after.contains("while drawing") && !during.contains("panicked"), "{output}");
        assert!(!output.contains("in the background"));
        assert!(std::fs::read_to_string(log).unwrap().contains("in the background"));
        assert_eq!(pty.master.get_termios(), settings);
    }
}
