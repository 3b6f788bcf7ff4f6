//! All that the instruments read, either live or as it was when the dashboard was paused.

use std::path::{Path, PathBuf};

use crate::app::App;
use crate::app::action::{Action, Keep};
use crate::app::meters::Meters;
use crate::engine::protocol::{Host, ModelInfo, PageMap, Resident, ServerFigures};
use crate::{monitor, units};

const NEARLY_FULL: f64 = 0.9;

#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    /// For its keys, which a pause does not freeze.
    app: &'a App,
    pub meters: &'a Meters,
    pub model: Option<&'a ModelInfo>,
    path: Option<&'a Path>,
    resident: &'a [Resident],
}

#[derive(Debug)]
pub struct Frozen {
    meters: Meters,
    model: Option<ModelInfo>,
    path: Option<PathBuf>,
    resident: Vec<Resident>,
}

impl App {
    pub fn live(&self) -> View<'_> {
        let (model, path) = (self.model.as_ref(), self.model_path.as_deref());
        View { app: self, meters: &self.meters, model, path, resident: &self.resident }
    }

    pub fn dashboard_view(&self) -> View<'_> {
        let Some(Frozen { meters, model, path, resident }) = self.dashboard.frozen.as_deref() else {
            return self.live();
        };
        View { app: self, meters, model: model.as_ref(), path: path.as_deref(), resident }
    }

    pub(super) fn freeze(&self) -> Frozen {
        let (model, path) = (self.model.clone(), self.model_path.clone());
        Frozen { meters: self.meters.clone(), model, path, resident: self.resident.clone() }
    }
}

impl View<'_> {
    pub fn key(&self, action: Action) -> String {
        self.app.key(action)
    }

    /// The engine lists the models only between commands, so the current one's KV cache and scratch are updated here.
    pub fn models(&self) -> Vec<Resident> {
        let mut models = self.resident.to_vec();
        let current = models.iter_mut().find(|model| Some(model.path.as_path()) == self.path);
        if let Some((model, cache)) = current.zip(self.meters.cache) {
            let reported = self.meters.pages.as_ref().and_then(|map| map.scratch);
            if let Some((old, new)) = model.scratch.zip(reported).filter(|(old, new)| new.passes > old.passes) {
                (model.bytes, model.scratch) = (model.bytes.saturating_sub(old.bytes) + new.bytes, Some(new));
                if let Some(vram) = &mut model.vram {
                    // Which side of a split has grown is known only after the command.
                    let is_split = self.model.is_some_and(|model| model.placement.is_split());
                    let grown = if is_split { 0 } else { new.bytes.saturating_sub(old.bytes) };
                    vram.scratch_bytes = (vram.scratch_bytes + grown).min(new.bytes);
                }
            }
            if let Some(vram) = &mut model.vram {
                let of_pages = |map: &PageMap| map.vram_bytes(cache.committed_bytes);
                vram.kv_bytes =
                    self.meters.pages.as_ref().and_then(of_pages).unwrap_or(vram.kv_bytes).min(cache.committed_bytes);
            }
            model.bytes = model.bytes.saturating_sub(model.kv_bytes) + cache.committed_bytes;
            (model.kv_bytes, model.peak_bytes) = (cache.committed_bytes, model.peak_bytes.max(model.bytes));
        }
        models
    }

    pub fn current(&self) -> Option<Resident> {
        self.models().into_iter().find(|model| Some(model.path.as_path()) == self.path)
    }

    /// That of the model, with what it has last said of itself.
    pub fn server(&self) -> Option<(&Host, ServerFigures)> {
        let (host, figures) = (self.model?.host.as_deref()?, &self.meters.server);
        Some((host, if figures.server == host.name { figures.clone() } else { ServerFigures::default() }))
    }

    /// What is wrong, the most serious first.
    pub fn problems(&self) -> Vec<String> {
        let mut problems = monitor::problems(&self.meters.machine, self.model.map(|model| model.threads));
        problems.extend(self.server().and_then(|(_, figures)| figures.problem));
        if let Some((model, cache)) = self.model.zip(self.meters.cache)
            && cache.active_tokens as f64 >= NEARLY_FULL * model.context as f64
        {
            let [used, context] = [cache.active_tokens, model.context].map(units::count);
            let full = if cache.active_tokens < model.context { "nearly full" } else { "full" };
            let next = match self.app.settings.is_raw {
                true => format!("{} starts a new chat.", self.key(Action::Keep(Keep::New))),
                false => "Older turns will leave it.".into(),
            };
            problems.push(format!("The context is {full}, at {used} of {context} tokens. {next}"));
        }
        problems
    }
}
