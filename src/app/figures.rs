//! Measurements in words.

use crate::chat::{Answer, Attachment, Author, Figures, Message, Sight};
use crate::engine::protocol::{Placement, Prefill, Reason, Route, Served, StopReason, label};
use crate::monitor::Sample;
use crate::units;

pub const UNAVAILABLE: &str = "n/a";
/// Stands under an answer that has no figures.
pub const INTERRUPTED: &str = "interrupted";
/// The speed of a shorter answer says more about the moment than about the model.
pub const TOKENS_FOR_A_SPEED: usize = 16;
/// A smaller batch takes about as long as one token, so its rate is not the speed of reading a prompt.
pub const TOKENS_FOR_A_PREFILL_SPEED: usize = 8;
const RECALLED_COLUMNS: usize = 64;

pub fn or_unavailable(figure: Option<String>) -> String {
    figure.unwrap_or_else(|| UNAVAILABLE.into())
}

pub fn speed(tok_s: f64) -> String {
    format!("{} tok/s", rate(tok_s))
}

/// Without its unit.
pub fn rate(value: f64) -> String {
    match value {
        ..0.995 => format!("{value:.2}"),
        ..99.95 => format!("{value:.1}"),
        _ => units::count(value.round() as usize),
    }
}

/// [`units::bytes`] where room is short: `369M`.
pub fn size(bytes: u64) -> String {
    units::bytes(bytes).replace(' ', "").replace("iB", "")
}

pub fn computed_tokens(prefill: Prefill) -> usize {
    prefill.prompt_tokens.saturating_sub(prefill.cached_tokens)
}

pub fn prefill_tok_s(prefill: Prefill) -> Option<f64> {
    prefill.prefill_tok_s.filter(|_| computed_tokens(prefill) >= TOKENS_FOR_A_PREFILL_SPEED)
}

/// `GPU` or `20/32 GPU`, and nothing for the CPU.
pub fn gpu_share(placement: &Placement) -> Option<String> {
    let Placement { gpu_layers, layers, .. } = placement;
    placement
        .gpu
        .as_ref()
        .map(|_| if placement.is_split() { format!("{gpu_layers}/{layers} GPU") } else { "GPU".into() })
}

/// Without the maker's name, where room is short.
pub fn gpu_name(name: &str) -> &str {
    name.trim_start_matches("NVIDIA ").trim_start_matches("GeForce ")
}

/// The mean over the cores.
pub fn cpu_busy(sample: &Sample) -> Option<f64> {
    (!sample.cores.is_empty()).then(|| f64::from(sample.cores.iter().sum::<f32>()) / sample.cores.len() as f64)
}

pub fn duration(ms: f64) -> String {
    match ms {
        ..0.995 => format!("{ms:.2} ms"),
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

/// A specialist as it is named on screen, such as `sql 1.0`.
pub fn credit(name: &str, strength: f32) -> String {
    format!("{name} {}", scale(strength))
}

pub fn credits(author: &Author) -> Vec<String> {
    author.specialists.iter().map(|specialist| credit(&specialist.name, specialist.scale)).collect()
}

pub fn is_same_author(one: &Author, other: &Author) -> bool {
    one.path == other.path && credits(one) == credits(other)
}

/// The lines under a message that is not being written.
pub fn under(message: &Message) -> Vec<Vec<String>> {
    match &message.answer {
        None => {
            message.attachments.iter().map(|file| [vec![format!("@ {}", file.path)], of_file(file)].concat()).collect()
        }
        Some(answer) => {
            let figures = match answer {
                Answer { figures: Some(figures), .. } => {
                    Some(of_answer(figures, Served::of(&answer.author.path).is_some()))
                }
                Answer { is_edited: true, .. } => None,
                _ => Some(vec![INTERRUPTED.into()]),
            };
            answer.author.route.iter().map(of_route).chain(of_sight(&answer.sight)).chain(figures).collect()
        }
    }
}

fn of_sight(sight: &Sight) -> impl Iterator<Item = Vec<String>> {
    let unseen = (sight.unseen_count() > 0).then(|| format!("written without {}", old_messages(sight.unseen_count())));
    let recalled = |passage: &String| format!("↩ recalled: {}", super::text::first_words(passage, RECALLED_COLUMNS));
    sight.recalled.iter().map(recalled).chain(unseen).map(|line| vec![line])
}

pub fn old_messages(count: usize) -> String {
    format!("{} older message{}", units::count(count), if count == 1 { "" } else { "s" })
}

/// A sentence without its end.
pub fn no_longer_fit(messages: usize) -> String {
    match messages {
        1 => "The oldest message no longer fits the context and was left out".into(),
        _ => format!("The {} oldest messages no longer fit the context and were left out", units::count(messages)),
    }
}

/// Of an answer that is being written.
pub fn so_far(count: usize, tok_s: Option<f64>) -> Vec<String> {
    [tokens(count)].into_iter().chain(tok_s.map(speed)).collect()
}

/// Who was chosen and why, and then the best scores.
pub fn of_route(route: &Route) -> Vec<String> {
    let chosen: Vec<_> = route.chosen.iter().map(|(name, scale)| label(name, *scale)).collect();
    let who = if chosen.is_empty() { "the base model".into() } else { chosen.join(" + ") };
    let choice = match route.reason {
        Reason::Closest => format!("auto chose {who}"),
        Reason::FollowUp => format!("auto stayed with {who}"),
        Reason::NoneClose => "auto found no specialist close".into(),
        Reason::OtherSubject => "auto found no specialist for this subject".into(),
        Reason::NoneFits => "auto found no specialist that fits".into(),
        Reason::Overridden => format!("you chose {who}"),
    };
    let shown =
        route.scores.iter().enumerate().filter(|(at, one)| *at < 3 || route.chosen.iter().any(|own| own.0 == one.0));
    let scores = shown.map(|(_, (name, score))| format!("{name} {score:.2}"));
    [choice].into_iter().chain(scores).collect()
}

pub fn of_file(file: &Attachment) -> Vec<String> {
    let size = match &file.pictures[..] {
        [] => units::bytes(file.text.len() as u64),
        [only] if !only.is_frame => format!("{}×{}", only.size[0], only.size[1]),
        frames => format!("video, {} of its frames", frames.len()),
    };
    file.tokens.map(tokens).into_iter().chain([size]).collect()
}

/// A server's 0 may only mean that it does not say.
fn of_answer(answer: &Figures, is_remote: bool) -> Vec<String> {
    let Figures { prefill, context_is_full, .. } = *answer;
    let reason = match answer.stop {
        StopReason::End => "finished",
        StopReason::Length if context_is_full => "context full",
        StopReason::Length => "token limit reached",
        StopReason::Stop => "stop string reached",
        StopReason::Cancelled => "cancelled",
    };
    let [cached, prompt] = [prefill.cached_tokens, prefill.prompt_tokens].map(units::count);
    let mut figures = vec![
        tokens(answer.completion_tokens),
        answer.decode_tok_s.map_or_else(|| format!("speed {UNAVAILABLE}"), speed),
        format!("first token {}", or_unavailable(prefill.first_token_ms.map(duration))),
    ];
    figures.extend(prefill_tok_s(prefill).map(|tok_s| format!("read {}", speed(tok_s))));
    figures.extend(match is_remote && prefill.cached_tokens == 0 {
        true => (prefill.prompt_tokens > 0).then(|| format!("{prompt} prompt tokens")),
        false => Some(format!("{cached} of {prompt} prompt tokens cached")),
    });
    figures.push(reason.into());
    figures
}
