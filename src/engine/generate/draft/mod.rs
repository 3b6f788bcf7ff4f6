//! Guesses at an answer's next tokens, for one pass to check together with the last token that is known.
//!
//! A draft never decides a token. Each is sampled from the model's own logits with its position's own random number, and
//! a draft only says which rows are worth computing. So the text is the same whatever is drafted.

mod costs;
mod lookup;
mod mean;
mod model;

pub use costs::Costs;
use costs::Pass;
use lookup::Lookup;
pub use model::Drafter;

use super::Runner;
use super::sample::Sampler;
use crate::engine::job::Job;
use crate::engine::kv::Sequence;
use crate::engine::text::Text;
use crate::error::Result;

/// With the last known token, that is sixteen rows.
const MOST_DRAFTED: usize = 15;

pub struct Drafting<'a> {
    text: &'a Text,
    lookup: Lookup,
    drafter: Option<Drafter<'a>>,
    /// The conversation, and after it the latest draft.
    tokens: Vec<u32>,
    known: usize,
}

impl<'a> Drafting<'a> {
    pub fn new(tokens: &[u32], text: &'a Text, drafter: Option<Drafter<'a>>) -> Self {
        Self { text, lookup: Lookup::new(tokens), drafter, tokens: tokens.to_vec(), known: tokens.len() }
    }

    /// Makes a draft of at most `room` tokens, or none if none is likely to pay.
    pub fn propose(
        &mut self,
        room: usize,
        (runner, sequence): (&Runner, &Sequence),
        sampler: &mut Sampler,
        job: &Job,
    ) -> Result<()> {
        let (tokens, costs) = (&mut self.tokens, &runner.costs);
        let room = room.min(MOST_DRAFTED).min(runner.most_logits() - 1);
        let pass = Pass { rows: tokens.len() - sequence.tokens().len(), room, rereads: runner.is_recurrent() };
        let pass = costs.fitted(pass);
        let looked_up = costs.plan(pass, self.lookup.chances(), 0.0);
        let by_model =
            self.drafter.as_mut().and_then(|drafter| Some((drafter.plan(tokens, pass, costs, looked_up)?, drafter)));
        if let Some((plan, drafter)) = by_model {
            drafter.draft(tokens, (pass, plan), costs, sampler, job)?;
        } else {
            let mut draft = [0; MOST_DRAFTED];
            draft.iter_mut().zip(self.lookup.draft(tokens)).for_each(|(place, token)| *place = token);
            tokens.extend(&draft[..looked_up.tokens]);
        }
        // Nothing is sampled after an end token, so it needs no row.
        let has_a_row = |&&token: &&u32| (token as usize) < runner.vocab() && !self.text.is_end(token);
        tokens.truncate(self.known + tokens[self.known..].iter().take_while(has_a_row).count());
        Ok(())
    }

    pub fn draft(&self) -> &[u32] {
        &self.tokens[self.known..]
    }

    /// Takes in the conversation as it is after the latest draft, of which `accepted` tokens were right. Returns the
    /// bytes that were read to make that draft.
    pub fn follow(&mut self, tokens: &[u32], accepted: usize) -> u64 {
        let missed = accepted < self.draft().len();
        self.tokens.truncate(self.known);
        for &token in &tokens[self.known..] {
            self.tokens.push(token);
            self.lookup.follow(&self.tokens);
        }
        self.known = tokens.len();
        self.drafter.as_mut().map_or(0, |drafter| {
            drafter.mark(accepted, missed);
            drafter.take_read_bytes()
        })
    }
}
