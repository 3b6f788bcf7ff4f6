//! `/compare`: several answers to one message, streamed side by side. Each is a branch of the chat from its start.

mod view;

use std::time::{Duration, Instant};

pub use view::frames;

use super::answering::{Again, GIVEN_BACK, figures_of};
use super::dashboard::recording::stack_of;
use super::job::Turn;
use super::modes::Mode;
use super::prompt::Cast;
use super::remembering::Places;
use super::switching::remembered;
use super::transcript::entry::Entry;
use super::{App, Effect, Flash, Job, Kind, Progress, command, figures};
use crate::chat::{self, Author, Id, Message};
use crate::engine::model_name;
use crate::engine::protocol::{
    COLUMNS, Column, Command, Event, ModelInfo, Request, Speculate, Stage, StopReason, label,
};
use crate::error::Result;
use crate::library::{Choice, ColumnChoice, FoundColumns};

/// The columns for the next answer.
#[derive(Debug)]
pub struct Wish {
    pub typed: Vec<String>,
    /// `None` while they are being looked up.
    found: Option<Vec<ColumnChoice>>,
}

#[derive(Debug)]
pub struct Comparison {
    pub question: Option<Id>,
    pub seats: Vec<Seat>,
    pub highlight: usize,
    /// The first row in view; `None` while each column follows its end.
    top: Option<usize>,
}

#[derive(Debug)]
pub struct Seat {
    pub message: Id,
    pub label: String,
    pub entry: Entry,
    pub progress: Option<(Stage, Progress)>,
    pub tokens: usize,
    /// The steps that have been timed, and their time.
    steps: (usize, Duration),
    pub ending: Option<Result<StopReason, String>>,
    starts_in_reasoning: bool,
    limit: Option<usize>,
    model: Option<ModelInfo>,
    /// Its specialists, as the dashboard names them.
    stack: String,
    places: Places,
    /// The rail and the dashboard's charts have room for one answer: the first of the current model's.
    is_charted: bool,
}

impl Comparison {
    /// Each after its column's label, unless it starts with that or stopped every column.
    fn failures(&self) -> Vec<String> {
        let failed = self.seats.iter().filter_map(|seat| Some((&seat.label, seat.ending.as_ref()?.as_ref().err()?)));
        let failed: Vec<_> = failed.collect();
        let is_shared = failed.len() == self.seats.len() && failed.windows(2).all(|pair| pair[0].1 == pair[1].1);
        let told = |&(label, cause): &(&String, &String)| match cause.strip_prefix(label.as_str()) {
            Some(rest) if rest.starts_with([':', ' ']) => cause.clone(),
            _ if is_shared => cause.clone(),
            _ => format!("{label}: {cause}"),
        };
        failed.iter().take(if is_shared { 1 } else { usize::MAX }).map(told).collect()
    }
}

impl Seat {
    /// Over the passes that it had a part in.
    pub fn tok_s(&self) -> Option<f64> {
        (!self.steps.1.is_zero()).then(|| self.steps.0 as f64 / self.steps.1.as_secs_f64())
    }
}

pub(super) fn command_for(typed: &[String]) -> String {
    format!("/compare {}", typed.iter().map(|word| command::quoted(word)).collect::<Vec<_>>().join(" "))
}

impl App {
    /// With a message after `--`, that is sent. Otherwise the last one is answered again, or else the next.
    pub(super) fn name_columns(&mut self, line: &str) {
        let (names, message) = line.split_once(" -- ").unwrap_or((line.strip_suffix(" --").unwrap_or(line), ""));
        let words = command::words(names);
        let mut typed: Vec<_> =
            words.iter().flat_map(|word| word.split(',')).filter(|name| !name.is_empty()).map(String::from).collect();
        if typed.is_empty() && self.comparison.is_some() {
            return self.enter(Mode::Compare);
        }
        let latest = self.transcript.messages().filter_map(|message| message.answer.as_ref()).next_back();
        let mut used: Vec<_> = self.specialists.active.iter().map(|one| label(&one.typed, one.scale)).collect();
        if let Some(latest) = latest.filter(|_| used.is_empty()) {
            used = latest.author.specialists.iter().map(|one| label(&one.typed, one.scale)).collect();
        }
        if typed.is_empty() && !used.is_empty() {
            typed = vec!["base".into(), used.join("+")];
        }
        let mistake = match () {
            () if !COLUMNS.contains(&typed.len()) => {
                "/compare takes 2 to 4 columns. A message goes after --: base sql -- hello"
            }
            () if self.model.is_none() && self.job.is_none() => "No model is loaded.",
            () => "",
        };
        if !mistake.is_empty() {
            self.draft.set(&format!("/compare {line}"));
            return self.flash = Some(Flash::Mistake(mistake.into()));
        }
        let question = self.transcript.messages().rfind(|message| message.answer.is_none()).map(|message| message.id);
        let is_for_the_next = line.ends_with(" --");
        if !message.trim().is_empty() {
            self.enqueue(message.trim().into(), None);
        } else if question.is_some() && self.queue.is_empty() && !is_for_the_next {
            self.answer_again(Again::After(question));
        }
        let Some(last) = self.queue.back_mut().filter(|_| !is_for_the_next) else { return self.find_columns(typed) };
        last.columns = Some(typed.clone());
        if self.queue.len() == 1 && self.pending.again.is_none() {
            self.find_columns(typed);
        }
    }

