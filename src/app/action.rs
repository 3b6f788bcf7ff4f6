//! The one table of actions, from which the key map, the commands, the hints and the help are made.

use std::fmt;

use crossterm::event::KeyCode::{self, *};
use crossterm::event::{KeyEvent, KeyModifiers};

use super::draft::Edit;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Send,
    NewLine,
    Stop,
    Interrupt,
    NewChat,
    Retry,
    Picker,
    Model,
    Adapter,
    Unload,
    Dashboard,
    Export,
    ClearCache,
    TimeLayers,
    Help,
    Quit,
    Complete,
    PageUp,
    PageDown,
    Top,
    Bottom,
    Redraw,
    #[cfg_attr(not(unix), allow(dead_code))]
    Suspend,
    Edit(Edit),
    Pick(Pick),
    Board(Board),
}

/// What can be done on the dashboard alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Board {
    Pause,
    Span,
    ZoomNext,
    ZoomPrevious,
    Back,
}

/// What can be done in the picker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pick {
    Use,
    Toggle,
    Weaker,
    Stronger,
    Base,
    Unload,
    OtherColumn,
    Close,
    Up,
    Down,
    Left,
    Right,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(pub KeyModifiers, pub KeyCode);

#[derive(Debug)]
pub struct Binding {
    pub action: Action,
    /// The first is the one that hints show. A shared key goes to the first action that can run.
    pub keys: &'static [Key],
    /// With the name of its argument, if it takes one.
    pub command: Option<&'static str>,
    pub help: &'static str,
}

const fn plain(code: KeyCode) -> Key {
    Key(KeyModifiers::NONE, code)
}

const fn ctrl(code: KeyCode) -> Key {
    Key(KeyModifiers::CONTROL, code)
}

const fn alt(code: KeyCode) -> Key {
    Key(KeyModifiers::ALT, code)
}

const fn shift(code: KeyCode) -> Key {
    Key(KeyModifiers::SHIFT, code)
}

const fn bind(action: Action, keys: &'static [Key], help: &'static str) -> Binding {
    Binding { action, keys, command: None, help }
}

const fn command(action: Action, keys: &'static [Key], command: &'static str, help: &'static str) -> Binding {
    Binding { action, keys, command: Some(command), help }
}

const fn edit(edit: Edit, keys: &'static [Key], help: &'static str) -> Binding {
    bind(Action::Edit(edit), keys, help)
}

const fn pick(pick: Pick, keys: &'static [Key], help: &'static str) -> Binding {
    bind(Action::Pick(pick), keys, help)
}

pub const CHAT: &[Binding] = &[
    bind(Action::Send, &[plain(Enter)], "send; while busy, queue"),
    bind(Action::NewLine, &[alt(Enter), ctrl(Char('j')), shift(Enter)], "new line"),
    bind(Action::Stop, &[plain(Esc)], "stop, or close what is open"),
    bind(Action::Interrupt, &[ctrl(Char('c'))], "stop, else clear; twice to quit"),
    command(Action::NewChat, &[ctrl(Char('n'))], "/new", "start a new chat"),
    command(Action::Retry, &[ctrl(Char('r'))], "/retry", "answer the last message again"),
    bind(Action::Picker, &[ctrl(Char('p'))], "pick models and specialists"),
    command(Action::Model, &[], "/model NAME", "load a file, folder, name or repository"),
    command(Action::Adapter, &[], "/adapter NAME[:SCALE]", "use one or more specialists, or none"),
    command(Action::Unload, &[], "/unload [NAME]", "free the memory of a model"),
    command(Action::Dashboard, &[plain(F(2))], "/dashboard", "open or close the dashboard"),
    command(Action::Help, &[plain(F(1))], "/help", "show the keys and commands"),
    command(Action::Quit, &[ctrl(Char('d'))], "/quit", "quit"),
];

/// In pairs, which the help sets side by side.
pub const MOVING_AND_EDITING: &[Binding] = &[
    bind(Action::PageUp, &[plain(PageUp)], "scroll up"),
    bind(Action::PageDown, &[plain(PageDown)], "scroll down"),
    bind(Action::Top, &[ctrl(Home)], "start of the chat"),
    bind(Action::Bottom, &[ctrl(End)], "end of the chat"),
    edit(Edit::Left, &[ctrl(Char('b')), plain(Left)], "left"),
    edit(Edit::Right, &[ctrl(Char('f')), plain(Right)], "right"),
    edit(Edit::WordLeft, &[alt(Char('b')), ctrl(Left), alt(Left)], "word left"),
    edit(Edit::WordRight, &[alt(Char('f')), ctrl(Right), alt(Right)], "word right"),
    edit(Edit::LineStart, &[ctrl(Char('a')), plain(Home)], "start of the line"),
    edit(Edit::LineEnd, &[ctrl(Char('e')), plain(End)], "end of the line"),
    edit(Edit::CutToSpace, &[ctrl(Char('w'))], "cut back to a space"),
    edit(Edit::CutWordRight, &[alt(Char('d')), ctrl(Delete)], "cut the next word"),
    edit(Edit::CutToStart, &[ctrl(Char('u'))], "cut to the start"),
    edit(Edit::CutToEnd, &[ctrl(Char('k'))], "cut to the end"),
    edit(Edit::CutWordLeft, &[alt(Backspace), ctrl(Backspace)], "cut the last word"),
    edit(Edit::PasteCut, &[ctrl(Char('y'))], "paste what was cut"),
    bind(Action::Redraw, &[ctrl(Char('l'))], "redraw the screen"),
    bind(Action::Complete, &[plain(Tab)], "complete a command"),
    #[cfg(unix)]
    bind(Action::Suspend, &[ctrl(Char('z'))], "suspend"),
];

