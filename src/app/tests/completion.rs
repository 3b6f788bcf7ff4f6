use crate::app::Effect;
use crate::app::testing::Chat;

fn completed(draft: &str) -> String {
    let mut chat = Chat::stocked();
    chat.scan(&["sql", "shell", "my poet"], Vec::new()).write(draft).press("Tab").draft.as_str().into()
}

#[test]
fn tab_completes_a_command_and_then_its_name() {
    assert_eq!(
        ["/M", "/q", "/model wide", "/unload "].map(completed),
        ["/model ", "/quit", "/model Wide-1.7B", "/unload SmolLM2-360M-Instruct"]
    );
}

#[test]
fn only_the_last_specialist_is_completed_and_one_with_a_space_is_quoted() {
    assert_eq!(
        ["/adapter sql:0.5 sh", "/adapter poe", "/adapter no"].map(completed),
        ["/adapter sql:0.5 shell", "/adapter \"my poet\"", "/adapter none"]
    );
}

#[test]
fn tab_after_a_whole_name_adds_nothing_but_in_a_message_is_a_tab() {
    assert_eq!(["/adapter sql", "a"].map(completed), ["/adapter sql", "a\t"]);
}

#[test]
fn enter_runs_what_was_typed_unless_the_arrows_have_chosen() {
    let mut chat = Chat::stocked();
    assert_eq!(chat.write("/model w").press("Enter").effects.last(), Some(&Effect::Find("w".into())));
    let mut chat = Chat::stocked();
    chat.write("/model ").shows("369 MiB · Q8_0 · models folder · loaded").lacks("half").press("Up").press("Enter");
    assert_eq!(chat.effects.last(), Some(&Effect::Find("Vast-70B".into())));
}
