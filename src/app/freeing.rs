//! What an unload or a cleared cache gave back. For VRAM, NVML is read just before and just after.
//!
//! The job lasts until the second reading, so that no load can come between the two.

use super::figures::or_unavailable;
use super::{App, Effect, Job};
use crate::engine::protocol::{Command, Event, GpuId, Unloaded};
use crate::monitor::{Gpu, Gpus};
use crate::units;

/// A driver hands out memory in large blocks, so the fall is seldom exactly what was held.
const CONFIRMING_SHARE: f64 = 0.75;

#[derive(Debug)]
pub struct VramCheck {
    gpu: GpuId,
    held_bytes: u64,
    before: Option<Gpu>,
    /// Waits for the first reading.
    command: Option<Command>,
    /// Waits for the second.
    outcome: Option<Event>,
}

impl App {
    /// `held` is the VRAM that `command` should give back.
    pub(super) fn start_freeing(&mut self, command: Command, held: Option<(GpuId, u64)>) {
        let held = held.filter(|&(_, bytes)| bytes > 0);
        let is_watched = held.as_ref().is_some_and(|(gpu, _)| gpu.uuid.is_some());
        self.effects.push(if is_watched { Effect::ReadGpus } else { Effect::Engine(command.clone()) });
        let command = is_watched.then_some(command);
        self.vram_check =
            held.map(|(gpu, held_bytes)| VramCheck { gpu, held_bytes, before: None, command, outcome: None });
    }

    pub(super) fn on_freeing(&mut self, event: Event) {
        match &mut self.vram_check {
            _ if !event.is_last() => {}
            Some(check) if check.before.is_some() => {
                check.outcome = Some(event);
                self.effects.push(Effect::ReadGpus);
            }
            _ => self.end_freeing(event, None),
        }
    }

    pub(super) fn on_gpus_read(&mut self, gpus: &Gpus) {
        let Some(check) = &mut self.vram_check else { return };
        let card = gpus.with_uuid(check.gpu.uuid.as_deref());
        if let Some(command) = check.command.take() {
            check.before = card.cloned();
            self.effects.push(Effect::Engine(command));
        } else if let Some(outcome) = check.outcome.take() {
            self.end_freeing(outcome, card);
        }
    }

    fn end_freeing(&mut self, outcome: Event, after: Option<&Gpu>) {
        let ((job, _), check) = (self.end_job(), self.vram_check.take());
        let freed = |ram_bytes: Option<u64>, vram_bytes| {
            let vram = check.map(|check| format!("\n{}", check.verdict(after, vram_bytes))).unwrap_or_default();
            format!("Memory freed: {}.{vram}", or_unavailable(ram_bytes.map(units::bytes)))
        };
        self.room.forget();
        if matches!(job, Some(Job::Clearing)) {
            // Counts as read, or reading ahead would fill the cache again at once.
            self.read = Some(self.likely_prompt());
        }
        match (outcome, job) {
            (Event::Unloaded(Unloaded { name, freed_bytes, freed_vram_bytes }), Some(Job::Unloading(path))) => {
                self.on_unloaded(&path, format!("Unloaded {name}. {}", freed(freed_bytes, freed_vram_bytes)));
            }
            (Event::Cleared { freed_bytes, freed_vram_bytes }, _) => {
                self.on_cleared(&freed(freed_bytes, freed_vram_bytes))
            }
            (Event::Failed(cause), _) => self.fail(cause, None),
            _ => {}
        }
    }
}

impl VramCheck {
    fn verdict(&self, after: Option<&Gpu>, by_the_driver: Option<u64>) -> String {
        let by_the_driver = or_unavailable(by_the_driver.map(units::bytes));
        match self.before.as_ref().zip(after).and_then(|(before, after)| fall(before, after)) {
            None => format!("VRAM freed: {by_the_driver} by the driver's count, which NVML cannot confirm."),
            Some((bytes, whose)) if bytes as f64 >= CONFIRMING_SHARE * self.held_bytes as f64 => {
                format!("VRAM freed: {}, as NVML measured it for {whose}.", units::bytes(bytes))
            }
            Some((bytes, whose)) => {
                let [fall, held] = [bytes, self.held_bytes].map(units::bytes);
                let seen = format!("For {whose}, NVML saw VRAM fall by only {fall} of the {held} that was held.");
                format!("{seen} By the driver's count, {by_the_driver} was freed.")
            }
        }
    }
}

/// Ours, unless the driver does not list this process: other programs move the card's figure too.
fn fall(before: &Gpu, after: &Gpu) -> Option<(u64, &'static str)> {
    let ours = (before.vram_ours_bytes.filter(|&bytes| bytes > 0).zip(after.vram_ours_bytes), "this process");
    let all = (before.vram_used_bytes.zip(after.vram_used_bytes), "the whole card");
    [ours, all]
        .into_iter()
        .find_map(|(bytes, whose)| bytes.map(|(before, after)| (before.saturating_sub(after), whose)))
}
