//! Searches a vocabulary's logits a block at a time, so that only a few of them ever meet scalar code.

use crate::engine::backend::Rule;
use crate::engine::backend::cpu::logits::{self, BLOCK, Weighing};

/// A token with its logit, and later its weight.
pub type Candidate = (u32, f32);

pub fn likelier_first(a: &Candidate, b: &Candidate) -> std::cmp::Ordering {
    b.1.total_cmp(&a.1).then(a.0.cmp(&b.0))
}

/// Of the logits that it was last [taken](Survey::take) of, which every other method must be given.
#[derive(Default)]
pub struct Survey {
    top: f32,
    /// `[blocks]` each: the largest logit, and the weight of the tokens that are still in the running
    peaks: Vec<f32>,
    sums: Vec<f32>,
}

impl Survey {
    /// Returns what to take off a logit to get a log-probability. It is NaN if a logit is.
    pub fn take(&mut self, logits: &[f32]) -> f32 {
        self.peaks.resize(logits.len().div_ceil(BLOCK), 0.0);
        self.sums.resize(self.peaks.len(), 0.0);
        let normaliser = logits::survey(logits, &mut self.peaks);
        self.find_top();
        normaliser
    }

    /// Follows a change to some of the logits, each of which comes with the value that it had.
    pub fn amend(&mut self, logits: &[f32], changed: &[Candidate]) {
        for &(token, was) in changed {
            let (block, logit) = (token as usize / BLOCK, logits[token as usize]);
            if was.max(logit) >= self.peaks[block] {
                let end = logits.len().min((block + 1) * BLOCK);
                self.peaks[block] = logits::peak(&logits[block * BLOCK..end]);
            }
        }
        self.find_top();
    }

    fn find_top(&mut self) {
        self.top = self.peaks.iter().fold(f32::MIN, |top, &peak| if peak > top { peak } else { top });
    }

    /// Leaves in `kept` the `k` highest logits above `floor`, in order.
    pub fn highest(&mut self, logits: &[f32], k: usize, mut floor: f32, kept: &mut Vec<Candidate>) {
        const RUN: usize = 16;
        kept.clear();
        // There are `k` logits as high as the `k`th peak.
        self.sums.clear();
        self.sums.extend(self.peaks.iter().filter(|&&peak| peak > floor));
        if k <= self.sums.len() {
            floor = self.sums.select_nth_unstable_by(k - 1, |a, b| b.total_cmp(a)).1.next_down();
        }
        self.sums.resize(self.peaks.len(), 0.0);
        for ((first, block), &peak) in (0..).step_by(BLOCK).zip(logits.chunks(BLOCK)).zip(&self.peaks) {
            if peak <= floor {
                continue;
            }
            for (first, run) in (first..).step_by(RUN).zip(block.chunks(RUN)) {
                if run.iter().fold(false, |any, &logit| any | (logit > floor)) {
                    kept.extend((first..).zip(run.iter().copied()).filter(|&(_, logit)| logit > floor));
                }
            }
            if kept.len() >= 2 * k {
                floor = kept.select_nth_unstable_by(k - 1, likelier_first).1.1;
                kept.truncate(k);
            }
        }
        kept.sort_unstable_by(likelier_first);
        kept.truncate(k);
    }

    /// Draws a token by a rule that has no top-k, with as many of `chances` as it takes.
    ///
    /// Top-p could leave most of the vocabulary in, which is too much to sort. So a token is drawn first, and kept if the
    /// likelier ones weigh less than top-p asks for. If not, the next is drawn from among those. Each draw is from a set
    /// that holds all the allowed tokens, so the one that is kept has the right distribution.
    pub fn draw(&mut self, logits: &[f32], rule: &Rule, mut chances: impl FnMut() -> f64) -> u32 {
        let all = self.weighing(rule.temperature);
        let above_min_p = Weighing { least: self.least(rule), ..all };
        // Of the tokens whose logit is the least, only those before `ties_end` are in the running.
        let (mut running, mut ties_end) = (if rule.top_p < 1.0 { all } else { above_min_p }, logits.len());
        let mut total = self.weigh(logits, running);
        let enough = f64::from(rule.top_p) * total;
        loop {
            let token = self.pick(logits, running, ties_end, chances() * total);
            if logits[token] < above_min_p.least {
                (running, ties_end) = (above_min_p, logits.len());
                total = self.weigh(logits, running);
                continue;
            }
            if rule.top_p == 1.0 {
                return token as u32;
            }
            (running.least, ties_end) = (logits[token], token);
            total = self.weigh_likelier(logits, all, token, total, enough);
            if total < enough || total == 0.0 {
                return token as u32;
            }
        }
    }

