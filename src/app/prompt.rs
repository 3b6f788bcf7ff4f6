//! The request for the next answer, and the prompt that the engine reads ahead while it has nothing else to do.

use std::path::Path;

use super::command::{self, Parsed};
use super::modes::tuning::OWN;
use super::remembering::{Outlook, Places};
use super::{App, Effect, mention};
use crate::chat::{Attachment, Id, fenced};
use crate::config::Tuning;
use crate::engine::protocol::{Command, Conversation, Message, Prompt, Request, Role, Served};
use crate::library::{self, Choice};

pub const RUNNERS_UP: usize = 4;
/// About what a template writes around a message.
const FRAME_TOKENS: usize = 8;

/// Who an answer is asked of, which has a say in its settings.
#[derive(Clone, Copy)]
pub struct Cast<'a> {
    pub model: Option<&'a Path>,
    pub specialists: &'a [Choice],
}

impl App {
    /// The current model with its active specialists.
    pub(super) fn cast(&self) -> Cast<'_> {
        Cast { model: self.model_path.as_deref(), specialists: &self.specialists.active }
    }

    /// Where the settings of an answer come from, in the order in which they win.
    pub fn sources(&self) -> [(&'static str, Tuning); 6] {
        self.sources_for(self.cast())
    }

    fn sources_for(&self, cast: Cast) -> [(&'static str, Tuning); 6] {
        let system = library::system_prompt(cast.specialists).map(String::from);
        let sampling = self.model.as_ref().map(|model| model.sampling).unwrap_or_default();
        [
            (OWN, self.transcript.chat().head().tuning.clone()),
            ("command line", self.settings.given.clone()),
            ("specialist", Tuning { system, ..Tuning::default() }),
            ("config, for this model", cast.model.map(|path| self.settings.models.tuning(path)).unwrap_or_default()),
            ("the model's files", Tuning { sampling, ..Tuning::default() }),
            ("config", self.settings.defaults.clone()),
        ]
    }

    pub(super) fn tuning(&self) -> Tuning {
        self.tuning_for(self.cast())
    }

    /// The engine itself fills in the sampling that the user has not chosen, since plain greedy takes none of it.
    fn tuning_for(&self, cast: Cast) -> Tuning {
        let [chosen @ .., _, (_, defaults)] = self.sources_for(cast);
        let chosen = chosen.iter().fold(Tuning::default(), |all, (_, next)| all.or(next));
        Tuning { sampling: chosen.sampling, ..chosen.or(&defaults) }
    }

    pub(super) fn request_for(&self, cast: Cast, prompt: Prompt) -> Request {
        let Tuning { sampling, max_tokens, seed, .. } = self.tuning_for(cast);
        // They cost a GPU its sampling on the device, a server more, and the CPU next to nothing.
        let is_costly = self.runs_on_a_gpu() || cast.model.and_then(Served::of).is_some();
        let runners_up = if is_costly && !self.transcript.shows_odds() { 0 } else { RUNNERS_UP };
        let (fallback, stop) = (self.settings.defaults.sampling, self.settings.stop.clone());
        Request { prompt, sampling, fallback, max_tokens, seed, stop, runners_up, speculate: self.speculate() }
    }

    /// The conversation up to `last`, then the user's `next` message, and then the start of the answer.
    pub(super) fn prompt_for(
        &self,
        cast: Cast,
        last: Option<Id>,
        next: Option<Message>,
        begun: &str,
    ) -> (Prompt, Places) {
        let branch = self.transcript.chat().up_to(last);
        let seen = branch.iter().enumerate().filter(|(_, message)| !message.is_left_out);
        let said = seen.filter_map(|(place, message)| match message.answer {
            None => Some((place, with_files(&message.text, message.attachments.iter()))),
            Some(_) => (!message.text.is_empty()).then(|| (place, Message::new(Role::Assistant, message.text.clone()))),
        });
        let said = said.chain(next.map(|message| (branch.len(), message)));
        if self.settings.is_raw {
            return (
                Prompt::Raw(said.map(|(_, message)| message.content).chain([begun.into()]).collect()),
                Places::new(),
            );
        }
        let Tuning { system, thinking, max_tokens, .. } = self.tuning_for(cast);
        let system =
            system.filter(|text| !text.is_empty()).map(|content| (Message::new(Role::System, content), Vec::new()));
        let (messages, places): (Vec<_>, Places) = system.into_iter().chain(alternating(said)).unzip();
        let is_pinned = |&place: &usize| branch.get(place).is_some_and(|message| message.is_pinned);
        let memory =
            self.memory((0..places.len()).filter(|&index| places[index].iter().any(is_pinned)).collect(), max_tokens);
        (
            Prompt::Chat(Conversation {
                messages,
                thinking,
                begun: begun.into(),
                memory,
                detail: self.settings.detail,
            }),
            places,
        )
    }

    /// What Enter would send.
    pub(super) fn likely_prompt(&self) -> (Prompt, Places) {
        let files = self.draft_files().into_iter().filter_map(|(_, file)| file.ok().flatten());
        let next = with_files(self.example().unwrap_or(self.draft.as_str()), files);
        self.prompt_for(
            self.cast(),
            self.parent_of_next(self.editing.as_ref().map(|editing| editing.message)),
            Some(next),
            "",
        )
    }

    pub(super) fn read_ahead(&mut self) {
        if self.job.is_some() {
            // A job takes the place of the reading, and may change what reads.
            (self.read, self.outlook) = (None, Outlook::Fits);
        } else if let Some(model) = &self.model
            && model.host.is_none()
            && !self.is_switching()
            && self.mode.is_none()
            && !self.edits_an_answer()
            && command::parse(self.draft.as_str()) == Parsed::Message
        {
            let (prompt, places) = self.likely_prompt();
            let bytes = prompt.bytes() + places.len() * FRAME_TOKENS;
            let has_pictures =
                matches!(&prompt, Prompt::Chat(chat) if chat.messages.iter().any(|one| !one.pictures.is_empty()));
            if !self.settings.read_ahead && bytes < model.context / 2 && !has_pictures {
                self.read = None;
            } else if self.read.as_ref().is_none_or(|(read, own)| (read, own) != (&prompt, &places)) {
                self.read = Some((prompt.clone(), places));
                let command = if self.settings.read_ahead { Command::ReadAhead } else { Command::Foresee };
                self.effects.push(Effect::Engine(command(prompt)));
            }
        }
    }
}

/// Many templates refuse anything but turns that alternate, from the user's to the user's. Leaving a message out breaks that.
fn alternating(said: impl Iterator<Item = (usize, Message)>) -> Vec<(Message, Vec<usize>)> {
    let silence = || (Message::new(Role::User, String::new()), Vec::new());
    let mut messages: Vec<(Message, Vec<usize>)> = Vec::new();
    for (place, next) in said {
        match messages.last_mut() {
            Some((last, places)) if last.role == next.role => {
                last.content.extend(["\n\n", &next.content]);
                last.pictures.extend(next.pictures);
                places.push(place);
            }
            None if next.role == Role::Assistant => messages.extend([silence(), (next, vec![place])]),
            _ => messages.push((next, vec![place])),
        }
    }
    messages.extend(messages.last().is_none_or(|(last, _)| last.role != Role::User).then(silence));
    messages
}

/// The files come first, so that they are in the cache while the question is still being typed.
fn with_files<'a>(text: &str, files: impl Iterator<Item = &'a Attachment>) -> Message {
    let (texts, pictures): (Vec<_>, Vec<_>) = files.partition(|file| file.pictures.is_empty());
    let quoted = |file: &Attachment| format!("File {}:\n{}\n\n", file.path, fenced(&file.text));
    // A picture's name would tell the model what to see in it.
    let words = mention::without(text, |path| pictures.iter().any(|file| path.starts_with(&file.path)));
    let content = texts.into_iter().map(quoted).chain([words]).collect();
    Message { role: Role::User, content, pictures: pictures.iter().flat_map(|file| file.pictures.clone()).collect() }
}
