//! Finds, loads and checks the model that drafts for the current one. Between answers it is an idle model like any
//! other, so it counts against the budget, keeps its KV cache, and can be unloaded.

use std::path::Path;
use std::sync::Arc;

use super::{Entry, Models, real, stamp_of};
use crate::aside::Aside;
use crate::engine::format::Source;
use crate::engine::generate::Loaded;
use crate::engine::job::Job;
use crate::engine::load::load;
use crate::engine::protocol::{Device, Event, LoadOptions, Speculate};
use crate::engine::text::Text;
use crate::engine::{inspect, model_name};
use crate::error::{Error, Result, bail};
use crate::{os, units};

const OTHER_WAY: &str = "or set speculate to auto";

impl Models {
    /// Does `work` with the model that `speculate` names, if it names one that the current model has a use for.
    pub fn with_drafter<T>(
        &mut self,
        speculate: &Speculate,
        job: &Job,
        work: impl FnOnce(&mut Self, Option<&mut Loaded>) -> Result<T>,
    ) -> Result<T> {
        let Some(current) = &mut self.current else { return work(self, None) };
        let name = &current.loaded.info.name;
        let refusal = match speculate {
            Speculate::Ngram | Speculate::Model(_) if !current.loaded.can_check_drafts() => {
                format!(
                    "{name} runs on a GPU, where checking drafts could change its text. So it answers without them."
                )
            }
            Speculate::Model(path) if real(path) == current.real_path => {
                format!("{name} cannot draft for itself, so drafts come from the conversation's n-grams.")
            }
            Speculate::Model(path) => {
                let (options, text) = (current.options.clone(), current.loaded.text.clone());
                let options = LoadOptions { path: path.clone(), template: None, needs_template: false, ..options };
                self.fetch_drafter(LoadOptions { device: Device::Cpu, gpu_layers: None, ..options }, &text, job)?;
                self.report(job);
                let mut drafter = self.idle.pop();
                let outcome = work(self, drafter.as_mut().map(|entry| &mut entry.loaded));
                self.idle.extend(drafter);
                return outcome;
            }
            _ => return work(self, None),
        };
        if !std::mem::replace(&mut current.loaded.has_refused_drafts, true) {
            job.notice(refusal);
        }
        work(self, None)
    }

    /// Makes it the last of the idle models. `text` is the current model's.
    fn fetch_drafter(&mut self, options: LoadOptions, text: &Arc<Text>, job: &Job) -> Result<()> {
        let (real_path, stamp) = (real(&options.path), stamp_of(&options));
        let serves = |entry: &Entry| {
            entry.real_path == real_path
                && entry.loaded.on_gpu.is_none()
                && (stamp.confirms(&entry.stamp) || !options.path.exists())
        };
        let mut entry = if let Some(index) = self.idle.iter().position(serves) {
            let known = &self.idle[index].loaded;
            if !known.drafts_for.upgrade().is_some_and(|checked| Arc::ptr_eq(&checked, text)) {
                let known = known.text.clone();
                self.check_vocabulary(&options.path, &known)?;
            }
            self.idle.remove(index)
        } else {
            self.check_drafter(&options, job)?;
            self.idle.retain(|stale| stale.real_path != real_path);
            // What it says of its context and its template would be taken for the current model's.
            let emit = |event| {
                if !matches!(event, Event::Notice(_)) {
                    (job.emit)(event);
                }
            };
            let loaded = load(&options, None, &job.through(&emit), |needs| self.meet(needs, job));
            os::trim_heap();
            Entry { options, real_path, stamp, loaded: loaded.map_err(as_a_drafter)?, peak_bytes: 0 }
        };
        entry.loaded.drafts_for = Arc::downgrade(text);
        let adapted = entry.loaded.adapt(&[], job);
        self.idle.push(entry);
        adapted
    }

    /// From its headers and its tokenizer, so that a model of no use pushes no other out.
    fn check_drafter(&mut self, options: &LoadOptions, job: &Job) -> Result<()> {
        let weight_bytes = inspect(&options.path, options.quantize).map_err(as_a_drafter)?.weight_bytes;
        let path = options.path.clone();
        let text = Aside::start(move || Text::load(&Source::open(&path)?, &path, None))?;
        self.check_vocabulary(&options.path, &text.wait(|| job.cancel.is_set()).map_err(as_a_drafter)?)?;
        let in_use: u64 = self.current.iter().map(|entry| entry.describe().ram_bytes()).sum();
        if in_use + weight_bytes > self.budget_bytes {
            let [needed, in_use, budget] = [weight_bytes, in_use, self.budget_bytes].map(units::bytes);
            bail!(
                "{} needs {needed} to draft for {}, which takes {in_use} of a memory budget of {budget}. Choose a \
                 smaller model, raise memory_budget_mb in the config, {OTHER_WAY}.",
                model_name(&options.path),
                self.current()?.info.name
            );
        }
        let (name, current) = (model_name(&options.path), &self.current()?.info);
        if weight_bytes > current.weight_bytes {
            job.notice(format!("{name} is larger than {}, so its drafts are unlikely to save time.", current.name));
        }
        Ok(())
    }

    fn check_vocabulary(&mut self, path: &Path, text: &Text) -> Result<()> {
        let Loaded { info, text: own, .. } = self.current()?;
        let Some(difference) = text.differs_from(own) else { return Ok(()) };
        bail!(
            "{} cannot draft for {}, because their vocabularies differ: {difference}. Choose a smaller model of the \
             same family, {OTHER_WAY}.",
            model_name(path),
            info.name
        )
    }
}

fn as_a_drafter(error: Error) -> Error {
    match error {
        Error::Message(cause) => Error::new(format!("The model for drafts cannot be loaded. {cause}")),
        other => other,
    }
}
