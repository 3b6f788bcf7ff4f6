//! A pseudo-terminal with a program in it, and the screen that a user would see.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::num::NonZeroU16;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, ExitStatus, MasterPty, PtySize, native_pty_system};

/// Reached only by a test that fails.
const DEADLINE: Duration = Duration::from_secs(60);
const FRAME_START: &str = "\x1b[?2026h";
const FRAME_END: &str = "\x1b[?2026l";
pub const ESC: &str = "\x1b[27u";
pub const RETRY: &str = "\x12";
pub const EDIT: &str = "\x1be";
pub const NEW_CHAT: &str = "\x0e";

pub struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    /// `None` once it has been closed.
    pty: Option<(Box<dyn MasterPty + Send>, File)>,
    parser: vt100::Parser,
    output: Vec<u8>,
    original_settings: String,
}

impl Terminal {
    pub fn start(command: CommandBuilder) -> Self {
        let pair = native_pty_system().openpty(PtySize { rows: 32, cols: 120, ..PtySize::default() }).unwrap();
        let descriptor = pair.master.as_raw_fd().unwrap();
        // SAFETY: `pair.master` keeps the descriptor open throughout the block.
        let file = unsafe {
            libc::fcntl(descriptor, libc::F_SETFL, libc::O_NONBLOCK);
            File::from(BorrowedFd::borrow_raw(descriptor).try_clone_to_owned().unwrap())
        };
        Self {
            original_settings: format!("{:?}", pair.master.get_termios()),
            child: pair.slave.spawn_command(command).unwrap(),
            pty: Some((pair.master, file)),
            parser: vt100::Parser::new(NonZeroU16::new(32).unwrap(), NonZeroU16::new(120).unwrap(), 0),
            output: Vec::new(),
        }
    }

