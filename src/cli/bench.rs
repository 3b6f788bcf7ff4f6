//! `sconce bench`: prefill and decode speed, measured as `llama-bench` does.

use serde::Serialize;

use super::failure::{Failure, Outcome};
use super::options::{Adapters, MAX_TOKENS, count};
use super::runner::{Runner, stopped};
use super::setup::Setup;
use super::{locate, output};
use crate::engine::protocol::{Command, Event, Speed, Trial};
use crate::{os, units};

const EXAMPLES: &str = "\
Examples:
  sconce bench -m model.gguf
  sconce bench -p 512 -n 64 -d 0,4096 -r 3 --threads 2 --json";

/// Measure prefill and decode speed
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Tokens to read at once; 0 skips prefill
    #[arg(short = 'p', long, value_name = "N", default_value_t = 512, value_parser = count(0, MAX_TOKENS))]
    prefill: usize,
    /// Tokens to compute one by one; 0 skips decode
    #[arg(short = 'n', long, value_name = "N", default_value_t = 64, value_parser = count(0, MAX_TOKENS))]
    decode: usize,
    /// Tokens already in the cache; each depth is measured in turn
    #[arg(short, long, value_name = "N,...", default_value = "0", value_delimiter = ',', value_parser = count(0, MAX_TOKENS))]
    depth: Vec<usize>,
    /// Runs to take the median of
    #[arg(short, long, value_name = "N", default_value_t = 3, value_parser = count(1, 10_000))]
    repeats: usize,
    #[command(flatten)]
    pub adapters: Adapters,
}

#[derive(Serialize)]
struct Row<'a> {
    depth: usize,
    prefill_tok_s: Option<f64>,
    decode_tok_s: Option<f64>,
    peak_rss_bytes: Option<u64>,
    #[serde(flatten)]
    ran_on: output::RanOn<'a>,
}

pub fn start(args: &Args, mut setup: Setup) -> Outcome {
    let Args { prefill, decode, repeats, .. } = *args;
    if prefill == 0 && decode == 0 {
        return Err(Failure::usage("-p 0 with -n 0 leaves nothing to measure."));
    }
    let needed = args.depth.iter().max().unwrap_or(&0).saturating_add(prefill.max(decode));
    let context = *setup.options.loading.context.get_or_insert(needed);
    if context < needed {
        return Err(Failure::usage(format!("this benchmark needs a context of {needed} tokens, not {context}.")));
    }
    let specialists = locate::chosen_specialists(&setup)?;
    let mut runner = Runner::start(&setup)?;
    runner.load(setup.load_options(locate::chosen(&setup)?))?;
    runner.adapt(&specialists)?.iter().for_each(|text| output::note(text));
    let model = runner.model()?;
    let added: String = specialists.iter().map(|choice| format!(" + {}", choice.label())).collect();
    output::note(&format!("{} {}{added} on {}, threads {}", model.name, model.format, model.backend, model.threads));
    if !setup.options.json {
        columns(["depth", "prefill tok/s", "decode tok/s", "peak memory"].map(|title| Some(title.to_owned())))?;
    }
    for &depth in &args.depth {
        let last = runner.call(Command::Measure(Trial { depth, prefill, decode, repeats }))?;
        let Event::Measured(Speed { prefill_tok_s, decode_tok_s }) = last else { return Err(stopped()) };
        let model = runner.model()?;
        let row =
            Row { depth, prefill_tok_s, decode_tok_s, peak_rss_bytes: os::peak_rss_bytes(), ran_on: model.into() };
        if setup.options.json {
            output::json(&row)?;
        } else {
            let [prefill, decode] = [prefill_tok_s, decode_tok_s].map(|speed| speed.map(|x| format!("{x:.1}")));
            columns([Some(depth.to_string()), prefill, decode, row.peak_rss_bytes.map(units::bytes)])?;
        }
    }
    Ok(())
}

fn columns(cells: [Option<String>; 4]) -> Outcome {
    let [depth, prefill, decode, memory] = cells.map(|cell| cell.unwrap_or_else(|| "n/a".into()));
    output::text(&format!("{depth:>7} {prefill:>15} {decode:>14} {memory:>13}\n"))
}
