//! One forward pass over rows of several sequences, on every back end.

use crate::engine::backend::cpu::simd::{Portable, with_best};
use crate::engine::backend::{Batch, Row, candle, cpu};
use crate::engine::format::Checkpoint;
use crate::engine::job::Job;
use crate::engine::job::{Cancel, Canceller};
use crate::engine::model::{self, Model, Weights};
use crate::engine::protocol::Stage;
use crate::engine::testing::fixture;
use crate::error::Error;

const VOCAB: usize = 512;

/// The best kernels, the portable ones, and candle.
fn back_ends(name: &str) -> [Box<dyn Model>; 3] {
    let ((checkpoint, spec), job) = (Checkpoint::open(&fixture(name), model::describe).unwrap(), Job::unwatched());
    let (tensors, progress) =
        (Weights::find(&spec, &checkpoint.tensors).unwrap(), &mut job.progress(Stage::Loading, 1));
    [
        with_best!(s => Box::new(cpu::load(s, &spec, &tensors, 2, (4, Default::default()), progress).unwrap()) as Box<dyn Model>),
        Box::new(cpu::load(Portable, &spec, &tensors, 3, (4, Default::default()), progress).unwrap()),
        Box::new(candle::load(&candle::Gpu::host(), &spec, &tensors, progress).unwrap()),
    ]
}

/// Rows are given as `(sequence, position)`, and all ask for logits.
fn forward(model: &mut dyn Model, rows: &[(usize, usize)], cancel: &Cancel) -> Result<Vec<f32>, Error> {
    let row = |&(sequence, position)| Row {
        together: 0,
        token: (7 + 100 * sequence + 3 * position) as u32,
        position,
        sequence,
        wants_logits: true,
    };
    let (rows, mut logits) = (rows.iter().map(row).collect::<Vec<_>>(), vec![0.0; rows.len() * VOCAB]);
    model
        .forward(
            &Batch {
                rows: &rows,
                sequences: &[&[2], &[0]],
                cancel,
                draw: None,
                timed: false,
                long_rope: false,
                selects: false,
            },
            &mut logits,
        )
        .map(|()| logits)
}

fn mean_gap(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).sum::<f32>() / a.len() as f32
}

#[test]
fn mixed_sequences_in_one_pass_match_each_row_alone_on_every_back_end() {
    let rows = [(0, 0), (0, 1), (1, 0), (0, 2), (1, 1), (1, 2), (1, 3), (0, 3)];
    for (name, between_back_ends) in [("models/llama", 0.02), ("quants/q4_k_m.gguf", 0.12)] {
        let together = back_ends(name).map(|mut model| forward(&mut *model, &rows, &Cancel::default()).unwrap());
        for (index, mut model) in back_ends(name).into_iter().enumerate() {
            let alone = rows.map(|row| forward(&mut *model, &[row], &Cancel::default()).unwrap()).concat();
            let allowed = if index < 2 { 0.0 } else { 0.02 };
            assert!(mean_gap(&alone, &together[index]) <= allowed, "{name} on back end {index}");
            assert!(mean_gap(&together[0], &together[index]) < between_back_ends, "{name} on back end {index}");
        }
    }
}

#[test]
fn rows_that_ask_for_no_logits_change_none() {
    for name in ["models/llama", "models/gemma4", "models/qwen3-moe"] {
        let [mut model, ..] = back_ends(name);
        let vocab = Checkpoint::open(&fixture(name), model::describe).unwrap().1.vocab;
        let mut last_two = |asking: usize| {
            let row = |position| Row {
                together: 0,
                token: 9 + position as u32,
                position,
                sequence: 0,
                wants_logits: position + asking >= 6,
            };
            let (rows, cancel) = (&[0, 1, 2, 3, 4, 5].map(row), &Cancel::default());
            let mut logits = vec![0.0; asking * vocab];
            let batch =
                Batch { rows, sequences: &[&[1]], cancel, draw: None, timed: false, long_rope: false, selects: false };
            model.forward(&batch, &mut logits).unwrap();
            logits.split_off((asking - 2) * vocab)
        };
        assert!(last_two(2) == last_two(6), "{name}");
    }
}

#[test]
fn a_cancelled_pass_gives_no_result() {
    let canceller = Canceller::default();
    let cancel = canceller.watch();
    canceller.cancel_all();
    for mut model in back_ends("models/llama") {
        assert_eq!(forward(&mut *model, &[(0, 0)], &cancel), Err(Error::Cancelled));
    }
}
