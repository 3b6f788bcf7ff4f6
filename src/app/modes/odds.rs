//! Walking through an answer's tokens, to see how likely each was and what else the model might have written.

use super::Mode;
use super::changes::distance;
use crate::app::action::Nav;
use crate::app::transcript::entry::{Place, Row};
use crate::app::transcript::stops;
use crate::app::{App, Flash};
use crate::chat::{Id, Token};

/// A token below this is worth a look.
const UNLIKELY: f32 = 0.5;
/// And so is one whose probability a specialist has moved by this much.
const FAR: f32 = 0.2;

#[derive(Clone, Copy, Debug)]
pub struct Inspecting {
    pub message: Id,
    pub token: usize,
}

impl App {
    /// Turns the colours on, at the `latest` answer that has probabilities, or off.
    pub(in crate::app) fn toggle_odds(&mut self, latest: Option<Id>) {
        let is_on = !self.transcript.shows_odds();
        self.transcript.show_odds(is_on);
        self.mode = None;
        match latest.filter(|&id| self.being_written() != Some(id)) {
            Some(id) if is_on => self.inspect(id, 0),
            None if is_on => self.flash = Some(Flash::News("Tokens are coloured by their probability.".into())),
            _ => {}
        }
    }

    /// Looks at the token that has the byte `offset`, or else the next one.
    pub(in crate::app) fn inspect(&mut self, message: Id, offset: usize) {
        let tokens = self.tokens_of(message);
        if let Some(last) = tokens.len().checked_sub(1) {
            let token = tokens.partition_point(|token| token.bytes.end <= offset).min(last);
            self.transcript.show_odds(true);
            self.look_at_token(Inspecting { message, token });
        }
    }

    pub fn tokens_of(&self, message: Id) -> &[Token] {
        if let Some(changes) = self.changes.as_ref().filter(|changes| changes.message == message) {
            return &changes.tokens;
        }
        self.transcript
            .chat()
            .get(message)
            .and_then(|message| message.answer.as_ref())
            .map_or(&[], |answer| &answer.tokens)
    }

    /// From 0 to 1: a token's probability, or in the view of changes its closeness to the base model's.
    pub fn shade(&self, message: Id, token: usize) -> f32 {
        match self.changes.as_ref().filter(|changes| changes.message == message) {
            Some(changes) => 1.0 - distance(&changes.contrasts[token]),
            None => self.tokens_of(message)[token].logprob.exp(),
        }
    }

    pub(super) fn navigate_tokens(&mut self, nav: Nav) {
        let Some(Mode::Odds(now @ Inspecting { message, token })) = self.mode else { return };
        let tokens = self.tokens_of(message);
        let token = match nav {
            Nav::Left => token.saturating_sub(1),
            Nav::Right => (token + 1).min(tokens.len() - 1),
            Nav::Next => {
                let mut after = (1..=tokens.len()).map(|step| (token + step) % tokens.len());
                let limit = if self.changes.is_some() { 1.0 - FAR } else { UNLIKELY };
                after.find(|&index| self.shade(message, index) < limit).unwrap_or(token)
            }
            Nav::Up | Nav::Down => {
                let offset = self.beside(message, tokens[token].bytes.clone(), if nav == Nav::Up { -1 } else { 1 });
                return offset.into_iter().for_each(|offset| self.inspect(message, offset));
            }
            _ => return self.mode = None,
        };
        self.look_at_token(Inspecting { token, ..now });
    }

    /// The byte in the same column as the start of `bytes`, in the nearest row above or below them.
    fn beside(&self, message: Id, bytes: std::ops::Range<usize>, step: isize) -> Option<usize> {
        let (entry, width) = (self.transcript.entry(message)?, usize::from(self.layout().transcript.width));
        let stops_in = |row| if let Row::Body(row) = entry.row(row, width) { Some(stops(&row)) } else { None };
        let mut row = entry.row_of(Place::Text { offset: bytes.start }, width);
        let column = stops_in(row)?.iter().rfind(|(_, offset)| *offset <= bytes.start).map_or(0, |stop| stop.0);
        loop {
            row = row.checked_add_signed(step)?;
            let offset = stops_in(row)?.iter().rfind(|(start, _)| *start <= column)?.1;
            if !bytes.contains(&offset) {
                return Some(offset);
            }
        }
    }

    fn look_at_token(&mut self, inspecting: Inspecting) {
        self.enter(Mode::Odds(inspecting));
        let offset = self.tokens_of(inspecting.message)[inspecting.token].bytes.start;
        self.transcript.reveal_byte(inspecting.message, offset, self.layout().transcript);
    }
}
