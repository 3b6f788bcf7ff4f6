//! Streams one answer, as text or as JSON events.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use super::failure::Outcome;
use super::memory;
use super::output::{self, Line};
use super::routing::Routed;
use super::runner::{Runner, stopped};
use crate::app::figures;
use crate::engine::protocol::{
    Answer, Command, Drafts, Event, MOST_BLENDED, ModelInfo, Request, Route, StopReason, Window,
};
use crate::library::{self, Choice};
use crate::units;

/// What writes an answer, together with the runner's model.
pub struct Author {
    pub specialists: Vec<Choice>,
    /// The time spent on making them the current ones.
    pub swap: Duration,
    /// How `auto` chose, and how long that took.
    pub route: Option<(Route, Duration)>,
}

impl Author {
    /// Adds to the model that has just been made current the `named` specialists, and then those that were `routed` to.
    pub fn take_on(named: Vec<Choice>, routed: Option<Routed>, runner: &mut Runner, json: bool) -> Outcome<Self> {
        let (routed, route) = routed.map(|routed| (routed.specialists, (routed.route, routed.time))).unzip();
        let (specialists, start) = (library::stacked(named, routed.unwrap_or_default()), Instant::now());
        for text in &runner.adapt(&specialists)? {
            if json { output::json(&Line::Notice { text })? } else { output::note(text) }
        }
        Ok(Self { swap: if specialists.is_empty() { Duration::ZERO } else { start.elapsed() }, specialists, route })
    }

    fn labels(&self) -> Vec<String> {
        self.specialists.iter().map(Choice::label).collect()
    }
}

pub fn as_json(runner: &mut Runner, request: Request, author: &Author) -> Outcome<Answer> {
    as_json_after(runner, request, author, 0)
}

/// The request has `shift` messages before those that the user gave.
pub fn as_json_after(runner: &mut Runner, request: Request, author: &Author, shift: usize) -> Outcome<Answer> {
    let mut window = Window::default();
    let last = runner.stream(Command::Generate(request), |event| match event {
        Event::Window(latest) => {
            window = memory::as_given(latest, shift);
            memory::notices(&window).iter().try_for_each(|text| output::json(&Line::Notice { text }))
        }
        Event::Token { id, text, logprob, .. } => output::json(&Line::Token { id: *id, text, logprob: *logprob }),
        Event::Notice(text) => output::json(&Line::Notice { text }),
        _ => Ok(()),
    })?;
    let Event::Done(answer) = last else { return Err(stopped()) };
    let mut line = done(&answer, runner.model()?, author);
    if let Line::Done { left_out, recalled, .. } = &mut line {
        (*left_out, *recalled) = (window.left_out, window.recalled);
    }
    output::json(&line)?;
    Ok(answer)
}

pub fn done<'a>(answer: &'a Answer, model: &'a ModelInfo, author: &'a Author) -> Line<'a> {
    let route = author.route.as_ref().map(|(route, time)| output::Route {
        reason: route.reason,
        scores: route
            .scores
            .iter()
            .take(MOST_BLENDED)
            .map(|(name, score)| output::Score { name, score: *score })
            .collect(),
        ms: time.as_secs_f64() * 1e3,
    });
    Line::Done {
        text: &answer.text,
        stop: answer.stop,
        model: &model.name,
        adapters: author.labels(),
        prompt_tokens: answer.prefill.prompt_tokens,
        cached_tokens: answer.prefill.cached_tokens,
        completion_tokens: answer.completion_tokens,
        swap_ms: author.swap.as_secs_f64() * 1e3,
        first_token_ms: answer.prefill.first_token_ms.unwrap_or(0.0),
        prefill_tok_s: answer.prefill.prefill_tok_s.unwrap_or(0.0),
        decode_tok_s: answer.decode_tok_s.unwrap_or(0.0),
        drafted: answer.drafts.drafted,
        accepted: answer.drafts.accepted,
        encoded_tiles: answer.encoded_tiles,
        format: &model.format,
        quantised_from: model.quantised_from.as_deref(),
        ran_on: model.into(),
        route,
        left_out: Vec::new(),
        recalled: Vec::new(),
    }
}

