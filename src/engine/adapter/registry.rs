//! The specialists that are loaded for one model, and the stack of those that are active.

use xxhash_rust::xxh3::Xxh3Default;

use super::claims::{self, Claim};
use super::file::{self, Extent, File};
use super::{AdapterOutline, fit};
use crate::engine::generate::Runner;
use crate::engine::job::Job;
use crate::engine::kv::Prefix;
use crate::engine::model::patch::Applied;
use crate::engine::model::{Attached, Spec};
use crate::engine::protocol::{Adapter, AdapterSource};
use crate::error::{Error, Result, bail};
use crate::stamp::Stamp;

/// Each one slows every token.
const MAX_STACK: usize = 16;
/// Specialists that stay loaded while they are not active.
const MAX_IDLE: usize = 32;
/// A larger file is checked by its header before the rest is read.
const QUICK_FILE_BYTES: u64 = 64 << 20;

#[derive(Clone)]
struct Held {
    source: AdapterSource,
    /// Of its files, when they were last read.
    stamp: Stamp,
    fingerprint: u128,
    attached: Attached,
    claims: std::rc::Rc<[Claim]>,
}

/// A stack as it was loaded, to go back to.
pub struct Active(Vec<(Adapter, Held)>);

pub struct Registry {
    spec: Spec,
    model: String,
    /// The most recently used is first.
    held: Vec<Held>,
    active: Vec<(Adapter, Held)>,
}

impl Registry {
    /// `model` is the name of the model that `spec` describes.
    pub fn new(spec: Spec, model: String) -> Self {
        Self { spec, model, held: Vec::new(), active: Vec::new() }
    }

    /// Makes `adapters` the stack, from their files as they are now. If that fails, the stack stays.
    pub fn adapt(&mut self, adapters: &[Adapter], runner: &mut Runner, job: &Job) -> Result<()> {
        if adapters.len() > MAX_STACK {
            bail!("At most {MAX_STACK} specialists can be stacked, not {}.", adapters.len());
        }
        let fetch = |adapter: &Adapter| Ok((adapter.clone(), self.fetch(adapter, runner, job)?));
        let stack = adapters.iter().map(fetch).collect::<Result<_>>()?;
        self.activate(stack, runner)
    }

    pub fn fits(&self, outline: &AdapterOutline) -> bool {
        fit::slots(&outline.plan.0, &self.spec, &self.model).is_ok()
    }

    pub fn save(&self) -> Active {
        Active(self.active.clone())
    }

    pub fn restore(&mut self, Active(stack): Active, runner: &mut Runner) -> Result<()> {
        self.activate(stack, runner)
    }

    /// Takes up any active specialist that has been retrained. One whose files have gone bad stays as it was loaded.
    pub fn refresh(&mut self, runner: &mut Runner, job: &Job) -> Result<()> {
        for index in 0..self.active.len() {
            let stamp = Stamp::of(&file::paths(&self.active[index].0.source));
            if stamp.confirms(&self.active[index].1.stamp) {
                continue;
            }
            let (mut stack, (adapter, old)) = (self.active.clone(), self.active[index].clone());
            let outcome = self.fetch(&adapter, runner, job).and_then(|new| {
                stack[index].1 = new;
                self.activate(stack, runner)
            });
            match outcome {
                Ok(()) if self.active[index].1.fingerprint == old.fingerprint => {}
                Ok(()) => job.notice(format!("{} has changed on disk, and the new one is in use.", adapter.name)),
                Err(Error::Message(cause)) => {
                    self.active[index].1.stamp = stamp;
                    job.notice(format!("{cause} The one that was loaded before stays in use."));
                }
                Err(other) => return Err(other),
            }
        }
        Ok(())
    }

