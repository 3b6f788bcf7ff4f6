//! Makes room in memory and in VRAM: by unloading models, and by moving the current one's layers to the CPU.

use std::sync::Arc;

use super::{Entry, Models, freeing, release, stamp_of};
use crate::engine::backend::candle::Gpu;
use crate::engine::generate::Loaded;
use crate::engine::job::Job;
use crate::engine::load::{Needs, OnGpu, load};
use crate::engine::model_name;
use crate::engine::protocol::{Event, Unloaded};
use crate::error::{Error, Result, bail};
use crate::{os, units};

impl Entry {
    fn is_on(&self, gpu: &Arc<Gpu>) -> bool {
        self.loaded.on_gpu.as_ref().is_some_and(|share| Arc::ptr_eq(&share.gpu, gpu))
    }
}

impl Models {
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
        self.current = Some(Entry::new(options, real_path, stamp, loaded));
        self.report(job);
        Ok(())
    }

    /// On a GPU the current model gives way too, since the new one would otherwise be left on the CPU.
    pub(super) fn meet(&mut self, Needs { ram_bytes, vram }: Needs, job: &Job) {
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
    pub(super) fn make_room(&mut self, more_bytes: u64, job: &Job) {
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
}

fn evict(entry: Entry, reason: &str, job: &Job) {
    let Unloaded { name, freed_bytes, freed_vram_bytes } = release(entry);
    let freed = match freed_vram_bytes {
        Some(bytes) => Some(format!(", which gave back {} of VRAM", units::bytes(bytes))),
        None => freed_bytes.map(|bytes| format!(", which gave back {}", units::bytes(bytes))),
    };
    job.notice(format!("Unloaded {name} {reason}{}.", freed.unwrap_or_default()));
}
