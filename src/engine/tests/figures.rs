//! What the engine says about itself, against what can be known from outside.

use std::time::Duration;

use crate::engine::protocol::*;
use crate::engine::testing::{Driver, adapter, finished, fixture, is_alone, options, request};
use crate::os;

macro_rules! all {
    ($variant:ident in $events:expr) => {
        $events.iter().filter_map(|event| if let Event::$variant(value) = event { Some(value.clone()) } else { None })
    };
}

fn lamps(count: usize) -> Request {
    request(&"The lamp is lit. ".repeat(count))
}

fn profile(events: &[Event]) -> Profile {
    let mut whole = Profile::default();
    all!(Profile in events).for_each(|part| whole.add(&part));
    whole
}

fn count(map: &PageMap, state: PageState, owner: &str) -> usize {
    map.pages.iter().filter(|page| page.state == state && page.owner.is_some_and(|at| map.owners[at] == owner)).count()
}

#[test]
fn the_profile_has_every_step_and_its_parts_lie_within_them() {
    for device in [Device::Cpu, Device::CandleCpu] {
        let driver = Driver::loaded(LoadOptions { device, ..options("models/llama") });
        driver.engine.send(Command::TimeLayers(device != Device::Cpu));
        for stack in [vec![], vec![adapter("llama-all", 1.0)]] {
            driver.adapt(&stack);
            let events = driver.run(Command::Generate(lamps(1)));
            let (profile, (answer, _)) = (profile(&events), finished(events));
            assert_eq!(answer.decode_tok_s, Some(profile.gaps.len() as f64 / profile.time().as_secs_f64()));
            let Split { attention, feed_forward, adapter, head, sampling, .. } = profile.split;
            assert!(
                [attention, feed_forward, head, sampling].iter().chain(&profile.layers).all(|time| !time.is_zero())
            );
            assert_eq!((profile.layers.len(), adapter.is_zero()), (3, stack.is_empty()));
            assert_eq!(profile.layers.iter().sum::<Duration>(), attention + feed_forward + adapter);
            assert!(attention + feed_forward + adapter + head + sampling <= profile.time());
        }
    }
}

#[test]
fn the_bytes_read_are_those_of_the_matrices_and_keys_in_use() {
    let two_tokens = Request { max_tokens: Some(2), ..lamps(4) };
    let driver = Driver::loaded(options("models/llama-wide"));
    let events = driver.run(Command::Generate(two_tokens.clone()));
    let (read, (answer, _)) = (profile(&events).read, finished(events));
    let outline = crate::engine::inspect(&fixture("models/llama-wide"), Quantize::None).unwrap();
    // All in BF16, less the untied embedding table, of which one row is read.
    assert_eq!(read.weight_bytes, 2 * (outline.parameters - 512 * 256));
    assert_eq!(
        read.weight_bytes,
        outline.estimate(&options(""), None, &Offer::Cpu { why: String::new() }).unwrap().token_bytes
    );
    assert_eq!(
        read.kv_bytes,
        (2 * 2 * outline.spec.widest(|shape| shape.kv_width()) * (answer.prefill.prompt_tokens + 1)) as u64
    );

    driver.adapt(&[adapter("kinds-wide", 1.0)]);
    let with = profile(&driver.run(Command::Generate(two_tokens))).read;
    assert!(read.adapter_bytes == 0 && with.weight_bytes == read.weight_bytes);
    assert!((2 * 20 * 1800..2 * 32 * 2100).contains(&with.adapter_bytes), "{with:?}");
}

#[test]
fn a_cache_in_8_bits_has_a_byte_for_each_value_and_is_reused_like_any_other() {
    let driver = Driver::loaded(LoadOptions { kv: KvType::Q8, ..options("models/llama") });
    let events = driver.run(Command::Generate(lamps(20)));
    // Keys and values of 3 layers, with 2 heads of 16 and a scale for each.
    assert_eq!(all!(Pages in events).last().unwrap().page_bytes, 32 * 2 * 3 * 2 * (16 + 2));
    let (first, again) = (finished(events).0, finished(driver.run(Command::Generate(lamps(20)))).0);
    assert_eq!((again.text, again.prefill.cached_tokens), (first.text, first.prefill.prompt_tokens - 1));
}

