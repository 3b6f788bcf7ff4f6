//! Scores a message against each specialist, and against the subjects that no specialist covers.
//!
//! The weights were fitted together, for the likeliest labels of the tuning sets in `tests/fixtures/routing/`: with all
//! subjects, and with those of each specialist in turn left out.

use super::subjects::{Means, Subjects};
use crate::engine::vectors::{add, dot, mean, normalise};
use crate::engine::words::Words;

/// From a score to the logarithm of its odds.
const SHARPNESS: f32 = 12.5;
/// A heading counts as much as this many examples.
const HEADING_WEIGHT: f32 = 1.65;
/// Of the lexicon beside the cosine, for a message and for a specialist's own text.
const WORD_WEIGHTS: [f32; 2] = [0.35, 0.46];
/// The log-odds that a specialist covers a subject: from its direction, its heading, its closest text, and a constant.
const COVERS_SUBJECT: [f32; 4] = [3.2, 10.6, 4.4, -13.3];
/// The same for a whole field: from its heading, and a constant.
const COVERS_FIELD: [f32; 2] = [20.5, -17.9];
/// A specialist's score apart from any subject: from the cosine, from the words in common, and a constant.
const OWN: [f32; 3] = [1.99, 0.06, 0.05];
/// A subject must be this much closer than a specialist to keep a message from it.
const SUBJECT_HANDICAP: f32 = 0.35;

/// A text with its embedding.
pub type Read<'a> = (&'a str, &'a [f32]);

struct Specialist {
    direction: Vec<f32>,
    words: Words,
    examples: Vec<Vec<f32>>,
    /// For each subject, the logarithm of its share in it.
    covers: Vec<f32>,
}

pub struct Index {
    general: &'static Subjects,
    /// What all texts have in common. It is taken from each, or no cosine would be low.
    centre: Vec<f32>,
    directions: Vec<Vec<f32>>,
    /// For each subject, the logarithm of the share that no specialist has.
    uncovered: Vec<f32>,
    specialists: Vec<Specialist>,
    for_the_base: Vec<Vec<f32>>,
}

fn log_sum_exp(values: impl Iterator<Item = f32> + Clone) -> f32 {
    let top = values.clone().fold(f32::MIN, f32::max);
    top + values.map(|value| (value - top).exp()).sum::<f32>().ln()
}

/// Near 1 for a message that is one of `examples`, and too small to matter for one that is merely like them.
fn likeness(message: &[f32], examples: &[Vec<f32>]) -> f32 {
    examples.iter().map(|example| dot(message, example).powi(3)).fold(f32::MIN, f32::max)
}

impl Index {
    /// Each specialist has its heading, and then its examples.
    pub fn new(general: &'static Subjects, means: &Means, specialists: &[Vec<Read>], for_the_base: &[Read]) -> Self {
        let centre = mean(means.subjects.iter().map(|[_, all]| all.as_slice()));
        let (directions, uncovered, for_now) = Default::default();
        let mut index = Self { general, centre, directions, uncovered, specialists: for_now, for_the_base: Vec::new() };
        index.directions = means.subjects.iter().map(|[_, all]| index.centred(all)).collect();
        index.for_the_base = for_the_base.iter().map(|(_, vector)| index.centred(vector)).collect();
        let cards: Vec<_> = means.subjects.iter().map(|[cards, _]| index.centred(cards)).collect();
        let fields: Vec<_> = means.fields.iter().map(|cards| index.centred(cards)).collect();
        index.specialists = specialists.iter().filter_map(|texts| index.specialist(texts, &cards, &fields)).collect();
        for subject in 0..index.directions.len() {
            let all = log_sum_exp(index.specialists.iter().map(|one| one.covers[subject]).chain([0.0]));
            index.specialists.iter_mut().for_each(|one| one.covers[subject] -= all);
            index.uncovered.push(-all);
        }
        index
    }

    fn centred(&self, vector: &[f32]) -> Vec<f32> {
        let mut vector = vector.to_vec();
        add(&mut vector, -1.0, &self.centre);
        normalise(&mut vector);
        vector
    }

    /// How close a text is to each subject.
    fn closeness(&self, centred: &[f32], words: &Words, word_weight: f32) -> Vec<f32> {
        let both = self.directions.iter().zip(self.general.lexicon.scores(words));
        both.map(|(direction, by_words)| dot(centred, direction) + word_weight * by_words).collect()
    }

    /// Its `covers` are still log-odds.
    fn specialist(&self, texts: &[Read], cards: &[Vec<f32>], fields: &[Vec<f32>]) -> Option<Specialist> {
        let vectors: Vec<_> = texts.iter().map(|(_, vector)| self.centred(vector)).collect();
        let words: Vec<_> = texts.iter().map(|(text, _)| Words::of(text)).collect();
        let (heading, examples) = vectors.split_first()?;
        let mut direction: Vec<_> = heading.iter().map(|x| HEADING_WEIGHT * x).collect();
        examples.iter().for_each(|example| add(&mut direction, 1.0, example));
        normalise(&mut direction);

        let mut closest = vec![f32::MIN; cards.len()];
        for (vector, words) in vectors.iter().zip(&words) {
            let own = self.closeness(vector, words, WORD_WEIGHTS[1]);
            closest.iter_mut().zip(own).for_each(|(closest, own)| *closest = closest.max(own));
        }
        let by_field = self.general.fields.iter().zip(fields).flat_map(|(field, cards)| {
            std::iter::repeat_n(dot(&COVERS_FIELD, &[dot(heading, cards), 1.0]), field.subjects.len())
        });
        let covers = |(subject, by_field): (usize, f32)| {
            let signs =
                [dot(&direction, &self.directions[subject]), dot(heading, &cards[subject]), closest[subject], 1.0];
            log_sum_exp([dot(&COVERS_SUBJECT, &signs), by_field].into_iter())
        };
        let covers = by_field.enumerate().map(covers).collect();
        Some(Specialist { direction, words: Words::union(&words), examples: examples.to_vec(), covers })
    }

    /// Each specialist's, and that of what speaks for the base model. None is above 1.
    pub fn scores(&self, (text, vector): Read) -> (Vec<f32>, f32) {
        let (message, words) = (self.centred(vector), Words::of(text));
        let closeness = self.closeness(&message, &words, WORD_WEIGHTS[0]);
        let by_subjects =
            |shares: &[f32]| log_sum_exp(closeness.iter().zip(shares).map(|(close, share)| SHARPNESS * close + share));
        let score = |one: &Specialist| {
            let own =
                dot(&OWN, &[dot(&message, &one.direction), self.general.lexicon.overlap(&words, &one.words), 1.0]);
            log_sum_exp([by_subjects(&one.covers), SHARPNESS * own].into_iter()) / SHARPNESS
        };
        let scores: Vec<_> = self.specialists.iter().map(score).collect();
        let rival = by_subjects(&self.uncovered) / SHARPNESS - SUBJECT_HANDICAP;
        // The highest is brought below 1, and the others keep their distance from it.
        let highest = scores.iter().copied().fold(rival.max(0.0), f32::max);
        let shown = |score: f32, examples: &[Vec<f32>]| {
            (score - highest + highest.tanh()).max(likeness(&message, examples)).min(1.0)
        };
        let scores = scores.into_iter().zip(&self.specialists).map(|(score, one)| shown(score, &one.examples));
        (scores.collect(), shown(rival, &self.for_the_base))
    }
}
