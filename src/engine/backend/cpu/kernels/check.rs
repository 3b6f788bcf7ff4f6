//! A trial of an instruction set against the portable code, quick enough for every start.

use half::f16;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::activations::{self, Block, Input};
use super::attention::{self, Heads, OVERREACH, Part, Query, Scratch};
use super::cache::Places;
use super::{Sums, multiply};
use crate::engine::backend::cpu::matrix::STRIP;
use crate::engine::backend::cpu::pool::Disjoint;
use crate::engine::backend::cpu::simd::{Portable, Simd, vectorised};
use crate::engine::format::DType;

const COLS: usize = 256;
const ROWS: usize = 5;
const HEAD_DIM: usize = 24;

/// Whether products of every type, and attention over both kinds of cache, come out the same.
pub fn agrees_with_portable<S: Simd>(s: S) -> bool {
    let rng = &mut ChaCha8Rng::seed_from_u64(0);
    // With its top bits like this, any pair of bytes is an ordinary f16, and likewise for BF16 and f32.
    let mut weights = vec![0_u16; STRIP * COLS * 2];
    rng.fill(weights.as_mut_slice());
    weights.iter_mut().for_each(|bits| *bits = (*bits & 0x8fff) | f16::from_f32_const(0.125).to_bits());
    let mut x: Vec<f32> = (0..ROWS * COLS).map(|_| rng.random_range(-1.0..1.0)).collect();
    x.iter_mut().step_by(COLS - 40).for_each(|outlier| *outlier *= 50.0);

    let weights = bytemuck::cast_slice(&weights);
    results(s, weights, &x).iter().zip(results(Portable, weights, &x)).all(|(found, plain)| {
        let size = plain.iter().fold(0.0, |top, x| x.abs().max(top));
        found.iter().zip(plain).all(|(found, plain)| (found - plain).abs() <= 1e-3 * size)
    })
}

fn results<S: Simd>(s: S, weights: &[u8], x: &[f32]) -> Vec<Vec<f32>> {
    let [blocks, remainders] = round(s, x, COLS, true);
    let stride = activations::stride(ROWS);
    let input = Input { rows: ROWS, cols: COLS, floats: x, blocks: &blocks, remainders: &remainders, stride };
    let products = DType::ALL.into_iter().flat_map(|dtype| [(dtype, 1), (dtype, ROWS)]).map(|(dtype, rows)| {
        let mut sums = vec![Sums::default(); rows];
        multiply(s, dtype, &weights[..STRIP * dtype.bytes(COLS)], &input.group(0..rows), &mut sums);
        bytemuck::cast_slice(&sums).to_vec()
    });
    products.chain([false, true].map(|is_rounded| attended(s, Places::new(HEAD_DIM, is_rounded, false), x))).collect()
}

/// The blocks and the remainders of all rows of `x`.
pub fn round<S: Simd>(s: S, x: &[f32], cols: usize, refines: bool) -> [Vec<Block>; 2] {
    let rows = x.len() / cols;
    let mut rounded = [(); 2].map(|()| vec![bytemuck::Zeroable::zeroed(); activations::blocks_needed(rows, cols)]);
    let places = rounded.each_mut().map(|blocks| Disjoint::new(blocks));
    for (row, values) in x.chunks(cols).enumerate() {
        // SAFETY: there is only this thread.
        vectorised!(s, unsafe { activations::round(s, values, refines, &places, (row, activations::stride(rows))) });
    }
    rounded
}

fn attended<S: Simd>(s: S, places: Places, x: &[f32]) -> Vec<f32> {
    let (mut storage, vector) = (vec![0; places.end + OVERREACH], |index: usize| &x[index * HEAD_DIM..][..HEAD_DIM]);
    for slot in 0..20 {
        // SAFETY: there is only this thread.
        vectorised!(s, unsafe {
            places.write(s, &Disjoint::new(&mut storage), (0, slot), [vector(slot), vector(20 + slot)])
        });
    }
    let heads = Heads { storage: &storage, page_bytes: places.end, pages: &[0], places, score_cap: Some(5.0) };
    let query = |index: usize| Query { values: vector(40 + index), first: index, visible: 12 + index };
    let mut out = vec![0.0; 9 * HEAD_DIM];
    attention::partials(
        s,
        &heads,
        [Part { kv_head: 0, segment: 0 }; 2],
        (9, query),
        &mut Scratch::new(HEAD_DIM),
        |index, partial| {
            attention::finish(partial, &mut out[index * HEAD_DIM..][..HEAD_DIM]);
        },
    );
    out
}
