//! Which tokens each recurrent state has read. Bookkeeping only: a back end stores the states.
//!
//! A pass changes the running state in place, and nothing takes a token back out of it. So a sequence can start only
//! where a copy was made, a *checkpoint*, and reads again from there. A state is as large as a thousand tokens'
//! pages, so there are few. Like a page, each is named by a hash of its partition and all its tokens.

use super::{PAGE_TOKENS, PageCopy, PageTable, Prefix, Sequence, common};
use crate::error::{Result, bail};

pub type StateId = usize;

/// The state that passes change.
const RUNNING: StateId = 0;
/// A checkpoint is at first a passing one, of which only the latest few are kept. So neither typing nor a long
/// answer pushes out those that were made to last.
const MOST_PASSING: usize = 2;
/// The running state, the passing checkpoints, and one that lasts.
pub const LEAST_STATES: usize = 2 + MOST_PASSING;
/// About the most that is lost with a cancelled pass, or with steps that a GPU ran past a stop.
const PASSING_TOKENS: usize = 128;
/// The next prompt parts from this one within so many tokens of its end, where the last word and the template's
/// closing are.
const TAIL_TOKENS: usize = 16;

/// A state that the back end must copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StateCopy {
    pub from: StateId,
    pub to: StateId,
}

/// A length at which the reading of a prompt pauses for a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stop {
    pub at: usize,
    pub lasts: bool,
}

#[derive(Clone, Copy, Default)]
struct State {
    /// How many tokens it has read, and their name. `None` while it is being written.
    read: Option<(usize, Prefix)>,
    lasts: bool,
    /// Passes change it, for a sequence that runs beside others.
    is_lent: bool,
    last_used: u64,
}

pub struct Checkpoints {
    /// With the running state. 0 for a model that has none, and can start anywhere.
    capacity: usize,
    /// Those that take up memory.
    states: Vec<State>,
    /// How many of the open sequence's tokens the running state has read, if it is known to be whole.
    running: Option<usize>,
    /// Where the open sequence started, or last had a checkpoint.
    saved_at: usize,
    /// Those of the open sequence's prompt that are still to come, the next one last.
    stops: Vec<Stop>,
    clock: u64,
}

impl Sequence {
    fn name(&self) -> (usize, Prefix) {
        (self.tokens.len(), self.partition.then(&self.tokens))
    }
}

