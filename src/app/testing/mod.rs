//! A chat to drive from tests, with the test standing in for the engine and the library.

mod gpu;
mod hollow;
mod measured;
mod several;
mod shelf;
mod stored;

use std::ops::Deref;
use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent};
use proptest::prelude::*;
use ratatui::buffer::CellWidth;
use ratatui::layout::{Position, Size};
use ratatui::style::Style;

pub use gpu::{card, gpu, placed, resident};
pub use measured::{machine, pages};
pub use shelf::{EXAMPLE, SMOL, WIDE, choice, models};
pub use stored::Stored;

use super::{App, Effect, Event, Settings, Start, Watch, action};
use crate::config::Tuning;
use crate::engine::protocol::{self, *};
use crate::library::{DefaultModel, Found};
use crate::theme::{Depth, Theme};

pub fn awkward_text() -> impl Strategy<Value = String> {
    const PIECES: &[&str] = &[
        "a",
        "word",
        "unbreakable",
        " ",
        " ",
        "\n",
        "\r",
        "\t",
        "日",
        "👨‍👩‍👧",
        "⚠",
        "\u{fe0f}",
        "\u{301}",
        "\u{200d}",
        "🇫",
        "\x1b[2J",
        "\u{202e}",
        "\u{200b}",
        "ﾞ",
        "/",
    ];
    prop::collection::vec(prop::sample::select(PIECES), 0..24).prop_map(|pieces| pieces.concat())
}

pub fn colours() -> Theme {
    Theme::load("default", "no folder".as_ref(), Depth::Full).0
}

pub fn model() -> ModelInfo {
    ModelInfo {
        name: "SmolLM2-360M-Instruct".into(),
        format: "Q8_0".into(),
        quantised_from: None,
        kv: Default::default(),
        attending: Default::default(),
        backend: "cpu avx2".into(),
        placement: Placement { layers: 32, ..Placement::default() },
        threads: 2,
        context: 8192,
        weight_bytes: 369 << 20,
        sampling: Sampling::default(),
        thinking: None,
        sees: false,
        host: None,
    }
}

pub fn answer(text: &str, stop: StopReason) -> Answer {
    let prefill =
        Prefill { prompt_tokens: 221, cached_tokens: 212, first_token_ms: Some(21.0), prefill_tok_s: Some(402.0) };
    Answer {
        text: text.into(),
        stop,
        prefill,
        completion_tokens: 38,
        decode_tok_s: Some(61.4),
        undrafted_tok_s: Some(61.4),
        drafts: Default::default(),
        encoded_tiles: 0,
    }
}

/// With `|` between its messages.
pub fn flatten(prompt: &Prompt) -> String {
    match prompt {
        Prompt::Raw(text) => text.clone(),
        Prompt::Chat(chat) => {
            chat.messages.iter().map(|message| message.content.as_str()).collect::<Vec<_>>().join("|")
        }
    }
}

pub struct Chat {
    pub app: App,
    /// All that the app has asked for, but for the four below and for strengths.
    pub effects: Vec<Effect>,
    pub kept: Vec<crate::chat::protocol::Request>,
    pub read_ahead: Vec<Prompt>,
    pub watch: Watch,
    /// What a request for room is answered with at once. Without it, the request goes into `effects`.
    pub room: Option<crate::error::Result<Offer>>,
    pub now: Instant,
}

impl Deref for Chat {
    type Target = App;

    fn deref(&self) -> &App {
        &self.app
    }
}

impl Chat {
    pub fn starting() -> Self {
        Self::starting_with(&[])
    }

    /// With `adapters` after `-a`.
    pub fn starting_with(adapters: &[&str]) -> Self {
        Self::from(Start { adapters: adapters.iter().map(|&name| name.into()).collect(), ..Start::default() })
    }

    pub fn from(start: Start) -> Self {
        Self::with_servers(start, Vec::new())
    }

    pub fn with_servers(start: Start, servers: Vec<String>) -> Self {
        let load = LoadOptions::new("".into(), "cache".into());
        let settings = Settings {
            familiar: Vec::new(),
            load,
            given: Tuning::default(),
            models: Default::default(),
            servers,
            defaults: Tuning::default(),
            presets: crate::config::Settings::defaults().unwrap().presets,
            stop: Vec::new(),
            is_raw: false,
            saves: true,
            keymap: Default::default(),
            theme: Theme::default(),
            theme_name: "default".into(),
            mouse: true,
            read_ahead: true,
            encoder: "ada/encoder".into(),
            recall: 3,
            detail: Default::default(),
            depth: crate::theme::Depth::Full,
            thumbnails: Default::default(),
            kv_disk_bytes: 1 << 30,
            rules: Rules { threshold: 0.2, blend: 1 },
            models_folder: "/home/ada/sconce/models".into(),
            adapters_folder: "/home/ada/sconce/adapters".into(),
        };
        let (app, effects) = App::new(settings, Size::new(80, 24), start);
        let (kept, effects) = effects.into_iter().partition::<Vec<_>, _>(|effect| matches!(effect, Effect::Keep(_)));
        let kept = kept
            .into_iter()
            .filter_map(|effect| if let Effect::Keep(request) = effect { Some(request) } else { None })
            .collect();
        let room = Some(Ok(Offer::Cpu { why: String::new() }));
        Self { app, effects, kept, read_ahead: Vec::new(), watch: Watch::default(), room, now: Instant::now() }
    }

