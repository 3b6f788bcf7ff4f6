//! An NVIDIA GPU.

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, PoisonError};

use bytemuck::{Pod, Zeroable};
use candle_core::cuda::cudarc::cublas::sys::{cublasComputeType_t, cublasGemmAlgo_t, cublasOperation_t, cudaDataType};
use candle_core::cuda::cudarc::cublas::{self, CudaBlas};
use candle_core::cuda::cudarc::driver::sys::{self, CUmemPool_attribute};
use candle_core::cuda::cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtr, DriverError, result};
use candle_core::cuda::{CudaStorageSlice, WrapErr};
use candle_core::{DType, Result, Storage, Tensor, bail};

use super::{Address, Cancel, Driver, Floats, Gpu, Launch, Rows};
use crate::engine::backend::candle::kernels::{Kind, THREADS};
use crate::engine::protocol::{Device, GpuId};

const PTX: &str = concat!(include_str!(concat!(env!("OUT_DIR"), "/cuda.ptx")), "\0");
/// For kernels that are loaded on first use, the libraries' workspaces, and gaps in the pool.
const MARGIN_BYTES: u64 = 256 << 20;

/// Rounds rows to F16, or splits them into two sets of BF16 that add up to 16 bits of each value.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Narrow {
    from: Address,
    to: Address,
    kind: Kind,
    count: u32,
}

/// The driver's handles are kept as numbers, since any thread may use them.
struct Cuda {
    stream: Arc<CudaStream>,
    blas: Arc<CudaBlas>,
    module: usize,
    functions: Mutex<HashMap<&'static str, usize>>,
    /// `None` if memory is not allocated in the stream's order.
    pool: Option<usize>,
    has_bf16: bool,
}

/// How many there are, or why the driver cannot tell.
pub fn count() -> std::result::Result<usize, String> {
    match CudaContext::device_count() {
        Ok(count) => Ok(count as usize),
        Err(DriverError(sys::CUresult::CUDA_ERROR_NO_DEVICE)) => Ok(0),
        Err(DriverError(code)) => Err(format!("NVIDIA's driver did not start ({code:?})")),
    }
}

/// Of a GPU that has not been opened.
pub fn free_bytes(index: usize) -> u64 {
    let free = CudaContext::new(index).and_then(|context| context.mem_get_info());
    free.map_or(0, |(free, _)| (free as u64).saturating_sub(MARGIN_BYTES))
}

pub fn open(index: usize) -> Result<Arc<Gpu>> {
    let device = candle_core::Device::new_cuda_with_stream(index)?;
    let cuda = device.as_cuda_device()?;
    let stream = cuda.cuda_stream();
    let context = stream.context().clone();
    // SAFETY: all work goes to this one stream. The PTX ends in a NUL, and the pool's attribute is a `u64`.
    let (module, pool) = unsafe {
        cuda.disable_event_tracking();
        let pool =
            context.has_async_alloc().then(|| result::device::get_mem_pool(context.cu_device())).transpose().w()?;
        if let Some(pool) = pool {
            // By default the pool gives up its free memory at every wait, and has to map it again for the next step.
            let (attribute, mut keep) = (CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, u64::MAX);
            result::mem_pool::set_attribute(pool, attribute, (&raw mut keep).cast()).w()?;
        }
        (result::module::load_data(PTX.as_ptr().cast()).w()? as usize, pool.map(|pool| pool as usize))
    };
    let hex = context.uuid().w()?.bytes.map(|byte| format!("{byte:02x}"));
    let uuid = [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex[group].concat()).join("-");
    let id = GpuId {
        device: Device::Cuda(Some(index)),
        name: context.name().w()?,
        uuid: Some(format!("GPU-{uuid}")),
        shares_ram: context.attribute(sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED).w()? != 0,
    };
    let has_bf16 = context.compute_capability().w()?.0 >= 8;
    let driver = Cuda { stream, blas: cuda.cublas_handle(), module, functions: Mutex::default(), pool, has_bf16 };
    Ok(Gpu::new(id, device, driver))
}

