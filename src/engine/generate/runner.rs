//! Feeds a sequence's tokens to a model, through its KV cache.

use std::cell::Cell;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::slice::ChunksExact;
use std::time::Instant;

use super::draft::Costs;
use crate::engine::backend::{Batch, Draw, PageLayout, Row, page_bytes};
use crate::engine::budget::Budget;
use crate::engine::format::Arena;
use crate::engine::job::{Cancel, Job};
use crate::engine::kv::{Checkpoints, PageTable, Prefix, Sequence, in_passes};
use crate::engine::model::patch::{Applied, Change};
use crate::engine::model::{Attached, Model, Spec};
use crate::engine::protocol::KvType;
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

/// What becomes of the tokens that a sequence computes.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    Nothing,
    All,
    /// Only as far as the next sequence agrees with them. Every key that is typed makes a new guess at the prompt,
    /// and keeping each would fill the cache.
    AsGuess,
}

/// As in a [`Batch`].
struct Manner {
    timed: bool,
    selects: bool,
}

pub struct Runner {
    pub(super) model: Box<dyn Model>,
    pub(super) spec: Spec,
    pub(super) table: PageTable,
    pub(super) checkpoints: Checkpoints,
    pub(super) stack: Vec<Applied<Attached>>,
    /// Names the active adapters. All else that shapes keys and values, but for the rope, is the same for the whole table.
    partition: Prefix,
    pub(super) long_rope: bool,
    /// What the user calls each partition that has pages.
    pub(super) labels: HashMap<Prefix, String>,
    pub(super) guess: Option<Sequence>,
    pub(super) kv: KvType,
    pub(super) page_bytes: usize,
    pub page_vram_bytes: usize,
    pub(super) state_bytes: usize,
    pub(super) state_vram_bytes: usize,
    /// The longest sequence so far.
    pub most_tokens: usize,
    /// Of the latest sequence that was kept.
    pub(super) latest_tokens: usize,
    vocab: usize,
    rows: Vec<Row>,
    /// `[rows that ask, vocab]` of `f32`
    pub(super) logits: Arena,
    pub(super) passes: u64,
    pub costs: Costs,
    pub(super) prompt_tokens: u64,
    pub(super) cached_tokens: u64,
    /// The table's version, `prompt_tokens` and whether a pass had run, when the pages were last reported.
    pub(super) reported: Cell<Option<(u64, u64, bool)>>,
}

/// Keys that were turned by the long rope are of no use under the short one, nor the other way round.
fn with_rope(partition: Prefix, long_rope: bool) -> Prefix {
    Prefix(partition.0 ^ u128::from(long_rope))
}

impl Runner {
    pub fn new(model: Box<dyn Model>, spec: &Spec, budget: &Budget, gpu_layers: usize) -> Result<Self> {
        let (vocab, layers) = (spec.vocab, spec.layers.len());
        Ok(Self {
            rows: Vec::with_capacity(model.max_rows()),
            logits: Arena::new(MAX_LOGITS.max(vocab) * size_of::<f32>())?,
            model,
            spec: spec.clone(),
            table: PageTable::new(budget.pages),
            checkpoints: Checkpoints::new(budget.states),
            stack: Vec::new(),
            partition: Prefix::default(),
            long_rope: false,
            labels: HashMap::new(),
            guess: None,
            kv: budget.paging.kv,
            page_bytes: page_bytes(spec, budget.paging.kv),
            page_vram_bytes: PageLayout::new(spec, layers - gpu_layers..layers, budget.paging.kv).bytes(),
            state_bytes: spec.state_bytes(0..layers),
            state_vram_bytes: spec.state_bytes(layers - gpu_layers..layers),
            most_tokens: 0,
            latest_tokens: 0,
            vocab,
            passes: 0,
            costs: Costs::default(),
            prompt_tokens: 0,
            cached_tokens: 0,
            reported: Cell::default(),
        })
    }

    /// That of the next sequence.
    pub(super) fn partition(&self) -> Prefix {
        with_rope(self.partition, self.long_rope)
    }

    /// About how many of `tokens` the next sequence would start with.
    pub(super) fn reach(&self, tokens: &[u32]) -> usize {
        self.checkpoints.reach(&self.table, self.guess.as_ref(), self.partition(), tokens)
    }

    pub fn vocab(&self) -> usize {
        self.vocab
    }

