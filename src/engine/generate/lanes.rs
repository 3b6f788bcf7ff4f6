//! Sequences that stay open side by side, each under its own specialists, and take their steps in one pass.

use super::{Keep, Runner};
use crate::engine::backend::{Batch, Row};
use crate::engine::job::Job;
use crate::engine::kv::{PAGE_TOKENS, Sequence, StateId};
use crate::engine::model::Attached;
use crate::engine::model::patch::Applied;
use crate::error::{Error, Result};

/// Hand it back with [`Runner::close_lane`].
pub struct Lane {
    pub sequence: Sequence,
    stack: Vec<Applied<Attached>>,
    long_rope: bool,
    /// Its own recurrent state, if the model has any.
    state: Option<StateId>,
    /// A pass was cut short, so the state is of no use.
    is_torn: bool,
}

impl Lane {
    pub fn shares_a_pass_with(&self, other: &Self) -> bool {
        self.long_rope == other.long_rope && !self.stack.iter().chain(&other.stack).any(|one| one.patches.replaces)
    }
}

impl Runner {
    /// Whether the cache holds a prompt of `tokens` beside the lanes that are open.
    pub fn has_room_for_lane(&self, tokens: usize) -> bool {
        tokens + PAGE_TOKENS <= self.table.room() && (!self.is_recurrent() || self.checkpoints.can_lend())
    }

    /// As [`Runner::with_sequence`], but the sequence stays open, under the stack that is active now.
    pub fn open_lane(
        &mut self,
        cached: &[u32],
        read: impl FnOnce(&mut Self, &mut Sequence) -> Result<()>,
    ) -> Result<Lane> {
        let state = self.with_sequence(cached, Keep::AsGuess, |runner, sequence| {
            read(runner, sequence)?;
            runner.is_recurrent().then(|| runner.checkpoints.lend(|copy| runner.model.copy_state(copy))).transpose()
        })?;
        let sequence = self.guess.take().ok_or_else(|| Error::new("A sequence was closed too early."))?;
        Ok(Lane { sequence, stack: self.stack.clone(), long_rope: self.long_rope, state, is_torn: false })
    }

    /// Keeps what it computed.
    pub fn close_lane(&mut self, Lane { sequence, state, is_torn, .. }: Lane) {
        if let Some(id) = state {
            self.checkpoints.give_back(id, (!is_torn).then_some(&sequence));
        }
        self.most_tokens = self.most_tokens.max(sequence.tokens().len());
        self.latest_tokens = sequence.tokens().len();
        self.table.close(sequence);
    }

    /// Returns whether the cache had room for another token.
    pub fn widen_lane(&mut self, lane: &mut Lane) -> bool {
        self.table.reserve(&mut lane.sequence, 1).is_ok()
    }

    /// Appends to each lane its token, in one pass, and leaves a row of [`Runner::logits`] for each. The lanes must
    /// [share a pass](Lane::shares_a_pass_with) and have been widened. The model is left with their stacks, until
    /// one is activated again.
    pub fn step_lanes(&mut self, lanes: &mut [(&mut Lane, u32)], job: &Job) -> Result<()> {
        let (mut stack, mut rows, mut sequences) = (Vec::new(), Vec::new(), Vec::new());
        let (count, long_rope) = (lanes.len(), lanes.iter().any(|(lane, _)| lane.long_rope));
        lanes.iter_mut().for_each(|(lane, _)| lane.is_torn = true);
        for (row, (lane, token)) in lanes.iter().enumerate() {
            stack.extend(lane.stack.iter().map(|applied| Applied { row: Some(row), ..applied.clone() }));
            // A sequence's index is also that of its recurrent state.
            let sequence = lane.state.unwrap_or(row);
            sequences.resize(sequences.len().max(sequence + 1), &[][..]);
            sequences[sequence] = lane.sequence.pages();
            rows.push(Row {
                token: *token,
                position: lane.sequence.tokens().len(),
                sequence,
                wants_logits: true,
                together: 0,
            });
        }
        let (cancel, timed, vocab) = (&job.cancel, job.times_layers(), self.vocab());
        let batch = Batch { rows: &rows, sequences: &sequences, cancel, draw: None, timed, long_rope, selects: true };
        let out = &mut bytemuck::cast_slice_mut(&mut self.logits)[..count * vocab];
        self.passes += 1;
        self.model.activate(&stack)?;
        self.model.forward(&batch, out)?;
        for (lane, token) in lanes {
            lane.sequence.commit(&[*token]);
            lane.is_torn = false;
        }
        Ok(())
    }
}
