use crate::app::testing::{Chat, EXAMPLE, SMOL, models};
use crate::app::{Effect, Event};
use crate::engine::protocol::Event::{Cancelled, Progress};
use crate::engine::protocol::Stage;
use crate::library::STARTER;

#[test]
fn three_keys_have_a_specialist_answer_its_example() {
    let mut chat = Chat::stocked();
    chat.shows("Ctrl+P to try a specialist: sql, shell").press("Ctrl+P").press("Enter").settle();
    chat.shows("+ sql 1.0").shows(EXAMPLE).shows("Enter send the example").press("Enter");
    assert_eq!(chat.commands(), ["adapt sql:1", "generate"]);
    assert_eq!(chat.prompts(), [format!("One query.|{EXAMPLE}")]);
    assert_eq!(chat.reply("SELECT").press("Enter").prompts().len(), 1, "only an empty chat has an example");
}

#[test]
fn the_same_keys_work_while_the_first_model_loads() {
    let mut chat = Chat::loading();
    chat.stock().press("Ctrl+P").press("Enter").press("Enter").shows("next    sql 1.0").shows("queued  Total").settle();
    assert_eq!(chat.commands(), ["adapt sql:1", "generate"]);
}

#[test]
fn tab_puts_the_example_in_the_input() {
    let mut chat = Chat::stocked();
    assert_eq!(chat.adapter(&["sql"]).settle().press("Tab").draft.as_str(), EXAMPLE);
}

#[test]
fn the_filter_leads_to_the_column_with_the_best_match_and_spares_the_draft() {
    let mut chat = Chat::stocked();
    chat.write("draft").press("Ctrl+P").write("shl").press("Enter").settle();
    chat.press("Ctrl+P").write("vast 70").lacks("Wide").press("Enter");
    assert_eq!(chat.commands(), ["adapt shell:1", "load Vast-70B"]);
    assert_eq!(chat.draft.as_str(), "draft");
}

#[test]
fn a_filter_that_matches_nothing_picks_nothing_and_can_be_edited() {
    let mut chat = Chat::stocked();
    chat.press("Ctrl+P").event(Event::Paste("zz\nz".into())).shows("Nothing matches").press("Enter").press("Ctrl+U");
    assert!(chat.shows("Wide").commands().is_empty());
}

#[test]
fn going_to_a_column_that_the_filter_has_emptied_clears_the_filter() {
    Chat::stocked().press("Ctrl+P").write("shell").lacks("Wide").press("Tab").shows("Wide").shows("Ctrl+X unload");
}

#[test]
fn space_stacks_and_unstacks_enter_leaves_one_and_ctrl_b_none() {
    let mut chat = Chat::stocked();
    chat.press("Ctrl+P").press("Space").settle().press("Down").press("Space").settle().shows("+ sql 1.0 + shell 1.0");
    chat.press("Space").settle().press("Space").settle().press("Enter").settle().lacks("Type to filter");
    chat.press("Ctrl+P").press("Ctrl+B").settle().lacks("+ shell");
    let both = "adapt sql:1 shell:1";
    assert_eq!(chat.commands(), ["adapt sql:1", both, "adapt sql:1", both, "adapt shell:1", "adapt"]);
}

#[test]
fn a_scale_waits_for_its_specialist_to_be_on_and_then_applies_at_once() {
    let mut chat = Chat::stocked();
    assert!(chat.press("Ctrl+P").write("[[[").shows("]  0.7").commands().is_empty());
    chat.press("Space").press("]").press("Shift+→").settle().shows("+ sql 0.9");
    chat.write(&"[".repeat(12)).settle();
    assert_eq!(chat.commands(), ["adapt sql:0.7", "adapt sql:0.9", "adapt sql:0.8", "adapt sql:0"]);
}

#[test]
fn a_specialist_is_measured_against_the_highlighted_model_and_refused_by_one_it_does_not_fit() {
    let mut chat = Chat::stocked();
    chat.send("/model").lacks("✗ sql").press("Down").shows("Specialists for Wide-1.7B").shows("✗ sql");
    chat.press("Space")
        .settle()
        .press("Tab")
        .press("Down")
        .press("Down")
        .press("Enter")
        .shows("sql: ")
        .shows("Type to filter");
    assert_eq!(chat.commands(), ["load Wide-1.7B"]);
}