impl Checkpoints {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, states: Vec::with_capacity(capacity), running: None, saved_at: 0, stops: Vec::new(), clock: 0 }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// States that take up memory.
    pub fn committed(&self) -> usize {
        self.states.len()
    }

    /// Starts a sequence with as much of `prompt` as there are both pages and a state for. That is `guess`, unless
    /// the rest of the cache has more. Only one sequence can run at a time; end it with [`Checkpoints::leave`].
    pub fn open(
        &mut self,
        table: &mut PageTable,
        guess: Option<Sequence>,
        partition: Prefix,
        prompt: &[u32],
    ) -> (Sequence, Option<PageCopy>) {
        if let Some(mut guess) = guess {
            let agreed = common(&guess.tokens, prompt);
            if agreed >= guess.shared_tokens.max(table.held(partition, prompt)) {
                let start = self.plan(partition, prompt, agreed);
                if start >= guess.shared_tokens {
                    guess.rewind(start);
                    return (guess, None);
                }
            }
            // It may have taken over the page in which an answer ended, whose checkpoint is of no use without it.
            let lasting = self.deepest(partition, &guess.tokens, |id| self.states[id].lasts).map_or(0, |(len, _)| len);
            guess.rewind(agreed.max(guess.shared_tokens).max(lasting));
            table.close(guess);
        }
        let start = self.plan(partition, prompt, table.held(partition, prompt));
        table.open(partition, &prompt[..start])
    }

    /// About how many of `tokens` a sequence would start with.
    pub fn reach(&self, table: &PageTable, guess: Option<&Sequence>, partition: Prefix, tokens: &[u32]) -> usize {
        let held = table.held(partition, tokens).max(guess.map_or(0, |guess| common(&guess.tokens, tokens)));
        if self.capacity == 0 { held } else { self.latest(partition, &tokens[..held]).map_or(0, |(len, _)| len) }
    }

    /// The state that has read the most of `tokens`, and how many that is.
    pub fn latest(&self, partition: Prefix, tokens: &[u32]) -> Option<(usize, StateId)> {
        self.deepest(partition, tokens, |_| true)
    }

    /// Makes a lasting checkpoint for `sequence`, which `fill` writes.
    pub fn adopt(&mut self, sequence: &Sequence, fill: impl FnOnce(StateId) -> Result<()>) -> Result<()> {
        self.states.resize(self.states.len().max(1), State::default());
        let id = self.vacate();
        fill(id).map(|()| self.give_back(id, Some(sequence)))
    }

    /// Chooses the stops in `prompt`, of which `held` tokens have pages, and returns where it can start.
    fn plan(&mut self, partition: Prefix, prompt: &[u32], held: usize) -> usize {
        if self.capacity == 0 {
            return held;
        }
        let start = self.deepest(partition, &prompt[..held], |_| true).map_or(0, |(len, _)| len);
        // Rounded, so that most keys that are typed leave it where it is.
        let near_end = prompt.len().saturating_sub(TAIL_TOKENS) / 8 * 8;
        // Where one prompt has parted from the others, as after a system prompt, another will.
        let fork = Some(held.min(near_end) / PAGE_TOKENS * PAGE_TOKENS).filter(|&fork| fork >= start + 2 * PAGE_TOKENS);
        let quarters = (0..near_end).step_by((prompt.len() / 4).next_power_of_two().max(512));
        self.stops = quarters.chain(fork).map(|at| Stop { at, lasts: true }).collect();
        self.stops.push(Stop { at: near_end, lasts: false });
        self.stops.retain(|stop| stop.at > start);
        self.stops.sort_by_key(|stop| std::cmp::Reverse(stop.at));
        self.saved_at = start;
        start
    }

    /// Of the states that are `wanted`, the one that has read the most of `tokens`, and how many that is.
    fn deepest(&self, partition: Prefix, tokens: &[u32], wanted: impl Fn(StateId) -> bool) -> Option<(usize, StateId)> {
        let named = (0..self.states.len()).filter(|&id| wanted(id)).filter_map(|id| Some((self.states[id].read?, id)));
        let fits = |len: usize, name| tokens.get(..len).is_some_and(|read| partition.then(read) == name);
        named.filter(|&((len, name), _)| fits(len, name)).map(|((len, _), id)| (len, id)).max()
    }

    pub fn next_stop(&mut self) -> Option<Stop> {
        self.stops.pop()
    }

    /// Makes the running state that of `sequence`, after it was opened or rewound.
    pub fn restore(&mut self, sequence: &Sequence, copy: impl FnOnce(StateCopy) -> Result<()>) -> Result<()> {
        let len = sequence.tokens.len();
        if self.capacity == 0 || self.running == Some(len) {
            return Ok(());
        }
        self.states.resize(self.states.len().max(1), State::default());
        let was_there = self.states[RUNNING].read.take() == Some(sequence.name());
        let found = self.deepest(sequence.partition, &sequence.tokens, |_| true).filter(|&(read, _)| read == len);
        found.inspect(|&(_, id)| self.touch(id));
        self.running = None;
        match found {
            // A pass clears the state at the first position.
            _ if was_there || len == 0 => {}
            Some((_, from)) => copy(StateCopy { from, to: RUNNING })?,
            None => bail!("The recurrent state after {len} tokens was not kept."),
        }
        (self.running, self.saved_at) = (Some(len), self.saved_at.min(len));
        Ok(())
    }

    /// From here until [`Checkpoints::end_passes`], the running state is of no use.
    pub fn start_passes(&mut self, sequence: &Sequence, mut copy: impl FnMut(StateCopy) -> Result<()>) -> Result<()> {
        self.restore(sequence, &mut copy)?;
        if sequence.tokens.len() >= self.saved_at + PASSING_TOKENS {
            self.save(sequence, copy)?;
        }
        self.running = None;
        Ok(())
    }

    /// The running state has now read `len` tokens, whether or not the sequence keeps them all.
    pub fn end_passes(&mut self, len: usize) {
        self.running = Some(len);
    }

    /// Whether the running state has read `len` tokens of the open sequence, and nothing more.
    pub fn has_read(&self, len: usize) -> bool {
        self.running == Some(len)
    }

    /// Makes a passing checkpoint, if the running state is that of `sequence`.
    pub fn save(&mut self, sequence: &Sequence, copy: impl FnOnce(StateCopy) -> Result<()>) -> Result<()> {
        if self.capacity == 0 || self.running != Some(sequence.tokens.len()) || sequence.tokens.is_empty() {
            return Ok(());
        }
        let read = Some(sequence.name());
        let id = match self.states.iter().position(|state| state.read == read) {
            Some(twin) => twin,
            None => {
                let to = self.vacate();
                copy(StateCopy { from: RUNNING, to })?;
                self.states[to].read = read;
                to
            }
        };
        self.touch(id);
        self.saved_at = sequence.tokens.len();
        Ok(())
    }

    /// Makes the latest checkpoint of `sequence` last until it has gone unused the longest.
    pub fn keep_latest(&mut self, sequence: &Sequence) {
        if let Some((_, id)) = self.deepest(sequence.partition, &sequence.tokens, |id| id != RUNNING) {
            self.states[id].lasts = true;
            self.touch(id);
        }
    }

    /// The running state serves as a checkpoint until another sequence runs.
    pub fn leave(&mut self, sequence: &Sequence) {
        if let (Some(len), Some(state)) = (self.running.take(), self.states.get_mut(RUNNING)) {
            state.read = (len == sequence.tokens.len()).then(|| sequence.name());
        }
    }

    /// Whether one more state can be lent, with enough left for an ordinary sequence.
    pub fn can_lend(&self) -> bool {
        self.states.iter().filter(|state| state.is_lent).count() + LEAST_STATES < self.capacity
    }

    /// A copy of the running state, which is left alone until it is [given back](Checkpoints::give_back).
    pub fn lend(&mut self, copy: impl FnOnce(StateCopy) -> Result<()>) -> Result<StateId> {
        let to = self.vacate();
        copy(StateCopy { from: RUNNING, to })?;
        self.states[to].is_lent = true;
        Ok(to)
    }

    /// It becomes a lasting checkpoint of the sequence that it has `read`, if it is whole.
    pub fn give_back(&mut self, id: StateId, read: Option<&Sequence>) {
        self.states[id] = State { read: read.map(Sequence::name), lasts: read.is_some(), ..State::default() };
        self.touch(id);
    }

    fn touch(&mut self, id: StateId) {
        self.clock += 1;
        self.states[id].last_used = self.clock;
    }

    fn vacate(&mut self) -> StateId {
        let checkpoints = (RUNNING + 1..self.states.len()).filter(|&id| !self.states[id].is_lent);
        let passing = checkpoints.clone().filter(|&id| !self.states[id].lasts);
        let age = |&id: &StateId| self.states[id].last_used;
        let oldest = match passing.clone().count() {
            MOST_PASSING.. => passing.min_by_key(age),
            _ => checkpoints.min_by_key(age).filter(|_| self.states.len() == self.capacity),
        };
        let id = oldest.unwrap_or(self.states.len());
        self.states.resize(self.states.len().max(id + 1), State::default());
        self.states[id] = State::default();
        id
    }
}
