//! Chooses a token from logits. The steps and their order are transformers': repeat penalty, temperature,
//! top-k, top-p, min-p.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::survey::{Candidate, Survey};
use crate::engine::backend::{Draw, Rule};
use crate::engine::protocol::{Request, Sampling};
use crate::error::{Error, Result, bail};

/// A less likely token is no runner-up.
const LEAST_PROBABILITY: f32 = 0.001;

/// Its log-probabilities are the model's own, before any setting.
pub struct Sampled {
    pub id: u32,
    pub logprob: f32,
    /// Likeliest first.
    pub runners_up: Vec<(u32, f32)>,
}

pub struct Sampler {
    pub rule: Rule,
    runners_up: usize,
    rng: ChaCha8Rng,
    /// Tokens so far, on the host or on a device.
    pub drawn: usize,
    survey: Survey,
    candidates: Vec<Candidate>,
    /// The logits of the tokens seen so far, from before the penalty.
    unpenalised: Vec<Candidate>,
}

impl Sampler {
    pub fn new(request: &Request, model_defaults: Sampling) -> Result<Self> {
        // Asking for temperature 0 is asking for plain greedy, so no default penalty comes with it.
        let plain = request.sampling.temperature == Some(0.0);
        let settings = if plain { request.sampling } else { request.sampling.or(model_defaults).or(request.fallback) };
        if let Some(problem) = settings.problem() {
            return Err(Error::new(problem));
        }
        let temperature = settings.temperature.unwrap_or(1.0);
        let rule = Rule {
            temperature,
            top_k: if temperature == 0.0 { 1 } else { settings.top_k.filter(|&k| k > 0).unwrap_or(usize::MAX) },
            top_p: settings.top_p.unwrap_or(1.0),
            min_p: settings.min_p.unwrap_or(0.0),
            repeat_penalty: settings.repeat_penalty.unwrap_or(1.0),
        };
        Ok(Self {
            rule,
            runners_up: request.runners_up,
            drawn: 0,
            rng: ChaCha8Rng::seed_from_u64(request.seed.unwrap_or_else(rand::random)),
            survey: Survey::default(),
            candidates: Vec::new(),
            unpenalised: Vec::new(),
        })
    }

    /// For a device that is `slot` tokens ahead.
    pub fn draw(&mut self, slot: usize) -> Draw {
        Draw { rule: self.rule, slot, chance: chances(&mut self.rng, self.drawn + slot)() as f32 }
    }

    pub fn sample(&mut self, logits: &mut [f32], history: &[u32]) -> Result<Sampled> {
        let (normaliser, mut runners_up) = (normaliser(&mut self.survey, logits)?, Vec::new());
        if self.runners_up > 0 {
            let floor = normaliser + LEAST_PROBABILITY.ln();
            self.survey.highest(logits, self.runners_up.min(logits.len()) + 1, floor, &mut runners_up);
        }
        let id = self.choose(logits, history, 0);
        self.drawn += 1;
        runners_up.retain(|&(other, _)| other != id);
        runners_up.truncate(self.runners_up);
        runners_up.iter_mut().for_each(|(_, logit)| *logit -= normaliser);
        Ok(Sampled { id, logprob: logits[id as usize] - normaliser, runners_up })
    }

    /// The token that will be sampled after `ahead` more, if the model's logits are then these; with its log-probability.
    pub fn guess(&mut self, logits: &mut [f32], history: &[u32], ahead: usize) -> Result<(u32, f32)> {
        let normaliser = normaliser(&mut self.survey, logits)?;
        let id = self.choose(logits, history, ahead);
        Ok((id, logits[id as usize] - normaliser))
    }