    /// For a message whose turn has come.
    pub(super) fn find_queued_columns(&mut self) {
        let next = self.queue.front().filter(|_| self.pending.again.is_none() && self.pending.columns.is_none());
        next.and_then(|next| next.columns.clone()).into_iter().for_each(|typed| self.find_columns(typed));
    }

    fn find_columns(&mut self, typed: Vec<String>) {
        self.effects.push(Effect::FindColumns(typed.clone(), self.wanted_model().map(Into::into)));
        self.pending.columns = Some(Wish { typed, found: None });
    }

    pub(super) fn is_finding_columns(&self) -> bool {
        matches!(self.pending.columns, Some(Wish { found: None, .. }))
    }

    pub(super) fn on_columns_found(&mut self, typed: &[String], found: Result<FoundColumns>) {
        let Some(wish) = self.pending.columns.as_mut().filter(|wish| wish.typed == typed) else { return };
        let cause = match found {
            Ok(FoundColumns::Local(columns)) => return wish.found = Some(columns),
            Ok(FoundColumns::Remote(repo)) => format!("{repo} is not downloaded. /pull {repo} gets it."),
            Err(error) => {
                let is_named =
                    |repo: &&str| typed.iter().any(|word| repo.to_lowercase().contains(&word.to_lowercase()));
                let coming = self.unfinished_downloads().find(is_named);
                error.to_string() + &coming.map(|repo| format!("\n{repo} is still downloading.")).unwrap_or_default()
            }
        };
        // With a message, the command comes back in the input.
        self.fail(cause, self.queue.is_empty().then(|| command_for(typed)));
        self.give_up_waiting();
    }

    /// Returns the turn if no comparison was asked for.
    pub(super) fn start_comparing(&mut self, question: Option<Id>, turn: Turn) -> Option<Turn> {
        let wish = self.pending.columns.take_if(|_| turn.continues.is_none());
        let Some(choices) = wish.and_then(|wish| wish.found) else { return Some(turn) };
        let (mut columns, mut seats) = (Vec::new(), Vec::new());
        for choice in &choices {
            let other = choice.model.as_deref().filter(|&path| Some(path) != self.model_path.as_deref());
            let cast = Cast { specialists: &choice.specialists, model: other.or(self.model_path.as_deref()) };
            let (prompt, places) = self.prompt_for(cast, question, None, "");
            let request = self.request_for(cast, prompt);
            let speculate = if request.speculate == Speculate::Off { Speculate::Off } else { Speculate::Auto };
            let now = self.author().unwrap_or_default();
            let (model, path) = other.map_or((now.model, now.path), |path| (model_name(path), path.into()));
            let (specialists, route) =
                (choice.specialists.iter().map(remembered).collect(), self.chosen_by_hand(&choice.specialists));
            let author = Author { model, path, specialists, route };
            let stack = stack_of(&author);
            let message = Message::new(question, String::new(), Some(chat::Answer { author, ..Default::default() }));
            seats.push(Seat {
                message: message.id,
                label: choice.label(),
                entry: Entry { footer: Vec::new(), ..Entry::of(&message, false) },
                progress: None,
                tokens: 0,
                steps: Default::default(),
                ending: None,
                starts_in_reasoning: false,
                limit: request.max_tokens,
                model: None,
                stack,
                places,
                is_charted: other.is_none() && !seats.iter().any(|seat: &Seat| seat.is_charted),
            });
            let adapters = choice.specialists.iter().map(Choice::adapter).collect();
            columns.push(Column {
                model: other.map(|path| self.load_options(path)),
                adapters,
                request: Request { speculate, ..request },
            });
            other.into_iter().for_each(|path| self.shelf.note_tried(path));
            self.transcript.change(|chat| chat.add(message));
        }
        self.effects.push(Effect::Engine(Command::Compare(columns)));
        self.meters.start_answer();
        (self.job, self.comparison) =
            (Some(Job::Comparing(turn)), Some(Comparison { question, seats, highlight: 0, top: None }));
        self.enter(Mode::Compare);
        self.highlight_column(0);
        None
    }

