//! Rows of 32-bit values in a device's memory.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use candle_core::{DType, Tensor, WithDType};

use super::gpu::{Gpu, Lease};
use super::kernels::Address;
use crate::engine::kv::take_bytes;
use crate::error::Result;

/// A view of a tensor whose address is known. A vector is one row.
#[derive(Clone)]
pub struct Rows {
    /// Flat, and the whole of its storage.
    backing: Tensor,
    start: Address,
    offset: usize,
    pub count: usize,
    pub width: usize,
    pub stride: usize,
    _lease: Option<Arc<Lease>>,
}

impl Rows {
    /// A result that one of candle's operations has just made. It lasts for a layer, so the budget leaves it out.
    pub fn of_result(gpu: &Gpu, tensor: &Tensor) -> Result<Self> {
        let (backing, (count, width)) = (tensor.flatten_all()?, tensor.dims2()?);
        let start = gpu.driver.address(&backing)?;
        Ok(Self { backing, start, offset: 0, count, width, stride: width, _lease: None })
    }

    /// For a kernel to fill, within a layer.
    pub fn unset(gpu: &Gpu, count: usize, width: usize, dtype: DType) -> Result<Self> {
        let tensor = match gpu.device.is_cpu() {
            true => Tensor::zeros((count, width), dtype, &gpu.device),
            // SAFETY: any bits are a value of these types, and only a GPU reads them.
            false => unsafe { Tensor::empty((count, width), dtype, &gpu.device) },
        };
        Self::of_result(gpu, &tensor?)
    }

    /// Zeros, counted against the device's budget.
    pub fn lasting(gpu: &Arc<Gpu>, count: usize, width: usize, dtype: DType) -> Result<Self> {
        let lease = Some(Arc::new(gpu.lease(4 * count * width)?));
        let tensor = match gpu.device.is_metal() {
            // Metal's own zeros are rounded up to a power of two.
            true => Tensor::zeros((count, width), dtype, &candle_core::Device::Cpu)?.to_device(&gpu.device),
            false => Tensor::zeros((count, width), dtype, &gpu.device),
        };
        Ok(Self { _lease: lease, ..Self::of_result(gpu, &tensor?)? })
    }

    /// A copy of `values`, counted against the device's budget.
    pub fn upload<T: WithDType>(gpu: &Arc<Gpu>, values: &[T]) -> Result<Self> {
        const { assert!(size_of::<T>() == 4) };
        let lease = Some(Arc::new(gpu.lease(size_of_val(values))?));
        Ok(Self {
            _lease: lease,
            ..Self::of_result(gpu, &Tensor::from_slice(values, (1, values.len()), &gpu.device)?)?
        })
    }

    pub fn address(&self) -> Address {
        self.start.plus(4 * self.offset)
    }

    /// The number of values, which must lie in one run.
    pub fn len(&self) -> usize {
        assert!(self.count == 1 || self.stride == self.width);
        self.count * self.width
    }

    pub fn bytes(&self) -> u64 {
        4 * self.len() as u64
    }

    pub fn backing(&self) -> &Tensor {
        &self.backing
    }

    pub fn rows(&self, rows: Range<usize>) -> Self {
        assert!(rows.end <= self.count);
        Self { offset: self.offset + rows.start * self.stride, count: rows.len(), ..self.clone() }
    }

    pub fn cols(&self, cols: Range<usize>) -> Self {
        assert!(cols.end <= self.width);
        Self { offset: self.offset + cols.start, width: cols.len(), ..self.clone() }
    }

    /// The same values, as `count` rows.
    pub fn in_rows(&self, count: usize) -> Self {
        let width = self.len() / count;
        Self { count, width, stride: width, ..self.clone() }
    }

    /// `[count, width]`, for candle's operations.
    pub fn tensor(&self) -> Result<Tensor> {
        Ok(self.backing.narrow(0, self.offset, self.len())?.reshape((self.count, self.width))?)
    }

    pub fn export<T: WithDType + Pod>(&self, gpu: &Gpu, out: &mut Vec<u8>) -> Result<()> {
        self.read::<T>(gpu).map(|values| out.extend_from_slice(bytemuck::cast_slice(&values)))
    }

    /// Fills it from the front of `bytes`.
    pub fn import<T: WithDType + Pod>(&self, gpu: &Gpu, bytes: &mut &[u8]) -> Result<()> {
        let mut values = vec![T::zeroed(); self.len()];
        bytemuck::cast_slice_mut(&mut values).copy_from_slice(take_bytes(bytes, 4 * self.len())?);
        gpu.transfer(&Self::of_result(gpu, &Tensor::from_vec(values, (self.count, self.width), &gpu.device)?)?, self)
    }

    /// Waits for the device.
    pub fn read<T: WithDType>(&self, gpu: &Gpu) -> Result<Vec<T>> {
        if self.len() == self.backing.elem_count() {
            return Ok(self.backing.to_vec1()?);
        }
        // candle would bring back the whole of the storage.
        let own = Self::unset(gpu, self.count, self.width, T::DTYPE)?;
        gpu.transfer(self, &own)?;
        own.read(gpu)
    }
}
