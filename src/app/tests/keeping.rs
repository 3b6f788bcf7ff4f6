use crate::app::testing::{Chat, SMOL, Stored, WIDE};
use crate::app::{Effect, Event, Start};
use crate::chat::protocol::Report;

fn continuing() -> Chat {
    Chat::from(Start { continues: true, notices: vec!["A mistake in the config.".into()], ..Start::default() })
}

fn two_chats() -> Stored {
    let mut chat = Stored::new();
    chat.send("About lamps").reply("A lantern.").press("Ctrl+R").reply("A torch.").press("Ctrl+N");
    chat.send("About soup").reply("Leeks.");
    chat
}

#[test]
fn the_last_chat_goes_on_with_its_branches_settings_and_history() {
    let mut first = Stored::new();
    first.send("/system Be brief.").send("one").reply("a").press("Ctrl+R").reply("b").press("Shift+←");
    let mut next = first.beside(continuing());
    next.send("two");
    assert!(next.sync().shows("‹ 1/2 ›").shows("A mistake in the config.").effects.contains(&Effect::FindDefault));
    next.event(Event::Found(Ok(crate::library::Found::Local(SMOL.into())))).settle();
    assert_eq!(next.prompts(), ["Be brief.|one|a|two"]);
    assert_eq!(next.press("↑").press("↑").draft.as_str(), "one");
}

#[test]
fn an_answer_under_way_and_the_queue_behind_it_are_already_saved() {
    let mut first = Stored::new();
    first.send("one").token("half", 1).send("two");
    let id = first.transcript.chat().head().id;
    first.saved(id);
    let mut next = first.beside(continuing());
    assert_eq!(next.sync().shows("half").shows("interrupted").shows("back in the input").draft.as_str(), "two");
}

#[test]
fn a_message_that_came_back_leaves_no_chat_behind() {
    let mut chat = Stored::new();
    chat.send("one").fail("No.").press("Ctrl+O");
    chat.sync().shows("No chat has been saved yet.");
}

#[test]
fn a_search_opens_the_chat_on_the_branch_that_has_the_words() {
    let mut chat = two_chats();
    chat.press("Ctrl+O");
    chat.sync().shows("1 of 2").write("lantern").press("Enter");
    chat.sync().shows("A lantern.").shows("‹ 1/2 ›").lacks("soup");
}

#[test]
fn opening_a_chat_brings_back_its_model_and_specialists() {
    let mut first = Chat::stocked();
    first.adapter(&["sql"]).settle().send("one").reply("a");
    let mut chat = Chat::stocked();
    chat.send("/model").press("Down").press("Enter").settle();
    assert_eq!(chat.model_path.as_deref(), Some(WIDE.as_ref()));
    chat.event(Event::OpenedWithItsModel(Box::new(first.transcript.chat().clone())));
    let is_saved = |lookup: &crate::app::Lookup| lookup.names == ["sql:1"] && lookup.is_local;
    assert!(chat.effects.iter().any(|effect| matches!(effect, Effect::FindSpecialists(lookup) if is_saved(lookup))));
    assert_eq!(chat.commands().last().unwrap(), "load smol");
}

#[test]
fn a_chat_is_renamed_deleted_and_brought_back_from_the_list() {
    let mut chat = two_chats();
    chat.press("Ctrl+O");
    chat.sync().press("↓").press("Ctrl+R").write(" and light").press("Enter");
    chat.sync().shows("About lamps and light").press("Ctrl+X");
    chat.sync().shows("1 of 1").shows("Ctrl+Y undoes the delete").press("Ctrl+Y");
    chat.sync().shows("1 of 2").press("↓").press("Enter");
    chat.sync().shows("A torch.").shows("‹ 2/2 ›");
}

#[test]
fn the_open_chat_is_deleted_with_its_input_history_and_comes_back_whole() {
    let mut chat = two_chats();
    let before = chat.transcript.chat().clone();
    chat.send("/delete");
    assert_eq!(chat.saved(before.head().id), None);
    assert_eq!(chat.lacks("Leeks").press("↑").press("↑").draft.as_str(), "About lamps");
    chat.press("Ctrl+U").send("/undelete").shows("Leeks");
    assert_eq!(chat.saved(before.head().id), Some(before));
}

#[test]
fn a_chat_that_another_copy_deletes_is_saved_again_when_it_goes_on() {
    let mut first = two_chats();
    let mut second = first.beside(continuing());
    second.sync().send("/delete");
    second.sync();
    first.send("More").reply("Barley.");
    let id = first.transcript.chat().head().id;
    assert_eq!(first.saved(id).unwrap().branch().len(), 4);
}

#[test]
fn an_export_is_imported_as_a_new_chat() {
    let mut chat = two_chats();
    let (path, id) = (chat.folder.path().join("my soup.json"), chat.transcript.chat().head().id);
    chat.send(&format!("/export {}", path.display()));
    chat.sync().shows("Exported the chat").press("Ctrl+N").send(&format!("/import {}", path.display()));
    assert_ne!(chat.sync().shows("Leeks.").transcript.chat().head().id, id);
    chat.press("Ctrl+O");
    chat.sync().shows("1 of 3");
}

#[test]
fn a_private_chat_asks_for_nothing_to_be_saved() {
    let mut chat = Chat::ready();
    chat.send("/private").shows("not saved").kept.clear();
    chat.send("secret").reply("a").send("/rename Secret").write("draft").press("Ctrl+O").press("Esc").kept.remove(0);
    assert!(chat.kept.is_empty() && chat.app.close().is_empty(), "{:?}", chat.kept);
    assert!(!chat.press("Ctrl+U").press("Ctrl+N").lacks("not saved").send("open").kept.is_empty());
}

#[test]
fn words_from_a_private_chat_are_not_saved_as_a_later_draft() {
    let mut chat = Chat::ready();
    chat.send("/private").send("secret").reply("a").press("Ctrl+N").press("↑").kept.clear();
    assert_eq!((chat.app.close(), chat.draft.as_str(), chat.kept.len()), (Vec::new(), "secret", 0));
}

#[test]
fn undoing_the_delete_of_the_open_chat_in_the_list_opens_it_again() {
    let mut chat = two_chats();
    chat.press("Ctrl+O");
    chat.sync().press("Ctrl+X");
    chat.sync().press("Ctrl+Y");
    chat.sync().shows("open · ").press("Esc").shows("Leeks.");
}

#[test]
fn a_database_that_cannot_be_written_is_in_sight_until_it_can() {
    let mut chat = Chat::ready();
    chat.event(Event::Kept(Report::Failing("The disk is full.".into()))).shows("The disk is full.").shows("not saved");
    chat.event(Event::Kept(Report::Recovered)).lacks("not saved");
}
