//! Giving back the memory of a loaded model.

use std::path::{Path, PathBuf};

use super::Kind;
use super::action::Action;
use super::switching::Wanted;
use super::{App, Job};
use crate::engine::protocol::Command;

impl App {
    pub fn is_resident(&self, path: &Path) -> bool {
        self.resident.iter().any(|model| model.path == path)
    }

    /// The loaded model that `name` means, or the current one for no name.
    pub(super) fn resident_named(&self, name: &str) -> Result<PathBuf, String> {
        if let Some(host) = self.host().filter(|_| name.is_empty()) {
            return Err(format!("This model is on {}, and takes no memory here. /model chooses another.", host.name));
        }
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
        let vram = self.live().models().into_iter().find(|model| model.path == path).and_then(|model| model.vram);
        self.start_freeing(Command::Unload(path.clone()), vram.map(|vram| (vram.gpu.clone(), vram.bytes())));
        self.job = Some(Job::Unloading(path));
        true
    }

    pub(super) fn on_unloaded(&mut self, path: &Path, mut text: String) {
        if self.model_path.as_deref() == Some(path) {
            self.leave_model();
            if self.pending.model.is_none() && self.transcript.has_messages() {
                let (enter, picker) = (self.key(Action::Send), self.key(Action::Picker));
                text.push_str(&format!("\nThe chat is kept: {enter} loads the model again, and {picker} another."));
            }
        }
        self.note(Kind::Notice, text);
        self.transcript.follow();
    }
}
