//! `sconce run --compare`: one prompt, answered in several columns at once.

use std::time::Duration;

use serde::Serialize;

use super::answer::{self, Author, Page};
use super::failure::Outcome;
use super::locate;
use super::output::{self, Line};
use super::runner::{Runner, stopped};
use super::setup::{self, Setup};
use crate::engine::protocol::{Column, Command, Event, ModelInfo, Prompt, Speculate};
use crate::error::{Error, Result};
use crate::library::{self, Choice, ColumnChoice};

#[derive(Serialize)]
struct InColumn<'a> {
    #[serde(flatten)]
    line: Line<'a>,
    column: usize,
    label: &'a str,
}

struct Seat {
    label: String,
    author: Author,
    model: Option<ModelInfo>,
    /// Text that waits for the columns before it to end.
    held: String,
    /// Its summary or its error, once it has ended.
    ending: Option<Result<String, String>>,
}

pub fn start(typed: &[String], prompt: &Prompt, setup: &Setup) -> Outcome {
    let (choices, given) = (locate::columns(typed, setup)?, setup.given_tuning()?);
    // The default model is not needed if every column names its own.
    let path = match choices.iter().map(|choice| choice.model.clone()).collect::<Option<Vec<_>>>() {
        Some(mut paths) => paths.swap_remove(0),
        None => locate::chosen(setup)?,
    };
    let column = |choice: &ColumnChoice| {
        let tuning = setup.tuning(&given, &choice.specialists, choice.model.as_ref().unwrap_or(&path));
        let speculate = tuning.drafts().unwrap_or(Speculate::Auto);
        Column {
            model: choice.model.clone().map(|path| setup.load_options(path)),
            adapters: choice.specialists.iter().map(Choice::adapter).collect(),
            request: setup.request(&tuning, setup::tuned(prompt.clone(), &tuning), speculate),
        }
    };
    let command = Command::Compare(choices.iter().map(column).collect());
    let mut runner = Runner::start(setup)?;
    runner.load(setup.load_options(path.clone()))?;
    if choices.iter().any(|choice| choice.model.is_none()) {
        library::remember(&setup.folders, &path);
    }
    let seat = |choice: ColumnChoice| Seat {
        label: choice.label(),
        author: Author { specialists: choice.specialists, swap: Duration::ZERO, route: None },
        model: None,
        held: String::new(),
        ending: None,
    };
    let (mut seats, mut printer) = (choices.into_iter().map(seat).collect::<Vec<_>>(), Printer::default());
    runner.stream(command, |event| match event {
        Event::Notice(text) if setup.options.json => output::json(&Line::Notice { text }),
        Event::Notice(text) => printer.page.end_line().map(|()| output::note(text)),
        Event::Column(column, event) if setup.options.json => seats[*column].as_json(*column, event),
        Event::Column(column, event) => {
            seats[*column].take(event);
            printer.catch_up(&mut seats)
        }
        _ => Ok(()),
    })?;
    let failed: Vec<_> =
        seats.iter().filter(|seat| !matches!(seat.ending, Some(Ok(_)))).map(|seat| &*seat.label).collect();
    if failed.is_empty() {
        Ok(())
    } else {
        Err(Error::new(format!("No whole answer from {}.", failed.join(", "))).into())
    }
}

impl Seat {
    fn take(&mut self, event: &Event) {
        match event {
            Event::Loaded(model) => self.model = Some(model.clone()),
            Event::Token { text, .. } => self.held += text,
            Event::Done(answer) => self.ending = Some(Ok(answer::summary(answer, &self.author))),
            Event::Failed(cause) => self.ending = Some(Err(cause.clone())),
            _ => {}
        }
    }

    fn as_json(&mut self, column: usize, event: &Event) -> Outcome {
        self.take(event);
        let line = match event {
            Event::Token { id, text, logprob, .. } => Line::Token { id: *id, text, logprob: *logprob },
            Event::Done(answer) => answer::done(answer, self.model.as_ref().ok_or_else(stopped)?, &self.author),
            Event::Failed(text) => Line::Error { text },
            _ => return Ok(()),
        };
        output::json(&InColumn { line, column, label: &self.label })
    }
}

/// Prints the columns one below the other. The first that has not ended streams.
#[derive(Default)]
struct Printer {
    page: Page,
    column: usize,
    has_heading: bool,
}

impl Printer {
    fn catch_up(&mut self, seats: &mut [Seat]) -> Outcome {
        while let Some(seat) = seats.get_mut(self.column).filter(|seat| !seat.held.is_empty() || seat.ending.is_some())
        {
            if !std::mem::replace(&mut self.has_heading, true) {
                self.page.write(&format!("{}== {} ==\n", if self.column > 0 { "\n" } else { "" }, seat.label))?;
            }
            self.page.write(&std::mem::take(&mut seat.held))?;
            let Some(ending) = &seat.ending else { break };
            self.page.close_line()?;
            let ending = ending.clone().unwrap_or_else(|cause| format!("error: {cause}"));
            output::note(&format!("{}: {ending}", seat.label));
            (self.column, self.has_heading) = (self.column + 1, false);
        }
        Ok(())
    }
}
