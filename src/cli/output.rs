//! Results on stdout and notes on stderr, neither of which can give orders to a terminal.

use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};

use serde::Serialize;

use super::failure::{Failure, Outcome};
use crate::engine::protocol::{ModelInfo, Reason, Recalled, StopReason};
use crate::printable;

/// An event of `run --json` and `run --batch`.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
#[allow(clippy::large_enum_variant, reason = "a line is printed as soon as it is made")]
pub enum Line<'a> {
    Token {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<u32>,
        text: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        logprob: Option<f32>,
    },
    Notice {
        text: &'a str,
    },
    Done {
        text: &'a str,
        stop: StopReason,
        model: &'a str,
        adapters: Vec<String>,
        prompt_tokens: usize,
        cached_tokens: usize,
        completion_tokens: usize,
        swap_ms: f64,
        first_token_ms: f64,
        prefill_tok_s: f64,
        decode_tok_s: f64,
        drafted: usize,
        accepted: usize,
        encoded_tiles: usize,
        format: &'a str,
        quantised_from: Option<&'a str>,
        #[serde(flatten)]
        ran_on: RanOn<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        route: Option<Route<'a>>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        left_out: Vec<usize>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        recalled: Vec<Recalled>,
    },
    Error {
        text: &'a str,
    },
}

/// How `auto` chose.
#[derive(Serialize)]
pub struct Route<'a> {
    pub reason: Reason,
    pub scores: Vec<Score<'a>>,
    pub ms: f64,
}

#[derive(Serialize)]
pub struct Score<'a> {
    pub name: &'a str,
    pub score: f32,
}

/// The fields that say where a result was computed.
#[derive(Serialize)]
pub struct RanOn<'a> {
    device: &'a str,
    gpu_layers: usize,
    layers: usize,
}

impl<'a> From<&'a ModelInfo> for RanOn<'a> {
    fn from(model: &'a ModelInfo) -> Self {
        Self { device: &model.backend, gpu_layers: model.placement.gpu_layers, layers: model.placement.layers }
    }
}

/// Exact in a pipe or a file; with control characters made visible on a terminal.
pub fn text(text: &str) -> Outcome {
    if io::stdout().is_terminal() { write(&printable::text(text)) } else { write(text) }
}

/// The terminal's width. A pipe or a file has no limit.
pub fn columns() -> usize {
    let size = io::stdout().is_terminal().then(crossterm::terminal::size).and_then(Result::ok);
    size.filter(|&(columns, _)| columns > 0).map_or(usize::MAX, |(columns, _)| columns.into())
}

/// One line of JSON. DEL, C1 controls and line separators are legal in it, but are escaped all the same.
pub fn json(value: &impl Serialize) -> Outcome {
    let json = serde_json::to_string(value).map_err(|cause| Failure::Output(cause.into()))?;
    let mut line = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        if printable::char(c) == c {
            line.push(c);
        } else {
            let _ = write!(line, "\\u{:04x}", u32::from(c));
        }
    }
    line.push('\n');
    write(&line)
}

/// A line on stderr. A closed stderr is no reason to stop.
pub fn note(text: &str) {
    let _ = io::stderr().write_all(format!("{}\n", printable::text(text)).as_bytes());
}

pub fn shorten(text: &str, max_chars: usize) -> String {
    text.char_indices().nth(max_chars).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

fn write(text: &str) -> Outcome {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).map_err(Failure::Output)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_character_that_is_escaped_fits_four_hex_digits() {
        assert!(('\u{10000}'..=char::MAX).all(|c| crate::printable::char(c) == c));
    }
}
