//! Knows the paths that a terminal types when pictures are dropped on it.

use std::path::Path;

use percent_encoding::percent_decode_str;

use super::mention;
use crate::picture_file;

const MOST_BYTES: usize = 64 << 10;

fn has_a_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [letter, b':'] | [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic())
}

/// As a shell would split them. A backslash is an escape only where it cannot be a Windows path's.
fn words(text: &str) -> Vec<String> {
    let (mut words, mut quote, mut chars) = (vec![String::new()], None, text.chars().peekable());
    while let Some(c) = chars.next() {
        let escapes = c == '\\' && quote.is_none() && !words.last().is_some_and(|word| has_a_drive(word));
        let escaped = chars.next_if(|next| escapes && !next.is_alphanumeric());
        match (escaped, c, words.last_mut()) {
            (None, '\'' | '"', _) if quote.is_none_or(|open| open == c) => quote = quote.xor(Some(c)),
            (None, ..) if mention::parts_words(c) && quote.is_none() => words.push(String::new()),
            (.., word) => word.into_iter().for_each(|word| word.push(escaped.unwrap_or(c))),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

fn path_of(word: String) -> Option<String> {
    let Some(url) = word.strip_prefix("file://") else { return Some(word) };
    let path = percent_decode_str(url.strip_prefix("localhost").unwrap_or(url)).decode_utf8().ok()?.into_owned();
    Some(if path.as_bytes().get(2) == Some(&b':') && path.starts_with('/') { path[1..].into() } else { path })
}

/// The mentions for a paste that is nothing but the whole paths of pictures or videos.
pub fn mentions(pasted: &str) -> Option<String> {
    let is_one = |path: &String| {
        let is_whole = path.starts_with('/') || path.starts_with("~/") || has_a_drive(path);
        is_whole && !path.contains('\n') && !path.contains(" --") && picture_file::is_named_as_one(Path::new(path))
    };
    let pasted = Some(pasted.trim()).filter(|pasted| (1..MOST_BYTES).contains(&pasted.len()))?;
    let all = |words: Vec<String>| {
        words.into_iter().map(|word| Some(mention::written(&path_of(word).filter(is_one)?))).collect::<Option<String>>()
    };
    // Some terminals type a path with spaces as it is.
    all(words(pasted)).or_else(|| all(pasted.lines().map(String::from).collect())).filter(|all| !all.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_typing_a_dropped_path_attaches_it_and_other_text_stays() {
        for pasted in ["'/a/b c.PNG' ", "\"/a/b c.PNG\"", "/a/b\\ c.PNG", "file:///a/b%20c.PNG\r\n", "/a/b c.PNG"] {
            assert_eq!(mention::paths(&mentions(pasted).unwrap()), ["/a/b c.PNG"], "{pasted}");
        }
        assert_eq!(mentions("/a.jpg '/it'\\''s.mp4' C:\\b.gif").unwrap(), "@/a.jpg @/it's.mp4 @C:\\b.gif ");
        for path in ["/Shot at 9.41\u{202f}AM.png", "C:\\me\\.cache\\a.png"] {
            assert_eq!(mention::paths(&mentions(&path.replace(' ', "\\ ")).unwrap()), [path]);
        }
        let others = ["see /a.png", "/a.txt", "a.png", " ", "''", "Q: what is a.png", "/bin/plot --out a.png"];
        assert_eq!(others.map(mentions), [const { None }; 7]);
    }
}
