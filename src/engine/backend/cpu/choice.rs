//! Which instruction set the process uses.

use std::sync::LazyLock;

use super::kernels::check::agrees_with_portable;
use super::simd::{InstructionSet, Portable, with_set};

/// Names an instruction set to use in place of the fastest.
const VARIABLE: &str = "SCONCE_KERNELS";

pub struct Choice {
    pub set: InstructionSet,
    /// Why it is not the one that would be expected.
    pub problems: Vec<String>,
}

pub fn chosen() -> &'static Choice {
    static CHOICE: LazyLock<Choice> = LazyLock::new(|| {
        let wanted = std::env::var_os(VARIABLE).unwrap_or_default();
        choose(wanted.to_string_lossy().trim(), |set| with_set!(set, s => agrees_with_portable(s)))
    });
    &CHOICE
}

fn choose(wanted: &str, is_sound: impl Fn(InstructionSet) -> bool) -> Choice {
    let (sets, mut problems): (Vec<_>, _) = (InstructionSet::available().collect(), Vec::new());
    let first = sets.iter().position(|set| set.name().eq_ignore_ascii_case(wanted));
    if first.is_none() && !wanted.is_empty() {
        let names = sets.iter().map(|set| set.name()).collect::<Vec<_>>().join(", ");
        problems.push(format!("{VARIABLE} is {wanted:?}, and is ignored. This processor has: {names}."));
    }
    for &set in &sets[first.unwrap_or(0)..] {
        if matches!(set, InstructionSet::Portable(_)) || is_sound(set) {
            return Choice { set, problems };
        }
        problems
            .push(format!("The {} kernels give wrong results on this processor, so slower ones are used.", set.name()));
    }
    Choice { set: InstructionSet::Portable(Portable), problems }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fastest_sound_set_is_chosen_unless_another_is_named() {
        let names: Vec<_> = InstructionSet::available().map(InstructionSet::name).collect();
        let outcome = |choice: Choice| (choice.set.name(), choice.problems.len());
        assert_eq!(outcome(choose("", |_| true)), (names[0], 0));
        assert_eq!(outcome(choose("Portable", |_| true)), ("portable", 0));
        assert_eq!(outcome(choose("", |_| false)), ("portable", names.len() - 1));
        let unknown = choose("mmx", |_| true);
        assert!(unknown.set.name() == names[0] && unknown.problems[0].contains(&names.join(", ")));
    }
}
