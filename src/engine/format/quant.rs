//! Plain conversions between stored weights and `f32`. The kernels are tested against these.

use half::{bf16, f16};

use super::DType;

fn half(bytes: &[u8]) -> f32 {
    f16::from_le_bytes([bytes[0], bytes[1]]).to_f32()
}

fn fill(out: &mut [f32], value: impl Fn(usize) -> f32) {
    for (i, x) in out.iter_mut().enumerate() {
        *x = value(i);
    }
}

/// Weight `i` of `2 * bytes.len()`: the low nibbles come first, then the high ones.
fn nibble(bytes: &[u8], i: usize) -> u8 {
    (bytes[i % bytes.len()] >> (i / bytes.len() * 4)) & 15
}

/// Fills `out` from the whole blocks in `bytes`.
pub fn dequantise(dtype: DType, bytes: &[u8], out: &mut [f32]) {
    let blocks = bytes.chunks_exact(dtype.block_bytes()).zip(out.chunks_exact_mut(dtype.block_len()));
    match dtype {
        DType::F32 => blocks.for_each(|(b, out)| out[0] = f32::from_le_bytes([b[0], b[1], b[2], b[3]])),
        DType::F16 => blocks.for_each(|(b, out)| out[0] = half(b)),
        DType::BF16 => blocks.for_each(|(b, out)| out[0] = bf16::from_le_bytes([b[0], b[1]]).to_f32()),
        DType::Q4_0 => blocks.for_each(|(b, out)| fill(out, |i| half(b) * (f32::from(nibble(&b[2..], i)) - 8.0))),
        DType::Q4_1 => {
            blocks.for_each(|(b, out)| fill(out, |i| half(b) * f32::from(nibble(&b[4..], i)) + half(&b[2..])));
        }
        DType::Q5_0 => blocks.for_each(|(b, out)| {
            let fifth_bit = |i: usize| (b[2 + i / 8] >> (i % 8)) & 1;
            fill(out, |i| half(b) * (f32::from(nibble(&b[6..], i) | (fifth_bit(i) << 4)) - 16.0));
        }),
        DType::Q8_0 => blocks.for_each(|(b, out)| fill(out, |i| half(b) * f32::from(b[2 + i].cast_signed()))),
        DType::Q4_K => blocks.for_each(|(b, out)| q4_k(b, out)),
        DType::Q6_K => blocks.for_each(|(b, out)| q6_k(b, out)),
    }
}

/// Two halves, 12 bytes that hold a 6-bit scale and minimum for each of 8 groups, then 256 nibbles.
fn q4_k(block: &[u8], out: &mut [f32]) {
    let packed = &block[4..16];
    for (g, out) in out.chunks_exact_mut(32).enumerate() {
        let (scale, min) = if g < 4 {
            (packed[g] & 63, packed[g + 4] & 63)
        } else {
            ((packed[g + 4] & 15) | (packed[g - 4] >> 6 << 4), (packed[g + 4] >> 4) | (packed[g] >> 6 << 4))
        };
        let (scale, min) = (half(block) * f32::from(scale), half(&block[2..]) * f32::from(min));
        let nibbles = &block[16 + g / 2 * 32..][..32];
        fill(out, |i| scale * f32::from(nibble(nibbles, g % 2 * 32 + i)) - min);
    }
}

/// 256 nibbles, 256 pairs of high bits, a signed scale for each of 16 groups, then one half.
fn q6_k(block: &[u8], out: &mut [f32]) {
    let d = half(&block[208..]);
    fill(out, |i| {
        let (part, j) = (i / 128, i % 128);
        let low = nibble(&block[part * 64..][..64], j);
        let high = (block[128 + part * 32 + j % 32] >> (j / 32 * 2)) & 3;
        d * f32::from(block[192 + i / 16].cast_signed()) * (f32::from(low | (high << 4)) - 32.0)
    });
}

/// The types that weights can be quantised to on load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Q8,
    Q4,
}

impl Target {
    pub fn dtype(self) -> DType {
        match self {
            Self::Q8 => DType::Q8_0,
            Self::Q4 => DType::Q4_0,
        }
    }

    /// Gives the same bytes as `llama-quantize` does without an importance matrix.
    pub fn quantise(self, values: &[f32], out: &mut [u8]) {
        let blocks = values.as_chunks::<32>().0.iter().zip(out.chunks_exact_mut(self.dtype().block_bytes()));
        for (x, block) in blocks {
            // Magnitudes order as their bits do, and an integer maximum vectorises.
            let top = f32::from_bits(x.iter().fold(0, |top, x| top.max(x.abs().to_bits())));
            let scale = match self {
                Self::Q8 => top / 127.0,
                Self::Q4 => x.iter().find(|x| x.abs() == top).map_or(0.0, |extreme| extreme / -8.0),
            };
            let inverse = if scale == 0.0 { 0.0 } else { scale.recip() };
            block[..2].copy_from_slice(&f16::from_f32(scale).to_le_bytes());
            match self {
                Self::Q8 => {
                    // Adding just under a half rounds ties away from zero without a call to `round`.
                    let round = |x: f32| (x + 0.499_999_97_f32.copysign(x)) as i8;
                    block[2..].iter_mut().zip(x).for_each(|(q, x)| *q = round(x * inverse).cast_unsigned());
                }
                Self::Q4 => {
                    let level = |x: f32| ((x * inverse + 8.5) as u8).min(15);
                    (0..16).for_each(|i| block[2 + i] = level(x[i]) | (level(x[i + 16]) << 4));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::testing::{checkpoint, fixture};

    #[test]
    fn quantising_gives_the_bytes_that_llama_quantize_gives() {
        let source = checkpoint(&fixture("models/llama-wide.gguf"));
        for (target, file) in [(Target::Q8, "quants/q8_0.gguf"), (Target::Q4, "quants/q4_0.gguf")] {
            let theirs = checkpoint(&fixture(file));
            let name = "blk.0.ffn_down.weight";
            let mut ours = vec![0; theirs.tensors[name].bytes()];
            target.quantise(&source.tensors[name].to_f32(), &mut ours);
            assert!(ours == theirs.tensors[name].data(), "{file}");
        }
    }

    #[test]
    fn dequantising_agrees_with_candle_for_every_type() {
        for name in ["bf16", "q4_0", "q4_1", "q5_0", "q8_0", "q4_k", "q6_k"] {
            let path = fixture(&format!("quants/{name}.gguf"));
            let tensor = "blk.0.ffn_down.weight";
            let ours = checkpoint(&path).tensors[tensor].to_f32();
            let (mut file, cpu) = (std::fs::File::open(&path).unwrap(), candle_core::Device::Cpu);
            let content = candle_core::quantized::gguf_file::Content::read(&mut file).unwrap();
            let theirs = content.tensor(&mut file, tensor, &cpu).unwrap().dequantize(&cpu).unwrap();
            assert!(ours == theirs.flatten_all().unwrap().to_vec1::<f32>().unwrap(), "{name}");
        }
    }
}
