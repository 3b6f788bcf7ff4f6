//! Turns a frame into the bytes that take the terminal to it from the frame before.
//!
//! ratatui's own back end writes to the terminal on every draw, spells the 16 colours as 256, and
//! trusts the terminal to agree on the width of an emoji.

use std::fmt::Write;
use std::sync::{Arc, Weak};

use ratatui::buffer::{Cell, CellWidth};
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier};

use super::graphics::Graphic;
use crate::app::text;
use crate::ui::Frame;

/// Starts a synchronised update and hides the cursor.
const BEGIN: &str = "\x1b[?2026h\x1b[?25l";
const END: &str = "\x1b[?2026l";

#[derive(Default)]
pub struct Screen {
    shown: Frame,
    /// They lie over the cells of their places.
    graphics: Vec<(Rect, Arc<Graphic>)>,
    uploaded: Vec<Weak<Graphic>>,
}

impl Screen {
    /// Empty if `frame` is already shown.
    pub fn changes(&mut self, frame: Frame, graphics: Vec<(Rect, Arc<Graphic>)>) -> String {
        if frame == self.shown && graphics == self.graphics {
            return String::new();
        }
        let mut out = String::from(BEGIN);
        if frame.cells.area != self.shown.cells.area {
            out.push_str("\x1b[m\x1b[2J");
            self.shown.cells = ratatui::buffer::Buffer::empty(frame.cells.area);
            self.graphics.clear();
        }
        let (staying, gone): (Vec<_>, Vec<_>) = self.graphics.drain(..).partition(|old| graphics.contains(old));
        // No frame has this style, so their cells are written again, which erases them.
        gone.iter().for_each(|(place, _)| self.shown.cells.set_style(*place, Modifier::RAPID_BLINK));
        let covered: Vec<_> = staying.iter().map(|(place, _)| *place).collect();
        let width = usize::from(frame.cells.area.width).max(1);
        for (y, (old, new)) in self.shown.cells.content.chunks(width).zip(frame.cells.content.chunks(width)).enumerate()
        {
            paint_row(old, new, y, &covered, &mut out);
        }
        for new @ (place, _) in graphics.iter().filter(|new| !staying.contains(new)) {
            self.place(new, &frame.cells[(place.x.saturating_sub(1), place.y)], &mut out);
        }
        if let Some(cursor) = frame.cursor {
            move_to(cursor.x.into(), cursor.y.into(), &mut out);
            out.push_str("\x1b[?25h");
        }
        (self.shown, self.graphics) = (frame, graphics);
        out + END
    }

    /// What the picture leaves of its place gets the background of the cell `beside` it.
    fn place(&mut self, (place, graphic): &(Rect, Arc<Graphic>), beside: &Cell, out: &mut String) {
        self.uploaded.retain(|known| known.strong_count() > 0);
        if !self.uploaded.iter().any(|known| known.as_ptr() == Arc::as_ptr(graphic)) {
            self.uploaded.push(Arc::downgrade(graphic));
            out.push_str(&graphic.upload);
        }
        for (row, y) in graphic.rows.iter().zip(usize::from(place.y)..) {
            move_to(place.x.into(), y, out);
            set_style(beside, out);
            out.extend([row, "\x1b[m"]);
        }
    }
}

fn paint_row(old: &[Cell], new: &[Cell], y: usize, covered: &[Rect], out: &mut String) {
    let differs = |&x: &usize| old[x] != new[x];
    let (Some(first), Some(last)) = ((0..new.len()).find(differs), (0..new.len()).rfind(differs)) else { return };
    // A cluster that the terminal draws wider than it should spills over its neighbours, old or new.
    let (mut x, last) = if old.iter().chain(new).any(is_doubtful) { (0, new.len() - 1) } else { (first, last) };
    let mut style = None;
    move_to(x, y, out);
    while x <= last {
        if let Some(place) = covered.iter().find(|place| place.contains((x as u16, y as u16).into())) {
            x = place.right().into();
            move_to(x, y, out);
            continue;
        }
        let cell = &new[x];
        if style.replace(cell.style()) != Some(cell.style()) {
            set_style(cell, out);
        }
        let width = usize::from(cell.cell_width()).max(1);
        if is_doubtful(cell) {
            // Blanks first and a move after, in case the terminal gives it another width.
            out.push_str(&" ".repeat(width));
            move_to(x, y, out);
            out.push_str(cell.symbol());
            move_to(x + width, y, out);
        } else {
            out.push_str(cell.symbol());
        }
        x += width;
    }
    out.push_str("\x1b[m");
}

