//! Tells a paste from typing on a terminal that has no bracketed paste, by keys that come all at once.

use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use crate::app::Event;

/// A burst of more bytes than this is inserted in one piece even if it is a single line.
const TYPED_BYTES: usize = 64;

/// No paste has a gap this long, and no typist a shorter one before Enter.
const PAUSE: Duration = Duration::from_millis(30);

/// Keys that a paste could have produced, as text: `\r` is Enter and `\n` is Ctrl+J.
#[derive(Default)]
pub struct Burst {
    text: String,
    follows_a_pause: bool,
}

impl Burst {
    /// Returns the events that are now settled.
    pub fn push(&mut self, event: Event) -> Vec<Event> {
        match event {
            Event::Key(key) if key.kind == KeyEventKind::Release => {}
            Event::Key(key) if let Some(c) = as_text(key) => self.text.push(c),
            _ => return self.finish().into_iter().chain([event]).collect(),
        }
        Vec::new()
    }

    /// Tells it how long nothing came before the events that are about to be pushed.
    pub fn waited(&mut self, silence: Duration) {
        if self.text.is_empty() {
            self.follows_a_pause = silence >= PAUSE;
        }
    }

    /// How long a silence ends the burst. A long paste comes in pieces, but typing must show at once.
    pub fn patience(&self) -> Option<Duration> {
        let milliseconds = match self.text.len() {
            0 => return None,
            length if length > TYPED_BYTES => 25,
            // An Enter on its own was typed, and the wait would be added to that for the first token.
            _ if self.text == "\r" && self.follows_a_pause => 1,
            _ if self.text.contains('\r') => 10,
            _ => 2,
        };
        Some(Duration::from_millis(milliseconds))
    }

    pub fn finish(&mut self) -> Vec<Event> {
        let text = std::mem::take(&mut self.text).replace("\r\n", "\r");
        let line = text.strip_suffix('\r').unwrap_or(&text);
        if line.contains('\r') && !text.trim().is_empty() {
            vec![Event::Paste(text)]
        } else if line.len() > TYPED_BYTES {
            [Event::Paste(line.into())].into_iter().chain(text[line.len()..].chars().map(as_key)).collect()
        } else {
            text.chars().map(as_key).collect()
        }
    }
}

fn as_text(key: KeyEvent) -> Option<char> {
    match (key.code, key.modifiers) {
        (KeyCode::Char(c), KeyModifiers::NONE | KeyModifiers::SHIFT) => Some(c),
        (KeyCode::Char('j'), KeyModifiers::CONTROL) => Some('\n'),
        (KeyCode::Enter, KeyModifiers::NONE) => Some('\r'),
        (KeyCode::Tab, KeyModifiers::NONE) => Some('\t'),
        _ => None,
    }
}

fn as_key(c: char) -> Event {
    Event::Key(match c {
        '\n' => KeyEvent::new(KeyCode::Char('j'), KeyModifiers::CONTROL),
        '\r' => KeyCode::Enter.into(),
        '\t' => KeyCode::Tab.into(),
        _ => KeyCode::Char(c).into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(text: &str) -> Vec<Event> {
        text.chars().map(as_key).collect()
    }

    fn at_once(events: Vec<Event>) -> Vec<Event> {
        let mut burst = Burst::default();
        let settled: Vec<_> = events.into_iter().flat_map(|event| burst.push(event)).collect();
        [settled, burst.finish()].concat()
    }

    #[test]
    fn a_burst_with_an_enter_inside_is_a_paste_up_to_its_last_enter() {
        assert_eq!(at_once(keys("a\r\n\tb\r")), [Event::Paste("a\r\tb\r".into())]);
    }

    #[test]
    fn one_line_and_its_enter_stay_keys_however_long() {
        for text in ["hello\r", "a\nb\r", "/mo\t", "\r\r"] {
            assert_eq!(at_once(keys(text)), keys(text));
        }
        let long = "word ".repeat(40);
        assert_eq!(at_once(keys(&format!("{long}\r"))), [Event::Paste(long), as_key('\r')]);
    }

    #[test]
    fn an_enter_after_a_pause_is_held_back_less_than_one_in_a_run_of_keys() {
        let patience = |silence| {
            let mut burst = Burst::default();
            burst.waited(silence);
            burst.push(as_key('\r'));
            burst.patience()
        };
        assert!(patience(PAUSE) < patience(PAUSE / 10));
    }

    #[test]
    fn another_key_ends_a_burst_but_a_key_release_does_not() {
        let left = Event::Key(KeyCode::Left.into());
        let release = Event::Key(KeyEvent::new_with_kind(KeyCode::Enter, KeyModifiers::NONE, KeyEventKind::Release));
        let events = [keys("a\r"), vec![release], keys("b"), vec![left.clone()]].concat();
        assert_eq!(at_once(events), [Event::Paste("a\rb".into()), left]);
    }
}
