//! From a path to a model that can answer.

use std::sync::{Arc, Weak};

use super::adapter::Registry;
use super::backend::candle::{self, Found, Gpu};
use super::backend::cpu::simd::{Simd, with_best};
use super::backend::{Paging, cpu};
use super::budget;
use super::format::{Checkpoint, Source, Tensor, requantise};
use super::generate::{Loaded, Reader, Runner};
use super::job::Job;
use super::model::{self, Model, Spec, SplitModel, Weights};
use super::outline::ModelOutline;
use super::plan::Plan;
use super::protocol::{Device, LoadOptions, ModelInfo, Offer, Quantize, Stage};
use super::text::Text;
use super::vision::Eyes;
use crate::aside::Aside;
use crate::error::{Error, InFile, Result};
use crate::os;

/// A loaded model's share of a GPU.
#[derive(Clone)]
pub struct OnGpu {
    pub gpu: Arc<Gpu>,
    pub weight_bytes: u64,
    /// The room that it was planned for.
    room_bytes: u64,
}

/// What to plan for, after VRAM has run out.
pub struct Squeeze {
    gpu: Arc<Gpu>,
    room_bytes: u64,
    tokens_in_use: usize,
}

impl OnGpu {
    /// Each squeeze leaves less than the last, so they end on the CPU at the latest.
    pub fn squeezed(self, adapter_bytes: u64, tokens_in_use: usize, options: &LoadOptions) -> Squeeze {
        let room_bytes = self.room_bytes.min(self.gpu.room_bytes(options.vram_budget_bytes).unwrap_or(0));
        Squeeze { gpu: self.gpu, room_bytes: (room_bytes / 8 * 7).saturating_sub(adapter_bytes), tokens_in_use }
    }
}

/// What must be free before a model is loaded.
pub struct Needs<'a> {
    pub ram_bytes: u64,
    pub vram: Option<(&'a Arc<Gpu>, u64)>,
}

/// `make_room` is called once the headers have been found good.
pub fn load(
    options: &LoadOptions,
    mut squeeze: Option<Squeeze>,
    job: &Job,
    mut make_room: impl FnMut(Needs),
) -> Result<Loaded> {
    let path = &options.path;
    loop {
        let (checkpoint, spec) = Checkpoint::open(path, model::describe)?;
        let tensors = Weights::find(&spec, &checkpoint.tensors).in_file(path)?;
        tensors.check_filled(&job.cancel).in_file(path)?;
        let outline = ModelOutline::of(&checkpoint, spec, &tensors, options.quantize);
        let (found, offer) = match &squeeze {
            Some(Squeeze { gpu, room_bytes, .. }) => {
                (Found::Gpu(gpu.clone(), String::new()), Offer::Gpu { gpu: gpu.id.clone(), room_bytes: *room_bytes })
            }
            None => find(options, job)?,
        };
        let (total_bytes, tokens_in_use) =
            (os::memory().map(|memory| memory.total_bytes), squeeze.map_or(0, |squeeze| squeeze.tokens_in_use));
        let mut plan = outline.plan(options, total_bytes, &offer, tokens_in_use)?;
        if let Found::Gpu(_, passed_over) = &found
            && !passed_over.is_empty()
        {
            plan.placement.why += &format!(" {passed_over}.");
        }
        let [in_ram, weight_bytes] = plan.form.bytes(plan.placement.gpu_layers);
        let on_gpu = match (found, offer) {
            (Found::Gpu(gpu, _), Offer::Gpu { room_bytes, .. }) if plan.placement.gpu.is_some() => {
                gpu.set_budget(options.vram_budget_bytes);
                Some(OnGpu { gpu, weight_bytes, room_bytes })
            }
            _ => None,
        };
        let ram_bytes = in_ram + on_gpu.as_ref().filter(|share| share.gpu.id.shares_ram).map_or(0, |_| weight_bytes);
        // A model that can never fit must not push the others out.
        if total_bytes.is_none_or(|total| ram_bytes < total) {
            make_room(Needs { ram_bytes, vram: on_gpu.as_ref().map(|share| (&share.gpu, plan.vram_bytes)) });
        }
        os::memory().map_or(Ok(()), |memory| budget::check_weights_fit(ram_bytes, memory)).in_file(path)?;

        let loaded = carry_out(options, checkpoint, &outline, plan, on_gpu.clone(), job);
        if let (Err(_), Some(share)) = (&loaded, &on_gpu) {
            share.gpu.trim();
        }
        match (loaded, on_gpu) {
            (Err(Error::OutOfVram), Some(share)) => {
                job.notice(format!(
                    "{} ran out of VRAM while loading {}, so less goes there.",
                    share.gpu.id.device, outline.name
                ));
                squeeze = Some(share.squeezed(0, tokens_in_use, options));
            }
            (loaded, _) => return loaded,
        }
    }
}

