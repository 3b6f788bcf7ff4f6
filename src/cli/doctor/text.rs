//! `sconce doctor` for people: a block for each part of the machine, and the problems last.

use super::device::Choice;
use super::folders::Folder;
use super::report::{Memory, Processor, Report};
use crate::app::figures::or_unavailable;
use crate::cli::table::one_line;
use crate::monitor::Gpu;
use crate::units;

const LABEL_WIDTH: usize = 13;

type Row = (&'static str, Option<String>);

pub fn draw(report: &Report) -> String {
    let mut blocks = vec![block("CPU", processor(&report.cpu)), block("Memory", memory(&report.memory))];
    blocks.extend(report.gpus.iter().enumerate().map(|(index, one)| block(&format!("GPU {index}"), gpu(one))));
    blocks.extend(report.gpu_note.iter().map(|note| format!("GPU\n{}", line(note))));
    let advice = report.device.advice.as_deref().map(line).unwrap_or_default();
    blocks.push(block("Device", device(&report.device)) + &advice);
    if !report.folders.is_empty() {
        blocks.push(block("Folders", report.folders.iter().map(folder).collect()));
    }
    if !report.stores.is_empty() {
        let lines = report.stores.iter().map(|store| line(&format!("{} ({})", store.path, store.source)));
        blocks.push(format!("Models are looked for in\n{}", lines.collect::<String>()));
    }
    blocks.push(match report.problems.as_slice() {
        [] => "No problems found.\n".to_owned(),
        problems => format!("Problems\n{}", problems.iter().map(|problem| line(problem)).collect::<String>()),
    });
    blocks.join("\n")
}

fn block(title: &str, rows: Vec<Row>) -> String {
    let rows = rows.into_iter().map(|(label, value)| line(&format!("{label:LABEL_WIDTH$}{}", or_unavailable(value))));
    format!("{title}\n{}", rows.collect::<String>())
}

fn line(text: &str) -> String {
    format!("  {}\n", one_line(text))
}

fn processor(cpu: &Processor) -> Vec<Row> {
    let facts = &cpu.facts;
    let busy = (!cpu.busy.is_empty()).then(|| cpu.busy.iter().sum::<f32>() / cpu.busy.len() as f32);
    vec![
        ("name", facts.name.clone()),
        ("cores", Some(format!("{} physical, {} logical", facts.physical_cores, facts.logical_cores))),
        ("busy", busy.map(units::percent)),
        ("features", Some(facts.features.join(" ")).filter(|features| !features.is_empty())),
        ("kernels", Some(cpu.kernels.to_owned())),
    ]
}

fn memory(memory: &Memory) -> Vec<Row> {
    let size = |bytes: Option<u64>| bytes.map(units::bytes);
    let limit = if memory.is_container_limit { ", the container's limit" } else { "" };
    let swap = match memory.swap_total_bytes {
        Some(0) => Some("none".to_owned()),
        total => pair(size(memory.swap_used_bytes), " of ", size(total)),
    };
    vec![
        ("total", size(memory.total_bytes).map(|total| total + limit)),
        ("available", size(memory.available_bytes)),
        ("swap", swap),
        ("ours", pair(size(memory.resident_bytes), ", peak ", size(memory.peak_resident_bytes))),
        ("bandwidth", memory.bandwidth_gb_s.map(|gb_s| format!("{gb_s:.1} GB/s"))),
    ]
}

fn gpu(gpu: &Gpu) -> Vec<Row> {
    let size = |bytes: Option<u64>| bytes.map(units::bytes);
    let watts = |watts: Option<f32>| watts.map(|watts| format!("{watts:.0} W"));
    let mhz = |mhz: Option<u32>| mhz.map(|mhz| format!("{mhz} MHz"));
    let mut rows = vec![("name", gpu.name.clone()), ("UUID", gpu.uuid.clone()), ("PCI", gpu.pci.clone())];
    if gpu.lost {
        rows.push(("state", Some("lost".to_owned())));
        return rows;
    }
    rows.extend([
        ("VRAM", pair(size(gpu.vram_used_bytes), " of ", size(gpu.vram_total_bytes))),
        ("ours", size(gpu.vram_ours_bytes)),
        ("busy", gpu.busy.map(units::percent)),
        ("temperature", gpu.temperature_c.map(|celsius| format!("{celsius} °C"))),
        ("power", pair(watts(gpu.power_w), " of ", watts(gpu.power_limit_w))),
        ("energy", gpu.energy_j.map(|joules| format!("{} J", units::count(joules as usize)))),
        ("clock", pair(mhz(gpu.clock_mhz), " of ", mhz(gpu.max_clock_mhz))),
        ("VRAM clock", mhz(gpu.memory_clock_mhz)),
    ]);
    rows.extend(gpu.peak_bandwidth_gb_s.map(|gb_s| ("bandwidth", Some(format!("~{gb_s:.0} GB/s")))));
    rows.extend(gpu.throttle.map(|cause| ("state", Some(format!("throttled by {cause}")))));
    rows
}

fn device(choice: &Choice) -> Vec<Row> {
    let features = if choice.features.is_empty() { "none".into() } else { choice.features.join(", ") };
    let why = choice.why.as_ref().map(|why| format!(", because {why}")).unwrap_or_default();
    let mut rows = vec![("GPU support", Some(features)), ("chosen", choice.chosen.clone().map(|chosen| chosen + &why))];
    let known =
        [("name", choice.name.clone()), ("UUID", choice.uuid.clone()), ("room", choice.room_bytes.map(units::bytes))];
    rows.extend(known.into_iter().filter(|(_, value)| value.is_some()));
    rows
}

fn folder(folder: &Folder) -> Row {
    let state = match (folder.writable, folder.exists) {
        (false, _) => " (cannot be written to)",
        (true, false) => " (not made yet)",
        (true, true) => "",
    };
    (folder.name, Some(format!("{}{state}", folder.path)))
}

/// Unknown only if both are.
fn pair(first: Option<String>, between: &str, second: Option<String>) -> Option<String> {
    (first.is_some() || second.is_some()).then(|| [first, second].map(or_unavailable).join(between))
}
