//! Takes all waiting messages, then draws once.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use super::editor::Editor;
use super::graphics::Graphics;
use super::jobs::Jobs;
use super::screen::Screen;
use super::{Exit, Message, signals, terminal};
use crate::app::{App, Effect, Event};
use crate::chat::Keeper;
use crate::engine::protocol;
use crate::{config, library, ui};

/// The engine needs the cores more than the eye needs more frames.
const STREAM_FRAME: Duration = Duration::from_millis(33);
/// A frame of the dashboard changes most of the screen, which costs the terminal more than it costs us.
const DASHBOARD_FRAME: Duration = Duration::from_millis(250);
const IDLE_FRAME: Duration = Duration::from_secs(1);
const INPUT_FRAME: Duration = Duration::from_millis(4);
/// How long a frame waits for what it shows to be saved. That takes far less, unless the disk or another copy is busy.
const TIME_TO_SAVE: Duration = Duration::from_millis(250);
/// So that a flood of messages cannot put off drawing for ever.
const MESSAGES_PER_FRAME: usize = 4096;

pub struct EventLoop<'a> {
    app: App,
    /// Before the terminal, so that it has given that back by the time it is restored.
    editor: Option<Editor>,
    screen: Screen,
    graphics: Graphics,
    terminal: terminal::Guard,
    jobs: Jobs,
    keeper: &'a Keeper,
    drawn_at: Instant,
    /// `None` while nothing has happened since the last frame.
    draw_at: Option<Instant>,
    /// The process has been continued, and takes the terminal back as soon as it is in the foreground.
    resuming: bool,
}

impl<'a> EventLoop<'a> {
    pub fn new(
        app: App,
        screen: Screen,
        graphics: Graphics,
        terminal: terminal::Guard,
        jobs: Jobs,
        keeper: &'a Keeper,
    ) -> Self {
        Self {
            app,
            editor: None,
            screen,
            graphics,
            terminal,
            jobs,
            keeper,
            drawn_at: Instant::now(),
            draw_at: None,
            resuming: false,
        }
    }

    /// The terminal has been restored when this returns.
    pub fn run(mut self, first: Vec<Effect>, messages: &Receiver<Message>) -> (Exit, App) {
        let mut flow = self.carry_out(first);
        loop {
            match flow {
                Break(exit) => {
                    let last = self.app.close();
                    let _ = self.carry_out(last);
                    self.editor = None;
                    signals::end_the_loan();
                    return (exit, self.app);
                }
                Continue(()) => flow = self.turn(messages),
            }
        }
    }

    fn turn(&mut self, messages: &Receiver<Message>) -> ControlFlow<Exit> {
        let is_streaming = self.app.is_streaming();
        self.jobs.inbox.mute(is_streaming);
        let first = match self.draw_at.or_else(|| is_streaming.then(|| Instant::now() + STREAM_FRAME)) {
            Some(due) => messages.recv_timeout(due.saturating_duration_since(Instant::now())).ok(),
            None => Some(messages.recv().unwrap_or(Message::Exit(Exit::TerminalClosed))),
        };
        // Before the keys, which may stop the answer that these belong to.
        self.empty_inbox()?;
        for message in first.into_iter().chain(messages.try_iter().take(MESSAGES_PER_FRAME)) {
            self.handle(message)?;
        }
        if self.draw_at.is_some_and(|due| due <= Instant::now()) {
            // No signal tells a running job that it has been brought to the foreground.
            (self.drawn_at, self.draw_at) = (Instant::now(), self.resuming.then(|| Instant::now() + STREAM_FRAME));
            if self.draw().is_err() {
                return Break(Exit::TerminalClosed);
            }
        }
        Continue(())
    }

    fn empty_inbox(&mut self) -> ControlFlow<Exit> {
        for _ in 0..MESSAGES_PER_FRAME {
            let Some(event) = self.jobs.inbox.take() else { return Continue(()) };
            self.handle(Message::App(event))?;
        }
        // The rest wait for the next turn.
        self.jobs.inbox.ring();
        Continue(())
    }

    fn handle(&mut self, message: Message) -> ControlFlow<Exit> {
        let wait = match &message {
            Message::Engine => return self.empty_inbox(),
            // The wait that the user feels ends with this token.
            Message::App(Event::Engine(protocol::Event::Token { .. }, _)) if self.app.awaits_first_token() => {
                Duration::ZERO
            }
            Message::App(Event::Key(_) | Event::Paste(_) | Event::Wheel(_) | Event::Click(_)) => INPUT_FRAME,
            // The rest of what a key has asked for.
            Message::App(Event::Kept(_) | Event::OpenedWithItsModel(_)) => INPUT_FRAME,
            Message::App(Event::ModelsScanned { .. }) if self.app.picker.is_some() => INPUT_FRAME,
            Message::App(Event::Sample(..)) if self.app.dashboard.is_open && self.app.job.is_none() => IDLE_FRAME,
            Message::App(_) if self.app.dashboard.is_open => DASHBOARD_FRAME,
            _ => STREAM_FRAME,
        };
        let due = self.drawn_at + wait;
        self.draw_at = Some(self.draw_at.map_or(due, |earlier| earlier.min(due)));
        match message {
            Message::App(Event::HasGraphics(kind)) => self.graphics.kind = kind,
            Message::Encoded(key, graphic) => self.graphics.keep(key, graphic),
            Message::App(event) => {
                if matches!(event, Event::Edited(..)) {
                    (self.editor, self.resuming) = (None, true);
                    signals::end_the_loan();
                }
                let effects = self.app.update(event);
                return self.carry_out(effects);
            }
            Message::Engine => {}
            Message::Write(sequence) => drop(terminal::write(&sequence)),
            Message::Resized => self.start_afresh(),
            Message::Suspend => {
                terminal::restore();
                signals::stop_process();
            }
            Message::Resume => self.resuming = self.editor.is_none(),
            Message::Exit(exit) => return Break(exit),
        }
        Continue(())
    }

