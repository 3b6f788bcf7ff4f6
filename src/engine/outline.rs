//! What a model's headers say, which is enough to plan where it will run.

use std::path::Path;

use super::format::gguf::Shortcuts;
use super::format::quant::Target;
use super::format::{Checkpoint, DType, Source, Tensor, requantise};
use super::model::{self, Slot, Spec, Weights};
use super::protocol::Quantize;
use crate::error::{InFile, Result};

#[derive(Clone, Debug, PartialEq)]
pub struct ModelOutline {
    pub name: String,
    /// As stored, such as `BF16` or `Q4_K_M`.
    pub format: &'static str,
    /// What it becomes on the CPU, if it is quantised on load.
    pub quantised_to: Option<&'static str>,
    /// The memory that its weights take once loaded on the CPU.
    pub weight_bytes: u64,
    pub parameters: u64,
    pub trained_context: usize,
    /// It takes pictures.
    pub sees: bool,
    pub(super) spec: Spec,
    pub(super) usual: Form,
    /// F16 or BF16 as they are stored, if they are only quantised by default.
    pub(super) halves: Option<Form>,
}

/// The bytes of a model's matrices, as stored or as quantised on load.
#[derive(Clone, Debug, PartialEq)]
pub struct Form {
    pub target: Option<Target>,
    /// All that comes before the first layer.
    pub embedding: u64,
    pub layers: Vec<u64>,
    pub head: u64,
    pub tied: bool,
    /// What a token does not read: tables, and the experts that it has not chosen.
    unread: u64,
    /// The sizes on a GPU, where IQ types make them larger.
    on_gpu: Option<Box<Form>>,
}

impl Form {
    fn of(spec: &Spec, stored: &Weights<Tensor, Tensor>, target: Option<Target>) -> Self {
        let [form, on_gpu] = [Tensor::bytes, Tensor::plain_bytes].map(|size| Self::sized(spec, stored, target, size));
        Self { on_gpu: (on_gpu != form).then(|| on_gpu.into()), ..form }
    }

    fn sized(
        spec: &Spec,
        stored: &Weights<Tensor, Tensor>,
        target: Option<Target>,
        size: fn(&Tensor) -> usize,
    ) -> Self {
        let bytes = |slot: Slot, tensor: &Tensor| match target {
            Some(target) if requantise::applies(target, tensor) && !slot.is_router() => {
                (tensor.rows * target.dtype().bytes(tensor.cols)) as u64
            }
            _ => size(tensor) as u64,
        };
        let layers = vec![0; spec.layers.len()];
        let mut form = Self { target, embedding: 0, layers, head: 0, tied: stored.tied, unread: 0, on_gpu: None };
        let active = spec.experts().map_or(0, |experts| experts.active);
        for slot in stored.slots() {
            let (linear, experts) = (stored.linear(slot).map(|linear| &linear.matrix), stored.experts(slot));
            let own: u64 = linear.into_iter().chain(experts).map(|tensor| bytes(slot, tensor)).sum();
            let idle = experts.iter().skip(active).map(|tensor| bytes(slot, tensor)).sum();
            form.unread += if slot.is_table() { own } else { idle };
            match slot {
                Slot::Layer(layer, _) => form.layers[layer] += own,
                Slot::Head => form.head = own,
                _ => form.embedding += own,
            }
        }
        form
    }

    /// With a tied head as a copy.
    fn all_bytes(&self) -> u64 {
        self.embedding + self.layers.iter().sum::<u64>() + self.head
    }

    /// On the CPU and on the GPU. When the two share the layers, each has its own end, even if the ends are tied.
    pub fn bytes(&self, gpu_layers: usize) -> [u64; 2] {
        [self.shares(gpu_layers)[0], self.on_gpu.as_deref().unwrap_or(self).shares(gpu_layers)[1]]
    }

    fn shares(&self, gpu_layers: usize) -> [u64; 2] {
        let (front, back) = self.layers.split_at(self.layers.len() - gpu_layers);
        let whole = self.all_bytes() - if self.tied { self.head } else { 0 };
        match (front, back) {
            (_, []) => [whole, 0],
            ([], _) => [0, whole],
            _ => [self.embedding + front.iter().sum::<u64>(), back.iter().sum::<u64>() + self.head],
        }
    }

    /// What decoding reads for a token.
    pub fn token_bytes(&self) -> u64 {
        self.all_bytes() - self.unread
    }
}

impl ModelOutline {
    pub(super) fn of(
        checkpoint: &Checkpoint,
        spec: Spec,
        stored: &Weights<Tensor, Tensor>,
        quantize: Quantize,
    ) -> Self {
        let usual = Form::of(&spec, stored, requantise::target(checkpoint, quantize));
        let in_halves = stored
            .placed_matrices()
            .all(|(slot, matrix)| slot.is_router() || matches!(matrix.dtype, DType::F16 | DType::BF16));
        Self {
            name: checkpoint.name(),
            format: checkpoint.format(),
            quantised_to: usual.target.map(|target| target.dtype().name()),
            weight_bytes: usual.bytes(0)[0],
            parameters: stored.matrices().map(|matrix| (matrix.rows * matrix.cols) as u64).sum(),
            trained_context: spec.trained_context,
            sees: super::vision::find(&checkpoint.source, &checkpoint.path).is_some(),
            halves: (in_halves && quantize == Quantize::Auto).then(|| Form::of(&spec, stored, None)),
            spec,
            usual,
        }
    }
}

/// Checks from its headers that `path` is a model that can run.
pub fn inspect(path: &Path, quantize: Quantize) -> Result<ModelOutline> {
    inspect_with(path, quantize, &mut Shortcuts::default())
}

/// The same, faster if `shortcuts` are from an earlier look at the same files. It adds those that it finds.
pub fn inspect_with(path: &Path, quantize: Quantize, shortcuts: &mut Shortcuts) -> Result<ModelOutline> {
    let (checkpoint, spec) = Checkpoint::of(path, Source::open_with(path, shortcuts)?, model::describe)?;
    let stored = Weights::find(&spec, &checkpoint.tensors).in_file(path)?;
    super::text::check(&checkpoint.source, path)?;
    Ok(ModelOutline::of(&checkpoint, spec, &stored, quantize))
}

#[cfg(test)]
impl ModelOutline {
    /// A deeper F16 or BF16 model of the same width.
    pub fn with_layers(mut self, layers: usize) -> Self {
        for form in self.halves.iter_mut().chain([&mut self.usual]) {
            form.layers.resize(layers, form.layers[0]);
        }
        self.spec.layers.resize(layers, self.spec.layers[0]);
        self.weight_bytes = self.usual.bytes(0)[0];
        self.parameters = self.halves.as_ref().unwrap().bytes(0)[0] / 2;
        self
    }
}
