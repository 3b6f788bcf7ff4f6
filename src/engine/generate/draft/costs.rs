//! What a pass of several rows costs on this machine, and from that the length of draft that pays best.
//!
//! Costs are in passes of one row. Unlike times, they change little with the depth and the machine's load.

use std::time::Duration;

use super::MOST_DRAFTED;
use super::mean::Mean;

/// A draft, and the tokens of the last one that a recurrent model reads again.
const MOST_ROWS: usize = 2 * (MOST_DRAFTED + 1);
/// What another row is taken to cost, until one has been timed.
const GUESSED_ROW: f32 = 0.13;
/// Kernels work in tiles, so a length can cost much less than the others suggest. Its rows count for this share until it
/// has been tried, or it never would be.
const HOPE: f32 = 0.6;
/// What each pass leaves of a measurement. So a length that once seemed slow is tried again in the end.
const FADE: f32 = 0.998;
/// A smaller gain is within the error of the estimates.
const WORTHWHILE: f32 = 1.05;

#[derive(Default)]
pub struct Costs {
    /// The latest passes of one row, the oldest first.
    singles: Vec<Duration>,
    /// By the number of rows, less one.
    passes: [Mean; MOST_ROWS],
    /// Of each row after the first, over all lengths.
    row: Mean,
    /// Stands for every measurement, so that the same drafts are made on any machine.
    #[cfg(test)]
    pub is_frozen: bool,
}

/// The pass that a draft would join.
#[derive(Clone, Copy)]
pub struct Pass {
    /// The rows that it has anyway.
    pub rows: usize,
    /// The longest draft that it has room for.
    pub room: usize,
    /// After a miss, all its rows that were right are read again.
    pub rereads: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plan {
    pub tokens: usize,
    /// The speed that is expected, over that without a draft.
    pub gain: f32,
}

impl Costs {
    /// Another answer may have another depth and other specialists.
    pub fn start_answer(&mut self) {
        self.singles.clear();
    }

    /// `None` until a pass of one row has been timed.
    pub fn in_passes(&self, time: Duration) -> Option<f32> {
        let below = |single: &Duration| self.singles.iter().filter(|other| *other < single).count();
        let median = self.singles.iter().filter(|single| below(single) <= (self.singles.len() - 1) / 2).max()?;
        #[cfg(test)]
        let time = if self.is_frozen { *median / 12 } else { time };
        Some(time.div_duration_f32(Duration::from_nanos(1).max(*median)))
    }

    pub fn record(&mut self, rows: usize, time: Duration) {
        self.passes.iter_mut().chain([&mut self.row]).for_each(|mean| mean.fade(FADE));
        if rows == 1 {
            self.singles.drain(..self.singles.len().saturating_sub(4));
            return self.singles.push(time);
        }
        #[cfg(test)]
        if self.is_frozen {
            return;
        }
        if let Some(cost) = self.in_passes(time).filter(|_| rows <= MOST_ROWS) {
            // A pass that the system interrupted must not put an end to drafting.
            let (cost, more) = (cost.min(2.0 * self.of(rows)), (rows - 1) as f32);
            self.passes[rows - 1].add(cost, 1.0);
            self.row.add((cost - 1.0) / more, more);
        }
    }

    pub fn of(&self, rows: usize) -> f32 {
        let more = (rows - 1) as f32;
        let hoped = 1.0 + HOPE * more * self.row.or(GUESSED_ROW, 4.0);
        self.passes.get(rows - 1).map_or(hoped, |mean| mean.or(hoped, 0.3)).max(1.0 + more / 100.0)
    }

    /// `pass`, with no room for a draft whose cost could not be measured.
    pub fn fitted(&self, pass: Pass) -> Pass {
        let most = if self.singles.is_empty() { 0 } else { MOST_ROWS.saturating_sub(pass.rows) };
        Pass { room: pass.room.min(most), ..pass }
    }

    /// `chances` are those of each token being right if all before it are, and making one costs `each`.
    pub fn plan(&self, pass: Pass, chances: impl Iterator<Item = f32>, each: f32) -> Plan {
        let mut best = Plan { tokens: 0, gain: WORTHWHILE };
        let (mut all_right, mut expected) = (1.0, 1.0);
        for (tokens, chance) in (1..=self.fitted(pass).room).zip(chances) {
            all_right *= chance;
            expected += all_right;
            let rows = (self.of(pass.rows + tokens) - self.of(pass.rows)).max(0.0);
            let again = if pass.rereads { (1.0 - all_right) * (self.of(pass.rows + tokens) - 1.0) } else { 0.0 };
            let gain = expected / (1.0 + rows + again + each * tokens as f32);
            if gain > best.gain {
                best = Plan { tokens, gain };
            }
        }
        best
    }
}

#[cfg(test)]
mod tests {
    use std::iter::repeat;

    use super::*;

    const PASS: Pass = Pass { rows: 1, room: MOST_DRAFTED, rereads: false };

    /// The length that it settles on, where a pass takes `ms` by its rows and each token is right by `chance`.
    fn settled(costs: &mut Costs, chance: f32, ms: impl Fn(usize) -> u64) -> usize {
        let step = |_| {
            let tokens = costs.plan(PASS, repeat(chance), 0.0).tokens;
            costs.record(1 + tokens, Duration::from_millis(ms(1 + tokens)));
            tokens
        };
        let mut lengths: Vec<_> = (0..60).map(step).skip(30).collect();
        lengths.sort_unstable();
        lengths[lengths.len() / 2]
    }

    #[test]
    fn drafts_are_as_long_as_pays_on_the_machine() {
        let length = |chance, row_ms: u64| settled(&mut Costs::default(), chance, |n| 100 + row_ms * (n as u64 - 1));
        assert_eq!([length(0.95, 2), length(0.95, 100), length(0.02, 2), length(0.3, 40)], [MOST_DRAFTED, 0, 0, 0]);
        assert!((2..=4).contains(&length(0.7, 20)));
        let tiles_of_four = |rows: usize| 100 * rows.div_ceil(4) as u64;
        assert_eq!(settled(&mut Costs::default(), 0.8, tiles_of_four), 3);
    }

    #[test]
    fn one_slow_pass_does_not_stop_drafts_and_a_slow_spell_is_forgotten() {
        let (mut costs, fast) = (Costs::default(), |rows| 98 + 2 * rows as u64);
        costs.record(1, Duration::from_millis(100));
        costs.record(2, Duration::from_secs(60));
        assert!(settled(&mut costs, 0.95, fast) > 8);

        let mut costs = Costs::default();
        assert_eq!(settled(&mut costs, 0.9, |rows| 100 * rows as u64), 0);
        assert!((0..30).map(|_| settled(&mut costs, 0.9, fast)).last() > Some(4));
    }

    #[test]
    fn making_a_draft_and_reading_it_again_count_against_it() {
        let mut costs = Costs::default();
        assert_eq!(costs.plan(PASS, repeat(0.9), 0.0).tokens, 0, "nothing has been timed");
        costs.record(1, Duration::from_millis(10));
        let tokens = |pass, each| costs.plan(pass, repeat(0.8), each).tokens;
        assert!(tokens(Pass { rereads: true, ..PASS }, 0.0) < tokens(PASS, 0.0));
        assert_eq!([tokens(PASS, 0.8), tokens(Pass { room: 2, ..PASS }, 0.0)], [0, 2]);
    }
}
