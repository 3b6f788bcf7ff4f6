//! The tokens that were not sampled.

use serde_json::Value;

use crate::engine::protocol::*;
use crate::engine::testing::{Driver, finished, fixture, options, request};

fn choices(events: &[Event]) -> impl Iterator<Item = (f32, &[RunnerUp])> {
    events.iter().filter_map(|event| match event {
        Event::Token { logprob: Some(logprob), runners_up, .. } => Some((*logprob, runners_up.as_slice())),
        _ => None,
    })
}

#[test]
fn the_first_runner_up_is_as_far_behind_as_transformers_says_on_both_back_ends() {
    let expected: Value =
        serde_json::from_slice(&std::fs::read(fixture("models/llama/expected.json")).unwrap()).unwrap();
    for device in [Device::Cpu, Device::CandleCpu] {
        let (driver, mut compared) = (Driver::loaded(LoadOptions { device, ..options("models/llama") }), 0);
        for case in expected["cases"].as_array().unwrap() {
            let events =
                driver.run(Command::Generate(Request { runners_up: 4, ..request(case["text"].as_str().unwrap()) }));
            let margins: Vec<f32> = serde_json::from_value(case["greedy_margin"].clone()).unwrap();
            for ((logprob, others), margin) in choices(&events).zip(margins).take_while(|&(_, margin)| margin > 0.04) {
                assert!((logprob - others[0].logprob - margin).abs() < 0.04, "{logprob} {others:?} {margin}");
                assert!(others.len() <= 4 && others.is_sorted_by(|a, b| a.logprob >= b.logprob));
                compared += 1;
            }
        }
        assert!(compared > 16, "{compared}");
    }
}

#[test]
fn runners_up_change_no_draw_and_name_what_another_seed_writes() {
    let (driver, sampling) = (
        Driver::loaded(options("models/llama")),
        Sampling { temperature: Some(1.5), top_k: Some(5), repeat_penalty: Some(1.3), ..Sampling::default() },
    );
    let run = |seed, runners_up| {
        driver.run(Command::Generate(Request { sampling, seed: Some(seed), runners_up, ..request("The keeper") }))
    };
    let first_token = |events: Vec<Event>| {
        events.into_iter().find_map(|event| match event {
            Event::Token { text, logprob: Some(logprob), .. } => Some(RunnerUp { text, logprob }),
            _ => None,
        })
    };
    let (named, plain) = (run(0, 9), run(0, 0));
    assert!(choices(&plain).all(|(_, others)| others.is_empty()));
    assert_eq!(finished(named.clone()).1, finished(plain).1);

    let (sampled, others) = choices(&named).next().unwrap();
    let whole = |token: &RunnerUp| token.logprob != sampled && token.text.is_ascii() && !token.text.is_empty();
    let written: Vec<_> = (1..20).filter_map(|seed| first_token(run(seed, 0))).filter(whole).collect();
    assert!(!written.is_empty() && written.iter().all(|token| others.contains(token)), "{written:?} {others:?}");
}
