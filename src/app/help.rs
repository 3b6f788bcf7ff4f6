//! The contents of the help, laid out from the table of actions.

use super::action::{self, Binding};
use super::text;

/// Keys and what they do, at a column.
pub struct Cell {
    pub column: usize,
    pub text: String,
    pub is_key: bool,
}

pub const WIDTH: usize = 74;

pub fn rows(width: usize) -> Vec<Vec<Cell>> {
    let cell = |column, text, is_key| Cell { column, text, is_key };
    let pair = |binding: &Binding, column, keys_width| {
        [cell(column, keys(binding, keys_width), true), cell(column + keys_width + 2, binding.help.into(), false)]
    };
    let picker_heading = [Vec::new(), vec![cell(0, "In the picker".into(), false)]];
    if width < WIDTH {
        let stacked = |binding: &Binding| {
            let help = text::wrap(binding.help, width.saturating_sub(2));
            let keys = vec![cell(0, keys(binding, width), true)];
            std::iter::once(keys).chain(help.into_iter().map(|row| vec![cell(2, row, false)]))
        };
        let chat = action::CHAT.iter().chain(action::MOVING_AND_EDITING).flat_map(stacked);
        return chat.chain(picker_heading).chain(action::PICKER.iter().flat_map(stacked)).collect();
    }
    let half = WIDTH / 2;
    let [chat, picker] =
        [action::CHAT, action::PICKER].map(|table| table.iter().map(|binding| pair(binding, 0, half - 5).into()));
    let editing = action::MOVING_AND_EDITING
        .chunks(2)
        .map(|two| two.iter().zip([0, half + 1]).flat_map(|(binding, column)| pair(binding, column, 14)).collect());
    chat.chain([Vec::new()]).chain(editing).chain(picker_heading).chain(picker).collect()
}

/// As many of a binding's keys as fit, and its command.
fn keys(binding: &Binding, width: usize) -> String {
    let names = binding.keys.iter().map(ToString::to_string).chain(binding.command.map(String::from));
    let add = |list: String, name: String| {
        let longer = format!("{list}, {name}");
        if text::width(&longer) <= width { longer } else { list }
    };
    names.reduce(add).unwrap_or_default()
}
