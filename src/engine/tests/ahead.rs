//! Reading a prompt before it is asked for.

use crate::engine::protocol::*;
use crate::engine::testing::{Driver, adapter, chat_request, conversation, finished, options};

const DRAFT: &str = "Which of the ships that passed the lighthouse in the storm last night was the first to reach the \
                     harbour, and what did its captain have to say of the keeper?";

fn asking(draft: &str) -> Request {
    chat_request(conversation(&[draft]))
}

fn tokens(request: &Request) -> usize {
    crate::engine::tokenize(&options("models/llama").path, None, &request.prompt, false).unwrap().tokens.len()
}

/// The state of the cache once all of the draft has been read.
fn read(driver: &Driver, draft: &str) -> CacheUsage {
    let request = asking(draft);
    driver.engine.send(Command::ReadAhead(request.prompt.clone()));
    loop {
        match driver.events.recv().unwrap() {
            Event::Cache(usage) if usage.active_tokens == tokens(&request) - 1 => return usage,
            Event::ReadAhead { tokens: 1..=32, .. } | Event::Cache(_) | Event::Pages(_) | Event::Resident(_) => {}
            Event::Foreseen(Ok(left_out)) => assert!(left_out.is_empty()),
            // Of an earlier draft, if the engine came to it before this one was sent.
            Event::Foreseen(Err(cause)) => assert!(cause.contains("longer than"), "{cause}"),
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn after_typing_only_the_last_token_is_left_and_the_answer_is_the_same() {
    let [driver, cold] = [(); 2].map(|()| Driver::loaded(options("models/llama")));
    [&driver, &cold].into_iter().for_each(|driver| driver.adapt(&[adapter("llama-all", 1.0)]));
    let drafts = (0..=DRAFT.len()).map(|len| &DRAFT[..len]).chain([&DRAFT[..40], "Another thought", DRAFT]);
    let usage = drafts.fold(CacheUsage::default(), |_, draft| read(&driver, draft));
    assert_eq!(usage.held_tokens, usage.active_tokens, "earlier drafts must not stay in the cache");
    let (Answer { prefill, .. }, answer) = driver.answer(asking(DRAFT));
    assert_eq!(prefill.cached_tokens, prefill.prompt_tokens - 1);
    assert_eq!(answer, cold.answer(asking(DRAFT)).1);
}

#[test]
fn what_was_read_for_one_specialist_is_not_used_for_another() {
    let driver = Driver::loaded(options("models/llama"));
    read(&driver, DRAFT);
    driver.adapt(&[adapter("llama-all", 1.0)]);
    assert_eq!(driver.answer(asking(DRAFT)).0.prefill.cached_tokens, 0);
}

#[test]
fn real_work_takes_over_at_once_and_keeps_what_was_read() {
    let (driver, long) = (Driver::loaded(options("models/llama")), asking(&DRAFT.repeat(10)));
    driver.engine.send(Command::ReadAhead(long.prompt.clone()));
    driver.until(|event| matches!(event, Event::Cache(usage) if usage.active_tokens > 0));
    let (Answer { prefill, .. }, _) = finished(driver.run(Command::Generate(long)));
    // The engine can be one pass further than the event that was taken.
    assert!(prefill.prompt_tokens > 300 && (32..=64).contains(&prefill.cached_tokens), "{prefill:?}");
}

#[test]
fn a_guess_that_cannot_be_read_is_dropped_without_a_failure() {
    let driver = Driver::new();
    driver.engine.send(Command::ReadAhead(asking(DRAFT).prompt));
    assert!(matches!(driver.run(Command::Load(options("models/llama"))).pop(), Some(Event::Loaded(_))));
    driver.engine.send(Command::ReadAhead(asking(&DRAFT.repeat(100)).prompt));
    read(&driver, "Hello");
}
