//! Reads a style such as `bold yellow on #202020`.

use ratatui::style::{Color, Modifier, Style};

pub fn parse(text: &str) -> Result<Style, String> {
    let text = text.to_lowercase();
    let mut words = text.split_whitespace();
    let mut style = Style::new();
    while let Some(word) = words.next() {
        style = match word {
            "bold" => style.add_modifier(Modifier::BOLD),
            "dim" => style.add_modifier(Modifier::DIM),
            "italic" => style.add_modifier(Modifier::ITALIC),
            "underline" => style.add_modifier(Modifier::UNDERLINED),
            "reverse" => style.add_modifier(Modifier::REVERSED),
            "on" => style.bg(colour(words.next().ok_or("`on` needs a colour after it.")?)?),
            _ => style.fg(colour(word)?),
        };
    }
    Ok(style)
}

fn colour(word: &str) -> Result<Color, String> {
    if word == "default" {
        return Ok(Color::Reset);
    }
    word.parse()
        .map_err(|_| format!("`{word}` is not a colour. Use a name such as red, a number up to 255, or #rrggbb."))
}
