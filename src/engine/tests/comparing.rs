//! Columns side by side, each held against the same answer alone, and what a specialist changes in an answer.

use crate::engine::protocol::*;
use crate::engine::testing::{Driver, adapter, chat_request, conversation, finished, fixture, options, request};
use crate::engine::{strength_per_layer, tokenize};

const TEXT: &str = "The keeper of the lighthouse wrote in his book every night, of ships and of the weather.";

fn column(adapters: &[(&str, f32)], request: Request) -> Column {
    Column { model: None, adapters: adapters.iter().map(|&(name, scale)| adapter(name, scale)).collect(), request }
}

fn greedy(stacks: &[&[(&str, f32)]]) -> Vec<Column> {
    stacks.iter().map(|stack| column(stack, request(TEXT))).collect()
}

fn of_column(events: &[Event], wanted: usize) -> Vec<Event> {
    let own = |event: &Event| match event {
        Event::Column(index, event) if *index == wanted => Some((**event).clone()),
        _ => None,
    };
    events.iter().filter_map(own).collect()
}

/// The column of each token, in the order in which they came.
fn turns(events: &[Event]) -> Vec<usize> {
    let turn = |event: &Event| match event {
        Event::Column(index, event) if matches!(**event, Event::Token { .. }) => Some(*index),
        _ => None,
    };
    events.iter().filter_map(turn).collect()
}

/// Compares twice, since the second time finds the first's pages. Returns the first time's events.
#[track_caller]
fn check(load: &LoadOptions, columns: &[Column]) -> Vec<Event> {
    let driver = Driver::loaded(load.clone());
    let [first, second] = [(); 2].map(|()| driver.run(Command::Compare(columns.to_vec())));
    for (index, column) in columns.iter().enumerate() {
        let alone = Driver::loaded(column.model.as_ref().unwrap_or(load).clone());
        alone.adapt(&column.adapters);
        let (wanted, its_tokens) = alone.answer(column.request.clone());
        for events in [&first, &second] {
            assert_eq!(events.last(), Some(&Event::Compared));
            let (answer, tokens) = finished(of_column(events, index));
            assert_eq!((&answer.text, answer.stop), (&wanted.text, wanted.stop), "{index} on {:?}", load.path);
            // candle's sums depend on the number of rows.
            let most = if load.device == Device::Cpu { 0.0 } else { 0.01 };
            let is_same = |(a, b): (&(u32, f32), &(u32, f32))| a.0 == b.0 && (a.1 - b.1).abs() <= most;
            assert!(tokens.iter().zip(&its_tokens).all(is_same), "{index}: {tokens:?} {its_tokens:?}");
        }
    }
    first
}

#[test]
fn columns_stream_together_and_are_what_they_would_be_alone_on_both_back_ends() {
    let stack = [("llama-qv", 1.5), ("llama-dora", 1.0)];
    let columns = greedy(&[&[], &[("llama-all", 1.0)], &[("llama-all", 0.5)], &stack]);
    let places = [(Device::Cpu, None), (Device::CandleCpu, None), (Device::CandleCpu, Some(1))];
    for (device, gpu_layers) in places {
        let events = check(&LoadOptions { device, gpu_layers, ..options("models/llama") }, &columns);
        // A token that ends inside a character is told late, so the turns are not strictly in order.
        let (turns, count) =
            (turns(&events), |turns: &[usize], column| turns.iter().filter(|&&turn| turn == column).count());
        assert!((0..4).all(|column| count(&turns[..12], column) >= 2), "{turns:?}");
    }
    let cache = tempfile::tempdir().unwrap();
    let (quantize, kv, cache_dir) = (Quantize::Q8, KvType::Q8, cache.path().to_owned());
    check(&LoadOptions { quantize, kv, cache_dir, ..options("models/llama") }, &columns);
}

#[test]
fn a_second_column_adds_a_pass_for_its_prompt_and_none_for_its_steps() {
    let events = Driver::loaded(options("models/llama")).run(Command::Compare(greedy(&[&[], &[("llama-all", 1.0)]])));
    let last = |pick: fn(&Event) -> Option<u64>| events.iter().rev().find_map(pick).unwrap();
    let passes = last(|event| if let Event::Resident(models) = event { Some(models[0].scratch?.passes) } else { None });
    assert_eq!((turns(&events).len(), passes), (32, 2 + 15));
    assert!(last(|event| if let Event::Cache(usage) = event { Some(usage.active_tokens as u64) } else { None }) > 16);
}

#[test]
fn adapters_of_the_rarer_kinds_stay_in_their_own_columns() {
    let kinds = greedy(&[&[("kinds-embed-head", 1.0)], &[], &[("kinds-saved", 1.0)], &[("kinds-embed-dora", 1.0)]]);
    check(&options("models/llama"), &kinds);
    check(&options("models/llama-biased"), &greedy(&[&[("kinds-bias", 1.0)], &[], &[("kinds-bias-dora", 1.0)]]));
}

#[test]
fn other_families_keep_their_columns_apart() {
    for (model, name) in [
        ("qwen3.5-moe", "qwen35-all"),
        ("gemma3", "gemma3-all"),
        ("gemma4", "gemma4-all"),
        ("mixtral", "mixtral-attention"),
        ("phi3", "phi3-fused"),
    ] {
        check(&options(&format!("models/{model}")), &greedy(&[&[(name, 1.0)], &[], &[(name, 0.5)]]));
    }
}

