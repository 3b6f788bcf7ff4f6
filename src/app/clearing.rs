//! Emptying the KV cache.

use super::entry::Kind;
use super::{App, Effect, Flash, Job, figures};
use crate::engine::protocol::{Command, Event};
use crate::units;

impl App {
    pub(super) fn clear_cache(&mut self) {
        self.pending.clear_cache = self.model.is_some();
        if self.model.is_none() {
            self.flash = Some(Flash::Mistake("No model is loaded, so there is no KV cache to clear.".into()));
        } else if self.is_answering() {
            self.flash = Some(Flash::News("The KV cache will be cleared after this answer.".into()));
        }
    }

    /// Returns whether that was due.
    pub(super) fn start_clearing(&mut self) -> bool {
        let is_due = std::mem::take(&mut self.pending.clear_cache) && self.model.is_some();
        if is_due {
            self.effects.push(Effect::Engine(Command::ClearCache));
            self.job = Some(Job::Clearing);
        }
        is_due
    }

    pub(super) fn on_clearing(&mut self, event: Event) {
        if !event.is_last() {
            return;
        }
        self.end_job();
        // Counts as read, or reading ahead would fill the cache again at once.
        self.read = Some(self.likely_prompt());
        match event {
            Event::Cleared { freed_bytes, .. } => {
                let freed = figures::or_unavailable(freed_bytes.map(units::bytes));
                self.flash.take_if(|flash| matches!(flash, Flash::News(_)));
                self.note(Kind::Notice, format!("Cleared the KV cache. Memory freed: {freed}."));
            }
            Event::Failed(cause) => self.fail(cause, None),
            _ => {}
        }
    }
}
