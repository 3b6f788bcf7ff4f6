//! `sconce embed`: a unit vector for each line of stdin.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::failure::{Failure, Outcome};
use super::runner::{Runner, stopped};
use super::setup::Setup;
use super::{interrupt, lines, locate, output, routing};
use crate::engine::protocol::{Command, Event};
use crate::error::{Error, InFile};
use crate::library::{self, Found};
use crate::{aside, engine};

const EXAMPLES: &str = "\
Examples:
  sconce embed --json < sentences.txt
  echo 'The lamp is lit.' | sconce embed -m intfloat/e5-small-v2

-m names a sentence encoder, or a chat model whose hidden states are pooled. Without it, the config's encoder is used.";

/// Lines that have arrived go to the engine together, up to this many.
const MOST_LINES: usize = 32;

/// Print a unit vector for each line of stdin
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {}

#[derive(Serialize)]
struct Report<'a> {
    embedding: &'a [f32],
}

pub fn start(setup: &Setup) -> Outcome {
    if !setup.options.loading.adapters.names.is_empty() {
        return Err(Failure::usage("an embedding is made with no specialist. Leave out -a."));
    }
    let mut runner = Runner::start(setup)?;
    let encoder = prepare(&mut runner, setup)?;
    if io::stdin().is_terminal() {
        output::note("Reading from the keyboard. Ctrl+D ends the text.");
    }
    let (lines, mut count) = (lines::read_aside(None, MOST_LINES)?, 0);
    while let Some(first) = aside::receive(&lines, interrupt::pressed).map_err(|_| Failure::Interrupted)? {
        let (mut texts, mut fault) = (Vec::new(), Ok(()));
        for line in [first].into_iter().chain(lines.try_iter().take(MOST_LINES)) {
            count += 1;
            let text = line.in_file(Path::new("stdin"));
            fault = text
                .and_then(|text| text.map_err(|cause| Error::new(format!("line {count}: {cause}"))))
                .map(|text| texts.push(text));
            if fault.is_err() {
                break;
            }
        }
        let Event::Embedded(vectors) = runner.call(Command::Embed(encoder.clone(), texts))? else {
            return Err(stopped());
        };
        for embedding in &vectors {
            match setup.options.json {
                true => output::json(&Report { embedding })?,
                false => output::text(&(embedding.iter().map(f32::to_string).collect::<Vec<_>>().join(" ") + "\n"))?,
            }
        }
        fault?;
    }
    Ok(())
}

/// Returns the encoder, or else loads the chat model that stands in for one.
fn prepare(runner: &mut Runner, setup: &Setup) -> Outcome<Option<PathBuf>> {
    let path = match setup.options.loading.model.as_ref().map(|name| library::find(name, &setup.folders)).transpose()? {
        Some(Found::Local(path)) => path,
        Some(Found::Remote(repo)) => locate::announce_and_download(library::download_encoder, &repo, setup)?,
        None => match routing::encoder(setup)? {
            None => locate::chosen(setup)?,
            encoder => return Ok(encoder),
        },
    };
    if engine::is_encoder(&path) { Ok(Some(path)) } else { runner.load(setup.load_options(path)).map(|()| None) }
}
