use std::time::Duration;

use crate::app::Event;
use crate::app::testing::{Chat, Stored, answer, card, choice, gpu, machine, model, pages};
use crate::engine::protocol::Event::{Cache, Loaded, Notice, Pages, Prefilled, Progress, Token};
use crate::engine::protocol::{CacheUsage, ModelInfo, Offer, RunnerUp, Stage, StopReason};
use crate::monitor::{Gpu, Gpus, Sample};

const ANSWER: &str = "A sconce is a light fixed to a wall. The first ones held candles or torches, often with a \
    polished plate behind the flame to throw its light into the room.\n\nThe word comes from the Latin for \
    \"hidden\", after the screen that kept the wind off a lantern.";

fn sample(gpus: Vec<Gpu>) -> Sample {
    let (resident_bytes, total_bytes) = (Some(452 << 20), Some(16 << 30));
    let gpus = if gpus.is_empty() { Gpus::Absent("no NVIDIA driver found".into()) } else { Gpus::Found(gpus) };
    Sample { resident_bytes, total_bytes, cores: vec![0.9, 1.0, 0.3, 0.1], gpus, ..Sample::default() }
}

fn snapshots(name: &str, chat: &mut Chat) {
    chat.sample(sample(Vec::new()));
    for (columns, rows) in [(80, 24), (120, 32)] {
        insta::assert_snapshot!(format!("{name}_{columns}x{rows}"), chat.resize(columns, rows).screen());
    }
}

fn streaming() -> Chat {
    let mut chat = Chat::ready();
    chat.send("What is a sconce?").engine(Prefilled(answer("", StopReason::End).prefill));
    let usage = CacheUsage { active_tokens: 1204, held_tokens: 3000, budget_tokens: 16384, committed_bytes: 47 << 20 };
    for (index, word) in ANSWER.split_inclusive(' ').enumerate() {
        chat.token(word, 40 + index as u64 % 7 * 9);
    }
    chat.engine(Pages(pages())).engine(Cache(usage));
    chat
}

#[test]
fn the_offer_names_the_starter_its_size_and_the_models_folder() {
    snapshots("offer", &mut Chat::offering());
}

#[test]
fn a_download_shows_its_progress_and_speed() {
    let mut chat = Chat::offering();
    let progress = |mib: u64, at| Event::Downloading { done: mib << 20, total: 692 << 20, at };
    let start = chat.now;
    chat.send("Hello").event(progress(0, start)).event(progress(232, start));
    chat.event(progress(240, start + Duration::from_secs(1)));
    snapshots("downloading", &mut chat);
}

#[test]
fn a_load_shows_its_stage() {
    snapshots(
        "loading",
        Chat::loading().engine(Progress { stage: Stage::Quantising, done: 500 << 20, total: 690 << 20 }),
    );
}

#[test]
fn a_ready_model_says_that_it_was_quantised() {
    snapshots("ready", Chat::loading().engine(Loaded(ModelInfo { quantised_from: Some("BF16".into()), ..model() })));
}

#[test]
fn reading_a_long_prompt_shows_its_progress() {
    snapshots("reading", Chat::ready().send(ANSWER).engine(Progress { stage: Stage::Reading, done: 512, total: 2100 }));
}

#[test]
fn an_answer_streams_above_the_queue_and_the_draft() {
    snapshots(
        "streaming",
        streaming().send("Who made the first?").write("And in 日本?").press("Ctrl+J").write("Be brief."),
    );
}

#[test]
fn a_finished_answer_has_its_figures() {
    snapshots("finished", streaming().done(ANSWER, StopReason::End));
}

#[test]
fn an_error_stands_above_the_message_that_came_back() {
    snapshots(
        "error",
        Chat::ready().send("A long story").fail("The prompt has 9,000 tokens, but the context holds 8,192."),
    );
}

#[test]
fn columns_stand_below_their_question() {
    let mut chat = Chat::stocked();
    chat.compare("base sql shell -- What is a sconce?").column_token(0, ANSWER).column_token(1, "SELECT * FROM lamps;");
    snapshots("comparison", &mut chat);
}

