use crate::app::testing::{Chat, card, gpu, machine, model, placed};
use crate::app::{Effect, Event};
use crate::engine::GPU_FEATURES;
use crate::engine::protocol::Event::Loaded;
use crate::engine::protocol::{Command, Device, ModelInfo, Offer, Placement};
use crate::error::Error;
use crate::library::Found;

fn on_the_cpu() -> ModelInfo {
    let why = "Running on the CPU, because this build has no GPU support.".into();
    ModelInfo { placement: Placement { why, ..model().placement }, ..model() }
}

fn asks(chat: &Chat) -> usize {
    chat.effects.iter().filter(|effect| **effect == Effect::AskForRoom).count()
}

#[test]
fn the_device_is_explained_unless_it_was_named_and_holds_the_whole_model() {
    let named = Device::Cuda(None);
    let cases = [
        (Device::Auto, placed(32), true),
        (named, placed(32), false),
        (named, placed(20), true),
        (Device::Cpu, on_the_cpu(), false),
    ];
    for (device, model, is_said) in cases {
        let mut chat = Chat::loading();
        chat.app.settings.load.device = device;
        assert_eq!(chat.engine(Loaded(model)).screen().contains("Running on"), is_said, "{}", chat.screen());
    }
}

#[test]
fn the_model_of_an_earlier_start_is_not_explained_again() {
    let quantised = || Loaded(ModelInfo { quantised_from: Some("BF16".into()), ..on_the_cpu() });
    let mut chat = Chat::starting();
    chat.app.settings.familiar = vec![std::path::absolute("a").unwrap()];
    chat.event(Event::Found(Ok(Found::Local("a".into())))).engine(quantised()).lacks("Quantised");
    assert_eq!(chat.screen().contains("Running on the CPU"), cfg!(any(feature = "cuda", feature = "metal")));
    chat.send("/model b").event(Event::Found(Ok(Found::Local("b".into())))).engine(quantised()).shows("Quantised");
}

#[test]
fn the_same_sentence_about_the_device_is_said_once() {
    let mut chat = Chat::loading();
    chat.engine(Loaded(on_the_cpu())).send("/model b").event(Event::Found(Ok(Found::Local("b".into()))));
    assert_eq!(chat.engine(Loaded(on_the_cpu())).screen().matches("Running on the CPU").count(), 1);
}

#[test]
#[cfg(not(target_os = "macos"))]
fn a_build_without_gpu_support_says_once_how_to_get_it_even_if_the_driver_is_late() {
    let mut chat = Chat::loading();
    chat.engine(Loaded(on_the_cpu())).sample(machine(0)).lacks("--features").sample(machine(1)).sample(machine(1));
    assert_eq!(chat.screen().matches("--features cuda").count(), usize::from(GPU_FEATURES.is_empty()));
}

#[test]
fn the_picker_claims_no_fit_until_the_device_is_known_and_asks_again_after_a_load() {
    let mut chat = Chat::stocked();
    let answer = Event::Room(chat.room.take().unwrap());
    chat.send("/model").press("Down").lacks("fits").lacks("too big").shows("looking for a device");
    assert_eq!(asks(chat.event(answer.clone()).shows(" GiB fits")), 1);
    assert_eq!(asks(chat.press("Space").settle().lacks("too big")), 2);
    // This answer was on its way before the unload.
    assert_eq!(asks(chat.press("Ctrl+X").settle().event(answer.clone()).lacks("too big")), 3);
    assert_eq!(asks(chat.event(answer).shows("too big").press("Esc")), 3);
}

#[test]
fn a_fit_is_that_of_the_part_in_ram_and_halves_stay_on_a_gpu_that_holds_them() {
    let picker = |room_gib: u64| {
        let mut chat = Chat::on_gpu(32);
        chat.room = Some(Ok(Offer::Gpu { gpu: gpu(), room_bytes: room_gib << 30 }));
        chat.send("/model").press("Down");
        chat
    };
    picker(20).shows("too big").shows("all 28 on cuda:0").lacks("quantised to");
    picker(3).shows("all 28 on cuda:0").shows("quantised to Q8_0");
    picker(68).shows("/84 GPU").lacks("too big");
}

#[test]
fn a_device_that_cannot_be_had_is_the_reason_and_no_model_is_called_too_big() {
    let mut chat = Chat::stocked();
    chat.room = Some(Err(Error::new("There is no cuda:3.")));
    chat.send("/model").press("Down").shows("There is no cuda:3.").lacks("too big").lacks("fits");
}

#[test]
fn speeds_of_the_cpu_are_not_shown_for_a_model_on_a_gpu_nor_hidden_for_one_that_stays() {
    Chat::on_gpu(32).event(Event::Bandwidth(Ok(28.0))).send("/model").lacks("61.4 tok/s").shows("not measured yet");
    let mut chat = Chat::stocked();
    chat.room = Some(Ok(Offer::Gpu { gpu: gpu(), room_bytes: 20 << 30 }));
    chat.send("/model").shows("61.4 tok/s").shows("all 32 on the CPU");
}

#[test]
fn timing_is_toggled_at_once_in_an_answer_and_outlasts_the_dashboard() {
    let mut chat = Chat::on_gpu(32);
    chat.send("Hi").token("a", 1).press("F2").shows("not timed (F7").press("F7").shows("slows the GPU");
    assert_eq!(chat.effects.last(), Some(&Effect::Engine(Command::TimeLayers(true))));
    chat.press("F2").send("/time-layers").shows("no longer timed");
    assert_eq!(chat.effects.last(), Some(&Effect::Engine(Command::TimeLayers(false))));
    assert!(!chat.reply("b").effects.iter().any(|effect| matches!(effect, Effect::RecordSpeed { .. })));
}

#[test]
fn averages_are_of_timed_steps_or_of_untimed_ones_and_never_of_both() {
    let mut chat = Chat::on_gpu(32);
    chat.send("Hi").press("F2").decode_untimed(2, 500).shows("2.0 ms a token");
    chat.press("F7").decode(10, 10).shows("10 ms a token").shows("attn 24%");
    chat.press("F7").decode_untimed(3, 10).shows("3.0 ms a token").shows("not timed").lacks("attn");
}

#[test]
fn a_gpus_speed_is_compared_with_its_own_card_and_a_splits_with_nothing() {
    let answering = |gpu_layers| {
        let mut chat = Chat::on_gpu(gpu_layers);
        chat.event(Event::Bandwidth(Ok(28.0))).send("Hi").press("F2").decode_untimed(1, 10);
        chat
    };
    answering(32)
        .sample(machine(1))
        .shows("393 of n/a GB/s")
        .sample_cards(&[card(900, None)])
        .shows("393 of ~1,008 GB/s");
    answering(20).sample_cards(&[card(900, None)]).shows("393 GB/s").lacks("393 of").lacks("speed to spare");
}

#[test]
fn the_export_has_the_device_the_vram_and_no_split_that_was_not_timed() {
    let mut chat = Chat::on_gpu(16);
    chat.send("Hi").decode_untimed(2, 10).sample_cards(&[card(900, None)]).reply("b").send("/export-history");
    let Some(Effect::Export { record, .. }) = chat.effects.pop() else { panic!() };
    let json = serde_json::to_value(record).unwrap();
    let (vram, answer) = (&json["samples"][0]["vram"][0], &json["answers"][0]);
    assert!(vram["uuid"] == json["machine"]["gpu_uuids"][0] && vram["kv_bytes"] == 20 << 20, "{vram}");
    assert!(answer["gpu_layers"] == 16 && answer["token_ms"]["attention"].is_null(), "{answer}");
}