    /// How many tokens [`Survey::draw`] would keep.
    #[cfg(test)]
    pub fn allowed(&mut self, logits: &[f32], rule: &Rule) -> usize {
        let (all, least) = (self.weighing(rule.temperature), self.least(rule));
        let enough = if rule.top_p < 1.0 { f64::from(rule.top_p) * self.weigh(logits, all) } else { f64::MAX };
        let possible = (0..logits.len()).filter(|&token| Weighing { least, ..all }.of(logits[token]) > 0.0);
        possible
            .filter(|&token| {
                let total = self.weigh(logits, all);
                self.weigh_likelier(logits, all, token, total, enough) < enough
            })
            .count()
    }

    fn weighing(&self, temperature: f32) -> Weighing {
        Weighing { top: self.top, scale: temperature.recip().min(f32::MAX), least: f32::NEG_INFINITY }
    }

    /// The lowest logit that min-p allows.
    fn least(&self, rule: &Rule) -> f32 {
        self.top + rule.temperature * rule.min_p.ln()
    }

    fn weigh(&mut self, logits: &[f32], weighing: Weighing) -> f64 {
        logits::weigh(logits, &self.peaks, weighing, &mut self.sums);
        sum(&self.sums)
    }

    /// Leaves in the running only the tokens that [`likelier_first`] puts before `token`, and returns what is left of
    /// their `total` weight. It stops short once that is less than `enough`, which for most tokens is soon.
    fn weigh_likelier(&mut self, logits: &[f32], all: Weighing, token: usize, mut total: f64, enough: f64) -> f64 {
        const AT_ONCE: usize = 32;
        let (logit, own, mut start) = (logits[token], token / BLOCK, 0);
        while start < self.sums.len() {
            let (last, least) = if start < own { (own, logit) } else { (self.sums.len(), logit.next_up()) };
            let blocks = start..last.min(start + AT_ONCE);
            let sums = &mut self.sums[blocks.clone()];
            total -= sum(sums);
            logits::weigh(&logits[start * BLOCK..], &self.peaks[blocks.clone()], Weighing { least, ..all }, sums);
            if start == own {
                let ties = logits[own * BLOCK..token].iter().filter(|&&other| other == logit).count();
                sums[0] += ties as f32 * all.of(logit);
            }
            (total, start) = (total + sum(sums), blocks.end);
            if total < enough {
                return total;
            }
        }
        sum(&self.sums)
    }

    /// The token at which the weights, in the order of the ids, add up to more than `left`.
    fn pick(&self, logits: &[f32], weighing: Weighing, ties_end: usize, mut left: f64) -> usize {
        let block = reach(self.sums.iter().copied().enumerate(), &mut left);
        let weighed = |(token, &logit): (usize, &f32)| {
            (token, if logit == weighing.least && token >= ties_end { 0.0 } else { weighing.of(logit) })
        };
        reach(logits.iter().enumerate().skip(block * BLOCK).take(BLOCK).map(weighed), &mut left)
    }
}

fn sum(weights: &[f32]) -> f64 {
    weights.iter().map(|&weight| f64::from(weight)).sum()
}