    /// The survey must be of `logits`, which are left as they were.
    fn choose(&mut self, logits: &mut [f32], history: &[u32], ahead: usize) -> u32 {
        self.penalise(logits, history);
        let id = if self.rule.top_k < logits.len() {
            self.narrow(logits);
            let mut left = chances(&mut self.rng, self.drawn + ahead)() * total(&self.candidates);
            let drawn = self.candidates.iter().find(|(_, weight)| {
                left -= f64::from(*weight);
                left < 0.0
            });
            drawn.or(self.candidates.first()).map_or(0, |&(token, _)| token)
        } else {
            self.survey.draw(logits, &self.rule, chances(&mut self.rng, self.drawn + ahead))
        };
        self.unpenalised.drain(..).for_each(|(token, logit)| logits[token as usize] = logit);
        id
    }

    fn penalise(&mut self, logits: &mut [f32], history: &[u32]) {
        let penalty = self.rule.repeat_penalty;
        if penalty == 1.0 {
            return;
        }
        self.unpenalised.extend(history.iter().filter_map(|&token| Some((token, *logits.get(token as usize)?))));
        for &(token, logit) in &self.unpenalised {
            let penalised = if logit > 0.0 { logit / penalty } else { logit * penalty };
            logits[token as usize] = penalised.clamp(f32::MIN, f32::MAX);
        }
        self.survey.amend(logits, &self.unpenalised);
    }

    /// Leaves in `candidates` the tokens that a rule with a top-k allows, in order and weighted so that the first has 1.
    fn narrow(&mut self, logits: &[f32]) {
        let kept = &mut self.candidates;
        self.survey.highest(logits, self.rule.top_k, f32::NEG_INFINITY, kept);
        let top = kept.first().map_or(0.0, |&(_, logit)| logit);
        for (_, value) in kept.iter_mut() {
            *value = if *value == top { 1.0 } else { ((*value - top) / self.rule.temperature).exp() };
        }
        let mut wanted = f64::from(self.rule.top_p) * total(kept);
        kept.retain(|&(_, weight)| weight > 0.0 && weight >= self.rule.min_p);
        if self.rule.top_p < 1.0 {
            let last = kept.iter().position(|(_, weight)| {
                wanted -= f64::from(*weight);
                wanted <= 0.0
            });
            kept.truncate(last.map_or(usize::MAX, |last| last + 1));
        }
    }
}

/// The random numbers of an answer's token at `position`. Each token has its own, so a seed gives the same text wherever
/// it is drawn, and after steps that were thrown away.
fn chances(rng: &mut ChaCha8Rng, position: usize) -> impl FnMut() -> f64 {
    let mut stream = 0;
    move || {
        rng.set_stream(stream);
        rng.set_word_pos(2 * position as u128);
        stream += 1;
        rng.random()
    }
}

/// Surveys `logits`, and returns what to take off one to get a log-probability.
pub fn normaliser(survey: &mut Survey, logits: &[f32]) -> Result<f32> {
    finite(survey.take(logits))
}

pub fn finite(output: f32) -> Result<f32> {
    if !output.is_finite() {
        bail!("The model's output is not a number, so its weights are probably damaged. Download it again.");
    }
    Ok(output)
}

