//! Reads the terminal's bytes.
//!
//! crossterm's reader is not used on Unix: it leaves the end of a burst longer than its buffer unread
//! until the next key, and it spins when the terminal has been closed.
#![allow(unsafe_code)]

use std::io::{self, ErrorKind};
use std::time::Duration;

use super::decode::Decoder;
use crate::runtime::{Message, terminal};

#[derive(Default)]
pub struct Source {
    decoder: Decoder,
}

impl Source {
    /// Waits for input. Returns none only if `timeout` passes in silence.
    pub fn read(&mut self, timeout: Option<Duration>) -> io::Result<Vec<Message>> {
        let mut bytes = [0; 4096];
        loop {
            let events = match read(&mut bytes, self.decoder.patience().or(timeout)) {
                Ok(Some(0)) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(Some(length)) => self.decoder.feed(&bytes[..length]),
                Ok(None) => return Ok(self.decoder.finish().into_iter().map(Message::App).collect()),
                Err(error) if matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) => continue,
                Err(error) => return Err(error),
            };
            if !events.is_empty() {
                return Ok(events.into_iter().map(Message::App).collect());
            }
        }
    }
}

/// `None` on a timeout. Standard input's own buffer would hide bytes from the wait, so it is bypassed.
fn read(bytes: &mut [u8], timeout: Option<Duration>) -> io::Result<Option<usize>> {
    if !wait(timeout)? {
        return Ok(None);
    }
    if !terminal::is_taken() {
        // The chat is suspended or in the background, and these keys are for the shell.
        std::thread::sleep(Duration::from_millis(50));
        return Err(ErrorKind::WouldBlock.into());
    }
    // SAFETY: the pointer and the length are those of `bytes`.
    let length = unsafe { libc::read(libc::STDIN_FILENO, bytes.as_mut_ptr().cast(), bytes.len()) };
    usize::try_from(length).map(Some).map_err(|_| io::Error::last_os_error())
}

/// Uses `select` because `poll` does not work on terminals on macOS.
fn wait(timeout: Option<Duration>) -> io::Result<bool> {
    let mut limit =
        timeout.map(|timeout| libc::timeval { tv_sec: timeout.as_secs() as _, tv_usec: timeout.subsec_micros() as _ });
    let limit = limit.as_mut().map_or(std::ptr::null_mut(), std::ptr::from_mut);
    // SAFETY: all zeros is an empty set, descriptor 0 is within it, and `limit` is null or outlives the call.
    let ready = unsafe {
        let mut readable: libc::fd_set = std::mem::zeroed();
        libc::FD_SET(libc::STDIN_FILENO, &mut readable);
        libc::select(libc::STDIN_FILENO + 1, &mut readable, std::ptr::null_mut(), std::ptr::null_mut(), limit)
    };
    if ready < 0 { Err(io::Error::last_os_error()) } else { Ok(ready > 0) }
}