#[test]
fn columns_may_differ_in_prompt_length_and_sampling_and_cross_into_the_long_rope() {
    let sampling = Sampling { temperature: Some(1.5), ..Sampling::default() };
    let requests = [
        Request { max_tokens: Some(3), ..request(TEXT) },
        Request { max_tokens: Some(90), ..request("A ship") },
        Request { max_tokens: Some(70), sampling, seed: Some(4), ..request(&TEXT.repeat(2)) },
        Request { max_tokens: Some(1), ..request(TEXT) },
    ];
    for model in ["models/llama", "models/phi3-crossing"] {
        check(&options(model), &requests.clone().map(|request| column(&[], request)));
    }
}

#[test]
fn columns_that_outgrow_the_cache_together_end_one_after_another() {
    let long = Request { max_tokens: Some(60), ..request(TEXT) };
    let columns = [0.0, 0.5, 1.0].map(|scale| column(&[("llama-all", scale)], long.clone()));
    let page_bytes = 3 * 2 * 2 * 32 * 16 * 2;
    let events = check(&LoadOptions { kv_budget_bytes: Some(7 * page_bytes), ..options("models/llama") }, &columns);
    let turns = turns(&events);
    assert!(turns.windows(8).any(|run| run.iter().all(|&turn| turn == run[0])), "{turns:?}");
}

#[test]
fn a_column_may_be_another_model_and_the_current_one_stays_with_its_specialist() {
    let other = Column { model: Some(options("models/qwen3")), ..column(&[("qwen3-all", 1.0)], request(TEXT)) };
    let columns = [other, column(&[], request(TEXT)), column(&[("llama-all", 1.0)], request(TEXT))];
    check(&options("models/llama"), &columns);

    let driver = Driver::loaded(options("models/llama"));
    driver.adapt(&[adapter("llama-qv", 1.0)]);
    let before = driver.score(TEXT);
    driver.run(Command::Compare(columns.to_vec()));
    assert_eq!(driver.score(TEXT), before);
    for (columns, reason) in [(greedy(&[&[], &[("kinds-wide", 1.0)]]), "256 wide"), (greedy(&[&[]]), "2 to 4 columns")]
    {
        assert!(driver.failure(Command::Compare(columns)).contains(reason));
        assert_eq!(driver.score(TEXT), before);
    }
}

#[test]
fn a_cancel_ends_every_column_with_what_it_has() {
    let (driver, long) = (Driver::loaded(options("models/llama")), Request { max_tokens: Some(100), ..request(TEXT) });
    driver.engine.send(Command::Compare(vec![column(&[], long.clone()), column(&[("llama-all", 1.0)], long.clone())]));
    let mut events = driver.until(|event| turns(std::slice::from_ref(event)) == [1]);
    driver.engine.send(Command::Cancel);
    events.extend(driver.until(Event::is_last));
    for index in 0..2 {
        let (answer, tokens) = finished(of_column(&events, index));
        assert!(answer.stop == StopReason::Cancelled && (1..5).contains(&tokens.len()), "{answer:?}");
    }
    assert_eq!(driver.answer(long.clone()).1, Driver::loaded(options("models/llama")).answer(long).1);
}

#[test]
fn a_contrast_has_each_tokens_probability_with_the_specialist_and_without() {
    let (driver, question) = (Driver::loaded(options("models/llama")), conversation(&["Who keeps the lamp?"]));
    let (stack, begun) = (vec![adapter("llama-all", 1.0)], "The keeper wrote in his book");
    let chat = Conversation { begun: begun.into(), ..question.clone() };
    let Some(Event::Contrasted(contrasts)) = driver.run(Command::Contrast(chat, stack.clone())).pop() else { panic!() };
    assert_eq!(contrasts.iter().map(|one| one.text.as_str()).collect::<String>(), begun);

    let prompt = tokenize(&fixture("models/llama"), None, &Prompt::Chat(question.clone()), false).unwrap().text;
    let rendered = prompt.strip_prefix("<|begin_of_text|>").unwrap();
    let (first, _) = driver.answer(Request { max_tokens: Some(1), ..chat_request(question) });
    assert!(contrasts[0].instead.as_ref().is_some_and(|other| other.text == first.text || !first.text.is_ascii()));
    let base = driver.score(&format!("{rendered}{begun}"));
    driver.adapt(&stack);
    let adapted = driver.score(&format!("{rendered}{begun}"));
    let scored = adapted.iter().zip(base).skip(adapted.len() - contrasts.len());
    for (contrast, (adapted, base)) in contrasts.iter().zip(scored) {
        assert!(
            (contrast.logprob - adapted).abs() < 1e-4 && (contrast.base_logprob - base).abs() < 1e-4,
            "{contrast:?}"
        );
    }
}

#[test]
fn strength_is_the_norm_of_what_peft_adds_to_each_layer() {
    let wanted: serde_json::Value = serde_json::from_slice(&std::fs::read(fixture("strength.json")).unwrap()).unwrap();
    for name in ["llama-all", "llama-all.gguf", "llama-layers", "llama-rslora"] {
        let found = strength_per_layer(&adapter(name, 1.0).source).unwrap();
        let wanted: Vec<f32> = serde_json::from_value(wanted[name.trim_end_matches(".gguf")].clone()).unwrap();
        let is_close = |(a, b): (&f32, &f32)| (a - b).abs() <= 0.002 * b;
        assert!(found.len() == wanted.len() && found.iter().zip(&wanted).all(is_close), "{name}: {found:?} {wanted:?}");
    }
}
