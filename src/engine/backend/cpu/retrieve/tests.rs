use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::engine::backend::cpu::attend::Attention;
use crate::engine::backend::cpu::pool::Pool;
use crate::engine::backend::cpu::simd::{InstructionSet, Simd, with_best, with_set};
use crate::engine::backend::{Batch, Paging, Row};
use crate::engine::job::Cancel;
use crate::engine::model::{self, Spec};
use crate::engine::protocol::{Attending, KeysRead, KvType, Method};

const TOKENS: usize = 900;
const SHAPES: [[usize; 3]; 3] = [[6, 2, 64], [2, 2, 100], [5, 1, 128]];

struct Case {
    spec: Spec,
    qkv: [Vec<f32>; 3],
}

impl Case {
    /// A few keys get most of each query's weight, as in a real model.
    fn new([heads, kv_heads, head_dim]: [usize; 3], seed: u64) -> Self {
        let config = serde_json::json!({"model_type": "llama", "num_hidden_layers": 3, "num_attention_heads": heads,
            "num_key_value_heads": kv_heads, "head_dim": head_dim, "hidden_size": 60});
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let qkv = [(heads, 24.0), (kv_heads, 1.0), (kv_heads, 1.0)]
            .map(|(heads, most)| (0..TOKENS * heads * head_dim).map(|_| rng.random_range(-most..most)).collect());
        Self { spec: model::describe_config(&config).unwrap(), qkv }
    }

    fn attention<S: Simd>(&self, kv: KvType, method: Method, budget: usize, threads: usize) -> (Attention<S>, Pool) {
        let paging = Paging { kv, attending: Attending { method, budget, is_audited: true } };
        (Attention::new(&self.spec, 0..3, (30, paging), threads).unwrap(), Pool::new(threads).unwrap())
    }

    /// The results of the rows from `first` on, in batches of `step`, through pages in reverse order.
    fn run<S: Simd>(&self, s: S, (attention, pool): &mut (Attention<S>, Pool), first: usize, step: usize) -> Vec<f32> {
        let (layer, pages) = ((2, &self.spec.layers[2].attention.unwrap()), Vec::from_iter((0..30).rev()));
        let ([mut q, mut k, mut v], mut out) = (self.qkv.clone(), vec![0.0; self.qkv[0].len()]);
        for first in (first..TOKENS).step_by(step) {
            let row = |position| Row { token: 0, position, sequence: 0, wants_logits: false, together: 0 };
            let (rows, cancel) = (&Vec::from_iter((first..TOKENS.min(first + step)).map(row)), &Cancel::default());
            let batch =
                Batch { rows, sequences: &[&pages], cancel, draw: None, timed: false, long_rope: false, selects: true };
            let (at, kv_at) = (first * layer.1.query_width(), first * layer.1.kv_width());
            attention.begin(&batch);
            attention.store(s, pool, &batch, layer, [None; 2], [&mut q[at..], &mut k[kv_at..], &mut v[kv_at..]]);
            attention.attend(s, pool, &batch, layer, &q[at..], &mut out[at..]).unwrap();
        }
        out.split_off(first * layer.1.width())
    }

    fn results<S: Simd>(&self, s: S, kv: KvType, method: Method, budget: usize) -> (Vec<f32>, KeysRead) {
        let mut attention = self.attention(kv, method, budget, 2);
        (self.run(s, &mut attention, 0, 250), attention.0.retrieval.map(|one| one.read).unwrap_or_default())
    }
}

#[test]
fn a_budget_that_covers_every_key_gives_the_bits_of_exact_attention() {
    for (case, kv) in SHAPES.map(|shape| Case::new(shape, 1)).iter().zip([KvType::F16, KvType::Q8, KvType::F16]) {
        let [exact, sparse, hnsw] = [Method::Exact, Method::Sparse, Method::Hnsw]
            .map(|method| with_best!(s => case.results(s, kv, method, TOKENS)));
        assert!(exact.0 == sparse.0 && exact.0 == hnsw.0 && sparse.1.share() == Some(1.0));
    }
}

#[test]
fn each_index_finds_the_keys_that_matter_on_every_instruction_set() {
    for (at, set) in InstructionSet::available().enumerate() {
        for (shape, kv) in SHAPES.into_iter().zip([KvType::F16, KvType::Q8].into_iter().cycle().skip(at)) {
            let case = Case::new(shape, 2);
            let (exact, _) = with_best!(s => case.results(s, kv, Method::Exact, 0));
            for (method, least_recall, most_read) in [(Method::Sparse, 0.88, 0.5), (Method::Hnsw, 0.8, 1.0)] {
                let (found, read) = with_set!(set, s => case.results(s, kv, method, 256));
                let squares = |(a, b): (&f32, &f32)| (a - b) * (a - b);
                let error =
                    exact.iter().zip(&found).map(squares).sum::<f32>() / exact.iter().map(|x| x * x).sum::<f32>();
                let [recall, weight] = [read.audit.recall, read.audit.weight].map(|x| x / read.audit.searches as f64);
                let is_good = recall > least_recall && weight > 0.9 && read.share().unwrap() < most_read;
                let most_error = if method == Method::Sparse { 0.002 } else { 0.1 };
                assert!(is_good && error > 0.0 && error < most_error, "{method:?} {shape:?} {kv:?}: {error} {read:?}");
            }
        }
    }
}

#[test]
fn picks_ignore_batching_threads_and_what_was_there_before_a_rewind() {
    let (case, mut other) = (Case::new(SHAPES[0], 3), Case::new(SHAPES[0], 4));
    for (own, theirs) in case.qkv.iter().zip(&mut other.qkv) {
        let shared = own.len() / TOKENS * 333;
        theirs[..shared].copy_from_slice(&own[..shared]);
    }
    for method in [Method::Sparse, Method::Hnsw] {
        with_best!(s => {
            let (wanted, _) = case.results(s, KvType::F16, method, 256);
            assert!(wanted == case.run(s, &mut case.attention(KvType::F16, method, 256, 1), 0, 1), "{method:?}");
            let mut used = other.attention(KvType::F16, method, 256, 3);
            other.run(s, &mut used, 0, 100);
            assert!(wanted.ends_with(&case.run(s, &mut used, 333, 7)), "{method:?}");
        });
    }
}

#[test]
fn the_highest_ranks_are_those_of_a_sort() {
    let (mut rng, mut picks) = (ChaCha8Rng::seed_from_u64(5), Vec::new());
    for (most, count) in [(i16::MAX, 1), (i16::MAX, 100), (3, 77), (0, 200), (50, 320)] {
        let ranks: Vec<_> = (0..320).map(|_| rng.random_range(-most..=most)).collect();
        let mut sorted: Vec<u32> = (32..352).collect();
        sorted.sort_by_key(|&position| std::cmp::Reverse((ranks[position as usize - 32], position)));
        sorted[..count].sort_unstable();
        super::sparse::highest(&ranks, count, 32, &mut picks);
        assert_eq!(picks, sorted[..count]);
    }
}
