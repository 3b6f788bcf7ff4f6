//! Where a model will run, and what it will take there. The picker's estimate and the load itself use the same plan.

use super::backend::{PageLayout, candle, cpu, page_bytes};
use super::budget::{self, Budget, GPU_KV, VramShare};
use super::kv::{LEAST_STATES, PAGE_TOKENS};
use super::outline::{Form, ModelOutline};
use super::protocol::{Device, Estimate, GpuId, LoadOptions, Offer, Placement};
use crate::error::Result;
use crate::units::bytes;

/// Unless a context is asked for, layers leave the GPU only to make room for this many tokens.
const LEAST_CONTEXT: usize = 8192;
/// Both were measured with SmolLM2 on Linux.
const PROGRAM_BYTES: u64 = 14 << 20;
const TOKENIZER_BYTES_PER_TOKEN: u64 = 280;

pub struct Plan<'a> {
    pub form: &'a Form,
    pub placement: Placement,
    pub budget: Budget,
    /// The part of each page that is on the GPU.
    pub page_vram_bytes: usize,
    /// What must be free on the GPU.
    pub vram_bytes: u64,
}

impl ModelOutline {
    /// `total_bytes` is the machine's memory. `tokens_in_use` are those of a conversation that has to go on.
    pub(super) fn plan(
        &self,
        options: &LoadOptions,
        total_bytes: Option<u64>,
        offer: &Offer,
        tokens_in_use: usize,
    ) -> Result<Plan<'_>> {
        let (spec, layers) = (&self.spec, self.spec.layers.len());
        let state_part = |gpu_layers: usize| spec.state_bytes(layers - gpu_layers..layers);
        let settle = |page_bytes, vram| {
            budget::settle(options, spec.trained_context, [page_bytes, state_part(layers)], total_bytes, vram)
        };
        let on_cpu = |because: &str| {
            let why = match because {
                "" => "Running on the CPU.".to_owned(),
                _ => format!("Running on the CPU, because {because}."),
            };
            let placement = Placement { gpu: None, gpu_layers: 0, layers, why };
            let budget = settle(page_bytes(spec, options.kv), None)?;
            Ok(Plan { form: &self.usual, placement, budget, page_vram_bytes: 0, vram_bytes: 0 })
        };
        let (gpu, room) = match offer {
            Offer::Cpu { why } => return on_cpu(why),
            Offer::Gpu { gpu, room_bytes } => (gpu, *room_bytes),
        };
        let is_real = gpu.device != Device::CandleCpu;
        if let Some(obstacle) = candle::obstacle(spec, is_real) {
            return on_cpu(obstacle);
        }

        let page_bytes = page_bytes(spec, GPU_KV);
        let tokens = options.context.unwrap_or(LEAST_CONTEXT.max(2 * tokens_in_use).min(spec.trained_context));
        let pages =
            (tokens.div_ceil(PAGE_TOKENS) as u64).min(options.kv_budget_bytes.unwrap_or(u64::MAX) / page_bytes as u64);
        let page_part = |gpu_layers: usize| PageLayout::new(spec, layers - gpu_layers..layers, GPU_KV).bytes();
        let fixed = |form: &Form, gpu_layers| {
            form.bytes(gpu_layers)[1]
                + candle::work_bytes(spec, gpu.device)
                + (LEAST_STATES * state_part(gpu_layers)) as u64
        };
        let needs = |form, gpu_layers| {
            fixed(form, gpu_layers).saturating_add(pages.saturating_mul(page_part(gpu_layers) as u64))
        };
        let limit = match options.vram_budget_bytes {
            Some(budget) if budget == room => format!("vram_budget_mb allows only {}", bytes(room)),
            _ => format!("there is room for only {} beside the driver's share", bytes(room)),
        };
        let most = options.gpu_layers.map_or(layers, |most| most.min(layers));
        let halves = self.halves.iter().filter(|_| is_real && most == layers).map(|form| (form, layers));
        let splits = (1..=layers).filter(|gpu_layers| spec.can_split_at(layers - gpu_layers));
        let fewest = splits.clone().next().unwrap_or(layers);
        if (1..fewest).contains(&most) {
            return on_cpu(&format!("its last {fewest} layers share their keys and values, and gpu_layers is {most}"));
        }
        let splits = splits.rev().filter(|&gpu_layers| gpu_layers <= most);
        let mut choices = halves.chain(splits.map(|gpu_layers| (&self.usual, gpu_layers)));
        let Some((form, gpu_layers)) = choices.find(|&(form, gpu_layers)| needs(form, gpu_layers) <= room) else {
            let least = bytes(needs(&self.usual, fewest));
            let some = if fewest == 1 { "one layer".to_owned() } else { format!("{fewest} layers") };
            return on_cpu(&format!("{some} and the output head need {least} on {}, and {limit}", named(gpu)));
        };

