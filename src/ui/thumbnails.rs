//! A message's pictures side by side, in half blocks. A terminal that has graphics gets those on top.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Color;

use crate::app::App;
use crate::app::transcript::entry::{Row, thumbnail_step};
use crate::chat::Message;
use crate::engine::protocol::Picture;
use crate::theme::Depth;

/// For a terminal with too few colours, from dark to light.
const SHADES: [char; 5] = ['·', '░', '▒', '▓', '█'];

/// One that is wholly in view.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thumbnail {
    pub picture: Picture,
    pub area: Rect,
}

fn step(message: &Message, row: Rect) -> u32 {
    thumbnail_step(message.pictures().map(Picture::thumbnail_size), row.width.into())
}

/// Each picture's place, if the first row is `row`.
fn places(message: &Message, row: Rect) -> impl Iterator<Item = (&Picture, Rect)> {
    let step = step(message, row);
    message.pictures().scan(row.x, move |next, picture| {
        let [width, height] = picture.thumbnail_size().map(|side| side.div_ceil(step) as u16);
        let x = std::mem::replace(next, next.saturating_add(width + 1));
        (x < row.right()).then_some((picture, Rect { x, y: row.y, width, height: height.div_ceil(2) }))
    })
}

/// The mean of a square of `step` pixels a side.
fn pixel(picture: &Picture, [x, y]: [usize; 2], step: usize) -> Option<[u8; 3]> {
    let rows = picture.thumbnail.as_chunks::<3>().0.chunks(picture.thumbnail_size()[0] as usize);
    let square = rows.skip(y * step).take(step).flat_map(|row| row.iter().skip(x * step).take(step));
    let count = std::num::NonZero::new(square.clone().count())?;
    Some([0, 1, 2].map(|channel| (square.clone().map(|one| usize::from(one[channel])).sum::<usize>() / count) as u8))
}

/// Draws one `row` of cells, which is two of pixels.
pub fn draw(message: &Message, row: usize, depth: Depth, area: Rect, cells: &mut Buffer) {
    let step = step(message, area) as usize;
    for (picture, place) in places(message, area) {
        for (x, column) in place.intersection(area).columns().enumerate() {
            let pixel = |y: usize| pixel(picture, [x, y], step);
            let colour = |[red, green, blue]: [u8; 3]| depth.nearest(Color::Rgb(red, green, blue));
            let (Some(upper), Some(cell)) = (pixel(2 * row), cells.cell_mut((column.x, column.y))) else { continue };
            if depth.is_poor() {
                cell.set_char(
                    SHADES[upper.iter().map(|&level| usize::from(level)).sum::<usize>() * SHADES.len() / 766],
                );
                if depth == Depth::Basic {
                    cell.set_fg(Color::White).set_bg(Color::Black);
                }
            } else {
                let (above, below) = (colour(upper), pixel(2 * row + 1).and_then(colour));
                let (above, below) = (above.unwrap_or(cell.fg), below.unwrap_or(cell.bg));
                cell.set_char('▀').set_fg(above).set_bg(below);
            }
        }
    }
}

/// Those in the transcript's `area` that nothing in the finished `cells` covers.
pub fn in_view(app: &App, area: Rect, cells: &Buffer) -> Vec<Thumbnail> {
    if app.shows_dashboard() || !app.transcript.has_pictures() {
        return Vec::new();
    }
    let is_its_own = |symbol: &str| symbol == "▀" || symbol.starts_with(SHADES);
    let is_clear = |place: Rect| place.positions().all(|at| area.contains(at) && is_its_own(cells[at].symbol()));
    let rows = app.transcript.visible(area).into_iter().zip(area.rows());
    let tops = rows.filter(|(shown, _)| matches!(shown.row, Row::Pictures(0)));
    tops.filter_map(|(shown, row)| Some(places(app.transcript.chat().get(shown.entry.id()?)?, row)))
        .flatten()
        .filter(|&(_, place)| is_clear(place))
        .map(|(picture, area)| Thumbnail { picture: picture.clone(), area })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::Attachment;

    #[test]
    fn the_frames_of_a_video_shrink_until_all_stand_in_the_row() {
        let attachments =
            vec![Attachment { pictures: vec![crate::testing::picture("plain.png"); 6], ..Attachment::default() }];
        let (message, row) =
            (Message { attachments, ..Message::new(None, String::new(), None) }, Rect::new(1, 0, 78, 1));
        assert_eq!(places(&message, row).filter(|(_, place)| place.right() <= row.right()).count(), 6);
    }
}