#[test]
fn the_map_follows_pages_through_use_reuse_eviction_and_clearing() {
    let page_bytes = 3 * 2 * 32 * 32 * 2;
    let driver = Driver::loaded(LoadOptions { kv_budget_bytes: Some(10 * page_bytes), ..options("models/llama") });
    let ask = |request| {
        let events = driver.run(Command::Generate(request));
        (all!(Pages in events).collect::<Vec<_>>(), finished(events).0)
    };
    let (maps, first) = ask(lamps(20));
    let (tokens, [.., during, after]) = (first.prefill.prompt_tokens, maps.as_slice()) else { panic!() };
    let pages = (tokens + first.completion_tokens - 1).div_ceil(32);
    assert_eq!((after.budget_pages, after.page_bytes, pages), (10, page_bytes, 4));
    assert_eq!((count(during, PageState::InUse, ""), count(after, PageState::Kept, "")), (pages, pages));

    let (maps, _) = ask(lamps(20));
    assert_eq!(count(&maps[0], PageState::Shared, ""), (tokens - 1) / 32);
    let after = maps.last().unwrap();
    assert_eq!(
        [after.prompt_tokens, after.cached_tokens, after.evicted_pages],
        [2 * tokens, tokens - 1, 0].map(|n| n as u64)
    );

    driver.adapt(&[adapter("llama-all", 0.5), adapter("llama-qv", 1.0)]);
    let after = ask(lamps(50)).0.pop().unwrap();
    let theirs = count(&after, PageState::Kept, "llama-all:0.5 + llama-qv");
    assert_eq!((count(&after, PageState::Kept, ""), after.evicted_pages), (10 - theirs, (theirs + pages - 10) as u64));

    let events = driver.run(Command::ClearCache);
    assert!(matches!(events.last(), Some(Event::Cleared { .. })));
    assert!(all!(Pages in events).next_back().unwrap().pages.is_empty());
    assert_eq!(ask(lamps(50)).1.prefill.cached_tokens, 0);
}

#[test]
fn the_parts_of_memory_add_up_to_what_the_system_counts() {
    if !is_alone("the_parts_of_memory_add_up_to_what_the_system_counts") {
        return;
    }
    let (driver, name) = (Driver::loaded(options("models/llama-wide")), "models/llama-wide");
    driver.adapt(&[adapter("kinds-wide", 1.0)]);
    let models =
        [1, 2].map(|_| all!(Resident in driver.run(Command::Generate(lamps(250)))).next_back().unwrap().remove(0));
    let [once, twice] = models.each_ref().map(|model| model.scratch.unwrap());
    assert!(twice.passes > once.passes && (twice.bytes, twice.regrown) == (once.bytes, once.regrown));
    let [_, model] = models;
    assert_eq!(model.bytes, model.weight_bytes + model.adapter_bytes + model.kv_bytes + twice.bytes);

    let after_clearing = all!(Resident in driver.run(Command::ClearCache)).next_back().unwrap().remove(0);
    assert_eq!((after_clearing.bytes, after_clearing.peak_bytes), (model.bytes - model.kv_bytes, model.bytes));
    let before = os::resident_bytes().unwrap();
    driver.run(Command::Unload(fixture(name)));
    // The tokenizer goes too, and the weights may end inside a huge page.
    let freed = before - os::resident_bytes().unwrap();
    assert!((after_clearing.bytes * 9 / 10..after_clearing.bytes + (3 << 20)).contains(&freed), "{freed} {model:?}");
}

#[test]
fn the_scratch_is_reported_while_an_answer_runs() {
    let events = Driver::loaded(options("models/llama")).run(Command::Generate(lamps(1)));
    let before_any_token: Vec<_> = events.iter().take_while(|event| !matches!(event, Event::Token { .. })).collect();
    let scratch = all!(Pages in before_any_token).next_back().unwrap().scratch.unwrap();
    assert!(scratch.passes > 0 && scratch.bytes > 0, "{scratch:?}");
}
