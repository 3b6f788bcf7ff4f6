//! Where the loaded models run: saying so, following a move, and timing the layers on a GPU.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::Kind;
use super::action::Action;
use super::{App, Effect, Flash, Job};
use crate::engine::protocol::{Command, Device, ModelInfo};
use crate::monitor;

#[derive(Debug, Default)]
pub struct Placing {
    /// Each model as it was last loaded or moved.
    models: HashMap<PathBuf, ModelInfo>,
    /// The last sentence about a device, which is not repeated.
    said: String,
    has_advised: bool,
}

impl App {
    /// The model at `path`, if it is in memory.
    pub fn loaded(&self, path: &Path) -> Option<&ModelInfo> {
        self.placing.models.get(path).filter(|_| self.is_resident(path))
    }

    /// Takes `model` as what is known of the current one.
    pub(super) fn place(&mut self, model: ModelInfo) {
        let Some(path) = self.model_path.clone() else { return };
        if self.placing.models.insert(path, model.clone()).is_some_and(|before| before.backend != model.backend) {
            self.meters.change_device();
        }
        self.model = Some(model);
    }

    /// Whoever names a device and gets all of it needs no telling.
    pub(super) fn explain_placement(&mut self) {
        let Some(placement) = self.model.as_ref().map(|model| &model.placement) else { return };
        let is_news = match self.settings.load.device {
            _ if self.host().is_some() => true,
            Device::Auto => true,
            Device::Cpu => false,
            _ => placement.gpu.is_none() || placement.is_split(),
        };
        if is_news && !placement.why.is_empty() && placement.why != self.placing.said {
            self.placing.said.clone_from(&placement.why);
            let advice = self.take_advice().map(|advice| format!(" {advice}")).unwrap_or_default();
            // Without GPU support, a model runs where it did the last time.
            if !cfg!(any(feature = "cuda", feature = "metal")) && advice.is_empty() && self.is_familiar() {
                return;
            }
            self.note(Kind::Notice, format!("{}{advice}", self.placing.said));
        }
    }

    /// For a driver that answers only after the first load has ended.
    pub(super) fn advise_a_gpu_build(&mut self) {
        if let Some(advice) = self.take_advice() {
            self.note(Kind::Notice, advice);
        }
    }

    fn take_advice(&mut self) -> Option<String> {
        let load = &self.settings.load;
        let wants_a_gpu =
            load.device == Device::Auto && load.gpu_layers != Some(0) && !self.runs_on_a_gpu() && self.host().is_none();
        if !wants_a_gpu || self.placing.has_advised || self.placing.said.is_empty() {
            return None;
        }
        monitor::gpu_build_advice(&self.meters.machine).inspect(|_| self.placing.has_advised = true)
    }

    /// The engine has said why in a notice, and has kept the specialists.
    pub(super) fn on_moved(&mut self, model: ModelInfo) {
        if let Some(Job::Answering(turn)) = &mut self.job {
            (turn.is_slowed, turn.progress) = (true, None);
        }
        self.room.forget();
        // The notices stand above the answer, and scroll away with its start.
        self.flash = Some(Flash::News(format!("VRAM ran out, so the model now runs on {}", model.backend)));
        self.placing.said.clone_from(&model.placement.why);
        self.place(model);
    }

    pub fn runs_on_a_gpu(&self) -> bool {
        self.model.as_ref().is_some_and(|model| model.placement.gpu.is_some())
    }

    pub(super) fn toggle_timing(&mut self) {
        self.dashboard.times_layers ^= true;
        let is_on = self.dashboard.times_layers;
        self.effects.push(Effect::Engine(Command::TimeLayers(is_on)));
        let on_a_gpu = self.runs_on_a_gpu();
        if let Some(Job::Answering(turn)) = &mut self.job {
            turn.is_slowed |= on_a_gpu;
        }
        let key = if self.shows_dashboard() { self.key(Action::TimeLayers) } else { "/time-layers".into() };
        self.flash = Some(Flash::News(match (is_on, on_a_gpu) {
            (true, true) => format!("Timing each layer, which slows the GPU. {key} turns that off."),
            (true, false) => "Layers on a GPU will be timed too. On the CPU they always are.".into(),
            (false, _) => "Layers on a GPU are no longer timed.".into(),
        }));
    }
}
