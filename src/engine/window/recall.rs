//! Finds the passages that bear on a question, among the messages that have left the window.

use std::collections::HashMap;
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use super::without_reasoning;
use crate::engine::embed::{Embedder, Store};
use crate::engine::job::Job;
use crate::engine::protocol::{Conversation, Message, Recalled, Role};
use crate::engine::vectors::dot;
use crate::engine::words::Words;
use crate::error::{Error, Result};

const PASSAGE_BYTES: usize = 400;
const EMBEDDED_TOKENS: usize = 128;
/// Shared words raise a cosine by up to itself, or by up to this if it is less. So a word that is met in another sense
/// does not crowd out a paraphrase, and a name or number that the encoder makes little of still counts.
const LEAST_LIFT: f32 = 0.2;
/// A passage needs this score, and this share of the best one's.
const LEAST_SCORE: f32 = 0.27;
const LEAST_SHARE: f32 = 0.7;
/// They say nothing of what is asked about, and are too rare in answers for their frequency to show that.
const ASKING_WORDS: &str = "a about again an and any are at be can could did do does earlier for from go had has have how i in is it \
    me mention my of on or our please recall remember remind said say tell that the this to told was we were what whats when \
    where which who why with would you your";

struct Passage {
    bytes: Range<usize>,
    words: Words,
}

#[derive(Default)]
pub struct Recaller {
    /// By the hash of their message.
    passages: HashMap<u64, Vec<Passage>>,
    store: Store,
    has_complained: bool,
}

/// Whole sentences or lines where that can be.
fn passages(text: &str) -> Vec<Passage> {
    let (mut passages, mut start) = (Vec::new(), 0);
    while start < text.len() {
        let most = &text[start..text.floor_char_boundary(start + PASSAGE_BYTES)];
        let after = |ends: &[&str]| {
            let found = ends.iter().filter_map(|end| Some(most.rfind(end)? + end.len()));
            found.max().filter(|&len| len > most.len() / 3 && start + most.len() < text.len())
        };
        let len = after(&["\n", ". ", "? ", "! ", "。"]).or_else(|| after(&[" "])).unwrap_or(most.len());
        let words = Words::at_most(usize::MAX, &most[..len]);
        passages.extend((words.count > 0).then_some(Passage { bytes: start..start + len, words }));
        start += len;
    }
    passages
}

/// For each of `passages`, the share of the question's words that it has. Rare words count for more.
fn by_words(question: &str, passages: &[&Words]) -> Vec<f32> {
    let idle = Words::at_most(usize::MAX, ASKING_WORDS);
    let (mut scores, mut total) = (vec![0.0; passages.len()], f32::MIN_POSITIVE);
    for word in Words::of(question).sorted.iter().filter(|&word| word & 1 == 0 && !idle.sorted.contains(word)) {
        let having: Vec<_> =
            (0..passages.len()).filter(|&at| passages[at].sorted.binary_search(word).is_ok()).collect();
        let weight = (passages.len() as f32 / having.len().max(1) as f32).ln_1p();
        having.iter().for_each(|&at| scores[at] += weight);
        total += if having.is_empty() { weight / 2.0 } else { weight };
    }
    scores.into_iter().map(|score| score / total).collect()
}

fn fused(cosine: f32, share_of_words: f32) -> f32 {
    cosine + share_of_words * cosine.max(LEAST_LIFT)
}

impl Recaller {
    /// For the message `asking`, in the conversation's order. `cost` gives a passage's share of the `room`.
    pub fn recall(
        &mut self,
        (chat, asking): (&Conversation, usize),
        left_out: &[usize],
        (mut room, cost): (usize, impl Fn(&str) -> usize),
        job: &Job,
    ) -> Result<Vec<Recalled>> {
        let text_of = |message: usize| without_reasoning(&chat.messages[message]);
        let keys: Vec<_> = left_out.iter().map(|&message| xxh3_64(text_of(message).as_bytes())).collect();
        let mut known = std::mem::take(&mut self.passages);
        for (&message, &key) in left_out.iter().zip(&keys) {
            self.passages
                .entry(key)
                .or_insert_with(|| known.remove(&key).unwrap_or_else(|| passages(text_of(message))));
        }
        let (mut found, mut texts, mut words) = (Vec::new(), Vec::new(), Vec::new());
        for (&message, key) in left_out.iter().zip(&keys) {
            for passage in &self.passages[key] {
                found.push(message);
                texts.push(text_of(message)[passage.bytes.clone()].trim());
                words.push(&passage.words);
            }
        }
        // Files come before the question, and a pasted text mostly does.
        let question = text_of(asking).trim();
        let question = &question[question.ceil_char_boundary(question.len().saturating_sub(PASSAGE_BYTES))..];
        let mut scores = by_words(question, &words);
        match self.by_meaning(question, &texts, chat, job) {
            Ok(cosines) => scores.iter_mut().zip(cosines).for_each(|(score, cosine)| *score = fused(cosine, *score)),
            Err(Error::Cancelled) => return Err(Error::Cancelled),
            Err(_) if std::mem::replace(&mut self.has_complained, true) => {}
            Err(error) => job.notice(format!("{error}\nOlder messages are recalled by their words alone.")),
        }

        let bar = LEAST_SCORE.max(LEAST_SHARE * scores.iter().copied().fold(0.0, f32::max));
        let mut best: Vec<_> = (0..texts.len()).rev().filter(|&at| scores[at] >= bar).collect();
        best.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        // An earlier question is of use only with its answer.
        let role = |at: usize| found.get(at).map(|&message| chat.messages[message].role);
        let is_answered =
            |at: usize| texts[at].contains('?') && [role(at), role(at + 1)] == [Role::User, Role::Assistant].map(Some);
        let mut chosen = Vec::<usize>::new();
        // When even the answer before has left, its end is what "go on" means.
        let ending = (0..texts.len()).rev().take(2).filter(|&at| found[at] + 1 == asking);
        let bearing = best.into_iter().flat_map(|at| at..=at + usize::from(is_answered(at)));
        for at in bearing.take(4 * chat.memory.recall).chain(ending) {
            if chosen.len() < chat.memory.recall
                && chosen.iter().all(|&other| texts[other] != texts[at])
                && let Some(left) = room.checked_sub(cost(texts[at]))
            {
                room = left;
                chosen.push(at);
            }
        }
        chosen.sort_unstable();
        Ok(chosen.into_iter().map(|at| Recalled { message: found[at], text: texts[at].into() }).collect())
    }

