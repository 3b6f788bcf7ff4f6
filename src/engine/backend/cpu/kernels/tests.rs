//! Each kernel, on each instruction set of this processor, against plain arithmetic in `f64`.

use std::sync::Arc;

use half::{bf16, f16};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::activations::{self, BLOCK, Input};
use super::{Sums, check, rows};
use crate::engine::backend::cpu::attend::Attention;
use crate::engine::backend::cpu::factors;
use crate::engine::backend::cpu::matrix::{BAND, Store};
use crate::engine::backend::cpu::pool::Pool;
use crate::engine::backend::cpu::project::{Projector, Rows, Write};
use crate::engine::backend::cpu::simd::{InstructionSet, LANES, Simd, with_set};
use crate::engine::backend::{Batch, Row};
use crate::engine::format::{Arena, DType, Mapping, Tensor};
use crate::engine::job::Cancel;
use crate::engine::job::Job;
use crate::engine::model::patch::{Patch, Stack, Term};
use crate::engine::model::{self, Slot, Spec};
use crate::engine::protocol::{KvType, Stage};
use crate::engine::testing::fixture;

macro_rules! on_each_instruction_set {
    ($check:ident) => {
        InstructionSet::available().for_each(|set| with_set!(set, s => $check(s)))
    };
}

/// With outliers, so that some blocks have remainders.
fn activations(rng: &mut ChaCha8Rng, len: usize) -> Vec<f32> {
    floats(rng, len).into_iter().map(|x| if rng.random_ratio(1, 150) { 20.0 * x } else { x }).collect()
}

fn floats(rng: &mut ChaCha8Rng, len: usize) -> Vec<f32> {
    (0..len).map(|_| rng.random_range(-2.0..2.0)).collect()
}

/// Random quants, or all of them `extreme`, under scales that are ordinary numbers.
fn tensor(rng: &mut ChaCha8Rng, dtype: DType, rows: usize, cols: usize, extreme: Option<u8>) -> Tensor {
    let mut arena = Arena::new(rows * dtype.bytes(cols)).unwrap();
    for block in arena.chunks_exact_mut(dtype.block_bytes()) {
        block.fill_with(|| extreme.unwrap_or_else(|| rng.random()));
        let x = rng.random_range(-0.1..0.1_f32);
        let half = f16::from_f32(x).to_le_bytes();
        let halves = [half, f16::from_f32(0.03 - x).to_le_bytes()];
        match dtype {
            DType::F32 => block.copy_from_slice(&x.to_le_bytes()),
            DType::BF16 => block.copy_from_slice(&bf16::from_f32(x).to_le_bytes()),
            DType::Q4_1 | DType::Q5_1 | DType::Q4_K | DType::Q5_K => block[..4].copy_from_slice(halves.as_flattened()),
            DType::Q2_K => block[80..].copy_from_slice(halves.as_flattened()),
            DType::Q3_K => block[108..].copy_from_slice(&half),
            DType::Q6_K => block[208..].copy_from_slice(&half),
            _ => block[..2].copy_from_slice(&half),
        }
    }
    Tensor::new(&Mapping::from_arena(arena).unwrap(), 0, dtype, rows, cols).unwrap()
}

/// `[input rows][matrix rows]`, and the activations as the kernel saw them.
fn product<S: Simd>(s: S, tensor: &Tensor, x: &[f32]) -> (Vec<Vec<f32>>, Vec<f32>) {
    let (cols, rows, job) = (tensor.cols, x.len() / tensor.cols, Job::unwatched());
    let mut store = Store::for_tensors([tensor].into_iter()).unwrap();
    let matrix = store.pack(tensor, &mut Pool::new(1).unwrap(), &mut job.progress(Stage::Loading, 1)).unwrap();
    let refines = super::takes_remainders(tensor.dtype);
    let ([blocks, remainders], stride) = (check::round(s, x, cols, refines), activations::stride(rows));
    let mut seen = Vec::new();
    for (row, values) in x.chunks(cols).enumerate() {
        for (at, values) in (row..).step_by(stride).zip(values.chunks_exact(BLOCK)) {
            let (block, rest) = (&blocks[at], &remainders[at]);
            let level = |i: usize| f32::from(block.quants[i]) * block.scale + f32::from(rest.quants[i]) * rest.scale;
            let steps = if block.has_remainder() { 127.0 * 250.0 } else { 127.0 };
            let step = values.iter().fold(0.0, |top, x| x.abs().max(top)) / steps;
            assert!((0..BLOCK).all(|i| (level(i) - values[i]).abs() <= 0.51 * step));
            seen.extend((0..BLOCK).map(level));
        }
    }
    let input = Input { rows, cols, floats: x, blocks: &blocks, remainders: &remainders, stride };
    let mut out = vec![Vec::new(); rows];
    for band in 0..matrix.bands() {
        let mut sums = vec![Sums([f32::NAN; BAND]); rows];
        super::multiply(s, tensor.dtype, matrix.band(band), &input, &mut sums);
        out.iter_mut().zip(sums).for_each(|(out, sums)| out.extend(sums.0));
    }
    (out, if tensor.dtype.is_float() { x.to_vec() } else { seen })
}

