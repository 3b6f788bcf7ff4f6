//! Packs the factors of an adapter's terms as F16. In F32 they would be twice the bytes to read for every token.

use super::matrix::{Matrix, STRIP, Store, rows_of_strip};
use super::pool::{Disjoint, Pool};
use super::simd::{LANES, Simd, vectorised};
use crate::engine::format::{DType, Tensor};
use crate::engine::job::Cancel;
use crate::error::Result;

/// `tensors` hold F32, F16 or BF16. They lie in one allocation, in order.
pub fn pack<S: Simd>(s: S, pool: &mut Pool, tensors: &[&Tensor], cancel: &Cancel) -> Result<Vec<Matrix>> {
    let mut store = Store::new(tensors.iter().map(|tensor| (DType::F16, tensor.rows, tensor.cols)))?;
    let mut matrices: Vec<_> = tensors.iter().map(|tensor| store.take(DType::F16, tensor.rows, tensor.cols)).collect();
    let each = Disjoint::new(&mut matrices);
    pool.each(tensors.len(), |index| {
        // SAFETY: each task has its own matrix.
        let (tensor, matrix) = (tensors[index], unsafe { &mut each.part(index, 1)[0] });
        let zeros = vec![0; tensor.row_bytes()];
        for (index, strip) in matrix.strips_mut().enumerate().take_while(|_| !cancel.is_set()) {
            let rows = rows_of_strip(tensor, index * STRIP, &zeros);
            vectorised!(
                s,
                match tensor.dtype {
                    DType::F16 => transpose(&rows, strip, |lanes| lanes.map(u16::from_le_bytes)),
                    DType::BF16 => transpose(
                        &rows,
                        strip,
                        #[inline(always)]
                        |lanes| { s.to_f16(s.read(&lanes.map(|[low, high]| f32::from_le_bytes([0, 0, low, high])))) }
                    ),
                    _ => transpose(
                        &rows,
                        strip,
                        #[inline(always)]
                        |lanes| s.to_f16(s.read(&lanes.map(f32::from_le_bytes)))
                    ),
                }
            );
        }
    });
    cancel.check().map(|()| matrices)
}

#[inline(always)]
fn transpose<const BYTES: usize>(
    rows: &[&[u8]; STRIP],
    strip: &mut [u8],
    to_f16: impl Fn([[u8; BYTES]; LANES]) -> [u16; LANES],
) {
    let columns = strip.as_chunks_mut::<{ 2 * LANES }>().0;
    let rows = rows.map(|row| &row.as_chunks::<BYTES>().0[..columns.len()]);
    for (col, panel) in columns.iter_mut().enumerate() {
        let mut lanes = [[0; BYTES]; LANES];
        lanes.iter_mut().zip(&rows).for_each(|(lane, row)| *lane = row[col]);
        *panel = bytemuck::cast(to_f16(lanes));
    }
}
