//! KV pages on disk.

use std::fs;
use std::path::{Path, PathBuf};

use crate::engine::forget_saved;
use crate::engine::protocol::*;
use crate::engine::testing::{Driver, adapter, chat_request, conversation, options};

fn asked(cache: &Path, name: &str, budget_bytes: u64) -> Request {
    let mut chat = conversation(&[&(0..40).map(|n| format!("Lamp {n} is lit. ")).collect::<String>(), "Good.", "Why?"]);
    chat.memory.saved = Some(Saved { cache_dir: cache.into(), name: name.into(), budget_bytes });
    chat_request(chat)
}

fn files(cache: &Path) -> Vec<PathBuf> {
    fs::read_dir(cache.join("kv")).unwrap().map(|file| file.unwrap().path()).collect()
}

/// In a new engine: the tokens that came from the cache, and the answer.
fn reopened(load: &LoadOptions, adapters: &[Adapter], request: &Request) -> (usize, Vec<(u32, f32)>) {
    let driver = Driver::loaded(load.clone());
    driver.adapt(adapters);
    let (answer, tokens) = driver.answer(request.clone());
    (answer.prefill.cached_tokens, tokens)
}

#[test]
fn a_new_engine_starts_from_the_saved_pages_and_gives_the_same_answer() {
    let [sparse, hnsw] =
        [Method::Sparse, Method::Hnsw].map(|method| Attending { method, budget: 256, is_audited: false });
    let (llama, recurrent) = (options("models/llama"), options("models/qwen3.5"));
    for load in [
        LoadOptions { attending: sparse, kv: KvType::Q8, ..llama.clone() },
        LoadOptions { attending: hnsw, ..llama.clone() },
        LoadOptions { device: Device::CandleCpu, gpu_layers: Some(1), ..llama.clone() },
        LoadOptions { device: Device::CandleCpu, ..recurrent.clone() },
        llama,
        recurrent,
    ] {
        let cache = tempfile::tempdir().unwrap();
        let [(cold, wanted), (cached, found)] =
            [(); 2].map(|()| reopened(&load, &[], &asked(cache.path(), "a", 1 << 30)));
        // candle's sums depend on the number of rows.
        let most = if load.device == Device::Cpu { 0.0 } else { 0.01 };
        let is_same = wanted.iter().zip(&found).all(|(a, b)| a.0 == b.0 && (a.1 - b.1).abs() <= most);
        assert!(cold == 0 && cached >= 256 && is_same && wanted.len() == found.len(), "{cached} {load:?}");
    }
}

#[test]
fn pages_of_other_settings_specialists_or_weights_are_never_used() {
    let (cache, load) = (tempfile::tempdir().unwrap(), options("models/llama"));
    let request = asked(cache.path(), "a", 1 << 30);
    let named = |name: &str| [Adapter { name: "one".into(), ..adapter(name, 1.0) }];
    for adapters in [&[][..], &named("llama-all"), &named("llama-qv")] {
        assert_eq!(reopened(&load, adapters, &request).0, 0);
    }
    assert_eq!(reopened(&LoadOptions { kv: KvType::Q8, ..load.clone() }, &[], &request).0, 0);
    assert_eq!(files(cache.path()).len(), 2);

    let copy = LoadOptions { path: cache.path().join("llama"), ..load.clone() };
    fs::create_dir(&copy.path).unwrap();
    for _ in 0..2 {
        for file in fs::read_dir(&load.path).unwrap().map(Result::unwrap) {
            fs::write(copy.path.join(file.file_name()), fs::read(file.path()).unwrap()).unwrap();
        }
        std::thread::sleep(std::time::Duration::from_millis(50));
        assert_eq!(reopened(&copy, &[], &request).0, 0);
    }
}

#[test]
fn a_damaged_file_costs_only_time_and_is_mended() {
    for load in ["models/llama", "models/qwen3.5"].map(options) {
        let cache = tempfile::tempdir().unwrap();
        let request = asked(cache.path(), "a", 1 << 30);
        let [(_, wanted), (whole, _)] = [(); 2].map(|()| reopened(&load, &[], &request));
        let file = files(cache.path()).remove(0);
        let damages: [fn(&mut Vec<u8>); 4] = [
            |bytes| bytes.iter_mut().rev().skip(1000).step_by(20_011).for_each(|byte| *byte ^= 1),
            |bytes| bytes.truncate(bytes.len() / 2),
            |bytes| bytes[10] = b'9',
            Vec::clear,
        ];
        for damage in damages {
            let mut bytes = fs::read(&file).unwrap();
            damage(&mut bytes);
            fs::write(&file, bytes).unwrap();
            let [(cached, found), (mended, again)] = [(); 2].map(|()| reopened(&load, &[], &request));
            assert!(
                cached < whole && mended == whole && found == wanted && again == wanted,
                "{cached} {mended} {whole}"
            );
        }
    }
}

#[test]
fn the_folder_keeps_to_its_budget_and_forgets_a_conversation() {
    let (cache, load) = (tempfile::tempdir().unwrap(), options("models/llama"));
    let bytes = || files(cache.path()).iter().map(|file| file.metadata().unwrap().len()).sum::<u64>();
    let cached = |name, budget| reopened(&load, &[], &asked(cache.path(), name, budget)).0;
    cached("a", 1 << 30);
    let (one, whole) = (bytes(), cached("a", 1 << 30));
    assert_eq!(["b", "c", "b", "a"].map(|name| cached(name, 2 * one)), [0, 0, whole, 0]);
    assert_eq!(bytes(), 2 * one);
    forget_saved(cache.path(), "a");
    assert_eq!(bytes(), one);
    cached("d", one / 2);
    assert!(bytes() <= one / 2 && (64..whole).contains(&cached("d", one / 2)));
}
