//! `sconce list` for people: two tables, and where to put more.

use super::report::{Adapter, Model, Report};
use crate::app::figures::{self, or_unavailable};
use crate::cli::output::{self, shorten};
use crate::cli::table::Align::{Left, Right};
use crate::cli::table::{self, Row};
use crate::config::Folders;
use crate::library::{self, STARTER, STARTER_BYTES, Suggestion};
use crate::{os, printable, units};

const MAX_DESCRIPTION_CHARS: usize = 72;

pub fn draw(report: &Report, folders: &Folders) -> String {
    let mut models = String::new();
    if !report.models.is_empty() {
        let columns =
            [("name", Left), ("size", Right), ("format", Left), ("memory", Left), ("tok/s", Right), ("source", Left)];
        let (usable, broken): (Vec<_>, Vec<_>) = report.models.iter().partition(|model| model.error.is_none());
        models = table::draw_within(output::columns(), columns, usable.into_iter().chain(broken).map(model));
    }
    if report.models.iter().all(|model| model.error.is_some()) {
        let size = units::bytes(STARTER_BYTES);
        models += &format!("  None to run yet. Start `sconce`, and it offers to download {STARTER} ({size}).\n");
        models.extend(library::suggestions(os::memory().map(|memory| memory.total_bytes)).into_iter().map(suggestion));
    }
    for (repo, bytes) in library::unfinished_downloads(&folders.hub) {
        models += &format!("  {repo} is partly downloaded ({}). `sconce pull` resumes it.\n", units::bytes(bytes));
    }
    let columns =
        [("name", Left), ("size", Right), ("rank", Right), ("source", Left), ("fits", Left), ("description", Left)];
    let specialists = table::draw_within(output::columns(), columns, report.adapters.iter().map(specialist));
    let base = report.model.map(|name| format!(", checked against {name}")).unwrap_or_default();
    printable::text(&format!(
        "Models\n{models}\nSpecialists{base}\n{specialists}\n\
         Add GGUF files and Hugging Face folders to {}\nAdd LoRA adapters to {}\n",
        folders.models.display(),
        folders.adapters.display()
    ))
}

fn suggestion(Suggestion { spec, name, bytes, licence, note }: &Suggestion) -> String {
    format!("  Or `sconce pull {spec}`: {name}, {note} (~{}, {licence}).\n", units::bytes(*bytes))
}

fn model(model: &Model) -> Row<6> {
    let format = model.format.map(|stored| model.quantised_to.map_or(stored.into(), |to| format!("{stored} → {to}")));
    let memory = model.weight_bytes.map(|bytes| {
        let verdict = model.fits.map_or("", |fits| if fits { ", fits" } else { ", too large" });
        let Some(share) = model.placement.as_ref().and_then(figures::gpu_share) else {
            let estimate = model.estimated_bytes.map(|all| format!("~{}", units::bytes(all)));
            return format!("{}{verdict}", estimate.unwrap_or_else(|| units::bytes(bytes)));
        };
        let [vram, ram] = [model.estimated_vram_bytes, model.estimated_ram_bytes]
            .map(|bytes| or_unavailable(bytes.map(units::bytes)));
        format!("{share}: ~{vram} VRAM, ~{ram} RAM{verdict}")
    });
    let cells = [
        Some(model.name.to_owned()),
        Some(units::bytes(model.bytes)),
        format,
        memory,
        model.decode_tok_s.map(|speed| format!("{speed:.1}")),
        Some(model.source.to_owned()),
    ];
    Row { cells: cells.map(or_unavailable), remark: model.error.clone() }
}

fn specialist(adapter: &Adapter) -> Row<6> {
    let cells = [
        Some(adapter.name.to_owned()),
        adapter.bytes.map(units::bytes),
        adapter.rank.map(|rank| rank.to_string()),
        Some(adapter.source.to_owned()),
        adapter.fits.map(|fits| if fits { "yes" } else { "no" }.to_owned()),
        Some(adapter.description.map(in_brief).unwrap_or_default()),
    ];
    let problem = adapter.error.as_ref().or(adapter.reason.as_ref());
    Row { cells: cells.map(or_unavailable), remark: problem.map(|problem| format!("{}: {problem}", adapter.name)) }
}

fn in_brief(description: &str) -> String {
    shorten(&description.split_whitespace().collect::<Vec<_>>().join(" "), MAX_DESCRIPTION_CHARS)
}
