use crate::app::Effect;
use crate::app::testing::Chat;
use crate::engine::protocol::{Command, Event, Prompt, Role, StopReason};

const CANCEL: Effect = Effect::Engine(Command::Cancel);

#[test]
fn each_prompt_has_the_system_text_and_the_history_but_no_notices() {
    let mut chat = Chat::ready();
    chat.app.settings.defaults.system = Some("be brief".into());
    chat.send("one").token("a", 1).engine(Event::Notice("a notice".into())).reply("b").send("two").shows("a notice");
    assert_eq!(chat.prompts(), ["be brief|one", "be brief|one|ab|two"]);
    let Some(Effect::Engine(Command::Generate(request))) = chat.effects.last() else { panic!() };
    let Prompt::Chat(conversation) = &request.prompt else { panic!() };
    assert!(conversation.messages.iter().map(|m| m.role).eq([Role::System, Role::User, Role::Assistant, Role::User]));
}

#[test]
fn a_raw_chat_sends_its_plain_text() {
    let mut chat = Chat::ready();
    chat.app.settings.is_raw = true;
    chat.send("Once").reply(" upon").send(" a time ");
    assert_eq!(chat.prompts(), ["Once", "Once upon a time "]);
}

#[test]
fn messages_sent_during_an_answer_are_answered_in_order_after_it() {
    let mut chat = Chat::ready();
    chat.send("one").send("two").send("three").shows("queued  two").shows("queued  three");
    assert_eq!(chat.prompts(), ["one"]);
    chat.reply("a").reply("b").lacks("queued");
    assert_eq!(chat.prompts(), ["one", "one|a|two", "one|a|two|b|three"]);
}

#[test]
fn esc_keeps_the_partial_answer_and_hands_the_queue_back() {
    let mut chat = Chat::ready();
    chat.send("one").token("part", 1).send("two").write("three").press("Esc");
    assert_eq!((chat.effects.last(), chat.draft.as_str()), (Some(&CANCEL), "two\nthree"));
    chat.done("part", StopReason::Cancelled).shows("cancelled").press("Enter");
    assert_eq!(chat.prompts(), ["one", "one|part|two\nthree"]);
}

#[test]
fn an_answer_cancelled_before_any_text_returns_its_message() {
    let mut chat = Chat::ready();
    chat.send("one").send("two").press("Esc").done("", StopReason::Cancelled);
    assert_eq!(chat.draft.as_str(), "one\ntwo");
    assert!(!chat.transcript.has_messages());
}

#[test]
fn a_failed_message_returns_with_all_that_was_typed_since_and_leaves_the_history() {
    let mut chat = Chat::ready();
    chat.send("one").reply("a").send("two").send("three").write("fo").fail("Too long.").write("ur").shows("Too long.");
    assert_eq!(chat.draft.as_str(), "two\nthree\nfour");
    chat.press("Ctrl+C").send("five");
    assert_eq!(chat.prompts().last().unwrap(), "one|a|five");
}

#[test]
fn a_retry_takes_the_answers_place_unless_it_gives_nothing() {
    let mut chat = Chat::ready();
    chat.press("Ctrl+R").send("one").reply("first").press("Ctrl+R").lacks("first").reply("second");
    chat.send("/retry").fail("No.").shows("second").send("two");
    assert_eq!(chat.prompts(), ["one", "one", "one", "one|second|two"]);
}

#[test]
fn a_new_chat_during_an_answer_drops_the_rest_of_it() {
    let mut chat = Chat::ready();
    chat.send("one").token("early", 1).press("Ctrl+N");
    assert_eq!(chat.effects.last(), Some(&CANCEL));
    chat.send("two").token("late", 1).done("earlylate", StopReason::Cancelled).lacks("early").lacks("late");
    assert_eq!(chat.prompts(), ["one", "two"]);
}

#[test]
fn a_full_context_is_told_from_the_token_limit() {
    let mut chat = Chat::ready();
    chat.app.settings.given.max_tokens = Some(38);
    chat.send("one").done("", StopReason::Length).shows("token limit reached").lacks("context is full");
    chat.app.settings.given.max_tokens = None;
    chat.send("two").done("", StopReason::Length).shows("The context is full at 8,192 tokens. The chat can go on");
}

#[test]
fn speed_comes_from_the_times_of_the_tokens_and_leaves_out_the_pause_between_answers() {
    let mut chat = Chat::ready();
    chat.send("one").token("a", 900).token("b", 50).token("c", 50).token("d", 200).shows("4 tokens · 10.0 tok/s");
    chat.done("abcd", StopReason::End).send("two").token("a", 60_000).token("b", 25).done("ab", StopReason::End);
    assert_eq!(chat.meters.speeds, [20.0, 5.0, 40.0]);
}

#[test]
fn a_cleared_chat_and_an_answer_whose_retry_is_stopped_both_come_back() {
    let mut chat = Chat::ready();
    chat.send("one").reply("First answer.").press("Ctrl+N").lacks("First answer.").shows("Ctrl+N last chat");
    chat.press("Ctrl+N").shows("First answer.").press("Ctrl+R").token("Second", 1).lacks("First answer.");
    chat.press("Esc")
        .done("Second", StopReason::Cancelled)
        .shows("Second")
        .press("Shift+←")
        .shows("First answer.")
        .lacks("Second");
}
