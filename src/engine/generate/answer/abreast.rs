//! An answer that takes its steps in a lane, beside other answers.

use super::{Answering, Room};
use crate::engine::generate::lanes::Lane;
use crate::engine::generate::steps::Extra;
use crate::engine::generate::{Loaded, Runner};
use crate::engine::protocol::StopReason;
use crate::error::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    /// Its lane may take so many more steps. Then the answer `is_whole`, or else needs the other rope or more room.
    Running {
        steps: usize,
        is_whole: bool,
    },
    /// It can only [go on](Answering::go_on) alone.
    Waiting,
    Stopped(StopReason),
}

impl Standing {
    fn after(self, stop: Option<StopReason>) -> Self {
        match (stop, self) {
            (Some(stop), _) => Self::Stopped(stop),
            (None, Self::Running { steps: 1, is_whole: true }) => Self::Stopped(StopReason::Length),
            (None, Self::Running { steps: steps @ 2.., is_whole }) => Self::Running { steps: steps - 1, is_whole },
            _ => Self::Waiting,
        }
    }
}

impl Answering<'_> {
    /// Reads the prompt into a new `lane`, under the model's active specialists, and samples the first token.
    pub fn join(&mut self, model: &mut Loaded, lane: &mut Option<Lane>) -> Result<Standing> {
        let (limit, under_one_rope) = match self.room(model)? {
            Some(Room { limit: limit @ 1.., under_one_rope }) => (limit, under_one_rope),
            _ => return Ok(Standing::Waiting),
        };
        if !model.runner.has_room_for_lane(self.tokens.len()) {
            return Ok(Standing::Waiting);
        }
        *lane = Some(model.runner.open_lane(&self.reusable(), |runner, sequence| self.prefill(runner, sequence))?);
        let is_whole = limit <= under_one_rope && self.request.max_tokens == Some(limit + self.stream.tokens);
        let standing = Standing::Running { steps: limit.min(under_one_rope), is_whole };
        Ok(standing.after(self.sample_first(&mut model.runner)?))
    }

    /// The token for its next pass. Its speed counts from now, so the passes of other models are left out.
    pub fn start_step(&mut self) -> u32 {
        self.steps.start();
        self.last_token()
    }

    /// Samples from its `row` of the pass.
    pub fn end_step(&mut self, runner: &mut Runner, lane: &Lane, row: usize, standing: Standing) -> Result<Standing> {
        let sampled = self.steps.sampling(|| self.sampler.sample(runner.logits(row), &self.tokens))?;
        let stop = self.accept(sampled);
        self.steps.sampled(1);
        self.steps.keep(runner.model.last_pass(), runner.kv_bytes(&lane.sequence), Extra::default(), self.job);
        Ok(standing.after(stop))
    }
}
