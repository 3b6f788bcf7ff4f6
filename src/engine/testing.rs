//! What the engine's tests share.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};

use super::Engine;
use super::format::Checkpoint;

use super::protocol::*;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub fn checkpoint(path: &Path) -> Checkpoint {
    Checkpoint::open(path, |_| Ok(())).unwrap().0
}

/// Loads a fixture as it is stored.
pub fn options(model: &str) -> LoadOptions {
    let usual = LoadOptions::new(fixture(model), PathBuf::new());
    LoadOptions { device: Device::Cpu, threads: Some(2), quantize: Quantize::None, ..usual }
}

pub fn adapter(name: &str, scale: f32) -> Adapter {
    adapter_at(&fixture("adapters").join(name), scale)
}

pub fn adapter_at(path: &Path, scale: f32) -> Adapter {
    let name = path.file_name().unwrap().to_string_lossy().into_owned();
    Adapter { name, source: AdapterSource::Path(path.to_owned()), scale }
}

/// For a test that measures the whole process. Unless it runs alone, this runs it again so, and expects it to pass.
pub fn is_alone(test: &str) -> bool {
    let alone = std::env::var_os("SCONCE_TEST_ALONE").is_some();
    if !alone {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let output = again.env("SCONCE_TEST_ALONE", "1").args([test, "--test-threads=1"]).output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && report.contains("1 passed"), "{report}");
    } else {
        // As `main` does.
        crate::os::share_one_heap();
    }
    alone
}

/// Sixteen greedy tokens after `text`, a pass for each.
pub fn request(text: &str) -> Request {
    Request {
        prompt: Prompt::Raw(text.to_owned()),
        sampling: Sampling { temperature: Some(0.0), ..Sampling::default() },
        fallback: Sampling::default(),
        max_tokens: Some(16),
        seed: None,
        stop: Vec::new(),
        runners_up: 0,
        speculate: Speculate::Off,
    }
}

/// Messages that go by turns, the user's first.
pub fn conversation(texts: &[&str]) -> Conversation {
    let roles = [Role::User, Role::Assistant].into_iter().cycle();
    texts.iter().zip(roles).map(|(text, role)| Message::new(role, (*text).to_owned())).collect::<Vec<_>>().into()
}

pub fn chat_request(chat: Conversation) -> Request {
    Request { prompt: Prompt::Chat(chat), ..request("") }
}

pub fn template(name: &str) -> PathBuf {
    fixture(&format!("templates/{name}.jinja"))
}

/// An engine that waits for each of its events to be taken, so that a test acts at an exact point.
pub struct Driver {
    pub engine: Engine,
    pub events: Receiver<Event>,
}

impl Driver {
    pub fn new() -> Self {
        let (sender, events) = mpsc::sync_channel(0);
        Self { engine: Engine::spawn(move |event| drop(sender.send(event))).unwrap(), events }
    }

    pub fn loaded(options: LoadOptions) -> Self {
        let driver = Self::new();
        let last = driver.run(Command::Load(options)).pop();
        assert!(matches!(last, Some(Event::Loaded(_))), "{last:?}");
        driver
    }

    /// The events up to and including the first that `wanted` accepts.
    pub fn until(&self, wanted: impl Fn(&Event) -> bool) -> Vec<Event> {
        let mut events = Vec::new();
        while !events.last().is_some_and(&wanted) {
            assert!(!events.last().is_some_and(Event::is_last), "{events:?}");
            events.push(self.events.recv().unwrap());
        }
        events
    }

    pub fn run(&self, command: Command) -> Vec<Event> {
        self.engine.send(command);
        self.until(Event::is_last)
    }

    pub fn failure(&self, command: Command) -> String {
        match self.run(command).pop() {
            Some(Event::Failed(text)) => text,
            other => panic!("{other:?}"),
        }
    }

    pub fn adapt(&self, adapters: &[Adapter]) {
        let last = self.run(Command::Adapt(adapters.to_vec())).pop();
        assert!(matches!(last, Some(Event::Adapted { .. })), "{last:?}");
    }

    pub fn score(&self, text: &str) -> Vec<f32> {
        match self.run(Command::Score(Prompt::Raw(text.to_owned()))).pop() {
            Some(Event::Scored(score)) => score.logprobs,
            other => panic!("{other:?}"),
        }
    }

    pub fn answer(&self, request: Request) -> (Answer, Vec<(u32, f32)>) {
        finished(self.run(Command::Generate(request)))
    }
}

/// The answer in `events`, with each token's id and log-probability.
pub fn finished(mut events: Vec<Event>) -> (Answer, Vec<(u32, f32)>) {
    let Some(Event::Done(answer)) = events.pop_if(|event| matches!(event, Event::Done(_))) else {
        panic!("{events:?}")
    };
    let (mut streamed, mut tokens) = (String::new(), Vec::new());
    for event in events {
        if let Event::Token { id: Some(id), text, logprob: Some(logprob), .. } = event {
            streamed += &text;
            tokens.push((id, logprob));
        }
    }
    assert_eq!((&streamed, tokens.len()), (&answer.text, answer.completion_tokens));
    (answer, tokens)
}
