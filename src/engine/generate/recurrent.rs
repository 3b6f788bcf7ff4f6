//! Keeps a runner's recurrent state in step with its sequence. For a model without one, all of this does nothing.

use super::Runner;
use crate::engine::kv::Sequence;
use crate::error::Result;

impl Runner {
    /// Has `read` append what the sequence lacks of the `prompt` that it was opened for, with pauses for checkpoints.
    pub fn read_prompt(
        &mut self,
        sequence: &mut Sequence,
        prompt: &[u32],
        mut read: impl FnMut(&mut Self, &mut Sequence, &[u32]) -> Result<()>,
    ) -> Result<()> {
        while let Some(stop) = self.checkpoints.next_stop() {
            read(self, sequence, &prompt[sequence.tokens().len()..stop.at])?;
            self.checkpoint(sequence)?;
            if stop.lasts {
                self.checkpoints.keep_latest(sequence);
            }
        }
        read(self, sequence, &prompt[sequence.tokens().len()..])
    }

    pub(super) fn checkpoint(&mut self, sequence: &Sequence) -> Result<()> {
        self.checkpoints.save(sequence, |copy| self.model.copy_state(copy))
    }

    pub(super) fn is_recurrent(&self) -> bool {
        self.checkpoints.capacity() > 0
    }

    /// Undoes the rows after the first `len`. A state that has read any goes back to its checkpoint at `saved` tokens,
    /// and the sequence with it.
    pub(super) fn take_back(&mut self, sequence: &mut Sequence, len: usize, saved: usize) -> Result<()> {
        let is_exact = !self.is_recurrent() || self.checkpoints.has_read(len);
        self.rewind(sequence, if is_exact { len } else { saved })
    }

    /// Goes back to `len` tokens, where a checkpoint must have been kept.
    pub(super) fn rewind(&mut self, sequence: &mut Sequence, len: usize) -> Result<()> {
        sequence.rewind(len);
        self.checkpoints.restore(sequence, |copy| self.model.copy_state(copy))
    }
}