    /// In one write, as far as the terminal takes it.
    pub fn write(&mut self, keys: &str) -> &mut Self {
        let mut rest = keys.as_bytes();
        while !rest.is_empty() {
            match self.pty.as_mut().unwrap().1.write(rest) {
                Ok(written) => rest = &rest[written..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.read(),
                Err(error) => panic!("{error}"),
            }
        }
        self
    }

    /// Pastes and presses Enter. Typed lines that followed each other this fast would read as one paste.
    pub fn send(&mut self, text: &str) -> &mut Self {
        self.paste(text).write("\r")
    }

    pub fn paste(&mut self, text: &str) -> &mut Self {
        self.write(&format!("\x1b[200~{text}\x1b[201~"))
    }

    pub fn resize(&mut self, cols: u16, rows: u16) -> &mut Self {
        self.pty.as_ref().unwrap().0.resize(PtySize { rows, cols, ..PtySize::default() }).unwrap();
        self.parser.set_size(NonZeroU16::new(rows).unwrap(), NonZeroU16::new(cols).unwrap());
        self
    }

    pub fn close(&mut self) -> &mut Self {
        self.pty = None;
        self
    }

    pub fn signal(&mut self, signal: libc::c_int) -> &mut Self {
        // SAFETY: `kill` takes no pointers, and the process is this test's own child.
        assert_eq!(unsafe { libc::kill(self.child.process_id().unwrap() as libc::pid_t, signal) }, 0);
        self
    }

    /// Sends SIGKILL, and reads all that was written before it.
    pub fn kill(&mut self) {
        self.signal(libc::SIGKILL);
        while self.child.try_wait().unwrap().is_none() {
            self.read();
            std::thread::sleep(Duration::from_millis(1));
        }
        self.read();
    }

    #[track_caller]
    pub fn quit(&mut self) {
        assert!(self.write("\x04").wait_for_exit().success() && self.is_restored(), "{}", self.text());
    }

    #[cfg(target_os = "linux")]
    pub fn lift_file_size_limit(&mut self) -> &mut Self {
        let (child, mut own) = (self.child.process_id().unwrap(), libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        // SAFETY: `own` outlives both calls, and the process is this test's own child.
        unsafe {
            assert_eq!(libc::getrlimit(libc::RLIMIT_FSIZE, &mut own), 0);
            assert_eq!(libc::prlimit(child as libc::pid_t, libc::RLIMIT_FSIZE, &own, std::ptr::null_mut()), 0);
        }
        self
    }

    #[cfg(target_os = "linux")]
    pub fn resident_kib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.process_id().unwrap())).unwrap();
        status.split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
    }

    /// Reads for a while, whatever comes.
    pub fn idle(&mut self, time: Duration) -> &mut Self {
        let start = Instant::now();
        while start.elapsed() < time {
            std::thread::sleep(Duration::from_millis(1));
            self.read();
        }
        self
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.parser.screen()
    }

    pub fn text(&self) -> String {
        self.screen().rows(0, u16::MAX).collect::<Vec<_>>().join("\n")
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.output).into()
    }

    pub fn frames(&self) -> usize {
        self.output().matches(FRAME_START).count()
    }

    /// The rows inside the input box.
    pub fn draft(&self) -> String {
        let text = self.text();
        let rows = text.lines().filter_map(|row| Some(row.strip_prefix("│ ")?.split('│').next()?.trim_end()));
        rows.collect::<Vec<_>>().join("\n")
    }

    /// Each number on screen that `words` follow.
    pub fn numbers_before(&self, words: &str) -> Vec<usize> {
        let text = self.text();
        let number = |(at, _)| text[..at].rsplit(' ').next()?.replace(',', "").parse().ok();
        text.match_indices(words).filter_map(number).collect()
    }

    /// The count under the last answer.
    pub fn streamed(&self) -> usize {
        self.numbers_before(" tokens · ").last().copied().unwrap_or(0)
    }

    /// The cell at which `text` starts, which must have only narrow characters before it in its row.
    #[track_caller]
    pub fn cell_at(&self, text: &str) -> &vt100::Cell {
        let place = |(row, line): (u16, String)| Some((row, line[..line.find(text)?].chars().count() as u16));
        let (row, column) = (0..).zip(self.screen().rows(0, u16::MAX)).find_map(place).unwrap();
        self.screen().cell(row, column).unwrap()
    }

    /// Whether a notice has `words`, wherever its rows break.
    pub fn says(&self, words: &str) -> bool {
        let squeezed = |text: &str| text.replace(char::is_whitespace, "");
        squeezed(&self.screen().rows(0, 86).collect::<String>()).contains(&squeezed(words))
    }

    pub fn has_whole_frame(&self) -> bool {
        let last = |mark: &str| self.output.windows(mark.len()).rposition(|bytes| bytes == mark.as_bytes());
        last(FRAME_START) <= last(FRAME_END)
    }

    /// Looks only at whole frames.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut holds: impl FnMut(&mut Self) -> bool) -> &mut Self {
        let start = Instant::now();
        loop {
            self.read();
            if (self.pty.is_none() || self.has_whole_frame()) && holds(self) {
                return self;
            }
            assert!(start.elapsed() < DEADLINE, "waited in vain for {what}:\n{}", self.text());
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> &mut Self {
        self.wait_until(text, |terminal| terminal.text().contains(text))
    }

    #[track_caller]
    pub fn wait_for_notice(&mut self, words: &str) -> &mut Self {
        self.wait_until(words, |terminal| terminal.says(words))
    }

    #[track_caller]
    pub fn wait_for_draft(&mut self, draft: &str) -> &mut Self {
        self.wait_until(draft, |terminal| terminal.draft() == draft)
    }

    #[track_caller]
    pub fn wait_for_answers(&mut self, count: usize) -> &mut Self {
        self.wait_until("answers", |terminal| terminal.text().matches("prompt tokens cached").count() == count)
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        self.wait_until("the exit", |terminal| terminal.child.try_wait().unwrap().is_some()).read();
        self.child.wait().unwrap()
    }

    pub fn is_taken(&self) -> bool {
        self.modes() == [true; 6]
    }

    pub fn is_restored(&self) -> bool {
        self.modes() == [false; 6] && !self.screen().hide_cursor()
    }

    /// Raw mode, alternate screen, paste, mouse, keyboard protocol, and no wrapping.
    fn modes(&self) -> [bool; 6] {
        let (screen, output) = (self.screen(), self.output());
        [
            format!("{:?}", self.pty.as_ref().unwrap().0.get_termios()) != self.original_settings,
            screen.alternate_screen(),
            screen.bracketed_paste(),
            screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None,
            output.matches("\x1b[>5u").count() != output.matches("\x1b[<u").count(),
            output.rfind("\x1b[?7l") > output.rfind("\x1b[?7h"),
        ]
    }

    fn read(&mut self) {
        let Some((_, file)) = &mut self.pty else { return };
        let known = self.output.len();
        // It ends in an error when there is nothing more to read for now.
        let _ = file.read_to_end(&mut self.output);
        self.parser.process(&self.output[known..]);
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.close();
        if let Ok(None) = self.child.try_wait() {
            let _ = self.signal(libc::SIGKILL).child.wait();
        }
    }
}
