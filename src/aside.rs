//! Work that cannot be interrupted, on a thread of its own, so that a cancel need not wait for it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use crate::error::{Error, Result};

/// How often a wait looks for a cancel.
pub const POLL: Duration = Duration::from_millis(20);

pub struct Aside<T>(Receiver<Result<T>>);

impl<T: Send + 'static> Aside<T> {
    pub fn start(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<Self> {
        let (sender, receiver) = mpsc::channel();
        spawn("sconce-aside", move || drop(sender.send(guarded(work))))?;
        Ok(Self(receiver))
    }

    /// The work's result. Once `cancelled` holds, the thread is left behind.
    pub fn wait(self, cancelled: impl Fn() -> bool) -> Result<T> {
        receive(&self.0, cancelled)?.unwrap_or_else(|| Err(Error::new("The work stopped unexpectedly.")))
    }
}

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    // Templates recurse, and are strangers' programs.
    let thread = std::thread::Builder::new().name(name.to_owned()).stack_size(16 << 20).spawn(work);
    thread.map(drop).map_err(|cause| Error::new(format!("Could not start a thread: {cause}.")))
}

/// The next value, or `None` once the sender is gone.
pub fn receive<T>(receiver: &Receiver<T>, cancelled: impl Fn() -> bool) -> Result<Option<T>> {
    while !cancelled() {
        match receiver.recv_timeout(POLL) {
            Err(RecvTimeoutError::Timeout) => {}
            received => return Ok(received.ok()),
        }
    }
    Err(Error::Cancelled)
}

/// Runs `work`, and turns a panic into an error.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::new(format!("sconce hit a bug: {}. Please report it.", cause.unwrap_or("no details"))))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cancel_does_not_wait_for_blocked_work() {
        let (_never_sent, blocked) = mpsc::channel::<()>();
        let aside = Aside::start(move || Ok(blocked.recv())).unwrap();
        let looks = std::cell::Cell::new(0);
        assert_eq!(aside.wait(|| looks.replace(looks.get() + 1) > 1), Err(Error::Cancelled));
    }
}