fn total(candidates: &[Candidate]) -> f64 {
    candidates.iter().map(|&(_, weight)| f64::from(weight)).sum()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::engine::testing::{fixture, request};

    fn sampler(sampling: Sampling, model: Sampling, fallback: Sampling) -> Sampler {
        Sampler::new(&Request { sampling, fallback, seed: Some(1), ..request("") }, model).unwrap()
    }

    #[test]
    fn draws_follow_the_distribution_that_transformers_gives() {
        let file: Value = serde_json::from_slice(&std::fs::read(fixture("sampling.json")).unwrap()).unwrap();
        let list = |value: &Value| serde_json::from_value::<Vec<f32>>(value.clone()).unwrap();
        let (logits, history) =
            (list(&file["logits"]), serde_json::from_value::<Vec<u32>>(file["history"].clone()).unwrap());
        let plain_normaliser = logits.iter().map(|logit| logit.exp()).sum::<f32>().ln();
        for case in file["cases"].as_array().unwrap() {
            let number = |key: &str| case[key].as_f64().map(|n| n as f32);
            let settings = Sampling {
                temperature: number("temperature"),
                top_k: number("top_k").map(|k| k as usize),
                top_p: number("top_p"),
                min_p: number("min_p"),
                repeat_penalty: number("repeat_penalty"),
            };
            let (mut sampler, mut counts) =
                (sampler(settings, Sampling::default(), Sampling::default()), vec![0.0; logits.len()]);
            const DRAWS: f32 = 20_000.0;
            for _ in 0..DRAWS as usize {
                let Sampled { id: token, logprob, .. } = sampler.sample(&mut logits.clone(), &history).unwrap();
                assert!((logprob - (logits[token as usize] - plain_normaliser)).abs() < 1e-4);
                counts[token as usize] += 1.0;
            }
            let expected = list(&case["probabilities"]);
            let mut penalised = logits.clone();
            sampler.survey.take(&penalised);
            sampler.penalise(&mut penalised, &history);
            let has_top_k = sampler.rule.top_k < logits.len();
            let allowed =
                if has_top_k { sampler.candidates.len() } else { sampler.survey.allowed(&penalised, &sampler.rule) };
            assert_eq!(allowed, expected.iter().filter(|p| **p > 0.0).count(), "{settings:?}");
            for (count, p) in counts.iter().zip(expected) {
                let spread = if p > 0.0 { 5.0 * (DRAWS * p).sqrt() + 2.0 } else { 0.0 };
                assert!((count - DRAWS * p).abs() <= spread, "{settings:?}: {count} draws at probability {p}");
            }
        }
    }

    #[test]
    fn runners_up_are_the_likeliest_others_before_any_setting_and_none_is_under_a_thousandth() {
        let probabilities: [f32; 6] = [0.1, 0.0009, 0.6, 0.0011, 0.25, 0.048];
        let sampling = Sampling { temperature: Some(0.0), repeat_penalty: Some(9.0), ..Sampling::default() };
        for (runners_up, expected) in [(0, &[][..]), (2, &[2, 0]), (usize::MAX, &[2, 0, 5, 3])] {
            let mut sampler = Sampler::new(&Request { sampling, runners_up, ..request("") }, sampling).unwrap();
            let sampled = sampler.sample(&mut probabilities.map(|p| p.ln() - 1.0), &[2]).unwrap();
            assert_eq!(sampled.id, 4);
            assert_eq!(sampled.runners_up.iter().map(|&(id, _)| id).collect::<Vec<_>>(), expected);
            assert!(sampled.runners_up.iter().all(|&(id, p)| (p - probabilities[id as usize].ln()).abs() < 1e-4));
        }
    }

    #[test]
    fn the_user_wins_over_the_model_and_the_model_over_the_config() {
        let user = Sampling { top_k: Some(1), ..Sampling::default() };
        let model = Sampling { top_k: Some(2), top_p: Some(0.2), ..Sampling::default() };
        let config = Sampling { top_k: Some(3), top_p: Some(0.3), min_p: Some(0.3), ..Sampling::default() };
        let chosen = sampler(user, model, config);
        assert_eq!((chosen.rule.top_k, chosen.rule.top_p, chosen.rule.min_p), (1, 0.2, 0.3));
    }

    #[test]
    fn temperature_zero_alone_is_greedy_with_no_penalty() {
        let greedy = Sampling { temperature: Some(0.0), ..Sampling::default() };
        let penalty = Sampling { repeat_penalty: Some(2.0), ..Sampling::default() };
        let pick = |mut sampler: Sampler| sampler.sample(&mut [1.0, 3.0, 2.0, 3.0], &[1]).unwrap().id;
        assert_eq!(pick(sampler(greedy, penalty, penalty)), 1);
        assert_eq!(pick(sampler(greedy.or(penalty), penalty, penalty)), 3);
    }

    #[test]
    fn logits_that_are_not_numbers_are_an_error() {
        let none = Sampling::default();
        assert!(sampler(none, none, none).sample(&mut [1.0, f32::NAN], &[]).is_err());
    }
}
