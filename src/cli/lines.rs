//! Splits a stream into lines as they arrive, never holding more than the limit.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};

use super::input::LIMIT_BYTES;
use crate::error::Result;
use crate::{aside, text_file, units};

/// Reads the file or stdin on a side thread, `ahead` lines more than one ahead, so that Ctrl+C is heard while the writer is silent.
pub fn read_aside(file: Option<PathBuf>, ahead: usize) -> Result<Receiver<io::Result<Result<String, String>>>> {
    let (sender, receiver) = mpsc::sync_channel(ahead);
    aside::spawn("sconce-lines", move || {
        let read = || {
            let source: Box<dyn Read> = match file {
                Some(path) => Box::new(File::open(path)?),
                None => Box::new(io::stdin()),
            };
            let mut lines = Lines::new(BufReader::new(source))?;
            while lines.next()?.is_some_and(|line| sender.send(Ok(line)).is_ok()) {}
            Ok(())
        };
        if let Err(cause) = read() {
            let _ = sender.send(Err(cause));
        }
    })?;
    Ok(receiver)
}

struct Lines<R> {
    reader: R,
    /// The byte-order mark, if the stream is UTF-16, as Windows PowerShell writes.
    utf16: Option<[u8; 2]>,
    /// The last line was refused before its end.
    mid_line: bool,
}

impl<R: BufRead> Lines<R> {
    fn new(mut reader: R) -> io::Result<Self> {
        let utf16 =
            reader.fill_buf()?.first_chunk().copied().filter(|mark| matches!(mark, [0xff, 0xfe] | [0xfe, 0xff]));
        Ok(Self { reader, utf16, mid_line: false })
    }

    /// The next line or what is wrong with it; `None` at the end.
    fn next(&mut self) -> io::Result<Option<Result<String, String>>> {
        while self.mid_line {
            self.read()?;
        }
        let line = self.read()?;
        if self.mid_line {
            return Ok(Some(Err(format!("longer than the limit of {}.", units::bytes(LIMIT_BYTES)))));
        }
        if line.is_empty() {
            return Ok(None);
        }
        let text = match self.utf16 {
            Some(mark) => text_file::decode([&mark, line.as_slice()].concat()),
            None => String::from_utf8(line).ok(),
        };
        // Files that were joined have a byte-order mark at the start of each.
        let text = text.map(|text| text.trim_start_matches('\u{feff}').trim_end().to_owned());
        Ok(Some(text.ok_or_else(|| "not UTF-8 text. Save it as UTF-8.".to_owned())))
    }

    /// Reads to the end of the line, or to just past the limit.
    fn read(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        let ended = match self.utf16 {
            None => {
                (&mut self.reader).take(LIMIT_BYTES + 1).read_until(b'\n', &mut line)?;
                line.ends_with(b"\n")
            }
            Some(mark) => {
                let newline = if mark == [0xff, 0xfe] { b"\n\0" } else { b"\0\n" };
                let mut units = (&mut self.reader).take(LIMIT_BYTES + 2);
                while !line.ends_with(newline) && (&mut units).take(2).read_to_end(&mut line)? == 2 {}
                line.ends_with(newline)
            }
        };
        self.mid_line = !ended && line.len() as u64 > LIMIT_BYTES;
        Ok(line)
    }
}