/// Takes weights off `left` until one is more than what is left. Rounding may leave none, and then it is the last.
fn reach(weights: impl Iterator<Item = (usize, f32)>, left: &mut f64) -> usize {
    let (mut reached, mut passed) = (0, 0.0);
    for (index, weight) in weights.filter(|&(_, weight)| weight > 0.0) {
        (reached, *left) = (index, *left - passed);
        passed = f64::from(weight);
        if *left < passed {
            break;
        }
    }
    reached
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    /// Several blocks and a ragged end, with many ties, a block of no weight, and a few tokens that stand out.
    fn logits() -> Vec<f32> {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let mut logits: Vec<_> = (0..4 * BLOCK + 7).map(|_| f32::from(rng.random_range(-16_i8..0)) / 2.0).collect();
        logits[BLOCK..2 * BLOCK].fill(f32::NEG_INFINITY);
        for (token, logit) in [(3, 4.0), (700, 4.0), (701, 4.0), (900, 3.0), (4 * BLOCK + 6, 5.0)] {
            logits[token] = logit;
        }
        logits
    }

    fn surveyed(logits: &[f32]) -> (Survey, Vec<Candidate>) {
        let (mut survey, mut sorted) = (Survey::default(), (0..).zip(logits.iter().copied()).collect::<Vec<_>>());
        survey.take(logits);
        sorted.sort_by(likelier_first);
        (survey, sorted)
    }

    #[test]
    fn the_highest_logits_and_the_normaliser_are_those_of_a_plain_search() {
        let logits = logits();
        let ((mut survey, sorted), mut kept) = (surveyed(&logits), Vec::new());
        for k in [1, 2, 3, 4, 5, 40, 600, logits.len()] {
            for floor in [f32::NEG_INFINITY, -1.0, 4.0, 9.0] {
                survey.highest(&logits, k, floor, &mut kept);
                assert!(kept.iter().eq(sorted.iter().take(k).filter(|&&(_, logit)| logit > floor)), "{k} {floor}");
            }
        }
        let mut changed = logits.clone();
        (changed[4 * BLOCK + 6], changed[5], changed[600]) = (-3.0, 4.5, -9.0);
        survey.amend(&changed, &[4 * BLOCK + 6, 5, 600].map(|token| (token as u32, logits[token])));
        assert_eq!((&survey.peaks, survey.top), (&surveyed(&changed).0.peaks, 4.5));

        let plain = logits.iter().map(|&logit| f64::from(logit).exp()).sum::<f64>().ln();
        assert!((f64::from(survey.take(&logits)) - plain).abs() < 1e-5);
    }

    #[test]
    fn draws_without_sorting_have_the_distribution_that_sorting_gives() {
        const DRAWS: f64 = 2000.0;
        let logits = logits();
        let ((mut survey, sorted), mut rng) = (surveyed(&logits), ChaCha8Rng::seed_from_u64(2));
        let cases = [(1.0, 1.0, 0.0), (1.0, 0.6, 0.0), (2.0, 0.3, 0.0), (2.0, 1.0, 0.06), (2.0, 0.9, 0.3)];
        for (temperature, top_p, min_p) in cases.into_iter().chain([(1.0, 0.0, 0.0), (1e-40, 0.9, 1.0)]) {
            let rule = Rule { temperature, top_k: usize::MAX, top_p, min_p, repeat_penalty: 1.0 };
            let weight = |&(_, logit): &Candidate| f64::from((logit - sorted[0].1) / temperature).exp();
            let mut wanted = f64::from(top_p) * sorted.iter().map(weight).sum::<f64>();
            let mut weights = Vec::new();
            for weight in sorted.iter().map(weight).filter(|&weight| weight > 0.0 && weight >= min_p.into()) {
                weights.extend((wanted > 0.0 || weights.is_empty()).then_some(weight));
                wanted -= weight;
            }
            let mut counts = vec![0.0; logits.len()];
            (0..DRAWS as usize).for_each(|_| counts[survey.draw(&logits, &rule, || rng.random()) as usize] += 1.0);
            // From the likeliest down, so that the many rare tokens are tested together.
            let (total, mut drawn, mut share) = (weights.iter().sum::<f64>(), 0.0, 0.0);
            for (&(token, _), weight) in sorted.iter().zip(&weights) {
                (drawn, share) = (drawn + counts[token as usize], share + weight / total);
                assert!((drawn / DRAWS - share).abs() < 2.0 / DRAWS.sqrt(), "{rule:?}: token {token}");
            }
            assert_eq!(drawn, DRAWS, "{rule:?}: a token was drawn that is not allowed");
        }
    }
}
