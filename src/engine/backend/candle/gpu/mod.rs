//! A candle device, with what candle leaves out: our kernels' launches, and an account of its memory.

#[cfg(feature = "cuda")]
mod cuda;
mod find;
mod host;
#[cfg(feature = "metal")]
mod metal;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use candle_core::quantized::QTensor;
use candle_core::{DType, Tensor};
pub use find::{Found, faults, find};

use super::kernels::{Address, Launch};
use super::matrix::Floats;
use super::rows::Rows;
use crate::engine::job::Cancel;
use crate::engine::protocol::GpuId;
use crate::error::{Error, Result};

/// Weights that are widened at a time.
const RUN_WEIGHTS: usize = 1 << 21;

pub trait Driver: Send + Sync {
    /// Of the start of the tensor's storage.
    fn address(&self, tensor: &Tensor) -> candle_core::Result<Address>;

    /// # Safety
    /// `arguments` are the kernel's struct, and are as `Gpu::run` asks.
    unsafe fn launch(&self, launch: Launch, arguments: &[u8]) -> candle_core::Result<()>;

    /// What we could still allocate, less a margin for the driver and the libraries.
    fn free_bytes(&self) -> candle_core::Result<u64>;

    /// Gives what we have freed back to the system, and returns how much is then free for any program.
    /// `None` if the memory is the process's own.
    fn trim(&self) -> candle_core::Result<Option<u64>>;

    fn has_bf16(&self) -> bool {
        true
    }

    /// `x` times the transpose of `weights`.
    fn multiply_blocks(&self, x: &Tensor, weights: &QTensor) -> candle_core::Result<Tensor> {
        x.apply_op1_no_bwd(weights)
    }

    /// `x` times the transpose of `weights`, summed in `f32`.
    fn multiply_many(&self, gpu: &Gpu, x: &Rows, weights: &Floats, cancel: &Cancel) -> Result<Rows> {
        let (x, run) = (x.tensor()?, (RUN_WEIGHTS / weights.cols).max(1));
        let part = |start: usize| {
            cancel.check()?;
            let rows = weights.tensor.narrow(0, start, run.min(weights.rows - start))?;
            Ok(x.matmul(&rows.to_dtype(DType::F32)?.t()?)?)
        };
        let parts = (0..weights.rows).step_by(run).map(part).collect::<Result<Vec<_>>>()?;
        Rows::of_result(gpu, &Tensor::cat(&parts, 1)?.contiguous()?)
    }
}

pub struct Gpu {
    pub id: GpuId,
    pub device: candle_core::Device,
    pub(super) driver: Box<dyn Driver>,
    /// By all models, in buffers that last.
    held: AtomicU64,
    budget: AtomicU64,
}

/// Counts memory as held, until it is dropped.
pub struct Lease {
    gpu: Arc<Gpu>,
    bytes: u64,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.gpu.held.fetch_sub(self.bytes, Relaxed);
    }
}

impl Gpu {
    fn new(id: GpuId, device: candle_core::Device, driver: impl Driver + 'static) -> Arc<Self> {
        Arc::new(Self { id, device, driver: Box::new(driver), held: 0.into(), budget: u64::MAX.into() })
    }

    pub fn set_budget(&self, bytes: Option<u64>) {
        self.budget.store(bytes.unwrap_or(u64::MAX), Relaxed);
    }

    pub(super) fn lease(self: &Arc<Self>, bytes: usize) -> Result<Lease> {
        let lease = Lease { gpu: self.clone(), bytes: bytes as u64 };
        let held = self.held.fetch_add(lease.bytes, Relaxed) + lease.bytes;
        if held > self.budget.load(Relaxed) { Err(Error::OutOfVram) } else { Ok(lease) }
    }

    /// What there would be for a model if none of ours were loaded.
    pub fn room_bytes(&self, budget: Option<u64>) -> Result<u64> {
        Ok((self.driver.free_bytes()? + self.held.load(Relaxed)).min(budget.unwrap_or(u64::MAX)))
    }

    pub fn free_bytes(&self) -> Result<u64> {
        Ok(self.driver.free_bytes()?.min(self.budget.load(Relaxed).saturating_sub(self.held.load(Relaxed))))
    }

    pub(super) fn wait(&self) -> Result<()> {
        Ok(self.device.synchronize()?)
    }

    /// See [`Driver::trim`].
    pub fn trim(&self) -> Option<u64> {
        self.driver.trim().ok().flatten()
    }
}
