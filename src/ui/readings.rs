//! The figures that the rail and the status line share.

use crate::app::App;
use crate::app::figures::{self, UNAVAILABLE, or_unavailable};
use crate::engine::protocol::{ServerFigures, UNKNOWN_CONTEXT, Vram};
use crate::monitor::Gpus;
use crate::units;

pub const NO_GPU: &str = "no GPU found";

pub fn speed(app: &App) -> String {
    or_unavailable(app.meters.decode_tok_s.map(figures::speed))
}

/// The KV cache's active tokens, of the most that one conversation can have.
pub fn context(app: &App) -> Option<String> {
    Some(tokens(app.meters.cache?.active_tokens, app.model.as_ref()?.context))
}

pub fn tokens(used: usize, total: usize) -> String {
    format!("{} / {}", units::count(used), units::count(total))
}

pub fn memory(used_bytes: Option<u64>, total_bytes: Option<u64>) -> String {
    match [used_bytes, total_bytes].map(|bytes| bytes.map(units::bytes)) {
        [None, None] => UNAVAILABLE.into(),
        sizes => sizes.map(or_unavailable).join(" / "),
    }
}

/// The GPUs that hold our models, else all of them, together. Without NVML, what our models hold.
pub fn vram(app: &App) -> String {
    let held: u64 = app.live().vram().iter().map(Vram::bytes).sum();
    match &app.meters.machine.gpus {
        Gpus::Unknown | Gpus::Absent(_) if held > 0 => units::bytes(held),
        Gpus::Unknown => UNAVAILABLE.into(),
        Gpus::Absent(_) => NO_GPU.into(),
        Gpus::Found(all) => {
            let cards = app.live().cards();
            let ours: Vec<_> = cards.iter().filter(|card| card.held.is_some()).filter_map(|card| card.nvml).collect();
            let gpus: Vec<_> =
                if ours.is_empty() { all.iter().collect() } else { ours.iter().map(|card| card.1).collect() };
            let used = gpus.iter().map(|gpu| gpu.vram_used_bytes).sum();
            memory(used, gpus.iter().map(|gpu| gpu.vram_total_bytes).sum())
        }
    }
}

pub fn cpu(app: &App) -> String {
    or_unavailable(figures::cpu_busy(&app.meters.machine).map(units::percent))
}

/// What a server reports beside the use of its KV cache, the most telling first.
pub fn of_server(figures: &ServerFigures, context: usize) -> [(&'static str, Option<String>); 6] {
    let count = |count: Option<u64>| count.map(|count| units::count(count as usize));
    let context = figures.context.or(Some(context)).filter(|&tokens| tokens != UNKNOWN_CONTEXT);
    [
        ("running", count(figures.running)),
        ("waiting", count(figures.waiting)),
        ("decode", figures.decode_tok_s.map(figures::speed)),
        ("prefill", figures.prefill_tok_s.map(figures::speed)),
        ("VRAM", figures.vram_bytes.map(units::bytes)),
        ("context", context.map(figures::tokens)),
    ]
}
