//! The ways a command ends early, with the message and exit status of each.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use super::output::{self, Line};
use crate::error::Error;

pub type Outcome<T = ()> = Result<T, Failure>;

pub enum Failure {
    Error(Error),
    /// Also `--help` and `--version`, which clap delivers as errors.
    Usage(clap::Error),
    /// Stdout cannot be written to.
    Output(io::Error),
    /// Ctrl+C, where every request has already had its last event.
    Interrupted,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl Failure {
    pub fn usage(problem: impl Display) -> Self {
        Self::Usage(clap::Error::raw(clap::error::ErrorKind::ValueValidation, problem))
    }

    pub fn report(self, json: bool) -> ExitCode {
        match self {
            Self::Output(cause) if cause.kind() == io::ErrorKind::BrokenPipe => return ExitCode::SUCCESS,
            Self::Output(cause) => output::note(&format!("error: could not write the output: {cause}.")),
            Self::Usage(help) if !help.use_stderr() => {
                let _ = help.print();
                return ExitCode::SUCCESS;
            }
            Self::Usage(error) => {
                let mut text = error
                    .to_string()
                    .replace("to pass '- ' as a value, use '-- - '", "put -- before a prompt that starts with a dash");
                if error.kind() == clap::error::ErrorKind::InvalidSubcommand {
                    text.push_str("To ask one question, use `sconce run \"…\"`.");
                }
                if json {
                    let cause = text.split("\n\n").next().unwrap_or_default();
                    let _ = output::json(&Line::Error { text: cause.trim_start_matches("error: ") });
                }
                output::note(text.trim_end());
                return ExitCode::from(2);
            }
            Self::Error(error) => {
                let text = error.to_string();
                // When a program reads the event, the person who ran it should still see why it failed.
                if !(json && output::json(&Line::Error { text: &text }).is_ok() && io::stdout().is_terminal()) {
                    output::note(&format!("error: {text}"));
                }
            }
            Self::Interrupted => output::note(&Error::Cancelled.to_string()),
        }
        ExitCode::FAILURE
    }
}
