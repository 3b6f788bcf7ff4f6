//! Themes: the style of each thing on screen, fitted to the colours that the terminal has.

mod depth;
mod ramp;
mod style;

use std::path::{Path, PathBuf};

use ratatui::style::Style;
use toml::{Table, Value};

pub use depth::Depth;
pub use ramp::Ramp;

use crate::text_file;

const DEFAULT: &str = include_str!("../../themes/default.toml");
const VERSION: i64 = 1;
const LIMIT_BYTES: u64 = 1 << 20;

/// `themes/default.toml` says what each style is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Theme {
    pub text: Style,
    pub muted: Style,
    pub border: Style,
    pub accent: Style,
    pub user: Style,
    pub assistant: Style,
    pub specialist: Style,
    pub key: Style,
    pub gauge: Style,
    pub kept: Style,
    pub error: Style,
    pub warning: Style,
    /// Tell the parts of a whole apart.
    pub series: [Style; 6],
    /// From `ember` to `accent`.
    pub flame: Ramp,
    /// From `deep` to `gauge`.
    pub water: Ramp,
    /// From `calm` through `warning` to `error`.
    pub load: Ramp,
    ember: Style,
    deep: Style,
    calm: Style,
}

impl Theme {
    /// The theme `name` from `folder`, and its problems. Whatever is wrong or missing keeps its default.
    pub fn load(name: &str, folder: &Path, depth: Depth) -> (Self, Vec<String>) {
        let mut theme = Self::default();
        let mut problems = theme.apply(DEFAULT);
        match find(name, folder) {
            Some(path) => match text_file::read(&path, LIMIT_BYTES) {
                Ok(text) => problems.extend(theme.apply(&text).iter().map(|p| format!("{}: {p}", path.display()))),
                Err(error) => problems.push(error.to_string()),
            },
            None if name.eq_ignore_ascii_case("default") => {}
            None => problems.push(format!("There is no theme {name} in {}, so the default is used.", folder.display())),
        }
        theme.flame = Ramp::through(&[theme.ember, theme.accent], depth);
        theme.water = Ramp::through(&[theme.deep, theme.gauge], depth);
        theme.load = Ramp::through(&[theme.calm, theme.warning, theme.error], depth);
        for (_, style) in theme.styles() {
            *style = depth.fit(*style);
        }
        (theme, problems)
    }

    /// The colours repeat after the last.
    pub fn part(&self, index: usize) -> Style {
        self.series[index % self.series.len()]
    }

    fn styles(&mut self) -> [(&'static str, &mut Style); 21] {
        let [first, second, third, fourth, fifth, sixth] = &mut self.series;
        [
            ("text", &mut self.text),
            ("muted", &mut self.muted),
            ("border", &mut self.border),
            ("accent", &mut self.accent),
            ("user", &mut self.user),
            ("assistant", &mut self.assistant),
            ("specialist", &mut self.specialist),
            ("key", &mut self.key),
            ("gauge", &mut self.gauge),
            ("kept", &mut self.kept),
            ("error", &mut self.error),
            ("warning", &mut self.warning),
            ("ember", &mut self.ember),
            ("deep", &mut self.deep),
            ("calm", &mut self.calm),
            ("series1", first),
            ("series2", second),
            ("series3", third),
            ("series4", fourth),
            ("series5", fifth),
            ("series6", sixth),
        ]
    }

    /// Takes what it can from the text of a theme file, and returns what is wrong with the rest.
    fn apply(&mut self, text: &str) -> Vec<String> {
        let table = match text.parse::<Table>() {
            Ok(table) => table,
            Err(error) => {
                let before = text.bytes().take(error.span().map_or(0, |span| span.start));
                let line = 1 + before.filter(|&byte| byte == b'\n').count();
                return vec![format!("line {line}: {}.", error.message().trim_end())];
            }
        };
        let mut problems = Vec::new();
        for (key, value) in &table {
            match (key.to_lowercase().as_str(), value) {
                ("version", Value::Integer(VERSION)) => {}
                ("version", _) => problems.push(format!("this sconce reads themes of version {VERSION}, not {value}.")),
                ("styles", Value::Table(styles)) => {
                    problems.extend(styles.iter().filter_map(|(name, value)| self.set(name, value).err()));
                }
                _ => problems.push(format!("`{key}` is not known. A theme has `version` and a [styles] table.")),
            }
        }
        problems
    }

    fn set(&mut self, name: &str, value: &Value) -> Result<(), String> {
        let names = self.styles().map(|(name, _)| name);
        let Some((_, slot)) = self.styles().into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) else {
            return Err(format!("`{name}` is not a style. The styles are {}.", names.join(", ")));
        };
        let words = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        *slot = style::parse(&words).map_err(|problem| format!("{name}: {problem}"))?;
        Ok(())
    }
}

