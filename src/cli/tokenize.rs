//! `sconce tokenize`: the ids that a model would receive.

use super::failure::Outcome;
use super::options::Adapters;
use super::setup::{self, Setup};
use super::{batch_request, input, interrupt, locate, output};
use crate::engine::{self, protocol::Prompt};
use crate::error::{Error, Result};

const EXAMPLES: &str = "\
Examples:
  sconce tokenize < essay.txt | wc -w
  printf 'Hello' | sconce tokenize --bare --json
  echo '[{\"role\": \"user\", \"content\": \"Hello\"}]' | sconce tokenize --chat";

/// Print the token ids of stdin, without loading weights
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Add no special tokens, such as BOS
    #[arg(long, conflicts_with = "chat")]
    bare: bool,
    /// Read a JSON array of messages, and put it through the chat template
    #[arg(long)]
    chat: bool,
    #[command(flatten)]
    pub adapters: Adapters,
}

pub fn start(args: &Args, setup: &Setup) -> Outcome {
    let prompt = if args.chat { conversation()? } else { Prompt::Raw(input::exact()?) };
    let prompt = setup.illustrated(prompt, &setup.options.pictures.files)?;
    let specialists = if args.chat { locate::chosen_specialists(setup)? } else { Vec::new() };
    let (model, bare) = (setup.load_options(locate::chosen(setup)?), args.bare);
    let prompt = setup::tuned(prompt, &setup.tuning(&setup.given_tuning()?, &specialists, &model.path));
    let result = interrupt::aside(move || engine::tokenize(&model.path, model.template.as_deref(), &prompt, bare))?;
    result.notice.iter().for_each(|notice| output::note(notice));
    if setup.options.json {
        #[derive(serde::Serialize)]
        struct Report {
            text: String,
            tokens: Vec<u32>,
        }
        return output::json(&Report { text: result.text, tokens: result.tokens });
    }
    if args.chat {
        output::text(&format!("{}\n", result.text))?;
    }
    let ids: Vec<_> = result.tokens.iter().map(u32::to_string).collect();
    output::text(&format!("{}\n", ids.join(" ")))
}

pub fn conversation() -> Result<Prompt> {
    let list = serde_json::from_str(&input::text()?).map_err(|cause| {
        Error::new(format!("--chat reads a JSON array of messages, and this is not JSON: {cause}."))
    })?;
    setup::conversation(batch_request::conversation(list)?).map_err(Error::new)
}
