//! What the user can do. One table of these feeds the key map, the commands, the hints and the help.

mod key;
mod keymap;
mod table;

pub use key::Key;
pub use keymap::Keymap;
pub use table::{Binding, GROUPS, Group, Scope, bindings};

use super::draft::Edit;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Send,
    NewLine,
    Stop,
    Interrupt,
    Picker,
    Model,
    Adapter,
    Blend,
    Detail,
    Paste,
    Similar,
    Compare,
    /// By its place, from 0.
    KeepColumn(usize),
    SaveExample,
    Unload,
    Pull,
    Dashboard,
    Export,
    ClearCache,
    TimeLayers,
    Help,
    Quit,
    Complete,
    Editor,
    PageUp,
    PageDown,
    Top,
    Bottom,
    Redraw,
    #[cfg_attr(not(unix), allow(dead_code))]
    Suspend,
    Select,
    Find,
    Settings,
    System,
    Preset,
    Think,
    Speculate,
    Theme,
    Mouse,
    On(Verb),
    Keep(Keep),
    Edit(Edit),
    Nav(Nav),
    Pick(Pick),
    Board(Board),
}

/// What can be done to a message: the selected one, or else the latest that it makes sense for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Retry,
    Edit,
    Continue,
    LeaveOut,
    Pin,
    EarlierBranch,
    LaterBranch,
    Copy,
    CopyCode,
    Fold,
    Odds,
    Changes,
    Reroute,
}

/// What can be done with chats: the highlighted one while they are listed, or else the open one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    New,
    Private,
    List,
    Rename,
    Delete,
    Undelete,
    Export,
    Import,
}

/// Moving about in a list, a panel or the chat's messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nav {
    Up,
    Down,
    Left,
    Right,
    Next,
    Accept,
    Reset,
    Close,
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
