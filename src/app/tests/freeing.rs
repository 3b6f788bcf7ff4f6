use crate::app::testing::{Chat, card, machine};
use crate::app::{Effect, Event};
use crate::engine::protocol::Event::{Cleared, Resident, Unloaded};
use crate::engine::protocol::{self, Command};
use crate::monitor::{Gpu, Gpus};

/// NVML's first card is another, whose figures stay as they are.
fn read(chat: &mut Chat, card: Gpu) -> &mut Chat {
    assert_eq!(chat.effects.last(), Some(&Effect::ReadGpus));
    chat.event(Event::GpusRead(Gpus::Found(vec![machine(1).gpus.found()[0].clone(), card])))
}

fn unloaded(chat: &mut Chat) -> &mut Chat {
    let unloaded =
        protocol::Unloaded { name: "smol".into(), freed_bytes: Some(9 << 20), freed_vram_bytes: Some(430 << 20) };
    chat.engine(Resident(Vec::new())).engine(Unloaded(unloaded)).resize(200, 40)
}

#[test]
fn an_unload_gives_the_fall_that_nvml_saw_on_that_card() {
    let cases = [
        (card(2000, Some(900)), card(2100, Some(452)), "VRAM freed: 448 MiB, as NVML measured it for this process."),
        (card(2000, None), card(1560, None), "VRAM freed: 440 MiB, as NVML measured it for the whole card."),
        (card(2000, Some(0)), card(1560, Some(0)), "440 MiB, as NVML measured it for the whole card."),
        (
            card(2000, None),
            card(1990, None),
            "only 10 MiB of the 432 MiB that was held. By the driver's count, 430 MiB",
        ),
        (card(2000, None), Gpu::default(), "VRAM freed: 430 MiB by the driver's count, which NVML cannot confirm."),
    ];
    for (before, after, words) in cases {
        let mut chat = Chat::on_gpu(32);
        assert!(chat.send("/unload").commands().is_empty());
        read(unloaded(read(&mut chat, before)).lacks("Unloaded"), after).shows("Memory freed: 9 MiB.").shows(words);
        assert_eq!(chat.commands(), ["unload smol"], "and it is not taken for lost");
    }
}

#[test]
fn without_nvml_the_unload_goes_ahead_and_gives_the_drivers_count() {
    let mut chat = Chat::on_gpu(32);
    unloaded(chat.send("/unload").event(Event::GpusRead(Gpus::Unknown))).shows("430 MiB by the driver's count");
}

#[test]
fn nothing_runs_between_clearing_the_cache_and_the_second_reading() {
    let mut chat = Chat::on_gpu(16);
    read(chat.send("/clear-cache").send("Hi"), card(2000, Some(900)));
    assert_eq!(chat.effects.last(), Some(&Effect::Engine(Command::ClearCache)));
    chat.engine(Cleared { freed_bytes: Some(20 << 20), freed_vram_bytes: None });
    read(&mut chat, card(1980, Some(880))).shows("VRAM freed: 20 MiB, as NVML measured");
    assert_eq!(chat.commands(), ["generate"]);
}
