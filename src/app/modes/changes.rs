//! What a specialist changes: an answer's tokens, by how far their probabilities are from the base model's.

use std::path::PathBuf;

use super::Mode;
use crate::app::prompt::Cast;
use crate::app::{App, Effect, Flash, Job, Progress, figures};
use crate::chat::{self, Id, Token};
use crate::config::is_path;
use crate::engine::protocol::{AdapterSource, Command, Contrast, Event, Prompt, Stage};
use crate::library::{Choice, Specialist};

/// It lasts while its tokens are being looked at.
#[derive(Debug)]
pub struct Changes {
    pub message: Id,
    /// The specialists.
    pub label: String,
    /// Where each of `contrasts` lies in the message.
    pub tokens: Vec<Token>,
    pub contrasts: Vec<Contrast>,
    showed_odds: bool,
}

/// From 0 to 1.
pub fn distance(contrast: &Contrast) -> f32 {
    (contrast.logprob.exp() - contrast.base_logprob.exp()).abs()
}

impl App {
    /// Those that wrote the answer, or else the active ones; or why there are none to hold against the base.
    fn to_contrast(&self, id: Id) -> Result<Vec<Choice>, String> {
        let author =
            self.transcript.chat().get(id).and_then(|message| message.answer.as_ref()).map(|answer| &answer.author);
        let author = author.filter(|author| Some(&author.path) == self.model_path.as_ref());
        let author = author.ok_or("That answer is another model's. Switch to that one first.")?;
        let find = |chat::Specialist { name, typed, scale }: &chat::Specialist| {
            let active = self.specialists.active.iter().map(|choice| &choice.specialist);
            let mut known = active.chain(self.shelf.catalog.specialists.iter().map(|entry| &entry.specialist));
            let by_path =
                is_path(typed).then(|| Specialist::bare(name.clone(), AdapterSource::Path(PathBuf::from(typed))));
            let specialist = known.find(|known| known.name == *name).cloned().or(by_path);
            let specialist = specialist.ok_or_else(|| format!("{name} is no longer on disk."))?;
            Ok(Choice { typed: typed.clone(), specialist, scale: *scale })
        };
        match (author.specialists.as_slice(), self.specialists.active.as_slice()) {
            ([], []) => Err("The base model wrote that answer. Turn a specialist on first.".into()),
            ([], active) => Ok(active.to_vec()),
            (own, _) => own.iter().map(find).collect(),
        }
    }

    /// Returns whether that was due.
    pub(in crate::app) fn start_contrasting(&mut self) -> bool {
        let Some(message) = self.pending.changes.take().and_then(|id| self.transcript.chat().get(id)) else {
            return false;
        };
        let asked = self.to_contrast(message.id).and_then(|specialists| {
            let cast = Cast { specialists: &specialists, ..self.cast() };
            match self.prompt_for(cast, message.parent, None, &message.text).0 {
                Prompt::Chat(chat) => Ok((chat, specialists)),
                Prompt::Raw(_) => Err("This view needs the chat template, which --raw turns off.".into()),
            }
        });
        match asked {
            Ok((chat, specialists)) => {
                let credits: Vec<_> =
                    specialists.iter().map(|one| figures::credit(&one.specialist.name, one.scale)).collect();
                self.job = Some(Job::Contrasting { message: message.id, label: credits.join(" + "), progress: None });
                self.effects
                    .push(Effect::Engine(Command::Contrast(chat, specialists.iter().map(Choice::adapter).collect())));
            }
            Err(mistake) => self.flash = Some(Flash::Mistake(mistake)),
        }
        self.job.is_some()
    }

    pub(in crate::app) fn on_contrasting(&mut self, event: Event) {
        if let (Event::Progress { stage: Stage::Reading, done, total }, Some(Job::Contrasting { progress, .. })) =
            (&event, &mut self.job)
        {
            *progress = Some(Progress { done: *done, total: *total });
        }
        let Some((Some(Job::Contrasting { message, label, .. }), stopped)) = event.is_last().then(|| self.end_job())
        else {
            return;
        };
        match (event, self.transcript.entry(message).and(self.transcript.chat().get(message))) {
            (Event::Contrasted(contrasts), Some(shown)) if !stopped && !contrasts.is_empty() => {
                let tokens = placed(&contrasts, &shown.text);
                let farthest = tokens.iter().zip(&contrasts).max_by(|a, b| distance(a.1).total_cmp(&distance(b.1)));
                let offset = farthest.map_or(0, |(token, _)| token.bytes.start);
                let showed_odds = self.changes.as_ref().map_or(self.transcript.shows_odds(), |old| old.showed_odds);
                self.changes = Some(Changes { message, label, tokens, contrasts, showed_odds });
                self.inspect(message, offset);
            }
            (Event::Failed(cause), _) => self.fail(cause, None),
            _ => {}
        }
    }

    pub(super) fn check_changes(&mut self) {
        let is_over =
            |changes: &mut Changes| !matches!(self.mode, Some(Mode::Odds(at)) if at.message == changes.message);
        if let Some(changes) = self.changes.take_if(is_over) {
            self.transcript.show_odds(changes.showed_odds && self.transcript.shows_odds());
        }
    }
}

/// The template may have taken the tags that open the reasoning, so the tokens need not cover all of `text`.
fn placed(contrasts: &[Contrast], text: &str) -> Vec<Token> {
    let whole: String = contrasts.iter().map(|contrast| contrast.text.as_str()).collect();
    let mut end = text.strip_suffix(&whole).map_or(0, str::len);
    let place = |contrast: &Contrast| {
        let near = &text[end..text.floor_char_boundary(end + contrast.text.len() + 32)];
        let bytes = near.find(&contrast.text).map_or(end..end, |at| end + at..end + at + contrast.text.len());
        end = bytes.end;
        Token { bytes, logprob: contrast.logprob, runners_up: Vec::new() }
    };
    contrasts.iter().map(place).collect()
}
