//! `sconce completions` and `sconce man`, which are made from the command line's own description.

use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use super::failure::{Failure, Outcome};
use super::{Cli, output};
use crate::error::InFile;

const COMPLETIONS: &str = "\
Examples:
  sconce completions bash > ~/.local/share/bash-completion/completions/sconce
  sconce completions zsh > ~/.zfunc/_sconce
  sconce completions fish > ~/.config/fish/completions/sconce.fish";
const MAN: &str = "\
Examples:
  sconce man | man -l -
  sconce man ~/.local/share/man/man1";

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
    clap_complete::generate(args.shell, &mut Cli::command(), "sconce", &mut script);
    output::text(&String::from_utf8_lossy(&script))
}

pub fn pages(args: &Pages) -> Outcome {
    let Some(folder) = &args.folder else {
        let mut page = Vec::new();
        Man::new(Cli::command()).render(&mut page).map_err(Failure::Output)?;
        return output::text(&String::from_utf8_lossy(&page));
    };
    Ok(std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
        .in_file(folder)?)
}
