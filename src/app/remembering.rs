//! A chat that outgrows the context: what the model no longer sees, what is recalled, and what is kept on disk.

use super::action::{Action, Verb};
use super::encoder::Encoder;
use super::{App, Effect, Flash, Kind, figures, text};
use crate::chat::{Id, Sight};
use crate::engine::protocol::{Memory, Saved, Window};

const QUOTED_COLUMNS: usize = 40;

/// For each message of a prompt, the places on the branch of those that it is made of.
pub type Places = Vec<Vec<usize>>;

/// What sending the draft would do.
#[derive(Debug, Default, PartialEq, Eq)]
pub enum Outlook {
    #[default]
    Fits,
    /// So many messages would be out of the window.
    LeavesOut(usize),
    Refused(String),
}

fn sight_of(window: Window, places: &Places) -> Sight {
    let unseen: Vec<_> = window.left_out.iter().filter_map(|&index| places.get(index)).flatten().copied().collect();
    let unseen = unseen.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len()).collect();
    Sight { unseen, recalled: window.recalled.into_iter().map(|one| one.text).collect() }
}

impl App {
    pub(super) fn memory(&self, pinned: Vec<usize>, answer_tokens: Option<usize>) -> Memory {
        let (budget_bytes, name) = (self.settings.kv_disk_bytes, self.transcript.chat().head().id.cache_name());
        let is_saved = budget_bytes > 0 && !self.transcript.is_private;
        let saved = is_saved.then(|| Saved { cache_dir: self.settings.load.cache_dir.clone(), name, budget_bytes });
        let encoder = if let Encoder::Ready(path) = &self.encoder { path.clone() } else { None };
        Memory { pinned, answer_tokens, recall: self.settings.recall, encoder, saved }
    }

    pub(super) fn forget_saved_cache(&mut self, chat: Id) {
        self.effects.push(Effect::ForgetCache(chat.cache_name()));
    }

    /// Nothing waits for it: until it is there, recall goes by words.
    fn want_encoder(&mut self) {
        if self.settings.recall > 0 {
            self.encoder();
        }
    }

    pub(super) fn on_window(&mut self, answer: Id, window: Window, places: &Places) {
        let sight = sight_of(window, places);
        let (count, before) = (sight.unseen_count(), self.transcript.sight().map_or(0, Sight::unseen_count));
        let last = sight
            .unseen
            .last()
            .and_then(|run| self.transcript.messages().take(run.end).filter(|message| message.answer.is_none()).last());
        if let Some(last) = last.filter(|_| count > before && self.leads_its_columns(answer)) {
            let (left, words) = (figures::no_longer_fit(count), text::first_words(last.body(), QUOTED_COLUMNS));
            let has_pins = self.transcript.messages().any(|message| message.is_pinned);
            let kept = if has_pins { " Pinned turns stay." } else { "" };
            let (select, pin) = (self.key(Action::Select), self.key(Action::On(Verb::Pin)));
            self.note(
                Kind::Notice,
                format!(
                    "{left}, up to the turn of \"{words}\".{kept}\n\
                     To keep one in, select it with {select} and pin it with {pin}."
                ),
            );
        }
        let footer = self.transcript.write(answer, |chat| chat.set_sight(answer, sight)).map(|entry| &mut entry.footer);
        footer.into_iter().for_each(|footer| footer.retain(|group| *group != [figures::INTERRUPTED]));
        self.transcript.mark_unseen();
        self.want_encoder();
    }

    /// A comparison says once what has left.
    fn leads_its_columns(&self, answer: Id) -> bool {
        self.comparison
            .as_ref()
            .and_then(|comparison| comparison.seats.first())
            .is_none_or(|seat| seat.message == answer)
    }

    pub(super) fn on_foreseen(&mut self, foreseen: Result<Vec<usize>, String>) {
        self.outlook = match foreseen {
            Ok(left_out) if left_out.is_empty() => Outlook::Fits,
            Ok(left_out) => {
                self.want_encoder();
                let places = self.read.as_ref().map_or(&[][..], |(_, places)| places);
                Outlook::LeavesOut(left_out.iter().filter_map(|&index| places.get(index)).map(Vec::len).sum())
            }
            Err(cause) => Outlook::Refused(cause),
        };
    }

    /// For the input, while it holds a message that would push others out or be refused.
    pub fn outlook(&self) -> Option<String> {
        let unseen = self.transcript.sight().map_or(0, Sight::unseen_count);
        match &self.outlook {
            _ if self.read.is_none() || self.draft.is_empty() || self.mode.is_some() => None,
            Outlook::LeavesOut(count) if *count > unseen => {
                Some(format!("Sending this moves {} out of the context", figures::old_messages(count - unseen)))
            }
            // There is one row, and the header has the name.
            Outlook::Refused(cause) => Some(cause.replacen(&format!(" of {}", self.model.as_ref()?.name), "", 1)),
            _ => None,
        }
    }

    pub(super) fn toggle_pin(&mut self, id: Id) {
        let is_pinned = self.transcript.chat().get(id).is_some_and(|message| !message.is_pinned);
        self.transcript.change(|chat| chat.pin(id, is_pinned));
        let news = if is_pinned {
            "Pinned. From the next answer on, its turn stays in the context."
        } else {
            "No longer pinned."
        };
        self.flash = Some(Flash::News(news.into()));
    }
}
