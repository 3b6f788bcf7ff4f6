//! Weights as the kernels read them: the file's bytes, transposed so that one vector spans 16 rows.
//!
//! A matrix is a run of *strips* of 16 rows, and a strip is a *panel* for each block along the row. In a panel, each
//! piece of the block (a scale, or a lane's worth of quants) stands 16 times side by side. So a dot product needs no
//! sum across lanes, a thread reads one straight stream, and the size is the file's. Two strips, a *band*, are one task.

use std::ops::Range;

use super::pool::{Disjoint, Pool};
use super::simd::LANES;
use crate::engine::format::{Arena, DType, Region, Tensor, quant};
use crate::engine::job::Progress;
use crate::error::Result;

/// Rows in a strip.
pub const STRIP: usize = LANES;
pub const BAND: usize = 2 * STRIP;

pub struct Matrix {
    pub dtype: DType,
    pub rows: usize,
    pub cols: usize,
    strip_bytes: usize,
    packed: Region,
}

impl Matrix {
    pub fn strips(&self) -> usize {
        self.rows.div_ceil(STRIP)
    }

    pub fn bands(&self) -> usize {
        self.rows.div_ceil(BAND)
    }

    /// The last may be one strip.
    pub fn band(&self, index: usize) -> &[u8] {
        &self.packed[2 * index * self.strip_bytes..self.strips().min(2 * index + 2) * self.strip_bytes]
    }

    /// Rows up to the end of the last strip.
    pub fn padded_rows(&self) -> usize {
        self.strips() * STRIP
    }

    pub fn bytes(&self) -> usize {
        self.packed.len()
    }

    pub fn strip(&self, index: usize) -> &[u8] {
        &self.packed[index * self.strip_bytes..][..self.strip_bytes]
    }

    pub fn strips_mut(&mut self) -> impl Iterator<Item = &mut [u8]> {
        let strips = self.strips();
        self.packed.chunks_exact_mut(self.strip_bytes).take(strips)
    }

    /// One row as `f32`, which is how a token finds its embedding.
    pub fn row(&self, row: usize, out: &mut [f32]) {
        let (dtype, lane) = (self.dtype, row % LANES);
        let panels = self.strip(row / STRIP).chunks_exact(LANES * dtype.block_bytes());
        let mut block = [0; 256];
        for (panel, out) in panels.zip(out.chunks_exact_mut(dtype.block_len())) {
            for (bytes, piece) in fields(dtype) {
                let (from, to) = (&panel[bytes.start * LANES..bytes.end * LANES], &mut block[bytes.clone()]);
                match piece {
                    1 => pick::<1>(from, lane, to),
                    2 => pick::<2>(from, lane, to),
                    _ => pick::<4>(from, lane, to),
                }
            }
            if let Some(at) = fifth_bits_at(dtype) {
                let moved = u32::from_le_bytes(std::array::from_fn(|i| block[at + i]));
                let bits = (0..32).fold(0, |bits, i| bits | (((moved >> fifth_bit(i)) & 1) << i));
                block[at..at + 4].copy_from_slice(&u32::to_le_bytes(bits));
            }
            quant::dequantise(dtype, &block[..dtype.block_bytes()], out);
        }
    }
}

/// The runs of bytes in a block, each with the size of the pieces that it is interleaved by.
fn fields(dtype: DType) -> &'static [(Range<usize>, usize)] {
    match dtype {
        DType::F32 => &[(0..4, 4)],
        DType::F16 | DType::BF16 => &[(0..2, 2)],
        DType::Q4_0 | DType::IQ4_NL => &[(0..2, 2), (2..18, 4)],
        DType::Q4_1 => &[(0..4, 2), (4..20, 4)],
        DType::Q5_0 => &[(0..2, 2), (2..22, 4)],
        DType::Q5_1 => &[(0..4, 2), (4..24, 4)],
        DType::Q8_0 => &[(0..2, 2), (2..34, 4)],
        DType::Q2_K => &[(0..16, 1), (16..80, 4), (80..84, 2)],
        DType::Q3_K => &[(0..96, 4), (96..108, 1), (108..110, 2)],
        DType::Q4_K => &[(0..4, 2), (4..16, 1), (16..144, 4)],
        DType::Q5_K => &[(0..4, 2), (4..16, 1), (16..176, 4)],
        DType::Q6_K => &[(0..192, 4), (192..208, 1), (208..210, 2)],
        DType::IQ2_XXS => &[(0..2, 2), (2..66, 4)],
        DType::IQ2_XS => &[(0..2, 2), (2..66, 4), (66..74, 1)],
        DType::IQ2_S => &[(0..2, 2), (2..82, 1)],
        DType::IQ3_XXS => &[(0..2, 2), (2..66, 1), (66..98, 4)],
        DType::IQ3_S => &[(0..2, 2), (2..110, 1)],
        DType::IQ4_XS => &[(0..2, 2), (2..8, 1), (8..136, 4)],
    }
}

/// Where a block has 32 fifth bits, which are reordered.
fn fifth_bits_at(dtype: DType) -> Option<usize> {
    match dtype {
        DType::Q5_0 => Some(2),
        DType::Q5_1 => Some(4),
        _ => None,
    }
}

