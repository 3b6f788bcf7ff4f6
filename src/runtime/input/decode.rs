//! From a terminal's bytes to events: xterm's sequences, kitty's keyboard protocol and bracketed paste.

use std::time::Duration;

use crossterm::event::KeyCode::{self, *};
use crossterm::event::{KeyEvent, KeyModifiers};

use ratatui::layout::Position;

use super::WHEEL_ROWS;
use crate::app::Event;
use crate::config::Thumbnails;

const ESC: u8 = 0x1b;
const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";

/// How many bytes were used and what they mean, if anything; `None` if more are needed.
type Step = Option<(usize, Option<Event>)>;

#[derive(Default)]
pub struct Decoder {
    pending: Vec<u8>,
    paste: Option<Vec<u8>>,
}

impl Decoder {
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<Event> {
        self.pending.extend(bytes);
        let (mut rest, mut events) = (self.pending.as_slice(), Vec::new());
        while let Some((&byte, after)) = rest.split_first() {
            if let Some(paste) = &mut self.paste {
                paste.push(byte);
                rest = after;
                if let Some(text) = paste.strip_suffix(PASTE_END) {
                    events.push(Event::Paste(String::from_utf8_lossy(text).into()));
                    self.paste = None;
                }
            } else if let Some(after) = rest.strip_prefix(PASTE_START) {
                (self.paste, rest) = (Some(Vec::new()), after);
            } else if let Some((length, event)) = next(rest) {
                events.extend(event);
                rest = &rest[length..];
            } else {
                break;
            }
        }
        self.pending = rest.to_vec();
        events
    }

    /// How long to wait for the rest of something unfinished, before [`Self::finish`].
    pub fn patience(&self) -> Option<Duration> {
        match self.pending.as_slice() {
            _ if self.paste.is_some() => Some(Duration::from_secs(2)),
            [] => None,
            // Only time tells the Esc key from the start of a sequence.
            [ESC] => Some(Duration::from_millis(10)),
            _ => Some(Duration::from_millis(250)),
        }
    }

    pub fn finish(&mut self) -> Option<Event> {
        let is_escape = std::mem::take(&mut self.pending) == [ESC];
        let paste = self.paste.take().map(|text| Event::Paste(String::from_utf8_lossy(&text).into()));
        paste.or(is_escape.then(|| key(Esc, KeyModifiers::NONE)))
    }
}

fn key(code: KeyCode, modifiers: KeyModifiers) -> Event {
    Event::Key(KeyEvent::new(code, modifiers))
}

fn next(bytes: &[u8]) -> Step {
    match *bytes {
        [ESC] | [ESC, b'O'] | [ESC, b'[', b'['] => None,
        [ESC, ESC, ..] => Some((1, Some(key(Esc, KeyModifiers::NONE)))),
        [ESC, b'O', last, ..] => Some((3, lettered(last).map(|code| key(code, KeyModifiers::NONE)))),
        // The Linux console's function keys.
        [ESC, b'[', b'[', last, ..] => Some((4, Some(key(F(last.wrapping_sub(b'@')), KeyModifiers::NONE)))),
        // The old mouse report: a button and a place, each in one byte.
        [ESC, b'[', b'M', ..] => {
            let [button, x, y] = bytes[3..].first_chunk()?.map(|byte| u32::from(byte.wrapping_sub(32)));
            Some((6, mouse(button, x, y)))
        }
        [ESC, b'[', ..] => {
            let end = 2 + bytes[2..].iter().position(|byte| !(0x20..0x40).contains(byte))?;
            let parameters = std::str::from_utf8(&bytes[2..end]).unwrap_or_default();
            Some((end + usize::from(bytes[end] != ESC), sequence(parameters, bytes[end])))
        }
        [ESC, ..] => character(&bytes[1..], KeyModifiers::ALT).map(|(length, event)| (length + 1, event)),
        _ => character(bytes, KeyModifiers::NONE),
    }
}

