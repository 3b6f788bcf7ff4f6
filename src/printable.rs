//! Keeps text from users, models and files from being obeyed by the terminal.

/// `c`, or a visible stand-in if it is a control character or reorders the text around it.
pub fn char(c: char) -> char {
    match c {
        '\0'..='\x1f' => char::from_u32(0x2400 + u32::from(c)).unwrap_or(char::REPLACEMENT_CHARACTER),
        '\x7f' => '␡',
        '\u{80}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ => c,
    }
}

/// `text` with its line feeds and tabs, and with every other control character made visible.
pub fn text(text: &str) -> String {
    let keep = |c| if matches!(c, '\n' | '\t') { c } else { self::char(c) };
    text.replace("\r\n", "\n").chars().map(keep).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn escape_sequences_are_shown() {
        assert_eq!(super::text("a\x1b[2J\u{9b}\x07\r\n\tb\u{202e}"), "a␛[2J�␇\n\tb�");
    }
}
