//! `--help`, `sconce completions` and `sconce man`, which are made from the command line's own description.

use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{Arg, Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

use super::failure::Outcome;
use super::{Cli, output};
use crate::error::InFile;

const COMPLETIONS: &str = "\
Examples:
  eval \"$(sconce completions bash)\"    # in ~/.bashrc
  eval \"$(sconce completions zsh)\"     # in ~/.zshrc, after compinit
  sconce completions fish | source     # in ~/.config/fish/config.fish";
const MAN: &str = "\
Examples:
  sconce man | man -l -
  sconce man ~/.local/share/man/man1";
const DESCRIPTION: &str = "\
With no subcommand, sconce opens a full-screen chat with a GGUF file or a Hugging Face folder, and runs the model \
itself. Enter sends, Esc stops, Ctrl+P picks a model or a specialist (a LoRA adapter), F2 opens the dashboard, F1 lists \
all keys, and Ctrl+D quits. The subcommands are for scripts.";
/// In roff, for the main page.
const REFERENCE: &str = include_str!("reference.roff");

/// Print the completions for a shell
#[derive(clap::Args)]
#[command(after_help = COMPLETIONS)]
pub struct Completions {
    #[arg(ignore_case = true)]
    shell: Shell,
}

/// Print the man page, or write it and one for each subcommand into a folder
#[derive(clap::Args)]
#[command(after_help = MAN)]
pub struct Pages {
    folder: Option<PathBuf>,
}

pub fn completions(args: &Completions) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut for_completing(Cli::command()), "sconce", &mut script);
    // fish's parser fails while the last option has no value yet, and then none would be offered.
    let parse = "argparse -s (__fish_sconce_global_optspecs) -- $cmd";
    let twice = format!("{parse} 2>/dev/null\n    or {parse} ''");
    output::text(&String::from_utf8_lossy(&script).replace(parse, &twice))
}

/// With the usual values of options that take others too.
fn for_completing(command: Command) -> Command {
    let completed = |option: Arg| match option.get_long() {
        // A colon would end the name in zsh's script.
        Some("adapter") => option.value_name("NAME"),
        Some("device") => option.value_parser(["auto", "cpu", "cuda", "metal", "candle-cpu"]),
        Some("preset") => option.value_parser(["precise", "balanced", "creative"]),
        _ => option,
    };
    command.mut_args(completed).mut_subcommands(for_completing)
}

/// Whether a subcommand acts on one of the options that all of them accept.
fn acts_on(subcommand: &str, option: &Arg) -> bool {
    let (id, heading) = (option.get_id().as_str(), option.get_help_heading().unwrap_or_default());
    let loads = heading == "Loading" && id != "no_read_ahead";
    match subcommand {
        "completions" | "man" => false,
        _ if id == "json" => true,
        "run" => id != "no_read_ahead",
        "score" | "tokenize" => loads || heading == "Pictures" || ["system", "thinking", "preset"].contains(&id),
        "embed" => loads || id == "encoder",
        "list" => loads || heading == "A server",
        "bench" | "pull" | "doctor" => loads,
        _ => false,
    }
}

/// The command line, with each subcommand showing only the options that it acts on.
fn described(mut command: Command) -> Command {
    fn narrowed(command: Command, name: &str) -> Command {
        let shown =
            |option: Arg| if option.is_global_set() && !acts_on(name, &option) { option.hide(true) } else { option };
        command.mut_args(shown).mut_subcommands(|inner| narrowed(inner, name))
    }
    command.build();
    command.mut_subcommands(|subcommand| {
        let name = subcommand.get_name().to_owned();
        narrowed(subcommand, &name)
    })
}

/// A request for help comes from clap as an error. Any other stays as it is.
pub fn with_fitting_help(error: clap::Error) -> clap::Error {
    let asks_for_help = error.kind() == ErrorKind::DisplayHelp;
    asks_for_help.then(|| described(Cli::command()).try_get_matches().err()).flatten().unwrap_or(error)
}

/// The file's name and the page, for `command` and then for those below it.
fn all_pages(command: &Command) -> Vec<(String, String)> {
    let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let (man, mut page) = (Man::new(command.clone().after_help(None::<&str>)), Vec::new());
    // Writing to memory cannot fail.
    let _ = man.render(&mut page);
    let mut page = String::from_utf8_lossy(&page).into_owned();
    if let Some(lines) = examples.strip_prefix("Examples:\n") {
        page += &format!(".SH EXAMPLES\n.nf\n{}\n.fi\n", lines.replace('\\', "\\e").replace('-', "\\-"));
    }
    page += if command.get_name() == "sconce" { REFERENCE } else { "" };
    let below = command.get_subcommands().filter(|one| !one.is_hide_set()).flat_map(all_pages);
    [(man.get_filename(), page)].into_iter().chain(below).collect()
}

pub fn pages(args: &Pages) -> Outcome {
    let pages = all_pages(&described(Cli::command().long_about(DESCRIPTION).disable_help_subcommand(true)));
    let Some(folder) = &args.folder else { return output::text(pages.first().map_or("", |(_, page)| page)) };
    std::fs::create_dir_all(folder).in_file(folder)?;
    Ok(pages.iter().try_for_each(|(name, page)| std::fs::write(folder.join(name), page)).in_file(folder)?)
}