pub const PICKER: &[Binding] = &[
    pick(Pick::Use, &[plain(Enter)], "use the model, or the specialist alone"),
    pick(Pick::Toggle, &[plain(Char(' '))], "stack or unstack; load and stay here"),
    pick(Pick::Weaker, &[plain(Char('[')), shift(Left)], "lower the specialist's scale"),
    pick(Pick::Stronger, &[plain(Char(']')), shift(Right)], "raise the specialist's scale"),
    pick(Pick::Base, &[ctrl(Char('b'))], "back to the base model"),
    pick(Pick::Unload, &[ctrl(Char('x')), plain(Delete)], "unload the model"),
    pick(Pick::OtherColumn, &[plain(Tab)], "the other column"),
    pick(Pick::Close, &[plain(Esc)], "cancel a load begun here, else close"),
];

/// None is a plain letter, because the input stays in use. The commands work in the chat too.
pub const DASHBOARD: &[Binding] = &[
    bind(Action::Board(Board::ZoomNext), &[plain(Tab)], "zoom in on the next panel"),
    bind(Action::Board(Board::ZoomPrevious), &[shift(Tab)], "zoom in on the panel before"),
    bind(Action::Board(Board::Pause), &[plain(F(3))], "pause the view; recording goes on"),
    bind(Action::Board(Board::Span), &[plain(F(4))], "change the time span"),
    command(Action::Export, &[plain(F(5))], "/export-history [PATH]", "save as JSON, or CSV for csv or *.csv"),
    command(Action::ClearCache, &[plain(F(6))], "/clear-cache", "empty the KV cache"),
    command(Action::TimeLayers, &[plain(F(7))], "/time-layers", "time a GPU's layers, which slows it"),
    bind(Action::Board(Board::Back), &[plain(Esc)], "zoom out, else close"),
];

/// Too plain to take up room in the help.
const OBVIOUS_IN_PICKER: &[Binding] = &[
    pick(Pick::Up, &[plain(Up)], "row up"),
    pick(Pick::Down, &[plain(Down)], "row down"),
    pick(Pick::Left, &[plain(Left)], "models"),
    pick(Pick::Right, &[plain(Right)], "specialists"),
];

const OBVIOUS: &[Binding] = &[
    edit(Edit::Up, &[plain(Up)], "row up"),
    edit(Edit::Down, &[plain(Down)], "row down"),
    edit(Edit::DeleteLeft, &[plain(Backspace), ctrl(Char('h')), shift(Backspace)], "delete left"),
    edit(Edit::DeleteRight, &[plain(Delete), ctrl(Char('d'))], "delete right"),
];

pub fn bindings() -> impl Iterator<Item = &'static Binding> {
    [PICKER, OBVIOUS_IN_PICKER, DASHBOARD, CHAT, MOVING_AND_EDITING, OBVIOUS].into_iter().flatten()
}

impl Action {
    /// The name of its first key, such as `Ctrl+N`.
    pub fn key(self) -> String {
        let key = bindings().find(|binding| binding.action == self).and_then(|binding| binding.keys.first());
        key.map(Key::to_string).unwrap_or_default()
    }
}

impl From<KeyEvent> for Key {
    fn from(event: KeyEvent) -> Self {
        match event.code {
            // Caps Lock must not turn the shortcuts off.
            Char(c) => Self(event.modifiers - KeyModifiers::SHIFT, Char(c.to_ascii_lowercase())),
            BackTab => Self(event.modifiers | KeyModifiers::SHIFT, Tab),
            code => Self(event.modifiers, code),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let names = [(KeyModifiers::CONTROL, "Ctrl+"), (KeyModifiers::ALT, "Alt+"), (KeyModifiers::SHIFT, "Shift+")];
        for (_, name) in names.iter().filter(|(modifier, _)| self.0.contains(*modifier)) {
            f.write_str(name)?;
        }
        match self.1 {
            Char(' ') => f.write_str("Space"),
            Char(c) => write!(f, "{}", c.to_ascii_uppercase()),
            F(number) => write!(f, "F{number}"),
            Left => f.write_str("←"),
            Right => f.write_str("→"),
            code => write!(f, "{code:?}"),
        }
    }
}
