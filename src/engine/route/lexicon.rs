//! Which subjects the words of a text point to. They catch the one telling word that a sentence's embedding loses.

use crate::engine::words::{Word, Words};

/// How much more a word counts for being in a subject's glossary: as a whole term, and as a part of one.
const TERM_WEIGHTS: [f32; 2] = [2.0, 0.7];
/// How far a word that is one subject's alone stands out.
const CONTRAST: f32 = 20.0;

/// A long text meets any subject's words by chance.
fn damping(words: &Words) -> f32 {
    (words.count as f32 + 4.0).sqrt().recip()
}

#[derive(Default)]
pub struct Lexicon {
    /// A word, a subject and how often they meet. Sorted.
    uses: Vec<(Word, u32, f32)>,
    subjects: usize,
}

impl Lexicon {
    /// Each subject has texts, and the terms of its glossary.
    pub fn new<'a>(subjects: impl Iterator<Item = (impl Iterator<Item = &'a str>, &'a str)>) -> Self {
        let mut lexicon = Self::default();
        for (subject, (texts, terms)) in (0..).zip(subjects) {
            let uses = &mut lexicon.uses;
            uses.extend(texts.flat_map(|text| Words::of(text).sorted).map(|word| (word, subject, 1.0)));
            for Words { sorted, count } in terms.split([',', '\n']).map(Words::of) {
                let weight = |word: Word| TERM_WEIGHTS[usize::from(count != 1 + (word & 1) as usize)];
                uses.extend(sorted.into_iter().map(|word| (word, subject, weight(word))));
            }
            lexicon.subjects += 1;
        }
        lexicon.uses.sort_unstable_by_key(|&(word, subject, _)| (word, subject));
        lexicon.uses.dedup_by(|next, kept| {
            let is_same = (next.0, next.1) == (kept.0, kept.1);
            kept.2 += if is_same { next.2 } else { 0.0 };
            is_same
        });
        lexicon.uses.shrink_to_fit();
        lexicon
    }

    /// With their sum, and a little more, since a word that was seen once says little.
    fn uses_of(&self, word: Word) -> (&[(Word, u32, f32)], f32) {
        let uses = &self.uses[self.uses.partition_point(|one| one.0 < word)..];
        let uses = &uses[..uses.partition_point(|one| one.0 == word)];
        (uses, uses.iter().map(|one| one.2).sum::<f32>() + 1.0 + (word & 1) as f32)
    }

    /// One for each subject. Their mean is 0.
    pub fn scores(&self, words: &Words) -> Vec<f32> {
        let mut scores = vec![0.0; self.subjects];
        for (uses, total) in words.sorted.iter().map(|&word| self.uses_of(word)) {
            uses.iter().for_each(|&(_, subject, count)| scores[subject as usize] += (CONTRAST * count / total).ln_1p());
        }
        let mean = scores.iter().sum::<f32>() / self.subjects as f32;
        scores.into_iter().map(|score| (score - mean) * damping(words)).collect()
    }

    /// By the words that they share, of which those count that few subjects have.
    pub fn overlap(&self, words: &Words, known: &Words) -> f32 {
        let shared = words.sorted.iter().filter(|word| known.sorted.binary_search(word).is_ok());
        shared.map(|&word| (CONTRAST / self.uses_of(word).1).ln_1p()).sum::<f32>() * damping(words)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_telling_word_counts_in_any_form_and_a_common_one_does_not() {
        let subjects = [("How do I bake it?", "sourdough, baking soda"), ("How do I fix it?", "soda stream,\nvalve")];
        let lexicon = Lexicon::new(subjects.into_iter().map(|(text, terms)| ([text].into_iter(), terms)));
        let first = |text| lexicon.scores(&Words::of(text))[0];
        assert!(first("BAKED") > 0.3 && first("valves") < -0.3 && first("baking soda") > first("soda") + 0.3);
        assert_eq!([first("how do I"), first(""), first("zebra")], [0.0; 3]);
        let overlap = |text| lexicon.overlap(&Words::of(text), &Words::of("how to Zorblat"));
        assert!(overlap("zorblats") > overlap("how") && overlap("valve") == 0.0);
    }
}
