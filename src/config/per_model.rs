//! The `[models."PATTERN"]` sections. Of those that match a model, the later wins, setting by setting.

use std::path::{Path, PathBuf};

use super::document::{Entry, Problem};
use super::pattern::Pattern;
use super::{MAX_COUNT, Tuning, expand_home};
use crate::engine::protocol::{Attending, KvType, LoadOptions, Method, Quantize};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PerModel {
    sections: Vec<Section>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Section {
    pattern: Pattern,
    pub tuning: Tuning,
    /// Fills the gaps of `tuning`.
    pub preset: Tuning,
    pub loading: ModelLoading,
}

impl Section {
    pub const PRESET: &str = "preset";
}

/// `None` leaves a setting to the next source, while `Some(None)` asks for "auto", or for the model's own template.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModelLoading {
    pub context: Option<Option<usize>>,
    pub gpu_layers: Option<Option<usize>>,
    pub quantize: Option<Quantize>,
    pub kv: Option<KvType>,
    pub attention: Option<Method>,
    pub template: Option<Option<PathBuf>>,
}

impl PerModel {
    pub fn tuning(&self, model: &Path) -> Tuning {
        self.matching(model).fold(Tuning::default(), |earlier, section| section.tuning.or(&section.preset).or(&earlier))
    }

    /// `base`, for this model.
    pub fn load_options(&self, base: &LoadOptions, model: &Path) -> LoadOptions {
        let base = LoadOptions { path: model.to_owned(), ..base.clone() };
        self.matching(model).map(|section| &section.loading).fold(base, |earlier, own| LoadOptions {
            context: own.context.unwrap_or(earlier.context),
            gpu_layers: own.gpu_layers.unwrap_or(earlier.gpu_layers),
            quantize: own.quantize.unwrap_or(earlier.quantize),
            kv: own.kv.unwrap_or(earlier.kv),
            attending: Attending { method: own.attention.unwrap_or(earlier.attending.method), ..earlier.attending },
            template: own.template.clone().unwrap_or(earlier.template),
            ..earlier
        })
    }

    /// Each section's loading settings, so that those can be taken out which something else decides.
    pub fn loading_mut(&mut self) -> impl Iterator<Item = &mut ModelLoading> {
        self.sections.iter_mut().map(|section| &mut section.loading)
    }

    /// The last section if it has this pattern, else a new one after it.
    pub(super) fn section(&mut self, pattern: &str, folder: &Path) -> &mut Section {
        let pattern = Pattern::new(pattern, folder);
        if self.sections.last().is_none_or(|last| last.pattern != pattern) {
            let (tuning, preset, loading) = Default::default();
            self.sections.push(Section { pattern, tuning, preset, loading });
        }
        let last = self.sections.len() - 1;
        &mut self.sections[last]
    }

    fn matching(&self, model: &Path) -> impl Iterator<Item = &Section> {
        self.sections.iter().filter(move |section| section.pattern.matches(model))
    }
}

impl ModelLoading {
    pub(super) const NAMES: [&str; 6] = ["context", "gpu_layers", "quantize", "kv", "attention", "template"];

    /// Whether the entry is one of these settings. A relative path is from `folder`.
    pub(super) fn set(&mut self, entry: &Entry, folder: &Path) -> Result<bool, Problem> {
        match entry.name.as_str() {
            "context" => self.context = Some(entry.count_or_auto(1..=MAX_COUNT)?),
            "gpu_layers" => self.gpu_layers = Some(entry.count_or_auto(0..=MAX_COUNT)?),
            "quantize" => self.quantize = Some(entry.choice()?),
            "kv" => self.kv = Some(entry.choice()?),
            "attention" => self.attention = Some(entry.choice()?),
            "template" => {
                let text = entry.text()?;
                let path = Some(text.trim()).filter(|path| !path.is_empty());
                self.template = Some(path.map(|path| folder.join(expand_home(Path::new(path)))));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}
