//! What all the tests share.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// `original` after one to three edits, which favour what matters in JSON and in a path.
pub fn mutated(original: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let pieces = ["", "/", "..", "../", "\\\\", "\"", "-", ":", "0", "9", "99999999999999999999", "[", "{", "é"];
    let piece =
        prop_oneof![3 => select(pieces.to_vec()).prop_map(Vec::from), 1 => any::<u8>().prop_map(|byte| vec![byte])];
    prop::collection::vec((any::<Index>(), 0..4_usize, piece), 1..4).prop_map(move |edits| {
        let mut bytes = original.clone();
        for (at, removed, piece) in edits {
            let at = at.index(bytes.len());
            bytes.splice(at..(at + removed).min(bytes.len()), piece);
        }
        bytes
    })
}

/// One of the small pictures that are red at the top left, blue at the top right, and white below.
pub fn picture(name: &str) -> crate::engine::protocol::Picture {
    let path = format!("{}/tests/fixtures/vision/formats/{name}", env!("CARGO_MANIFEST_DIR"));
    crate::engine::protocol::Picture::new(std::fs::read(path).unwrap()).unwrap()
}