#[test]
fn an_override_lists_who_else_could_answer() {
    snapshots("overriding", Chat::routing().send("Count the lamps").route(&["sql"]).reply("SELECT 1;").press("Alt+A"));
}

#[test]
fn the_help_lists_the_keys() {
    snapshots("help", Chat::ready().press("F1"));
}

#[test]
fn a_slash_lists_the_commands() {
    snapshots("commands", Chat::ready().write("/"));
}

#[test]
fn the_picker_shows_a_specialist_with_its_scale_and_details() {
    snapshots("picker", Chat::stocked().press("Ctrl+P").write("[[ ").settle());
}

#[test]
fn the_picker_dims_what_does_not_fit_the_model_that_loads() {
    let mut chat = Chat::stocked();
    chat.send("/model").press("Down").press("Space");
    snapshots("picker_loading", chat.engine(Progress { stage: Stage::Loading, done: 500 << 20, total: 1700 << 20 }));
}

#[test]
fn the_picker_shows_each_models_split_before_it_is_loaded() {
    let mut chat = Chat::on_gpu(32);
    chat.room = Some(Ok(Offer::Gpu { gpu: gpu(), room_bytes: 2 << 30 }));
    snapshots("picker_split", chat.send("/model").press("Down"));
    chat.press("Up").shows("all 32 on cuda:0 (RTX 4090)").shows("392 MiB in VRAM");
}

#[test]
fn a_narrow_picker_has_one_column() {
    let mut chat = Chat::stocked();
    insta::assert_snapshot!("picker_narrow", chat.press("Ctrl+P").resize(44, 18).lacks("Wide").screen());
    chat.press("Tab").shows("Wide").lacks("sql");
}

#[test]
fn the_picker_is_drawn_at_any_size_and_shows_its_highlight_where_there_is_room() {
    let mut chat = Chat::stocked();
    chat.press("Ctrl+P");
    for (columns, rows) in
        (1..30).chain([67, 72, 113, 114]).flat_map(|columns| (1..34).map(move |rows| (columns, rows)))
    {
        let screen = chat.resize(columns, rows).screen();
        assert!(columns < 8 || rows < 2 || screen.contains("▌○ sql"), "{screen}");
    }
}

#[test]
fn a_specialist_in_an_empty_chat_offers_its_example() {
    snapshots("example", Chat::stocked().adapter(&["sql"]).settle());
}

#[test]
fn answers_name_their_specialists_and_a_switch_waits() {
    let mut chat = Chat::stocked();
    chat.send("Count the orders.").reply("There is no way to know.").adapter(&["sql", "shell"]).settle();
    snapshots("switching", chat.send("In SQL.").token("SELECT", 20).adapter(&["sql"]).write("/adapter s"));
    chat.press("Ctrl+U").shows("next    sql 1.0").resize(44, 20).shows("…   + sql 1.0 + shell 1.0");
}

#[test]
fn the_rail_folds_under_100_columns_and_keeps_its_headings_when_short() {
    let mut chat = streaming();
    chat.resize(99, 30).lacks("KV cache").shows("KV 1,204 / 8,192");
    chat.resize(100, 14).shows("KV cache").shows("VRAM").shows("CPU");
}

#[test]
fn a_gpu_shows_the_values_that_it_reports() {
    let gpus = vec![
        Gpu { vram_used_bytes: Some(6 << 30), vram_total_bytes: Some(24 << 30), ..Gpu::default() },
        Gpu { busy: Some(0.4), ..Gpu::default() },
    ];
    let mut chat = Chat::ready();
    chat.shows("VRAM n/a").sample(sample(gpus[..1].to_vec())).shows("VRAM 6.0 GiB / 24.0 GiB");
    insta::assert_snapshot!("two_gpus", chat.resize(100, 32).sample(sample(gpus)).screen());
}

