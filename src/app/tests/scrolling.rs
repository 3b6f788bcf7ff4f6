use crate::app::Event;
use crate::app::testing::Chat;

fn numbered(count: usize, separator: &str) -> String {
    (0..count).map(|number| format!("<{number}>{separator}")).collect()
}

fn top_row(chat: &Chat) -> String {
    chat.screen().lines().nth(1).unwrap().trim().to_owned()
}

#[test]
fn the_view_follows_the_stream_only_while_it_is_at_the_end() {
    let mut chat = Chat::ready();
    chat.send("count").token(&numbered(100, "\n"), 1).shows("<99>").lacks("more below").press("PageUp");
    let top = top_row(&chat);
    chat.token("newer\n", 1).lacks("newer").shows("more below");
    assert_eq!(top_row(&chat), top);
    chat.press("PageDown").event(Event::Wheel(3)).lacks("more below").token("newest", 1).shows("newest");
}

#[test]
fn the_same_words_stay_at_the_top_through_a_resize() {
    let mut chat = Chat::ready();
    chat.send("count").reply(&numbered(2000, " ")).press("PageUp").press("PageUp");
    let top = top_row(&chat);
    assert!(top_row(chat.resize(33, 15)).contains(top.split(' ').next().unwrap()));
    chat.resize(1, 1).screen();
    assert_eq!(top_row(chat.resize(80, 24)), top);
}

#[test]
fn both_ends_of_more_than_65535_lines_can_be_reached() {
    let mut chat = Chat::ready();
    chat.send("count").reply(&numbered(70_000, "\n")).shows("<69999>").shows("finished");
    chat.press("PageUp").shows("<69980>").press("Ctrl+Home").shows("<0>").press("Ctrl+End").shows("<69999>");
}

#[test]
fn the_last_line_is_in_view_at_any_size_with_room_for_one() {
    let mut chat = Chat::ready();
    chat.send("count").token(&numbered(300, " "), 1).reply("end");
    for (columns, rows) in (10..130).step_by(7).flat_map(|columns| (2..30).map(move |rows| (columns, rows))) {
        chat.resize(columns, rows).shows("finished");
    }
}
