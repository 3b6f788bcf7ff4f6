use crate::app::Effect;
use crate::app::testing::Chat;
use crate::engine::protocol::{Command, Event, Memory, Prompt, Recalled, Window};

fn memory(chat: &Chat) -> Memory {
    let asked = |effect: &Effect| match effect {
        Effect::Engine(Command::Generate(request)) if let Prompt::Chat(chat) = &request.prompt => {
            Some(chat.memory.clone())
        }
        _ => None,
    };
    chat.effects.iter().rev().find_map(asked).unwrap()
}

#[test]
fn the_transcript_says_what_has_left_and_what_is_recalled() {
    let mut chat = Chat::ready();
    chat.resize(100, 50).send("one").press("Alt+M").reply("a").send("two").reply("b").send("three");
    assert_eq!(memory(&chat).pinned, [0]);
    let window = Window { left_out: vec![2, 3], recalled: vec![Recalled { message: 2, text: "two".into() }] };
    chat.engine(Event::Window(window.clone())).lacks("interrupted").reply("c").shows("you · pinned");
    chat.shows("↩ recalled: two").shows("written without 2 older messages").send("four").engine(Event::Window(window));
    let screen = chat.reply("d").screen();
    let counts =
        ["no longer in the context", "The 2 oldest messages no longer fit"].map(|words| screen.matches(words).count());
    assert_eq!(counts, [2, 1], "{screen}");
    chat.shows("the turn of \"two\"").shows("stay.");
    assert!(chat.effects.contains(&Effect::FindEncoder("ada/encoder".into())));
    chat.send("five").reply("e").lacks("no longer in the context");
}

#[test]
fn a_long_message_is_quoted_up_to_a_whole_word() {
    let (mut chat, long) = (Chat::ready(), "lantern\n".repeat(40));
    chat.resize(140, 90).send(&long).reply("a").send("two");
    chat.engine(Event::Window(Window { left_out: vec![0, 1], recalled: vec![Recalled { message: 0, text: long }] }));
    chat.reply("b").shows("lantern…\"").lacks("lanter…");
    chat.shows(&format!("recalled: {}lantern…", "lantern ".repeat(7)));
}

#[test]
fn the_input_warns_beforehand_even_without_reading_ahead() {
    let mut chat = Chat::ready();
    chat.stop_reading_ahead();
    chat.send(&"one ".repeat(2000)).reply("a").write("two");
    assert!(matches!(chat.effects.last(), Some(Effect::Engine(Command::Foresee(_)))));
    chat.engine(Event::Foreseen(Ok(vec![0, 1]))).shows("Sending this moves 2 older messages out of the context");
    chat.engine(Event::Foreseen(Err("The prompt is 9,000 tokens.".into()))).shows("The prompt is 9,000 tokens.");
    let first = "The prompt is 9,000 tokens, longer than the 8,192-token context";
    let cause = format!("{first} of {}. Shorten it, or raise --context.", crate::app::testing::model().name);
    chat.resize(80, 24).engine(Event::Foreseen(Err(cause))).shows(&format!("{first}. ─"));
    chat.engine(Event::Foreseen(Ok(Vec::new()))).lacks("9,000");
}

#[test]
fn a_private_chat_saves_no_cache_and_a_deleted_one_loses_its_own() {
    let mut chat = Chat::ready();
    let name = memory(chat.send("one").reply("a")).saved.unwrap().name;
    assert!(chat.send("/delete").effects.contains(&Effect::ForgetCache(name)));
    assert_eq!(memory(chat.send("/private").send("two")).saved, None);
}
