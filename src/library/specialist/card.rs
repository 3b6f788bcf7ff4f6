//! A specialist's card: `specialist.toml` in its folder, or `NAME.toml` beside its file.

use std::path::{Path, PathBuf};

use super::{Specialist, bundled};
use crate::config::document::{self, Problem};
use crate::engine::protocol::AdapterSource;
use crate::error::{Error, Result};
use crate::library::find::check_exists;
use crate::text_file;

pub const FILE: &str = "specialist.toml";
pub const MAX_FILE_BYTES: u64 = 1 << 20;

impl Specialist {
    /// With nothing from its card.
    pub fn bare(name: String, source: AdapterSource) -> Self {
        Self { name, source, description: None, examples: Vec::new(), system: None }
    }

    /// Fills in what the card says, if there is one. Returns a warning for each unknown key.
    pub(in crate::library) fn read_card(&mut self) -> Result<Vec<String>> {
        let Some((path, text)) = card_of(&self.source)? else { return Ok(Vec::new()) };
        let warnings = self.apply(&text).map_err(|problem| Error::new(problem.in_file(&path)))?;
        Ok(warnings.iter().map(|warning| warning.in_file(&path)).collect())
    }

    fn apply(&mut self, text: &str) -> Result<Vec<Problem>, Problem> {
        let filled = |text: &String| !text.trim().is_empty();
        let mut warnings = Vec::new();
        for entry in document::parse(text)? {
            match entry.key.as_str() {
                "description" => self.description = Some(entry.text()?.trim().to_owned()).filter(filled),
                "examples" => self.examples = entry.texts()?.into_iter().filter(filled).collect(),
                "system" => self.system = Some(entry.text()?).filter(filled),
                key => warnings.push(entry.problem(format!(
                    "unknown key {key} is ignored. The keys are description, examples and system, in no section."
                ))),
            }
        }
        Ok(warnings)
    }
}

/// A warning for each key of the specialist's card that means nothing.
pub fn ignored_keys(specialist: &Specialist) -> Vec<String> {
    specialist.clone().read_card().unwrap_or_default()
}

/// Where the card of the specialist at `path` is, or would be.
pub fn beside(path: &Path) -> PathBuf {
    if path.is_dir() { path.join(FILE) } else { path.with_extension("toml") }
}

fn card_of(source: &AdapterSource) -> Result<Option<(PathBuf, String)>> {
    let path = match source {
        AdapterSource::Bundled(adapter) => {
            let own = bundled::ALL.iter().find(|bundled| bundled.adapter == **adapter);
            return Ok(own.map(|own| (Path::new(adapter.name).join(FILE), own.card.to_owned())));
        }
        AdapterSource::Path(path) => beside(path),
    };
    if path.symlink_metadata().is_err() {
        return Ok(None);
    }
    check_exists(&path)?;
    text_file::read(&path, MAX_FILE_BYTES).map(|text| Some((path, text)))
}
