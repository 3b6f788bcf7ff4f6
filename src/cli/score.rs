//! `sconce score`: how likely the model finds a text.

use std::fmt::Write;

use serde::Serialize;

use super::failure::Outcome;
use super::options::Adapters;
use super::runner::{Runner, stopped};
use super::setup::Setup;
use super::{input, locate, output};
use crate::engine::protocol::{Command, Event, Score};
use crate::error::Error;

const EXAMPLES: &str = "\
Examples:
  sconce score < essay.txt
  printf 'The lamp is lit.' | sconce score --quantize none --json";

/// Print the log-probability of each token of stdin, and the perplexity
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    pub adapters: Adapters,
}

#[derive(Serialize)]
struct Report<'a> {
    tokens: Vec<u32>,
    logprobs: Vec<f32>,
    perplexity: f64,
    #[serde(flatten)]
    ran_on: output::RanOn<'a>,
}

pub fn start(setup: &Setup) -> Outcome {
    let text = input::exact()?;
    if text.is_empty() {
        return Err(Error::new("The input is empty. Pipe in the text to score.").into());
    }
    let specialists = locate::chosen_specialists(setup)?;
    let mut runner = Runner::start()?;
    runner.load(setup.load_options(locate::chosen(setup)?))?;
    runner.adapt(&specialists)?.iter().for_each(|text| output::note(text));
    let Event::Scored(Score { tokens, logprobs }) = runner.call(Command::Score(text))? else { return Err(stopped()) };
    if logprobs.is_empty() {
        return Err(Error::new("The text is a single token, and scoring needs at least two.").into());
    }
    let mean = logprobs.iter().copied().map(f64::from).sum::<f64>() / logprobs.len() as f64;
    let report = Report { tokens, logprobs, perplexity: (-mean).exp(), ran_on: runner.model()?.into() };
    if setup.options.json { output::json(&report) } else { output::text(&table(&report)) }
}

fn table(report: &Report) -> String {
    let mut table = format!("{:>8} {:>10}\n", "token", "logprob");
    let logprobs = std::iter::once("-".to_owned()).chain(report.logprobs.iter().map(|x| format!("{x:.4}")));
    for (token, logprob) in report.tokens.iter().zip(logprobs) {
        let _ = writeln!(table, "{token:>8} {logprob:>10}");
    }
    table + &format!("perplexity {:.4}\n", report.perplexity)
}
