//! What is remembered of GGUF headers between runs: where each vocabulary ends, so that it is not read again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::scan::Candidate;
use crate::config::Folders;
use crate::engine::protocol::Quantize;
use crate::engine::{self, ModelOutline, Shortcuts};
use crate::error::Result;
use crate::text_file;

const FILE: &str = "headers.json";
const VERSION: u32 = 1;
const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    /// By the digests of their files' stamps.
    models: BTreeMap<u64, Shortcuts>,
}

pub struct Headers {
    file: PathBuf,
    /// As on disk.
    recalled: BTreeMap<u64, Shortcuts>,
    /// Of the models inspected since.
    current: BTreeMap<PathBuf, (u64, Shortcuts)>,
}

impl Headers {
    /// A record that is damaged or of another version counts as empty.
    pub fn recall(folders: &Folders) -> Self {
        let file = folders.cache.join(FILE);
        let recalled = parse(text_file::read(&file, MAX_FILE_BYTES).unwrap_or_default().as_bytes());
        Self { file, recalled, current: BTreeMap::new() }
    }

    pub fn inspect(&mut self, candidate: &Candidate, quantize: Quantize) -> Result<ModelOutline> {
        let key = candidate.stamp().digest();
        let mut shortcuts = key.and_then(|key| self.recalled.get(&key)).cloned().unwrap_or_default();
        let outline = super::find::check_exists(&candidate.path)
            .and_then(|()| engine::inspect_with(&candidate.path, quantize, &mut shortcuts));
        if let Some(key) = key.filter(|_| !shortcuts.is_empty()) {
            self.current.insert(candidate.path.clone(), (key, shortcuts));
        }
        outline
    }

    /// Replaces the record with that of the models inspected which `is_there`. Best effort.
    pub fn save(&mut self, is_there: impl Fn(&Path) -> bool) {
        self.current.retain(|path, _| is_there(path));
        let record = Record { version: VERSION, models: self.current.values().cloned().collect() };
        if record.models != self.recalled {
            let _ = serde_json::to_vec(&record).map(|json| crate::new_file::write_atomically(&self.file, &json));
            self.recalled = record.models;
        }
    }
}

fn parse(json: &[u8]) -> BTreeMap<u64, Shortcuts> {
    let record = serde_json::from_slice::<Record>(json).ok().filter(|record| record.version == VERSION);
    record.map(|record| record.models).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use proptest::prelude::*;

    use super::*;
    use crate::testing::{mutated, seeded};

    const MODEL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/models/llama.gguf");

    static READ: LazyLock<(ModelOutline, Shortcuts)> = LazyLock::new(|| {
        let mut shortcuts = Shortcuts::default();
        (engine::inspect_with(MODEL.as_ref(), Quantize::None, &mut shortcuts).unwrap(), shortcuts)
    });

    #[test]
    fn a_remembered_vocabulary_is_not_read_until_its_file_changes() {
        let folder = tempfile::tempdir().unwrap();
        let (model, mut bytes) = (Candidate::at(&folder.path().join("llama.gguf")), std::fs::read(MODEL).unwrap());
        // After the key come the two types, the count, and the first token's length.
        let key = b"tokenizer.ggml.tokens";
        let length = bytes.windows(key.len()).position(|window| window == key).unwrap() + key.len() + 16;
        bytes[length..length + 8].fill(0xff);
        let write = || {
            std::fs::write(&model.path, &bytes).unwrap();
            std::iter::repeat_with(|| model.stamp().digest()).flatten().next().unwrap()
        };
        let recalled = [(write(), READ.1.clone())].into();
        let mut headers = Headers { file: folder.path().join(FILE), recalled, current: BTreeMap::new() };
        assert_eq!(headers.inspect(&model, Quantize::None).as_ref(), Ok(&READ.0));
        write();
        assert!(headers.inspect(&model, Quantize::None).is_err());
    }

    fn record() -> Vec<u8> {
        serde_json::to_vec(&Record { version: VERSION, models: [(7, READ.1.clone())].into() }).unwrap()
    }

    proptest! {
        #![proptest_config(seeded(3000))]
        #[test]
        fn no_damaged_record_changes_what_a_header_says(json in mutated(record())) {
            for mut shortcuts in parse(&json).into_values() {
                let outline = engine::inspect_with(MODEL.as_ref(), Quantize::None, &mut shortcuts);
                prop_assert_eq!(outline.as_ref(), Ok(&READ.0));
            }
        }
    }
}
