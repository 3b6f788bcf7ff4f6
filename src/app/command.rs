//! Tells a `/command` from a message, and takes its argument apart.

use super::action::{self, Action, Binding};
use super::fuzzy;
use crate::config::nearest;

/// A file dropped on a terminal arrives in these, or with a backslash before each space.
pub const QUOTES: [char; 2] = ['"', '\''];

/// What other chats call our commands.
const ALIASES: [(&str, &str); 4] = [("/exit", "/quit"), ("/bye", "/quit"), ("/clear", "/new"), ("/reset", "/new")];

#[derive(Debug, PartialEq, Eq)]
pub enum Parsed<'a> {
    Message,
    Command(Action, &'a str),
    Mistake(String),
}

fn commands() -> impl Iterator<Item = (&'static str, &'static Binding)> {
    action::bindings().filter_map(|(_, binding)| Some((binding.command?.split(' ').next()?, binding)))
}

fn ours(word: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(word)).map_or(word, |(_, name)| name)
}

/// A slash and one word: `/usr/bin` and `// note` are no commands.
fn looks_like_a_command(word: &str) -> bool {
    word.strip_prefix('/').is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)))
}

pub fn parse(draft: &str) -> Parsed<'_> {
    let line = draft.trim_end();
    let (word, argument) = line.split_once([' ', '\t']).unwrap_or((line, ""));
    let takes_prose = ["/system", "/compare", "/similar"].iter().any(|name| word.eq_ignore_ascii_case(name));
    if !looks_like_a_command(word) || line.contains('\n') && !takes_prose {
        return Parsed::Message;
    }
    let Some((name, binding)) = commands().find(|(name, _)| name.eq_ignore_ascii_case(ours(word))) else {
        let advice =
            nearest(word, commands().map(|(name, _)| name)).map_or("See /help".into(), |name| format!("Try {name}"));
        return Parsed::Mistake(format!("Unknown command {word}. {advice}, or put a space first to send it."));
    };
    match argument.trim() {
        argument if binding.command == Some(name) && !argument.is_empty() => {
            Parsed::Mistake(format!("{name} takes nothing after it."))
        }
        argument => Parsed::Command(binding.action, argument),
    }
}

/// The command whose argument is being written, and all of the draft after it.
pub fn being_written(draft: &str) -> Option<(Action, &str)> {
    let (word, argument) = draft.split_once(' ')?;
    let (_, binding) = commands().find(|(name, _)| name.eq_ignore_ascii_case(word))?;
    (!argument.contains('\n')).then_some((binding.action, argument))
}

/// The usage and the help of each command that has the letters of `draft`; first those that start with it.
pub fn matching(draft: &str) -> Vec<(&'static str, &'static str)> {
    let draft = ours(draft);
    let Some(letters) = draft.strip_prefix('/').filter(|_| looks_like_a_command(draft)) else { return Vec::new() };
    let mut found = fuzzy::rank(letters, commands(), |(name, _)| name[1..].into());
    let lower = draft.to_ascii_lowercase();
    found.sort_by_key(|found| (found.item.0 != lower, !found.item.0.starts_with(&lower)));
    found.into_iter().filter_map(|found| Some((found.item.1.command?, found.item.1.help))).collect()
}

/// An argument that is one name, whatever spaces it has.
pub fn name(argument: &str) -> String {
    match words(argument).as_slice() {
        [only] => only.clone(),
        _ => argument.into(),
    }
}

pub fn words(argument: &str) -> Vec<String> {
    split(argument).into_iter().map(|(_, word)| word).filter(|word| !word.is_empty()).collect()
}

/// As it was typed; empty after a space.
pub fn last_word(argument: &str) -> &str {
    &argument[split(argument).last().map_or(0, |&(start, _)| start)..]
}

pub fn quoted(word: &str) -> String {
    if word.contains(' ') { format!("\"{word}\"") } else { word.into() }
}

/// Each word with the byte at which it starts. Only a quote that starts a word is one: `Ada's` is a name.
fn split(argument: &str) -> Vec<(usize, String)> {
    let (mut words, mut start, mut word, mut quote) = (Vec::new(), 0, String::new(), None);
    let mut characters = argument.char_indices().peekable();
    while let Some((at, c)) = characters.next() {
        match c {
            _ if quote == Some(c) => quote = None,
            _ if quote.is_some() => word.push(c),
            _ if at == start && QUOTES.contains(&c) => quote = Some(c),
            '\\' if characters.next_if(|&(_, next)| next == ' ').is_some() => word.push(' '),
            ' ' | '\t' => words.push((std::mem::replace(&mut start, at + 1), std::mem::take(&mut word))),
            _ => word.push(c),
        }
    }
    words.push((start, word));
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_comments_and_several_lines_are_messages() {
        for text in ["/usr/bin is full", "// why?", " /new", "/new\nline", "/* c */", "a /quit"] {
            assert_eq!(parse(text), Parsed::Message, "{text}");
        }
    }

    #[test]
    fn a_command_takes_exactly_the_argument_that_it_names() {
        assert_eq!(parse("/NEW "), Parsed::Command(Action::Keep(action::Keep::New), ""));
        assert_eq!(parse("/model  a b.gguf"), Parsed::Command(Action::Model, "a b.gguf"));
        for text in ["/quit smoking", "/nwe"] {
            assert!(matches!(parse(text), Parsed::Mistake(_)), "{text}");
        }
    }

    #[test]
    fn quotes_and_backslashes_keep_a_space_in_a_word() {
        assert_eq!(words(r#"sql:0.5  "my lora":2 a\ b Ada's C:\x"#), ["sql:0.5", "my lora:2", "a b", "Ada's", r"C:\x"]);
        assert_eq!(["'a b.gguf'", r"a\ b.gguf", "a b.gguf"].map(name), ["a b.gguf"; 3]);
        assert_eq!(["a b", "a ", "a \"b c"].map(last_word), ["b", "", "\"b c"]);
    }
}
