//! Emptying the KV cache.

use super::Kind;
use super::{App, Flash, Job};
use crate::engine::protocol::Command;

impl App {
    pub(super) fn clear_cache(&mut self) {
        self.pending.clear_cache = self.model.is_some() && self.host().is_none();
        if let Some(host) = self.host() {
            self.flash = Some(Flash::Mistake(format!("The KV cache is on {}, which manages it itself.", host.name)));
        } else if self.model.is_none() {
            self.flash = Some(Flash::Mistake("No model is loaded, so there is no KV cache to clear.".into()));
        } else if self.is_answering() {
            self.flash = Some(Flash::News("The KV cache will be cleared after this answer.".into()));
        }
    }

    /// Returns whether that was due.
    pub(super) fn start_clearing(&mut self) -> bool {
        let is_due = std::mem::take(&mut self.pending.clear_cache) && self.model.is_some();
        if is_due {
            self.forget_saved_cache(self.transcript.chat().head().id);
            let vram = self.live().current().and_then(|model| model.vram);
            self.start_freeing(Command::ClearCache, vram.map(|vram| (vram.gpu, vram.kv_bytes)));
            self.job = Some(Job::Clearing);
        }
        is_due
    }

    pub(super) fn on_cleared(&mut self, freed: &str) {
        self.flash.take_if(|flash| matches!(flash, Flash::News(_)));
        self.note(Kind::Notice, format!("Cleared the KV cache. {freed}"));
    }
}
