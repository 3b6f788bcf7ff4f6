//! The words of a text, for matching it with others.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

const MOST_WORDS: usize = 64;
const MOST_BYTES: usize = 4096;
/// Chinese and Japanese, where each character counts as a word.
const UNSPACED: std::ops::Range<char> = '\u{2e80}'..'\u{a000}';

/// The hash of a stem. That of two in a row is odd.
pub type Word = u64;

fn stem(word: &str) -> &str {
    let without = |ending| word.strip_suffix(ending).filter(|rest| rest.len() >= 3);
    ["ing", "ed", "es", "s", "e"].into_iter().find_map(without).unwrap_or(word)
}

/// The words at the start of a text, and their pairs, each once.
pub struct Words {
    pub sorted: Vec<Word>,
    pub count: usize,
}

impl Words {
    pub fn of(text: &str) -> Self {
        Self::at_most(MOST_WORDS, text)
    }

    pub fn at_most(most: usize, text: &str) -> Self {
        let text = text[..text.floor_char_boundary(MOST_BYTES)].to_lowercase().replace(['\'', '’'], "");
        let runs = text.split(|c: char| !c.is_alphanumeric());
        let words = runs.flat_map(|run| run.split_inclusive(|c| UNSPACED.contains(&c))).take(most);
        let mut sorted: Vec<_> = words.map(|word| xxh3_64(stem(word).as_bytes()) & !1).collect();
        let count = sorted.len();
        for at in 1..count {
            sorted.push(xxh3_64_with_seed(&sorted[at].to_le_bytes(), sorted[at - 1]) | 1);
        }
        sorted.sort_unstable();
        sorted.dedup();
        Self { sorted, count }
    }

    pub fn union(texts: &[Self]) -> Self {
        let mut sorted: Vec<_> = texts.iter().flat_map(|words| &words.sorted).copied().collect();
        sorted.sort_unstable();
        sorted.dedup();
        Self { count: sorted.len(), sorted }
    }
}
