//! Holds an index's picks against the scores of all keys.

use super::Search;
use crate::engine::backend::cpu::simd::{LANES, Simd, vectorised};
use crate::engine::protocol::Audit;

/// One position in this many is looked at. A prime, so that every slot of a page has its turn.
const EVERY: usize = 61;

pub fn check<S: Simd>(s: S, search: &Search, picks: &[u32], audit: &mut Audit) {
    if !search.position.is_multiple_of(EVERY) {
        return;
    }
    let Search { keys, among, floors, count, .. } = search;
    let (dims, mut queries) = (keys.places.dims.next_multiple_of(LANES), Vec::new());
    search.pad_queries(dims, &mut queries);
    let (mut ranks, mut scores) = (vec![f32::MIN; among.len()], vec![0.0; among.len()]);
    let picked = || picks.iter().map(|&position| position as usize - among.start);
    for (query, floor) in queries.chunks_exact(dims).zip(*floors) {
        vectorised!(s, {
            for (position, score) in among.clone().zip(&mut scores) {
                *score = keys.dot(s, position, query);
            }
        });
        ranks.iter_mut().zip(&scores).for_each(|(rank, score)| *rank = rank.max(score - floor));
        let capped = |score: f32| search.shape.score_cap.map_or(score, |cap| cap * (score / cap).tanh());
        let weight = |at: usize| f64::from(capped(scores[at]) - floor).exp();
        let share = (1.0 + picked().map(weight).sum::<f64>()) / (1.0 + (0..among.len()).map(weight).sum::<f64>());
        audit.weight += share / floors.len() as f64;
    }
    let bar = *ranks.clone().select_nth_unstable_by(count - 1, |a, b| b.total_cmp(a)).1;
    audit.recall += picked().filter(|&at| ranks[at] >= bar).count() as f64 / *count as f64;
    audit.searches += 1;
}