    fn carry_out(&mut self, effects: Vec<Effect>) -> ControlFlow<Exit> {
        for effect in effects {
            match effect {
                Effect::Engine(command) => self.jobs.command(command),
                Effect::FindDefault => self.jobs.find_default(self.app.settings.load.quantize),
                Effect::Find(name) => self.jobs.find(name),
                Effect::FindDrafter(name) => self.jobs.find_drafter(name),
                Effect::FindSpecialists(lookup) => self.jobs.find_specialists(lookup),
                Effect::FindEncoder(name) => self.jobs.find_encoder(name),
                Effect::FindColumns(typed, model) => self.jobs.find_columns(typed, model),
                Effect::AskServer(name) => self.jobs.ask_server(name),
                Effect::MeasureStrength(source) => self.jobs.measure_strength(source),
                Effect::SaveExample(specialist, message) => self.jobs.save_example(specialist, message),
                Effect::Watch(watch) => self.jobs.watch(watch),
                Effect::Download(repo) => self.jobs.download(repo, library::download),
                Effect::DownloadSpecialist(repo) => self.jobs.download(repo, library::download_specialist),
                Effect::CancelDownload => self.jobs.cancel_download(),
                Effect::AskForOffering(typed) => self.jobs.ask_for_offering(typed),
                Effect::Pull { spec, is_specialist: false } => self.jobs.pull(spec, library::download),
                Effect::Pull { spec, is_specialist: true } => self.jobs.pull(spec, library::download_specialist),
                Effect::PullEncoder(spec) => self.jobs.pull(spec, library::download_encoder),
                Effect::CancelPull => self.jobs.cancel_pull(),
                Effect::Remember(path) => self.jobs.record(move |folders| library::remember(folders, &path)),
                Effect::RecordSpeed { model, placement, decode_tok_s } => {
                    self.jobs.record(move |folders| library::record_speed(folders, &model, &placement, decode_tok_s));
                }
                Effect::WatchMachine(is_watched) => self.jobs.watch_machine(is_watched),
                Effect::ReadGpus => self.jobs.read_gpus(),
                Effect::AskForRoom => self.jobs.ask_for_room(self.app.settings.load.clone()),
                Effect::MeasureBandwidth { threads } => self.jobs.measure_bandwidth(threads),
                Effect::Export { record, to } => self.jobs.export(record, to),
                Effect::Keep(request) => self.keeper.send(request),
                Effect::ForgetCache(name) => {
                    self.jobs.record(move |folders| crate::engine::forget_saved(&folders.cache, &name))
                }
                Effect::ReadFiles(paths) => self.jobs.read_files(paths, self.app.settings.detail),
                Effect::Paste => self.jobs.paste(),
                Effect::ListFolder(folder) => self.jobs.list_folder(folder),
                Effect::ListThemes => self.jobs.list_themes(),
                Effect::SaveTheme(name) => self.jobs.save_setting(move |file| config::save(file, "theme", &name)),
                Effect::Copy { text, what } => self.jobs.copy(text, what),
                Effect::Editor(_) if self.editor.is_some() => {}
                Effect::Editor(text) => {
                    signals::lend_the_terminal();
                    terminal::restore();
                    (self.editor, self.resuming) = (self.jobs.edit(text), false);
                }
                Effect::Mouse(is_on) => {
                    self.jobs.save_setting(move |file| config::save_flag(file, "mouse", is_on));
                    self.terminal.mouse = is_on;
                    let _ = self.terminal.apply_mouse();
                }
                Effect::Redraw => self.start_afresh(),
                Effect::Suspend => {
                    // First, because the shell takes the terminal as soon as the rest of the job has stopped.
                    terminal::restore();
                    signals::suspend_job();
                }
                Effect::Quit => return Break(Exit::Quit),
            }
        }
        Continue(())
    }

    /// Assumes nothing about the terminal's size or contents.
    fn start_afresh(&mut self) {
        self.screen = Screen::default();
        self.app.resize(terminal::size());
    }

    fn draw(&mut self) -> std::io::Result<()> {
        if self.resuming && signals::is_in_foreground() {
            self.resuming = false;
            self.terminal.enter_again()?;
            self.start_afresh();
        }
        let frame = ui::draw(&self.app, self.app.theme());
        // A message that shows as sent is in the database, whatever happens to the process next.
        self.keeper.settle(TIME_TO_SAVE);
        let graphics = self.graphics.of(&frame.thumbnails);
        terminal::write(&self.screen.changes(frame, graphics))?;
        self.jobs.colours.work_on(|| self.app.uncoloured_code());
        Ok(())
    }
}
