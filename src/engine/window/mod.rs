//! Which turns of a conversation leave the context, and what is brought back of them. docs/long-chats.md has the rules.

mod recall;

use std::ops::Range;

pub use recall::{Recaller, preface};

use super::protocol::{Message, Role, THINK_END, THINK_START};

/// A message of the user's, and what answers it.
pub struct Turn {
    pub messages: Range<usize>,
    /// Without the answer, and with it.
    pub tokens: [usize; 2],
    pub is_pinned: bool,
}

/// What a prompt leaves free of the context.
#[derive(Clone, Copy)]
pub struct Room {
    pub context: usize,
    pub answer: usize,
    /// Only once a turn has left.
    pub recall: usize,
}

impl Room {
    pub fn new(context: usize, answer_tokens: Option<usize>, recalls: bool) -> Self {
        let share = |most: usize| (context / 8).clamp((context / 4).min(128), most);
        let answer = answer_tokens.map_or(share(1024), |tokens| tokens.min(share(1024)));
        Self { context, answer, recall: if recalls { share(512) } else { 0 } }
    }
}

/// What every template keeps of a message.
pub fn without_reasoning(Message { role, content, .. }: &Message) -> &str {
    match content.rsplit_once(THINK_END) {
        _ if *role != Role::Assistant => content,
        Some((_, body)) => body,
        None => content.split_once(THINK_START).map_or(content, |(before, _)| before),
    }
}

/// The messages of each turn. System messages among them belong to none.
pub fn turns(messages: &[Message]) -> Vec<Range<usize>> {
    let (mut turns, mut before) = (Vec::<Range<usize>>::new(), Role::Assistant);
    for (index, message) in messages.iter().enumerate().filter(|(_, message)| message.role != Role::System) {
        match turns.last_mut().filter(|_| message.role != Role::User || before == Role::User) {
            Some(turn) => turn.end = index + 1,
            None => turns.push(index..index + 1),
        }
        before = message.role;
    }
    turns
}

/// The first turn from which all stay. `fixed` are the tokens of the system prompt and the template.
///
/// It goes through the conversation as it grew. So the answer is the same from one turn to the next, and in any
/// process, until the window is full again. Then it is emptied by half.
pub fn cut(turns: &[Turn], mut fixed: usize, room: Room) -> usize {
    let (mut cut, mut held) = (0, 0);
    let [first, later] = [0, room.recall].map(|recall| room.context - room.answer - recall);
    for (index, Turn { tokens: [asked, whole], .. }) in turns.iter().enumerate() {
        if fixed + held + asked > if cut == 0 { first } else { later } {
            // The turn before is the likeliest to be needed, so it stays if it can.
            let aim = |cut: usize, fixed: usize| if cut + 1 == index { later } else { later.midpoint(fixed) };
            while cut < index && fixed + held + asked > aim(cut, fixed) {
                held -= turns[cut].tokens[1];
                fixed += if turns[cut].is_pinned { turns[cut].tokens[1] } else { 0 };
                cut += 1;
            }
        }
        held += whole;
    }
    cut
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn every_prompt_fits_and_the_cut_moves_seldom_and_only_forward() {
        let (mut rng, room) = (rand_chacha::ChaCha8Rng::seed_from_u64(1), Room::new(2048, None, true));
        let turn = |index: usize| {
            let asked = rng.random_range(5..60);
            Turn { messages: 0..0, tokens: [asked, asked + rng.random_range(0..80)], is_pinned: index % 100 == 3 }
        };
        let turns: Vec<_> = (0..300).map(turn).collect();
        let cuts: Vec<_> = (1..=turns.len()).map(|len| cut(&turns[..len], 50, room)).collect();
        for (last, &cut) in cuts.iter().enumerate() {
            let stay = turns[..last].iter().enumerate().filter(|(index, turn)| *index >= cut || turn.is_pinned);
            let tokens = 50 + stay.map(|(_, turn)| turn.tokens[1]).sum::<usize>() + turns[last].tokens[0];
            assert!(
                if cut == 0 { tokens <= 2048 - 256 } else { (600..=2048 - 512).contains(&tokens) },
                "{last}: {tokens}"
            );
        }
        assert!(cuts.is_sorted() && (20..40).contains(&cuts.chunk_by(|a, b| a == b).count()), "{cuts:?}");
    }

    #[test]
    fn a_long_answer_stays_for_the_question_after_it() {
        let turns = [[10, 400], [10, 700], [10, 10]].map(|tokens| Turn { messages: 0..0, tokens, is_pinned: false });
        assert_eq!([1000, 600].map(|context| cut(&turns, 0, Room::new(context, None, false))), [1, 2]);
    }
}
