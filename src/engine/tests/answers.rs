//! Streaming, stopping, cancelling and the reuse of the KV cache.

use crate::engine::protocol::*;
use crate::engine::testing::{Driver, finished, options, request};

const OPENING: &str = "The keeper lit the lamp at dusk, and the boats came home.";

fn llama() -> Driver {
    Driver::loaded(options("models/llama"))
}

fn is_token(event: &Event) -> bool {
    matches!(event, Event::Token { .. })
}

#[test]
fn a_cached_prefix_is_not_computed_again_and_gives_the_cold_answer() {
    for (model, device) in
        [("models/llama", Device::Cpu), ("quants/q4_k_m.gguf", Device::Cpu), ("models/llama", Device::CandleCpu)]
    {
        let start = || Driver::loaded(LoadOptions { device, ..options(model) });
        let (warm, first) = (start(), OPENING.repeat(4));
        let first_tokens = warm.answer(Request { max_tokens: Some(1), ..request(&first) }).0.prefill.prompt_tokens;
        // Goes on from the first prompt, then leaves it in the middle of a page, then comes back.
        let stem = start().answer(request(&OPENING.repeat(2))).0.prefill.prompt_tokens;
        for (text, cached) in [
            (format!("{first} We row back."), first_tokens),
            (format!("{} Count the boats.", OPENING.repeat(2)), stem),
            (format!("{first} Is the lamp lit?"), first_tokens + 1),
        ] {
            let ((answer, tokens), (cold, cold_tokens)) = (warm.answer(request(&text)), start().answer(request(&text)));
            assert!((cached - 1..=cached + 1).contains(&answer.prefill.cached_tokens), "{answer:?} for {cached}");
            assert_eq!((cold.prefill.cached_tokens, &cold.text), (0, &answer.text));
            let allowed = if device == Device::Cpu { 0.0 } else { 0.02 };
            assert!(tokens.iter().zip(cold_tokens).all(|(a, b)| a.0 == b.0 && (a.1 - b.1).abs() <= allowed));
        }
    }
}

#[test]
fn a_small_budget_evicts_and_stays_right() {
    let page_bytes = 3 * 2 * 2 * 32 * 16 * 2;
    let small = Driver::loaded(LoadOptions { kv_budget_bytes: Some(3 * page_bytes), ..options("models/llama") });
    for text in ["One boat. ", "Two lamps. ", "The keeper. ", "One boat. "].map(|text| text.repeat(9)) {
        let events = small.run(Command::Generate(request(&text)));
        let usage = events.iter().filter_map(|event| if let Event::Cache(usage) = event { Some(*usage) } else { None });
        assert!(usage.clone().all(|u| u.committed_bytes <= 3 * page_bytes && u.held_tokens <= 96) && usage.count() > 0);
        assert_eq!(finished(events).1, llama().answer(request(&text)).1);
    }
}

#[test]
fn tokens_arrive_while_the_answer_is_computed_and_a_cancel_ends_it() {
    let driver = llama();
    driver.engine.send(Command::Generate(request(OPENING)));
    let mut events = driver.until(is_token);
    driver.engine.send(Command::Cancel);
    events.extend(driver.until(Event::is_last));
    let ((cancelled, tokens), (_, whole)) = (finished(events), driver.answer(request(OPENING)));
    assert_eq!(cancelled.stop, StopReason::Cancelled);
    assert!(tokens.len() <= 2 && whole.len() == 16 && whole.starts_with(&tokens));
}

#[test]
fn a_cancel_during_prefill_keeps_the_passes_that_were_done() {
    let (driver, text) = (llama(), OPENING.repeat(60));
    driver.engine.send(Command::Generate(request(&text)));
    driver.until(|event| matches!(event, Event::Progress { stage: Stage::Reading, done: 1.., .. }));
    driver.engine.send(Command::Cancel);
    let (cancelled, _) = finished(driver.until(Event::is_last));
    assert_eq!(
        (cancelled.stop, cancelled.completion_tokens, cancelled.prefill.first_token_ms),
        (StopReason::Cancelled, 0, None)
    );

    let (resumed, tokens) = driver.answer(request(&text));
    assert!((200..=512).contains(&resumed.prefill.cached_tokens), "{resumed:?}");
    assert_eq!(tokens, llama().answer(request(&text)).1);
}

