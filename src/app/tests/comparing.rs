use crate::app::testing::{Chat, flatten};
use crate::app::{Effect, Event};
use crate::engine::protocol::{self, AdapterSource, Command, Contrast, RunnerUp, StopReason};
use crate::error::Error;

fn streaming() -> Chat {
    let mut chat = Chat::stocked();
    chat.compare("base sql shell -- one").column_token(0, "alpha").column_token(1, "beta").column_token(2, "gamma");
    chat
}

#[test]
fn columns_stream_side_by_side_each_with_its_own_specialists_and_system_prompt() {
    let chat = streaming();
    let Some(Effect::Engine(Command::Compare(columns))) = chat.effects.last() else { panic!("{:?}", chat.effects) };
    let asked: Vec<_> = columns.iter().map(|column| (column.adapters.len(), flatten(&column.request.prompt))).collect();
    assert_eq!(asked, [(0, "one".into()), (1, "One query.|one".into()), (1, "one".into())]);
    assert!(chat.screen().lines().any(|row| ["alpha", "beta", "gamma"].iter().all(|word| row.contains(word))));
}

#[test]
fn one_key_keeps_a_column_and_the_others_remain_as_branches() {
    let mut chat = streaming();
    chat.end_columns(StopReason::End).write("2").shows("beta").lacks("alpha").shows("‹ 2/3 ›");
    chat.press("Shift+→").shows("gamma").send("two");
    assert_eq!(chat.prompts(), ["one|gamma|two"]);
}

#[test]
fn each_column_is_among_the_dashboards_answers() {
    let mut chat = streaming();
    for column in 0..3 {
        chat.engine(protocol::Event::Column(column, Box::new(protocol::Event::Loaded(crate::app::testing::model()))));
    }
    let answers = &chat.end_columns(StopReason::End).meters.history.answers;
    assert!(answers.iter().map(|answer| &answer.specialist).eq(["", "sql", "shell"]));
}

#[test]
fn a_comparison_waits_in_the_queue_with_its_own_message() {
    let mut chat = Chat::stocked();
    chat.send("one").send("two").send("/compare base sql -- three").shows("queued  /compare base sql -- three");
    chat.reply("a").reply("b");
    assert_eq!(chat.prompts(), ["one", "one|a|two"]);
    chat.find_columns().column_token(0, "c").column_token(1, "d").shows("you  three").shows("2 sql");
}

#[test]
fn a_column_that_is_kept_early_goes_on_in_the_transcript() {
    let mut chat = streaming();
    chat.write("3").column_token(2, " delta").column_token(0, " omega").shows("gamma delta").lacks("omega");
    chat.end_columns(StopReason::End).send("/compare").shows("alpha omega");
}

#[test]
fn without_a_message_the_last_one_is_answered_again() {
    let mut chat = Chat::stocked();
    chat.send("one").reply("first").compare("base sql").column_token(0, "a").column_token(1, "b");
    chat.end_columns(StopReason::End).press("Enter").shows("‹ 2/3 ›");
}

#[test]
fn esc_stops_all_and_keeps_what_they_have() {
    let mut chat = streaming();
    assert_eq!(chat.press("Esc").commands(), ["cancel"]);
    chat.end_columns(StopReason::Cancelled).shows("cancelled").shows("gamma").press("Esc").shows("‹ 1/3 ›");
}

#[test]
fn a_comparison_that_cannot_start_loses_no_message() {
    let mut chat = Chat::stocked();
    chat.compare("base sql -- one").fail("sql: is damaged.").shows("sql: is damaged.");
    assert_eq!((chat.draft.as_str(), chat.transcript.has_messages()), ("one", false));

    let mut chat = Chat::stocked();
    let typed = vec!["base".into(), "sqll".into()];
    chat.send("/compare base sqll -- one").event(Event::ColumnsFound(typed, Err(Error::new("No such."))));
    assert_eq!(chat.shows("No such.").draft.as_str(), "/compare base sqll -- one");
    Chat::stocked().send("/compare sql").shows("takes 2 to 4 columns");
}

#[test]
fn a_failure_names_its_column_once_and_one_that_all_share_is_said_once() {
    let failing = |causes: [&str; 2]| {
        let mut chat = Chat::stocked();
        chat.compare("base sql -- one");
        for (column, cause) in causes.into_iter().enumerate() {
            chat.engine(protocol::Event::Column(column, Box::new(protocol::Event::Failed(cause.into()))));
        }
        chat.engine(protocol::Event::Compared);
        chat
    };
    failing(["Too long.", "sql: is damaged."]).shows("base: Too long.").shows("sql: is damaged.").lacks("sql: sql");
    let mut chat = failing(["Too long."; 2]);
    chat.shows("Too long.").lacks("base: ").shows("back in the input").press("Enter").token("a", 1).lacks("Too long.");
}

#[test]
fn the_view_of_changes_opens_on_the_token_that_is_farthest_from_the_base() {
    let mut chat = Chat::stocked();
    chat.adapter(&["sql"]).settle().send("one").reply("same other").press("Alt+S");
    let Some(Effect::Engine(Command::Contrast(asked, adapters))) = chat.effects.last() else { panic!() };
    assert_eq!((asked.begun.as_str(), adapters.len()), ("same other", 1));
    let contrast = |text: &str, base: f32, instead| Contrast {
        text: text.into(),
        logprob: 0.9_f32.ln(),
        base_logprob: base.ln(),
        instead,
    };
    let preferred = RunnerUp { text: " thing".into(), logprob: 0.7_f32.ln() };
    chat.engine(protocol::Event::Contrasted(vec![
        contrast("same", 0.9, None),
        contrast(" other", 0.1, Some(preferred)),
    ]));
    chat.shows("40.0% apart on average · the base prefers another for 1 of them")
        .shows("base prefers")
        .shows("thing")
        .press("←")
        .lacks("thing");
    assert!(chat.press("Esc").changes.is_none());

    let mut chat = Chat::stocked();
    chat.send("one").reply("a").press("Alt+S").shows("The base model wrote that answer.");
}

#[test]
fn the_picker_shows_a_specialists_strength_per_layer() {
    let mut chat = Chat::stocked();
    let source = AdapterSource::Path("/home/ada/sconce/adapters/sql".into());
    chat.resize(120, 40).press("Ctrl+P").press("Tab").write("sql").lacks("Strength");
    chat.event(Event::Strength(source, vec![0.5, 0.0, 2.0])).shows("·█  most 2.00 in layer 2");
}
