//! Our own operations on a candle device. The `.h` files hold the kernels, written once for CUDA and Metal.
//!
//! Each operation is a struct of addresses and sizes, laid out as its kernels expect it. On the CPU device a plain
//! version reads the same struct, so everything above this folder is the same code on every device.

mod attention;
mod curve;
mod delta;
mod experts;
mod multiply;
mod rows;
mod sample;

use bytemuck::{Pod, Zeroable};
use candle_core::{CpuStorage, InplaceOp1, Layout};

pub use attention::{PARTIAL_QUERIES, Paged};
pub use curve::Curve;
pub use delta::Recurring;
pub use experts::Mixing;
pub use multiply::{FEW_ROWS, Product, Update};
pub use rows::Addend;
pub use sample::{MAX_TOP_K, SHORTLIST_WORDS};

use super::gpu::Gpu;
use super::rows::Rows;
use crate::engine::format::{DType, quant};
use crate::engine::model::Spec;
use crate::engine::vectors::dot;
use crate::error::Result;

/// In each block of every kernel.
pub const THREADS: usize = 128;

/// Why `spec` must stay on the CPU. The kernels read eight values at a time, and hold a head in registers.
pub fn obstacle(spec: &Spec, is_gpu: bool) -> Option<&'static str> {
    let hidden = spec.layers.iter().flat_map(|layer| [layer.ffn_width, layer.experts.map(|experts| experts.width)]);
    let heads = spec.attentions().map(|shape| shape.head_dim);
    let mut sizes = hidden.chain([Some(spec.width), spec.per_layer_width]).flatten().chain(heads);
    let fits = spec.widest(|shape| shape.head_dim) <= attention::MAX_HEAD && sizes.all(|size| size.is_multiple_of(8));
    (is_gpu && !fits).then_some("a GPU needs widths that are multiples of 8, and heads of at most 512")
}

/// In a device's memory. 0 stands for none.
#[derive(Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Address(pub u64);

impl Address {
    pub fn plus(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64)
    }

    fn of(rows: Option<&Rows>) -> Self {
        rows.map_or(Self(0), Rows::address)
    }

    /// # Safety
    /// The address is the CPU device's, the values lie within its buffer, and nothing writes them meanwhile.
    unsafe fn read<'a, T>(self, first: usize, len: usize) -> &'a [T] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts((self.0 as *const T).add(first), len) }
    }

    /// # Safety
    /// As for `read`, and nothing reads them meanwhile either.
    unsafe fn write<'a, T>(self, first: usize, len: usize) -> &'a mut [T] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts_mut((self.0 as *mut T).add(first), len) }
    }

    /// Row `row` of a matrix with `out.len()` columns.
    ///
    /// # Safety
    /// As for `read`.
    unsafe fn widen(self, kind: Kind, row: usize, out: &mut [f32]) {
        let dtype = kind.dtype();
        // SAFETY: the caller's promise.
        quant::dequantise(dtype, unsafe { self.read(row * dtype.bytes(out.len()), dtype.bytes(out.len())) }, out);
    }
}

/// A type of weights, as the kernels number them. Only those for experts read more than floats.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Kind(u32);

impl Kind {
    const TYPES: [DType; 13] = {
        use DType::*;
        [F32, F16, BF16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K]
    };

    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::TYPES.len() as u32).map(Self)
    }

    pub fn dtype(self) -> DType {
        Self::TYPES[self.0 as usize]
    }

    pub fn of(dtype: candle_core::DType) -> Self {
        Self(match dtype {
            candle_core::DType::F16 => 1,
            candle_core::DType::BF16 => 2,
            _ => 0,
        })
    }
}

/// A kernel's name, and its blocks in three dimensions.
pub type Launch = (&'static str, [usize; 3]);

trait Operation: Pod {
    /// In order. Each is given the whole struct.
    fn launches(&self) -> impl IntoIterator<Item = Launch>;

    /// # Safety
    /// As for [`Gpu::run`], on the CPU device.
    unsafe fn plain(&self);
}

/// An operation as candle's custom op on the tensor that it writes.
struct Custom<'a, O> {
    gpu: &'a Gpu,
    operation: &'a O,
}

impl<O: Operation> Custom<'_, O> {
    fn launch(&self) -> candle_core::Result<()> {
        let arguments = bytemuck::bytes_of(self.operation);
        // SAFETY: only `Gpu::run` makes a `Custom`, and its caller vouches for the operation.
        self.operation
            .launches()
            .into_iter()
            .try_for_each(|launch| unsafe { self.gpu.driver.launch(launch, arguments) })
    }
}

impl<O: Operation> InplaceOp1 for Custom<'_, O> {
    fn name(&self) -> &'static str {
        std::any::type_name::<O>()
    }

    fn cpu_fwd(&self, _: &mut CpuStorage, _: &Layout) -> candle_core::Result<()> {
        // SAFETY: as in `launch`.
        unsafe { self.operation.plain() };
        Ok(())
    }

    fn cuda_fwd(&self, _: &mut candle_core::CudaStorage, _: &Layout) -> candle_core::Result<()> {
        self.launch()
    }

    fn metal_fwd(&self, _: &mut candle_core::MetalStorage, _: &Layout) -> candle_core::Result<()> {
        self.launch()
    }
}

impl Gpu {
    /// Queues `operation`. A device frees memory in the order of its queue, so the buffers need not outlive the call.
    ///
    /// # Safety
    /// Every address is of a live buffer on this device that holds what the sizes call for, and what is written
    /// overlaps nothing else that is used.
    unsafe fn run(&self, operation: &impl Operation, written: &Rows) -> Result<()> {
        Ok(written.backing().inplace_op1(&Custom { gpu: self, operation })?)
    }
}

fn blocks(threads: u32) -> usize {
    (threads as usize).div_ceil(THREADS)
}

/// What an RMS norm multiplies `x` by.
fn norm_factor(x: &[f32], eps: f32) -> f32 {
    (dot(x, x) / x.len() as f32 + eps).sqrt().recip()
}

fn normed(x: &[f32], weights: &[f32], eps: f32) -> Vec<f32> {
    let scale = norm_factor(x, eps);
    x.iter().zip(weights).map(|(x, weight)| x * scale * weight).collect()
}
