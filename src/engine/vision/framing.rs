//! How each family cuts a picture into tiles, and writes them into a prompt.

use fast_image_resize::FilterType;
use image::RgbaImage;

use crate::engine::picture::resized;
use crate::engine::protocol::{Detail, Picture};
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    /// A grid of tiles over the picture scaled to this longest side, and then the whole in one more.
    SmolVlm { longest: u32, splits: bool },
    /// The whole, squeezed into one tile.
    Gemma3,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Framing {
    pub family: Family,
    /// Of a tile: its side in pixels, and in the decoder's rows.
    pub side: u32,
    pub rows_across: usize,
    pub filter: FilterType,
    pub mean: [f32; 3],
    pub deviation: [f32; 3],
}

impl Framing {
    /// Of each tile.
    pub fn rows(&self) -> usize {
        self.rows_across.pow(2)
    }

    /// The one that `picture` is seen in. Where that makes no difference it is always the same, so that its tile is kept.
    pub fn detail(&self, picture: &Picture, asked: Detail) -> Detail {
        if self.family == Family::Gemma3 { Detail::Low } else { picture.seen_in(asked) }
    }

    /// Whether a tile's rows attend to the later ones too.
    pub fn is_seen_at_once(&self) -> bool {
        self.family == Family::Gemma3
    }

    /// What a template writes for a picture. In [`Framing::text`] there is one for each tile.
    pub fn placeholder(&self) -> &'static str {
        if self.family == Family::Gemma3 { "<start_of_image>" } else { "<image>" }
    }

    /// The token that transformers has for each row. If it is not the placeholder, the rows follow that.
    pub fn row_token(&self) -> &'static str {
        if self.family == Family::Gemma3 { "<image_soft_token>" } else { self.placeholder() }
    }

    /// The sizes that the picture is scaled to, one after the other. The last is whole tiles.
    fn sizes(&self, picture: &Picture, detail: Detail) -> Vec<[u32; 2]> {
        let Family::SmolVlm { longest, splits } = self.family else { return vec![[self.side; 2]] };
        let longest = match detail {
            Detail::Low => self.side,
            Detail::Medium => self.side.max(longest / 2),
            Detail::Full => longest,
        };
        // The shorter side, rounded down as transformers does.
        let with_longest = |[width, height]: [u32; 2], long: u32, round: &dyn Fn(u32) -> u32| {
            let ratio = f64::from(width) / f64::from(height);
            match width >= height {
                true => [long, round((f64::from(long) / ratio) as u32)],
                false => [round((f64::from(long) * ratio) as u32), long],
            }
        };
        let first = with_longest(picture.size, longest, &|short| short.next_multiple_of(2).max(1));
        let whole = |length: u32| length.max(1).next_multiple_of(self.side);
        vec![first, if splits { with_longest(first, whole(longest), &whole) } else { [self.side; 2] }]
    }

    /// Columns and rows, and the tiles in all.
    fn grid(&self, picture: &Picture, detail: Detail) -> ([u32; 2], usize) {
        let grid = self.sizes(picture, detail).last().map_or([1; 2], |size| size.map(|length| length / self.side));
        (grid, if grid == [1; 2] { 1 } else { (grid[0] * grid[1] + 1) as usize })
    }

    pub fn tile_count(&self, picture: &Picture, detail: Detail) -> usize {
        self.grid(picture, detail).1
    }

    /// What takes the place of a template's placeholder.
    pub fn text(&self, picture: &Picture, detail: Detail) -> String {
        const AROUND: &str = "<fake_token_around_image>";
        if self.family == Family::Gemma3 {
            return "\n\n<start_of_image><end_of_image>\n\n".into();
        }
        let (([columns, rows], tiles), mut text) = (self.grid(picture, detail), String::new());
        if tiles > 1 {
            for row in 1..=rows {
                text.extend((1..=columns).map(|column| format!("{AROUND}<row_{row}_col_{column}><image>")));
                text.push('\n');
            }
            text.push('\n');
        }
        format!("{text}{AROUND}<global-img><image>{AROUND}")
    }

    pub fn tiles(&self, picture: &Picture, detail: Detail) -> Result<Vec<RgbaImage>> {
        let (mut image, side, ([columns, rows], count)) = (picture.pixels()?, self.side, self.grid(picture, detail));
        for size in self.sizes(picture, detail) {
            image = resized(&image, size, self.filter)?;
        }
        let tile = |at: u32| {
            image::imageops::crop_imm(&image, at % columns * side, at / columns * side, side, side).to_image()
        };
        let whole = (count > 1).then(|| resized(&image, [side; 2], self.filter)).transpose()?;
        Ok((0..columns * rows).map(tile).chain(whole).collect())
    }

    /// `[3, side, side]`
    pub fn normalised(&self, tile: &RgbaImage) -> Vec<f32> {
        let level =
            |channel: usize, value: u8| (f32::from(value) / 255.0 - self.mean[channel]) / self.deviation[channel];
        (0..3).flat_map(|channel| tile.pixels().map(move |pixel| level(channel, pixel[channel]))).collect()
    }
}
