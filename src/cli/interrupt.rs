//! Ctrl+C for the subcommands: a flag that every wait looks at.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use crate::error::{Error, Result};

pub static PRESSED: AtomicBool = AtomicBool::new(false);
/// How often a wait looks at the flag.
pub const POLL: Duration = Duration::from_millis(20);

/// Where this cannot be arranged, Ctrl+C ends the process in the usual way.
pub fn watch() {
    #[cfg(unix)]
    if let Ok(mut signals) = signal_hook::iterator::Signals::new([signal_hook::consts::SIGINT]) {
        let _ = std::thread::Builder::new().name("interrupt".into()).spawn(move || {
            let mut first = None;
            for signal in signals.forever() {
                PRESSED.store(true, Ordering::Relaxed);
                // A second press gets out of a write that blocks. Wrappers such as `timeout` deliver one press twice.
                if first.get_or_insert_with(std::time::Instant::now).elapsed() > Duration::from_millis(200) {
                    let _ = signal_hook::low_level::emulate_default_handler(signal);
                }
            }
        });
    }
}

pub fn pressed() -> bool {
    PRESSED.load(Ordering::Relaxed)
}

/// The next value, or `None` once the sender is gone.
pub fn receive<T>(receiver: &Receiver<T>) -> Result<Option<T>> {
    while !pressed() {
        match receiver.recv_timeout(POLL) {
            Err(RecvTimeoutError::Timeout) => {}
            received => return Ok(received.ok()),
        }
    }
    Err(Error::Cancelled)
}

/// Runs `work` on a thread that Ctrl+C leaves behind.
pub fn aside<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (sender, receiver) = std::sync::mpsc::channel();
    spawn(move || drop(sender.send(work())))?;
    receive(&receiver)?.unwrap_or_else(|| Err(Error::new("The work stopped unexpectedly.")))
}

pub fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    // The main thread's stack size: templates and tokenizers recurse.
    let thread = std::thread::Builder::new().stack_size(8 << 20).spawn(work);
    thread.map(drop).map_err(|cause| Error::new(format!("Could not start a thread: {cause}.")))
}
