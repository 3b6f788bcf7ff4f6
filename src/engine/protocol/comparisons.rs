//! Answers side by side, and what a specialist changes in one.

use std::ops::RangeInclusive;

use super::{Adapter, LoadOptions, Request, RunnerUp};

/// How many a comparison has.
pub const COLUMNS: RangeInclusive<usize> = 2..=4;

#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    /// `None` is the current one. Another is loaded if need be, and stays so.
    pub model: Option<LoadOptions>,
    pub adapters: Vec<Adapter>,
    /// Its drafts never come from a model.
    pub request: Request,
}

/// One token of an answer.
#[derive(Clone, Debug, PartialEq)]
pub struct Contrast {
    pub text: String,
    /// With the specialists.
    pub logprob: f32,
    pub base_logprob: f32,
    /// What the base finds likeliest in its place, unless that is the same token.
    pub instead: Option<RunnerUp>,
}
