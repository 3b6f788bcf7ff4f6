//! Scores a message against each specialist, and against the subjects that no specialist covers.

use std::ops::Range;

use candle_core::{Device, Tensor};

use crate::engine::embed::{Reading, dot, normalise};
use crate::error::Result;

/// A heading counts as much as this many examples.
const HEADING_WEIGHT: f32 = 2.0;
/// From the cosine at which a specialist starts to cover a subject to that at which it covers all of it.
const COVERS: Range<f32> = 0.3..0.5;
/// The share of a score that comes from single tokens. They catch the one telling word that a sentence's mean loses.
const TOKEN_SHARE: f32 = 0.4;
/// A subject must be clearly closer than a specialist to keep a message from it.
const SUBJECT_SHARE: f32 = 0.7;

/// The readings of one subject, or of one specialist with its heading first.
type Group<'a> = Vec<&'a Reading>;

struct Profile {
    direction: Vec<f32>,
    /// Its rows of [`Index::tokens`].
    tokens: Range<usize>,
}

struct Specialist {
    profile: Profile,
    /// How much of each subject it covers, from 0 to 1.
    covers: Vec<f32>,
    examples: Vec<Vec<f32>>,
}

pub struct Index {
    /// What all texts have in common, for whole ones and for tokens. It is taken from each, or no cosine would be low.
    centres: [Vec<f32>; 2],
    subjects: Vec<Profile>,
    specialists: Vec<Specialist>,
    for_the_base: Vec<Vec<f32>>,
    /// `[tokens, width]`
    tokens: Tensor,
}

fn add(sum: &mut [f32], weight: f32, vector: &[f32]) {
    sum.iter_mut().zip(vector).for_each(|(sum, x)| *sum += weight * x);
}

fn mean<'a>(vectors: impl Iterator<Item = &'a [f32]> + Clone) -> Vec<f32> {
    let (count, mut sum) = (vectors.clone().count(), vec![0.0; vectors.clone().next().map_or(0, <[f32]>::len)]);
    vectors.for_each(|vector| add(&mut sum, (count as f32).recip(), vector));
    sum
}

fn centred(vector: &[f32], centre: &[f32]) -> Vec<f32> {
    let mut vector = vector.to_vec();
    normalise(&mut vector);
    add(&mut vector, -1.0, centre);
    normalise(&mut vector);
    vector
}

fn tokens_of(reading: &Reading) -> std::slice::ChunksExact<'_, f32> {
    reading.tokens.chunks_exact(reading.width)
}

/// Near 1 for a message that is one of `examples`, and too small to matter for one that is merely like them.
fn likeness(message: &[f32], examples: &[Vec<f32>]) -> f32 {
    examples.iter().map(|example| dot(message, example).powi(3)).fold(f32::MIN, f32::max)
}

impl Index {
    pub fn new(subjects: &[Group], specialists: &[Group], for_the_base: &Group) -> Result<Self> {
        let general = || subjects.iter().flatten().copied();
        let centres = [mean(general().map(|one| one.whole.as_slice())), mean(general().flat_map(tokens_of))];
        let (width, mut tokens) = (centres[1].len().max(1), Vec::new());
        let wholes = |group: &[&Reading]| group.iter().map(|one| centred(&one.whole, &centres[0])).collect::<Vec<_>>();
        let mut profile = |group: &Group, first_weight: f32| {
            let (mut direction, start) = (vec![0.0; centres[0].len()], tokens.len() / width);
            for (index, whole) in wholes(group).iter().enumerate() {
                add(&mut direction, if index == 0 { first_weight } else { 1.0 }, whole);
            }
            normalise(&mut direction);
            for token in group.iter().copied().flat_map(tokens_of) {
                tokens.extend(centred(token, &centres[1]));
            }
            Profile { direction, tokens: start..tokens.len() / width }
        };
        let subjects: Vec<_> = subjects.iter().map(|group| profile(group, 1.0)).collect();
        let specialist = |group: &Group| {
            let mut profile = profile(group, HEADING_WEIGHT);
            let share = |subject: &Profile| {
                ((dot(&profile.direction, &subject.direction) - COVERS.start) / (COVERS.end - COVERS.start))
                    .clamp(0.0, 1.0)
            };
            let covers: Vec<_> = subjects.iter().map(share).collect();
            for (subject, &share) in subjects.iter().zip(&covers) {
                add(&mut profile.direction, share, &subject.direction);
            }
            normalise(&mut profile.direction);
            Specialist { profile, covers, examples: wholes(&group[1..]) }
        };
        let (specialists, for_the_base) = (specialists.iter().map(specialist).collect(), wholes(for_the_base));
        let tokens = Tensor::from_vec(tokens, ((), width), &Device::Cpu)?;
        Ok(Self { centres, subjects, specialists, for_the_base, tokens })
    }

    /// Each specialist's, and the best of what speaks for the base model.
    pub fn scores(&self, message: &Reading) -> Result<(Vec<f32>, f32)> {
        let whole = centred(&message.whole, &self.centres[0]);
        let mut own: Vec<_> = tokens_of(message).flat_map(|token| centred(token, &self.centres[1])).collect();
        own.resize(own.len().max(message.width), 0.0);
        let count = own.len() / message.width;
        let own = Tensor::from_vec(own, (count, message.width), &Device::Cpu)?;
        let cosines = self.tokens.matmul(&own.t()?)?.flatten_all()?.to_vec1::<f32>()?;
        // For each of the message's tokens, the closest of the profile's.
        let closest = |profile: &Profile| {
            let mut best = vec![0.0; count];
            cosines[profile.tokens.start * count..profile.tokens.end * count].chunks_exact(count).for_each(|row| {
                raise(&mut best, 1.0, row);
            });
            best
        };
        let score = |profile: &Profile, closest: &[f32]| {
            let cubic_mean = (closest.iter().map(|x| x.powi(3)).sum::<f32>() / count as f32).cbrt();
            (1.0 - TOKEN_SHARE) * dot(&whole, &profile.direction) + TOKEN_SHARE * cubic_mean
        };
        let in_subjects: Vec<_> = self.subjects.iter().map(closest).collect();
        let of_specialist = |Specialist { profile, covers, examples }: &Specialist| {
            let mut best = closest(profile);
            in_subjects.iter().zip(covers).for_each(|(theirs, &share)| raise(&mut best, share, theirs));
            score(profile, &best).max(likeness(&whole, examples)).min(1.0)
        };
        let of_subject = |(index, (profile, closest)): (usize, (&Profile, &Vec<f32>))| {
            let covered = self.specialists.iter().map(|specialist| specialist.covers[index]).fold(0.0, f32::max);
            score(profile, closest) * (1.0 - covered)
        };
        let rival = self.subjects.iter().zip(&in_subjects).enumerate().map(of_subject).fold(0.0, f32::max);
        let rival = (SUBJECT_SHARE * rival).max(likeness(&whole, &self.for_the_base));
        Ok((self.specialists.iter().map(of_specialist).collect(), rival))
    }
}

fn raise(best: &mut [f32], weight: f32, others: &[f32]) {
    best.iter_mut().zip(others).for_each(|(best, other)| *best = best.max(weight * other));
}
