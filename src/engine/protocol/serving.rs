//! A model that a server runs.

use std::path::{Path, PathBuf};

/// The context of a model whose server does not say.
pub const UNKNOWN_CONTEXT: usize = usize::MAX;
/// Starts the back end's name of such a model.
pub const REMOTE: &str = "remote";

/// A server's model or specialist. Its path is `@SERVER/NAME`, where that of a local one is absolute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Served<'a> {
    pub server: &'a str,
    /// Empty for the server's only model.
    pub name: &'a str,
}

impl<'a> Served<'a> {
    pub fn of(path: &'a (impl AsRef<Path> + ?Sized)) -> Option<Self> {
        let rest = path.as_ref().to_str()?.strip_prefix('@')?;
        let (server, name) = rest.split_once('/').unwrap_or((rest, ""));
        Some(Self { server, name })
    }

    pub fn path(self) -> PathBuf {
        self.to_string().into()
    }
}

impl std::fmt::Display for Served<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "@{}{}{}", self.server, if self.name.is_empty() { "" } else { "/" }, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    pub name: String,
    /// Such as `vLLM`.
    pub product: &'static str,
    pub url: String,
}

/// What a server says of itself, for all its users together. `None` is what it does not report.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServerFigures {
    pub server: String,
    /// From 0 to 1.
    pub kv_share: Option<f64>,
    pub running: Option<u64>,
    pub waiting: Option<u64>,
    pub decode_tok_s: Option<f64>,
    pub prefill_tok_s: Option<f64>,
    /// Of the current model.
    pub vram_bytes: Option<u64>,
    pub context: Option<usize>,
    /// Why it could not be asked.
    pub problem: Option<String>,
}
