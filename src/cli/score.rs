//! `sconce score`: how likely the model finds a text.

use std::fmt::Write;

use serde::Serialize;

use super::failure::Outcome;
use super::options::Adapters;
use super::runner::{Runner, stopped};
use super::setup::Setup;
use super::{input, locate, output};
use crate::engine::protocol::{Command, Event, KeysRead, Prompt, Score};
use crate::error::Error;

const EXAMPLES: &str = "\
Examples:
  sconce score < essay.txt
  printf 'The lamp is lit.' | sconce score --quantize none --json";

/// Print the log-probability of each token of stdin, and the perplexity
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Read a JSON array of messages, and score its prompt, with any --image
    #[arg(long)]
    chat: bool,
    /// Under --attention sparse or hnsw, also measure how many of the best keys the index finds
    #[arg(long)]
    audit: bool,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    attention: Option<Retrieved>,
}

#[derive(Serialize)]
struct Retrieved {
    keys_read: f64,
    build_ms: f64,
    recall: Option<f64>,
    weight: Option<f64>,
}

impl Retrieved {
    fn of(keys: KeysRead) -> Option<Self> {
        let mean = |sum: f64| (keys.audit.searches > 0).then(|| sum / keys.audit.searches as f64);
        let (recall, weight) = (mean(keys.audit.recall), mean(keys.audit.weight));
        Some(Self { keys_read: keys.share()?, build_ms: keys.building.as_secs_f64() * 1e3, recall, weight })
    }
}

pub fn start(args: &Args, setup: &Setup) -> Outcome {
    let prompt = if args.chat { super::tokenize::conversation()? } else { Prompt::Raw(input::exact()?) };
    let prompt = setup.illustrated(prompt, &setup.options.pictures.files)?;
    if prompt == Prompt::Raw(String::new()) {
        return Err(Error::new("The input is empty. Pipe in the text to score.").into());
    }
    let specialists = locate::chosen_specialists(setup)?;
    let mut runner = Runner::start(setup)?;
    let mut options = setup.load_options(locate::chosen(setup)?);
    options.attending.is_audited = args.audit;
    runner.load(options)?;
    runner.adapt(&specialists)?.iter().for_each(|text| output::note(text));
    let Event::Scored(Score { tokens, logprobs, keys }) = runner.call(Command::Score(prompt))? else {
        return Err(stopped());
    };
    if logprobs.is_empty() {
        return Err(Error::new("The text is a single token, and scoring needs at least two.").into());
    }
    let mean = logprobs.iter().copied().map(f64::from).sum::<f64>() / logprobs.len() as f64;
    let report = Report {
        tokens,
        logprobs,
        perplexity: (-mean).exp(),
        ran_on: runner.model()?.into(),
        attention: Retrieved::of(keys),
    };
    if setup.options.json { output::json(&report) } else { output::text(&table(&report)) }
}

fn table(report: &Report) -> String {
    let mut table = format!("{:>8} {:>10}\n", "token", "logprob");
    let logprobs = std::iter::once("-".to_owned()).chain(report.logprobs.iter().map(|x| format!("{x:.4}")));
    for (token, logprob) in report.tokens.iter().zip(logprobs) {
        let _ = writeln!(table, "{token:>8} {logprob:>10}");
    }
    if let Some(Retrieved { keys_read, recall, weight, .. }) = report.attention {
        let shares = [("keys read", Some(keys_read)), ("recall", recall), ("weight attended to", weight)];
        table.extend(shares.into_iter().filter_map(|(name, share)| Some(format!("{name} {:.1}%\n", 100.0 * share?))));
    }
    table + &format!("perplexity {:.4}\n", report.perplexity)
}