    pub fn attach(&mut self, changes: &[Change], job: &Job) -> Result<Attached> {
        self.model.attach(changes, job)
    }

    /// `partition` must differ for any two stacks that can give different results.
    pub fn activate(&mut self, stack: Vec<Applied<Attached>>, partition: Prefix, label: String) -> Result<()> {
        self.model.activate(&stack)?;
        self.stack = stack;
        self.labels.retain(|&known, _| self.table.states().any(|(_, owner)| owner == known));
        self.labels.extend([false, true].map(|long_rope| (with_rope(partition, long_rope), label.clone())));
        if std::mem::replace(&mut self.partition, partition) != partition {
            self.guess.take().into_iter().for_each(|guess| self.table.close(guess));
        }
        Ok(())
    }

    /// Chooses the rope for a sequence of `tokens`, and returns how many more it holds for. Past that, the whole
    /// sequence must be computed again.
    pub fn fit_rope(&mut self, tokens: usize) -> usize {
        let room = self.spec.long_after().unwrap_or(usize::MAX).checked_sub(tokens);
        if std::mem::replace(&mut self.long_rope, room.is_none()) != room.is_none() {
            self.guess.take().into_iter().for_each(|guess| self.table.close(guess));
        }
        room.unwrap_or(usize::MAX)
    }

    pub fn clear_cache(&mut self) -> Result<()> {
        (self.table, self.guess) = (PageTable::new(self.table.capacity()), None);
        self.checkpoints = Checkpoints::new(self.checkpoints.capacity());
        (self.prompt_tokens, self.cached_tokens, self.latest_tokens) = (0, 0, 0);
        self.model.clear_pages()
    }

    /// Runs `work` on a sequence that starts with as much of `cached` as the cache holds. Its pages come back
    /// however it ends.
    pub fn with_sequence<T>(
        &mut self,
        cached: &[u32],
        keep: Keep,
        work: impl FnOnce(&mut Self, &mut Sequence) -> Result<T>,
    ) -> Result<T> {
        let partition = self.partition();
        let (mut sequence, copy) = self.checkpoints.open(&mut self.table, self.guess.take(), partition, cached);
        let mut whole = false;
        let result = catch_unwind(AssertUnwindSafe(|| {
            copy.map(|copy| self.model.copy_page(copy)).transpose()?;
            whole = true;
            work(self, &mut sequence)
        }));
        self.most_tokens = self.most_tokens.max(cached.len()).max(sequence.tokens().len());
        if keep == Keep::All {
            self.latest_tokens = sequence.tokens().len();
            // The work is done, and a checkpoint that cannot be made only costs time later.
            let _ = self.checkpoint(&sequence);
            self.checkpoints.keep_latest(&sequence);
        }
        self.checkpoints.leave(&sequence);
        match keep {
            Keep::All if whole => self.table.close(sequence),
            Keep::AsGuess if whole => self.guess = Some(sequence),
            _ => self.table.discard(sequence),
        }
        result.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// The most rows that can ask for logits in one pass.
    pub fn most_logits(&self) -> usize {
        self.model.max_rows().min((MAX_LOGITS / self.vocab).max(1))
    }

    /// `tokens` in the fewest passes, of about equal size.
    pub fn passes<'a>(&self, tokens: &'a [u32], logits: Logits) -> impl Iterator<Item = &'a [u32]> + use<'a> {
        let most = if logits == Logits::All { self.most_logits() } else { self.model.max_rows() };
        let even = tokens.len().div_ceil(tokens.len().div_ceil(most).max(1));
        in_passes(tokens, even.next_multiple_of(4).clamp(1, most))
    }

