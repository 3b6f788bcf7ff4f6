//! Measurements in words.

use crate::engine::protocol::{Answer, StopReason};
use crate::units;

pub const UNAVAILABLE: &str = "n/a";

pub fn or_unavailable(figure: Option<String>) -> String {
    figure.unwrap_or_else(|| UNAVAILABLE.into())
}

pub fn speed(tok_s: f64) -> String {
    if tok_s < 99.95 { format!("{tok_s:.1} tok/s") } else { format!("{} tok/s", units::count(tok_s.round() as usize)) }
}

pub fn duration(ms: f64) -> String {
    match ms {
        ..9.95 => format!("{ms:.1} ms"),
        ..999.5 => format!("{ms:.0} ms"),
        _ => format!("{:.1} s", ms / 1000.0),
    }
}

/// With at least one decimal, and as many as it has.
pub fn scale(scale: f32) -> String {
    if scale.fract() == 0.0 { format!("{scale:.1}") } else { scale.to_string() }
}

pub fn tokens(count: usize) -> String {
    format!("{} token{}", units::count(count), if count == 1 { "" } else { "s" })
}

/// The line under a finished answer.
pub fn of_answer(answer: &Answer, context_is_full: bool) -> Vec<String> {
    let prefill = answer.prefill;
    let reason = match answer.stop {
        StopReason::End => "finished",
        StopReason::Length if context_is_full => "context full",
        StopReason::Length => "token limit reached",
        StopReason::Stop => "stop string reached",
        StopReason::Cancelled => "cancelled",
    };
    let [cached, prompt] = [prefill.cached_tokens, prefill.prompt_tokens].map(units::count);
    vec![
        tokens(answer.completion_tokens),
        answer.decode_tok_s.map_or_else(|| format!("speed {UNAVAILABLE}"), speed),
        format!("first token {}", or_unavailable(prefill.first_token_ms.map(duration))),
        format!("read {}", or_unavailable(prefill.prefill_tok_s.map(speed))),
        format!("{cached} of {prompt} prompt tokens cached"),
        reason.into(),
    ]
}
