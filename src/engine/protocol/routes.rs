//! Choosing a specialist by a message.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

use crate::engine::AdapterOutline;

pub const MOST_BLENDED: usize = 8;

/// What a message can be routed to.
#[derive(Debug, Default, PartialEq)]
pub struct Candidates {
    /// Of those of one family, only the first that fits the model takes part.
    pub specialists: Vec<Candidate>,
    /// Messages that the base model should answer.
    pub for_the_base: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub struct Candidate {
    pub name: String,
    pub family: String,
    pub outline: AdapterOutline,
    /// Its name and what it does.
    pub heading: String,
    pub examples: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rules {
    /// The least score with which a specialist answers.
    pub threshold: f32,
    /// How many of the best answer together.
    pub blend: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Routing {
    /// `None` is the current model's hidden states.
    pub encoder: Option<PathBuf>,
    /// Where the embeddings of descriptions and examples are kept for the next start.
    pub cache_dir: PathBuf,
    pub candidates: Arc<Candidates>,
    pub rules: Rules,
    /// An empty one only makes all ready for the next.
    pub message: String,
    /// Who was chosen for the answer before, if there is one.
    pub previous: Option<Vec<Rated>>,
}

/// A specialist's name, with its score or its scale.
pub type Rated = (String, f32);

#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    pub reason: Reason,
    /// With their scales. None is the base model.
    pub chosen: Vec<Rated>,
    /// Of all that fit the model, the best first. A score is at most 1.
    pub scores: Vec<Rated>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Closest,
    FollowUp,
    NoneClose,
    /// A specialist is close, but a subject that none covers or an example for the base model is closer.
    OtherSubject,
    NoneFits,
    /// By the user. The engine never gives it.
    Overridden,
}
