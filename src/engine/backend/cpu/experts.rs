//! A mixture of experts. The rows that chose an expert go through it together, so its weights are read once, and those
//! of an expert that no row chose are not read at all.

use std::ops::Range;

use super::kernels::{self, rows};
use super::matrix::Matrix;
use super::pool::Disjoint;
use super::project::{Projector, Rows, Write, scatter};
use super::simd::{Simd, vectorised};
use super::{Cpu, Floats, MAX_ROWS};
use crate::engine::backend::Mixture;
use crate::engine::format::Arena;
use crate::engine::model::{Activation, Spec};
use crate::error::Result;

/// One row's choice of one expert.
#[derive(Clone, Copy)]
struct Pick {
    expert: usize,
    row: usize,
    weight: f32,
}

pub struct Experts {
    /// `[rows, experts]`
    scores: Floats,
    /// By expert. A row's results are added up in this order, which no other row changes.
    picks: Vec<Pick>,
    /// `[picks, width]`: the inputs of the picks that run together, and then their results.
    gathered: Floats,
    /// Each of their experts, with its rows of `gathered`.
    groups: Vec<(usize, Range<usize>)>,
}

impl Experts {
    pub fn new(spec: &Spec) -> Result<Self> {
        let (count, active) = spec.experts().map_or((0, 0), |experts| (experts.count, experts.active));
        Ok(Self {
            scores: Floats::new(count)?,
            picks: Vec::with_capacity(MAX_ROWS * active),
            gathered: Floats::new(spec.experts().map_or(0, |_| spec.width))?,
            groups: Vec::with_capacity(count),
        })
    }

    pub fn arenas(&self) -> [&Arena; 2] {
        [&self.scores.arena, &self.gathered.arena]
    }

    /// Chooses each row's experts, and adds to `counts` how many rows chose each.
    pub fn route<S: Simd>(
        &mut self,
        projector: &mut Projector<S>,
        x: Rows,
        block: &Mixture<Cpu<S>>,
        counts: &mut [u32],
    ) -> Result<()> {
        let (s, shape) = (projector.simd, block.shape);
        let scores = self.scores.rows(x.values.len() / block.router.matrix.cols);
        projector.project(x, [&block.router], [scores], Write::Set)?;
        self.picks.clear();
        for (row, scores) in scores.chunks_exact_mut(shape.count).enumerate() {
            let (first, all) = (self.picks.len(), vectorised!(s, rows::log_sum_exp(s, scores)));
            for _ in 0..shape.active {
                let free = (0..shape.count).filter(|&at| self.picks[first..].iter().all(|pick| pick.expert != at));
                let expert = free.reduce(|best, at| if scores[at] > scores[best] { at } else { best }).unwrap_or(0);
                self.picks.push(Pick { expert, row, weight: (scores[expert] - all).exp() });
            }
            let chosen = &mut self.picks[first..];
            let total = if shape.renormalised { chosen.iter().map(|pick| pick.weight).sum() } else { 1.0 };
            for pick in chosen {
                pick.weight *= block.scales.map_or(1.0, |scales| scales[pick.expert]) / total;
                counts[pick.expert] += 1;
            }
        }
        self.picks.sort_unstable_by_key(|pick| (pick.expert, pick.row));
        Ok(())
    }

    /// Fills `out` (`[rows, width]`). `hidden` has room for [`MAX_ROWS`] rows of an expert's width.
    pub fn run<S: Simd>(
        &mut self,
        projector: &mut Projector<S>,
        x: Rows,
        activation: Activation,
        [gates, ups, downs]: [&[Matrix]; 3],
        hidden: &mut [f32],
        out: &mut [f32],
    ) {
        let (s, width, mut rest) = (projector.simd, self.gathered.width, self.picks.as_slice());
        out.fill(0.0);
        while !rest.is_empty() && !x.cancel.is_set() {
            // As many whole experts as fit the scratch share two jobs.
            let mut taken = 0;
            self.groups.clear();
            for group in rest.chunk_by(|a, b| a.expert == b.expert) {
                if taken + group.len() > MAX_ROWS {
                    break;
                }
                self.groups.push((group[0].expert, taken..taken + group.len()));
                taken += group.len();
            }
            let (picks, gathered) = (&rest[..taken], self.gathered.rows(taken));
            for (pick, row) in picks.iter().zip(gathered.chunks_exact_mut(width)) {
                row.copy_from_slice(&x.values[pick.row * width..][..width]);
            }
            let hidden = &mut hidden[..taken * gates[0].rows];
            multiply(projector, Rows { values: gathered, ..x }, &self.groups, gates, Some((activation, ups)), hidden);
            multiply(projector, Rows { values: hidden, norm: None, ..x }, &self.groups, downs, None, gathered);
            vectorised!(s, {
                for (pick, result) in picks.iter().zip(gathered.chunks_exact(width)) {
                    out[pick.row * width..].iter_mut().zip(result).for_each(|(out, x)| *out += pick.weight * x);
                }
            });
            rest = &rest[taken..];
        }
    }
}

/// Multiplies each group of rows with its own expert's matrix. With `ups`, those matrices are the gates.
fn multiply<S: Simd>(
    projector: &mut Projector<S>,
    x: Rows,
    groups: &[(usize, Range<usize>)],
    matrices: &[Matrix],
    ups: Option<(Activation, &[Matrix])>,
    out: &mut [f32],
) {
    let Projector { simd, pool, inputs, sums, .. } = projector;
    let (s, bands, width, out) = (*simd, matrices[0].bands(), matrices[0].rows, Disjoint::new(out));
    let used = groups.iter().flat_map(|&(expert, _)| [Some(&matrices[expert]), ups.map(|(_, ups)| &ups[expert])]);
    let input = inputs.prepare(s, pool, x, used.flatten());
    pool.each_with(groups.len() * bands, sums, |sums, task| {
        let ((expert, rows), band) = (&groups[task / bands], task % bands);
        let (input, (own, other)) = (input.group(rows.clone()), sums[..2 * rows.len()].split_at_mut(rows.len()));
        if x.cancel.is_set() {
            return;
        }
        kernels::multiply(s, matrices[*expert].dtype, matrices[*expert].band(band), &input, own);
        if let Some((activation, ups)) = ups {
            kernels::multiply(s, ups[*expert].dtype, ups[*expert].band(band), &input, other);
            vectorised!(s, rows::gate(s, activation, bytemuck::cast_slice_mut(own), bytemuck::cast_slice(other)));
        }
        // SAFETY: each task has its own band of its own rows.
        unsafe { scatter(s, own, &out, width, (rows.start, band), Write::Set) };
    });
}
