//! A matrix on a candle device.

use candle_core::quantized::{GgmlDType, QMatMul, QStorage, QTensor};
use candle_core::{Device, Module, Tensor};

use crate::engine::backend::Footprint;
use crate::engine::format::{self, DType};
use crate::engine::job::Cancel;
use crate::error::Result;

/// Weights in a run.
const RUN_WEIGHTS: usize = 1 << 21;

/// In runs of rows. candle cannot stop inside an operation, so a run bounds the wait for a cancel.
pub struct Matrix {
    runs: Vec<QMatMul>,
    run_rows: usize,
    pub footprint: Footprint,
}

/// The memory that `tensor` takes here: floats of every width are held as `f32`.
pub fn held_bytes(tensor: &format::Tensor) -> usize {
    if tensor.dtype.is_float() { tensor.rows * tensor.cols * size_of::<f32>() } else { tensor.bytes() }
}

impl Matrix {
    /// Tells `copied` the bytes of each run.
    pub fn upload(
        tensor: &format::Tensor,
        device: &Device,
        mut copied: impl FnMut(usize) -> Result<()>,
    ) -> Result<Self> {
        let dtype = match tensor.dtype {
            DType::F32 => GgmlDType::F32,
            DType::F16 => GgmlDType::F16,
            DType::BF16 => GgmlDType::BF16,
            DType::Q4_0 => GgmlDType::Q4_0,
            DType::Q4_1 => GgmlDType::Q4_1,
            DType::Q5_0 => GgmlDType::Q5_0,
            DType::Q8_0 => GgmlDType::Q8_0,
            DType::Q4_K => GgmlDType::Q4K,
            DType::Q6_K => GgmlDType::Q6K,
        };
        let run_rows = (RUN_WEIGHTS / tensor.cols).max(1).next_multiple_of(16);
        let run = |start: usize| {
            let rows = start..tensor.rows.min(start + run_rows);
            let bytes = rows.clone().map(|row| tensor.row(row)).collect::<Vec<_>>().concat();
            let storage = QStorage::from_data(bytes.as_slice().into(), device, dtype)?;
            tensor.evict(rows.clone());
            copied(bytes.len())?;
            Ok(QMatMul::from_qtensor(QTensor::new(storage, (rows.len(), tensor.cols))?)?)
        };
        let footprint = Footprint { bytes: held_bytes(tensor), is_quantised: !tensor.dtype.is_float() };
        Ok(Self { runs: (0..tensor.rows).step_by(run_rows).map(run).collect::<Result<_>>()?, run_rows, footprint })
    }

    pub fn multiply(&self, x: &Tensor, cancel: &Cancel) -> Result<Tensor> {
        let part = |run: &QMatMul| cancel.check().and_then(|()| Ok(run.forward(x)?));
        Ok(Tensor::cat(&self.runs.iter().map(part).collect::<Result<Vec<_>>>()?, 1)?)
    }

    /// `[rows, cols]` of `f32`
    pub fn rows(&self, rows: impl Iterator<Item = usize>, device: &Device) -> Result<Tensor> {
        let rows: Vec<_> = rows.collect();
        let of_one_run = |rows: &[usize]| {
            let within = Tensor::from_iter(rows.iter().map(|row| (row % self.run_rows) as u32), device)?;
            self.runs[rows[0] / self.run_rows].embedding(&within)
        };
        let parts = rows.chunk_by(|a, b| a / self.run_rows == b / self.run_rows).map(of_one_run);
        Ok(Tensor::cat(&parts.collect::<Result<Vec<_>, _>>()?, 0)?)
    }
}
