//! Text to token ids and back to bytes, with special tokens kept out of people's text.

use std::collections::HashMap;

use aho_corasick::AhoCorasick;
use tokenizers::normalizers::Replace;
use tokenizers::{AddedToken, Model};

use super::marks::{self, Marks};
use super::reasoning::inside;
use super::tokenizer::{Recipe, Tokenizer, contained, failed};
use crate::engine::protocol::{THINK_END, THINK_START};
use crate::error::{Error, Result};
use crate::units::count;

/// Put inside a special token's spelling, this stops it from matching. The normaliser, which runs after
/// special tokens are matched, takes it out again. These code points are never assigned to characters.
const FUSE: &str = "\u{fdd0}\u{fdef}\u{fdd7}";
/// Takes the space that SentencePiece puts before a text. It is no character either, so no token joins it to the text.
const ANCHOR: &str = "\u{fdd1}";
/// These are part of an answer's text, even where they are special tokens.
const TAGS: [&str; 2] = [THINK_START, THINK_END];

pub struct Vocabulary {
    tokenizer: Tokenizer,
    added: HashMap<u32, AddedToken>,
    specials: AhoCorasick,
    /// Each character of a token stands for a byte. Otherwise `▁` is a space and `<0xNN>` a byte.
    byte_level: bool,
    /// The tokenizer puts a space before a text, which decoding takes off.
    pub adds_space: bool,
    longest_token_bytes: usize,
    pub marks: Option<Marks>,
}

/// `text` as it was before [`Vocabulary::defuse`].
pub fn restore(text: &str) -> String {
    text.replace(FUSE, "")
}

impl Vocabulary {
    pub fn new(mut recipe: Recipe) -> Result<Self> {
        recipe.added.iter_mut().for_each(|token| token.normalized &= !token.special);
        recipe.normalizers.insert(0, Replace::new(FUSE, "").map_err(failed)?.into());
        let (byte_level, tokenizer) = (recipe.byte_level, recipe.build()?);
        let added: HashMap<_, _> = tokenizer.get_added_tokens_decoder().into_iter().collect();
        let specials = added.values().filter(|token| token.special).map(|token| &token.content);
        let probe = contained(|| tokenizer.encode_fast("a", false)).map_err(failed)?;
        let first = probe.get_ids().first().and_then(|&id| tokenizer.id_to_token(id));
        let longest_piece = tokenizer.get_model().longest_bytes(byte_level);
        Ok(Self {
            specials: AhoCorasick::new(specials).map_err(failed)?,
            adds_space: !byte_level && first.is_some_and(|token| token.starts_with('▁')),
            longest_token_bytes: added.values().map(|token| token.content.len()).fold(longest_piece, usize::max),
            marks: None,
            byte_level,
            added,
            tokenizer,
        })
    }

    /// Takes up the model's own marks for reasoning, unless it or its `template` knows the usual tags.
    pub fn find_marks(&mut self, template: &str) -> Option<Marks> {
        let has = |token| self.added_id(token).is_some();
        let own = marks::KNOWN.into_iter().find(|marks| has(marks.start) && has(marks.end));
        self.marks = own.filter(|_| !has(THINK_START) && !template.contains(THINK_START));
        self.marks
    }

    /// `text` with the model's own marks in place of the tags that have not been defused.
    pub fn mark(&self, text: &str) -> String {
        self.marks.map_or_else(|| text.to_owned(), |marks| marks.mark(text))
    }

    pub fn id(&self, token: &str) -> Option<u32> {
        self.tokenizer.token_to_id(token)
    }

    /// The id of a token that is matched whole, wherever a text spells it.
    pub fn added_id(&self, token: &str) -> Option<u32> {
        self.id(token).filter(|id| self.added.contains_key(id))
    }

    pub fn spelling(&self, id: u32) -> Option<String> {
        self.added(id).map(str::to_owned).or_else(|| self.tokenizer.id_to_token(id))
    }

    /// Added tokens and the padding at the end are passed over: they differ within a family, and between containers.
    pub fn differs_from(&self, other: &Self) -> Option<String> {
        let sizes = [self, other].map(|vocabulary| vocabulary.tokenizer.get_model().get_vocab_size());
        let [fewer, more] = [sizes[0].min(sizes[1]), sizes[0].max(sizes[1])];
        if more - fewer > more / 20 {
            return Some(format!("one has {} tokens and the other {}", count(sizes[0]), count(sizes[1])));
        }
        (0..fewer as u32).filter(|&id| self.added(id).or(other.added(id)).is_none()).find_map(|id| {
            let (own, others) = (self.spelling(id)?, other.spelling(id)?);
            (own != others).then(|| format!("token {id} is {own:?} in one and {others:?} in the other"))
        })
    }

    pub fn added(&self, id: u32) -> Option<&str> {
        self.added.get(&id).map(|token| token.content.as_str())
    }

