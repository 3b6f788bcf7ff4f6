//! Conversations that outgrow the context.

use crate::engine::protocol::*;
use crate::engine::testing::{Driver, chat_request, conversation, finished, fixture, options};

const CONTEXT: usize = 640;

fn driver() -> Driver {
    Driver::loaded(LoadOptions { context: Some(CONTEXT), ..options("models/llama") })
}

/// With a system prompt, and a question after the turns.
fn chat(turns: usize, question: &str) -> Conversation {
    let turn = |n| {
        [if n == 1 { "My boat is the Heron.".into() } else { format!("Is lamp {n} lit?") }, format!("Lamp {n} is lit.")]
    };
    let texts: Vec<_> = (0..turns).flat_map(turn).chain([question.into()]).collect();
    let mut chat = conversation(&texts.iter().map(String::as_str).collect::<Vec<_>>());
    chat.messages.insert(0, Message::new(Role::System, "Be brief.".into()));
    chat
}

fn windows(events: &[Event]) -> Vec<Window> {
    events
        .iter()
        .filter_map(|event| if let Event::Window(window) = event { Some(window.clone()) } else { None })
        .collect()
}

#[test]
fn the_model_sees_exactly_what_the_window_says_with_the_system_prompt_and_pinned_turns() {
    let (driver, mut long) = (driver(), chat(60, "What is my boat called?"));
    long.memory = Memory { pinned: vec![6], recall: 2, encoder: Some(fixture("encoders/bert")), ..Memory::default() };
    let events = driver.run(Command::Generate(chat_request(long.clone())));
    let Window { left_out, recalled } = windows(&events).remove(0);
    assert_eq!(left_out[..6], [1, 2, 3, 4, 7, 8]);
    assert!(recalled.contains(&Recalled { message: 3, text: "My boat is the Heron.".into() }), "{recalled:?}");

    let seen = (0..long.messages.len()).filter(|index| !left_out.contains(index));
    let mut short: Vec<_> = seen.map(|index| long.messages[index].clone()).collect();
    short.last_mut().unwrap().content.insert_str(0, &crate::engine::window::preface(&recalled, &long.messages));
    let alone = driver.run(Command::Generate(chat_request(short.into())));
    assert!(windows(&alone).is_empty());
    assert_eq!(finished(alone).1, finished(events).1);

    driver.engine.send(Command::Foresee(Prompt::Chat(long)));
    let foreseen = driver.until(|event| matches!(event, Event::Foreseen(_))).pop();
    assert_eq!(foreseen, Some(Event::Foreseen(Ok(left_out))));
}

#[test]
fn the_cache_is_rebuilt_rarely() {
    let driver = driver();
    let is_rebuilt = |turns| driver.answer(chat_request(chat(turns, "And now?"))).0.prefill.cached_tokens < 100;
    let rebuilds = (10..70).filter(|&turns| is_rebuilt(turns)).count();
    assert!((3..=12).contains(&rebuilds), "{rebuilds}");
}

#[test]
fn an_answer_that_reaches_the_end_of_the_context_pushes_more_turns_out() {
    let request = Request { max_tokens: Some(500), ..chat_request(chat(8, "Go on.")) };
    let events = driver().run(Command::Generate(request));
    let (windows, (answer, _)) = (windows(&events), finished(events));
    assert!(answer.prefill.prompt_tokens + answer.completion_tokens > CONTEXT + 1 && !windows.is_empty(), "{answer:?}");
}

#[test]
fn what_cannot_fit_is_refused_with_both_sizes() {
    let refusal = driver().failure(Command::Generate(chat_request(chat(3, &"lamp ".repeat(700)))));
    assert!(refusal.contains(" tokens, longer than the 640-token context"), "{refusal}");
    let mut pinned = chat(60, "And now?");
    pinned.memory.pinned = (0..100).collect();
    assert!(driver().failure(Command::Generate(chat_request(pinned))).contains("with the pinned messages"));
}
