//! Finds the `@path` words of a message.

use std::ops::Range;

/// A pasted log or thread can have any number of such words, and each costs a look at the disk.
pub const MOST_PATHS: usize = 256;
/// At the end of a mention, these may be the sentence's.
pub const PUNCTUATION: [char; 7] = ['.', ',', ';', ':', '!', '?', ')'];
const LONGEST_PATH_BYTES: usize = 4096;

pub struct Mention {
    /// From the `@` to the end of the word.
    pub bytes: Range<usize>,
    pub path: String,
}

/// Each once, in their order.
pub fn paths(text: &str) -> Vec<String> {
    let mut paths = Vec::new();
    for Mention { path, .. } in mentions(text).filter(|mention| !mention.path.is_empty()).take(MOST_PATHS) {
        if !paths.contains(&path) {
            paths.push(path);
        }
    }
    paths
}

/// The one that ends at `cursor`.
pub fn before(text: &str, cursor: usize) -> Option<Mention> {
    let start = text.floor_char_boundary(cursor.saturating_sub(LONGEST_PATH_BYTES));
    let last = mentions(&text[start..cursor]).last().filter(|mention| start + mention.bytes.end == cursor)?;
    Some(Mention { bytes: start + last.bytes.start..cursor, ..last })
}

/// A space that does not break is part of a name, as in those of macOS's screenshots.
pub fn parts_words(c: char) -> bool {
    c.is_whitespace() && !matches!(c, '\u{a0}' | '\u{202f}')
}

/// As it has to be typed.
pub fn escaped(path: &str) -> String {
    path.replace(' ', "\\ ")
}

/// `text`, less the mentions that `are_pictures`. Within a sentence, one becomes "the picture", or "picture 2" of several.
pub fn without(text: &str, are_pictures: impl Fn(&str) -> bool) -> String {
    let pictures: Vec<_> = mentions(text).take(MOST_PATHS).filter(|mention| are_pictures(&mention.path)).collect();
    let (mut words, mut end) = (String::new(), 0);
    for (index, Mention { bytes, .. }) in pictures.iter().enumerate() {
        let Some(before) = text.get(end..bytes.start) else { continue };
        words.push_str(before);
        if words.trim_end().ends_with(|c: char| c.is_alphanumeric() || "(,".contains(c)) {
            let typed = &text[bytes.clone()];
            let name = if pictures.len() == 1 { "the picture".into() } else { format!("picture {}", index + 1) };
            words.extend([&name, &typed[typed.trim_end_matches(PUNCTUATION).len()..]]);
        }
        end = bytes.end;
    }
    if pictures.is_empty() { text.into() } else { (words + &text[end..]).trim().into() }
}

/// With its `@`, and a space after it.
pub fn written(path: &str) -> String {
    format!("@{} ", escaped(path))
}

/// An `@` within a word, as in an address, starts none. Quotes or a backslash keep a space in a path.
fn mentions(text: &str) -> impl Iterator<Item = Mention> {
    let starts_a_word = |&at: &usize| text[..at].chars().next_back().is_none_or(|c| c.is_whitespace() || c == '(');
    text.match_indices('@').map(|(at, _)| at).filter(starts_a_word).map(|at| {
        let rest = &text[at + 1..text.floor_char_boundary(at + 1 + LONGEST_PATH_BYTES)];
        let line = rest.lines().next().unwrap_or_default();
        let quoted = line.strip_prefix(['"', '\'']).and_then(|inside| inside.split_once(&line[..1]));
        let (path, length) = match quoted {
            Some((path, _)) => (path.into(), path.len() + 2),
            None => {
                let ends = |&(end, c): &(usize, char)| parts_words(c) && !(c == ' ' && line[..end].ends_with('\\'));
                let length = line.char_indices().find(ends).map_or(line.len(), |(end, _)| end);
                (line[..length].replace("\\ ", " "), length)
            }
        };
        Mention { bytes: at..at + 1 + length, path }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_starts_a_word_and_may_have_quoted_or_escaped_spaces() {
        let text = "@a.txt ada@example.org (@b) \\@c @\"d e\" @f\\ g\n@a.txt @ @'é'";
        assert_eq!(paths(text), ["a.txt", "b)", "d e", "f g", "é"]);
    }

    #[test]
    fn a_pictures_name_is_kept_from_the_model() {
        let texts = ["@a.png @b.png Which? @c.txt", "What is in @a.png?", "Who? @a.png", "Is it @a.png or @b.png?"];
        let wanted = ["Which? @c.txt", "What is in the picture?", "Who?", "Is it picture 1 or picture 2?"];
        assert_eq!(texts.map(|text| without(text, |path| path.contains(".png"))), wanted);
    }

    #[test]
    fn only_a_path_that_ends_at_the_cursor_is_being_written() {
        let at = |cursor| before("see @src/ma now", cursor).map(|mention| (mention.bytes, mention.path));
        assert_eq!([at(5), at(11), at(12)], [Some((4..5, String::new())), Some((4..11, "src/ma".into())), None]);
    }
}
