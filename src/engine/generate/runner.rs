//! Feeds a sequence's tokens to a model, through its KV cache.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::slice::ChunksExact;

use crate::engine::backend::{Batch, Row};
use crate::engine::job::Cancel;
use crate::engine::kv::{PAGE_TOKENS, PageTable, Prefix, Sequence};
use crate::engine::model::Model;
use crate::engine::protocol::CacheUsage;
use crate::error::Result;

/// The most logits that one pass returns.
const MAX_LOGITS: usize = 4 << 20;

/// Which of the tokens in a pass get logits.
#[derive(Clone, Copy, PartialEq)]
pub enum Logits {
    None,
    Last,
    All,
}

pub struct Runner {
    model: Box<dyn Model>,
    table: PageTable,
    page_bytes: usize,
    vocab: usize,
    rows: Vec<Row>,
    /// `[rows that ask, vocab]`
    logits: Vec<f32>,
}

impl Runner {
    pub fn new(model: Box<dyn Model>, vocab: usize, pages: usize, page_bytes: usize) -> Self {
        let (rows, logits) = (Vec::with_capacity(model.max_rows()), vec![0.0; MAX_LOGITS.max(vocab)]);
        Self { model, table: PageTable::new(pages), page_bytes, vocab, rows, logits }
    }

    pub fn vocab(&self) -> usize {
        self.vocab
    }

    /// Runs `work` on a sequence that starts with as much of `cached` as the cache holds. What it computes is
    /// kept for later sequences if `keep` is set, and its pages come back however it ends.
    pub fn with_sequence<T>(
        &mut self,
        cached: &[u32],
        keep: bool,
        work: impl FnOnce(&mut Self, &mut Sequence) -> Result<T>,
    ) -> Result<T> {
        // The table belongs to one loaded model, so all that shapes its values is the same throughout.
        let (mut sequence, copy) = self.table.open(Prefix::default(), cached);
        let mut whole = false;
        let result = catch_unwind(AssertUnwindSafe(|| {
            copy.map(|copy| self.model.copy_page(copy)).transpose()?;
            whole = true;
            work(self, &mut sequence)
        }));
        if keep && whole {
            self.table.close(sequence)
        } else {
            self.table.discard(sequence)
        }
        result.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// `tokens` in the fewest passes, of about equal size.
    pub fn passes<'a>(&self, tokens: &'a [u32], logits: Logits) -> std::slice::Chunks<'a, u32> {
        let most =
            self.model.max_rows().min(if logits == Logits::All { self.logits.len() / self.vocab } else { usize::MAX });
        let even = tokens.len().div_ceil(tokens.len().div_ceil(most).max(1));
        tokens.chunks(even.next_multiple_of(4).clamp(1, most))
    }

    /// One forward pass, which appends `tokens` to the sequence unless it fails or is cancelled.
    pub fn pass(
        &mut self,
        sequence: &mut Sequence,
        tokens: &[u32],
        logits: Logits,
        cancel: &Cancel,
    ) -> Result<ChunksExact<'_, f32>> {
        self.table.reserve(sequence, tokens.len())?;
        let (start, asking) = (sequence.tokens().len(), [0, 1, tokens.len()][logits as usize]);
        let row =
            |(i, &token)| Row { token, position: start + i, sequence: 0, wants_logits: i + asking >= tokens.len() };
        self.rows.clear();
        self.rows.extend(tokens.iter().enumerate().map(row));
        let out = &mut self.logits[..asking * self.vocab];
        self.model.forward(&Batch { rows: &self.rows, sequences: &[sequence.pages()], cancel }, out)?;
        sequence.commit(tokens);
        Ok(out.chunks_exact(self.vocab))
    }

    /// Appends `tokens`, leaves the last one's logits in [`Runner::logits`], and tells `passed` of each pass.
    pub fn extend(
        &mut self,
        sequence: &mut Sequence,
        tokens: &[u32],
        cancel: &Cancel,
        mut passed: impl FnMut(&Self, &Sequence, usize) -> Result<()>,
    ) -> Result<()> {
        let mut passes = self.passes(tokens, Logits::Last).peekable();
        while let Some(part) = passes.next() {
            let logits = if passes.peek().is_some() { Logits::None } else { Logits::Last };
            self.pass(sequence, part, logits, cancel).map(drop)?;
            passed(self, sequence, part.len())?;
        }
        Ok(())
    }

    pub fn logits(&mut self) -> &mut [f32] {
        &mut self.logits[..self.vocab]
    }

    /// With `sequence` as the active one.
    pub fn usage(&self, sequence: Option<&Sequence>) -> CacheUsage {
        let active_tokens = sequence.map_or(0, |sequence| sequence.tokens().len());
        CacheUsage {
            active_tokens,
            held_tokens: active_tokens + self.table.idle_tokens(),
            budget_tokens: self.table.capacity() * PAGE_TOKENS,
            committed_bytes: (self.table.committed() * self.page_bytes) as u64,
        }
    }
}