fn character(bytes: &[u8], modifiers: KeyModifiers) -> Step {
    let start = &bytes[..bytes.len().min(4)];
    let Some(c) = start.utf8_chunks().next()?.valid().chars().next() else {
        return Some((std::str::from_utf8(start).err()?.error_len()?, None));
    };
    let event = match c {
        '\r' | '\t' | '\x7f' => numbered(c.into()).map(|code| key(code, modifiers)),
        '\x01'..='\x1a' => Some(key(Char(char::from(c as u8 + b'a' - 1)), modifiers | KeyModifiers::CONTROL)),
        '\0' | '\x1c'..='\x1f' => {
            let shown = if c == '\0' { ' ' } else { char::from(c as u8 + b'@') };
            Some(key(Char(shown), modifiers | KeyModifiers::CONTROL))
        }
        '\x1b' => None,
        _ => Some(key(Char(c), modifiers)),
    };
    Some((c.len_utf8(), event))
}

/// `ESC [ parameters last`, where `;` separates fields and `:` their parts.
fn sequence(parameters: &str, last: u8) -> Option<Event> {
    let number = |field, part| {
        parameters.trim_start_matches('<').split(';').nth(field)?.split(':').nth(part)?.parse::<u32>().ok()
    };
    if parameters.starts_with('<') {
        return mouse(number(0, 0)?, number(1, 0)?, number(2, 0)?).filter(|_| last == b'M');
    }
    if last == b'c' {
        let has_sixel = parameters.starts_with('?') && parameters.split(';').skip(1).any(|one| one == "4");
        // kitty gives 4000 more than its major version. Placeholders, which thumbnails are drawn with, came in 0.28.
        let is_a_new_kitty = parameters.starts_with('>') && (number(1, 0), number(2, 0)) >= (Some(4000), Some(28));
        return has_sixel
            .then_some(Thumbnails::Sixel)
            .or(is_a_new_kitty.then_some(Thumbnails::Kitty))
            .map(Event::HasGraphics);
    }
    let held = number(1, 0).unwrap_or(1).saturating_sub(1);
    let bits = [(1, KeyModifiers::SHIFT), (2, KeyModifiers::ALT), (4, KeyModifiers::CONTROL), (8, KeyModifiers::SUPER)];
    let modifiers = bits.into_iter().filter(|(bit, _)| held & bit != 0).map(|(_, modifier)| modifier).collect();
    let code = match (last, number(0, 0)) {
        // On a Cyrillic or Greek layout, a shortcut is the key that has its letter on a Latin one.
        (b'u', Some(code)) => numbered(number(0, 2).filter(|_| code > 127).unwrap_or(code))?,
        (b'~', Some(27)) => numbered(number(2, 0)?)?,
        (b'~', Some(1 | 7)) => Home,
        (b'~', Some(3)) => Delete,
        (b'~', Some(4 | 8)) => End,
        (b'~', Some(5)) => PageUp,
        (b'~', Some(6)) => PageDown,
        (b'~', Some(code @ 11..=15)) => F(code as u8 - 10),
        (b'~', Some(code @ 17..=21)) => F(code as u8 - 11),
        (b'~', Some(code @ 23..=24)) => F(code as u8 - 12),
        (b'~', Some(2)) => Insert,
        _ => lettered(last)?,
    };
    Some(key(code, modifiers))
}

fn lettered(last: u8) -> Option<KeyCode> {
    Some(match last {
        b'A' => Up,
        b'B' => Down,
        b'C' => Right,
        b'D' => Left,
        b'F' => End,
        b'H' => Home,
        b'M' => Enter,
        b'Z' => BackTab,
        b'P'..=b'S' => F(last - b'P' + 1),
        _ => return None,
    })
}

/// A key by its Unicode number. kitty numbers the keypad and the other special keys in the private use area.
fn numbered(code: u32) -> Option<KeyCode> {
    const KEYPAD: [KeyCode; 10] = [Left, Right, Up, Down, PageUp, PageDown, Home, End, Insert, Delete];
    match code {
        9 => Some(Tab),
        13 | 57414 => Some(Enter),
        27 => Some(Esc),
        127 => Some(Backspace),
        57399..=57416 => "0123456789./*-+ =,".chars().nth(code as usize - 57399).map(Char),
        57417..=57426 => Some(KEYPAD[code as usize - 57417]),
        0xe000..=0xf8ff => None,
        _ => char::from_u32(code).map(Char),
    }
}