#[test]
fn a_split_model_shows_its_parts_under_the_card_with_its_uuid_and_the_rest_under_ram() {
    let mut chat = Chat::on_gpu(24);
    chat.sample_cards(&[machine(1).gpus.found()[0].clone(), card(2000, Some(800))]);
    for (columns, rows) in [(80, 24), (120, 32)] {
        insta::assert_snapshot!(format!("split_{columns}x{rows}"), chat.resize(columns, rows).screen());
    }
}

#[test]
fn a_narrow_header_keeps_the_split_before_the_format() {
    let screen = Chat::on_gpu(24).resize(48, 24).screen();
    assert_eq!(screen.lines().next().map(str::trim), Some("SmolLM2-360M-Instruct   cuda:0 24/32 + cpu"));
}

#[test]
fn a_gpu_that_nvml_does_not_know_still_has_its_parts_in_the_rail() {
    Chat::on_gpu(32)
        .sample(machine(0))
        .shows("VRAM 432 MiB")
        .resize(120, 32)
        .shows("VRAM cuda:0")
        .shows("weights 368M  kv 40M");
}

#[test]
fn control_characters_from_any_source_are_shown() {
    let mut chat = Chat::loading();
    chat.engine(Loaded(ModelInfo { name: "name\x1b[2J".into(), ..model() })).engine(Notice("notice\x07".into()));
    chat.send("user\x1b]0;")
        .token("answer\u{9b}\u{202e}\x08", 1)
        .send("queued\x00")
        .event(Event::Paste("draft\x7f".into()));
    for text in ["name␛[2J", "notice␇", "user␛]0;", "answer��␈", "queued␀", "draft␡"] {
        chat.shows(text);
    }
}

#[test]
fn control_characters_in_a_specialists_name_or_card_are_shown() {
    let (mut chat, mut odd) = (Chat::stocked(), choice("a\x1b[2J", "a\x1b[2J"));
    (odd.specialist.description, odd.specialist.examples) = (Some("b\x07\nc".into()), vec!["d\x00".into()]);
    chat.adapter(&["a\x1b[2J"]).settle().scan(&[], vec![odd]).shows("+ a␛[2J 1.0").shows("b␇").shows("d␀");
    chat.press("Ctrl+P").shows("● a␛[2J").shows("b␇↵c").shows("d␀");
}

const RICH: &str = "<think>\nThey want a list and some code.\n</think>\n\n## Sorting\n\nUse `sorted`, which is **stable**:\n\n\
    ```python\nnames = sorted(names, key=len)\n```\n\n| call | copies |\n| --- | --- |\n| sorted | yes |\n| sort | no |\n";

fn rich() -> Chat {
    let mut chat = Chat::ready();
    chat.send("How do I sort?").reply("By hand.").press("Ctrl+R");
    for (index, text) in RICH.split_inclusive(' ').enumerate() {
        let runners_up =
            [(" a", -1.5), ("\n", -3.0)].map(|(text, logprob)| RunnerUp { text: text.into(), logprob }).into();
        chat.engine(Token { id: None, text: text.into(), logprob: Some(-0.4 * (index % 6) as f32), runners_up });
    }
    chat.done(RICH, StopReason::End);
    chat
}

#[test]
fn a_selected_answer_has_its_markdown_its_folded_reasoning_and_its_branches() {
    snapshots("selected", rich().press("Shift+↑"));
}

#[test]
fn a_token_is_shown_among_its_runners_up() {
    snapshots("odds", rich().press("F8").press("Tab").press("Tab").press("Tab"));
}

#[test]
fn the_settings_name_their_sources() {
    snapshots("settings", rich().send("/preset precise").send("/system Be brief.").press("F9").press("↓").press("↓"));
}

#[test]
fn the_list_of_chats_shows_where_the_words_were_found() {
    let mut chat = Stored::new();
    for (question, answer) in
        [("What is a sconce?", ANSWER), ("Name a lamp", "A lantern, or a torch."), ("Hello", "Hi.")]
    {
        chat.send(question).reply(answer).press("Ctrl+N");
        chat.sync();
    }
    chat.press("Ctrl+O").write("lant");
    snapshots("chats", chat.sync());
}