fn check_product<S: Simd>(s: S, tensor: &Tensor, x: &[f32]) {
    let ((found, seen), weights) = (product(s, tensor, x), tensor.to_f32());
    for (found, x) in found.iter().zip(seen.chunks(tensor.cols)) {
        for (found, w) in found.iter().zip(weights.chunks(tensor.cols)) {
            let terms = || w.iter().zip(x).map(|(w, x)| f64::from(*w) * f64::from(*x));
            let (plain, size) = (terms().sum::<f64>(), terms().map(f64::abs).sum::<f64>());
            assert!(
                (f64::from(*found) - plain).abs() <= 1e-5 * size,
                "{} {:?}: {found} for {plain}",
                S::NAME,
                tensor.dtype
            );
        }
    }
}

#[test]
fn products_match_plain_arithmetic_for_every_type_and_number_of_rows() {
    fn check<S: Simd>(s: S) {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        for dtype in DType::ALL {
            for (blocks, rows) in
                [(1, 1), (3, 2), (19, 3), (35, 4), (3, 5), (19, 6), (35, 7), (2, 8), (5, 33), (2, 131)]
            {
                let tensor = tensor(&mut rng, dtype, 37, blocks * dtype.block_len(), None);
                check_product(s, &tensor, &activations(&mut rng, rows * tensor.cols));
            }
        }
    }
    on_each_instruction_set!(check);
}

#[test]
fn the_largest_weights_and_activations_do_not_overflow_narrow_sums() {
    fn check<S: Simd>(s: S) {
        let mut rng = ChaCha8Rng::seed_from_u64(2);
        for dtype in DType::ALL {
            for (byte, x, rows) in [0x00, 0x7f, 0x80, 0xff]
                .into_iter()
                .flat_map(|b| [(b, 1.0, 1), (b, -1.0, 1), (b, 1.0, 6), (b, -1.0, 6)])
            {
                check_product(s, &tensor(&mut rng, dtype, 16, 256, Some(byte)), &vec![x; rows * 256]);
            }
        }
    }
    on_each_instruction_set!(check);
}

#[test]
fn a_row_gives_the_same_bits_alone_as_in_a_batch() {
    fn check<S: Simd>(s: S) {
        let mut rng = ChaCha8Rng::seed_from_u64(3);
        for dtype in DType::ALL {
            let (tensor, x) = (tensor(&mut rng, dtype, 16, 1280, None), activations(&mut rng, 11 * 1280));
            let alone: Vec<_> = x.chunks(1280).flat_map(|x| product(s, &tensor, x).0).collect();
            assert_eq!(product(s, &tensor, &x).0, alone, "{dtype:?}");
            assert_eq!(product(s, &tensor, &x[..3 * 1280]).0, alone[..3], "{dtype:?}");
        }
    }
    on_each_instruction_set!(check);
}

#[test]
fn packed_rows_read_back_unchanged() {
    let (mut rng, job) = (ChaCha8Rng::seed_from_u64(4), Job::unwatched());
    for dtype in DType::ALL {
        let tensor = tensor(&mut rng, dtype, 37, 512, None);
        let mut store = Store::for_tensors([&tensor].into_iter()).unwrap();
        let matrix = store.pack(&tensor, &mut Pool::new(2).unwrap(), &mut job.progress(Stage::Loading, 1)).unwrap();
        let mut rows = vec![0.0; 37 * 512];
        rows.chunks_mut(512).enumerate().for_each(|(row, out)| matrix.row(row, out));
        assert!(rows == tensor.to_f32(), "{dtype:?}");
    }
}

