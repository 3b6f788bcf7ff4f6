use crate::app::testing::{Chat, machine};
use crate::app::{Effect, Event};
use crate::error::Error;
use crate::library::{Offering, Variant};

fn offered<'a>(chat: &'a mut Chat, typed: &str) -> &'a mut Chat {
    assert_eq!(chat.effects.last(), Some(&Effect::AskForOffering(typed.into())));
    let variant = |(name, gib): (&str, u64)| Variant {
        name: name.into(),
        spec: format!("ada/big:{name}"),
        bytes: gib << 30,
        ram_bytes: (gib + 1) << 30,
        is_downloaded: false,
        obstacle: (name == "IQ1_S").then(|| "IQ1_S is not supported.".into()),
    };
    let variants = [("IQ1_S", 2), ("Q4_K_M", 7), ("Q8_0", 14)].map(variant).into_iter();
    let variants = variants
        .filter(|one| typed.split_once(':').is_none_or(|(_, name)| one.name.eq_ignore_ascii_case(name)))
        .collect();
    chat.event(Event::Offered(typed.into(), Ok(Offering { repo: "ada/big".into(), is_specialist: false, variants })))
}

fn pull(spec: &str) -> Effect {
    Effect::Pull { spec: spec.into(), is_specialist: false }
}

#[test]
fn a_repository_typed_in_the_picker_lists_its_quantisations_and_the_best_that_fits_is_first_in_line() {
    let mut chat = Chat::stocked();
    offered(chat.press("Ctrl+P").write("ada/big").shows("↓ ada/big").press("Enter"), "ada/big");
    insta::assert_snapshot!("getting", chat.screen());
    chat.press("↑").press("Enter").shows("IQ1_S is not supported.").press("↓").press("Enter");
    assert_eq!(chat.effects.last(), Some(&pull("ada/big:Q4_K_M")));
}

#[test]
fn the_chat_goes_on_during_a_download_and_esc_leaves_it_running() {
    let mut chat = Chat::stocked();
    offered(chat.send("/pull ada/big:q8_0"), "ada/big:q8_0").press("Enter");
    let at = chat.now;
    chat.event(Event::Pulling { done: 7 << 30, total: 14 << 30, at })
        .send("one")
        .token("answer", 1)
        .shows("50%")
        .shows("answer");
    assert!(!chat.press("Esc").effects.contains(&Effect::CancelPull));
    assert!(chat.unfinished_downloads().eq(["ada/big:Q8_0"]));
    chat.event(Event::Pulled(Ok("big.gguf".into()))).shows("Downloaded ada/big:Q8_0").lacks("50%");
    assert_eq!(chat.commands(), ["generate", "cancel"]);
}

#[test]
fn downloads_wait_for_each_other_and_are_stopped_from_the_panel() {
    let mut chat = Chat::stocked();
    for spec in ["ada/big:Q8_0", "ada/big:Q4_K_M"] {
        offered(chat.send(&format!("/pull {spec}")), spec).press("Enter");
    }
    assert_eq!(
        chat.send("/pull").shows("waiting").shows("Enter stop it").press("Enter").effects.last(),
        Some(&Effect::CancelPull)
    );
    assert_eq!(
        chat.event(Event::Pulled(Err(Error::Cancelled))).shows("resumes it").effects.last(),
        Some(&pull("ada/big:Q4_K_M"))
    );
}

#[test]
fn a_gated_repository_is_explained_and_can_be_asked_for_again() {
    let mut chat = Chat::stocked();
    chat.send("/pull ada/big")
        .event(Event::Offered("ada/big".into(), Err(Error::new("It is gated."))))
        .shows("It is gated.");
    chat.effects.clear();
    offered(chat.press("Enter"), "ada/big").shows("Q8_0");
}

#[test]
fn the_first_run_suggests_models_that_fit_and_loads_the_one_that_is_downloaded() {
    let mut chat = Chat::offering();
    let first = chat.sample(machine(0)).suggestions()[0];
    chat.resize(100, 32).shows(first.name).send("/pull").press("Enter");
    offered(&mut chat, first.repository())
        .press("Enter")
        .event(Event::Pulled(Ok("big.gguf".into())))
        .shows("Loading big");
}
