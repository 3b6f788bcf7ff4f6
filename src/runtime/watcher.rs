//! The thread that scans the folders, and tells the chat only of changes.

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::{Sender, send};
use crate::app::{Event, Watch};
use crate::config::Folders;
use crate::engine::protocol::Quantize;
use crate::error::Result;
use crate::library::{self, Choice, FoundSpecialists, ModelEntry, Roster, Scanner, SpecialistEntry};
use crate::{aside, os};

const PERIOD: Duration = Duration::from_secs(1);
/// How long a scan may read headers before the chat is told: at first, while the picker waits for its list, and then.
const FIRST_SLICE: Duration = Duration::from_millis(10);
const SLICE: Duration = Duration::from_millis(150);
/// Available memory is never still, and a smaller move than this is no news.
const MEMORY_STEP_BYTES: u64 = 32 << 20;

struct Watcher {
    folders: Folders,
    quantize: Quantize,
    sender: Sender,
    scanner: Scanner,
    /// The models from outside the folders.
    also: Vec<PathBuf>,
    /// What the chat was last told.
    specialists: Option<(Vec<SpecialistEntry>, Vec<Choice>)>,
    models: Option<(Vec<ModelEntry>, Option<u64>)>,
    roster: Option<Roster>,
}

/// The thread scans at once whenever it is sent something, and ends when the sender is dropped.
pub fn spawn(folders: Folders, quantize: Quantize, sender: Sender) -> Result<mpsc::Sender<Watch>> {
    let (orders, received) = mpsc::channel();
    let (scanner, also, specialists, models, roster) = Default::default();
    let watcher = Watcher { folders, quantize, sender, scanner, also, specialists, models, roster };
    aside::spawn("watcher", move || watcher.run(&received))?;
    Ok(orders)
}

impl Watcher {
    fn run(mut self, orders: &Receiver<Watch>) {
        let (mut watch, mut is_new) = (Watch::default(), true);
        loop {
            let started = Instant::now();
            // A panic is in the log. Scanning again would only fill it.
            let scanned = aside::guarded(|| {
                self.scan(&watch, is_new);
                Ok(())
            });
            // A huge folder is looked at less often, so that watching it does not take a core.
            let rest = (started.elapsed() * 20).clamp(PERIOD, 5 * PERIOD);
            let rest = if self.scanner.is_behind() { Duration::ZERO } else { rest };
            let order = if scanned.is_ok() { orders.recv_timeout(rest) } else { orders.recv().map_err(Into::into) };
            is_new = order.is_ok();
            match order {
                Ok(order) => watch = orders.try_iter().last().unwrap_or(order),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn scan(&mut self, watch: &Watch, is_new: bool) {
        if let Some(also) = &watch.models {
            self.also = also.iter().cloned().chain(library::recent_on_disk(&self.folders)).collect();
        }
        // Headers that were put off are read to the last, whether or not the models are still in view.
        let entries = if watch.models.is_some() || self.scanner.is_behind() {
            let until = Instant::now() + if self.models.is_none() { FIRST_SLICE } else { SLICE };
            let catalog = self.scanner.scan(&self.folders, self.quantize, &self.also, Some(until));
            self.report_models(catalog.models);
            catalog.specialists
        } else {
            self.scanner.specialists(&self.folders)
        };
        if let Some(roster) = watch.routes.then(|| self.scanner.roster(&self.folders, &entries))
            && self.roster.replace(roster.clone()).as_ref() != Some(&roster)
        {
            send(&self.sender, Event::RosterScanned(roster));
        }
        // A name can find something else only if the list has changed, or if what it found is not in the list.
        let is_listed = |choice: &Choice| entries.iter().any(|entry| entry.specialist == choice.specialist);
        let is_settled = |(old, followed): &(_, Vec<_>)| *old == entries && followed.iter().all(is_listed);
        if !is_new && self.specialists.as_ref().is_some_and(is_settled) {
            return;
        }
        let now = (entries, watch.follow.iter().filter_map(|typed| self.find(typed)).collect());
        if self.specialists.as_ref() != Some(&now) {
            self.specialists = Some(now.clone());
            send(&self.sender, Event::SpecialistsScanned { entries: now.0, followed: now.1 });
        }
    }

    fn report_models(&mut self, models: Vec<ModelEntry>) {
        let available_bytes = os::memory().map(|memory| memory.available_bytes);
        let is_known = |(old, old_bytes): &(_, Option<u64>)| {
            *old == models && old_bytes.unwrap_or(0).abs_diff(available_bytes.unwrap_or(0)) < MEMORY_STEP_BYTES
        };
        if !self.models.as_ref().is_some_and(is_known) {
            self.models = Some((models.clone(), available_bytes));
            send(&self.sender, Event::ModelsScanned { models, available_bytes });
        }
    }

    fn find(&self, typed: &String) -> Option<Choice> {
        match library::find_specialists(std::slice::from_ref(typed), &self.folders) {
            Ok(FoundSpecialists::Local(mut choices)) => choices.pop(),
            _ => None,
        }
    }
}
