//! Reads all of stdin, up to a limit.

use std::io::{self, IsTerminal, Read};

use super::{interrupt, output};
use crate::error::{Error, Result, bail};
use crate::{text_file, units};

/// For one prompt, or one line of a batch.
pub const LIMIT_BYTES: u64 = 16 << 20;

/// Byte for byte.
pub fn exact() -> Result<String> {
    String::from_utf8(bytes()?).map_err(|cause| {
        Error::new(format!("The input is not UTF-8 text: byte {} is invalid.", cause.utf8_error().valid_up_to() + 1))
    })
}

/// As an editor would open it: without a byte-order mark, and decoded if it is UTF-16.
pub fn text() -> Result<String> {
    text_file::decode(bytes()?).ok_or_else(|| Error::new("The input is not UTF-8 text. Convert it to UTF-8."))
}

fn bytes() -> Result<Vec<u8>> {
    if io::stdin().is_terminal() {
        output::note("Reading from the keyboard. Ctrl+D ends the text.");
    }
    interrupt::aside(|| {
        let mut bytes = Vec::new();
        match io::stdin().take(LIMIT_BYTES + 1).read_to_end(&mut bytes) {
            Err(cause) => bail!("Could not read stdin: {cause}."),
            Ok(n) if n as u64 > LIMIT_BYTES => {
                bail!("The input is larger than the limit of {}.", units::bytes(LIMIT_BYTES))
            }
            Ok(_) => Ok(bytes),
        }
    })
}
