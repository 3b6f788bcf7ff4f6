//! From a tower's patches to fewer rows of the decoder's width.

use candle_core::{Device, Tensor};

use super::framing::Family;
use super::{Found, Tensors};
use crate::error::Result;

pub struct Connector {
    /// A tile's side in rows, a row's side in patches, and a patch's width.
    sizes: [usize; 3],
    /// Gemma takes the mean of a row's patches through this norm. SmolVLM joins them.
    norm: Option<(Tensor, f32)>,
    /// `[in, out]`
    matrix: Tensor,
}

impl Connector {
    pub fn new(found: &Found, tensors: &Tensors) -> Result<Self> {
        let (across, width) = (found.framing.rows_across, found.shape.width);
        let pooled = found.shape.side / found.shape.patch / across;
        let get = |name, rows, cols| -> Result<Tensor> {
            Ok(Tensor::from_vec(tensors.get(name, rows, cols)?.to_f32(), (rows, cols), &Device::Cpu)?)
        };
        let (norm, matrix) = if found.framing.family == Family::Gemma3 {
            // A GGUF file has the 1 added already.
            let norm = (get("mm_soft_emb_norm.weight", 1, width)? + f64::from(!found.is_gguf()))?.flatten_all()?;
            (Some((norm, found.shape.norm_eps)), get("mm_input_projection_weight", width, found.text_width)?)
        } else {
            (None, get("modality_projection.proj.weight", found.text_width, width * pooled * pooled)?.t()?)
        };
        Ok(Self { sizes: [across, pooled, width], norm, matrix })
    }

    pub fn bytes(&self) -> u64 {
        (self.matrix.elem_count() * size_of::<f32>()) as u64
    }

    pub fn rows(&self, patches: Vec<f32>) -> Result<Vec<f32>> {
        let [across, pooled, width] = self.sizes;
        let grid = Tensor::from_vec(patches, (across, pooled, across, pooled * width), &Device::Cpu)?;
        let squares = grid.transpose(1, 2)?.reshape((across * across, pooled * pooled, width))?;
        let inputs = match &self.norm {
            Some((weight, eps)) => candle_nn::ops::rms_norm(&squares.mean(1)?, weight, *eps)?,
            None => squares.flatten_from(1)?,
        };
        Ok(inputs.matmul(&self.matrix)?.flatten_all()?.to_vec1()?)
    }
}