    fn activate(&mut self, stack: Vec<(Adapter, Held)>, runner: &mut Runner) -> Result<()> {
        let on: Vec<_> = stack.iter().filter(|(adapter, _)| adapter.scale != 0.0).collect();
        let mut hash = Xxh3Default::new();
        for (index, (adapter, held)) in on.iter().enumerate() {
            if let Some((other, _)) = on[..index].iter().find(|(_, other)| claims::clash(&held.claims, &other.claims)) {
                bail!(
                    "{} and {} cannot be stacked: they need different weights in the same module of the model.",
                    other.name,
                    adapter.name
                );
            }
            hash.update(&held.fingerprint.to_le_bytes());
            hash.update(&adapter.scale.to_le_bytes());
        }
        let attached: Vec<_> =
            on.iter().map(|(adapter, held)| Applied::new(held.attached.clone(), adapter.scale)).collect();
        let label = on.iter().map(|(adapter, _)| adapter.label()).collect::<Vec<_>>().join(" + ");
        runner.activate(attached, if on.is_empty() { Prefix::default() } else { Prefix(hash.digest128()) }, label)?;
        self.active = stack;
        self.held.truncate(MAX_IDLE + self.active.len());
        Ok(())
    }

    fn fetch(&mut self, adapter: &Adapter, runner: &mut Runner, job: &Job) -> Result<Held> {
        let stamp = Stamp::of(&file::paths(&adapter.source));
        let held = match self.held.iter().find(|held| held.source == adapter.source && stamp.confirms(&held.stamp)) {
            Some(held) => held.clone(),
            None => self.load(adapter, stamp, runner, job).map_err(|error| match error {
                Error::Message(cause) => Error::new(format!("{}: {cause}", adapter.name)),
                _ => error,
            })?,
        };
        self.held.retain(|other| other.source != held.source);
        self.held.insert(0, held.clone());
        Ok(held)
    }

    fn load(&self, adapter: &Adapter, stamp: Stamp, runner: &mut Runner, job: &Job) -> Result<Held> {
        let (source, cancel) = (adapter.source.clone(), &job.cancel);
        if stamp.bytes() > QUICK_FILE_BYTES {
            fit::slots(&File::read(&source, Extent::Header, cancel)?.plan, &self.spec, &self.model)?;
        }
        let file = File::read(&source, Extent::Whole, cancel)?;
        let (slots, fingerprint) = (fit::slots(&file.plan, &self.spec, &self.model)?, file.fingerprint(cancel)?);
        if let Some(same) = self.all().find(|held| held.fingerprint == fingerprint) {
            return Ok(Held { source, stamp, ..same.clone() });
        }
        let changes = file.changes(&slots, &self.spec, cancel)?;
        let attached = runner.attach(&changes, job)?;
        if !file.plan.states_alpha {
            job.notice(format!(
                "{0} does not say its alpha, so it runs as if that were its rank. For another, add alpha / rank as a \
                 scale, such as {0}:2.",
                adapter.name
            ));
        }
        Ok(Held { source, stamp, fingerprint, attached, claims: claims::of(&changes).into() })
    }

    /// Lets go of every specialist that is not active.
    pub fn drop_idle(&mut self) {
        self.held.retain(|held| self.active.iter().any(|(adapter, _)| adapter.source == held.source));
    }

    pub fn sources(&self) -> Vec<AdapterSource> {
        self.held.iter().map(|held| held.source.clone()).collect()
    }

    pub fn active(&self) -> Vec<Adapter> {
        self.active.iter().map(|(adapter, _)| adapter.clone()).collect()
    }

    pub fn bytes(&self) -> u64 {
        bytes(self.all(), |attached| attached.bytes)
    }

    pub fn vram_bytes(&self) -> u64 {
        bytes(self.all(), |attached| attached.vram_bytes)
    }

    pub fn active_bytes(&self) -> u64 {
        bytes(self.active.iter().map(|(_, held)| held), |attached| attached.bytes)
    }

    fn all(&self) -> impl Iterator<Item = &Held> {
        self.held.iter().chain(self.active.iter().map(|(_, held)| held))
    }
}

/// Copies of one adapter share their weights.
fn bytes<'a>(held: impl Iterator<Item = &'a Held>, part: fn(&Attached) -> u64) -> u64 {
    held.map(|held| (held.fingerprint, part(&held.attached)))
        .collect::<std::collections::BTreeMap<_, _>>()
        .values()
        .sum()
}