        let page_vram_bytes = page_part(gpu_layers);
        // Some is left over for specialists.
        let (spare, state_vram_bytes) = ((room - needs(form, gpu_layers)) / 8 * 7, state_part(gpu_layers) as u64);
        let spare_states = (spare / 4).checked_div(state_vram_bytes);
        let most_states = spare_states.map_or(usize::MAX, |spare| LEAST_STATES + spare as usize);
        let spare_pages = (spare - spare_states.unwrap_or(0) * state_vram_bytes) / page_vram_bytes as u64;
        let most_pages = usize::try_from(pages + spare_pages).unwrap_or(usize::MAX);
        let budget = settle(
            page_bytes,
            Some(VramShare { page_bytes: if gpu.shares_ram { 0 } else { page_vram_bytes }, most_pages, most_states }),
        )?;
        let shared = format!("Running {gpu_layers} of {layers} layers on {} and the rest on the CPU", named(gpu));
        let why = match gpu_layers {
            _ if layers == 1 => format!("Running on {}.", named(gpu)),
            _ if gpu_layers == layers => format!("Running on {}, which holds all {layers} layers.", named(gpu)),
            _ if gpu_layers == most => format!("{shared}, because gpu_layers is {most}."),
            _ => format!("{shared}, because the whole model needs {} and {limit}.", bytes(needs(form, layers))),
        };
        let placement = Placement { gpu: Some(gpu.clone()), gpu_layers, layers, why };
        Ok(Plan { form, placement, budget, page_vram_bytes, vram_bytes: needs(form, gpu_layers) })
    }

    /// Fails as a load would if the context cannot be had. `total_bytes` is the machine's memory.
    pub fn estimate(&self, options: &LoadOptions, total_bytes: Option<u64>, offer: &Offer) -> Result<Estimate> {
        let Plan { form, placement, budget, page_vram_bytes, .. } = self.plan(options, total_bytes, offer, 0)?;
        let (spec, pages) = (&self.spec, budget.context.div_ceil(PAGE_TOKENS) as u64);
        let layers = spec.layers.len();
        let states = |on_top: usize| (budget.states * spec.state_bytes(layers - on_top..layers)) as u64;
        let (state_bytes, state_vram_bytes) = (states(layers), states(placement.gpu_layers));
        let [in_ram, in_vram] = form.bytes(placement.gpu_layers);
        let gpu_work = placement.gpu.as_ref().map_or(0, |gpu| candle::work_bytes(spec, gpu.device));
        let cpu_work = if placement.gpu_layers < spec.layers.len() { cpu::scratch_bytes(spec) } else { 0 };
        Ok(Estimate {
            placement,
            quantised_to: form.target.map(|target| target.dtype().name()),
            context: budget.context,
            weight_bytes: in_ram + in_vram,
            kv_bytes: pages * page_bytes(spec, budget.paging.kv) as u64 + state_bytes,
            other_bytes: cpu_work + gpu_work + TOKENIZER_BYTES_PER_TOKEN * spec.vocab as u64 + PROGRAM_BYTES,
            vram_bytes: in_vram + pages * page_vram_bytes as u64 + state_vram_bytes + gpu_work,
            token_bytes: form.token_bytes(),
        })
    }
}

fn named(gpu: &GpuId) -> String {
    format!("{} ({})", gpu.device, gpu.name)
}