fn find(options: &LoadOptions, job: &Job) -> Result<(Found, Offer)> {
    let found = if super::GPU_FEATURES.is_empty() || matches!(options.device, Device::Cpu | Device::CandleCpu) {
        candle::find(options)?
    } else {
        // A driver takes its time to start, and cannot be interrupted.
        let options = options.clone();
        Aside::start(move || candle::find(&options))?.wait(|| job.cancel.is_set())?
    };
    found.offer(options).map(|offer| (found, offer))
}

fn carry_out(
    options: &LoadOptions,
    mut checkpoint: Checkpoint,
    outline: &ModelOutline,
    plan: Plan,
    on_gpu: Option<OnGpu>,
    job: &Job,
) -> Result<Loaded> {
    let (Plan { form, placement, budget, .. }, spec) = (plan, &outline.spec);
    let (text_path, template) = (options.path.clone(), options.template.clone());
    let text = Aside::start(move || Text::load(&Source::open(&text_path)?, &text_path, template.as_deref()))?;

    let threads = options.threads.unwrap_or_else(os::cores).max(1);
    if let Some(target) = form.target {
        requantise::apply(&mut checkpoint, target, |name| spec.may_quantise(name), &options.cache_dir, threads, job)?;
    }
    let tensors = Weights::find(spec, &checkpoint.tensors).in_file(&options.path)?;
    let gpu = on_gpu.as_ref().map(|share| (&share.gpu, placement.gpu_layers));
    let (model, backend) = build(spec, tensors, gpu, threads, (budget.pages, budget.paging), job)?;
    let text = Arc::new(text.wait(|| job.cancel.is_set())?);
    if let Some(notice) = options.needs_template.then(|| text.announce()).flatten() {
        job.notice(notice);
    }

    let runner = Runner::new(model, spec, &budget, placement.gpu_layers)?;
    if budget.paging.kv != options.kv {
        job.notice(format!(
            "The KV cache of {} stays in f16, since q8 is only for models that run on the CPU alone.",
            outline.name
        ));
    }
    if budget.paging.attending.method != options.attending.method {
        let (name, method) = (&outline.name, options.attending.method.name());
        job.notice(format!(
            "The attention of {name} stays exact, since {method} is only for models that run on the CPU alone."
        ));
    }
    cpu::chosen().problems.iter().for_each(|problem| job.notice(problem.clone()));
    budget.notice.into_iter().for_each(|notice| job.notice(notice));
    let info = ModelInfo {
        name: outline.name.clone(),
        format: form.target.map_or(outline.format, |target| target.dtype().name()).to_owned(),
        quantised_from: form.target.map(|_| outline.format.to_owned()),
        kv: budget.paging.kv,
        attending: budget.paging.attending,
        backend,
        threads,
        context: budget.context,
        weight_bytes: form.bytes(placement.gpu_layers).iter().sum(),
        placement,
        sampling: text.sampling,
        thinking: text.thinking(),
        sees: text.vision.is_some(),
        host: None,
    };
    let gpu = on_gpu.as_ref().map(|share| share.gpu.clone());
    Ok(Loaded {
        eyes: text.vision.clone().map(|found| Eyes::new(found, threads, options.quantize != Quantize::None, gpu)),
        adapters: Registry::new(spec.clone(), info.name.clone()),
        info,
        text,
        runner,
        on_gpu,
        latest_answer: Vec::new(),
        drafts_for: Weak::new(),
        has_refused_drafts: false,
        reader: Reader::default(),
        files: None,
        has_failed_to_save: false,
    })
}

/// Copies the weights to their back ends, and says which those are. `gpu` comes with its number of layers.
fn build(
    spec: &Spec,
    mut tensors: Weights<Tensor, Tensor>,
    gpu: Option<(&Arc<Gpu>, usize)>,
    threads: usize,
    pages: (usize, Paging),
    job: &Job,
) -> Result<(Box<dyn Model>, String)> {
    let back = gpu
        .filter(|&(_, layers)| layers < spec.layers.len())
        .map(|(_, layers)| tensors.split_off(spec.layers.len() - layers));
    let bytes = back.iter().chain([&tensors]).flat_map(Weights::matrices).map(Tensor::bytes).sum();
    let progress = &mut job.progress(Stage::Loading, bytes);
    Ok(match (gpu, back) {
        (None, _) => with_best!(simd => {
            let model = cpu::load(simd, spec, &tensors, threads, pages, progress)?;
            (Box::new(model) as Box<dyn Model>, format!("cpu {}", simd.name()))
        }),
        (Some((gpu, _)), None) => (Box::new(candle::load(gpu, spec, &tensors, progress)?), gpu.id.device.to_string()),
        (Some((gpu, layers)), Some(back)) => {
            let back = candle::load(gpu, spec, &back, progress)?;
            let model = with_best!(simd => {
                let front = cpu::load(simd, spec, &tensors, threads, pages, progress)?;
                Box::new(SplitModel::new(front, back)) as Box<dyn Model>
            });
            (model, format!("{} {layers}/{} + cpu", gpu.id.device, spec.layers.len()))
        }
    })
}