/// The file of the theme `name`, in whatever letter case it has.
fn find(name: &str, folder: &Path) -> Option<PathBuf> {
    let wanted = format!("{}.toml", name.trim_end_matches(".toml"));
    let similar = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let similar = similar.filter(|entry| entry.file_name().eq_ignore_ascii_case(&wanted)).map(|entry| entry.path());
    std::iter::once(folder.join(&wanted)).chain(similar).find(|path| path.is_file())
}

#[cfg(test)]
mod tests {
    use ratatui::style::{Color, Modifier};

    use super::*;

    fn default(depth: Depth) -> Theme {
        let (theme, problems) = Theme::load("Default", Path::new("no such folder"), depth);
        assert_eq!(problems, [""; 0]);
        theme
    }

    fn load(text: &str) -> (Theme, Vec<String>) {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("Mine.toml"), text).unwrap();
        Theme::load("mine", folder.path(), Depth::Full)
    }

    #[test]
    fn a_theme_inherits_what_it_leaves_out_and_ignores_letter_case() {
        let (theme, problems) =
            load("\u{feff}Version = 1\r\n[Styles]\r\nACCENT = 'Bright-Red ON #0A0b0c Bold'\r\nkept = 33");
        let accent = Style::new().fg(Color::LightRed).bg(Color::Rgb(10, 11, 12)).add_modifier(Modifier::BOLD);
        assert_eq!(problems, [""; 0]);
        let (kept, flame) = (Style::new().fg(Color::Indexed(33)), theme.flame);
        assert_eq!(theme, Theme { accent, kept, flame, ..default(Depth::Full) });
        assert_eq!(flame.at(1.0), accent);
    }

    #[test]
    fn every_kind_of_mistake_is_named_and_leaves_the_default() {
        for (text, expected) in [
            ("\n[styles", "line 2"),
            ("version = 2", "version 1, not 2"),
            ("colours = 1", "`colours` is not known"),
            ("[styles]\nacent = 'red'", "`acent` is not a style"),
            ("[styles]\naccent = 'rde'", "accent: `rde` is not a colour"),
            ("[styles]\naccent = 'red on'", "`on` needs a colour"),
            ("[styles]\naccent = 256", "`256` is not a colour"),
        ] {
            let (theme, problems) = load(text);
            assert!(problems[0].contains(expected) && problems[0].contains("Mine.toml"), "{problems:?}");
            assert_eq!(theme, default(Depth::Full));
        }
        let (_, problems) = Theme::load("gone", Path::new("themes"), Depth::Full);
        assert!(problems[0].contains("no theme gone"));
    }

    #[test]
    fn the_default_colours_stand_out_from_black_and_from_white() {
        let linear = |channel: u8| ((f64::from(channel) / 255.0 + 0.055) / 1.055).powf(2.4);
        for (name, style) in default(Depth::Indexed).styles() {
            assert_eq!(style.bg, None);
            let Some(Color::Indexed(index)) = style.fg else { continue };
            let [red, green, blue] = depth::rgb_of(index).map(linear);
            let luminance = 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
            assert!(luminance / 0.05 > 3.5 && 1.05 / luminance > 3.5, "{name}");
        }
    }

    #[test]
    fn in_256_colours_no_gradient_passes_through_grey() {
        let theme = default(Depth::Indexed);
        for (ramp, step) in
            [theme.load, theme.flame, theme.water].iter().flat_map(|ramp| (0..16).map(move |step| (ramp, step)))
        {
            let rgb = ramp.at(f64::from(step) / 16.0).fg.and_then(depth::rgb).unwrap();
            assert!(rgb.iter().max().unwrap() - rgb.iter().min().unwrap() > 60, "{rgb:?}");
        }
    }

    #[test]
    fn with_few_colours_or_none_the_styles_still_differ() {
        let basic = default(Depth::Basic);
        let colours = [basic.accent, basic.user, basic.kept, basic.error, basic.muted].map(|style| style.fg);
        assert_eq!(colours, [Some(Color::Yellow), Some(Color::Cyan), Some(Color::Green), Some(Color::Red), None]);

        let mut plain = default(Depth::None);
        assert!(plain.styles().iter().all(|(_, style)| style.fg.is_none() && style.bg.is_none()));
        assert_eq!((plain.user.add_modifier, plain.muted.add_modifier), (Modifier::BOLD, Modifier::DIM));
    }
}
