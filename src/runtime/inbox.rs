//! The engine's events, which need not wake the thread that draws.
//!
//! While an answer streams the engine has every core, so each wake-up stalls it. The events then wait for the next frame.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver};
use std::time::Instant;

use super::{Message, Sender};
use crate::app::Event;
use crate::engine::protocol;

pub struct Inbox {
    events: Receiver<Event>,
    muted: Arc<AtomicBool>,
    bell: Sender,
}

impl Inbox {
    /// With the function that the engine posts through.
    pub fn new(bell: Sender) -> (Self, impl Fn(protocol::Event) + Send + Sync) {
        let ((sender, events), muted) = (mpsc::channel(), Arc::<AtomicBool>::default());
        let inbox = Self { events, muted: muted.clone(), bell: bell.clone() };
        // The channels close only when the chat has ended.
        let post = move |event: protocol::Event| {
            let is_last = event.is_last();
            let _ = sender.send(Event::Engine(event, Instant::now()));
            if is_last || !muted.load(SeqCst) {
                let _ = bell.send(Message::Engine);
            }
        };
        (inbox, post)
    }

    /// While muted, only a command's last event rings.
    pub fn mute(&self, muted: bool) {
        if self.muted.swap(muted, SeqCst) && !muted {
            self.ring();
        }
    }

    pub fn ring(&self) {
        let _ = self.bell.send(Message::Engine);
    }

    pub fn take(&self) -> Option<Event> {
        self.events.try_recv().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_muted_inbox_keeps_events_and_rings_only_for_the_last_or_on_unmuting() {
        let (bell, rings) = mpsc::channel();
        let (inbox, post) = Inbox::new(bell);
        let notice = || protocol::Event::Notice(String::new());
        let rings_after = |act: &dyn Fn()| (act(), rings.try_iter().count()).1;
        assert_eq!(rings_after(&|| post(notice())), 1);
        inbox.mute(true);
        assert_eq!(rings_after(&|| post(notice())), 0);
        assert_eq!(rings_after(&|| post(protocol::Event::Cancelled)), 1);
        assert_eq!(rings_after(&|| inbox.mute(false)), 1);
        assert_eq!(std::iter::from_fn(|| inbox.take()).count(), 3);
    }
}