/// The place counts from 1.
fn mouse(button: u32, x: u32, y: u32) -> Option<Event> {
    // The bits left out say which modifiers are held.
    match button & !0b11100 {
        0 => Some(Event::Click(Position::new(x.checked_sub(1)?.try_into().ok()?, y.checked_sub(1)?.try_into().ok()?))),
        64 => Some(Event::Wheel(-WHEEL_ROWS)),
        65 => Some(Event::Wheel(WHEEL_ROWS)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::app::action::Key;
    use crate::testing::seeded;

    fn decode(chunks: &[&[u8]]) -> Vec<Event> {
        let mut decoder = Decoder::default();
        let events: Vec<_> = chunks.iter().flat_map(|chunk| decoder.feed(chunk)).collect();
        events.into_iter().chain(decoder.finish()).collect()
    }

    #[test]
    fn keys_are_read_in_every_dialect() {
        for (name, spellings) in [
            ("Enter", &["\r", "\x1bOM", "\x1b[57414u"][..]),
            ("Shift+Enter", &["\x1b[13;2u", "\x1b[27;2;13~"]),
            ("Alt+Enter", &["\x1b\r", "\x1b[13;3u"]),
            ("Ctrl+_", &["\x1f", "\x1b[45:95;6u"]),
            ("Ctrl+J", &["\n"]),
            ("Ctrl+C", &["\x03", "\x1b[99;5u", "\x1b[99;69u", "\x1b[1089::99;5u"]),
            ("Esc", &["\x1b", "\x1b[27u"]),
            ("F1", &["\x1bOP", "\x1b[P", "\x1b[11~", "\x1b[[A"]),
            ("Home", &["\x1b[H", "\x1bOH", "\x1b[1~", "\x1b[7~"]),
            ("Ctrl+←", &["\x1b[1;5D"]),
            ("Alt+Backspace", &["\x1b\x7f"]),
            ("PageUp", &["\x1b[5~", "\x1b[57421u"]),
        ] {
            for spelling in spellings {
                let [Event::Key(key)] = decode(&[spelling.as_bytes()])[..] else { panic!("{spelling:?}") };
                assert_eq!(Key::from(key).to_string(), name, "{spelling:?}");
            }
        }
    }

    #[test]
    fn the_wheel_scrolls_a_press_clicks_and_other_reports_are_dropped() {
        let events = decode(&[b"\x1b[<64;3;4M\x1b[<0;3;4M\x1b[<0;3;4m\x1b[Ma!!\x1b[?4;22c\x1b[I\xff"]);
        assert_eq!(events, [Event::Wheel(-3), Event::Click(Position::new(2, 3)), Event::Wheel(3)]);
        assert_eq!(decode(&[b"\x1b[?62;4c"]), [Event::HasGraphics(Thumbnails::Sixel)]);
        assert_eq!(decode(&[b"\x1b[>1;4000;26c\x1b[>1;4000;28c"]), [Event::HasGraphics(Thumbnails::Kitty)]);
    }

    #[test]
    fn a_paste_is_one_event_wherever_it_is_split_and_even_if_its_end_is_lost() {
        let bytes = "\x1b[200~é\r\x1b[A\x1b[201~é".as_bytes();
        for split in 0..bytes.len() {
            let expected = [Event::Paste("é\r\x1b[A".into()), key(Char('é'), KeyModifiers::NONE)];
            assert_eq!(decode(&[&bytes[..split], &bytes[split..]]), expected);
        }
        assert_eq!(decode(&[b"\x1b[200~cut"]), [Event::Paste("cut".into())]);
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn any_bytes_mean_the_same_one_by_one(
            bytes in prop::collection::vec(prop::sample::select(&b"\x1b\x1b[[O0125;:<~uMA\r\xc3\xa9\xf0"[..]), 0..24),
        ) {
            prop_assert_eq!(decode(&[&bytes]), decode(&bytes.chunks(1).collect::<Vec<_>>()));
        }
    }
}
