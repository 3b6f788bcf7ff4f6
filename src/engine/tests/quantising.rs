//! Quantising on load, and its cache.

use std::fs;
use std::path::{Path, PathBuf};

use super::files::copy_of;
use crate::engine::protocol::*;
use crate::engine::testing::{Driver, fixture, options, request};

struct Start {
    quantised: bool,
    notices: usize,
    info: ModelInfo,
    tokens: Vec<(u32, f32)>,
}

fn start(path: &Path, quantize: Quantize, cache_dir: &Path) -> Start {
    let driver = Driver::new();
    let mut events = driver.run(Command::Load(LoadOptions {
        path: path.into(),
        quantize,
        cache_dir: cache_dir.into(),
        ..options("")
    }));
    let Some(Event::Loaded(info)) = events.pop() else { panic!("{events:?}") };
    Start {
        quantised: events.iter().any(|event| matches!(event, Event::Progress { stage: Stage::Quantising, .. })),
        notices: events.iter().filter(|event| matches!(event, Event::Notice(_))).count(),
        info,
        tokens: driver.answer(request("The keeper")).1,
    }
}

fn cache_files(cache_dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(cache_dir.join("quantised")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn the_second_start_reads_the_cache_and_answers_as_the_quantised_gguf_does() {
    let cache = tempfile::tempdir().unwrap();
    for (quantize, format, file) in
        [(Quantize::Auto, "Q8_0", "quants/q8_0.gguf"), (Quantize::Q4, "Q4_0", "quants/q4_0.gguf")]
    {
        let theirs = start(&fixture(file), Quantize::Q4, cache.path());
        assert_eq!((theirs.quantised, &theirs.info.quantised_from), (false, &None));
        for first in [true, false] {
            let ours = start(&fixture("models/llama-wide.gguf"), quantize, cache.path());
            assert_eq!(
                (ours.quantised, ours.info.format.as_str(), ours.info.quantised_from.as_deref()),
                (first, format, Some("F16"))
            );
            assert_eq!((&ours.tokens, ours.info.weight_bytes), (&theirs.tokens, theirs.info.weight_bytes));
        }
    }
}

#[test]
fn changed_weights_or_a_damaged_cache_are_quantised_again_in_place() {
    let (home, folder) = copy_of("models/llama");
    let before = start(&folder, Quantize::Q8, home.path());

    let [cache_file] = &cache_files(home.path())[..] else { panic!() };
    let whole = fs::read(cache_file).unwrap();
    for damaged in [whole[..9000].to_vec(), [&whole[..9000], &[0; 9000], &whole[18_000..]].concat()] {
        fs::write(cache_file, damaged).unwrap();
        let mended = start(&folder, Quantize::Q8, home.path());
        assert!(mended.quantised && mended.tokens == before.tokens);
    }

    let mut weights = fs::read(folder.join("model.safetensors")).unwrap();
    weights[100_000..110_000].fill(0x3c);
    fs::write(folder.join("model.safetensors"), weights).unwrap();
    let retrained = start(&folder, Quantize::Q8, home.path());
    assert!(retrained.quantised && retrained.tokens != before.tokens);

    fs::remove_dir_all(&folder).unwrap();
    start(&fixture("models/llama"), Quantize::Q8, home.path());
    assert!(!cache_file.exists() && cache_files(home.path()).len() == 1);
}

#[test]
fn a_cache_that_cannot_be_written_is_a_notice() {
    let (home, folder) = copy_of("models/llama");
    let uncached = start(&folder, Quantize::Q8, &folder.join("config.json"));
    assert_eq!((uncached.notices, uncached.tokens), (1, start(&folder, Quantize::Q8, home.path()).tokens));
}

#[test]
fn a_half_written_cache_is_removed_unless_its_writer_is_alive() {
    let cache = tempfile::tempdir().unwrap();
    let [abandoned, in_use] = ["a.part", "b.part"].map(|name| cache.path().join("quantised").join(name));
    fs::create_dir(cache.path().join("quantised")).unwrap();
    fs::write(&abandoned, "GGUF").unwrap();
    let writer = fs::File::create(&in_use).unwrap();
    writer.lock().unwrap();
    start(&fixture("models/llama"), Quantize::Q8, cache.path());
    assert_eq!((abandoned.exists(), in_use.exists()), (false, true));
}

#[test]
fn a_cancelled_load_leaves_no_cache() {
    let (cache, driver) = (tempfile::tempdir().unwrap(), Driver::new());
    driver.engine.send(Command::Load(LoadOptions {
        quantize: Quantize::Q8,
        cache_dir: cache.path().into(),
        ..options("models/llama")
    }));
    driver.until(|event| matches!(event, Event::Progress { .. }));
    driver.engine.send(Command::Cancel);
    assert_eq!(driver.until(Event::is_last).pop(), Some(Event::Cancelled));
    assert_eq!(cache_files(cache.path()), Vec::<PathBuf>::new());
}
