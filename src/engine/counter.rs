//! Counts tokens without waiting for the engine thread.

use std::sync::{Arc, Mutex, Weak};

use super::protocol::{Detail, Picture};
use super::text::Text;
use crate::aside::guarded;

/// Follows the current model. The reference is weak, so that unloading a model frees its tokenizer.
#[derive(Clone, Default)]
pub struct Counter(Arc<Mutex<Weak<Text>>>);

impl Counter {
    /// The length of `text` as a message's content, counted on the caller's thread. `None` if there is no model.
    pub fn tokens(&self, text: &str) -> Option<usize> {
        let current = self.0.lock().ok()?.upgrade()?;
        guarded(|| current.count(text)).ok()
    }

    /// What a picture adds to a prompt. `None` if there is no model that sees.
    pub fn picture_tokens(&self, picture: &Picture, detail: Detail) -> Option<usize> {
        self.0.lock().ok()?.upgrade()?.picture_tokens(picture, detail)
    }

    pub(super) fn follow(&self, text: Option<&Arc<Text>>) {
        if let Ok(mut current) = self.0.lock() {
            *current = text.map(Arc::downgrade).unwrap_or_default();
        }
    }
}