impl Cuda {
    fn function(&self, name: &'static str) -> Result<sys::CUfunction> {
        let mut functions = self.functions.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&function) = functions.get(name) {
            return Ok(function as _);
        }
        let text = CString::new(name).map_err(candle_core::Error::wrap)?;
        // SAFETY: the module is never unloaded.
        let function = unsafe { result::module::get_function(self.module as _, text) }.w()?;
        functions.insert(name, function as usize);
        Ok(function)
    }

    fn pool_bytes(&self, attribute: CUmemPool_attribute) -> Result<u64> {
        let mut bytes = 0_u64;
        if let Some(pool) = self.pool {
            // SAFETY: the pool is the device's own, and its sizes are `u64`.
            unsafe { result::mem_pool::get_attribute(pool as _, attribute, (&raw mut bytes).cast()) }.w()?;
        }
        Ok(bytes)
    }

    /// `out = x * transpose(weights) + keep * out`. cuBLAS goes by columns, so it sees each of them transposed.
    ///
    /// # Safety
    /// `x` has `out.count` rows in the weights' type and of their width, and `out` a column for each of their rows.
    unsafe fn gemm(&self, x: Address, weights: &Floats, out: &Rows, keep: f32) -> Result<()> {
        let kind = match weights.tensor.dtype() {
            DType::BF16 => cudaDataType::CUDA_R_16BF,
            DType::F16 => cudaDataType::CUDA_R_16F,
            _ => cudaDataType::CUDA_R_32F,
        };
        let ([m, n, k], one) = ([weights.rows, out.count, weights.cols].map(|size| size as i32), 1_f32);
        // SAFETY: the caller's promise.
        unsafe {
            cublas::result::gemm_ex(
                *self.blas.handle(),
                cublasOperation_t::CUBLAS_OP_T,
                cublasOperation_t::CUBLAS_OP_N,
                m,
                n,
                k,
                (&raw const one).cast(),
                weights.address.0 as _,
                kind,
                k,
                x.0 as _,
                kind,
                k,
                (&raw const keep).cast(),
                out.address().0 as _,
                cudaDataType::CUDA_R_32F,
                m,
                cublasComputeType_t::CUBLAS_COMPUTE_32F,
                cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )
        }
        .w()
    }
}

impl Driver for Cuda {
    fn address(&self, tensor: &Tensor) -> Result<Address> {
        fn of<T>(slice: &CudaSlice<T>) -> Result<Address> {
            Ok(Address(slice.device_ptr(slice.stream()).0))
        }
        let Storage::Cuda(storage) = &*tensor.storage_and_layout().0 else { bail!("the tensor is on another device") };
        match &storage.slice {
            CudaStorageSlice::F32(slice) => of(slice),
            CudaStorageSlice::U32(slice) => of(slice),
            CudaStorageSlice::F16(slice) => of(slice),
            CudaStorageSlice::BF16(slice) => of(slice),
            _ => bail!("no kernel takes this type"),
        }
    }

    unsafe fn launch(&self, (name, blocks): Launch, arguments: &[u8]) -> Result<()> {
        self.stream.context().bind_to_thread().w()?;
        let (function, grid) = (self.function(name)?, blocks.map(|count| count as u32).into());
        let (threads, mut arguments) = ((THREADS as u32, 1, 1), [arguments.as_ptr() as *mut c_void, null_mut()]);
        // SAFETY: the caller's promise. The driver copies the arguments before it returns.
        unsafe { result::launch_kernel(function, grid, threads, 0, self.stream.cu_stream(), &mut arguments) }.w()
    }

    fn free_bytes(&self) -> Result<u64> {
        let free = self.stream.context().mem_get_info().w()?.0 as u64;
        let pooled = self.pool_bytes(CUmemPool_attribute::CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)?;
        let used = self.pool_bytes(CUmemPool_attribute::CU_MEMPOOL_ATTR_USED_MEM_CURRENT)?;
        Ok((free + pooled).saturating_sub(used + MARGIN_BYTES))
    }

    fn trim(&self) -> Result<Option<u64>> {
        self.stream.synchronize().w()?;
        if let Some(pool) = self.pool {
            // SAFETY: the pool is the device's own, and only free memory leaves it.
            unsafe { result::mem_pool::trim_to(pool as _, 0) }.w()?;
        }
        Ok(Some(self.stream.context().mem_get_info().w()?.0 as u64))
    }

    fn has_bf16(&self) -> bool {
        self.has_bf16
    }

    /// candle's product would round both the rows and the result to the weights' type.
    fn multiply_many(&self, gpu: &Gpu, x: &Rows, weights: &Floats, _: &Cancel) -> crate::error::Result<Rows> {
        let (out, count) = (Rows::unset(gpu, x.count, weights.rows, DType::F32)?, x.len());
        assert!(x.width == weights.cols);
        if weights.tensor.dtype() == DType::F32 {
            // SAFETY: the shapes have been checked.
            unsafe { self.gemm(x.address(), weights, &out, 0.0) }?;
            return Ok(out);
        }
        let halves = Rows::unset(gpu, 1, count, DType::U32)?;
        let narrow = Narrow { from: x.address(), to: halves.address(), kind: weights.kind, count: count as u32 };
        // SAFETY: the shapes have been checked, and `halves` has room for both sets.
        unsafe {
            self.launch(("narrow_rows", [count.div_ceil(THREADS), 1, 1]), bytemuck::bytes_of(&narrow))?;
            self.gemm(halves.address(), weights, &out, 0.0)?;
            if weights.tensor.dtype() == DType::BF16 {
                self.gemm(halves.address().plus(2 * count), weights, &out, 1.0)?;
            }
        }
        Ok(out)
    }
}
