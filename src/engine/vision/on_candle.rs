//! candle-transformers' SigLIP, for a model on a GPU. It runs in F32.

use candle_core::{DType, Device, Module, Tensor};
use candle_nn::{Activation, VarBuilder};
use candle_transformers::models::siglip::{VisionConfig, VisionModel};

use super::{Shape, Tensors, Tower};
use crate::engine::backend::candle::Gpu;
use crate::engine::job::Progress;
use crate::error::{Error, Result};

struct OnCandle {
    model: VisionModel,
    shape: Shape,
    device: Device,
}

/// With the bytes of the machine's own memory that it takes.
pub fn load(gpu: &Gpu, shape: Shape, Tensors(tensors): &Tensors) -> Result<(Box<dyn Tower>, u64)> {
    let (device, mut arrays) = (gpu.device.clone(), std::collections::HashMap::new());
    let bytes: u64 = tensors.values().map(|tensor| (tensor.rows * tensor.cols * size_of::<f32>()) as u64).sum();
    // Attention's scores are the largest of its results, and are there a few times over.
    if gpu
        .free_bytes()
        .is_ok_and(|free| free < bytes + (4 * shape.heads * shape.patches().pow(2) * size_of::<f32>()) as u64)
    {
        return Err(Error::OutOfVram);
    }
    for (name, tensor) in tensors {
        let dims = match tensor.rows {
            _ if name == "embeddings.patch_embedding.weight" => vec![shape.width, 3, shape.patch, shape.patch],
            1 => vec![tensor.cols],
            rows => vec![rows, tensor.cols],
        };
        arrays.insert(name.clone(), Tensor::from_vec(tensor.to_f32(), dims, &device)?);
    }
    let config = VisionConfig {
        hidden_size: shape.width,
        intermediate_size: shape.ffn_width,
        num_hidden_layers: shape.layers,
        num_attention_heads: shape.heads,
        num_channels: 3,
        image_size: shape.side,
        patch_size: shape.patch,
        hidden_act: Activation::GeluPytorchTanh,
        layer_norm_eps: shape.norm_eps.into(),
    };
    let model = VisionModel::new(&config, false, VarBuilder::from_tensors(arrays, DType::F32, &device))?;
    let in_ram = if gpu.id.shares_ram { bytes } else { 0 };
    Ok((Box::new(OnCandle { model, shape, device }), in_ram))
}

impl Tower for OnCandle {
    fn encode(&mut self, pixels: &[f32], progress: &mut Progress) -> Result<Vec<f32>> {
        let pixels = Tensor::from_slice(pixels, (1, 3, self.shape.side, self.shape.side), &self.device)?;
        let patches = self.model.forward(&pixels)?.flatten_all()?.to_vec1()?;
        progress.advance(self.shape.layers).map(|()| patches)
    }
}
