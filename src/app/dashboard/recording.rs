//! Feeds the history from the engine and the monitor, and hands it out for export.

use std::path::PathBuf;
use std::time::Instant;

use super::record::{Machine, Record};
use crate::app::Kind;
use crate::app::{App, Effect, command};
use crate::chat::Author;
use crate::engine::protocol::Event;
use crate::engine::protocol::label;
use crate::error::Result;
use crate::monitor::Sample;

impl App {
    /// Sees every event of the engine, before the job that it belongs to does.
    pub(in crate::app) fn record(&mut self, event: &Event, at: Instant) {
        let meters = &mut self.meters;
        meters.bandwidth.disturb();
        match event {
            Event::Profile(profile) => meters.history.add_profile(profile, at),
            Event::Prefilled(prefill) => meters.history.add_prefill(*prefill, at),
            Event::ReadAhead { tokens, time } => meters.history.add_reading(*tokens, *time, at),
            Event::Pages(pages) => pages.owners.iter().for_each(|owner| meters.history.meet(owner)),
            Event::Done(answer) => {
                let (stack, gpus) = (self.stack(), self.meters.machine.gpus.found().len());
                if let Some(model) = &self.model {
                    self.meters.history.add_answer(answer, (model, stack), true, gpus, at);
                }
            }
            _ => {}
        }
        if event.is_last() {
            self.meters.history.end_decoding();
        }
    }

    /// The active specialists, named as the engine names the owner of a page.
    pub(in crate::app) fn stack(&self) -> String {
        let in_effect = self.specialists.active.iter().filter(|choice| choice.scale != 0.0);
        in_effect.map(|choice| choice.label()).collect::<Vec<_>>().join(" + ")
    }

    /// The number of the colour that the KV cache's map gives these specialists.
    pub fn colour_of(&self, author: &Author) -> usize {
        self.meters.history.colour_of(&stack_of(author))
    }

    pub(in crate::app) fn on_sample(&mut self, sample: Sample, at: Instant) {
        let vram = self.live().vram();
        self.meters.history.add_sample(&sample, self.meters.cache, vram, at);
        self.meters.machine = sample;
        self.meters.listen(at);
        self.consider_measuring();
    }

    pub(in crate::app) fn export_history(&mut self, argument: &str) {
        let (history, sample) = (&self.meters.history, &self.meters.machine);
        let record = Record {
            origin: history.origin,
            machine: Machine {
                cpu: sample.cpu.name.clone(),
                total_bytes: sample.total_bytes,
                bandwidth_gb_s: self.meters.bandwidth.gb_s(),
                gpu_names: sample.gpus.found().iter().map(|gpu| gpu.name.clone()).collect(),
                gpu_uuids: sample.gpus.found().iter().map(|gpu| gpu.uuid.clone()).collect(),
                gpu_peak_bandwidths_gb_s: sample.gpus.found().iter().map(|gpu| gpu.peak_bandwidth_gb_s).collect(),
            },
            samples: history.moments.iter().cloned().collect(),
            answers: history.answers.iter().cloned().collect(),
        };
        self.effects.push(Effect::Export { record: Box::new(record), to: command::name(argument) });
    }

    pub(in crate::app) fn on_exported(&mut self, written: Result<PathBuf>) {
        match written {
            Ok(path) => self.announce(Kind::Notice, format!("Saved the history as {}", path.display())),
            Err(error) => self.announce(Kind::Error, error.to_string()),
        }
    }
}

pub fn stack_of(author: &Author) -> String {
    let in_effect = author.specialists.iter().filter(|one| one.scale != 0.0);
    in_effect.map(|one| label(&one.name, one.scale)).collect::<Vec<_>>().join(" + ")
}
