//! Retrieval attention in whole models.

use crate::engine::protocol::*;
use crate::engine::testing::{Driver, adapter, finished, options, request};

fn text(sentences: usize) -> String {
    (0..sentences).map(|n| format!("Lamp {} was lit at {}. ", n * n % 97, n % 13)).collect()
}

fn load(model: &str, method: Method, budget: usize) -> LoadOptions {
    LoadOptions { attending: Attending { method, budget, is_audited: false }, ..options(model) }
}

#[test]
fn scores_are_exact_within_the_budget_and_selected_at_every_position_past_it() {
    for model in ["models/llama", "models/gemma3", "models/gemma4", "models/qwen3.5"] {
        let score = |method, budget| Driver::loaded(load(model, method, budget)).score(&text(45));
        let exact = score(Method::Exact, 0);
        for method in [Method::Sparse, Method::Hnsw] {
            let chosen = score(method, 256);
            let changed = exact.iter().zip(&chosen).filter(|(exact, chosen)| exact != chosen).count();
            assert!(score(method, exact.len()) == exact && chosen[..256] == exact[..256], "{model} {method:?}");
            assert!(exact.len() > 400 && changed > (exact.len() - 256) * 3 / 4, "{model} {method:?}: {changed}");
        }
    }
}

#[test]
fn an_answer_is_the_same_from_the_cache_with_drafts_and_in_a_column() {
    for method in [Method::Sparse, Method::Hnsw] {
        let (load, asked) = (load("models/llama", method, 256), Request { max_tokens: Some(48), ..request(&text(45)) });
        let events = Driver::loaded(load.clone()).run(Command::Generate(asked.clone()));
        let share = |event: &Event| if let Event::Profile(profile) = event { profile.keys.share() } else { None };
        assert!(method == Method::Hnsw || events.iter().find_map(share).unwrap() < 0.9);
        let (wanted, driver) = (finished(events).1, Driver::loaded(load));
        driver.answer(request(&(text(35) + &text(12))));
        let (answer, tokens) = driver.answer(Request { speculate: Speculate::Ngram, ..asked.clone() });
        assert!(tokens == wanted && answer.prefill.cached_tokens > 256, "{method:?}");

        let column = |adapters| Column { model: None, adapters, request: asked.clone() };
        let events = driver.run(Command::Compare(vec![column(vec![adapter("llama-all", 1.0)]), column(Vec::new())]));
        let own = events
            .into_iter()
            .filter_map(|event| if let Event::Column(1, event) = event { Some(*event) } else { None });
        assert!(finished(own.collect()).1 == wanted, "{method:?}");
    }
}

#[test]
fn a_prompt_is_read_exactly_and_only_the_answer_selects() {
    let asked = Request { max_tokens: Some(2), ..request(&text(45)) };
    let answer = |method| Driver::loaded(load("models/llama", method, 256)).answer(asked.clone()).1;
    let (exact, sparse) = (answer(Method::Exact), answer(Method::Sparse));
    assert!(exact[0] == sparse[0] && exact[1] != sparse[1], "{exact:?} {sparse:?}");
}

#[test]
fn a_gpu_stays_exact_and_says_so() {
    let events = Driver::new()
        .run(Command::Load(LoadOptions { device: Device::CandleCpu, ..load("models/llama", Method::Sparse, 256) }));
    assert!(events.iter().any(|event| matches!(event, Event::Notice(text) if text.contains("stays exact"))));
    assert!(matches!(events.last(), Some(Event::Loaded(model)) if model.attending.method == Method::Exact));
}
