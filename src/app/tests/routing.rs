use crate::app::testing::Chat;
use crate::app::{Effect, Event};
use crate::engine::protocol::{self, Command};
use crate::error::Error;
use crate::library::FoundSpecialists::Local;

#[test]
fn each_message_goes_to_the_one_that_was_chosen_with_its_system_prompt_and_shows_the_scores() {
    let mut chat = Chat::routing();
    chat.send("one").route(&["sql"]).reply("a").shows("auto chose sql · sql 0.61 · shell 0.12");
    chat.send("two")
        .route(&["sql"])
        .reply("b")
        .send("three")
        .route(&[])
        .reply("c")
        .shows("auto found no specialist close");
    assert_eq!(chat.commands(), ["adapt sql:1", "generate", "generate", "adapt", "generate"]);
    assert_eq!([&chat.prompts()[0], &chat.prompts()[2]], ["One query.|one", "one|a|two|b|three"]);
    let previous: Vec<_> = chat.routings().iter().map(|routing| routing.previous.as_ref().map(Vec::len)).collect();
    assert_eq!(previous, [None, None, Some(1), Some(1)]);
}

#[test]
fn a_blend_is_asked_for_and_applied() {
    let mut chat = Chat::routing();
    chat.send("/blend 2").send("one").route(&["sql", "shell"]).reply("a").shows("auto chose sql:0.5 + shell:0.5");
    assert_eq!((chat.routings()[1].rules.blend, &chat.commands()[0][..]), (2, "adapt sql:0.5 shell:0.5"));
    chat.send("/blend 99").shows("from 1 to 8");
}

#[test]
fn one_key_overrides_the_choice_as_a_branch_and_can_save_the_message() {
    let mut chat = Chat::routing();
    chat.send("one").route(&["sql"]).reply("a").press("Alt+A").shows("Who should answer?").press("Ctrl+S").settle();
    chat.reply("b").shows("you chose shell").shows("‹ 2/2 ›");
    let is_saved = |effect: &Effect| matches!(effect, Effect::SaveExample(Some(one), text) if one.name == "shell" && text == "one");
    assert_eq!(chat.effects.iter().filter(|effect| is_saved(effect)).count(), 1);
    chat.press("Ctrl+R").reply("c").shows("you chose shell").press("Alt+A").write("base").press("Enter").settle();
    chat.reply("d").shows("you chose the base model");
    assert_eq!(chat.routings().len(), 2);
}

#[test]
fn a_column_that_is_kept_under_auto_is_the_users_choice_and_a_retry_keeps_it() {
    let mut chat = Chat::routing();
    chat.compare("base sql -- one").column_token(0, "a").column_token(1, "b").end_columns(protocol::StopReason::End);
    chat.write("2").shows("you chose sql").press("Ctrl+R").settle().reply("c").shows("you chose sql");
    assert_eq!(chat.prompts(), ["One query.|one"]);
}

#[test]
fn naming_a_specialist_ends_the_routing() {
    let mut chat = Chat::routing();
    chat.shows("   auto").adapter(&["shell"]).settle().send("one").reply("a").lacks("auto");
    assert_eq!(chat.routings().len(), 1);
}

#[test]
fn a_route_that_fails_or_is_stopped_hands_the_message_back() {
    let mut chat = Chat::routing();
    chat.send("one").fail("encoder: is damaged.").shows("encoder: is damaged.");
    assert_eq!((chat.draft.as_str(), chat.prompts().len()), ("one", 0));
    chat.press("Enter").press("Esc").engine(protocol::Event::Cancelled);
    assert_eq!((chat.draft.as_str(), chat.prompts().len()), ("one", 0));
}

#[test]
fn similar_shows_the_cosine_and_falls_back_on_the_chat_model() {
    let mut chat = Chat::stocked();
    chat.send("/similar a cat | a dog").event(Event::EncoderFound(Err(Error::new("The hub is down."))));
    assert_eq!(chat.effects.last(), Some(&Effect::Engine(Command::Embed(None, vec!["a cat".into(), "a dog".into()]))));
    chat.engine(protocol::Event::Embedded(vec![vec![0.6, 0.8], vec![1.0, 0.0]]));
    chat.shows("The hub is down.").shows("Cosine 0.600, by the chat model's hidden states");
    chat.send("/similar only one text").shows("takes two texts");
    assert_eq!(chat.draft.as_str(), "/similar only one text");
}

#[test]
fn a_message_waits_for_the_encoder() {
    let mut chat = Chat::stocked();
    chat.send("/adapter auto").found(Ok(Local(Vec::new()))).settle().send("one");
    assert!(chat.prompts().is_empty() && chat.effects.contains(&Effect::FindEncoder("ada/encoder".into())));
}