    /// One forward pass, which appends `tokens` to the sequence unless it fails or is cancelled.
    pub fn pass(
        &mut self,
        sequence: &mut Sequence,
        tokens: &[u32],
        logits: Logits,
        cancel: &Cancel,
    ) -> Result<ChunksExact<'_, f32>> {
        // Every row gets logits when a text is scored, which must be as if the model had written it.
        let manner = Manner { timed: false, selects: logits == Logits::All };
        self.forward(sequence, [tokens, &[]], [0, 1, tokens.len()][logits as usize], cancel, manner)
    }

    /// Appends `tokens`, and returns what the head would be given for each (`[tokens, width]`).
    pub fn final_states(&mut self, sequence: &mut Sequence, tokens: &[u32], cancel: &Cancel) -> Result<Vec<f32>> {
        let start = sequence.tokens().len();
        self.table.reserve(sequence, tokens.len())?;
        self.checkpoints.start_passes(sequence, |copy| self.model.copy_state(copy))?;
        let row = |(position, &token)| Row { token, position, sequence: 0, wants_logits: true, together: 0 };
        let (rows, sequences) = (&(start..).zip(tokens).map(row).collect::<Vec<_>>(), &[sequence.pages()]);
        let batch =
            Batch { rows, sequences, cancel, draw: None, timed: false, long_rope: self.long_rope, selects: false };
        self.passes += 1;
        self.model.forward(&batch, &mut [])?;
        let states = self.model.final_states(&batch)?;
        sequence.commit(tokens);
        self.checkpoints.end_passes(start + tokens.len());
        Ok(states)
    }

    /// Appends `tokens` and not the `draft` after them. The last `asking` rows get logits.
    fn forward(
        &mut self,
        sequence: &mut Sequence,
        [tokens, draft]: [&[u32]; 2],
        asking: usize,
        cancel: &Cancel,
        Manner { timed, selects }: Manner,
    ) -> Result<ChunksExact<'_, f32>> {
        let (start, rows) = (sequence.tokens().len(), tokens.len() + draft.len());
        self.table.reserve(sequence, rows)?;
        self.checkpoints.start_passes(sequence, |copy| self.model.copy_state(copy))?;
        let row = |(i, &token)| Row {
            token,
            position: start + i,
            sequence: 0,
            wants_logits: i + asking >= rows,
            together: 0,
        };
        self.rows.clear();
        self.rows.extend(tokens.iter().chain(draft).enumerate().map(row));
        let out = &mut bytemuck::cast_slice_mut(&mut self.logits)[..asking * self.vocab];
        self.passes += 1;
        self.model.forward(
            &Batch {
                rows: &self.rows,
                sequences: &[sequence.pages()],
                cancel,
                draw: None,
                timed,
                long_rope: self.long_rope,
                selects,
            },
            out,
        )?;
        sequence.commit(tokens);
        self.checkpoints.end_passes(start + rows);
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

    /// Appends `tokens`, and leaves in [`Runner::logits`] the last one's and those of each token of `draft`. The caller
    /// commits the tokens of the draft that were right, so no later sequence learns of the others' keys and values.
    pub fn step(&mut self, sequence: &mut Sequence, tokens: &[u32], draft: &[u32], job: &Job) -> Result<()> {
        let started = Instant::now();
        if !draft.is_empty() {
            self.checkpoint(sequence)?;
        }
        let manner = Manner { timed: job.times_layers(), selects: true };
        self.forward(sequence, [tokens, draft], 1 + draft.len(), &job.cancel, manner).map(drop)?;
        self.costs.record(tokens.len() + draft.len(), started.elapsed());
        Ok(())
    }

    /// Runs a step for each of `draws` on the device, starting from `token`, and returns the tokens that it drew. The
    /// caller commits the input of each step that it keeps.
    pub fn queue(&mut self, sequence: &mut Sequence, token: u32, draws: &[Draw], job: &Job) -> Result<Vec<(u32, f32)>> {
        self.table.reserve(sequence, draws.len())?;
        self.checkpoints.start_passes(sequence, |copy| self.model.copy_state(copy))?;
        let (sequences, timed) = (&[sequence.pages()], draws.len() == 1 && job.times_layers());
        for (position, &draw) in (sequence.tokens().len()..).zip(draws) {
            let rows = &[Row { token, position, sequence: 0, wants_logits: true, together: 0 }];
            self.passes += 1;
            self.model.forward(
                &Batch {
                    rows,
                    sequences,
                    cancel: &job.cancel,
                    draw: Some(draw),
                    timed,
                    long_rope: self.long_rope,
                    selects: true,
                },
                &mut [],
            )?;
        }
        let drawn = self.model.ring().map_or(Ok(Vec::new()), |ring| ring.read(draws.len()))?;
        self.checkpoints.end_passes(sequence.tokens().len() + draws.len());
        Ok(drawn)
    }

    /// Of one of the latest pass's rows that asked.
    pub fn logits(&mut self, row: usize) -> &mut [f32] {
        &mut bytemuck::cast_slice_mut(&mut self.logits)[row * self.vocab..][..self.vocab]
    }
}