    pub(super) fn on_comparing(&mut self, event: Event, at: Instant) {
        match event {
            Event::Column(index, event) => self.on_column(index, *event, at),
            event if event.is_last() => self.end_comparing(event),
            _ => {}
        }
    }

    fn on_column(&mut self, index: usize, event: Event, at: Instant) {
        let Some(seat) = self.comparison.as_mut().and_then(|comparison| comparison.seats.get_mut(index)) else {
            return;
        };
        let (id, is_charted) = (seat.message, seat.is_charted);
        match event {
            Event::Loaded(model) => seat.model = Some(model),
            Event::Progress { stage, done, total } => seat.progress = Some((stage, Progress { done, total })),
            Event::Window(window) => {
                let places = seat.places.clone();
                return self.on_window(id, window, &places);
            }
            Event::Reasoning => seat.starts_in_reasoning = true,
            Event::Prefilled(prefill) if is_charted => self.meters.history.add_prefill(prefill, at),
            Event::Profile(profile) => {
                seat.steps = (seat.steps.0 + profile.gaps.len(), seat.steps.1 + profile.time());
                if is_charted {
                    self.meters.history.add_profile(&profile, at);
                }
            }
            Event::Token { text, logprob, runners_up, .. } => {
                seat.tokens += 1;
                let opens = std::mem::take(&mut seat.starts_in_reasoning);
                let footer = figures::so_far(seat.tokens, seat.tok_s());
                self.transcript
                    .append(id, opens, &text, logprob, runners_up)
                    .into_iter()
                    .for_each(|entry| entry.footer = vec![footer.clone()]);
                if is_charted {
                    self.meters.token(at);
                }
            }
            Event::Done(answer) => {
                seat.ending = Some(Ok(answer.stop));
                if is_charted {
                    self.meters.finish_answer(&answer);
                }
                if let Some(model) = &seat.model {
                    let gpus = self.meters.machine.gpus.found().len();
                    self.meters.history.add_answer(&answer, (model, seat.stack.clone()), is_charted, gpus, at);
                }
                let context = seat.model.as_ref().map_or(usize::MAX, |model| model.context);
                let figures = figures_of(&answer, seat.limit, context);
                self.transcript.write(id, |chat| chat.finish(id, Some(figures)));
            }
            Event::Failed(cause) => seat.ending = Some(Err(cause)),
            _ => return,
        }
        if let Some(message) =
            self.transcript.chat().get(id).filter(|message| message.text.len() > seat.entry.body.start)
        {
            seat.entry.follow(message);
            seat.entry.footer.clear();
        }
    }

    /// Keeps each answer as far as it has come, and takes out those that never began. Returns what has gone wrong.
    pub(super) fn wind_up_columns(&mut self) -> Vec<String> {
        let Some(comparison) = &mut self.comparison else { return Vec::new() };
        let causes = comparison.failures();
        comparison.seats.retain(|Seat { message: id, tokens, ending, .. }| {
            let is_whole = matches!(ending, Some(Ok(stop)) if *tokens > 0 || *stop != StopReason::Cancelled);
            match (is_whole, *tokens) {
                (true, _) => {}
                (false, 0) => return self.transcript.change(|chat| chat.remove(*id)).is_none(),
                (false, _) => drop(self.transcript.write(*id, |chat| chat.finish(*id, None))),
            }
            true
        });
        comparison.highlight = comparison.highlight.min(comparison.seats.len().saturating_sub(1));
        causes
    }

    fn end_comparing(&mut self, event: Event) {
        let (Some(Job::Comparing(turn)), _) = self.end_job() else { return };
        // Its chat has been left.
        let Some(first) = self.comparison.as_ref().and_then(|comparison| comparison.seats.first()) else { return };
        let (first, mut causes) = (first.message, self.wind_up_columns());
        causes.extend(if let Event::Failed(cause) = event { Some(cause) } else { None });
        if !causes.is_empty() {
            self.give_up_waiting();
        }
        let left = self.comparison.take_if(|comparison| comparison.seats.len() < 2);
        let is_undone = left.is_some_and(|left| left.seats.is_empty());
        if is_undone {
            self.undo(first, &turn);
        }
        match causes.join("\n") {
            causes if causes.is_empty() => {}
            causes if is_undone && turn.question.is_some() => self.announce(Kind::Refusal, causes + GIVEN_BACK),
            causes => self.announce(Kind::Error, causes),
        }
    }

    /// The column on the branch in use, while it is being written.
    pub(super) fn column_being_written(&self) -> Option<Id> {
        let seats = &self.comparison.as_ref().filter(|_| matches!(self.job, Some(Job::Comparing(_))))?.seats;
        let leaf = self.transcript.chat().head().leaf;
        seats.iter().find(|seat| seat.ending.is_none() && Some(seat.message) == leaf).map(|seat| seat.message)
    }
}
