//! How much an adapter changes each layer.

use candle_core::{Device, Tensor};

use super::file::{Extent, File};
use super::plan::Shape;
use crate::engine::job::Cancel;
use crate::engine::protocol::AdapterSource;
use crate::error::Result;

/// More than any model has.
const MOST_LAYERS: usize = 1024;

/// The Frobenius norm of `scale * BA` over each layer's modules, up to the last layer that has one. Reads all the weights.
pub fn strength_per_layer(source: &AdapterSource) -> Result<Vec<f32>> {
    let (file, mut squares) = (File::read(source, Extent::Whole, &Cancel::default())?, Vec::<f32>::new());
    let tensor = |shape: &Option<Shape>| {
        let tensor = file.tensors.get(&shape.as_ref()?.tensor)?;
        Some(Tensor::from_vec(tensor.to_f32(), (tensor.rows, tensor.cols), &Device::Cpu))
    };
    for (name, module) in &file.plan.modules {
        let layer = name.split('.').find_map(|part| part.parse::<usize>().ok()).filter(|&layer| layer < MOST_LAYERS);
        let (Some(layer), Some(a), Some(b)) = (layer, tensor(&module.a), tensor(&module.b)) else { continue };
        let (a, b) = (a?, b?);
        // The product itself would be as large as the model's matrix.
        let square = (a.matmul(&a.t()?)? * b.t()?.matmul(&b)?)?.sum_all()?.to_scalar::<f32>()?;
        squares.resize(squares.len().max(layer + 1), 0.0);
        squares[layer] += module.scale * module.scale * square;
    }
    Ok(squares.into_iter().map(|square| square.max(0.0).sqrt()).collect())
}
