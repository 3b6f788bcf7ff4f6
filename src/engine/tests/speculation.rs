//! Drafts against plain decoding. Costs are frozen, so the same drafts are made on any machine and under any load.

use std::cell::RefCell;

use crate::engine::generate::{Answering, Loaded};
use crate::engine::job::{Canceller, Job};
use crate::engine::load::load;
use crate::engine::protocol::*;
use crate::engine::testing::{Driver, adapter, finished, fixture, options, request};

const TEXT: &str = "The lamp is lit. The lamp is out. The keeper of the lamp is in. The lamp is";

fn loaded(options: LoadOptions) -> Loaded {
    let mut model = load(&LoadOptions { threads: Some(1), ..options }, None, &Job::unwatched(), |_| ()).unwrap();
    model.runner.costs.is_frozen = true;
    model
}

fn greedy(tokens: usize) -> Request {
    Request { max_tokens: Some(tokens), runners_up: 2, ..request(TEXT) }
}

fn sampled(seed: u64, sampling: Sampling) -> Request {
    Request { sampling, seed: Some(seed), ..greedy(32) }
}

struct Run {
    answer: Answer,
    /// The `Token` events, with their log-probabilities and runners-up.
    tokens: Vec<Event>,
    profile: Profile,
    held_tokens: usize,
}

/// Cancelled once there are `patience` tokens.
fn run_until(model: &mut Loaded, drafter: Option<&mut Loaded>, request: &Request, patience: usize) -> Run {
    let (events, canceller) = (RefCell::new(Vec::new()), Canceller::default());
    let is_token = |event: &&Event| matches!(event, Event::Token { .. });
    let emit = |event| {
        events.borrow_mut().push(event);
        if events.borrow().iter().filter(is_token).count() == patience {
            canceller.cancel_all();
        }
    };
    let (job, text) = (Job { cancel: canceller.watch(), emit: &emit, ..Job::unwatched() }, model.text.clone());
    let mut answering = Answering::new(request, &text, &job).unwrap();
    let stop = answering.go_on(model, drafter);
    let done = Event::Done(answering.finish(stop).unwrap());
    let (events, mut profile) = (events.take(), Profile::default());
    for event in &events {
        if let Event::Profile(part) = event {
            profile.add(part);
        }
    }
    let (tokens, held_tokens) =
        (events.iter().filter(is_token).cloned().collect(), model.runner.usage(None).held_tokens);
    Run { answer: finished([events, vec![done]].concat()).0, tokens, profile, held_tokens }
}

fn run(model: &mut Loaded, drafter: Option<&mut Loaded>, request: &Request) -> Run {
    run_until(model, drafter, request, usize::MAX)
}

fn drafted(request: &Request) -> Request {
    Request { speculate: Speculate::Ngram, ..request.clone() }
}

/// Runs `request` from an empty cache without drafts and with them, which must give the same events.
fn compared(model: &mut Loaded, mut drafter: Option<&mut Loaded>, request: &Request) -> [Run; 2] {
    let runs = [(request.clone(), None), (drafted(request), drafter.take())].map(|(request, drafter)| {
        model.runner.clear_cache().unwrap();
        run(model, drafter, &request)
    });
    let [plain, fast] = &runs;
    assert_eq!((&fast.tokens, fast.answer.stop), (&plain.tokens, plain.answer.stop), "{request:?}");
    assert_eq!((plain.answer.drafts, fast.profile.drafts), (Drafts::default(), fast.answer.drafts));
    assert_eq!(fast.profile.gaps.len(), plain.profile.gaps.len());
    runs
}

fn has_hits_and_misses(Drafts { drafted, accepted }: Drafts) -> bool {
    0 < accepted && accepted < drafted
}

#[test]
fn drafts_from_ngrams_change_no_token_in_any_kind_of_model() {
    // A penalty below 1 makes even random weights repeat themselves.
    let few = Sampling { temperature: Some(0.5), top_k: Some(2), repeat_penalty: Some(0.1), ..Sampling::default() };
    let kinds = ["models/llama", "models/gemma4", "models/mixtral", "models/qwen3.5", "quants/q4_0.gguf"];
    for (name, kv) in kinds.into_iter().map(|name| (name, KvType::F16)).chain([("models/llama", KvType::Q8)]) {
        let (mut model, mut drafts) = (loaded(LoadOptions { kv, ..options(name) }), Drafts::default());
        for request in [greedy(64), Request { max_tokens: Some(64), ..sampled(1, few) }] {
            drafts.add(compared(&mut model, None, &request)[1].answer.drafts);
        }
        assert!(has_hits_and_misses(drafts), "{name}: {drafts:?}");
    }
}