    pub fn stop_reading_ahead(&mut self) {
        self.app.settings.read_ahead = false;
    }

    pub fn offering() -> Self {
        let mut chat = Self::starting();
        chat.event(Event::DefaultFound(DefaultModel::default()));
        chat
    }

    pub fn loading() -> Self {
        let mut chat = Self::starting();
        chat.event(Event::Found(Ok(Found::Local(SMOL.into()))));
        chat
    }

    pub fn ready() -> Self {
        let mut chat = Self::loading();
        chat.engine(protocol::Event::Loaded(model()));
        chat
    }

    pub fn event(&mut self, event: Event) -> &mut Self {
        for effect in self.app.update(event) {
            match effect {
                Effect::Engine(Command::ReadAhead(prompt)) => self.read_ahead.push(prompt),
                Effect::Keep(request) => self.kept.push(request),
                Effect::MeasureStrength(_) => {}
                Effect::Watch(watch) => self.watch = watch,
                Effect::AskForRoom if self.room.is_some() => _ = self.event(Event::Room(self.room.clone().unwrap())),
                effect => self.effects.push(effect),
            }
        }
        self
    }

    pub fn engine(&mut self, event: protocol::Event) -> &mut Self {
        self.event(Event::Engine(event, self.now))
    }

    /// Presses a key by its name.
    pub fn press(&mut self, name: &str) -> &mut Self {
        let key = name.parse::<action::Key>().unwrap();
        self.event(Event::Key(KeyEvent::new(key.1, key.0)))
    }

    pub fn write(&mut self, text: &str) -> &mut Self {
        text.chars().fold(self, |chat, c| chat.event(Event::Key(KeyCode::Char(c).into())))
    }

    pub fn send(&mut self, text: &str) -> &mut Self {
        self.event(Event::Paste(text.into())).press("Enter")
    }

    pub fn token(&mut self, text: &str, after_ms: u64) -> &mut Self {
        self.now += Duration::from_millis(after_ms);
        self.engine(protocol::Event::Token { id: None, text: text.into(), logprob: Some(0.0), runners_up: Vec::new() })
    }

    pub fn done(&mut self, text: &str, stop: StopReason) -> &mut Self {
        self.engine(protocol::Event::Done(answer(text, stop)))
    }

    pub fn reply(&mut self, text: &str) -> &mut Self {
        self.token(text, 20).done(text, StopReason::End)
    }

    pub fn fail(&mut self, cause: &str) -> &mut Self {
        self.engine(protocol::Event::Failed(cause.into()))
    }

    pub fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        self.app.resize(Size::new(columns, rows));
        self
    }

    /// Each prompt so far.
    pub fn prompts(&self) -> Vec<String> {
        let prompt = |effect: &Effect| match effect {
            Effect::Engine(Command::Generate(request)) => Some(flatten(&request.prompt)),
            _ => None,
        };
        self.effects.iter().filter_map(prompt).collect()
    }

    /// That of the latest answer.
    pub fn request(&self) -> &Request {
        let mut effects = self.effects.iter().rev();
        effects
            .find_map(
                |effect| if let Effect::Engine(Command::Generate(request)) = effect { Some(request) } else { None },
            )
            .unwrap()
    }

    /// In the default theme.
    pub fn style_of(&self, text: &str) -> Style {
        crate::ui::draw(&self.app, &colours()).cells[self.place_of(text)].style()
    }

    pub fn click(&mut self, text: &str) -> &mut Self {
        self.event(Event::Click(self.place_of(text)))
    }

    /// Its last place on screen.
    #[track_caller]
    fn place_of(&self, text: &str) -> Position {
        let screen = self.screen();
        let before = &screen[..screen.rfind(text).unwrap_or_else(|| panic!("no {text:?} in\n{screen}"))];
        Position::new(
            super::text::width(before.rsplit('\n').next().unwrap()) as u16,
            before.matches('\n').count() as u16,
        )
    }

    pub fn screen(&self) -> String {
        let cells = crate::ui::draw(&self.app, &Theme::default()).cells;
        let row = |y| {
            let (mut text, mut x) = (String::new(), 0);
            while x < cells.area.width {
                text.push_str(cells[(x, y)].symbol());
                x += cells[(x, y)].cell_width().max(1);
            }
            text.trim_end().to_owned()
        };
        (0..cells.area.height).map(row).collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        assert!(self.screen().contains(text), "no {text:?} in\n{}", self.screen());
        self
    }

    #[track_caller]
    pub fn lacks(&mut self, text: &str) -> &mut Self {
        assert!(!self.screen().contains(text), "{text:?} in\n{}", self.screen());
        self
    }
}
