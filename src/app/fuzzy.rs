//! Fuzzy matching, for the picker's filter and the completion of names.

use std::cell::RefCell;
use std::cmp::Reverse;

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};

/// Longer than any name, and well within what the matcher can score.
const FILTER_LIMIT_BYTES: usize = 256;

thread_local! {
    /// It owns a large scratch buffer, and no state.
    static MATCHER: RefCell<Matcher> = RefCell::new(Matcher::new(Config::DEFAULT));
}

#[derive(Debug)]
pub struct Match<T> {
    pub item: T,
    pub score: u32,
    /// Which graphemes of the text matched.
    pub places: Vec<u32>,
}

/// The items whose text has each word of `filter` in it, letter by letter; the best first, and equals in order.
pub fn rank<T>(filter: &str, items: impl IntoIterator<Item = T>, text: impl Fn(&T) -> String) -> Vec<Match<T>> {
    if filter.len() > FILTER_LIMIT_BYTES {
        return Vec::new();
    }
    let pattern = Pattern::new(filter, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
    let mut letters = Vec::new();
    let matched = |item| {
        let (text, mut places) = (text(&item), Vec::new());
        let text = Utf32Str::new(&text, &mut letters);
        let score = MATCHER.with_borrow_mut(|matcher| pattern.indices(text, matcher, &mut places))?;
        Some(Match { item, score, places })
    };
    let mut matches: Vec<_> = items.into_iter().filter_map(matched).collect();
    matches.sort_by_key(|found| Reverse(found.score));
    matches
}