#[test]
fn drafts_from_a_model_change_no_token_under_any_setting() {
    let warm = Sampling { temperature: Some(0.8), ..Sampling::default() };
    let settings = [
        Sampling { temperature: Some(0.0), repeat_penalty: Some(1.5), ..warm },
        Sampling { top_k: Some(10), top_p: Some(0.9), min_p: Some(0.05), repeat_penalty: Some(1.2), ..warm },
        Sampling { temperature: Some(0.3), top_p: Some(0.6), ..warm },
    ];
    let [mut model, mut drafter] = ["quants/q8_0.gguf", "quants/q4_0.gguf"].map(|name| loaded(options(name)));
    for request in (0..).zip(settings).map(|(seed, sampling)| sampled(seed, sampling)) {
        let [_, Run { answer, .. }] = compared(&mut model, Some(&mut drafter), &request);
        assert!(has_hits_and_misses(answer.drafts), "{request:?}: {answer:?}");
    }
}

#[test]
fn a_base_model_drafts_for_its_specialist_and_both_take_back_what_was_wrong() {
    // A recurrent model may have to start from the checkpoint before the prompt's end.
    for (name, specialist, read_again) in [("models/llama", "llama-all", 1), ("models/qwen3.5-moe", "qwen35-all", 24)] {
        let [mut model, mut drafter] = [name; 2].map(|name| loaded(options(name)));
        model.adapt(&[adapter(specialist, 0.2)], &Job::unwatched()).unwrap();
        let first = Request { max_tokens: Some(40), ..request(&TEXT.repeat(2)) };
        let [_, Run { answer, .. }] = compared(&mut model, Some(&mut drafter), &first);
        assert!(has_hits_and_misses(answer.drafts), "{name}: {answer:?}");

        // Each goes on from its own cache as it would from none.
        let next = Request { max_tokens: Some(4), ..request(&format!("{TEXT}{TEXT}{} and", answer.text)) };
        for model in [&mut model, &mut drafter] {
            let warm = run(model, None, &next);
            model.runner.clear_cache().unwrap();
            assert_eq!(warm.tokens, run(model, None, &next).tokens, "{name}");
            let cached = warm.answer.prefill.cached_tokens;
            assert!(cached > 0 && cached + read_again >= answer.prefill.prompt_tokens, "{name}: {cached}");
        }
    }
}

/// The model drafts for itself, so every draft is right and as long as there is room for.
fn twins(options: LoadOptions) -> [Loaded; 2] {
    [options.clone(), options].map(loaded)
}

#[test]
fn an_answer_that_ends_inside_a_draft_leaves_what_a_plain_one_does() {
    let [mut model, mut twin] = twins(options("models/llama"));
    let whole = run(&mut model, None, &greedy(20)).answer.text;
    let stops = whole.char_indices().step_by(5).map(|(at, _)| whole[at..].chars().take(3).collect());
    let stopped = stops.map(|stop| Request { stop: vec![stop], ..greedy(20) });
    let mut cut_drafts = 0;
    for request in (0..8).map(greedy).chain(stopped) {
        let [plain, fast] = compared(&mut model, Some(&mut twin), &request);
        assert_eq!(fast.held_tokens, plain.held_tokens, "{request:?}");
        cut_drafts += usize::from(has_hits_and_misses(fast.answer.drafts));
    }
    assert!(cut_drafts > 0);

    for patience in 3..6 {
        model.runner.clear_cache().unwrap();
        let Run { answer, held_tokens, .. } = run_until(&mut model, Some(&mut twin), &drafted(&greedy(20)), patience);
        assert!(answer.stop == StopReason::Cancelled && answer.drafts.accepted > 0, "{answer:?}");
        assert!(answer.completion_tokens <= patience + 1 && answer.completion_tokens < 20, "{answer:?}");
        assert_eq!(held_tokens, answer.prefill.prompt_tokens + answer.completion_tokens - 1);
    }
}

