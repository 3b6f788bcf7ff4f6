//! How many colours the terminal has, and the nearest of them to any other.

use ratatui::style::{Color, Modifier, Style};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    None,
    /// The 16 named colours.
    Basic,
    /// The palette of 256.
    Indexed,
    Full,
}

/// A colour whose channels lie closer together than this is a grey.
const GREY_CHROMA: u8 = 32;

#[rustfmt::skip]
const NAMED: [Color; 16] = [
    Color::Black, Color::Red, Color::Green, Color::Yellow, Color::Blue, Color::Magenta, Color::Cyan, Color::Gray,
    Color::DarkGray, Color::LightRed, Color::LightGreen, Color::LightYellow, Color::LightBlue, Color::LightMagenta,
    Color::LightCyan, Color::White,
];

impl Depth {
    /// Judges by the environment alone, because asking the terminal would mean waiting for it.
    pub fn detect(variable: impl Fn(&str) -> Option<String>) -> Self {
        let get = |name| variable(name).unwrap_or_default().to_lowercase();
        let term = get("TERM");
        if !get("NO_COLOR").is_empty() || matches!(term.as_str(), "dumb" | "vt100" | "vt220") {
            Self::None
        } else if matches!(get("COLORTERM").as_str(), "truecolor" | "24bit") || !get("WT_SESSION").is_empty() {
            Self::Full
        } else if ["256", "direct", "kitty", "alacritty", "ghostty", "foot"].iter().any(|name| term.contains(name)) {
            Self::Indexed
        } else {
            Self::Basic
        }
    }

    pub(super) fn fit(self, style: Style) -> Style {
        // No named grey can be read on every background, but dimmed text can.
        let dimmed = matches!(self, Self::None | Self::Basic) && style.fg.and_then(rgb).is_some_and(is_mid_grey);
        let fg = style.fg.filter(|_| !dimmed).and_then(|colour| self.nearest(colour));
        let fitted = Style { fg, bg: style.bg.and_then(|colour| self.nearest(colour)), ..style };
        if dimmed { fitted.add_modifier(Modifier::DIM) } else { fitted }
    }

    fn nearest(self, colour: Color) -> Option<Color> {
        match (self, colour) {
            (Self::None, _) => None,
            (_, Color::Indexed(index @ ..16)) => Some(NAMED[usize::from(index)]),
            (Self::Basic, _) => Some(rgb(colour).map_or(colour, named)),
            (Self::Indexed, Color::Rgb(red, green, blue)) => {
                let distance = |index: &u8| -> u32 {
                    rgb_of(*index).iter().zip([red, green, blue]).map(|(a, b)| u32::from(a.abs_diff(b)).pow(2)).sum()
                };
                // The palette has few muted colours, so by distance alone they would come out grey.
                let wanted = chroma([red, green, blue]);
                let keeps_hue = |index: &u8| wanted < GREY_CHROMA || chroma(rgb_of(*index)) >= wanted / 4 * 3;
                (16..=255).filter(keeps_hue).min_by_key(distance).map(Color::Indexed)
            }
            _ => Some(colour),
        }
    }
}

/// `None` for the colours that the terminal defines for itself.
pub(super) fn rgb(colour: Color) -> Option<[u8; 3]> {
    match colour {
        Color::Rgb(red, green, blue) => Some([red, green, blue]),
        Color::Indexed(index @ 16..) => Some(rgb_of(index)),
        _ => None,
    }
}

/// The palette from 16 up: a 6 × 6 × 6 cube, then 24 greys.
pub(super) fn rgb_of(index: u8) -> [u8; 3] {
    if index >= 232 {
        return [8 + 10 * (index - 232); 3];
    }
    let cube = index.saturating_sub(16);
    [cube / 36, cube / 6 % 6, cube % 6].map(|level| if level == 0 { 0 } else { 55 + 40 * level })
}

fn chroma([red, green, blue]: [u8; 3]) -> u8 {
    red.max(green).max(blue) - red.min(green).min(blue)
}

fn is_mid_grey(rgb: [u8; 3]) -> bool {
    named(rgb) == Color::DarkGray
}

/// Goes by hue: by distance, most mid-tones would come out grey.
fn named(rgb: [u8; 3]) -> Color {
    let [red, green, blue] = rgb.map(f32::from);
    if chroma(rgb) < GREY_CHROMA {
        return [Color::Black, Color::DarkGray, Color::DarkGray, Color::Gray][red.max(green).max(blue) as usize / 64];
    }
    let degrees = (3f32.sqrt() * (green - blue)).atan2(2.0 * red - green - blue).to_degrees().rem_euclid(360.0);
    match degrees as u32 {
        20..75 => Color::Yellow,
        75..170 => Color::Green,
        170..210 => Color::Cyan,
        210..265 => Color::Blue,
        265..335 => Color::Magenta,
        _ => Color::Red,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_environment_decides_the_depth() {
        let detect = |pairs: &[(&str, &str)]| {
            Depth::detect(|name| pairs.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned()))
        };
        assert_eq!(detect(&[("TERM", "linux")]), Depth::Basic);
        assert_eq!(detect(&[("TERM", "tmux-256color"), ("NO_COLOR", "")]), Depth::Indexed);
        assert_eq!(detect(&[("COLORTERM", "TrueColor")]), Depth::Full);
        assert_eq!(detect(&[("COLORTERM", "truecolor"), ("NO_COLOR", "1")]), Depth::None);
    }

    #[test]
    fn a_true_colour_becomes_the_nearest_that_the_terminal_has() {
        let orange = Color::Rgb(0xd0, 0x60, 0x05);
        assert_eq!(Depth::Indexed.nearest(orange), Some(Color::Indexed(166)));
        assert_eq!(Depth::Basic.nearest(orange), Some(Color::Yellow));
    }
}
