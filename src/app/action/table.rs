//! The one table of actions, with their default keys.

use crossterm::event::KeyCode::{self, *};
use crossterm::event::KeyModifiers;

use super::{Action, Board, Keep, Key, Nav, Pick, Verb};
use crate::app::draft::Edit;

/// Where keys work. Those of `Chat` work everywhere, unless a narrower scope takes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Selection,
    Chats,
    Columns,
    Overriding,
    Panel,
    Picker,
    Dashboard,
    Chat,
}

#[derive(Debug)]
pub struct Group {
    pub title: &'static str,
    pub scope: Scope,
    pub bindings: &'static [Binding],
}

#[derive(Debug)]
pub struct Binding {
    pub action: Action,
    /// As under `[keys]` in the config.
    pub name: &'static str,
    /// The first is the one that hints show. A shared key goes to the first action that can run.
    pub keys: &'static [Key],
    /// With the name of its argument, if it takes one.
    pub command: Option<&'static str>,
    pub help: &'static str,
}

const fn plain(code: KeyCode) -> Key {
    Key(KeyModifiers::NONE, code)
}

const fn letter(c: char) -> Key {
    plain(Char(c))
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

const fn bind(action: Action, name: &'static str, keys: &'static [Key], help: &'static str) -> Binding {
    Binding { action, name, keys, command: None, help }
}

impl Binding {
    const fn or(self, command: &'static str) -> Self {
        Self { command: Some(command), ..self }
    }
}

use Action::{Board as OnBoard, Edit as Editing, Keep as Keeping, Nav as Go, On, Pick as Picking};

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    Group { title: "Chatting", scope: Scope::Chat, bindings: &[
        bind(Action::Send, "send", &[plain(Enter)], "send; while busy, queue"),
        bind(Action::NewLine, "new_line", &[alt(Enter), ctrl(Char('j')), shift(Enter)], "new line"),
        bind(Action::Stop, "stop", &[plain(Esc)], "stop, or close what is open"),
        bind(Action::Interrupt, "interrupt", &[ctrl(Char('c'))], "stop, else clear; twice to quit"),
        bind(Action::Complete, "complete", &[plain(Tab)], "complete a /command or an @file"),
        bind(Action::Picker, "picker", &[ctrl(Char('p'))], "pick models and specialists"),
        bind(Action::Model, "model", &[], "load a file, folder, name or repository").or("/model NAME"),
        bind(Action::Adapter, "adapter", &[], "use specialists, or auto, or none").or("/adapter NAME[:SCALE]"),
        bind(Action::Unload, "unload", &[], "free the memory of a model").or("/unload [NAME]"),
        bind(Action::Pull, "pull", &[], "download a model while you chat").or("/pull [REPO]"),
        bind(Action::Dashboard, "dashboard", &[plain(F(2))], "open or close the dashboard").or("/dashboard"),
        bind(Action::Help, "help", &[plain(F(1))], "show the keys and commands").or("/help"),
        bind(Action::Quit, "quit", &[ctrl(Char('d'))], "quit").or("/quit"),
    ] },
    Group { title: "Steering", scope: Scope::Chat, bindings: &[
        bind(On(Verb::Retry), "retry", &[ctrl(Char('r'))], "answer the last message again").or("/retry"),
        bind(On(Verb::Edit), "edit", &[alt(Char('e'))], "edit your last message").or("/edit"),
        bind(On(Verb::Continue), "continue", &[alt(Char('c'))], "go on with a cut-off answer").or("/continue"),
        bind(Action::Select, "select", &[shift(Up), alt(Up), ctrl(Up)], "select an earlier message").or("/select"),
        bind(On(Verb::EarlierBranch), "earlier_branch", &[shift(Left)], "the branch before"),
        bind(On(Verb::LaterBranch), "later_branch", &[shift(Right)], "the next branch"),
        bind(Action::Settings, "settings", &[plain(F(9))], "system prompt and sampling").or("/settings"),
        bind(Action::System, "system", &[], "set this chat's system prompt").or("/system [TEXT]"),
        bind(Action::Preset, "preset", &[], "use a preset's settings, or none").or("/preset NAME"),
        bind(Action::Think, "think", &[], "switch the model's reasoning").or("/think [on|off]"),
        bind(Action::Speculate, "speculate", &[], "choose where drafts come from").or("/speculate [HOW]"),
    ] },
    Group { title: "Specialists", scope: Scope::Chat, bindings: &[
        bind(Action::Compare, "compare", &[], "answer in 2 to 4 columns").or("/compare A B [-- TEXT]"),
        bind(On(Verb::Changes), "changes", &[alt(Char('s'))], "see what the specialist changes").or("/changes"),
        bind(On(Verb::Reroute), "reroute", &[alt(Char('a'))], "override the choice of auto").or("/reroute"),
        bind(Action::Blend, "blend", &[], "let auto blend its best specialists").or("/blend K"),
        bind(Action::Similar, "similar", &[], "the cosine of two texts").or("/similar TEXT | TEXT"),
    ] },
    Group { title: "Reading", scope: Scope::Chat, bindings: &[
        bind(Action::Find, "find", &[ctrl(Char('s'))], "find in this chat").or("/find [TEXT]"),
        bind(On(Verb::Pin), "pin", &[alt(Char('m'))], "keep your last message in the context").or("/pin"),
        bind(Action::Paste, "paste", &[ctrl(Char('v'))], "paste the clipboard's picture").or("/paste"),
        bind(Action::Detail, "detail", &[], "set how finely pictures are seen").or("/detail LEVEL"),
        bind(On(Verb::Copy), "copy", &[alt(Char('w'))], "copy the last answer").or("/copy"),
        bind(On(Verb::CopyCode), "copy_code", &[alt(Char('y'))], "copy its code; again for the next block").or("/code [N]"),
        bind(On(Verb::Fold), "reasoning", &[alt(Char('r'))], "show or fold the reasoning").or("/reasoning"),
        bind(On(Verb::Odds), "probabilities", &[plain(F(8))], "colour tokens by probability").or("/probabilities"),
        bind(Action::Theme, "theme", &[], "try the themes").or("/theme [NAME]"),
        bind(Action::Mouse, "mouse", &[], "give the mouse to the terminal, or back").or("/mouse"),
        bind(Action::PageUp, "page_up", &[plain(PageUp)], "scroll up"),
        bind(Action::PageDown, "page_down", &[plain(PageDown)], "scroll down"),
        bind(Action::Top, "top", &[ctrl(Home)], "start of the chat"),
        bind(Action::Bottom, "bottom", &[ctrl(End)], "end of the chat"),
        bind(Action::Redraw, "redraw", &[ctrl(Char('l'))], "redraw the screen"),
        #[cfg(unix)]
        bind(Action::Suspend, "suspend", &[ctrl(Char('z'))], "suspend"),
    ] },
    Group { title: "Chats", scope: Scope::Chat, bindings: &[
        bind(Keeping(Keep::New), "new_chat", &[ctrl(Char('n'))], "start a new chat").or("/new"),
        bind(Keeping(Keep::Private), "private_chat", &[], "start a chat that is not saved").or("/private"),
        bind(Keeping(Keep::List), "chats", &[ctrl(Char('o'))], "list and search the saved chats").or("/chats [WORDS]"),
        bind(Keeping(Keep::Rename), "rename", &[], "give this chat a title").or("/rename TITLE"),
        bind(Keeping(Keep::Delete), "delete", &[], "delete this chat").or("/delete"),
        bind(Keeping(Keep::Undelete), "undelete", &[], "bring a deleted chat back").or("/undelete"),
        bind(Keeping(Keep::Export), "export", &[], "save as Markdown, or JSON for json").or("/export [PATH]"),
        bind(Keeping(Keep::Import), "import", &[], "open a chat that was exported as JSON").or("/import PATH"),
    ] },
    Group { title: "Writing", scope: Scope::Chat, bindings: &[
        bind(Action::Editor, "editor", &[ctrl(Char('g'))], "write in $EDITOR").or("/editor"),
        bind(Editing(Edit::Up), "up", &[plain(Up)], "row up, then earlier input"),
        bind(Editing(Edit::Down), "down", &[plain(Down)], "row down, then later input"),
        bind(Editing(Edit::Undo), "undo", &[ctrl(Char('_')), alt(Char('z')), ctrl(Char('/')), ctrl(Char('-'))], "undo"),
        bind(Editing(Edit::Redo), "redo", &[alt(Char('_')), alt(Char('/'))], "redo"),
        bind(Editing(Edit::Left), "left", &[ctrl(Char('b')), plain(Left)], "left"),
        bind(Editing(Edit::Right), "right", &[ctrl(Char('f')), plain(Right)], "right"),
        bind(Editing(Edit::WordLeft), "word_left", &[alt(Char('b')), ctrl(Left), alt(Left)], "word left"),
        bind(Editing(Edit::WordRight), "word_right", &[alt(Char('f')), ctrl(Right), alt(Right)], "word right"),
        bind(Editing(Edit::LineStart), "line_start", &[ctrl(Char('a')), plain(Home)], "start of the line"),
        bind(Editing(Edit::LineEnd), "line_end", &[ctrl(Char('e')), plain(End)], "end of the line"),
        bind(Editing(Edit::DeleteLeft), "delete_left", &[plain(Backspace), ctrl(Char('h')), shift(Backspace)], "delete left"),
        bind(Editing(Edit::DeleteRight), "delete_right", &[plain(Delete), ctrl(Char('d'))], "delete right"),
        bind(Editing(Edit::CutToSpace), "cut_to_space", &[ctrl(Char('w'))], "cut back to a space"),
        bind(Editing(Edit::CutWordLeft), "cut_word_left", &[alt(Backspace), ctrl(Backspace)], "cut the last word"),
        bind(Editing(Edit::CutWordRight), "cut_word_right", &[alt(Char('d')), ctrl(Delete)], "cut the next word"),
        bind(Editing(Edit::CutToStart), "cut_to_start", &[ctrl(Char('u'))], "cut to the start"),
        bind(Editing(Edit::CutToEnd), "cut_to_end", &[ctrl(Char('k'))], "cut to the end"),
        bind(Editing(Edit::PasteCut), "paste_cut", &[ctrl(Char('y'))], "paste what was cut"),
        bind(Editing(Edit::Transpose), "transpose", &[ctrl(Char('t'))], "swap two characters"),
    ] },
    Group { title: "On a selected message", scope: Scope::Selection, bindings: &[
        bind(Go(Nav::Up), "message_up", &[plain(Up), letter('k'), shift(Up), alt(Up), ctrl(Up)], "the message before"),
        bind(Go(Nav::Down), "message_down", &[plain(Down), letter('j'), shift(Down), alt(Down), ctrl(Down)], "the next message"),
        bind(On(Verb::EarlierBranch), "message_earlier_branch", &[plain(Left), letter('h')], "the branch before"),
        bind(On(Verb::LaterBranch), "message_later_branch", &[plain(Right), letter('l')], "the next branch"),
        bind(On(Verb::Edit), "message_edit", &[letter('e'), plain(Enter)], "edit it, on a new branch"),
        bind(On(Verb::Retry), "message_retry", &[letter('r')], "answer again, on a new branch"),
        bind(On(Verb::Continue), "message_continue", &[letter('n')], "go on with it"),
        bind(On(Verb::LeaveOut), "message_leave_out", &[letter('x')], "leave it out of the context, or put it back"),
        bind(On(Verb::Pin), "message_pin", &[letter('m')], "pin it, so that it stays in the context"),
        bind(On(Verb::Copy), "message_copy", &[letter('c')], "copy it"),
        bind(On(Verb::CopyCode), "message_copy_code", &[letter('y')], "copy its code; again for the next block"),
        bind(On(Verb::Fold), "message_reasoning", &[letter('t')], "show or fold its reasoning"),
        bind(On(Verb::Odds), "message_probabilities", &[letter('p')], "look at its tokens"),
        bind(On(Verb::Changes), "message_changes", &[letter('s')], "see what its specialist changes"),
        bind(On(Verb::Reroute), "message_reroute", &[letter('a')], "override the choice of auto"),
    ] },
    Group { title: "In a comparison", scope: Scope::Columns, bindings: &[
        bind(Action::KeepColumn(0), "keep_column_1", &[letter('1')], "keep the first column"),
        bind(Action::KeepColumn(1), "keep_column_2", &[letter('2')], "keep the second"),
        bind(Action::KeepColumn(2), "keep_column_3", &[letter('3')], "keep the third"),
        bind(Action::KeepColumn(3), "keep_column_4", &[letter('4')], "keep the fourth"),
    ] },
    Group { title: "While overriding auto", scope: Scope::Overriding, bindings: &[
        bind(Action::SaveExample, "save_example", &[ctrl(Char('s'))], "use it, and save the message as an example"),
    ] },
    Group { title: "In the list of chats", scope: Scope::Chats, bindings: &[
        bind(Keeping(Keep::Rename), "chats_rename", &[ctrl(Char('r'))], "rename"),
        bind(Keeping(Keep::Delete), "chats_delete", &[ctrl(Char('x'))], "delete"),
        bind(Keeping(Keep::Undelete), "chats_undelete", &[ctrl(Char('y')), ctrl(Char('_')), alt(Char('z'))], "undo the delete"),
        bind(Keeping(Keep::Export), "chats_export", &[ctrl(Char('s'))], "save as Markdown"),
    ] },
    Group { title: "In lists and panels", scope: Scope::Panel, bindings: &[
        bind(Go(Nav::Up), "panel_up", &[plain(Up)], "up, or the match before"),
        bind(Go(Nav::Down), "panel_down", &[plain(Down)], "down, or the next match"),
        bind(Go(Nav::Left), "panel_left", &[plain(Left)], "lower a setting, or the token before"),
        bind(Go(Nav::Right), "panel_right", &[plain(Right)], "raise a setting, or the next token"),
        bind(Go(Nav::Next), "panel_next", &[plain(Tab)], "the next row, or the next unlikely token"),
        bind(Go(Nav::Accept), "panel_accept", &[plain(Enter)], "open, use or change"),
        bind(Go(Nav::Reset), "panel_reset", &[plain(Delete), plain(Backspace)], "put a setting back to its default"),
        bind(Go(Nav::Close), "panel_close", &[plain(Esc)], "close"),
    ] },
    // None is a plain letter, because the input stays in use. The commands work in the chat too.
    Group { title: "On the dashboard", scope: Scope::Dashboard, bindings: &[
        bind(OnBoard(Board::ZoomNext), "dashboard_zoom", &[plain(Tab)], "zoom in on the next panel"),
        bind(OnBoard(Board::ZoomPrevious), "dashboard_zoom_back", &[shift(Tab)], "zoom in on the panel before"),
        bind(OnBoard(Board::Pause), "dashboard_pause", &[plain(F(3))], "pause the view; recording goes on"),
        bind(OnBoard(Board::Span), "dashboard_span", &[plain(F(4))], "change the time span"),
        bind(Action::Export, "dashboard_export", &[plain(F(5))], "save as JSON, or CSV for csv or *.csv").or("/export-history [PATH]"),
        bind(Action::ClearCache, "dashboard_clear_cache", &[plain(F(6))], "empty the KV cache").or("/clear-cache"),
        bind(Action::TimeLayers, "dashboard_time_layers", &[plain(F(7))], "time a GPU's layers, which slows it").or("/time-layers"),
        bind(OnBoard(Board::Back), "dashboard_back", &[plain(Esc)], "zoom out, else close"),
    ] },
    Group { title: "In the picker", scope: Scope::Picker, bindings: &[
        bind(Picking(Pick::Up), "picker_up", &[plain(Up)], "row up"),
        bind(Picking(Pick::Down), "picker_down", &[plain(Down)], "row down"),
        bind(Picking(Pick::Left), "picker_left", &[plain(Left)], "to the models"),
        bind(Picking(Pick::Right), "picker_right", &[plain(Right)], "to the specialists"),
        bind(Picking(Pick::Use), "picker_use", &[plain(Enter)], "use the model, or the specialist alone"),
        bind(Picking(Pick::Toggle), "picker_toggle", &[letter(' ')], "stack or unstack; load and stay here"),
        bind(Picking(Pick::Weaker), "picker_weaker", &[letter('['), shift(Left)], "lower the specialist's scale"),
        bind(Picking(Pick::Stronger), "picker_stronger", &[letter(']'), shift(Right)], "raise the specialist's scale"),
        bind(Picking(Pick::Base), "picker_base", &[ctrl(Char('b'))], "back to the base model"),
        bind(Picking(Pick::Unload), "picker_unload", &[ctrl(Char('x')), plain(Delete)], "unload the model"),
        bind(Action::Pull, "picker_pull", &[ctrl(Char('g'))], "get a model from Hugging Face"),
        bind(Picking(Pick::OtherColumn), "picker_column", &[plain(Tab)], "the other column"),
        bind(Picking(Pick::Close), "picker_close", &[plain(Esc)], "cancel a load begun here, else close"),
    ] },
];

pub fn bindings() -> impl Iterator<Item = (Scope, &'static Binding)> {
    GROUPS.iter().flat_map(|group| group.bindings.iter().map(|binding| (group.scope, binding)))
}