    pub fn encode(&self, text: &str, default_specials: bool) -> Result<Vec<u32>> {
        let encoding = contained(|| self.tokenizer.encode_fast(text, default_specials));
        Ok(encoding.map_err(|cause| Error::new(format!("The tokenizer failed: {cause}.")))?.get_ids().to_vec())
    }

    /// The tokens that decode to `text` at the start of an answer. `after_word` is whether the prompt ends in no white
    /// space, so that a SentencePiece model would start with the space that decoding takes off.
    pub fn encode_answer(&self, text: &str, after_word: bool) -> Result<Vec<u32>> {
        let text = self.mark(&self.defuse_answer(text));
        if !self.adds_space || text.is_empty() {
            return self.encode(&text, false);
        }
        let tags = self.marks.map_or(TAGS, |marks| [marks.start, marks.end]);
        let tags: Vec<_> = tags.into_iter().filter(|tag| self.added_id(tag).is_some()).collect();
        let space = if after_word && !tags.iter().any(|tag| text.starts_with(tag)) { " " } else { "" };
        // The tokenizer would put another space after each tag that is a token.
        let anchored =
            tags.iter().fold(format!("{space}{text}"), |text, tag| text.replace(tag, &format!("{tag}{ANCHOR}")));
        let (anchor, mut tokens) = (self.encode(ANCHOR, false)?, Vec::new());
        for piece in anchored.split(ANCHOR) {
            let encoded = self.encode(&format!("{ANCHOR}{piece}"), false)?;
            tokens.extend(encoded.strip_prefix(anchor.as_slice()).unwrap_or(&encoded));
        }
        Ok(tokens)
    }

    /// `text`, marked so that any special token spelt in it is encoded as ordinary text.
    pub fn defuse(&self, text: &str) -> String {
        self.defuse_except(text, |_, _| false)
    }

    /// The same, but for the tags of its reasoning.
    pub fn defuse_answer(&self, text: &str) -> String {
        if self.marks.is_none() {
            return self.defuse_except(text, |_, spelling| TAGS.contains(&spelling));
        }
        // Any other tag was written as letters, and is no mark.
        let own = inside(text).map(|_| TAGS.map(|tag| text.find(tag)));
        self.defuse_except(text, |at, _| own.is_some_and(|own| own.contains(&Some(at))))
    }

    fn defuse_except(&self, text: &str, is_spared: impl Fn(usize, &str) -> bool) -> String {
        let specials = self.specials.find_overlapping_iter(text).map(|found| (found.start(), &text[found.range()]));
        let marks = self.marks.iter().flat_map(|marks| [marks.start, marks.end, THINK_START, THINK_END]);
        let found = specials.chain(marks.flat_map(|mark| text.match_indices(mark)));
        let cuts =
            found.filter(|&(at, spelling)| !is_spared(at, spelling)).map(|(at, _)| text.ceil_char_boundary(at + 1));
        let mut cuts: Vec<_> = cuts.chain([0, text.len()]).collect();
        cuts.sort_unstable();
        cuts.dedup();
        cuts.windows(2).map(|ends| &text[ends[0]..ends[1]]).collect::<Vec<_>>().join(FUSE)
    }

    pub fn longest_token_bytes(&self) -> usize {
        self.longest_token_bytes
    }

    /// The spelling of a special token that has no text in an answer.
    pub fn unseen(&self, id: u32) -> Option<&str> {
        let special = self.added.get(&id).filter(|added| added.special)?;
        Some(special.content.as_str()).filter(|spelling| !TAGS.contains(spelling))
    }

    /// Appends the bytes that `id` stands for. Unseen tokens, and ids past the vocabulary, stand for none.
    pub fn push_bytes(&self, id: u32, out: &mut Vec<u8>) {
        if let Some(added) = self.added.get(&id) {
            let text = if self.byte_level { added.content.clone() } else { added.content.replace('▁', " ") };
            return out.extend(text.bytes().filter(|_| self.unseen(id).is_none()));
        }
        let token = self.tokenizer.id_to_token(id).unwrap_or_default();
        if self.byte_level {
            out.extend(token.chars().map(byte_of).collect::<Option<Vec<_>>>().unwrap_or_else(|| token.into_bytes()));
        } else if let Some(byte) =
            token.strip_prefix("<0x").and_then(|rest| u8::from_str_radix(rest.strip_suffix('>')?, 16).ok())
        {
            out.push(byte);
        } else {
            out.extend(token.replace('▁', " ").bytes());
        }
    }
}

/// Byte-level BPE spells printable bytes as themselves, and numbers the others from U+0100.
fn byte_of(c: char) -> Option<u8> {
    match u32::from(c) {
        code @ (33..=126 | 161..=172 | 174..=255) => Some(code as u8),
        code @ 256..=288 => Some((code - 256) as u8),
        code @ 289..=322 => Some((code - 289 + 127) as u8),
        323 => Some(173),
        _ => None,
    }
}
