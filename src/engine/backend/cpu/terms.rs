//! Products that have adapters' terms.
//!
//! Each term's `B(Ax)` is one more task in the job of the base's bands, and the parts are put together afterwards.
//! So a token waits at no further barrier, and a term's weights are read as one stream.

use super::MAX_ROWS;
use super::kernels::activations::Input;
use super::kernels::{Sums, low_rank};
use super::matrix::Matrix;
use super::pool::Disjoint;
use super::project::Linear;
use super::simd::Simd;
use crate::engine::format::Arena;
use crate::engine::model::patch::{Added, MAX_RANK};
use crate::error::Result;

/// Rows in a term's task. A thread's scratch holds their `Ax`.
const TASK_ROWS: usize = 2 * MAX_ROWS * size_of::<Sums>() / size_of::<[f32; MAX_RANK]>();

/// For each linear of a job: the base's product, then each term's. Each is `[rows, padded_rows]`.
pub struct Parts<'a, const N: usize> {
    linears: [&'a Linear<'a>; N],
    /// Where each linear's parts start.
    starts: [usize; N],
    terms: [usize; N],
    rows: usize,
    values: Disjoint<'a, f32>,
}

impl<'a, const N: usize> Parts<'a, N> {
    /// `None` if none of `linears` has a term.
    pub fn new(
        arena: &'a mut Arena,
        regrown: &mut u64,
        linears: [&'a Linear<'a>; N],
        rows: usize,
    ) -> Result<Option<Self>> {
        let (terms, mut width) = (linears.map(|linear| linear.terms().count()), 0);
        if terms == [0; N] {
            return Ok(None);
        }
        let starts = std::array::from_fn(|which| {
            let start = width * rows;
            width += (1 + terms[which]) * linears[which].matrix.padded_rows();
            start
        });
        // Sized for any batch, so only the first pass after a swap can grow it.
        if arena.len() < MAX_ROWS * width * size_of::<f32>() {
            *arena = Arena::new(MAX_ROWS * width * size_of::<f32>())?;
            *regrown += 1;
        }
        Ok(Some(Self { linears, starts, terms, rows, values: Disjoint::new(bytemuck::cast_slice_mut(arena)) }))
    }

    /// `count` rows from `first` of one part of a linear. Part 0 is the base's.
    ///
    /// # Safety
    /// Nothing else may be using those rows.
    #[allow(clippy::mut_from_ref)]
    #[inline(always)]
    unsafe fn rows(&self, which: usize, part: usize, first: usize, count: usize) -> &mut [f32] {
        let width = self.linears[which].matrix.padded_rows();
        // SAFETY: the caller has these rows alone.
        unsafe { self.values.part(self.starts[which] + (part * self.rows + first) * width, count * width) }
    }

    /// Where the base's products go.
    ///
    /// # Safety
    /// To be called once, and what it returns must be done with before [`Parts::combine`].
    pub unsafe fn bases(&self) -> [Disjoint<'_, f32>; N] {
        // SAFETY: terms' tasks use only the other parts.
        std::array::from_fn(|which| Disjoint::new(unsafe { self.rows(which, 0, 0, self.rows) }))
    }

    pub fn tasks(&self) -> usize {
        self.terms.iter().sum::<usize>() * self.rows.div_ceil(TASK_ROWS)
    }

    /// # Safety
    /// Each of the [`Parts::tasks`] is to be run once.
    pub unsafe fn run<S: Simd>(&self, s: S, task: usize, input: &Input, scratch: &mut [Sums]) {
        let groups = self.rows.div_ceil(TASK_ROWS);
        let mut all = (0..N).flat_map(|which| (1..).zip(self.linears[which].terms()).map(move |term| (which, term)));
        let Some((which, (part, added))) = all.nth(task / groups) else { return };
        let start = task % groups * TASK_ROWS;
        let (rows, term) = (added.among(start..self.rows.min(start + TASK_ROWS)), added.term);
        let (first, count @ 1.., ranks) = (rows.start, rows.len(), term.a.padded_rows()) else { return };
        let reduced = &mut bytemuck::cast_slice_mut(scratch)[..count * ranks];
        low_rank::multiply(s, &term.a, &input.floats[first * input.cols..], input.cols, reduced);
        // SAFETY: each task has its own rows of its own part.
        low_rank::multiply(s, &term.b, reduced, ranks, unsafe { self.rows(which, part, first, count) });
    }

    /// One row of a linear's result, padded.
    ///
    /// # Safety
    /// All the parts must have been written, and this is to be called once for a row.
    #[allow(clippy::mut_from_ref)]
    #[inline(always)]
    pub unsafe fn combine(&self, which: usize, row: usize) -> &mut [f32] {
        // SAFETY: the caller has this row of every part alone.
        let part = |part| unsafe { self.rows(which, part, row, 1) };
        let (y, linear) = (part(0), self.linears[which]);
        for (index, added) in (1..).zip(linear.terms()).filter(|(_, added)| added.is_for(row)) {
            add_term(&added, part(index), y);
        }
        if let Some(bias) = linear.bias {
            y.iter_mut().zip(bias).for_each(|(y, bias)| *y += bias);
        }
        y
    }
}

/// Applies `table`'s terms to the embedding of a `row`'s `token`. `scratch` is at least a padded row.
pub fn add_to_embedding<S: Simd>(
    s: S,
    table: &Linear,
    (row, token): (usize, u32),
    scratch: &mut [f32],
    embedding: &mut [f32],
) {
    for added in table.terms().filter(|added| added.is_for(row)) {
        let (mut column, product) = ([0.0; MAX_RANK], &mut scratch[..added.term.b.padded_rows()]);
        added.term.a.row(token as usize, &mut column[..added.term.a.cols]);
        low_rank::multiply(s, &added.term.b, &column, MAX_RANK, product);
        add_term(&added, product, embedding);
    }
}

/// `product` is the term's `B(Ax)`.
#[inline(always)]
fn add_term(added: &Added<Matrix, Vec<f32>>, product: &mut [f32], y: &mut [f32]) {
    let t = added.scale;
    if let Some(bias) = &added.term.bias {
        product.iter_mut().zip(bias).for_each(|(product, bias)| *product += bias);
    }
    y.iter_mut().zip(product).for_each(|(y, product)| *y += t * *product);
    if let Some(dora) = added.dora {
        let [one, once, twice] = &dora.norm_squared;
        for ((y, magnitude), (one, (once, twice))) in
            y.iter_mut().zip(&dora.magnitude).zip(one.iter().zip(once.iter().zip(twice)))
        {
            *y *= magnitude / (one + t * (once + t * twice)).max(f32::MIN_POSITIVE).sqrt();
        }
    }
}
