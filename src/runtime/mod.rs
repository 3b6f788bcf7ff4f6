//! Runs the chat: owns the terminal, feeds events to the app and carries out its effects.
//!
//! Every source of events has a thread of its own and sends into one channel. The thread that draws
//! waits for nothing but that channel.

mod event_loop;
mod export;
mod inbox;
mod input;
mod jobs;
mod panics;
mod screen;
#[cfg_attr(not(unix), path = "no_signals.rs")]
mod signals;
mod terminal;
mod watcher;

use std::io::IsTerminal;
use std::sync::mpsc;

pub use signals::guard_mapped_files;

use crate::app::{App, Event, Settings};
use crate::config::Folders;
use crate::engine::protocol::{LoadOptions, Request};
use crate::error::{Error, Result, bail};
use crate::theme::{Depth, Theme};
use crate::ui;
use event_loop::EventLoop;

/// What the command line and the config have settled for a chat.
pub struct Launch {
    pub folders: Folders,
    /// The `-m` argument, not yet resolved.
    pub model: Option<String>,
    /// The `-a` arguments, not yet resolved.
    pub adapters: Vec<String>,
    /// How to load any model; `path` is filled in for each.
    pub load: LoadOptions,
    /// How to answer; `prompt` is filled in for each message.
    pub request: Request,
    pub system: Option<String>,
    /// `--system` was given, which wins over a specialist's system prompt.
    pub system_is_explicit: bool,
    pub read_ahead: bool,
    pub theme: String,
    pub mouse: bool,
    /// Problems with the config, to show in the transcript.
    pub notices: Vec<String>,
}

#[cfg_attr(not(unix), allow(dead_code))]
#[allow(clippy::large_enum_variant, reason = "most messages are events, and a box would cost each an allocation")]
enum Message {
    App(Event),
    /// The engine's inbox has something.
    Engine,
    Resized,
    Suspend,
    Resume,
    Exit(Exit),
}

#[cfg_attr(not(unix), allow(dead_code))]
enum Exit {
    Quit,
    Signal(i32),
    TerminalClosed,
}

type Sender = mpsc::Sender<Message>;

/// Runs the full-screen chat until the user quits.
pub fn run(launch: Launch) -> Result<()> {
    let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    if !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() || is_dumb {
        bail!("The chat needs a full-screen terminal for input and output. In a pipe or a script, use `sconce run`.");
    }
    let Launch {
        folders,
        model,
        adapters,
        load,
        request,
        system,
        system_is_explicit,
        read_ahead,
        theme,
        mouse,
        mut notices,
    } = launch;
    let (theme, problems) = Theme::load(&theme, &folders.themes, Depth::detect(|name| std::env::var(name).ok()));
    notices.extend(problems);

    let (sender, messages) = mpsc::channel();
    guard_mapped_files();
    panics::catch(folders.state.join("sconce.log"));
    signals::listen(sender.clone()).map_err(cannot_start)?;
    let terminal = terminal::Guard::enter(mouse).map_err(cannot_start)?;

    let (quantize, models_folder, adapters_folder) = (load.quantize, folders.models.clone(), folders.adapters.clone());
    let settings = Settings { load, request, system, system_is_explicit, read_ahead, models_folder, adapters_folder };
    let (app, effects) = App::new(settings, terminal::size(), model, adapters, notices);
    let mut screen = screen::Screen::default();
    terminal::write(&screen.changes(ui::draw(&app, &theme))).map_err(cannot_start)?;

    input::listen(sender.clone()).map_err(cannot_start)?;
    let jobs = jobs::Jobs::start(folders, quantize, sender)?;
    let exit = EventLoop::new(app, theme, screen, terminal, jobs).run(effects, &messages);
    signals::pass_on(exit);
    Ok(())
}

fn cannot_start(cause: std::io::Error) -> Error {
    Error::new(format!("The chat could not start: {cause}. `sconce run` works without the full screen."))
}

/// The channel closes only when the chat has ended, and then nobody needs the event.
fn send(sender: &Sender, event: Event) {
    let _ = sender.send(Message::App(event));
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().name(name.into()).spawn(work).map(drop)
}
