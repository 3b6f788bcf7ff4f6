//! Drafts from n-grams: what followed the last time that the conversation read as it ends now.

use super::mean::Mean;

/// A longer match says no more.
const LONGEST: usize = 32;
/// Matches of 1, 2, 3 to 4, 5 to 8, 9 to 16 and more tokens.
const CLASSES: usize = 6;
/// From here on a match is taken for a passage that is being copied.
const COPYING: usize = 4;

/// The longest earlier run of tokens that equals their end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Match {
    /// Where the token that followed it is.
    next: usize,
    len: usize,
    /// Another run as long went on differently.
    is_disputed: bool,
}

#[derive(Default)]
pub struct Lookup {
    /// For the tokens that it has followed.
    found: Option<Match>,
    /// How far a passage has been copied. After a word that was changed, the copy is likely to go on near there.
    copied_to: Option<usize>,
    /// How often the token after a match has come again, by whether the match was disputed and by its class.
    right: [[Mean; CLASSES]; 2],
}

impl Lookup {
    pub fn new(tokens: &[u32]) -> Self {
        Self { found: search(tokens, None), ..Self::default() }
    }

    /// Takes in the last of `tokens`. Its guess is marked whether or not it was drafted, so it knows at no cost when
    /// drafts would pay again.
    pub fn follow(&mut self, tokens: &[u32]) {
        if let Some(Match { next, len, is_disputed }) = self.found {
            let is_right = tokens.last() == Some(&tokens[next]);
            self.right[usize::from(is_disputed)][class(len)].tally(is_right);
            if is_right && len >= COPYING {
                self.copied_to = Some(next);
            }
        }
        self.found = search(tokens, self.copied_to);
    }

    /// The tokens that would follow, without end: a match that reaches the end of `tokens` repeats.
    pub fn draft<'a>(&self, tokens: &'a [u32]) -> impl Iterator<Item = u32> + use<'a> {
        tokens[self.found.map_or(tokens.len(), |found| found.next)..].iter().copied().cycle()
    }

    /// Of each token of the draft being right if all before it are, each of which makes the match longer.
    pub fn chances(&self) -> impl Iterator<Item = f32> {
        self.found.into_iter().flat_map(move |found| {
            (found.len..).map(move |len| {
                let is_disputed = found.is_disputed && len == found.len;
                let guess = len as f32 / (len + if is_disputed { 9 } else { 3 }) as f32;
                self.right[usize::from(is_disputed)][class(len)].or(guess, 3.0)
            })
        })
    }
}

fn class(len: usize) -> usize {
    (len.next_power_of_two().ilog2() as usize).min(CLASSES - 1)
}

/// Of equal matches it takes the first one after `copied_to`, or else the latest. Reading all the tokens takes far
/// less than attending to them, so there is no index to keep in step.
fn search(tokens: &[u32], copied_to: Option<usize>) -> Option<Match> {
    let (last, earlier) = tokens.split_last()?;
    let mut best: Option<Match> = None;
    for next in (1..).zip(earlier).filter(|(_, token)| *token == last).map(|(next, _)| next) {
        let pairs = tokens[..next].iter().rev().zip(tokens.iter().rev());
        let len = pairs.take(LONGEST).take_while(|(a, b)| a == b).count();
        match &mut best {
            Some(best) if len < best.len => {}
            Some(best) if len == best.len => {
                best.is_disputed |= tokens[best.next] != tokens[next];
                if copied_to.is_none_or(|copied_to| best.next <= copied_to) {
                    best.next = next;
                }
            }
            _ => best = Some(Match { next, len, is_disputed: false }),
        }
    }
    best
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Having followed `answer` letter by letter.
    fn after(prompt: &str, answer: &str) -> (Lookup, Vec<u32>) {
        let mut tokens: Vec<_> = prompt.chars().map(u32::from).collect();
        let mut lookup = Lookup::new(&tokens);
        for letter in answer.chars() {
            tokens.push(letter.into());
            lookup.follow(&tokens);
        }
        (lookup, tokens)
    }

    fn draft(prompt: &str, answer: &str) -> String {
        let (lookup, tokens) = after(prompt, answer);
        lookup.draft(&tokens).take(5).filter_map(char::from_u32).collect()
    }

    #[test]
    fn the_longest_match_wins_then_the_latest_and_a_near_one_repeats() {
        assert_eq!(draft("xab12345 b6789", "ab"), "12345");
        assert_eq!(draft("a12345a67890", "a"), "67890");
        assert_eq!(draft("xyz", "abab"), "ababa");
        assert_eq!([draft("abc", "d"), draft("", "")], ["", ""]);
    }

    #[test]
    fn after_a_changed_word_the_copy_goes_on_where_it_was() {
        assert_eq!(draft("abcdefgX-hijkl-mnopq:", "abcdefgY-"), "hijkl");
    }

    #[test]
    fn chances_follow_how_often_matches_of_that_length_were_right() {
        let chance = |prompt: &str, answer: &str| after(prompt, answer).0.chances().next().unwrap();
        let (alphabet, fresh) = ("abcdefghijklmnopqrstuvwxyz", chance("abcdefghijklmnopqrstuvwxyz", "b"));
        assert!(chance(alphabet, "zxvtrpnljhfdb") < fresh / 3.0);
        assert!(chance(alphabet, "yzuvqrmnijefb") > fresh * 2.0);
        assert!(chance(alphabet, "abcdefghijklmnopqrstuvw") > 0.9);
    }
}