#[test]
fn a_broken_model_gives_its_reason_and_the_current_one_needs_no_load() {
    let mut chat = Chat::stocked();
    chat.press("Ctrl+P").write("half").press("Enter").shows("Download it again.").press("Ctrl+U").press("Enter");
    assert!(chat.picker.is_none() && chat.commands().is_empty());
}

#[test]
fn esc_cancels_a_load_begun_in_the_picker_but_only_closes_it_over_another() {
    let mut chat = Chat::stocked();
    chat.send("/model").press("Down").press("Space").engine(Progress { stage: Stage::Loading, done: 1, total: 4 });
    chat.shows("25%").shows("loading").shows("Esc cancel").press("Esc").engine(Cancelled).shows("Esc close");
    assert_eq!(chat.commands(), ["load Wide-1.7B", "cancel"]);
    assert!(Chat::loading().press("Ctrl+P").press("Esc").lacks("Type to filter").commands().is_empty());
}

#[test]
fn a_model_is_unloaded_from_the_picker_which_says_what_that_freed() {
    let mut chat = Chat::stocked();
    chat.send("/model").press("Down").press("Ctrl+X").press("Space").settle().press("Up").shows("loaded");
    chat.press("Ctrl+X").settle().shows("Memory freed: 402 MiB.").press("Down").lacks("loaded  ");
    assert_eq!(chat.commands(), ["load Wide-1.7B", "unload smol"]);
}

#[test]
fn the_starter_is_offered_until_it_is_on_disk() {
    let mut chat = Chat::offering();
    chat.event(Event::ModelsScanned { models: Vec::new(), available_bytes: None }).press("Ctrl+P").press("Enter");
    assert_eq!(chat.effects.last(), Some(&Effect::Download(STARTER.into())));
    Chat::stocked().press("Ctrl+P").lacks("from Hugging Face");
}

#[test]
fn the_highlight_keeps_to_its_row_when_the_list_changes() {
    let mut chat = Chat::stocked();
    chat.press("Ctrl+P").press("Down").scan(&["a", "b", "sql", "shell"], Vec::new()).press("Enter");
    assert_eq!(chat.commands(), ["adapt shell:1"]);
}

#[test]
fn an_answer_streams_on_behind_the_picker() {
    let mut chat = Chat::stocked();
    chat.send("one").token("a", 1).press("Ctrl+P").token("b", 1).shows("Answering  2 tokens");
    chat.press("Space").shows("next 1.0").resize(80, 40).token("c", 1).shows("abc").press("Esc");
    assert_eq!(chat.commands(), ["generate"]);
}

#[test]
fn the_help_opens_at_the_pickers_keys_and_closes_back_to_it() {
    Chat::stocked().press("Ctrl+P").press("F1").shows("In the picker").press("Esc").shows("Type to filter");
}

#[test]
fn models_are_scanned_once_after_the_first_load_and_then_only_while_they_are_in_view() {
    let mut chat = Chat::loading();
    assert_eq!(chat.watch.models, None);
    assert_eq!(chat.settle().watch.models, Some(vec![SMOL.into()]));
    assert_eq!(chat.event(Event::ModelsScanned { models: models(), available_bytes: None }).watch.models, None);
    assert!(chat.press("Ctrl+P").watch.models.is_some() && chat.press("Esc").watch.models.is_none());
    assert!(chat.write("/model ").watch.models.is_some());
}

#[test]
fn a_model_whose_header_is_still_unread_is_listed_and_can_be_chosen() {
    let (mut chat, mut models) = (Chat::stocked(), models());
    (models[2].outline, models[2].source) = (crate::library::ModelEntry::UNREAD, "LM Studio");
    chat.press("Ctrl+P").event(Event::ModelsScanned { models, available_bytes: Some(1 << 40) });
    chat.write("wide").shows("○ Wide-1.7B").shows("LM Studio").lacks("Cancelled").lacks("too big").press("Enter");
    assert_eq!(chat.commands(), ["load Wide-1.7B"]);
}

#[test]
fn a_model_is_found_by_its_source_and_by_its_names_in_other_stores() {
    for filter in ["ollama", "Broad:latest"] {
        let (mut chat, mut models) = (Chat::stocked(), models());
        models[2].names = vec![("Wide-1.7B.gguf".into(), "models folder"), ("broad:latest".into(), "Ollama")];
        chat.press("Ctrl+P").event(Event::ModelsScanned { models, available_bytes: Some(1 << 40) });
        chat.resize(120, 40).write(filter).shows("▌○ Wide-1.7B").shows("also broad:latest (Ollama)").lacks("Vast");
    }
}
