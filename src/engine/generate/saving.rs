//! Writes a conversation's pages to disk, and takes them up again. Whatever goes wrong with that only costs time.

use std::io;
use std::path::PathBuf;

use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::{Keep, Loaded, Runner};
use crate::engine::job::Job;
use crate::engine::kv::{Disk, Held, PAGE_TOKENS, Prefix, STATES, Sequence};
use crate::engine::protocol::{ModelInfo, Prompt, Saved};
use crate::error::Result;

/// The next prompt may part from this one within so many tokens of the answer, where the template's closing is.
const CLOSING_TOKENS: usize = 12;

pub fn saved(prompt: &Prompt) -> Option<&Saved> {
    if let Prompt::Chat(chat) = prompt { chat.memory.saved.as_ref() } else { None }
}

impl Loaded {
    /// There is a file for each model and stack by name, so one that is retrained takes the place of the old.
    fn disk(&self, saved: &Saved, creates: bool) -> io::Result<Option<(Disk, PathBuf)>> {
        let (ModelInfo { name, format, kv, attending, backend, .. }, runner) = (&self.info, &self.runner);
        let (Some(files), partition) = (self.files, runner.partition()) else { return Ok(None) };
        let stack = runner.labels.get(&partition).map_or("", String::as_str);
        let path = saved.file(xxh3_64(format!("{name}\n{stack}").as_bytes()), "pages")?;
        let tower = self.eyes.as_ref().map(|eyes| eyes.quantises);
        let all = format!(
            "{} {files} {format} {kv:?} {attending:?} {backend} {partition:?} {tower:?}",
            env!("CARGO_PKG_VERSION")
        );
        let disk =
            Disk::open(&path, creates, Prefix(xxh3_128(all.as_bytes())), [runner.page_bytes, runner.state_bytes])?;
        Ok(disk.map(|disk| (disk, path)))
    }

    /// Puts into the cache what the disk has of `tokens`, if that is more.
    pub(super) fn restore(&mut self, saved: Option<&Saved>, tokens: &[u32], job: &Job) -> Result<()> {
        let Some(saved) = saved else { return Ok(()) };
        let in_memory = self.runner.reach(tokens);
        let worth_it = |len: usize| len >= in_memory + PAGE_TOKENS;
        let Some(Ok(Some((mut disk, _)))) = worth_it(tokens.len()).then(|| self.disk(saved, false)) else {
            return Ok(());
        };
        let mut held = &tokens[..disk.held(tokens)];
        let mut state = None;
        if self.runner.is_recurrent() {
            let (len, slot) = (0..STATES).filter_map(|slot| Some((disk.state_len(slot, held)?, slot))).max().unzip();
            (held, state) = (&held[..len.unwrap_or(0)], slot);
        }
        if !worth_it(held.len()) {
            return Ok(());
        }
        disk.touch();
        self.runner
            .with_sequence(held, Keep::All, |runner, sequence| runner.take_up(sequence, &mut disk, held, state, job))
    }

    /// `tokens` are in the cache, and end with the answer that starts at `answer_at`. Only full pages are written, since
    /// the rest of a page may hold another conversation.
    pub(super) fn save(&mut self, saved: Option<&Saved>, tokens: &[u32], answer_at: usize, job: &Job) {
        let Some(saved) = saved.filter(|_| tokens.len() >= PAGE_TOKENS && !job.cancel.is_set()) else { return };
        let written = self.disk(saved, true).and_then(|disk| {
            let (Some((mut disk, path)), runner) = (disk, &mut self.runner) else { return Ok(()) };
            let (pages, partition) = (runner.table.pages_of(runner.partition(), tokens), runner.partition());
            let count = disk.pages_within(saved.make_room(&path, disk.page_at(pages.len()))?);
            if count == 0 {
                drop(disk);
                return std::fs::remove_file(path);
            }
            let tokens = &tokens[..count * PAGE_TOKENS];
            let export = |index: usize, out: &mut _| {
                job.cancel.check().and_then(|()| runner.model.export(Held::Page(pages[index]), out))
            };
            disk.write_pages(tokens, export)?;
            for (slot, most) in
                [answer_at.saturating_sub(CLOSING_TOKENS).min(tokens.len()), tokens.len()].into_iter().enumerate()
            {
                if let Some((len, id)) = runner.checkpoints.latest(partition, &tokens[..most]) {
                    disk.write_state(slot, &tokens[..len], |out: &mut _| runner.model.export(Held::State(id), out))?;
                }
            }
            Ok(())
        });
        if let Err(cause) = written
            && !job.cancel.is_set()
            && !std::mem::replace(&mut self.has_failed_to_save, true)
        {
            let folder = saved.cache_dir.display();
            job.notice(format!("The KV cache was not saved in {folder}: {cause}. The conversation will be read again when it is reopened."));
        }
    }
}

impl Runner {
    /// Extends `sequence` to `tokens`, or as far as the pages are whole.
    fn take_up(
        &mut self,
        sequence: &mut Sequence,
        disk: &mut Disk,
        tokens: &[u32],
        state: Option<usize>,
        job: &Job,
    ) -> Result<()> {
        while sequence.tokens().len() < tokens.len() {
            job.cancel.check()?;
            let (start, index) = (sequence.tokens().len(), sequence.tokens().len() / PAGE_TOKENS);
            let Some(mut bytes) = disk.page(index) else { return Ok(()) };
            let new = &tokens[start..tokens.len().min((index + 1) * PAGE_TOKENS)];
            self.table.reserve(sequence, new.len())?;
            self.model.import(Held::Page(sequence.pages()[index]), &mut bytes)?;
            sequence.commit(new);
        }
        let Some(mut bytes) = state.and_then(|slot| disk.state(slot)) else { return Ok(()) };
        self.checkpoints.adopt(sequence, |id| self.model.import(Held::State(id), &mut bytes))
    }
}