#[test]
fn drafts_stop_at_an_end_token_at_the_contexts_end_and_where_the_rope_changes() {
    let [mut model, mut twin] = twins(options("models/llama"));
    let hot = Sampling { temperature: Some(5.0), top_k: Some(500), ..Sampling::default() };
    let mut ends = |request: &Request| run(&mut model, None, request).answer.stop == StopReason::End;
    let ending = (0..).map(|seed| sampled(seed, hot)).find(&mut ends).unwrap();
    let [_, Run { answer, .. }] = compared(&mut model, Some(&mut twin), &ending);
    assert!(answer.drafts.accepted > 0, "{answer:?}");

    let page_bytes = 3 * 2 * 32 * 32 * 2;
    let tight = LoadOptions { context: Some(64), kv_budget_bytes: Some(2 * page_bytes), ..options("models/llama") };
    let (mut small, endless) = (loaded(tight), Request { max_tokens: None, ..greedy(0) });
    let [_, Run { answer, .. }] = compared(&mut small, Some(&mut twin), &endless);
    assert!(answer.prefill.prompt_tokens + answer.completion_tokens == 65 && answer.drafts.accepted > 10, "{answer:?}");
    let [_, Run { answer, .. }] = compared(&mut model, Some(&mut small), &greedy(60));
    assert!(answer.completion_tokens == 60 && answer.drafts.accepted > 10, "{answer:?}");

    let [mut model, mut twin] = twins(options("models/phi3-crossing"));
    let short = Request { max_tokens: Some(40), ..request("The lamp is") };
    let switch = model.runner.fit_rope(0);
    let [_, Run { answer, .. }] = compared(&mut model, Some(&mut twin), &short);
    let prompt = answer.prefill.prompt_tokens;
    assert!((prompt + 8..prompt + answer.completion_tokens).contains(&switch), "{switch} {answer:?}");
    assert!(answer.drafts.accepted > 4, "{answer:?}");
}

#[test]
fn a_pass_that_gives_several_tokens_is_counted_once() {
    let [mut model, mut twin] = twins(options("models/llama"));
    let [plain, Run { answer, profile, .. }] = compared(&mut model, Some(&mut twin), &greedy(32));
    let (steps, Drafts { drafted, accepted }) = (profile.gaps.len() as u64, answer.drafts);
    let pass_bytes = plain.profile.read.weight_bytes / steps;
    assert!(accepted > 16, "{answer:?}");
    assert_eq!(profile.read.weight_bytes, pass_bytes * (steps - accepted as u64));
    assert!(profile.read.draft_bytes > pass_bytes * drafted as u64);
    assert!(profile.read.kv_bytes < plain.profile.read.kv_bytes / 2);
    assert_eq!(answer.decode_tok_s, Some(steps as f64 / profile.time().as_secs_f64()));
    let Split { attention, feed_forward, head, sampling, drafting, .. } = profile.split;
    assert!(!drafting.is_zero() && attention + feed_forward + head + sampling + drafting <= profile.time());

    let [mut model, mut twin] = twins(options("models/mixtral"));
    let [plain, fast] = compared(&mut model, Some(&mut twin), &greedy(16));
    let (steps, accepted) = (fast.profile.gaps.len() as u64, fast.answer.drafts.accepted as u64);
    let one_rows_experts = plain.profile.read.weight_bytes / steps * (steps - accepted);
    assert!((one_rows_experts + 1..plain.profile.read.weight_bytes).contains(&fast.profile.read.weight_bytes));
}

#[test]
fn drafts_that_miss_are_soon_given_up() {
    let [mut model, mut stranger] = ["models/llama", "quants/q4_0.gguf"].map(|name| loaded(options(name)));
    let hot = Sampling { temperature: Some(3.0), top_k: Some(50), ..Sampling::default() };
    let request = Request { max_tokens: Some(200), ..sampled(1, hot) };
    for drafter in [None, Some(&mut stranger)] {
        let answer = run(&mut model, drafter, &drafted(&request)).answer;
        assert!(answer.completion_tokens == 200 && (1..80).contains(&answer.drafts.drafted), "{answer:?}");
    }
}

