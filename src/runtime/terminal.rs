//! Takes the terminal over, and gives it back as it was.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::terminal;
use ratatui::layout::Size;

/// Alternate screen, no wrapping at the edge, bracketed paste, and unambiguous keys with their base
/// layout. A terminal ignores the modes that it lacks, so none of them has to be asked about.
const ENTER: &str = "\x1b[?1049h\x1b[?7l\x1b[?2004h\x1b[>5u";
/// Buttons and the wheel only: reports of movement would wake the chat for nothing.
const MOUSE: &str = "\x1b[?1000h\x1b[?1006h";
const NO_MOUSE: &str = "\x1b[?1006l\x1b[?1000l";
/// The keyboard mode belongs to the alternate screen, so it goes first.
pub const LEAVE: &str = "\x1b[?2026l\x1b[<u\x1b[?1006l\x1b[?1000l\x1b[?2004l\x1b[?7h\x1b[m\x1b[?1049l\x1b[?25h";

static TAKEN: AtomicBool = AtomicBool::new(false);

/// Restores the terminal when dropped.
pub struct Guard {
    pub mouse: bool,
}

impl Guard {
    pub fn enter(mouse: bool) -> io::Result<Self> {
        super::signals::save_terminal_settings();
        let guard = Self { mouse };
        guard.enter_again()?;
        Ok(guard)
    }

    /// Starts from scratch: while the process was stopped, the shell may have changed any mode.
    pub fn enter_again(&self) -> io::Result<()> {
        restore();
        terminal::enable_raw_mode()?;
        TAKEN.store(true, Ordering::SeqCst);
        // The Windows console reads escape sequences only when told to, which asking does.
        #[cfg(windows)]
        crossterm::ansi_support::supports_ansi();
        write(ENTER)?;
        if self.mouse { self.apply_mouse() } else { Ok(()) }
    }

    pub fn apply_mouse(&self) -> io::Result<()> {
        #[cfg(windows)]
        if self.mouse {
            crossterm::execute!(io::stdout(), crossterm::event::EnableMouseCapture)?;
        } else {
            crossterm::execute!(io::stdout(), crossterm::event::DisableMouseCapture)?;
        }
        write(if self.mouse { MOUSE } else { NO_MOUSE })
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        restore();
    }
}

pub fn is_taken() -> bool {
    TAKEN.load(Ordering::SeqCst)
}

/// Ends drawing, and returns whether the caller is the one who has to restore the terminal.
pub fn release() -> bool {
    TAKEN.swap(false, Ordering::SeqCst)
}

/// Errors are dropped: a terminal that cannot be written to has gone.
pub fn restore() {
    if release() {
        #[cfg(windows)]
        let _ = crossterm::execute!(io::stdout(), crossterm::event::DisableMouseCapture);
        let _ = write_all(LEAVE);
        let _ = terminal::disable_raw_mode();
    }
}

/// Writes nothing while the terminal is someone else's.
pub fn write(text: &str) -> io::Result<()> {
    if is_taken() { write_all(text) } else { Ok(()) }
}

fn write_all(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes())?;
    out.flush()
}

/// A serial line or a new pseudo-terminal may have no size.
pub fn size() -> Size {
    terminal::size().ok().filter(|&(columns, rows)| columns > 0 && rows > 0).map_or(Size::new(80, 24), Size::from)
}

/// A small guess where the terminal does not say, so that a picture stays within its cells.
pub fn cell_pixels() -> [u32; 2] {
    let of = |all: terminal::WindowSize| Some([all.width.checked_div(all.columns)?, all.height.checked_div(all.rows)?]);
    let known =
        terminal::window_size().ok().and_then(of).filter(|cell| cell.iter().all(|side| (2..=100).contains(side)));
    known.unwrap_or([7, 14]).map(u32::from)
}
