//! Runs the chat: owns the terminal, feeds events to the app and carries out its effects.
//!
//! Every source of events has a thread of its own and sends into one channel. The thread that draws
//! waits for nothing but that channel.

mod clipboard;
mod colours;
mod editor;
mod event_loop;
mod export;
mod files;
mod graphics;
mod inbox;
mod input;
mod jobs;
mod keeping;
mod panics;
mod screen;
#[cfg_attr(not(unix), path = "no_signals.rs")]
mod signals;
mod terminal;
mod watcher;

use std::io::{IsTerminal, Write};
use std::sync::mpsc;

pub use signals::guard_files;

use crate::app::{App, Event, Settings, Start};
use crate::config::Folders;
use crate::error::{Error, Result, bail};
use crate::{printable, ui};
use event_loop::EventLoop;

#[cfg_attr(not(unix), allow(dead_code))]
#[allow(clippy::large_enum_variant, reason = "most messages are events, and a box would cost each an allocation")]
enum Message {
    App(Event),
    /// The engine's inbox has something.
    Engine,
    /// An escape sequence for the terminal.
    Write(String),
    Encoded(graphics::Key, graphics::Graphic),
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
pub fn run(folders: Folders, settings: Settings, start: Start) -> Result<()> {
    let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    if !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() || is_dumb {
        bail!("The chat needs a full-screen terminal for input and output. In a pipe or a script, use `sconce run`.");
    }
    let (sender, messages) = mpsc::channel();
    panics::catch(folders.state.join("sconce.log"));
    signals::listen(sender.clone()).map_err(cannot_start)?;
    let terminal = terminal::Guard::enter(settings.mouse).map_err(cannot_start)?;

    let (quantize, thumbnails) = (settings.load.quantize, settings.thumbnails);
    let (app, effects) = App::new(settings, terminal::size(), start);
    let mut screen = screen::Screen::default();
    terminal::write(&screen.changes(ui::draw(&app, app.theme()), Vec::new())).map_err(cannot_start)?;

    input::listen(sender.clone()).map_err(cannot_start)?;
    let keeper = keeping::spawn(&folders, sender.clone())?;
    let graphics = graphics::Graphics::start(thumbnails, sender.clone()).map_err(cannot_start)?;
    let jobs = jobs::Jobs::start(folders.clone(), quantize, sender)?;
    let (exit, app) = EventLoop::new(app, screen, graphics, terminal, jobs, &keeper).run(effects, &messages);
    app.left().into_iter().for_each(|left| left.record(&folders));
    for repo in app.unfinished_downloads() {
        let news = format!("The download of {repo} is kept as far as it came, and resumes when it is next asked for.");
        let _ = writeln!(std::io::stderr(), "{}", printable::text(&news));
    }
    let kept = keeper.finish().map_err(|cause| keeping::rescue(&app.into_unsaved(), &folders, &cause));
    signals::pass_on(exit);
    kept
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
