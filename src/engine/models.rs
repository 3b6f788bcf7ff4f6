//! The models in memory, kept within their budget.

use std::path::{Path, PathBuf};

use super::generate::Loaded;
use super::job::Job;
use super::load::load;
use super::model_name;
use super::protocol::{Event, LoadOptions, ModelInfo, Resident, Unloaded};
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
        let Loaded { info, runner, adapters, .. } = &self.loaded;
        let (adapter_bytes, kv_bytes, scratch) =
            (adapters.bytes(), runner.usage(None).committed_bytes, runner.scratch());
        let bytes = info.weight_bytes + adapter_bytes + kv_bytes + scratch.map_or(0, |scratch| scratch.bytes);
        Resident {
            path: self.options.path.clone(),
            name: info.name.clone(),
            bytes,
            weight_bytes: info.weight_bytes,
            adapter_bytes,
            kv_bytes,
            scratch,
            vram: None,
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
        self.current.as_mut().map(|entry| &mut entry.loaded).ok_or_else(|| Error::new("No model is loaded."))
    }

    /// Makes the model current, loading it unless it is in memory as `options` and its files now describe it.
    pub fn switch_to(&mut self, options: LoadOptions, job: &Job) -> Result<ModelInfo> {
        let real_path = real(&options.path);
        let stamp = Stamp::of(&[&options.path].into_iter().chain(&options.template).collect::<Vec<_>>());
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
                let loaded = load(&options, job, |weight_bytes| self.make_room(weight_bytes, job));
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

    /// Comes after every command, since KV caches and specialists grow.
    pub fn settle(&mut self, job: &Job) {
        self.make_room(0, job);
        if self.bytes() > self.budget_bytes
            && let Some(current) = &mut self.current
        {
            current.loaded.adapters.drop_idle();
        }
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
            let Unloaded { name, freed_bytes, .. } = release(self.idle.remove(0));
            let freed = freed_bytes.map(|bytes| format!(", which gave back {}", units::bytes(bytes)));
            job.notice(format!("Unloaded {name} {reason}{}.", freed.unwrap_or_default()));
        }
    }

    fn bytes(&self) -> u64 {
        self.current.iter().chain(&self.idle).map(|entry| entry.describe().bytes).sum()
    }
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn release(entry: Entry) -> Unloaded {
    Unloaded { name: entry.loaded.info.name.clone(), freed_bytes: freeing(|| drop(entry)).1, freed_vram_bytes: None }
}

/// Also returns how far `work` made the process's resident memory fall.
pub fn freeing<T>(work: impl FnOnce() -> T) -> (T, Option<u64>) {
    let (before, result) = (os::resident_bytes(), work());
    os::trim_heap();
    (result, before.zip(os::resident_bytes()).map(|(before, after)| before.saturating_sub(after)))
}
