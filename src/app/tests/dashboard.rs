use std::time::Duration;

use crate::app::dashboard::Panel;
use crate::app::testing::{Chat, SMOL, WIDE, answer, machine, models, pages};
use crate::app::{Effect, Event};
use crate::engine::protocol::Event::{Cache, Cleared, Done, Pages, Prefilled, ReadAhead};
use crate::engine::protocol::{Answer, CacheUsage, Command, PageMap, Prefill, Scratch, StopReason};
use crate::error::Error;
use crate::library::Found;
use crate::monitor::Sample;

fn count(chat: &Chat, is_wanted: impl Fn(&Effect) -> bool) -> usize {
    chat.effects.iter().filter(|effect| is_wanted(effect)).count()
}

fn measurements(chat: &Chat) -> usize {
    count(chat, |effect| matches!(effect, Effect::MeasureBandwidth { .. }))
}

#[test]
fn a_message_is_written_sent_and_answered_without_leaving() {
    let mut chat = Chat::ready();
    chat.press("F2").write("pause zoom 1+").press("Enter").token("one\ntwo\nthree", 20).shows("two\n three");
    assert_eq!(chat.prompts(), ["pause zoom 1+"]);
    chat.done("", StopReason::End).shows("Answers").shows("96%").shows("three");
}

#[test]
fn esc_zooms_out_and_then_closes_and_leaves_the_answer_running() {
    let mut chat = Chat::measured(0);
    chat.send("/dashboard").press("Tab").press("Tab").lacks("Speed").press("Shift+Tab");
    assert_eq!(chat.dashboard.zoom, Some(Panel::Speed));
    chat.press("Esc").shows("Why").press("Esc").lacks("Why");
    assert!(!chat.stopping && chat.effects.ends_with(&[true, false].map(Effect::WatchMachine)));
    assert!(chat.press("F2").press("Ctrl+C").stopping);
}

#[test]
fn tab_and_esc_still_serve_a_command() {
    let mut chat = Chat::ready();
    assert_eq!(chat.press("F2").write("/cle").press("Tab").draft.as_str(), "/clear-cache");
    assert!(chat.press("Esc").draft.is_empty() && chat.dashboard.is_open && chat.dashboard.zoom.is_none());
}

#[test]
fn the_picker_and_the_help_open_over_it() {
    let mut chat = Chat::stocked();
    chat.press("F2").press("Ctrl+P").shows("Type to filter").shows("Why").press("Esc").shows("Why");
    chat.press("F1").shows("change the time span").press("Esc").shows("Why").press("Ctrl+P").press("F2").shows("Why");
}

#[test]
fn a_pause_freezes_the_view_while_recording_goes_on() {
    let mut chat = Chat::measured(0);
    let panels = |chat: &Chat| chat.screen().split("month").next().unwrap().to_owned();
    let frozen = panels(chat.press("F2").press("F3").shows("paused"));
    chat.decode(900, 5).sample(Sample { resident_bytes: Some(3 << 30), ..machine(0) });
    assert_eq!(panels(&chat), frozen);
    chat.press("F3").lacks("paused").shows("3.0 GiB");
}

#[test]
fn the_time_span_goes_round() {
    let mut chat = Chat::measured(0);
    chat.press("F2").shows(" 60s ");
    for oldest in [" 5m ", " 15m ", " 60m ", " 20s ", " 60s "] {
        chat.press("F4").shows(&format!("┼{oldest}"));
    }
}

#[test]
fn a_prefill_of_a_token_or_two_is_no_speed() {
    let (mut chat, done) = (Chat::ready(), answer("", StopReason::End));
    let prefill = Prefill { cached_tokens: 219, ..done.prefill };
    chat.resize(120, 36).send("Hi").engine(Prefilled(prefill)).token("a", 9).engine(Done(Answer { prefill, ..done }));
    chat.lacks("402").press("F2").lacks("402");
    chat.engine(ReadAhead { tokens: 32, time: Duration::from_millis(100) }).sample(machine(0)).shows("320");
}

#[test]
fn a_cleared_cache_stays_empty_until_the_user_types() {
    let mut chat = Chat::measured(0);
    let clears = |chat: &Chat| count(chat, |effect| *effect == Effect::Engine(Command::ClearCache));
    assert_eq!(clears(chat.press("F2").press("F6").shows("after this answer")), 0);
    let read = chat.read_ahead.len();
    assert_eq!(clears(chat.done("", StopReason::End)), 1);
    chat.engine(Cleared { freed_bytes: Some(47 << 20), freed_vram_bytes: None })
        .sample(machine(0))
        .shows("Memory freed: 47 MiB")
        .press("F4");
    assert_eq!(chat.read_ahead.len(), read);
    assert_eq!(chat.write("a").read_ahead.len(), read + 1);
    Chat::offering().send("/clear-cache").shows("no KV cache to clear");
}