/// Each token is set against the probability that the model gives it, so this does not rest on how seeds are used.
#[test]
fn sampling_keeps_its_distribution_where_drafts_are_checked() {
    const RANKS: usize = 3;
    let [mut model, mut drafter] = ["models/llama"; 2].map(|name| loaded(options(name)));
    model.adapt(&[adapter("llama-all", 0.2)], &Job::unwatched()).unwrap();
    let sampling = Sampling { temperature: Some(1.0), top_k: Some(RANKS), ..Sampling::default() };
    // For the likeliest token and the next two: how often it was drawn less how often it should be, and the variance.
    let (mut ranks, mut drafts) = ([(0.0, 0.0); RANKS], Drafts::default());
    for seed in 0..40 {
        let request = Request { runners_up: RANKS - 1, ..drafted(&sampled(seed, sampling)) };
        let Run { answer, tokens, .. } = run(&mut model, Some(&mut drafter), &request);
        drafts.add(answer.drafts);
        for token in tokens {
            let Event::Token { logprob: Some(logprob), runners_up, .. } = token else { panic!() };
            let mut all: Vec<_> = runners_up.iter().map(|other| other.logprob).chain([logprob]).collect();
            all.sort_by(|a, b| b.total_cmp(a));
            let total: f32 = all.iter().map(|other| other.exp()).sum();
            for ((excess, variance), other) in ranks.iter_mut().zip(all) {
                let p = other.exp() / total;
                (*excess, *variance) = (*excess + f32::from(other == logprob) - p, *variance + p * (1.0 - p));
            }
        }
    }
    assert!(drafts.accepted > 200 && drafts.drafted > drafts.accepted + 200, "{drafts:?}");
    assert!(
        ranks.iter().all(|(excess, variance)| *variance > 100.0 && excess.abs() < 3.5 * variance.sqrt()),
        "{ranks:?}"
    );
}

fn with_model(name: &str) -> Request {
    Request { speculate: Speculate::Model(fixture(name)), ..greedy(8) }
}

fn notices(events: &[Event]) -> Vec<&str> {
    events.iter().filter_map(|event| if let Event::Notice(text) = event { Some(text.as_str()) } else { None }).collect()
}

#[test]
fn a_draft_model_is_loaded_once_counts_as_resident_and_keeps_its_cache() {
    let (driver, request) = (Driver::loaded(options("models/llama")), with_model("models/llama.gguf"));
    let [first, second] = [0; 2].map(|_| driver.run(Command::Generate(request.clone())));
    let loads = |event: &Event| matches!(event, Event::Progress { stage: Stage::Loading, .. });
    let reads_much =
        |event: &Event| matches!(event, Event::Progress { stage: Stage::Reading | Stage::Briefing, total: 2.., .. });
    assert!(first.iter().any(loads) && !second.iter().any(|event| loads(event) || reads_much(event)));
    assert!(first.iter().any(|event| matches!(event, Event::Progress { stage: Stage::Briefing, .. })));
    let Some(Event::Resident(models)) = first.iter().rfind(|event| matches!(event, Event::Resident(_))) else {
        panic!()
    };
    assert!(models[1].path == fixture("models/llama.gguf") && models[1].kv_bytes > 0, "{models:?}");
    assert!(finished(second).0.drafts.accepted > 0);

    let budget = Some(models[0].weight_bytes + models[1].weight_bytes / 2);
    let tight = Driver::loaded(LoadOptions { memory_budget_bytes: budget, ..options("models/llama") });
    assert!(tight.failure(Command::Generate(request)).contains("raise memory_budget_mb"));
}

#[test]
fn a_gpu_makes_no_drafts_and_a_model_none_for_itself_and_each_says_so_once_if_asked() {
    let gpu = Driver::loaded(LoadOptions { device: Device::CandleCpu, ..options("models/llama") });
    let asked = [Request { speculate: Speculate::Auto, ..greedy(8) }, with_model("missing"), drafted(&greedy(8))];
    let runs = asked.map(|request| gpu.run(Command::Generate(request)));
    assert_eq!(runs.each_ref().map(|events| notices(events).len()), [0, 1, 0]);
    assert!(notices(&runs[1])[0].contains("runs on a GPU"));
    assert!(runs.into_iter().all(|events| finished(events).0.drafts.drafted == 0));

    let events = Driver::loaded(options("models/llama")).run(Command::Generate(with_model("models/llama")));
    assert!(notices(&events)[0].contains("cannot draft for itself"));
}
