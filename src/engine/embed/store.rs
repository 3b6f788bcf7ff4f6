//! The embeddings of texts, kept in a file for each encoder.
//!
//! The file is [`HEADER`], a record for each text, and a 64-bit hash of all that. A record is the text's 128-bit hash,
//! a 32-bit count, and that many values as F16. All is little-endian.
//! A file of another version, or a damaged one, is made again.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use half::f16;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::Embedder;
use crate::engine::job::Job;
use crate::engine::protocol::Stage;
use crate::error::Result;
use crate::new_file::write_atomically;

const HEADER: &[u8] = b"sconce embeddings 2\n";
/// Texts that are not in use stay up to this many, for other models' specialists or other branches.
const MOST_SPARE: usize = 2048;
/// Between two reports of progress.
const STEP_TEXTS: usize = 32;

#[derive(Default)]
pub struct Store {
    /// The embedder's identity, and the file.
    source: Option<(u64, Option<PathBuf>)>,
    readings: HashMap<u128, Vec<f32>>,
}

fn key(text: &str) -> u128 {
    xxh3_128(text.as_bytes())
}

impl Store {
    pub fn get(&self, text: &str) -> Option<&[f32]> {
        self.readings.get(&key(text)).map(Vec::as_slice)
    }

    pub fn vectors<'a>(&self, texts: impl Iterator<Item = &'a str>) -> impl Iterator<Item = &[f32]> {
        texts.filter_map(|text| self.get(text))
    }

    /// Embeds the first `most` tokens of those `texts` that it lacks. `file` gives a path for the embedder's identity.
    /// One that cannot be read or written only costs time.
    pub fn fill(
        &mut self,
        texts: &[&str],
        (embedder, most): (&mut Embedder, usize),
        file: impl Fn(u64) -> Option<PathBuf>,
        job: &Job,
    ) -> Result<()> {
        let (source, file) =
            (embedder.identity.map(|identity| (identity, file(identity))), embedder.identity.and_then(&file));
        if self.source != source || source.is_none() {
            self.readings = file.as_ref().and_then(|file| parse(&std::fs::read(file).ok()?)).unwrap_or_default();
            self.source = source;
        }
        let (mut wanted, mut texts) = (HashSet::new(), texts.to_vec());
        texts.retain(|text| wanted.insert(key(text)) && self.get(text).is_none());
        if texts.is_empty() {
            return Ok(());
        }
        if self.readings.len() > wanted.len() + MOST_SPARE {
            self.readings.retain(|key, _| wanted.contains(key));
        }
        texts.sort_by_key(|text| text.len());
        let mut progress = job.progress(Stage::Embedding, texts.len());
        for texts in texts.chunks(STEP_TEXTS) {
            for (text, mut reading) in texts.iter().zip(embedder.read(texts, most, job)?) {
                // So that a score is the same whether or not they come from the file.
                reading.iter_mut().for_each(|x| *x = f16::from_f32(*x).to_f32());
                self.readings.insert(key(text), reading);
            }
            progress.advance(texts.len())?;
        }
        let _ = file.map(|file| write_atomically(&file, &self.bytes()));
        Ok(())
    }

    fn bytes(&self) -> Vec<u8> {
        let mut bytes = HEADER.to_vec();
        for (key, values) in &self.readings {
            bytes.extend(key.to_le_bytes());
            bytes.extend((values.len() as u32).to_le_bytes());
            bytes.extend(values.iter().flat_map(|&x| f16::from_f32(x).to_le_bytes()));
        }
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        bytes
    }
}

fn parse(bytes: &[u8]) -> Option<HashMap<u128, Vec<f32>>> {
    let (sealed, _) = bytes.split_last_chunk().filter(|(sealed, seal)| xxh3_64(sealed).to_le_bytes() == **seal)?;
    let (mut rest, mut readings) = (sealed.strip_prefix(HEADER)?, HashMap::new());
    while let Some((key, after)) = rest.split_first_chunk() {
        let (count, after) = after.split_first_chunk()?;
        let (values, after) = after.split_at_checked(2 * u32::from_le_bytes(*count) as usize)?;
        let values = values.as_chunks().0.iter().map(|&x| f16::from_le_bytes(x).to_f32());
        readings.insert(u128::from_le_bytes(*key), values.collect());
        rest = after;
    }
    Some(readings)
}
