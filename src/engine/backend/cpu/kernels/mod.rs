//! The arithmetic of a forward pass, generic over the instruction set.
//!
//! Every kernel sums in an order that depends on neither the batch nor the threads. A row's result is
//! therefore the same to the last bit whether it is decoded alone, read in a prompt or taken from the cache.
#![allow(clippy::needless_range_loop, reason = "counted loops over several register arrays unroll reliably")]

pub mod activations;
pub mod attention;
pub mod cache;
pub mod check;
mod codebooks;
pub mod delta;
mod float_matmul;
mod float_tile;
mod formats;
pub mod gather;
pub mod keys;
pub mod low_rank;
mod quant_matmul;
pub mod rows;
pub mod scattered;
pub mod summary;
#[cfg(test)]
mod tests;
mod transpose;

use activations::Input;
use formats::Format;

use super::matrix::{BAND, STRIP};
use super::simd::Simd;
use crate::engine::format::DType;

/// One input row's products with the rows of a band.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub struct Sums(pub [f32; BAND]);

/// How far ahead of its use a weight is requested from memory, in bytes.
const PREFETCH_DISTANCE: usize = 2048;

pub fn takes_remainders(dtype: DType) -> bool {
    dtype == formats::Q8_0::DTYPE
}

/// Multiplies each row of `input` with one band of a matrix.
pub fn multiply<S: Simd>(s: S, dtype: DType, band: &[u8], input: &Input, out: &mut [Sums]) {
    let strip_bytes = STRIP * dtype.bytes(input.cols);
    assert!([strip_bytes, 2 * strip_bytes].contains(&band.len()) && out.len() == input.rows && input.is_whole(dtype));
    // A band of one strip has it on both sides.
    let strips = [band.as_ptr(), band[band.len() - strip_bytes..].as_ptr()];
    // SAFETY: the sizes of the band, the input and the output are checked above.
    unsafe {
        match dtype {
            DType::F32 => float_matmul::multiply::<S, float_tile::F32>(s, strips, input, out),
            DType::F16 => float_matmul::multiply::<S, float_tile::F16>(s, strips, input, out),
            DType::BF16 => float_matmul::multiply::<S, float_tile::BF16>(s, strips, input, out),
            DType::Q4_0 => quant_matmul::multiply::<S, formats::Q4_0>(s, strips, input, out),
            DType::Q4_1 => quant_matmul::multiply::<S, formats::Q4_1>(s, strips, input, out),
            DType::Q5_0 => quant_matmul::multiply::<S, formats::Q5_0>(s, strips, input, out),
            DType::Q5_1 => quant_matmul::multiply::<S, formats::Q5_1>(s, strips, input, out),
            DType::Q8_0 => quant_matmul::multiply::<S, formats::Q8_0>(s, strips, input, out),
            DType::Q2_K => quant_matmul::multiply::<S, formats::Q2K>(s, strips, input, out),
            DType::Q3_K => quant_matmul::multiply::<S, formats::Q3K>(s, strips, input, out),
            DType::Q4_K => quant_matmul::multiply::<S, formats::Q4K>(s, strips, input, out),
            DType::Q5_K => quant_matmul::multiply::<S, formats::Q5K>(s, strips, input, out),
            DType::Q6_K => quant_matmul::multiply::<S, formats::Q6K>(s, strips, input, out),
            DType::IQ2_XXS => quant_matmul::multiply::<S, codebooks::Iq2Xxs>(s, strips, input, out),
            DType::IQ2_XS => quant_matmul::multiply::<S, codebooks::Iq2Xs>(s, strips, input, out),
            DType::IQ2_S => quant_matmul::multiply::<S, codebooks::Iq2S>(s, strips, input, out),
            DType::IQ3_XXS => quant_matmul::multiply::<S, codebooks::Iq3Xxs>(s, strips, input, out),
            DType::IQ3_S => quant_matmul::multiply::<S, codebooks::Iq3S>(s, strips, input, out),
            DType::IQ4_NL => quant_matmul::multiply::<S, codebooks::Iq4Nl>(s, strips, input, out),
            DType::IQ4_XS => quant_matmul::multiply::<S, codebooks::Iq4Xs>(s, strips, input, out),
        }
    }
}

/// `for $step in 0..$steps`, written out, for up to 8 steps. The compiler does not unroll around pinned sums.
macro_rules! for_steps {
    ($steps:expr, |$step:ident| $body:block) => {
        for_steps!(@ $steps, $step, $body, 0 1 2 3 4 5 6 7)
    };
    (@ $steps:expr, $step:ident, $body:block, $($value:literal)*) => {$(
        if const { $value < $steps } {
            let $step: usize = $value;
            $body
        }
    )*};
}
use for_steps;
