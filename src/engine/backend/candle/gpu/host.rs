//! candle's CPU device in a GPU's place, so that the back end runs, and is tested, on any machine.

use std::cell::Cell;
use std::sync::Arc;

use candle_core::quantized::k_quants::{self, BlockQ8_0};
use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{CpuStorage, InplaceOp1, Layout, Result, Tensor, bail};

use super::{Address, Driver, Gpu, Launch};
use crate::engine::protocol::{Device, GpuId};
use crate::os;

struct Host;

impl Gpu {
    pub fn host() -> Arc<Self> {
        let id = GpuId { device: Device::CandleCpu, name: "the processor".into(), uuid: None, shares_ram: true };
        Self::new(id, candle_core::Device::Cpu, Host)
    }
}

/// An address may be written through only if it was taken from mutable storage.
#[derive(Default)]
struct Locate(Cell<u64>);

impl InplaceOp1 for Locate {
    fn name(&self) -> &'static str {
        "locate"
    }

    fn cpu_fwd(&self, storage: &mut CpuStorage, _: &Layout) -> Result<()> {
        self.0.set(match storage {
            CpuStorage::F32(values) => values.as_mut_ptr() as u64,
            CpuStorage::U32(values) => values.as_mut_ptr() as u64,
            CpuStorage::F16(values) => values.as_mut_ptr() as u64,
            CpuStorage::BF16(values) => values.as_mut_ptr() as u64,
            _ => bail!("no kernel takes this type"),
        });
        Ok(())
    }
}

impl Driver for Host {
    fn address(&self, tensor: &Tensor) -> Result<Address> {
        let locate = Locate::default();
        tensor.inplace_op1(&locate).map(|()| Address(locate.0.get()))
    }

    unsafe fn launch(&self, (name, _): Launch, _: &[u8]) -> Result<()> {
        bail!("{name} is a kernel for a GPU")
    }

    fn free_bytes(&self) -> Result<u64> {
        Ok(os::memory().map_or(u64::MAX / 2, |memory| memory.free_bytes()))
    }

    fn trim(&self) -> Result<Option<u64>> {
        Ok(None)
    }

    /// A GPU gives each 32 activations a scale. For Q8_0 on a processor with VNNI, candle would give each 256 one,
    /// which is less exact, and would keep a second copy of the weights.
    fn multiply_blocks(&self, x: &Tensor, weights: &QTensor) -> Result<Tensor> {
        if weights.dtype() != GgmlDType::Q8_0 {
            return x.apply_op1_no_bwd(weights);
        }
        let (count, (rows, cols), bytes) = (x.dim(0)?, weights.shape().dims2()?, weights.data()?);
        // SAFETY: a block is only numbers, of which any bits are a value.
        let ([], blocks, []) = (unsafe { bytes.align_to::<BlockQ8_0>() }) else { bail!("the blocks are misaligned") };
        let mut products = vec![0.0; count * rows];
        k_quants::matmul((count, cols, rows), &x.flatten_all()?.to_vec1()?, blocks, &mut products)?;
        Tensor::from_vec(products, (count, rows), x.device())
    }
}
