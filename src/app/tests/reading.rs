use ratatui::style::Modifier;

use crate::app::testing::{Chat, colours};
use crate::app::{Effect, Event};
use crate::engine::protocol::{self, RunnerUp, StopReason};
use crate::highlight::Highlighter;

const CODE: &str = "Two:\n\n- a list\n  ```python\n  def f():\n      return 'x'\n  ```\n\n```\nls\n```";

fn copied(chat: &Chat) -> (&str, &str) {
    let Some(Effect::Copy { text, what }) = chat.effects.last() else { panic!("{}", chat.screen()) };
    (text, what)
}

#[test]
fn markdown_is_rendered_as_it_streams_and_the_users_own_text_is_left_alone() {
    let mut chat = Chat::ready();
    chat.send("a **b**")
        .token("# Title\n\n- **bo", 1)
        .shows("a **b**")
        .lacks("# Title")
        .token("ld** x", 1)
        .shows("• bold x");
    assert!(chat.style_of("bold").add_modifier.contains(Modifier::BOLD));
}

#[test]
fn code_in_view_is_coloured_once_and_again_when_it_grows() {
    let (mut chat, mut highlighter) = (Chat::ready(), Highlighter::default());
    let mut colour = |chat: &mut Chat| {
        let wanted = chat.uncoloured_code().into_iter();
        wanted.map(|code| _ = chat.event(Event::Coloured(code.colour(&mut highlighter)))).count()
    };
    let (start, rest) = CODE.split_at(CODE.find("return").unwrap());
    chat.send("q").token("<think>é</think> ", 1).token(start, 1);
    assert_eq!([colour(&mut chat), colour(&mut chat), colour(chat.token(rest, 1))], [1, 0, 1]);
    let styles = ["def", "return", "'x'"].map(|text| chat.style_of(text).fg);
    assert_eq!(styles, [colours().keyword.fg, colours().keyword.fg, colours().string.fg]);
}

#[test]
fn reasoning_is_folded_and_goes_back_whole_for_the_template_to_judge() {
    let mut chat = Chat::ready();
    chat.send("q").engine(protocol::Event::Reasoning).token("first\nsecond", 1).shows("Thinking  first second");
    chat.token("</think>\n\n", 1)
        .reply("Yes.")
        .shows("▸ Reasoning · 2 tokens")
        .shows("Yes.")
        .lacks("second")
        .lacks("think>");
    chat.press("Alt+R").shows("┆ second").click("Reasoning ·").lacks("second");
    assert_eq!(chat.send("r").prompts()[1], "q|<think>\nfirst\nsecond</think>\n\nYes.|r");
}

#[test]
fn an_empty_reasoning_has_no_fold_and_a_tag_further_on_is_text() {
    Chat::ready()
        .send("<think>a")
        .reply("<think>\n\n</think>\n\nUse <think> tags.")
        .shows("<think>a")
        .lacks("Reasoning")
        .shows("Use <think> tags.");
}

#[test]
fn find_goes_backwards_through_the_matches_in_any_case_and_opens_a_fold() {
    let mut chat = Chat::ready();
    let filler = "line\n".repeat(40);
    chat.send("q").reply(&format!("<think>CAFÉ (a)</think>{filler}café (b)\n{filler}")).press("Ctrl+S").write("Café (");
    assert_eq!(
        chat.shows("Find: 2 of 2").shows("café (b)").style_of("café (b)").add_modifier,
        colours().found_current.add_modifier
    );
    assert_ne!(chat.style_of("café (b)"), chat.style_of("b)"));
    chat.press("Enter")
        .shows("Find: 1 of 2")
        .shows("┆ CAFÉ (a)")
        .press("↓")
        .shows("café (b)")
        .write("z")
        .shows("nothing matches");
    assert!(chat.press("Esc").shows("café (b)").draft.is_empty());
}

#[test]
fn find_sees_through_markup() {
    Chat::ready().send("q").reply("Some **bold**, `code`").send("/find some bold, code").shows("Find: 1 of 1");
}

#[test]
fn an_answer_is_copied_without_its_reasoning_and_its_code_block_by_block() {
    let mut chat = Chat::ready();
    chat.send("q").reply(&format!("<think>hm</think>\n{CODE}"));
    assert_eq!(copied(chat.press("Alt+W")), (CODE, "the answer"));
    assert_eq!(copied(chat.press("Alt+Y")), ("def f():\n    return 'x'", "code block 1 of 2"));
    assert_eq!(copied(chat.press("Alt+Y")).0, "ls");
    assert_eq!(copied(chat.send("/code 1")).1, "code block 1 of 2");
    assert_eq!(copied(chat.click("copy")).0, "ls");
    assert_eq!(
        copied(chat.send("/code 3").shows("no code block 3").press("Shift+↑").write("kc")),
        ("q", "the message")
    );
}

#[test]
fn tokens_take_the_colour_of_their_probability_and_name_their_runners_up() {
    let mut chat = Chat::ready();
    chat.send("q");
    for (text, share) in [("**Sure", 0.99f32), ("** thing", 0.1), ("\nnext", 0.9)] {
        let runners_up = vec![RunnerUp { text: " rival".into(), logprob: (1.0 - share).ln() }];
        chat.engine(protocol::Event::Token { id: None, text: text.into(), logprob: Some(share.ln()), runners_up });
    }
    chat.done("", StopReason::End).press("F8").shows("**Sure** thing").shows("Token 1 of 3").shows("99.0%");
    chat.press("Tab")
        .shows("Token 2 of 3")
        .shows("␣rival               90.0%")
        .press("↓")
        .shows("Token 3 of 3")
        .press("Esc");
    let odds = colours().odds;
    assert_eq!(
        ["Sure", "thing"].map(|text| chat.style_of(text).fg),
        [odds.at(0.99).fg.or(colours().text.fg), odds.at(0.1).fg]
    );
    chat.click("thing").shows("Token 2 of 3").press("F8").shows("Sure thing").lacks("Token 2");
}

#[test]
fn a_gpu_is_asked_for_runners_up_only_while_they_are_in_view() {
    let asked = |chat: &mut Chat| chat.send("q").request().runners_up;
    assert_eq!(
        [asked(&mut Chat::ready()), asked(&mut Chat::on_gpu(32)), asked(Chat::on_gpu(32).press("F8").press("Esc"))],
        [4, 0, 4]
    );
}

#[test]
fn every_row_of_a_table_can_be_scrolled_to_the_top() {
    let mut chat = Chat::ready();
    chat.send("q")
        .reply(&format!("| a | b |\n|-|-|\n{}", format!("| x | {} |\n", "word ".repeat(40)).repeat(20)))
        .press("Ctrl+Home");
    let mut steps = 0;
    while chat.screen().contains("more below") {
        steps += 1;
        chat.event(Event::Wheel(1));
        assert!(steps < 200);
    }
    assert!(steps > 40);
}