#[test]
fn the_bandwidth_is_measured_once_when_wanted_and_idle() {
    let mut chat = Chat::ready();
    let wait = |chat: &mut Chat, own_cpu| {
        let sample = Sample { own_cpu: Some(own_cpu), ..machine(0) };
        measurements(chat.sample(sample.clone()).sample(sample))
    };
    assert_eq!(wait(&mut chat, 0.0), 0);
    assert_eq!(wait(chat.press("F2"), 2.0), 0);
    assert_eq!(wait(chat.send("Hi"), 0.0), 0);
    assert_eq!(wait(chat.reply("Hello"), 0.0), 1);
    assert_eq!(wait(chat.event(Event::Bandwidth(Err(Error::Cancelled))), 0.0), 2);
    assert_eq!(wait(chat.event(Event::Bandwidth(Ok(21.5))).shows("of 21.5 GB/s"), 0.0), 2);
}

#[test]
fn a_problem_is_one_sentence_on_the_dashboard_and_in_the_rail() {
    let mut chat = Chat::ready();
    chat.resize(120, 36).engine(Cache(CacheUsage { active_tokens: 7800, ..CacheUsage::default() }));
    chat.shows("The context is nearly full").press("F2").shows("at 7,800 of 8,192 tokens. Older turns");
    chat.engine(Cache(CacheUsage { active_tokens: 8192, ..CacheUsage::default() })).shows("is full, at 8,192 of");
    chat.sample(Sample { swapping: true, ..machine(0) }).shows("is swapping").lacks("is full");
}

#[test]
fn the_history_is_bounded_and_its_table_scrolls() {
    let mut chat = Chat::ready();
    for _ in 0..7300 {
        chat.now += Duration::from_secs(1);
        chat.sample(Sample::default());
    }
    for _ in 0..510 {
        chat.done("", StopReason::End);
    }
    assert_eq!((chat.meters.history.moments.len(), chat.meters.history.answers.len()), (7200, 500));
    chat.press("F2").press("Shift+Tab").shows("│ 510 ").press("Ctrl+End").shows(" 11 ").lacks("earlier");
    chat.event(Event::Wheel(-3)).shows("1 earlier");
}

#[test]
fn an_export_says_where_it_went_even_while_an_answer_streams() {
    let mut chat = Chat::measured(0);
    chat.send("/export-history 'my runs.csv'");
    assert!(matches!(chat.effects.last(), Some(Effect::Export { to, .. }) if to == "my runs.csv"));
    chat.press("F2").event(Event::Exported(Ok("/tmp/my runs.csv".into()))).shows("as /tmp/my runs.csv");
}

#[test]
fn the_picker_estimates_the_fit_at_the_chosen_context_and_the_speed() {
    let mut chat = Chat::stocked();
    chat.resize(120, 36).sample(machine(0)).send("/model").press("Down").shows("GiB fits").shows("not measured yet");
    chat.event(Event::Bandwidth(Ok(0.01))).shows("from the memory's bandwidth").shows("61.4 tok/s");
    chat.app.settings.load.context = Some(1 << 30);
    chat.lacks("GiB fits").shows("Lower --context");
}

#[test]
fn an_hour_has_its_ticks_at_round_times() {
    Chat::measured(0).resize(120, 36).press("F2").press("F4").press("F4").press("F4").shows(" 45m ").lacks(" 48m ");
}

#[test]
fn the_scratch_follows_a_running_answer_and_never_goes_back() {
    let map =
        |passes| Pages(PageMap { scratch: Some(Scratch { bytes: 9 << 20, passes, ..Scratch::default() }), ..pages() });
    let mut chat = Chat::measured(0);
    chat.press("F2").engine(map(1300)).shows("reused 1,300×").shows("scratch 9M");
    chat.engine(map(1000)).shows("reused 1,204×").shows("scratch 5M");
}

#[test]
fn the_speeds_outlast_a_refused_message_and_a_switch_there_and_back() {
    let mut chat = Chat::measured(0);
    chat.done("", StopReason::End).press("F2").send("Too long").fail("It does not fit.").press("Ctrl+C");
    let has_speeds = |chat: &mut Chat| {
        chat.shows("▲ 61.4 tok/s  ▼ last 402 tok/s").shows("first token 21 ms").shows("19 ms a token");
    };
    has_speeds(&mut chat);
    let switch = |chat: &mut Chat, path: &str| {
        chat.send("/model other").event(Event::Found(Ok(Found::Local(path.into())))).settle();
    };
    switch(&mut chat, WIDE);
    chat.shows("first token n/a").lacks("ms a token");
    switch(&mut chat, SMOL);
    has_speeds(&mut chat);
}

#[test]
fn a_model_loaded_by_another_of_its_paths_has_one_row_that_is_in_use() {
    let (mut chat, mut models) = (Chat::stocked(), models());
    (models[1].path, models[1].aliases) = ("models/link.gguf".into(), vec![SMOL.into()]);
    let rows = chat.picker_rows();
    chat.event(Event::ModelsScanned { models, available_bytes: None }).press("Ctrl+P").shows("in use");
    assert_eq!(chat.picker_rows(), rows);
}
