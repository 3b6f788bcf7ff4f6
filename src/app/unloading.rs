//! Giving back the memory of a loaded model.

use std::path::{Path, PathBuf};

use super::action::Action;
use super::entry::Kind;
use super::switching::Wanted;
use super::{App, Effect, Job, Offer, figures};
use crate::engine::protocol::{Command, Event, Unloaded};
use crate::units;

impl App {
    pub fn is_resident(&self, path: &Path) -> bool {
        self.resident.iter().any(|model| model.path == path)
    }

    /// The loaded model that `name` means, or the current one for no name.
    pub(super) fn resident_named(&self, name: &str) -> Result<PathBuf, String> {
        if name.is_empty() {
            return self.model_path.clone().ok_or_else(|| "No model is in use.".into());
        }
        let wanted = name.to_lowercase();
        let named = self.resident.iter().map(|model| (self.shelf.name_of(&model.path).to_lowercase(), &model.path));
        let (whole, rest): (Vec<_>, Vec<_>) = named.partition(|(name_of, path)| *name_of == wanted || *path == name);
        let partial = || rest.into_iter().filter(|(name, _)| name.contains(&wanted)).collect();
        match if whole.is_empty() { partial() } else { whole }.as_slice() {
            [(_, path)] => Ok(path.to_path_buf()),
            [] => Err(format!("No loaded model matches \"{name}\".")),
            several => Err(format!("\"{name}\" matches {} loaded models. Give more of the name.", several.len())),
        }
    }

    pub(super) fn unload(&mut self, path: PathBuf) {
        self.pending.model.take_if(|wanted| matches!(wanted, Wanted::Path(next) if *next == path));
        let has_begun = matches!(&self.job, Some(Job::Unloading(leaving)) if *leaving == path);
        if !has_begun && !self.pending.unloads.contains(&path) {
            self.pending.unloads.push(path);
        }
    }

    /// Returns whether there was a model to unload. One that a load has pushed out meanwhile needs nothing.
    pub(super) fn start_unloading(&mut self) -> bool {
        self.pending.unloads.retain(|path| self.resident.iter().any(|model| model.path == *path));
        let Some(path) = self.pending.unloads.pop() else { return false };
        self.effects.push(Effect::Engine(Command::Unload(path.clone())));
        self.job = Some(Job::Unloading(path));
        true
    }

    pub(super) fn on_unloading(&mut self, event: Event) {
        if !event.is_last() {
            return;
        }
        let (Some(Job::Unloading(path)), _) = self.end_job() else { return };
        match event {
            Event::Unloaded(unloaded) => self.on_unloaded(path, unloaded),
            Event::Failed(cause) => self.fail(cause, None),
            _ => {}
        }
    }

    fn on_unloaded(&mut self, path: PathBuf, Unloaded { name, freed_bytes, .. }: Unloaded) {
        let freed = figures::or_unavailable(freed_bytes.map(units::bytes));
        let mut text = format!("Unloaded {name}. Memory freed: {freed}.");
        if self.model_path.take_if(|current| *current == path).is_some() {
            self.meters.leave_model(path.clone());
            (self.model, self.meters.cache, self.offer) = (None, None, Some(Offer::Load(path)));
            self.meters.pages = None;
            self.carry_specialists();
            if self.pending.model.is_none() && self.transcript.has_messages() {
                let (enter, picker) = (Action::Send.key(), Action::Picker.key());
                text.push_str(&format!("\nThe chat is kept: {enter} loads the model again, and {picker} another."));
            }
        }
        self.note(Kind::Notice, text);
        self.transcript.follow();
    }
}
