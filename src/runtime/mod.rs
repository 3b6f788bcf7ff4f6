use crate::config::Folders;
use crate::engine::protocol::{LoadOptions, Request};
use crate::error::Result;

/// What the command line and the config have settled for a chat.
pub struct Launch {
    pub folders: Folders,
    /// The `-m` argument, not yet resolved.
    pub model: Option<String>,
    /// How to load any model; `path` is filled in for each.
    pub load: LoadOptions,
    /// How to answer; `prompt` is filled in for each message.
    pub request: Request,
    pub system: Option<String>,
    pub theme: String,
    pub mouse: bool,
    /// Problems with the config, to show in the transcript.
    pub notices: Vec<String>,
}

/// Runs the full-screen chat until the user quits.
pub fn run(launch: Launch) -> Result<()> {
    todo!()
}
