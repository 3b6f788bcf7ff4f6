//! Cuts a stream of server-sent events into their data.

use super::client::MOST_BYTES;
use super::faults::Fault;

#[derive(Default)]
pub struct Events {
    line: Vec<u8>,
    data: String,
    after_return: bool,
}

impl Events {
    pub fn feed(&mut self, bytes: &[u8]) -> Result<Vec<String>, Fault> {
        let mut whole = Vec::new();
        for &byte in bytes {
            match (std::mem::replace(&mut self.after_return, byte == b'\r'), byte) {
                (true, b'\n') => {}
                (_, b'\r' | b'\n') => whole.extend(self.end_line()),
                _ => self.line.push(byte),
            }
        }
        if self.line.len() + self.data.len() > MOST_BYTES { Err(Fault::TooLong) } else { Ok(whole) }
    }

    /// An event that the stream ended in, which may be cut short.
    pub fn finish(mut self) -> Option<String> {
        self.end_line().or_else(|| self.end_line())
    }

    fn end_line(&mut self) -> Option<String> {
        let line = std::mem::take(&mut self.line);
        let line = String::from_utf8_lossy(&line);
        match line.trim_start_matches('\u{feff}').split_once(':') {
            None if line.is_empty() => {
                return Some(std::mem::take(&mut self.data)).filter(|data| !data.trim().is_empty());
            }
            Some(("data", data)) => self.data.extend([data, "\n"]),
            // Older versions of llama-server have a field of their own, and some servers write an error with none.
            Some(("error", error)) => return Some(format!("{{\"error\":{error}}}")),
            _ if line.starts_with("{\"error\"") => return Some(line.into()),
            _ => {}
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_wherever_the_stream_is_split() {
        let stream = "\u{feff}data: é灯\r\n\r\n: ping\n\nevent: x\rdata:a\rdata:b\r\rerror: 1\n\ndata: last".as_bytes();
        for (first, second) in
            (0..stream.len()).flat_map(|first| (first..stream.len()).map(move |second| (first, second)))
        {
            let mut events = Events::default();
            let mut found = [&stream[..first], &stream[first..second], &stream[second..]]
                .map(|part| events.feed(part).unwrap())
                .concat();
            found.extend(events.finish());
            assert_eq!(found, [" é灯\n", "a\nb\n", "{\"error\": 1}", " last\n"], "{first} {second}");
        }
    }

    #[test]
    fn an_event_without_end_is_refused() {
        assert_eq!(Events::default().feed(&vec![b'a'; MOST_BYTES + 1]), Err(Fault::TooLong));
    }
}
