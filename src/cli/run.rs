//! `sconce run`: one answer.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use super::answer::Author;
use super::failure::{Failure, Outcome};
use super::options::{Adapters, Stop};
use super::routing::Router;
use super::runner::Runner;
use super::setup::{self, Setup};
use super::{answer, batch, compare, input, locate};
use crate::app::figures::TOKENS_FOR_A_SPEED;
use crate::engine::protocol::{COLUMNS, Speculate};
use crate::error::Error;
use crate::library;

const EXAMPLES: &str = "\
Examples:
  sconce run \"Why is the sky blue?\"
  git diff | sconce run \"Write a commit message for this.\"
  sconce run -m SmolVLM --image cat.jpg \"What is in the picture?\"
  sconce run -a sql \"How many users are there in each country?\"
  sconce run -a auto \"Which files here are larger than 1 GB?\"
  sconce run --compare base,sql,sql:0.5 \"How many orders came in last week?\"
  sconce run --raw --temperature 0 --max-tokens 20 --json \"Once upon a time\"
  echo '{\"prompt\": \"Hello\", \"max_tokens\": 20}' | sconce run --batch -";

/// Stream one answer to stdout, or answer a batch of requests
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What to answer. Piped stdin is the prompt, or is appended to it
    prompt: Option<String>,
    /// Answer JSON requests, one a line, as they arrive; - is stdin
    #[arg(long, value_name = "FILE", conflicts_with = "prompt")]
    batch: Option<PathBuf>,
    /// Answer in 2 to 4 columns at once. Each is base, a specialist or a model, with more specialists after a +
    #[arg(long, value_name = "A,B", value_delimiter = ',', conflicts_with = "batch")]
    compare: Vec<String>,
    #[command(flatten)]
    stop: Stop,
    #[command(flatten)]
    pub adapters: Adapters,
}

impl Args {
    pub fn is_batch(&self) -> bool {
        self.batch.is_some()
    }
}

pub fn start(args: Args, mut setup: Setup) -> Outcome {
    setup.options.answering.stop.texts.extend(args.stop.texts);
    if let Some(file) = &args.batch {
        return batch::start(file, &setup);
    }
    let (given, names) = (&setup.options.answering, &setup.options.loading.adapters.names);
    if !args.compare.is_empty() && !COLUMNS.contains(&args.compare.len()) {
        return Err(Failure::usage("--compare takes 2 to 4 columns with commas between them, as in base,sql."));
    }
    if !args.compare.is_empty() && !names.is_empty() {
        return Err(Failure::usage(
            "each column of --compare names its own specialists, as in sql+shell. Leave out -a.",
        ));
    }
    let prompt = setup::prompt(prompt_text(args.prompt, given.raw)?, given.raw);
    let prompt = prompt.map_err(|cause| Error::new(format!("{cause} Give it as an argument, or pipe it in.")))?;
    let prompt = setup.illustrated(prompt, &setup.options.pictures.files)?;
    if !args.compare.is_empty() {
        return compare::start(&args.compare, &prompt, &setup);
    }
    let (names, is_routed) = library::without_auto(names);
    if setup.options.routing.blend.is_some() && !is_routed {
        return Err(Failure::usage("--blend weighs the specialists that -a auto finds. Add -a auto."));
    }
    let named = locate::checked_specialists(&names, &setup)?;
    let (path, given) = (locate::chosen(&setup)?, setup.given_tuning()?);
    let tuning = setup.tuning(&given, &named, &path);
    let speculate = tuning.drafts().or_else(|name| locate::drafter(name, &setup).map(Speculate::Model))?;
    let mut runner = Runner::start(&setup)?;
    runner.load(setup.load_options(path.clone()))?;
    library::remember(&setup.folders, &path);
    let routed = is_routed.then(|| Router::default().route(&prompt, &mut runner, &setup)).transpose()?;
    let author = Author::take_on(named, routed, &mut runner, setup.options.json)?;
    let tuning = setup.tuning(&given, &author.specialists, &path);
    let request = setup.request(&tuning, setup::tuned(prompt, &tuning), speculate);
    let write = if setup.options.json { answer::as_json } else { answer::as_text };
    let placement = runner.model()?.placement.clone();
    let answer = write(&mut runner, request, &author)?;
    if author.specialists.is_empty()
        && runner.model()?.placement == placement
        && answer.completion_tokens >= TOKENS_FOR_A_SPEED
        && let Some(decode_tok_s) = answer.undrafted_tok_s
    {
        library::record_speed(&setup.folders, &path, &placement, decode_tok_s);
    }
    Ok(())
}

fn prompt_text(argument: Option<String>, raw: bool) -> Outcome<String> {
    if io::stdin().is_terminal() {
        return argument.ok_or_else(|| Failure::usage("run needs a prompt: give it as an argument, or pipe it in."));
    }
    let argument = argument.unwrap_or_default();
    if raw {
        return Ok(argument + &input::exact()?);
    }
    let piped = input::text()?;
    let piped = piped.trim_end_matches(['\r', '\n']);
    let gap = if argument.is_empty() || piped.is_empty() { "" } else { "\n\n" };
    Ok(format!("{argument}{gap}{piped}"))
}
