//! How many colours the terminal has, and the nearest of them to any other.

use ratatui::style::{Color, Modifier, Style};

use super::colour::{NAMED, indexed, is_mid_grey, named, rgb};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    None,
    /// The 16 named colours.
    Basic,
    /// The palette of 256.
    Indexed,
    Full,
}

impl Depth {
    /// Judges by the environment alone, because asking the terminal would mean waiting for it.
    pub fn of_the_terminal() -> Self {
        Self::detect(|name| std::env::var(name).ok())
    }

    fn detect(variable: impl Fn(&str) -> Option<String>) -> Self {
        let get = |name| variable(name).unwrap_or_default().to_lowercase();
        let term = get("TERM");
        if !get("NO_COLOR").is_empty() || matches!(term.as_str(), "dumb" | "vt100" | "vt220") {
            Self::None
        } else if matches!(get("COLORTERM").as_str(), "truecolor" | "24bit") || !get("WT_SESSION").is_empty() {
            Self::Full
        } else if ["256", "direct", "kitty", "alacritty", "ghostty", "foot"].iter().any(|name| term.contains(name))
            // XTerm has 256 colours whatever it calls itself, and its own yellow cannot be read on its white.
            || (term == "xterm" && !get("XTERM_VERSION").is_empty())
        {
            Self::Indexed
        } else {
            Self::Basic
        }
    }

    /// Whether colour alone is too little to tell things apart.
    pub fn is_poor(self) -> bool {
        matches!(self, Self::None | Self::Basic)
    }

    /// For a background that is not known.
    pub(super) fn fit(self, style: Style) -> Style {
        // No named grey can be read on every background, but dimmed text can.
        let dimmed = self.is_poor() && style.fg.and_then(rgb).is_some_and(is_mid_grey);
        let fg = style.fg.filter(|_| !dimmed).and_then(|colour| self.nearest(colour));
        let fitted = Style { fg, bg: style.bg.and_then(|colour| self.nearest(colour)), ..style };
        if dimmed { fitted.add_modifier(Modifier::DIM) } else { fitted }
    }

    pub fn nearest(self, colour: Color) -> Option<Color> {
        match (self, colour) {
            (Self::None, _) => None,
            (_, Color::Indexed(index @ ..16)) => Some(NAMED[usize::from(index)]),
            (Self::Basic, _) => Some(rgb(colour).map_or(colour, named)),
            (Self::Indexed, Color::Rgb(red, green, blue)) => indexed([red, green, blue], |_| true),
            _ => Some(colour),
        }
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
        assert_eq!(detect(&[("TERM", "xterm")]), Depth::Basic);
        assert_eq!(detect(&[("TERM", "xterm"), ("XTERM_VERSION", "XTerm(379)")]), Depth::Indexed);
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