#[test]
fn a_cancel_reaches_waiting_commands_and_no_later_one() {
    let driver = llama();
    for command in [Command::Generate(request(OPENING)), Command::Load(options("models/llama-wide")), Command::Cancel] {
        driver.engine.send(command);
    }
    assert_eq!(finished(driver.until(Event::is_last)).0.stop, StopReason::Cancelled);
    assert_eq!(driver.until(Event::is_last), [Event::Cancelled]);
    assert_eq!(driver.answer(request(OPENING)).1, llama().answer(request(OPENING)).1);
}

#[test]
fn a_stop_string_cuts_the_text_and_a_near_miss_is_flushed() {
    let driver = llama();
    let whole = driver.answer(request(OPENING)).0.text;
    let cuts: Vec<_> = whole.char_indices().map(|(at, _)| at).collect();
    let stop = &whole[cuts[4]..cuts[11]];
    let (stopped, _) = driver.answer(Request { stop: vec![stop.to_owned()], ..request(OPENING) });
    assert_eq!((stopped.stop, stopped.text.as_str()), (StopReason::Stop, &whole[..cuts[4]]));

    let (missed, _) = driver.answer(Request { stop: vec![format!("{}never", &whole[cuts[4]..])], ..request(OPENING) });
    assert_eq!((missed.stop, missed.text), (StopReason::Length, whole));
}

#[test]
fn a_seed_repeats_an_answer_and_the_end_token_ends_one_unseen() {
    let driver = llama();
    let hot = Sampling { temperature: Some(50.0), ..Sampling::default() };
    let sampled =
        |seed| driver.answer(Request { sampling: hot, seed: Some(seed), max_tokens: None, ..request(OPENING) });
    let (answer, tokens) = sampled(1);
    assert_eq!(answer.stop, StopReason::End);
    assert!(tokens.iter().all(|(id, _)| ![508, 511].contains(id)));
    assert!(tokens == sampled(1).1 && tokens != sampled(2).1);
    let figures = [answer.prefill.first_token_ms, answer.prefill.prefill_tok_s, answer.decode_tok_s];
    assert!(figures.iter().all(|figure| figure.is_some_and(|x| x > 0.0)));
}

#[test]
fn the_context_bounds_the_answer_and_the_prompt() {
    let driver = Driver::loaded(LoadOptions { context: Some(30), ..options("models/llama") });
    let (answer, _) = driver.answer(request(OPENING));
    assert_eq!((answer.stop, answer.prefill.prompt_tokens, answer.completion_tokens), (StopReason::Length, 22, 9));
    let refused = |text: String| driver.failure(Command::Generate(request(&text)));
    assert!(refused(OPENING.repeat(2)).contains("43 tokens, longer than the 30-token context of llama"));
    assert!(refused(OPENING.repeat(200_000)).contains("is at least"));
    assert_eq!(driver.answer(Request { max_tokens: Some(0), ..request(OPENING) }).0.completion_tokens, 0);
}

#[test]
fn a_failed_load_keeps_the_model_before_it() {
    let driver = Driver::new();
    assert_eq!(driver.failure(Command::Generate(request(OPENING))), "No model is loaded.");
    driver.run(Command::Load(options("models/llama")));
    assert!(driver.failure(Command::Load(options("models/absent"))).contains("does not exist"));
    assert_eq!(driver.answer(request(OPENING)).1, llama().answer(request(OPENING)).1);
}

#[test]
fn a_panic_becomes_an_event_and_the_engine_goes_on() {
    let (sender, events) = std::sync::mpsc::channel();
    let once = std::cell::Cell::new(true);
    let engine = crate::engine::Engine::spawn(move |event| {
        assert!(!(is_token(&event) && once.take()), "in mid-answer");
        sender.send(event).unwrap();
    });
    let driver = Driver { engine: engine.unwrap(), events };
    driver.run(Command::Load(options("models/llama")));
    assert!(driver.failure(Command::Generate(request(OPENING))).contains("in mid-answer"));
    assert_eq!(driver.answer(request(OPENING)).1, llama().answer(request(OPENING)).1);
}
