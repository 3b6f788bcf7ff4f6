//! What the engine does with a loaded model: answer, compare, read ahead, score and measure.

mod ahead;
mod answer;
mod compare;
mod contrast;
mod draft;
mod lanes;
mod measure;
mod prompt;
mod recurrent;
mod runner;
mod sample;
mod saving;
mod score;
mod states;
mod steps;
mod stops;
mod stream;
mod survey;
mod usage;

use std::sync::{Arc, Weak};

pub use answer::Answering;
pub use compare::compare;
pub use prompt::Reader;
pub use runner::{Keep, Runner};

use super::adapter::Registry;
use super::job::Job;
use super::kv::PAGE_TOKENS;
use super::load::OnGpu;
use super::protocol::{Adapter, ModelInfo};
use super::text::Text;
use super::vision::{Eyes, Placed};
use crate::error::Result;

pub struct Loaded {
    pub info: ModelInfo,
    pub text: Arc<Text>,
    pub runner: Runner,
    pub adapters: Registry,
    /// `None` if all of it is on the CPU.
    pub on_gpu: Option<OnGpu>,
    /// Its tokens as they were sampled, in case it is continued.
    pub latest_answer: Vec<u32>,
    /// The vocabulary that its own was last found to agree with.
    pub drafts_for: Weak<Text>,
    /// It has said why it does not draft as it was asked to.
    pub has_refused_drafts: bool,
    pub reader: Reader,
    /// `None` if it cannot see.
    pub eyes: Option<Eyes>,
    /// Names its files as they were loaded. `None` if they were too new to tell a later change by.
    pub files: Option<u64>,
    /// It has said why it cannot save its pages.
    pub has_failed_to_save: bool,
}

impl Loaded {
    /// Only the CPU back end gives a row the same bits in any batch, without which a draft could change the text.
    pub fn can_check_drafts(&self) -> bool {
        self.on_gpu.is_none()
    }

    /// Gives the model the rows of the pictures past the first `cached` tokens. Returns the tiles that it encoded.
    fn look(&mut self, pictures: &[Placed], cached: usize, job: &Job) -> Result<usize> {
        let Some(eyes) = &mut self.eyes else { return Ok(0) };
        let (shown, encoded) = eyes.look(pictures, cached, job)?;
        self.runner.model.show(shown);
        Ok(encoded)
    }

    /// The same, for a sequence of `tokens` that is about to be opened.
    fn look_past_the_cache(&mut self, pictures: &[Placed], tokens: &[u32], job: &Job) -> Result<usize> {
        // The last page that is held may have to be written again.
        let cached = if pictures.is_empty() { 0 } else { self.runner.reach(tokens) / PAGE_TOKENS * PAGE_TOKENS };
        self.look(pictures, cached, job)
    }

    pub fn adapt(&mut self, adapters: &[Adapter], job: &Job) -> Result<()> {
        self.adapters.adapt(adapters, &mut self.runner, job)
    }
}