    /// No cosines if there is no encoder. The passages are embedded even for an empty question, to be ready.
    fn by_meaning(&mut self, question: &str, texts: &[&str], chat: &Conversation, job: &Job) -> Result<Vec<f32>> {
        let Some(mut embedder) = chat.memory.encoder.as_deref().map(Embedder::encoder).transpose()? else {
            return Ok(Vec::new());
        };
        let file = |identity| chat.memory.saved.as_ref()?.file(identity, "vectors").ok();
        self.store.fill(texts, (&mut embedder, EMBEDDED_TOKENS), file, job)?;
        if question.is_empty() {
            return Ok(Vec::new());
        }
        let question = embedder.read(&[question], EMBEDDED_TOKENS, job)?.concat();
        Ok(self.store.vectors(texts.iter().copied()).map(|passage| dot(passage, &question)).collect())
    }
}

/// What stands before the last message. The turns before it then stay in the cache.
pub fn preface(recalled: &[Recalled], messages: &[Message]) -> String {
    let line = |Recalled { message, text }: &Recalled| {
        let Message { role, pictures, .. } = &messages[*message];
        let gone = if pictures.is_empty() { "" } else { ", of a picture that you no longer see" };
        format!("{} said{gone}: {text}\n", if *role == Role::User { "I" } else { "You" })
    };
    let lines: String = recalled.iter().map(line).collect();
    if lines.is_empty() { lines } else { format!("From earlier in our conversation:\n{lines}\n") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::testing::conversation;

    fn recalled(question: &str, room: usize) -> Vec<String> {
        let long = "Tides follow the moon. ".repeat(30) + "The spare key is under the blue pot.";
        let mut chat = conversation(&[
            "My cat is called Biscuit.",
            &long,
            "When is the ferry?",
            "At noon.",
            "灯台は青い",
            "Yes.",
            "A later question.",
            "It stays.",
            question,
        ]);
        chat.memory.recall = 3;
        let found = Recaller::default().recall((&chat, 8), &[0, 1, 2, 3, 4, 5], (room, str::len), &Job::unwatched());
        found.unwrap().into_iter().map(|one| one.text).collect()
    }

    #[test]
    fn the_end_of_the_answer_before_comes_back_if_that_has_left() {
        let mut chat = conversation(&["Write a story.", "The keeper climbed the stairs.", "Go on."]);
        chat.memory.recall = 3;
        let found = Recaller::default().recall((&chat, 2), &[0, 1], (99, str::len), &Job::unwatched()).unwrap();
        assert_eq!(found, [Recalled { message: 1, text: "The keeper climbed the stairs.".into() }]);
    }

    #[test]
    fn a_paraphrase_outscores_a_word_in_another_sense() {
        let [paraphrase, other_sense, rare_name] = [(0.35, 0.0), (0.05, 1.0), (0.1, 1.0)].map(|(a, b)| fused(a, b));
        assert!(other_sense < LEAST_SCORE && LEAST_SCORE < rare_name && rare_name < paraphrase);
    }

    #[test]
    fn words_bring_back_the_passage_that_has_them_and_a_question_its_answer() {
        assert_eq!(recalled("What was my cat's name?", 999), ["My cat is called Biscuit."]);
        assert_eq!(recalled("Remind me of the ferries, or the ferry", 999), ["When is the ferry?", "At noon."]);
        assert_eq!(recalled("灯台の色", 999), ["灯台は青い"]);
        let key = recalled("Where are the keys?", 999).concat();
        assert!(key.starts_with("Tides") && key.ends_with("blue pot.") && key.len() <= PASSAGE_BYTES);
        assert!(recalled("What is the capital of Peru?", 999).is_empty() && recalled("The cat?", 20).is_empty());
    }
}
