//! Ctrl+C for the subcommands: a flag that every wait looks at.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::aside::Aside;
use crate::error::Result;

pub static PRESSED: AtomicBool = AtomicBool::new(false);
/// Where this cannot be arranged, Ctrl+C ends the process in the usual way.
pub fn watch() {
    #[cfg(unix)]
    if let Ok(mut signals) = signal_hook::iterator::Signals::new([signal_hook::consts::SIGINT]) {
        let _ = std::thread::Builder::new().name("interrupt".into()).spawn(move || {
            let mut first = None;
            for signal in signals.forever() {
                PRESSED.store(true, Ordering::Relaxed);
                // A second press gets out of a write that blocks. Wrappers such as `timeout` deliver one press twice.
                if first.get_or_insert_with(std::time::Instant::now).elapsed() > std::time::Duration::from_millis(200) {
                    let _ = signal_hook::low_level::emulate_default_handler(signal);
                }
            }
        });
    }
}

pub fn pressed() -> bool {
    PRESSED.load(Ordering::Relaxed)
}

/// Runs `work` on a thread that Ctrl+C leaves behind.
pub fn aside<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    Aside::start(work)?.wait(pressed)
}
