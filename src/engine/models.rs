//! The models in memory, kept within their budget.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::backend::candle::Gpu;
use super::generate::Loaded;
use super::job::Job;
use super::load::{Needs, OnGpu, load};
use super::model_name;
use super::protocol::{Event, LoadOptions, ModelInfo, Resident, Unloaded, Vram};
use crate::error::{Error, Result, bail};
use crate::stamp::Stamp;
use crate::{os, units};

struct Entry {
    options: LoadOptions,
    /// Its path without links, which tells it from the others.
    real_path: PathBuf,
    stamp: Stamp,
    loaded: Loaded,
    peak_bytes: u64,
}

impl Entry {
    fn describe(&self) -> Resident {
        let Loaded { info, runner, adapters, on_gpu, .. } = &self.loaded;
        let (adapter_bytes, kv_bytes, (scratch, scratch_bytes)) =
            (adapters.bytes(), runner.usage(None).committed_bytes, runner.scratch());
        let bytes = info.weight_bytes + adapter_bytes + kv_bytes + scratch.bytes;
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
            weight_bytes: info.weight_bytes,
            adapter_bytes,
            kv_bytes,
            scratch: Some(scratch),
            vram,
            peak_bytes: self.peak_bytes.max(bytes),
            adapters: adapters.sources(),
        }
    }

    fn is_on(&self, gpu: &Arc<Gpu>) -> bool {
        self.loaded.on_gpu.as_ref().is_some_and(|share| Arc::ptr_eq(&share.gpu, gpu))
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
        self.current.as_mut().map(|entry| &mut entry.loaded).ok_or_else(|| Error::new("No model is loaded."))
    }

    /// Makes the model current, loading it unless it is in memory as `options` and its files now describe it.
    pub fn switch_to(&mut self, options: LoadOptions, job: &Job) -> Result<ModelInfo> {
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
        let mut entry = match in_memory {
            Some(entry) => Entry { options, ..entry },
            None => {
                let half_of_memory = || os::memory().map_or(u64::MAX, |memory| memory.total_bytes / 2);
                self.budget_bytes = options.memory_budget_bytes.unwrap_or_else(half_of_memory);
                self.idle.retain(|stale| stale.real_path != real_path);
                let loaded = load(&options, None, job, |needs| self.meet(needs, job));
                self.current.take_if(|stale| stale.real_path == real_path && loaded.is_ok());
                os::trim_heap();
                Entry { options, real_path, stamp, loaded: loaded?, peak_bytes: 0 }
            }
        };
        entry.loaded.adapt(&[], job)?;
        let info = entry.loaded.info.clone();
        self.idle.extend(self.current.replace(entry));
        Ok(info)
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

    /// Does `work` on the current model, and again each time that VRAM has run out and some has been won back.
    pub fn making_room<T>(&mut self, job: &Job, mut work: impl FnMut(&mut Loaded) -> Result<T>) -> Result<T> {
        let mut has_dropped_specialists = false;
        loop {
            let (outcome, model) = (work(self.current()?), self.current()?);
            let (Err(Error::OutOfVram), Some(share)) = (&outcome, model.on_gpu.clone()) else { return outcome };
            // Only once, since the work may be what loads them.
            if !std::mem::replace(&mut has_dropped_specialists, true) {
                model.adapters.drop_idle();
            } else if !self.unload_idle_on(&share.gpu, "because VRAM ran out", job) {
                self.move_current(share, job)?;
            }
        }
    }

    /// Loads the current model again, with its specialists, in less VRAM.
    fn move_current(&mut self, mut share: OnGpu, job: &Job) -> Result<()> {
        let Some(Entry { options, real_path, stamp, .. }) = &self.current else { return Err(Error::OutOfVram) };
        let (device, name) = (share.gpu.id.device, model_name(&options.path));
        if !stamp_of(options).is_unchanged_from(stamp) {
            bail!(
                "{device} ran out of VRAM, and {name} cannot be moved, because its files have changed. Load it again."
            );
        }
        let (options, real_path, stamp) = (options.clone(), real_path.clone(), stamp.clone());
        let old = self.current()?;
        let (active, adapter_bytes, tokens) =
            (old.adapters.active(), old.adapters.vram_bytes(), old.runner.most_tokens);
        job.notice(format!("{device} ran out of VRAM, so {name} is being loaded again to use less."));
        freeing(Some(share.clone()), || self.current = None);

        let loaded = loop {
            let squeeze = share.squeezed(adapter_bytes, tokens, &options);
            let mut loaded = load(&options, Some(squeeze), job, |needs| self.meet(needs, job))?;
            match (loaded.adapt(&active, job), loaded.on_gpu.clone()) {
                (Err(Error::OutOfVram), Some(smaller)) => share = smaller,
                (adapted, _) => break adapted.map(|()| loaded)?,
            }
        };
        job.notice(loaded.info.placement.why.clone());
        (job.emit)(Event::Moved(loaded.info.clone()));
        loaded.runner.report_afresh(job);
        self.current = Some(Entry { options, real_path, stamp, loaded, peak_bytes: 0 });
        self.report(job);
        Ok(())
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

    /// On a GPU the current model gives way too, since the new one would otherwise be left on the CPU.
    fn meet(&mut self, Needs { ram_bytes, vram }: Needs, job: &Job) {
        const WHY: &str = "to make room in VRAM";
        if let Some((gpu, bytes)) = vram {
            let is_short = || gpu.free_bytes().is_ok_and(|free| free < bytes);
            while is_short() && self.unload_idle_on(gpu, WHY, job) {}
            if let Some(current) = self.current.take_if(|current| current.is_on(gpu) && is_short()) {
                evict(current, WHY, job);
            }
        }
        self.make_room(ram_bytes, job);
    }

    /// Returns whether there was one.
    fn unload_idle_on(&mut self, gpu: &Arc<Gpu>, reason: &str, job: &Job) -> bool {
        let oldest = self.idle.iter().position(|entry| entry.is_on(gpu));
        oldest.map(|index| evict(self.idle.remove(index), reason, job)).is_some()
    }

    /// Unloads idle models until `more_bytes` fit. The current one stays, since the load may yet fail.
    fn make_room(&mut self, more_bytes: u64, job: &Job) {
        while !self.idle.is_empty() {
            let reason = if self.bytes() + more_bytes > self.budget_bytes {
                format!("to stay within the memory budget of {}", units::bytes(self.budget_bytes))
            } else if more_bytes > 0 && os::memory().is_some_and(|memory| more_bytes > memory.free_bytes()) {
                "because memory is short".to_owned()
            } else {
                return;
            };
            evict(self.idle.remove(0), &reason, job);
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
    Stamp::of(&[&options.path].into_iter().chain(&options.template).collect::<Vec<_>>())
}

fn evict(entry: Entry, reason: &str, job: &Job) {
    let Unloaded { name, freed_bytes, freed_vram_bytes } = release(entry);
    let freed = match freed_vram_bytes {
        Some(bytes) => Some(format!(", which gave back {} of VRAM", units::bytes(bytes))),
        None => freed_bytes.map(|bytes| format!(", which gave back {}", units::bytes(bytes))),
    };
    job.notice(format!("Unloaded {name} {reason}{}.", freed.unwrap_or_default()));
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
