//! The models in memory, kept within their budget.

mod compare;
mod drafter;
mod room;

use std::path::{Path, PathBuf};

use super::generate::Loaded;
use super::job::Job;
use super::load::{OnGpu, load};
use super::model_name;
use super::protocol::{Event, LoadOptions, ModelInfo, Resident, Unloaded, Vram};
use crate::error::{Error, Result, bail};
use crate::os;
use crate::stamp::Stamp;

struct Entry {
    options: LoadOptions,
    /// Its path without links, which tells it from the others.
    real_path: PathBuf,
    stamp: Stamp,
    loaded: Loaded,
    peak_bytes: u64,
}

impl Entry {
    fn new(options: LoadOptions, real_path: PathBuf, stamp: Stamp, loaded: Loaded) -> Self {
        Self { loaded: Loaded { files: stamp.digest(), ..loaded }, options, real_path, stamp, peak_bytes: 0 }
    }

    fn describe(&self) -> Resident {
        let Loaded { info, runner, adapters, on_gpu, eyes, .. } = &self.loaded;
        let weight_bytes = info.weight_bytes + eyes.as_ref().map_or(0, |eyes| eyes.bytes());
        let (adapter_bytes, kv_bytes, (scratch, scratch_bytes)) =
            (adapters.bytes(), runner.usage(None).committed_bytes, runner.scratch());
        let bytes = weight_bytes + adapter_bytes + kv_bytes + scratch.bytes;
        let vram = on_gpu.as_ref().map(|share| Vram {
            gpu: share.gpu.id.clone(),
            weight_bytes: share.weight_bytes,
            adapter_bytes: adapters.vram_bytes(),
            kv_bytes: runner.kv_vram_bytes(),
            scratch_bytes,
        });
        Resident {
            path: self.options.path.clone(),
            name: info.name.clone(),
            bytes,
            weight_bytes,
            adapter_bytes,
            kv_bytes,
            scratch: Some(scratch),
            vram,
            peak_bytes: self.peak_bytes.max(bytes),
            adapters: adapters.sources(),
        }
    }
}

#[derive(Default)]
pub struct Models {
    current: Option<Entry>,
    /// The least recently used is first.
    idle: Vec<Entry>,
    budget_bytes: u64,
    /// What the last `Resident` event said.
    reported: Vec<Resident>,
}

impl Models {
    pub fn current(&mut self) -> Result<&mut Loaded> {
        self.current_with_files().map(|(model, ..)| model)
    }

    /// With its path and the state of its files.
    pub fn current_with_files(&mut self) -> Result<(&mut Loaded, &Path, &Stamp)> {
        let entry = self.current.as_mut().ok_or_else(|| Error::new("No model is loaded."))?;
        Ok((&mut entry.loaded, &entry.real_path, &entry.stamp))
    }

    pub fn switch_to(&mut self, options: LoadOptions, job: &Job) -> Result<ModelInfo> {
        let mut entry = self.take(options, job)?;
        entry.loaded.adapt(&[], job)?;
        let info = entry.loaded.info.clone();
        self.idle.extend(self.current.replace(entry));
        Ok(info)
    }

    /// Takes the model out, or loads it unless it is in memory as `options` and its files now describe it.
    fn take(&mut self, options: LoadOptions, job: &Job) -> Result<Entry> {
        let real_path = real(&options.path);
        let stamp = stamp_of(&options);
        let serves = |entry: &Entry| {
            entry.real_path == real_path
                && entry.options == LoadOptions { path: entry.options.path.clone(), ..options.clone() }
                && (stamp.confirms(&entry.stamp) || !options.path.exists())
        };
        let in_memory = match self.idle.iter().position(serves) {
            Some(index) => Some(self.idle.remove(index)),
            None => self.current.take_if(|entry| serves(entry)),
        };
        Ok(match in_memory {
            Some(entry) => Entry { options, ..entry },
            None => {
                let half_of_memory = || os::memory().map_or(u64::MAX, |memory| memory.total_bytes / 2);
                self.budget_bytes = options.memory_budget_bytes.unwrap_or_else(half_of_memory);
                self.idle.retain(|stale| stale.real_path != real_path);
                let loaded = load(&options, None, job, |needs| self.meet(needs, job));
                self.current.take_if(|stale| stale.real_path == real_path && loaded.is_ok());
                os::trim_heap();
                Entry::new(options, real_path, stamp, loaded?)
            }
        })
    }

    pub fn unload(&mut self, path: &Path) -> Result<Unloaded> {
        let real_path = real(path);
        let is_it = |entry: &Entry| entry.real_path == real_path || entry.options.path == path;
        let idle = self.idle.iter().position(is_it).map(|index| self.idle.remove(index));
        match idle.or_else(|| self.current.take_if(|entry| is_it(entry))) {
            Some(entry) => Ok(release(entry)),
            None => bail!("{} is not loaded.", model_name(path)),
        }
    }

    /// Returns the memory and the VRAM that it gave back.
    pub fn clear_cache(&mut self) -> Result<Freed> {
        let model = self.current()?;
        let (cleared, freed) = freeing(model.on_gpu.clone(), || model.runner.clear_cache());
        cleared.map(|()| freed)
    }

    /// Comes after every command, since KV caches and specialists grow.
    pub fn settle(&mut self, job: &Job) {
        self.make_room(0, job);
        if self.bytes() > self.budget_bytes
            && let Some(current) = &mut self.current
        {
            current.loaded.adapters.drop_idle();
        }
        self.report(job);
    }

    fn report(&mut self, job: &Job) {
        let mut resident = Vec::new();
        for entry in self.current.iter_mut().chain(self.idle.iter_mut().rev()) {
            let description = entry.describe();
            entry.peak_bytes = description.peak_bytes;
            resident.push(description);
        }
        if resident != self.reported {
            self.reported.clone_from(&resident);
            (job.emit)(Event::Resident(resident));
        }
    }

    fn bytes(&self) -> u64 {
        self.current.iter().chain(&self.idle).map(|entry| entry.describe().ram_bytes()).sum()
    }
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn stamp_of(options: &LoadOptions) -> Stamp {
    let (parts, projectors) = (super::SplitName::paths(&options.path), super::vision::projectors_beside(&options.path));
    Stamp::of(&parts.iter().chain(&projectors).chain(&options.template).collect::<Vec<_>>())
}

fn release(entry: Entry) -> Unloaded {
    let name = entry.loaded.info.name.clone();
    let ((), (freed_bytes, freed_vram_bytes)) = freeing(entry.loaded.on_gpu.clone(), || drop(entry));
    Unloaded { name, freed_bytes, freed_vram_bytes }
}

/// The fall in the process's resident memory, and the rise in free VRAM.
type Freed = (Option<u64>, Option<u64>);

fn freeing<T>(share: Option<OnGpu>, work: impl FnOnce() -> T) -> (T, Freed) {
    let free_vram = || share.as_ref().and_then(|share| share.gpu.trim());
    let (vram_before, before, result) = (free_vram(), os::resident_bytes(), work());
    let vram_after = free_vram();
    os::trim_heap();
    let excess = |more: Option<u64>, less| more.zip(less).map(|(more, less)| more.saturating_sub(less));
    (result, (excess(before, os::resident_bytes()), excess(vram_after, vram_before)))
}
