//! What people ask about, in general: the model-written files in `subjects/`, and their embeddings.

use std::sync::LazyLock;

use half::f16;
use serde::Deserialize;

use super::lexicon::Lexicon;
use crate::engine::embed::Store;
use crate::engine::vectors::{dot, mean};
use crate::error::{Error, Result};

macro_rules! files {
    ($($name:literal)*) => { [$(include_str!(concat!("../../../subjects/", $name, ".toml"))),*] };
}

/// In the order of their names, as in [`VECTORS`].
const FILES: &[&str] = &files!(
    "business" "conversation" "creative" "data" "education" "entertainment" "fitness" "food"
    "gadgets" "health" "hobbies" "home" "humanities" "languages" "law" "mathematics"
    "money" "operations" "personal" "programming" "science" "travel" "writing"
);
/// The default encoder would take minutes over all the texts, so `tools/make_subject_vectors.py` has. In F16: its
/// embedding of [`PROBE`], the mean of each field's cards, and for each subject those of its cards and of all its texts.
const VECTORS: &[u8] = include_bytes!("../../../subjects/vectors.bin");
/// Tells that encoder from any other, wherever its files lie.
pub const PROBE: &str = "Which encoder reads this sentence?";

/// A field's or a subject's cards are those of specialists that would cover it.
#[derive(Deserialize)]
pub struct Field {
    cards: Vec<String>,
    pub subjects: Vec<Subject>,
}

#[derive(Deserialize)]
pub struct Subject {
    cards: Vec<String>,
    terms: String,
    messages: Vec<String>,
}

pub struct Subjects {
    pub fields: Vec<Field>,
    pub lexicon: Lexicon,
}

/// The mean embeddings of groups of texts.
pub struct Means {
    pub fields: Vec<Vec<f32>>,
    /// Of the cards, and of all texts.
    pub subjects: Vec<[Vec<f32>; 2]>,
}

/// How many cards and messages stand for each subject, for an encoder that has to embed them.
#[derive(Clone, Copy)]
pub struct Sample {
    pub cards: usize,
    pub messages: usize,
}

fn first(texts: &[String], count: usize) -> impl Iterator<Item = &str> + Clone {
    texts.iter().take(count).map(String::as_str)
}

impl Subject {
    fn texts(&self, sample: Sample) -> impl Iterator<Item = &str> + Clone {
        first(&self.cards, sample.cards).chain(first(&self.messages, sample.messages))
    }
}

impl Subjects {
    pub fn get() -> Result<&'static Self> {
        static SUBJECTS: LazyLock<Result<Subjects>> = LazyLock::new(|| {
            let fields: Result<Vec<Field>, _> = FILES.iter().map(|file| toml::from_str(file)).collect();
            let fields = fields.map_err(|cause| Error::new(format!("The router's subjects are damaged: {cause}")))?;
            let (subjects, all) = (fields.iter().flat_map(|field| &field.subjects), usize::MAX);
            let words = subjects.map(|one| (one.texts(Sample { cards: all, messages: all }), one.terms.as_str()));
            Ok(Subjects { lexicon: Lexicon::new(words), fields })
        });
        SUBJECTS.as_ref().map_err(Error::clone)
    }

    fn all(&self) -> impl Iterator<Item = &Subject> {
        self.fields.iter().flat_map(|field| &field.subjects)
    }

    /// `None` unless the `probe` is the default encoder's.
    pub fn ready_made(&self, probe: &[f32]) -> Option<Means> {
        let values: Vec<_> = VECTORS.as_chunks().0.iter().map(|&x| f16::from_le_bytes(x).to_f32()).collect();
        let mut vectors = values.chunks_exact(probe.len().max(1)).map(<[f32]>::to_vec);
        let is_whole = values.len() == (1 + self.fields.len() + 2 * self.all().count()) * probe.len();
        vectors.next().filter(|own| is_whole && dot(own, probe) > 0.999)?;
        let fields = vectors.by_ref().take(self.fields.len()).collect();
        Some(Means { fields, subjects: std::iter::from_fn(|| Some([vectors.next()?, vectors.next()?])).collect() })
    }

    pub fn texts(&self, sample: Sample) -> impl Iterator<Item = &str> {
        let cards = self.fields.iter().flat_map(move |field| first(&field.cards, sample.cards));
        cards.chain(self.all().flat_map(move |subject| subject.texts(sample)))
    }

    /// `store` must have the [`Subjects::texts`].
    pub fn means(&self, sample: Sample, store: &Store) -> Means {
        let of_cards = |cards| mean(store.vectors(first(cards, sample.cards)));
        Means {
            fields: self.fields.iter().map(|field| of_cards(&field.cards)).collect(),
            subjects: self.all().map(|one| [of_cards(&one.cards), mean(store.vectors(one.texts(sample)))]).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_is_compiled_in_and_has_its_vectors() {
        let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/subjects")).unwrap();
        let mut paths: Vec<_> = files.map(|file| file.unwrap().path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
        paths.sort();
        assert!(paths.iter().map(|path| std::fs::read_to_string(path).unwrap()).eq(FILES.iter().copied()));

        let mut probe: Vec<_> = VECTORS.as_chunks().0[..384].iter().map(|&x| f16::from_le_bytes(x).to_f32()).collect();
        let subjects = Subjects::get().unwrap();
        assert_eq!(subjects.ready_made(&probe).unwrap().subjects.len(), subjects.all().count());
        probe.reverse();
        assert!(subjects.ready_made(&probe).is_none());
    }
}
