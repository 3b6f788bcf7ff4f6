use crate::app::testing::{Chat, flatten};
use crate::app::{Effect, Event, File, Named};
use crate::chat::Attachment;
use crate::error::Error;

/// Answers the latest request with `contents` for `a.txt`, a refusal for `b.png`, and no file for the rest.
fn read<'a>(chat: &'a mut Chat, contents: Option<&str>) -> &'a mut Chat {
    let asked = chat
        .effects
        .iter()
        .rev()
        .find_map(|effect| if let Effect::ReadFiles(paths) = effect { Some(paths.clone()) } else { None });
    let file = |path: &str| -> File {
        match path {
            "a.txt" => Ok(contents.map(|text| Attachment {
                pictures: Vec::new(),
                path: path.into(),
                text: text.into(),
                tokens: Some(1204),
            })),
            "b.png" => Err(Error::new("b.png is a binary file.")),
            _ => Ok(None),
        }
    };
    chat.event(Event::FilesRead(asked.unwrap().into_iter().map(|path| (path.clone(), file(&path))).collect()))
}

#[test]
fn a_file_shows_its_tokens_is_read_ahead_and_is_sent_as_it_is_at_enter() {
    let mut chat = Chat::ready();
    read(chat.write("Sum up @a.txt"), Some("old")).shows("@ a.txt  1,204 tokens · 3 B");
    assert_eq!(flatten(chat.read_ahead.last().unwrap()), "File a.txt:\n```\nold\n```\n\nSum up @a.txt");
    assert!(chat.press("Enter").prompts().is_empty());
    read(&mut chat, Some("```\n")).shows("@ a.txt · 1,204 tokens");
    assert_eq!(chat.prompts(), ["File a.txt:\n````\n```\n````\n\nSum up @a.txt"]);
}

#[test]
fn a_refused_file_gives_the_reason_and_the_message_back() {
    let mut chat = Chat::ready();
    read(chat.write("See @b.png"), None).shows("✗ b.png is a binary file.").press("Enter");
    assert_eq!((read(&mut chat, None).draft.as_str().to_owned(), chat.prompts().len()), ("See @b.png".into(), 0));
}

#[test]
fn a_word_that_names_no_file_stays_a_word() {
    let mut chat = Chat::ready();
    read(chat.event(Event::Paste("@ada @app.route x".into())), None)
        .shows("@ app.route  names no file")
        .lacks("@ ada")
        .press("Enter");
    assert_eq!(read(&mut chat, None).prompts(), ["@ada @app.route x"]);
}

#[test]
fn an_edited_message_keeps_a_file_that_has_gone() {
    let mut chat = Chat::ready();
    read(chat.send("@a.txt"), Some("kept")).reply("a").press("Alt+E").write(" again").press("Enter");
    assert!(read(&mut chat, None).prompts()[1].contains("kept"));
}

#[test]
fn tab_completes_a_path_folder_by_folder_in_the_middle_of_a_draft() {
    let mut chat = Chat::ready();
    let listed = |folder: &str, names: &[(&str, Option<u64>)]| {
        Event::FolderListed(
            folder.into(),
            names.iter().map(|&(name, bytes)| Named { name: name.into(), bytes }).collect(),
        )
    };
    chat.write("!")
        .press("Home")
        .write("see @")
        .event(listed("", &[(".git", None), ("my docs", None)]))
        .lacks(".git")
        .press("Tab");
    assert!(chat.effects.contains(&Effect::ListFolder("my docs/".into())));
    chat.event(listed("my docs/", &[("a.txt", Some(1)), ("notes.md", Some(2048))]))
        .write("nm")
        .shows("notes.md  2 KiB");
    assert_eq!(chat.press("Tab").draft.as_str(), "see @my\\ docs/notes.md !");
    chat.write("@")
        .event(listed("", &[("other", None)]))
        .shows("other/")
        .press("Esc")
        .lacks("other/")
        .shows("notes.md @");
}
