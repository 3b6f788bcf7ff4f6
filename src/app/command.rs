//! Tells a `/command` from a message, and completes one.

use super::action::{self, Action, Binding};

#[derive(Debug, PartialEq, Eq)]
pub enum Parsed<'a> {
    Message,
    Command(Action, &'a str),
    Mistake(String),
}

fn commands() -> impl Iterator<Item = (&'static str, &'static Binding)> {
    action::bindings().filter_map(|binding| Some((binding.command?.split(' ').next()?, binding)))
}

/// A slash and one word: `/usr/bin` and `// note` are no commands.
fn looks_like_a_command(word: &str) -> bool {
    word.strip_prefix('/').is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)))
}

pub fn parse(draft: &str) -> Parsed<'_> {
    let line = draft.trim_end();
    let (word, argument) = line.split_once([' ', '\t']).unwrap_or((line, ""));
    if !looks_like_a_command(word) || line.contains('\n') {
        return Parsed::Message;
    }
    let Some((name, binding)) = commands().find(|(name, _)| name.eq_ignore_ascii_case(word)) else {
        return Parsed::Mistake(format!("Unknown command {word}. See /help, or put a space first to send it."));
    };
    let argument = unquote(argument.trim());
    match (binding.command.filter(|&usage| usage != name), argument) {
        (Some(usage), "") => Parsed::Mistake(format!("Write {usage} to {}.", binding.help)),
        (None, argument) if !argument.is_empty() => Parsed::Mistake(format!("{name} takes nothing after it.")),
        _ => Parsed::Command(binding.action, argument),
    }
}

/// A file dropped on a terminal arrives in quotes.
fn unquote(text: &str) -> &str {
    ['"', '\''].iter().find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text)
}

/// The commands that `draft` is the start of.
pub fn candidates(draft: &str) -> Vec<&'static Binding> {
    let begins = |name: &str| name.get(..draft.len()).is_some_and(|start| start.eq_ignore_ascii_case(draft));
    commands().filter(|(name, _)| !draft.is_empty() && begins(name)).map(|(_, binding)| binding).collect()
}

/// The first candidate, with a space after it if it takes an argument.
pub fn complete(draft: &str) -> Option<&'static str> {
    candidates(draft).first()?.command?.split_inclusive(' ').next()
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
        assert_eq!(parse("/NEW "), Parsed::Command(Action::NewChat, ""));
        assert_eq!(parse("/model  'my models/a.gguf'"), Parsed::Command(Action::Model, "my models/a.gguf"));
        for text in ["/model", "/quit smoking", "/nwe"] {
            assert!(matches!(parse(text), Parsed::Mistake(_)), "{text}");
        }
    }

    #[test]
    fn a_prefix_is_completed() {
        assert_eq!(["/M", "/q", "/x", "", "/é"].map(complete), [Some("/model "), Some("/quit"), None, None, None]);
    }
}
