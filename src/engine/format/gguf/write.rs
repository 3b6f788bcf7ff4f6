//! Writes a GGUF header, for the cache of quantised weights.

use super::{ALIGNMENT, MAGIC, STRING};
use crate::engine::format::DType;

pub struct Entry<'a> {
    pub name: &'a str,
    pub dtype: DType,
    pub rows: usize,
    pub cols: usize,
}

impl Entry<'_> {
    /// The tensor's size with the padding that follows it.
    pub fn padded_bytes(&self) -> usize {
        (self.rows * self.dtype.bytes(self.cols)).next_multiple_of(ALIGNMENT)
    }
}

/// All that comes before the data of `tensors`, which follow in order.
pub fn header(keys: &[(&str, &str)], tensors: &[Entry]) -> Vec<u8> {
    let size = |n: usize| (n as u64).to_le_bytes();
    let string = |text: &str| [&size(text.len()), text.as_bytes()].concat();
    let mut out = [MAGIC, &3_u32.to_le_bytes(), &size(tensors.len()), &size(keys.len())].concat();
    for (key, value) in keys {
        out.extend([&string(key)[..], &STRING.to_le_bytes(), &string(value)].concat());
    }
    let mut offset = 0;
    for tensor in tensors {
        out.extend([&string(tensor.name)[..], &2_u32.to_le_bytes(), &size(tensor.cols), &size(tensor.rows)].concat());
        out.extend([&tensor.dtype.gguf_id().to_le_bytes()[..], &size(offset)].concat());
        offset += tensor.padded_bytes();
    }
    out.resize(out.len().next_multiple_of(ALIGNMENT), 0);
    out
}