pub fn as_text(runner: &mut Runner, request: Request, author: &Author) -> Outcome<Answer> {
    let mut page = Page::default();
    author.route.iter().for_each(|(route, _)| output::note(&figures::of_route(route).join(" · ")));
    let last = runner.stream(Command::Generate(request), |event| match event {
        Event::Token { text, .. } => page.write(text),
        Event::Notice(text) => page.end_line().map(|()| output::note(text)),
        _ => Ok(()),
    });
    page.end_line()?;
    let Event::Done(answer) = last? else { return Err(stopped()) };
    output::note(&summary(&answer, author));
    Ok(answer)
}

/// The answer's text on stdout.
#[derive(Default)]
pub struct Page {
    /// A carriage return waits for the next token: with a line feed it is a line ending, not a control to show.
    held_return: bool,
    mid_line: bool,
}

impl Page {
    pub fn write(&mut self, text: &str) -> Outcome {
        let Some(last) = text.chars().last() else { return Ok(()) };
        let before = if self.held_return { "\r" } else { "" };
        (self.held_return, self.mid_line) = (last == '\r', last != '\n');
        output::text(&format!("{before}{}", text.strip_suffix('\r').unwrap_or(text)))
    }

    /// Ends the line in a pipe too.
    pub fn close_line(&mut self) -> Outcome {
        if self.mid_line { self.write("\n") } else { Ok(()) }
    }

    /// Gives a note a line of its own on a terminal. A pipe gets nothing that the model did not write.
    pub fn end_line(&mut self) -> Outcome {
        let Self { held_return, mid_line } = std::mem::take(self);
        if held_return {
            output::text("\r")?;
        }
        if mid_line && io::stdout().is_terminal() {
            output::text("\n")?;
        } else if mid_line && (io::stderr().is_terminal() || streams_are_joined()) {
            output::note("");
        }
        Ok(())
    }
}

/// Whether stdout and stderr go to one place, as after `2>&1`.
fn streams_are_joined() -> bool {
    #[cfg(unix)]
    {
        use std::os::fd::{AsFd, BorrowedFd};
        use std::os::unix::fs::MetadataExt;
        let identity = |stream: BorrowedFd| {
            let metadata = std::fs::File::from(stream.try_clone_to_owned().ok()?).metadata().ok()?;
            Some((metadata.dev(), metadata.ino()))
        };
        identity(io::stdout().as_fd()) == identity(io::stderr().as_fd())
    }
    #[cfg(not(unix))]
    false
}

pub fn summary(answer: &Answer, author: &Author) -> String {
    let labels = author.labels();
    let figure = |value: Option<f64>, unit| value.map_or_else(|| "n/a".to_owned(), |x| format!("{x:.1} {unit}"));
    let stop = match answer.stop {
        StopReason::End => "end of answer",
        StopReason::Length => "length limit",
        StopReason::Stop => "stop string",
        StopReason::Cancelled => "cancelled",
    };
    let specialists = if labels.is_empty() { String::new() } else { format!("with {} · ", labels.join(" + ")) };
    let drafts = match answer.drafts {
        Drafts { drafted: 0, .. } => String::new(),
        Drafts { drafted, accepted } => {
            format!(" · drafted {}, accepted {}", units::count(drafted), units::count(accepted))
        }
    };
    format!(
        "{specialists}prompt tokens {} · answer tokens {} · first token {} · prefill {} · decode {}{drafts} · stopped: {stop}",
        if answer.prefill.prompt_tokens == 0 { "n/a".into() } else { units::count(answer.prefill.prompt_tokens) },
        units::count(answer.completion_tokens),
        figure(answer.prefill.first_token_ms, "ms"),
        figure(answer.prefill.prefill_tok_s, "tok/s"),
        figure(answer.decode_tok_s, "tok/s"),
    )
}