/// Where the fifth bit of weight `i` goes: byte `i % 4`, so that one shift lines up a whole step.
const fn fifth_bit(i: usize) -> usize {
    i % 4 * 8 + i / 4
}

/// [`fifth_bit`] for the eight weights of one byte; the next byte's go two bits higher.
const FIFTH_BITS: [u32; 256] = {
    let (mut table, mut at) = ([0; 256], 0);
    while at < 256 * 8 {
        table[at / 8] |= (((at / 8) >> (at % 8)) as u32 & 1) << fifth_bit(at % 8);
        at += 1;
    }
    table
};

/// Room for the matrices of a model or an adapter, in one allocation that lasts as long as any of them.
pub struct Store(Region);

fn packed_bytes(dtype: DType, rows: usize, cols: usize) -> usize {
    (rows.next_multiple_of(STRIP) * dtype.bytes(cols)).next_multiple_of(64)
}

impl Store {
    /// For matrices of these types, rows and columns.
    pub fn new(shapes: impl Iterator<Item = (DType, usize, usize)>) -> Result<Self> {
        Ok(Self(Arena::huge(shapes.map(|(dtype, rows, cols)| packed_bytes(dtype, rows, cols)).sum())?.into()))
    }

    pub fn for_tensors<'a>(tensors: impl Iterator<Item = &'a Tensor>) -> Result<Self> {
        Self::new(tensors.map(|tensor| (tensor.dtype, tensor.rows, tensor.cols)))
    }

    /// The next matrix, all zeros.
    pub fn take(&mut self, dtype: DType, rows: usize, cols: usize) -> Matrix {
        Matrix {
            dtype,
            rows,
            cols,
            strip_bytes: STRIP * dtype.bytes(cols),
            packed: self.0.take(packed_bytes(dtype, rows, cols)),
        }
    }

    /// Copies `tensor` in, and lets go of its place in the mapped file.
    pub fn pack(&mut self, tensor: &Tensor, pool: &mut Pool, progress: &mut Progress) -> Result<Matrix> {
        let mut matrix = self.take(tensor.dtype, tensor.rows, tensor.cols);
        let strip_bytes = matrix.strip_bytes;
        let packed = Disjoint::new(&mut matrix.packed);
        let zeros = vec![0; tensor.row_bytes()];
        for run in tensor.runs(STRIP) {
            pool.each(run.len().div_ceil(STRIP), |index| {
                let first = run.start + index * STRIP;
                let rows = rows_of_strip(tensor, first, &zeros);
                // SAFETY: each task has its own strip.
                pack_strip(tensor.dtype, &rows, unsafe { packed.part(first / STRIP * strip_bytes, strip_bytes) });
            });
            tensor.evict(run.clone());
            progress.advance(run.len() * tensor.row_bytes())?;
        }
        Ok(matrix)
    }
}

/// The stored rows of the strip that starts at row `first`, with `zeros` for those past the end.
pub fn rows_of_strip<'a>(tensor: &'a Tensor, first: usize, zeros: &'a [u8]) -> [&'a [u8]; STRIP] {
    std::array::from_fn(|i| if first + i < tensor.rows { tensor.row(first + i) } else { zeros })
}

fn pack_strip(dtype: DType, rows: &[&[u8]; STRIP], strip: &mut [u8]) {
    let block_bytes = dtype.block_bytes();
    for (index, panel) in strip.chunks_exact_mut(LANES * block_bytes).enumerate() {
        for (bytes, piece) in fields(dtype) {
            let (from, to) = (index * block_bytes + bytes.start, &mut panel[bytes.start * LANES..bytes.end * LANES]);
            match piece {
                1 => interleave::<1>(rows, from, to),
                2 => interleave::<2>(rows, from, to),
                _ => interleave::<4>(rows, from, to),
            }
        }
        if let Some(at) = fifth_bits_at(dtype) {
            for bits in panel[at * LANES..(at + 4) * LANES].as_chunks_mut::<4>().0 {
                *bits = (0..4).fold(0, |moved, i| moved | (FIFTH_BITS[usize::from(bits[i])] << (2 * i))).to_le_bytes();
            }
        }
    }
}

fn interleave<const PIECE: usize>(rows: &[&[u8]; STRIP], from: usize, to: &mut [u8]) {
    let vectors = to.as_chunks_mut::<PIECE>().0.as_chunks_mut::<LANES>().0;
    for (lane, row) in rows.iter().enumerate() {
        for (vector, piece) in vectors.iter_mut().zip(row[from..].as_chunks::<PIECE>().0) {
            vector[lane] = *piece;
        }
    }
}

/// Undoes [`interleave`] for one lane.
fn pick<const PIECE: usize>(from: &[u8], lane: usize, to: &mut [u8]) {
    let vectors = from.as_chunks::<PIECE>().0.as_chunks::<LANES>().0;
    to.as_chunks_mut::<PIECE>().0.iter_mut().zip(vectors).for_each(|(piece, vector)| *piece = vector[lane]);
}
