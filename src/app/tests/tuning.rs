use crate::app::testing::{Chat, colours, model};
use crate::app::{Effect, Event};
use crate::engine::protocol::{self, ModelInfo, Prompt, Sampling, Speculate};
use crate::library::Found;
use crate::theme::{self, Depth};

fn thinking(chat: &Chat) -> Option<bool> {
    let Prompt::Chat(conversation) = &chat.request().prompt else { panic!() };
    conversation.thinking
}

#[test]
fn the_panel_steps_from_the_value_in_force_takes_typed_ones_and_resets_them() {
    let mut chat = Chat::loading();
    let sampling = Sampling { temperature: Some(0.6), ..Sampling::default() };
    chat.engine(protocol::Event::Loaded(ModelInfo { sampling, ..model() })).press("F9").shows("the model's files");
    chat.press("↓").write("Be").press("Ctrl+J").write("brief").press("Enter").press("↓").press("→");
    chat.press("↓").write("7").press("Enter").press("↓").write("0,5").press("Enter").press("Esc").send("q");
    let Sampling { temperature, top_k, top_p, .. } = chat.request().sampling;
    assert_eq!(
        (chat.prompts(), temperature, top_k, top_p),
        (vec!["Be\nbrief|q".into()], Some(0.7), Some(7), Some(0.5))
    );
    chat.reply("a").press("F9").press("↓").press("↓").press("Delete").press("Esc").send("r");
    assert_eq!(chat.request().sampling.temperature, None);
}

#[test]
fn a_value_out_of_range_is_refused_and_stays_to_be_mended() {
    let mut chat = Chat::ready();
    (0..4)
        .fold(chat.press("F9"), |chat, _| chat.press("↓"))
        .write("7")
        .press("Enter")
        .shows("top_p must be from 0 to 1, not 7");
    assert_eq!(chat.press("Home").write(".").press("Enter").press("Esc").send("q").request().sampling.top_p, Some(0.7));
}

#[test]
fn a_preset_replaces_the_sampling_and_keeps_a_written_system_prompt_for_this_chat_alone() {
    let mut chat = Chat::ready();
    let precise = chat.settings.presets.iter().find(|(name, _)| name == "precise").unwrap().1.sampling;
    chat.send("/system Be brief.").send("/preset creative").send("/preset precsie").shows("Did you mean precise?");
    assert_eq!(chat.send("/preset Precise").send("q").request().sampling, precise);
    assert_eq!(chat.reply("a").press("Ctrl+N").send("r").request().sampling, Sampling::default());
    assert_eq!(chat.prompts(), ["Be brief.|q", "r"]);
}

#[test]
fn reasoning_is_switched_only_where_the_template_allows() {
    assert_eq!(thinking(Chat::ready().send("/think off").shows("has no switch").send("q")), None);
    let mut chat = Chat::loading();
    chat.engine(protocol::Event::Loaded(ModelInfo { thinking: Some(true), ..model() }));
    assert_eq!(thinking(chat.send("/think").shows("thinking is off").send("q")), Some(false));
    assert_eq!(thinking(chat.reply("a").send("/think ON").send("r")), Some(true));
}

#[test]
fn a_theme_shows_while_it_is_highlighted_and_stays_only_on_enter() {
    let listed = theme::list("no folder".as_ref(), Depth::Full);
    let light = listed.iter().find(|theme| theme.name == "light").unwrap().theme;
    let mut chat = Chat::ready();
    chat.app.settings.theme = colours();
    assert_eq!(*chat.send("/theme").event(Event::ThemesListed(listed.clone())).theme(), colours());
    assert_eq!(*chat.write("light").theme(), light);
    assert_eq!(*chat.press("Esc").theme(), colours());
    assert_eq!(*chat.send("/theme LIGHT").event(Event::ThemesListed(listed)).lacks("Themes").theme(), light);
    assert_eq!(chat.effects.last(), Some(&Effect::SaveTheme("light".into())));
}

#[test]
fn speculation_is_stepped_in_the_panel_and_outlasts_a_preset() {
    let mut chat = Chat::ready();
    assert_eq!(chat.send("q").request().speculate, Speculate::Auto);
    chat.reply("a").send("/speculate").press("→").press("→").press("Esc").send("/preset precise");
    assert_eq!(chat.send("r").request().speculate, Speculate::Off);
    chat.reply("b").send("/speculate on").shows("speculate must be auto, off, ngram");
}

#[test]
fn an_answer_waits_until_its_draft_model_is_found_and_goes_without_one_that_is_not_there() {
    let found = |found| Event::DrafterFound("Tiny".into(), Ok(found));
    let mut chat = Chat::ready();
    chat.send("/speculate Tiny").send("q");
    assert_eq!(chat.effects.last(), Some(&Effect::FindDrafter("Tiny".into())));
    chat.event(found(Found::Remote("a/Tiny".into()))).shows("/pull a/Tiny");
    assert_eq!(chat.request().speculate, Speculate::Auto);
    chat.reply("a").send("/speculate Tiny").event(found(Found::Local("tiny.gguf".into())));
    assert_eq!(chat.send("r").request().speculate, Speculate::Model("tiny.gguf".into()));
}
