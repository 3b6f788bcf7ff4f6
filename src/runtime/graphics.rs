//! Encodes thumbnails for a terminal that has graphics, off the thread that draws.

use std::collections::HashMap;
use std::sync::{Arc, mpsc};

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect, Size};
use ratatui::style::Color;
use ratatui::widgets::Widget;
use ratatui_image::Image;
use ratatui_image::protocol::{Protocol, iterm2::Iterm2, kitty::Kitty, sixel::Sixel};

use super::{Message, Sender, terminal};
use crate::config::{Thumbnails, variable};
use crate::engine::protocol::Picture;
use crate::ui::Thumbnail;

const MOST_KEPT: usize = 64;
/// The primary device attributes, of which the fourth is sixel; and the secondary ones, which have kitty's version.
const QUESTIONS: [&str; 2] = ["\x1b[c", "\x1b[>c"];

#[derive(Debug, PartialEq, Eq)]
pub struct Graphic {
    /// What the terminal must have been sent once.
    pub upload: String,
    /// To write from the start of each row of its place.
    pub rows: Vec<String>,
}

/// A picture's id, the pixels of a cell, and its width in cells.
pub type Key = (u128, [u32; 2], u16);

pub struct Graphics {
    pub kind: Thumbnails,
    /// `None` while it is being encoded, or if it cannot be.
    kept: HashMap<Key, Option<Arc<Graphic>>>,
    requests: mpsc::Sender<(Key, Thumbnail, Thumbnails)>,
}

impl Graphics {
    pub fn start(kind: Thumbnails, sender: Sender) -> std::io::Result<Self> {
        let (requests, queue) = mpsc::channel::<(Key, Thumbnail, Thumbnails)>();
        super::spawn("graphics", move || {
            for (key, Thumbnail { picture, area }, kind) in queue {
                if let Ok(Some(graphic)) = crate::aside::guarded(|| Ok(encode(&picture, area.as_size(), key.1, kind))) {
                    let _ = sender.send(Message::Encoded(key, graphic));
                }
            }
        })?;
        Ok(Self { kind, kept: HashMap::new(), requests })
    }

    pub fn keep(&mut self, key: Key, graphic: Graphic) {
        self.kept.insert(key, Some(Arc::new(graphic)));
    }

    /// Those that are ready. The others are started on.
    pub fn of(&mut self, thumbnails: &[Thumbnail]) -> Vec<(Rect, Arc<Graphic>)> {
        if self.kind == Thumbnails::Auto && !thumbnails.is_empty() {
            self.kind = by_name().unwrap_or_else(|| {
                let is_kitty = variable("TERM").is_some_and(|term| term == "xterm-kitty");
                let _ = terminal::write(if cfg!(unix) { QUESTIONS[usize::from(is_kitty)] } else { "" });
                Thumbnails::Blocks
            });
        }
        if self.kind == Thumbnails::Blocks || thumbnails.is_empty() {
            return Vec::new();
        }
        if self.kept.len() > MOST_KEPT {
            self.kept.retain(|(id, ..), _| thumbnails.iter().any(|one| one.picture.id() == *id));
        }
        let cell = terminal::cell_pixels();
        let ready = |thumbnail: &Thumbnail| {
            let key = (thumbnail.picture.id(), cell, thumbnail.area.width);
            let ask = || self.requests.send((key, thumbnail.clone(), self.kind)).ok().and(None);
            Some((thumbnail.area, self.kept.entry(key).or_insert_with(ask).clone()?))
        };
        thumbnails.iter().filter_map(ready).collect()
    }
}

/// `None` if the terminal has to be asked. A multiplexer would answer for itself, and not for the terminal outside it.
fn by_name() -> Option<Thumbnails> {
    let is = |name, values: &[&str]| variable(name).is_some_and(|own| values.iter().any(|value| own == **value));
    if ["TMUX", "STY", "ZELLIJ"].into_iter().any(|name| variable(name).is_some()) {
        Some(Thumbnails::Blocks)
    } else if is("TERM", &["xterm-ghostty"]) {
        Some(Thumbnails::Kitty)
    } else {
        (is("TERM_PROGRAM", &["iTerm.app", "WezTerm"]) || is("LC_TERMINAL", &["iTerm2"])).then_some(Thumbnails::Iterm2)
    }
}

fn encode(picture: &Picture, size: Size, cell: [u32; 2], kind: Thumbnails) -> Option<Graphic> {
    // Sixels are six pixels high, and the last of them must not reach into the next row.
    let room = [u32::from(size.width) * cell[0], (u32::from(size.height) * cell[1] / 6 * 6).max(1)];
    let (image, in_tmux) = (picture.within(room).ok()?.into(), variable("TMUX").is_some());
    let protocol = match kind {
        Thumbnails::Sixel => return Some(at_once(Sixel::new(image, size, false).ok()?.data)),
        Thumbnails::Iterm2 => return Some(at_once(Iterm2::new(image, size, in_tmux).ok()?.data)),
        _ => Protocol::Kitty(
            Kitty::new(image, size, (picture.id() as u32 ^ u32::from(size.width)).max(1), in_tmux, true, false).ok()?,
        ),
    };
    // The first rendering has the upload before its first placeholder.
    let [first, plain] = [(); 2].map(|()| {
        let mut cells = Buffer::empty(Rect::from((Position::ORIGIN, size)));
        Image::new(&protocol).render(cells.area, &mut cells);
        cells
    });
    let upload = first.content.first()?.symbol().strip_suffix(plain.content.first()?.symbol())?.into();
    let Color::Rgb(red, green, blue) = plain.content.first()?.fg else { return None };
    let row = |cells: &[ratatui::buffer::Cell]| {
        format!("\x1b[38;2;{red};{green};{blue}m{}", cells.iter().map(|cell| cell.symbol()).collect::<String>())
    };
    Some(Graphic { upload, rows: plain.content.chunks(size.width.into()).map(row).collect() })
}

fn at_once(sequence: String) -> Graphic {
    Graphic { upload: String::new(), rows: vec![sequence] }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_speaks_its_own_protocol() {
        let of = |kind| encode(&crate::testing::picture("plain.png"), Size::new(8, 3), [10, 20], kind).unwrap();
        let [kitty, iterm2, sixel] = [Thumbnails::Kitty, Thumbnails::Iterm2, Thumbnails::Sixel].map(of);
        assert!(kitty.upload.starts_with("\x1b_G") && kitty.rows.len() == 3);
        assert!(kitty.rows.iter().all(|row| row.matches('\u{10eeee}').count() == 8 && !row.contains("\x1b_G")));
        assert!(iterm2.rows[0].contains("\x1b]1337;File=inline=1") && sixel.rows[0].contains("\x1bP"));
    }
}
