//! Tries a GPU before it is trusted: small random models must give what they give on the CPU device.

mod experts;
mod models;

use std::sync::Arc;

use models::{Trial, VOCAB};

use super::{Gpu, load};
use crate::engine::backend::cpu::log_sum_exp;
use crate::engine::backend::{Batch, Draw, Row, Rule};
use crate::engine::job::Job;
use crate::engine::model::Model;
use crate::engine::model::patch::Applied;
use crate::engine::protocol::Stage;
use crate::error::{Result, bail};

pub fn check(gpu: &Arc<Gpu>) -> Result<()> {
    let (host, job) = (Gpu::host(), Job::unwatched());
    let tried = |trial: Trial, mean_error: f32| -> Result<_> {
        let on = |gpu| load(gpu, &trial.spec, &trial.tensors, &mut job.progress(Stage::Loading, 0));
        let mut model = on(gpu)?;
        let found = logits(&mut model, &trial, &job)?;
        let error = distance(&found, &logits(&mut on(&host)?, &trial, &job)?);
        if error.is_nan() || error > mean_error {
            bail!("its results for a trial model are off by {error:.3}.");
        }
        Ok((model, trial.prompt, found))
    };
    // The logits' spread is about 1. Devices round the inputs of quantised products in their own ways.
    let (mut llama, prompt, [_, next]) = tried(Trial::llama()?, 0.03)?;
    tried(Trial::gemma()?, 0.005)?;
    tried(Trial::phi()?, 0.005)?;
    tried(Trial::qwen35()?, 0.005)?;
    experts::check(gpu, &host)?;
    check_draw(&mut llama, prompt, &next, &job)?;
    drop(llama);
    gpu.trim();
    Ok(())
}

/// The larger of the two mean errors, or NaN if either is.
fn distance(found: &[Vec<f32>; 2], expected: &[Vec<f32>; 2]) -> f32 {
    let error = |at: usize| found[at].iter().zip(&expected[at]).map(|(a, b)| (a - b).abs()).sum::<f32>() / VOCAB as f32;
    std::cmp::max_by(error(0).abs(), error(1).abs(), f32::total_cmp)
}

/// Of the prompt and of the token after it.
fn logits(model: &mut dyn Model, trial: &Trial, job: &Job) -> Result<[Vec<f32>; 2]> {
    if !trial.changes.is_empty() {
        let adapter = model.attach(&trial.changes, job)?;
        model.activate(&[Applied::new(adapter, 1.0)])?;
    }
    let rows: Vec<_> = (0..trial.prompt).map(|position| row(position, position + 1 == trial.prompt)).collect();
    let after_prompt = rows.chunks(model.max_rows()).try_fold(Vec::new(), |_, rows| pass(model, rows, None, job))?;
    Ok([after_prompt, pass(model, &[row(trial.prompt, true)], None, job)?])
}

/// Asks for the last of three candidates among `logits`, which are those at `position`.
fn check_draw(model: &mut dyn Model, position: usize, logits: &[f32], job: &Job) -> Result<()> {
    let rule = Rule { temperature: 1.0, top_k: 3, top_p: 1.0, min_p: 0.0, repeat_penalty: 1.0 };
    pass(model, &[row(position, true)], Some(Draw { rule, slot: 0, chance: 0.999 }), job)?;
    for (token, logprob) in model.ring().map_or(Ok(Vec::new()), |ring| ring.read(1))? {
        let logit = logits.get(token as usize).copied().unwrap_or(f32::NAN);
        let is_third = logits.iter().filter(|&&other| other > logit).count() == 2;
        if !(is_third && (logit - log_sum_exp(logits) - logprob).abs() < 1e-3) {
            bail!("it draws the wrong token from a trial model.");
        }
    }
    Ok(())
}

fn row(position: usize, wants_logits: bool) -> Row {
    Row { token: (position * 7 % 251) as u32, position, sequence: 0, wants_logits, together: 0 }
}

fn pass(model: &mut dyn Model, rows: &[Row], draw: Option<Draw>, job: &Job) -> Result<Vec<f32>> {
    let mut out = vec![0.0; if draw.is_none() && rows[rows.len() - 1].wants_logits { VOCAB } else { 0 }];
    let batch = Batch {
        rows,
        sequences: &[&[3, 0, 4, 1, 2]],
        cancel: &job.cancel,
        draw,
        timed: false,
        long_rope: false,
        selects: false,
    };
    model.forward(&batch, &mut out).map(|()| out)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::backend::cpu::{self, simd::with_best};

    #[test]
    fn the_processor_passes_its_own_trial() {
        check(&Gpu::host()).unwrap();
    }

    #[test]
    fn the_trial_models_give_on_the_cpu_device_what_they_give_on_the_cpu_back_end() {
        let job = Job::unwatched();
        for (trial, mean_error) in
            [(Trial::llama(), 0.03), (Trial::gemma(), 0.002), (Trial::phi(), 0.002), (Trial::qwen35(), 0.002)]
        {
            let (trial, progress) = (trial.unwrap(), &mut job.progress(Stage::Loading, 0));
            let found = logits(&mut load(&Gpu::host(), &trial.spec, &trial.tensors, progress).unwrap(), &trial, &job);
            let expected = with_best!(simd => {
                logits(&mut cpu::load(simd, &trial.spec, &trial.tensors, 1, (5, Default::default()), progress).unwrap(), &trial, &job)
            });
            let (found, expected) = (found.unwrap(), expected.unwrap());
            let error = distance(&found, &expected);
            assert!(error < mean_error, "{}: {error}", trial.spec.family.architecture);
            assert!(distance(&found, &[expected[1].clone(), expected[0].clone()]) > 0.2, "the logits hardly vary");
        }
    }
}