/// Terminals agree on the width of European letters, punctuation, lines and braille, and of little else.
fn is_doubtful(cell: &Cell) -> bool {
    let mut chars = cell.symbol().chars();
    let first = chars.next();
    // Nearly every cell of a chart ends here, without a look-up of its width.
    if chars.as_str().is_empty() && first.is_some_and(|c| text::is_plain(c) || matches!(c, '\u{2800}'..'\u{2900}')) {
        return false;
    }
    let is_plain = matches!(first, Some(..'\u{530}' | '\u{2010}'..'\u{2600}' | '\u{2800}'..'\u{2900}'));
    !is_plain || chars.next().is_some() || cell.cell_width() != 1
}

fn move_to(x: usize, y: usize, out: &mut String) {
    let _ = write!(out, "\x1b[{};{}H", y + 1, x + 1);
}

fn set_style(cell: &Cell, out: &mut String) {
    use Modifier as M;
    out.push_str("\x1b[0");
    for (modifier, code) in [
        (M::BOLD, ";1"),
        (M::DIM, ";2"),
        (M::ITALIC, ";3"),
        (M::UNDERLINED, ";4"),
        (M::REVERSED, ";7"),
        (M::CROSSED_OUT, ";9"),
    ] {
        if cell.modifier.contains(modifier) {
            out.push_str(code);
        }
    }
    set_colour(cell.fg, 30, out);
    set_colour(cell.bg, 40, out);
    out.push('m');
}

/// `base` is 30 for the foreground and 40 for the background.
fn set_colour(colour: Color, base: u8, out: &mut String) {
    use Color::*;
    let normal = [Black, Red, Green, Yellow, Blue, Magenta, Cyan, Gray];
    let bright = [DarkGray, LightRed, LightGreen, LightYellow, LightBlue, LightMagenta, LightCyan, White];
    let mut named = normal.into_iter().zip(base..).chain(bright.into_iter().zip(base + 60..));
    let _ = match colour {
        Indexed(index) => write!(out, ";{};5;{index}", base + 8),
        Rgb(red, green, blue) => write!(out, ";{};2;{red};{green};{blue}", base + 8),
        _ => named.find(|(name, _)| *name == colour).map_or(Ok(()), |(_, code)| write!(out, ";{code}")),
    };
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroU16;

    use ratatui::buffer::Buffer;
    use ratatui::style::Style;

    use super::*;

    fn frame(text: &str, style: Style) -> Frame {
        let mut cells = Buffer::empty(Rect::new(0, 0, 12, 1));
        cells.set_string(0, 0, text, style);
        Frame { cells, ..Frame::default() }
    }

    #[test]
    fn a_frame_that_is_already_shown_writes_nothing() {
        let mut screen = Screen::default();
        assert!(screen.changes(frame("one two", Style::new()), Vec::new()).contains("one two"));
        assert_eq!(screen.changes(frame("one two", Style::new()), Vec::new()), "");
        assert!(!screen.changes(frame("one three", Style::new()), Vec::new()).contains("one"));
    }

    #[test]
    fn a_graphic_is_uploaded_once_left_alone_while_it_stays_and_erased_when_it_goes() {
        let (mut screen, graphic) =
            (Screen::default(), Arc::new(Graphic { upload: "UP".into(), rows: vec!["PIC".into()] }));
        let mut show = |text, x: Option<u16>| {
            let graphics = x.map(|x| (Rect::new(x, 0, 3, 1), graphic.clone()));
            let out = screen.changes(frame(text, Style::new()), graphics.into_iter().collect());
            ["UP", "PIC", "###"].map(|part| out.contains(part))
        };
        assert_eq!([show("a###b", Some(1)), show("c###d", Some(1))], [[true; 3], [false; 3]]);
        assert_eq!([show("cc###", Some(2)), show("cc###", None)], [[false, true, true], [false, false, true]]);
    }

    #[test]
    fn named_colours_use_the_codes_that_every_terminal_has() {
        let style = Style::new().fg(Color::Cyan).bg(Color::LightRed).add_modifier(Modifier::BOLD);
        assert!(Screen::default().changes(frame("x", style), Vec::new()).contains("\x1b[0;1;36;101mx"));
    }

    #[test]
    fn text_keeps_its_column_whatever_width_the_terminal_gives_an_emoji() {
        let mut terminal = vt100::Parser::new(NonZeroU16::MIN, NonZeroU16::new(12).unwrap(), 0);
        let mut screen = Screen::default();
        for text in ["abcd|", "⚠️ab|", "日本|", "a日b|", "\u{fffd}abc|", "👨‍👩‍👧ab|", "abcd|"] {
            terminal.process(screen.changes(frame(text, Style::new()), Vec::new()).as_bytes());
            assert_eq!(terminal.screen().cell(0, 4).unwrap().contents(), "|", "{text}");
        }
        assert_eq!(terminal.screen().contents().trim_end(), "abcd|");
    }
}
