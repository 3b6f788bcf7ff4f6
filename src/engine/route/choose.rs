//! From scores to who answers.

use crate::engine::protocol::{Rated, Reason, Route, Routing};

const SHORT_WORDS: usize = 12;
const SHORT_BYTES: usize = 80;
/// By how much another specialist must be closer to take a short message from the one that has it.
const MARGIN: f32 = 0.25;
/// The score that it also needs, if the message points back.
const CLEAR: f32 = 0.65;
/// By how much a subject must be closer to take such a message. *Is it going to rain?* only seems to point back.
const SUBJECT_MARGIN: f32 = 0.33;
/// No subject takes one of so few words, such as *make it shorter*.
const BARE_WORDS: usize = 4;
/// Words that point back to the answer before, anywhere in a message and at its start.
const POINTERS: [&str; 14] = [
    "it", "its", "that", "this", "these", "those", "them", "again", "instead", "too", "also", "same", "another", "more",
];
const OPENERS: [&str; 12] = ["and", "but", "or", "now", "then", "so", "only", "just", "without", "with", "no", "ok"];

/// Whether `message` may be a follow-up.
pub fn is_short(message: &str) -> bool {
    message.trim().len() <= SHORT_BYTES && message.split_whitespace().count() <= SHORT_WORDS
}

fn points_back(message: &str) -> bool {
    let message = message.to_lowercase();
    let words: Vec<_> = message.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    match words[..] {
        [] | [_] | [_, _] | ["what" | "how", "about", ..] => true,
        [first, ..] => OPENERS.contains(&first) || words.iter().any(|word| POINTERS.contains(word)),
    }
}

/// `rival` is the score that speaks for the base model.
pub fn choose(routing: &Routing, mut scores: Vec<Rated>, rival: f32) -> Route {
    scores.sort_by(|a, b| b.1.total_cmp(&a.1));
    let (best, threshold) = (scores.first().map_or(f32::MIN, |best| best.1), routing.rules.threshold);
    let is_close = best >= threshold.max(rival);
    let score_of = |(name, _): &Rated| scores.iter().find(|(other, _)| other == name).map(|(_, score)| *score);
    let stays = |previous: &&Vec<Rated>| {
        // One of them may have gone from the disk.
        let Some(own) = previous.iter().map(score_of).collect::<Option<Vec<_>>>() else { return false };
        let own = own.into_iter().fold(0.0, f32::max);
        let to_beat = own + MARGIN;
        match points_back(&routing.message) {
            true if is_close => best < to_beat.max(CLEAR),
            true => rival < own + SUBJECT_MARGIN || routing.message.split_whitespace().count() <= BARE_WORDS,
            false if is_close => best < to_beat && !previous.is_empty(),
            false => rival < own.max(threshold),
        }
    };
    let previous = routing.previous.as_ref().filter(|_| is_short(&routing.message)).filter(stays);
    let (reason, chosen) = match (previous, is_close) {
        (Some(previous), true) if previous.first().is_some_and(|first| first.0 == scores[0].0) => {
            (Reason::Closest, previous.clone())
        }
        (Some(previous), _) if is_close || !previous.is_empty() => (Reason::FollowUp, previous.clone()),
        (_, true) => (Reason::Closest, blended(&scores[..routing.rules.blend.clamp(1, scores.len())])),
        (_, false) if best >= threshold => (Reason::OtherSubject, Vec::new()),
        (_, false) => (Reason::NoneClose, Vec::new()),
    };
    Route { reason, chosen, scores }
}

/// Scales in hundredths that add up to 1.
fn blended(best: &[Rated]) -> Vec<Rated> {
    let total: f32 = best.iter().map(|(_, score)| score.max(0.0)).sum();
    let mut shares: Vec<_> = best.iter().map(|(_, score)| (100.0 * score / total).max(0.0).round()).collect();
    shares[0] = 100.0 - shares[1..].iter().sum::<f32>();
    best.iter()
        .zip(shares)
        .filter(|&(_, share)| share > 0.0)
        .map(|((name, _), share)| (name.clone(), share / 100.0))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::protocol::Rules;

    /// The scores are those of sql, shell and the base model.
    fn chosen(message: &str, previous: Option<&str>, blend: usize, [sql, shell, rival]: [f32; 3]) -> String {
        let routing = Routing {
            encoder: None,
            cache_dir: Default::default(),
            candidates: Default::default(),
            rules: Rules { threshold: 0.2, blend },
            message: message.into(),
            previous: previous.map(|names| names.split_whitespace().map(|name| (name.into(), 1.0)).collect()),
        };
        let route = choose(&routing, vec![("sql".into(), sql), ("shell".into(), shell)], rival);
        format!("{:?} {:?}", route.reason, route.chosen)
    }

    #[test]
    fn the_best_answers_unless_it_is_far_or_a_subject_is_closer() {
        assert_eq!(chosen("a", None, 1, [0.1, 0.3, 0.2]), r#"Closest [("shell", 1.0)]"#);
        assert_eq!(chosen("a", None, 1, [0.1, 0.19, 0.0]), "NoneClose []");
        assert_eq!(chosen("a", None, 2, [0.1, 0.3, 0.31]), "OtherSubject []");
    }

    #[test]
    fn a_blend_is_weighted_by_score_and_adds_up_to_one() {
        assert_eq!(chosen("a", None, 5, [0.2, 0.4, 0.0]), r#"Closest [("shell", 0.67), ("sql", 0.33)]"#);
        assert_eq!(chosen("a", None, 2, [-0.1, 0.4, 0.0]), r#"Closest [("shell", 1.0)]"#);
    }

    #[test]
    fn a_short_message_stays_unless_it_is_clearly_about_something_else() {
        let (stays, shell) = (r#"FollowUp [("sql", 1.0)]"#, r#"Closest [("shell", 1.0)]"#);
        for (message, scores, wanted) in [
            ("make it shorter", [0.0, 0.5, 0.1], stays),
            ("make it shorter", [0.0, 0.1, 0.55], stays),
            ("is it going to rain?", [0.0, 0.1, 0.35], "NoneClose []"),
            ("sorted by name", [0.1, 0.1, 0.1], stays),
            ("now in bash please", [0.1, 0.8, 0.1], shell),
            ("list hidden files", [0.1, 0.4, 0.1], shell),
            ("who painted the Mona Lisa?", [0.0, 0.0, 0.3], "NoneClose []"),
            (&"and it goes on ".repeat(4), [0.1, 0.1, 0.1], "NoneClose []"),
        ] {
            assert_eq!(chosen(message, Some("sql"), 1, scores), wanted, "{message}");
        }
        assert_eq!(chosen("and in 1990?", Some(""), 1, [0.25, 0.0, 0.0]), "FollowUp []");
        assert_eq!(chosen("list hidden files", Some(""), 1, [0.0, 0.21, 0.0]), shell);
        assert_eq!(chosen("why?", Some("gone"), 1, [0.0, 0.0, 0.0]), "NoneClose []");
    }
}
