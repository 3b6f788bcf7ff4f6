//! Whatever the user and the engine do, in whatever order.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use proptest::prelude::*;
use proptest::sample::select;
use ratatui::layout::Position;

use crate::app::testing::{Chat, Stored, awkward_text};
use crate::app::{Effect, Event, Job, action};
use crate::engine::protocol::{self, StopReason};
use crate::highlight::Highlighter;
use crate::testing::seeded;
use crate::theme::{self, Depth};

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "most steps are events")]
enum Step {
    Succeed,
    Event(Event),
    Press(&'static str),
    Send(String),
    Token(String),
    Reason,
    Compare,
    Finish(StopReason),
    Fail(String),
    Resize(u16, u16),
}

#[rustfmt::skip]
const MARKUP: &[&str] = &["<think>", "</think>", "\n```c\nint ", "\n```\n", "\n| a | b |\n|-|-|\n| ", "\n- ", "\n> ", "**", "\u{fffd}"];
const OPENERS: &[&str] = &[
    "Enter",
    "Enter",
    "Esc",
    "Shift+↑",
    "Ctrl+R",
    "Ctrl+P",
    "Ctrl+O",
    "Ctrl+S",
    "F8",
    "F9",
    "Alt+E",
    "Alt+A",
    "↑",
    "↓",
];

fn step() -> impl Strategy<Value = Step> {
    let keys: Vec<_> =
        action::bindings().flat_map(|(_, binding)| binding.keys).map(|key| KeyEvent::new(key.1, key.0)).collect();
    // These two would go to the disk outside the test's folder.
    let commands = action::bindings().filter_map(|(_, binding)| binding.command?.split(' ').next());
    let commands: Vec<_> = commands.filter(|name| !["/export", "/import"].contains(name)).collect();
    let argument = prop_oneof![Just(String::new()), Just("2".into()), awkward_text()];
    prop_oneof![
        8 => select(keys).prop_map(|key| Step::Event(Event::Key(key))),
        6 => select(OPENERS).prop_map(Step::Press),
        1 => any::<char>().prop_map(|c| Step::Event(Event::Key(KeyCode::Char(c).into()))),
        2 => (select(commands), argument).prop_map(|(name, argument)| Step::Send(format!("{name} {argument}"))),
        2 => awkward_text().prop_map(Step::Send),
        1 => select(&["/model ", "/adapter ", "/", " @", " @a.b "][..]).prop_map(|text| Step::Event(Event::Paste(text.into()))),
        2 => Just(Step::Succeed),
        2 => awkward_text().prop_map(|text| Step::Event(Event::Paste(text))),
        1 => (-9..9isize).prop_map(|rows| Step::Event(Event::Wheel(rows))),
        1 => (0..82u16, 0..25u16).prop_map(|at| Step::Event(Event::Click(Position::from(at)))),
        3 => awkward_text().prop_map(Step::Token),
        3 => select(MARKUP).prop_map(|text| Step::Token(text.into())),
        1 => Just(Step::Reason),
        1 => Just(Step::Compare),
        3 => select(&[StopReason::End, StopReason::Length, StopReason::Cancelled][..]).prop_map(Step::Finish),
        1 => awkward_text().prop_map(Step::Fail),
        1 => (1..16u16, 1..16u16).prop_map(|(columns, rows)| Step::Resize(columns, rows)),
        1 => (1..140u16, 1..40u16).prop_map(|(columns, rows)| Step::Resize(columns, rows)),
    ]
}

fn take(step: Step, chat: &mut Chat) {
    let is_comparing = matches!(chat.job, Some(Job::Comparing(_)));
    match step {
        Step::Succeed if matches!(chat.job, Some(Job::Routing { .. })) => chat.route(&["sql"]),
        Step::Succeed => chat.succeed(),
        Step::Compare => chat.compare("base sql shell"),
        Step::Token(text) if is_comparing => chat.column_token(text.len() % 2, &text),
        Step::Finish(stop) if is_comparing => chat.end_columns(stop),
        Step::Event(event) => chat.event(event),
        Step::Press(key) => chat.press(key),
        Step::Send(text) => chat.send(&text),
        Step::Token(text) => chat.token(&text, 60),
        Step::Reason => chat.engine(protocol::Event::Reasoning),
        Step::Finish(stop) => chat.done("", stop),
        Step::Fail(cause) => chat.fail(&cause),
        Step::Resize(columns, rows) => chat.resize(columns, rows),
    };
    for effect in std::mem::take(&mut chat.effects) {
        match effect {
            Effect::ReadFiles(paths) => {
                chat.event(Event::FilesRead(paths.into_iter().map(|path| (path, Ok(None))).collect()))
            }
            Effect::ListThemes => chat.event(Event::ThemesListed(theme::list("no folder".as_ref(), Depth::Basic))),
            _ => chat,
        };
    }
}

fn talked() -> Chat {
    let mut chat = Chat::stocked();
    chat.send("one").reply("<think>a</think>b\n```c\nint c;\n```").press("Ctrl+R").reply("d").send("two").token("e", 1);
    chat
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn no_keys_pastes_or_sizes_panic_and_what_is_saved_is_what_is_shown(
        start in select(&[Chat::ready, Chat::stocked, Chat::routing, talked, talked, talked, || Chat::measured(2), || Chat::on_gpu(20), Chat::loading, Chat::offering][..]),
        steps in prop::collection::vec(step(), 1..80),
    ) {
        let (mut chat, mut highlighter) = (Stored::with(start(), Arc::new(tempfile::tempdir().unwrap())), Highlighter::default());
        for step in steps {
            take(step, &mut chat);
            for code in chat.sync().uncoloured_code() {
                chat.event(Event::Coloured(code.colour(&mut highlighter)));
            }
            let frame = crate::ui::draw(&chat, chat.theme());
            let hides_it = chat.help.is_some() || chat.mode.as_ref().is_some_and(|mode| mode.field().is_none());
            prop_assert!(frame.cursor.map_or(hides_it, |cursor| frame.cells.area.contains(cursor)));
            prop_assert!(frame.cells.content.iter().all(|cell| !cell.symbol().contains(char::is_control)));
            prop_assert!(chat.transcript.messages().eq(chat.transcript.chat().branch()));
        }
        take(Step::Finish(StopReason::End), &mut chat);
        let last = chat.app.close().into_iter().filter_map(|effect| if let Effect::Keep(request) = effect { Some(request) } else { None });
        chat.kept.extend(last);
        let shown = chat.transcript.chat().clone();
        let texts = |chat: &crate::chat::Chat| {
            let text = |message: &crate::chat::Message| (message.id, message.parent, message.text.clone(), message.is_left_out);
            (chat.head().clone(), chat.messages().into_iter().map(text).collect::<Vec<_>>())
        };
        let is_kept = !chat.transcript.is_private && (!shown.is_empty() || !shown.head().queued.is_empty());
        prop_assert_eq!(chat.saved(shown.head().id).as_ref().map(texts), is_kept.then(|| texts(&shown)));
    }
}
