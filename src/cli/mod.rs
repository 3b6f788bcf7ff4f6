//! The command line: a file for each subcommand, and what they share.

mod answer;
mod batch;
mod batch_request;
mod bench;
mod chat;
mod chats;
mod compare;
mod doctor;
mod embed;
mod failure;
mod input;
mod interrupt;
mod lines;
mod list;
mod locate;
mod manual;
mod memory;
mod options;
mod output;
mod progress;
mod pull;
mod routing;
mod run;
mod runner;
mod score;
mod serving;
mod setup;
mod table;
mod tokenize;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use failure::{Failure, Outcome};
use options::Options;
use setup::Setup;

const EXAMPLES: &str = "\
Examples:
  sconce                                 chat with the last model used
  sconce --continue                      reopen the last chat
  sconce -m ~/models/llama.gguf          chat with a file
  sconce -a sql                          chat with a specialist
  sconce -a auto                         let the right specialist answer each message
  sconce --server http://lab:8000/v1     chat with a model on vLLM, llama-server or Ollama
  sconce list                            show the models and specialists
  sconce pull OWNER/REPO                 download one from Hugging Face
  sconce run \"Why is the sky blue?\"      print one answer
  git diff | sconce run \"Sum this up.\"   add piped text to the prompt";

/// A full-screen terminal chat for language models that run on your own machine.
#[derive(Parser)]
#[command(name = "sconce", version, after_help = EXAMPLES, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    chat: chat::Args,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Score(score::Args),
    Tokenize(tokenize::Args),
    Embed(embed::Args),
    Bench(bench::Args),
    List(list::Args),
    Pull(pull::Args),
    Chats(chats::Args),
    Doctor(doctor::Args),
    Completions(manual::Completions),
    Man(manual::Pages),
}

impl Command {
    /// The `-a` arguments that follow the subcommand.
    fn adapters(&self) -> &[String] {
        match self {
            Self::Run(args) => &args.adapters.names,
            Self::Score(args) => &args.adapters.names,
            Self::Tokenize(args) => &args.adapters.names,
            Self::Bench(args) => &args.adapters.names,
            _ => &[],
        }
    }
}

/// Runs the program with the arguments of this process.
pub fn main() -> ExitCode {
    crate::os::share_one_heap();
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            return Failure::Usage(manual::with_fitting_help(error))
                .report(std::env::args_os().any(|argument| argument == "--json"));
        }
    };
    let json = match &cli.command {
        Some(Command::Run(run)) => cli.options.json || run.is_batch(),
        Some(_) => cli.options.json,
        None => false,
    };
    dispatch(cli).map_or_else(|failure| failure.report(json), |()| ExitCode::SUCCESS)
}

fn dispatch(Cli { command, chat, mut options }: Cli) -> Outcome {
    if let Some(problem) = options.answering.problem() {
        return Err(Failure::usage(problem));
    }
    let Some(command) = command else { return chat::start(&chat, options) };
    if chat.continues {
        return Err(Failure::usage("--continue reopens the chat, and goes with no subcommand."));
    }
    let is_local = matches!(command, Command::Score(_) | Command::Tokenize(_) | Command::Embed(_) | Command::Bench(_));
    let names_a_server = options.loading.model.as_deref().and_then(crate::library::served::named).is_some();
    if is_local && (options.serving.server.is_some() || names_a_server) {
        return Err(Failure::usage(
            "this subcommand needs a model on this machine. A server's models work in run and the chat.",
        ));
    }
    options.loading.adapters.names.extend_from_slice(command.adapters());
    match command {
        Command::Run(args) => run::start(args, prepare(options)?),
        Command::Score(args) => score::start(&args, &prepare(options)?),
        Command::Tokenize(args) => tokenize::start(&args, &prepare(options)?),
        Command::Embed(_) => embed::start(&prepare(options)?),
        Command::Bench(args) => bench::start(&args, prepare(options)?),
        Command::List(_) => list::start(&prepare(options)?),
        Command::Pull(args) => pull::start(&args, &prepare(options)?),
        Command::Chats(args) => chats::start(args, options.json),
        Command::Doctor(args) => doctor::start(&args, &options),
        Command::Completions(args) => manual::completions(&args),
        Command::Man(args) => manual::pages(&args),
    }
}

fn prepare(options: Options) -> Outcome<Setup> {
    let setup = Setup::load(options)?;
    interrupt::watch();
    crate::runtime::guard_files();
    Ok(setup)
}