#[test]
fn exp_halves_norms_and_gates_match_the_standard_library() {
    fn check<S: Simd>(s: S) {
        for x in (-870..870).map(|tenths| tenths as f32 / 10.0) {
            assert!((s.lanes(s.exp(s.splat(x)))[0] / x.exp() - 1.0).abs() < 5e-7, "exp {x}");
            let quick = s.lanes(s.exp_below_one(s.splat(-x.abs())))[0];
            assert!((quick / (-x.abs()).exp() - 1.0).abs() < 4e-7 + 1e-7 * x.abs(), "quick exp {x}");
            let mut gate = Sums([x; BAND]);
            rows::gate(s, model::Activation::Silu, &mut gate.0, &[3.0; BAND]);
            assert!((gate.0[9] - 3.0 * x / (1.0 + (-x).exp())).abs() < 1e-4, "gate {x}");
        }
        assert_eq!(s.lanes(s.exp(s.splat(f32::NEG_INFINITY))), [0.0; LANES]);
        assert_eq!(s.lanes(s.exp_below_one(s.splat(f32::NEG_INFINITY))), [0.0; LANES]);
        for half in (0..=u16::MAX).map(f16::from_bits).filter(|half| !half.is_nan()) {
            // SAFETY: the array is a whole vector.
            assert_eq!(s.lanes(unsafe { s.load_f16([half; LANES].as_ptr().cast()) })[3], half.to_f32());
        }

        let mut rng = ChaCha8Rng::seed_from_u64(5);
        let (x, weight, mut normed) = (floats(&mut rng, 101), floats(&mut rng, 101), vec![0.0; 101]);
        rows::rms_norm(s, &x, &weight, 0.5, &mut normed);
        let rms = (x.iter().map(|x| x * x).sum::<f32>() / 101.0 + 0.5).sqrt();
        assert!((0..101).all(|i| (normed[i] - x[i] * weight[i] / rms).abs() < 1e-5));
        assert!((rows::log_sum_exp(s, &x) - x.iter().map(|x| x.exp()).sum::<f32>().ln()).abs() < 1e-5);
        assert!(rows::log_sum_exp(s, &[&[f32::NAN], &x[..LANES - 1]].concat()).is_nan());
    }
    on_each_instruction_set!(check);
}

/// Attends over `qkv` (each `[tokens, its width]`) in batches of `step` rows, through pages in reverse order.
fn attend<S: Simd>(s: S, (spec, kv): (&Spec, KvType), qkv: &[Vec<f32>; 3], step: usize, threads: usize) -> Vec<f32> {
    let shape = &spec.layers[1].attention.unwrap();
    let (mut qkv, mut out) = (qkv.clone(), vec![0.0; qkv[0].len()]);
    let (tokens, pages) = (out.len() / shape.query_width(), (0..20).rev().collect::<Vec<_>>());
    let (mut pool, mut attention) = (
        Pool::new(threads).unwrap(),
        Attention::new(spec, 0..2, (20, crate::engine::backend::Paging { kv, ..Default::default() }), threads).unwrap(),
    );
    for first in (0..tokens).step_by(step) {
        let row = |position| Row { token: 0, position, sequence: 0, wants_logits: false, together: 0 };
        let rows: Vec<_> = (first..tokens.min(first + step)).map(row).collect();
        let batch = Batch {
            rows: &rows,
            sequences: &[&pages],
            cancel: &Cancel::default(),
            draw: None,
            timed: false,
            long_rope: false,
            selects: false,
        };
        let (at, kv_at, [q, k, v]) = (first * shape.query_width(), first * shape.kv_width(), &mut qkv);
        attention.begin(&batch);
        attention.store(s, &mut pool, &batch, (1, shape), [None; 2], [&mut q[at..], &mut k[kv_at..], &mut v[kv_at..]]);
        attention.attend(s, &mut pool, &batch, (1, shape), &q[at..], &mut out[at..]).unwrap();
    }
    out
}

fn plain_attention(spec: &Spec, [q, k, v]: &[Vec<f32>; 3], position: usize, head: usize) -> Vec<f64> {
    let shape = spec.layers[1].attention.unwrap();
    let (dim, kv_head, frequencies) = (shape.head_dim, head * shape.kv_heads / shape.heads, &spec.ropes[0].frequencies);
    let rotated = |x: &[f32], position: usize| -> Vec<f64> {
        let turn = |i: usize| {
            let (sin, cos) = (position as f64 * f64::from(frequencies[i % (dim / 2)])).sin_cos();
            let partner = if i < dim / 2 { -x[i + dim / 2] } else { x[i - dim / 2] };
            f64::from(x[i]) * cos + f64::from(partner) * sin
        };
        (0..dim).map(turn).collect()
    };
    let query = rotated(&q[position * shape.query_width() + head * dim..], position);
    let at = |earlier: usize| earlier * shape.kv_width() + kv_head * dim;
    let score = |earlier| rotated(&k[at(earlier)..], earlier).iter().zip(&query).map(|(k, q)| k * q).sum::<f64>();
    let seen = |earlier| shape.window.is_none_or(|window| position - earlier < window);
    let weight = |earlier| if seen(earlier) { (score(earlier) / (dim as f64).sqrt()).exp() } else { 0.0 };
    let weights: Vec<_> = (0..=position).map(weight).collect();
    let value = |i| weights.iter().enumerate().map(|(earlier, w)| w * f64::from(v[at(earlier) + i])).sum::<f64>();
    (0..dim).map(|i| value(i) / weights.iter().sum::<f64>()).collect()
}

