use crate::app::testing::{Chat, WIDE, placed};
use crate::app::{Effect, Event};
use crate::engine::protocol::Event::{Cancelled, Moved, Notice, Progress, Resident};
use crate::engine::protocol::{ModelInfo, Stage};
use crate::library::Found;

fn load_wide(chat: &mut Chat) -> &mut Chat {
    chat.send("/model wide").event(Event::Found(Ok(Found::Local(WIDE.into()))))
}

fn lose(chat: &mut Chat) -> &mut Chat {
    chat.engine(Resident(Vec::new()))
}

#[test]
fn a_move_in_an_answer_changes_the_header_and_leaves_the_answer_and_the_specialists() {
    let mut chat = Chat::on_gpu(32);
    chat.adapter(&["shell"]).settle().send("one").token("Before ", 1).engine(Notice("VRAM ran out.".into()));
    chat.engine(Progress { stage: Stage::Loading, done: 1 << 20, total: 4 << 20 })
        .shows("Moving the model")
        .shows("4 MiB");
    chat.engine(Moved(ModelInfo { context: 4096, ..placed(20) }))
        .shows("+ shell 1.0   cuda:0 20/32 + cpu")
        .shows("now runs on cuda:0 20/32 + cpu")
        .shows("/ 4,096");
    chat.engine(Progress { stage: Stage::Reading, done: 1, total: 4 }).shows("1 / 4 tokens");
    chat.token("and after.", 1).lacks("Reading").reply("").shows("VRAM ran out.").shows("Before and after.");
    assert_eq!(chat.commands(), ["adapt shell:1", "generate"]);
}

#[test]
fn the_speed_of_an_answer_that_moved_is_not_remembered_but_the_next_ones_is() {
    let mut chat = Chat::on_gpu(32);
    chat.send("one").engine(Moved(placed(20))).reply("a").send("two").reply("b");
    let layers = |effect: &Effect| {
        if let Effect::RecordSpeed { placement, .. } = effect { Some(placement.gpu_layers) } else { None }
    };
    assert_eq!(chat.effects.iter().filter_map(layers).collect::<Vec<_>>(), [20]);
}

#[test]
fn a_model_that_a_failed_or_cancelled_load_pushed_out_comes_back_with_all_as_it_was() {
    for is_cancelled in [false, true] {
        let mut chat = Chat::on_gpu(32);
        lose(load_wide(chat.adapter(&["shell"]).settle().send("one").reply("a")).write("two"));
        if is_cancelled {
            chat.press("Esc").engine(Cancelled)
        } else {
            chat.fail("No room.")
        };
        chat.shows("Loading it again").settle().shows("+ shell 1.0").press("Enter");
        assert!(chat.commands().ends_with(&["load smol", "adapt shell:1", "generate"].map(String::from)));
        assert_eq!(chat.prompts()[1], "one|a|two");
    }
}

#[test]
fn a_model_that_gave_way_to_one_that_loaded_stays_away() {
    let mut chat = Chat::on_gpu(32);
    assert_eq!(lose(load_wide(&mut chat)).settle().commands(), ["load Wide-1.7B"]);
}

#[test]
fn after_a_failed_move_the_message_waits_in_the_input_and_a_failed_reload_is_not_repeated() {
    let mut chat = Chat::on_gpu(32);
    lose(chat.send("one").token("a", 1)).fail("Out of VRAM.").fail("Still no room.").shows("Enter load");
    assert_eq!((chat.commands(), chat.draft.as_str()), (vec!["generate".into(), "load smol".into()], "one"));
    assert_eq!(chat.press("Enter").settle().prompts(), ["one", "one"]);
}

#[test]
fn a_model_that_is_lost_again_unasked_waits_for_enter() {
    let mut chat = Chat::on_gpu(32);
    lose(lose(&mut chat).settle()).shows("lost its VRAM again").shows("Enter load");
    assert_eq!(chat.commands(), ["load smol"]);
}
