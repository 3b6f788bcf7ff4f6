use crate::app::testing::{Chat, model};
use crate::app::{Effect, Event};
use crate::engine::protocol::Event::{Cache, Cancelled, Loaded};
use crate::engine::protocol::{CacheUsage, Command, ModelInfo, StopReason};
use crate::error::Error;
use crate::library::{DefaultModel, Found, STARTER};

fn loads(chat: &Chat) -> Vec<&str> {
    let paths = chat.effects.iter().filter_map(|effect| match effect {
        Effect::Engine(Command::Load(options)) => options.path.to_str(),
        _ => None,
    });
    paths.collect()
}

#[test]
fn the_default_model_is_loaded_with_its_notices_and_remembered_only_once_it_works() {
    let mut chat = Chat::starting();
    let default =
        DefaultModel { path: Some("a.gguf".into()), notices: vec!["b.gguf is cut off.".into()], ..Default::default() };
    chat.event(Event::DefaultFound(default)).shows("b.gguf is cut off.").shows("Loading a");
    assert_eq!((loads(&chat), chat.effects.len()), (vec!["a.gguf"], 2));
    assert_eq!(chat.engine(Loaded(model())).effects.last(), Some(&Effect::Remember("a.gguf".into())));
}

#[test]
fn nothing_is_downloaded_until_enter_and_the_message_then_waits_for_the_model() {
    let mut chat = Chat::starting();
    chat.send("hello").event(Event::DefaultFound(DefaultModel::default()));
    assert_eq!((chat.draft.as_str(), &chat.effects[..]), ("hello", &[Effect::FindDefault][..]));
    assert_eq!(chat.press("Enter").effects.last(), Some(&Effect::Download(STARTER.into())));
    chat.shows("queued  hello").event(Event::Downloaded(Ok("starter".into()))).engine(Loaded(model()));
    assert_eq!((loads(&chat), chat.prompts()), (vec!["starter"], vec!["hello".into()]));
}

#[test]
fn a_cancelled_or_failed_download_goes_back_to_the_offer() {
    let mut chat = Chat::offering();
    let progress = Event::Downloading { done: 3 << 20, total: 9 << 20, at: chat.now };
    assert_eq!(chat.send("hello").event(progress).press("Esc").effects.last(), Some(&Effect::CancelDownload));
    chat.event(Event::Downloaded(Err(Error::Cancelled))).shows("resumes at 3 MiB of 9 MiB").press("Enter");
    chat.event(Event::Downloaded(Err(Error::new("No network.")))).shows("No network.").shows("Enter to download");
    assert_eq!(chat.draft.as_str(), "hello");
}

#[test]
fn a_failed_load_keeps_the_message_and_says_how_to_go_on() {
    let mut chat = Chat::loading();
    chat.send("hello")
        .fail("a.gguf: cut off.")
        .shows("a.gguf: cut off.")
        .press("Enter")
        .shows("Choose one with /model");
    assert_eq!((chat.draft.as_str(), chat.prompts().len()), ("hello", 0));
}

#[test]
fn enter_takes_up_a_cancelled_load_again() {
    let mut chat = Chat::loading();
    assert_eq!(chat.press("Esc").effects.last(), Some(&Effect::Engine(Command::Cancel)));
    chat.engine(Cancelled).shows("Press Enter to load smol").press("Enter");
    assert_eq!(loads(&chat).len(), 2);
}

#[test]
fn changing_the_model_waits_for_the_answer_and_keeps_the_chat() {
    let mut chat = Chat::ready();
    chat.send("one").token("a", 1).send("/model other").send("two").shows("next    other");
    assert!(!chat.stopping);
    chat.done("a", StopReason::End);
    assert_eq!(chat.effects.last(), Some(&Effect::Find("other".into())));
    chat.event(Event::Found(Ok(Found::Local("other".into()))));
    let kv = crate::engine::protocol::KvType::Q8;
    chat.engine(Loaded(ModelInfo { name: "Other".into(), kv, ..model() })).shows("Other Q8_0 kv q8");
    assert_eq!(chat.prompts(), ["one", "one|a|two"]);
}

#[test]
fn a_message_for_a_model_that_fails_does_not_go_to_the_one_before() {
    let mut chat = Chat::ready();
    chat.send("/model other").send("hello").event(Event::Found(Err(Error::new("No such model."))));
    assert_eq!((chat.draft.as_str(), chat.prompts().len()), ("hello", 0));
    assert_eq!(chat.press("Enter").prompts(), ["hello"]);
}

#[test]
fn quantising_on_load_is_always_in_the_header_and_explained_once() {
    let quantised = Loaded(ModelInfo { quantised_from: Some("BF16".into()), ..model() });
    let mut chat = Chat::loading();
    chat.engine(quantised.clone()).shows("--quantize").press("Ctrl+N").send("/model again");
    chat.event(Event::Found(Ok(Found::Local("again".into())))).engine(quantised);
    chat.shows("Q8_0 (from BF16)").lacks("--quantize");
}

#[test]
fn a_model_command_that_fails_can_be_brought_back() {
    let mut chat = Chat::ready();
    chat.send("/model typo.gguf").event(Event::Found(Err(Error::new("typo.gguf: no such file."))));
    assert_eq!(chat.shows("no such file").shows("Ctrl+Y").press("Ctrl+Y").draft.as_str(), "/model typo.gguf");
}

#[test]
fn the_cache_of_a_new_model_shows_before_its_first_answer() {
    let mut chat = Chat::ready();
    chat.send("/model b").event(Event::Found(Ok(Found::Local("b.gguf".into()))));
    chat.engine(Cache(CacheUsage { budget_tokens: 640, ..CacheUsage::default() })).engine(Loaded(model()));
    chat.resize(120, 32).shows("0 / 640 tok");
}

#[test]
fn a_last_model_that_has_gone_is_named() {
    let default = DefaultModel { gone: Some("a.gguf".into()), ..DefaultModel::default() };
    Chat::starting().event(Event::DefaultFound(default)).shows("The last model used is no longer at a.gguf.");
}

#[test]
fn the_offer_of_the_starter_says_how_far_an_earlier_start_came() {
    let default = DefaultModel { starter_bytes: 3 << 20, ..DefaultModel::default() };
    Chat::starting().event(Event::DefaultFound(default)).shows("resumes at 3 MiB of 692 MiB");
}