#[test]
fn paged_attention_matches_plain_attention_and_ignores_batching_and_threads() {
    fn check<S: Simd>(s: S) {
        let mut rng = ChaCha8Rng::seed_from_u64(6);
        let whole = [(6, 2, 64), (2, 2, 100), (4, 1, 16), (5, 1, 128)].map(|heads| (heads, None));
        let windowed = [1, 33, 270].map(|window| ((4, 2, 16), Some(window)));
        for ((heads, kv_heads, head_dim), window) in whole.into_iter().chain(windowed) {
            let config = serde_json::json!({"model_type": "mistral", "num_hidden_layers": 2, "sliding_window": window,
                "num_attention_heads": heads, "num_key_value_heads": kv_heads, "head_dim": head_dim});
            let spec = model::describe_config(&config).unwrap();
            let qkv = [heads, kv_heads, kv_heads].map(|heads| floats(&mut rng, 600 * heads * head_dim));
            for (kv, tolerance) in [(KvType::F16, 2e-3), (KvType::Q8, 3e-2)] {
                let found = attend(s, (&spec, kv), &qkv, 250, 1);
                for (position, head) in [0, 1, 31, 32, 255, 256, 257, 511, 599].into_iter().zip((0..heads).cycle()) {
                    let found = &found[(position * heads + head) * head_dim..];
                    let plain = plain_attention(&spec, &qkv, position, head);
                    assert!(
                        plain.iter().zip(found).all(|(a, b)| (a - f64::from(*b)).abs() < tolerance),
                        "{head_dim} in {kv:?} at {position}"
                    );
                }
                let [alone, few] = [(1, 2), (7, 3)].map(|(step, threads)| attend(s, (&spec, kv), &qkv, step, threads));
                assert!(found == alone && found == few, "{head_dim} in {kv:?}");
            }
        }
    }
    on_each_instruction_set!(check);
}

#[test]
fn stacked_terms_match_plain_arithmetic_in_any_batch() {
    fn check<S: Simd>(s: S) {
        let (rng, pool, cancel) = (&mut ChaCha8Rng::seed_from_u64(7), &mut Pool::new(3).unwrap(), Cancel::default());
        // Several tasks of rows and strips of ranks, and each with a ragged end.
        let (out, cols, rows) = (37, 1100, 19);
        let kinds = [(DType::F32, 35, 0.5), (DType::BF16, 1, -2.0), (DType::F16, 16, 1.5)];
        let factors =
            kinds.map(|(dtype, rank, _)| [tensor(rng, dtype, rank, cols, None), tensor(rng, dtype, out, rank, None)]);
        let patches = |(pair, (_, _, strength)): (&[Tensor; 2], _)| {
            let mut packed = factors::pack(s, pool, &pair.each_ref(), &cancel).unwrap();
            let term = Term { b: packed.remove(1), a: packed.remove(0), scale: 2.0, bias: None };
            model::patch::Applied::new(Arc::new(vec![Patch { term: Some(term), ..Patch::default() }]), strength)
        };
        let stack = Stack(factors.iter().zip(kinds).map(patches).collect());
        let matrix = Store::new([(DType::F16, out, cols)].into_iter()).unwrap().take(DType::F16, out, cols);
        let (base, spec) = (
            model::Linear { matrix, bias: None },
            crate::engine::inspect(&fixture("models/llama"), Default::default()).unwrap().spec,
        );
        let mut projector = Projector::new(s, Pool::new(3).unwrap(), &spec).unwrap();
        let mut added = |x: &[f32]| {
            let (mut found, x) =
                (vec![f32::NAN; x.len() / cols * out], Rows { values: x, norm: None, cancel: &cancel });
            projector.project(x, [&stack.linear(Slot::Embedding, &base)], [&mut found], Write::Set).unwrap();
            found
        };
        let x = floats(rng, rows * cols);
        for (found, x) in added(&x).chunks(out).zip(x.chunks(cols)) {
            assert_eq!(found, added(x));
            let times = |w: &Tensor, x: &[f32]| -> Vec<f32> {
                w.to_f32().chunks(w.cols).map(|w| w.iter().zip(x).map(|(w, x)| w * x).sum()).collect()
            };
            let terms = factors.each_ref().map(|[a, b]| times(b, &times(a, x)));
            for (at, found) in found.iter().enumerate() {
                let plain: f32 =
                    terms.iter().zip(kinds).map(|(term, (_, _, strength))| 2.0 * strength * term[at]).sum();
                assert!((found - plain).abs() < 2e-3, "{}: {found} for {plain}", S::NAME);
            }
        }
    }
    on_each_instruction_set!(check);
}

#[test]
fn every_instruction_set_passes_the_check_at_start_up() {
    fn check<S: Simd>(s: S) {
        assert!(check::agrees_with_portable(s), "{}", S::NAME);
    }
    on_each_instruction_set!(check);
}
