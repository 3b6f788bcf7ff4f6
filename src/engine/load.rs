//! From a path to a model that can answer.

use std::path::Path;
use std::sync::Arc;

use super::adapter::Registry;
use super::backend::cpu::simd::{Simd, with_best};
use super::backend::{candle, cpu};
use super::budget;
use super::format::quant::Target;
use super::format::{Checkpoint, Source, Tensor, requantise};
use super::generate::{Loaded, Runner};
use super::job::Job;
use super::model::{self, Model, Spec, Weights};
use super::protocol::{Device, LoadOptions, ModelInfo, Quantize, Stage};
use super::text::Text;
use crate::aside::Aside;
use crate::error::{InFile, Result, bail};
use crate::os;

/// What a model's headers say.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelOutline {
    pub name: String,
    /// As stored, such as `BF16` or `Q4_K_M`.
    pub format: &'static str,
    /// What it becomes, if it is quantised on load.
    pub quantised_to: Option<&'static str>,
    /// The memory that its weights take once loaded.
    pub weight_bytes: u64,
    pub parameters: u64,
    pub trained_context: usize,
    pub(super) token_bytes: u64,
    pub(super) spec: Spec,
}

/// Checks from its headers that `path` is a model that can run.
pub fn inspect(path: &Path, quantize: Quantize) -> Result<ModelOutline> {
    let (checkpoint, spec) = Checkpoint::open(path, model::describe)?;
    let stored = Weights::find(&spec, &checkpoint.tensors).in_file(path)?;
    let target = requantise::target(&checkpoint, quantize);
    Ok(ModelOutline {
        name: checkpoint.name(),
        format: checkpoint.format(),
        quantised_to: target.map(|target| target.dtype().name()),
        weight_bytes: weight_bytes(stored.matrices(), target, Tensor::bytes),
        // The table comes first. A token reads all of it only where it is the head too.
        token_bytes: weight_bytes(stored.matrices().skip(stored.head.is_some().into()), target, Tensor::bytes),
        parameters: stored.matrices().map(|matrix| (matrix.rows * matrix.cols) as u64).sum(),
        trained_context: spec.trained_context,
        spec,
    })
}

/// `held` is the memory that a back end takes for a matrix that is not quantised on load.
fn weight_bytes<'a>(
    matrices: impl Iterator<Item = &'a Tensor>,
    target: Option<Target>,
    held: fn(&Tensor) -> usize,
) -> u64 {
    let bytes = |tensor: &Tensor| match target.filter(|&target| requantise::applies(target, tensor)) {
        Some(target) => tensor.rows * target.dtype().bytes(tensor.cols),
        None => held(tensor),
    };
    matrices.map(bytes).sum::<usize>() as u64
}

/// `make_room` is told the memory that the weights need, once the headers have been found good.
pub fn load(options: &LoadOptions, job: &Job, make_room: impl FnOnce(u64)) -> Result<Loaded> {
    let path = &options.path;
    let on_candle = match options.device {
        Device::Auto | Device::Cpu => false,
        Device::CandleCpu => true,
        Device::Cuda(_) => bail!("This build of sconce cannot run on CUDA. Use --device cpu."),
        Device::Metal => bail!("This build of sconce cannot run on Metal. Use --device cpu."),
    };
    let (mut checkpoint, spec) = Checkpoint::open(path, model::describe)?;
    let mut tensors = Weights::find(&spec, &checkpoint.tensors).in_file(path)?;
    let (stored_format, target) = (checkpoint.format(), requantise::target(&checkpoint, options.quantize));
    let weight_bytes =
        weight_bytes(tensors.matrices(), target, if on_candle { candle::held_bytes } else { Tensor::bytes });
    let (page_bytes, total_bytes) = (cpu::page_bytes(&spec), os::memory().map(|memory| memory.total_bytes));
    let budget = budget::settle(options, spec.trained_context, page_bytes, total_bytes)?;
    tensors.check_filled(&job.cancel).in_file(path)?;
    // A model that can never fit must not push the others out.
    if total_bytes.is_none_or(|total| weight_bytes < total) {
        make_room(weight_bytes);
    }
    os::memory().map_or(Ok(()), |memory| budget::check_weights_fit(weight_bytes, memory)).in_file(path)?;

    let (text_path, template) = (path.clone(), options.template.clone());
    let text = Aside::start(move || Text::load(&Source::open(&text_path)?, &text_path, template.as_deref()))?;

    let threads = options.threads.unwrap_or_else(os::cores).max(1);
    if let Some(target) = target {
        requantise::apply(&mut checkpoint, target, &options.cache_dir, threads, job)?;
        tensors = Weights::find(&spec, &checkpoint.tensors).in_file(path)?;
    }
    let mut progress = job.progress(Stage::Loading, tensors.matrices().map(Tensor::bytes).sum());
    let (model, backend, threads): (Box<dyn Model>, _, _) = if on_candle {
        let model = candle::load(candle_core::Device::Cpu, &spec, &tensors, &mut progress)?;
        (Box::new(model), "candle cpu".to_owned(), candle_core::utils::get_num_threads())
    } else {
        with_best!(simd => {
            let model = cpu::load(simd, &spec, &tensors, threads, budget.pages, &mut progress)?;
            (Box::new(model) as Box<dyn Model>, format!("cpu {}", simd.name()), threads)
        })
    };
    let text = Arc::new(text.wait(|| job.cancel.is_set())?);
    if options.needs_template {
        text.check_has_template()?;
    }

    budget.notice.into_iter().for_each(|notice| job.notice(notice));
    let info = ModelInfo {
        name: checkpoint.name(),
        format: target.map_or(stored_format, |target| target.dtype().name()).to_owned(),
        quantised_from: target.map(|_| stored_format.to_owned()),
        backend,
        placement: Default::default(),
        threads,
        context: budget.context,
        weight_bytes,
    };
    let runner = Runner::new(model, spec.vocab, budget.pages, page_bytes)?;
    Ok(Loaded { adapters: Registry::new(spec, info.name.clone()), info, text, runner })
}
