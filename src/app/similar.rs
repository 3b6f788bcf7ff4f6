//! Answers `/similar`.

use super::{App, Effect, Encoder, Flash, Job, Kind, command, text};
use crate::engine::protocol::{Command, Event};
use crate::engine::{dot, model_name};

const QUOTED_COLUMNS: usize = 60;

impl App {
    /// Two texts with a bar between them, or two words or quotations.
    pub(super) fn ask_how_similar(&mut self, line: &str) {
        let quoted = <[String; 2]>::try_from(command::words(line)).ok();
        let barred = || {
            line.split_once(" | ").or(line.split_once('|')).map(|(a, b)| [a, b].map(|text| command::name(text.trim())))
        };
        let is_quoted = line.starts_with(command::QUOTES);
        self.pending.similar = if is_quoted { quoted.or_else(barred) } else { barred().or(quoted) };
        self.pending.similar.take_if(|texts| texts.iter().any(|text| text.trim().is_empty()));
        if self.pending.similar.is_none() {
            self.draft.set(&format!("/similar {line}"));
            self.flash = Some(Flash::Mistake("/similar takes two texts with a | between them.".into()));
        }
    }

    /// Returns whether that was due.
    pub(super) fn start_likening(&mut self) -> bool {
        let Some(encoder) = self.pending.similar.is_some().then(|| self.encoder()).flatten() else { return false };
        let Some(texts) = self.pending.similar.take() else { return false };
        self.effects.push(Effect::Engine(Command::Embed(encoder, texts.to_vec())));
        self.job = Some(Job::Likening(texts));
        true
    }

    pub(super) fn on_likening(&mut self, event: Event) {
        let Some((Some(Job::Likening(texts)), _)) = event.is_last().then(|| self.end_job()) else { return };
        match event {
            Event::Embedded(vectors) => {
                let [a, b] = vectors.as_slice() else { return };
                let cosine = dot(a, b);
                let by = match &self.encoder {
                    Encoder::Ready(Some(path)) => model_name(path),
                    _ => "the chat model's hidden states".into(),
                };
                let [a, b] = texts.map(|text| text::start_in_one_row(&text, QUOTED_COLUMNS));
                self.announce(Kind::Notice, format!("Cosine {cosine:.3}, by {by}:\n{a}\n{b}"));
            }
            Event::Failed(cause) => self.fail(cause, Some(format!("/similar {}", texts.join(" | ")))),
            _ => {}
        }
    }
}
