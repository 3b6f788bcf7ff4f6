//! Specialists: where they lie, what they are called, and what is said about them.

mod bundled;
mod card;
mod examples;
mod find;
mod model_card;
mod names;
mod roster;
mod search;

pub use card::ignored_keys;
pub(super) use card::{FILE as CARD, beside as card_beside};
pub use examples::save_example;
pub use find::find_specialists;
pub(super) use model_card::FILE as MODEL_CARD;
pub use names::AUTO;
pub(super) use names::{NONE, family, name_of};
pub use roster::Roster;
pub(super) use roster::Rosters;
pub(super) use search::{CONFIG, Located, WEIGHTS, everywhere};

use crate::engine::protocol::{Adapter, AdapterSource};

/// In either direction.
pub const MAX_SCALE: f32 = 100.0;
pub(super) const IS_A_MODEL: &str = "is a model, not a specialist. Give it with -m (in the chat, /model).";

#[derive(Clone, Debug, PartialEq)]
pub struct Specialist {
    pub name: String,
    pub source: AdapterSource,
    pub description: Option<String>,
    pub examples: Vec<String>,
    pub system: Option<String>,
}

/// A specialist that was asked for, and how strongly.
#[derive(Clone, Debug, PartialEq)]
pub struct Choice {
    /// What found it, without the scale. Finding it again gives the highest version there is by then.
    pub typed: String,
    pub specialist: Specialist,
    pub scale: f32,
}

impl Choice {
    pub fn adapter(&self) -> Adapter {
        Adapter { name: self.specialist.name.clone(), source: self.specialist.source.clone(), scale: self.scale }
    }

    /// `sql`, or `sql:0.5` if the scale is not 1.
    pub fn label(&self) -> String {
        self.adapter().label()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum FoundSpecialists {
    Local(Vec<Choice>),
    /// A repository to fetch with [`download_specialist`](super::download_specialist) before asking again.
    Remote(String),
}

/// Of the first specialist that has one and is not turned off.
pub fn system_prompt(choices: &[Choice]) -> Option<&str> {
    choices.iter().filter(|choice| choice.scale != 0.0).find_map(|choice| choice.specialist.system.as_deref())
}

/// The other names, and whether [`AUTO`] was among them.
pub fn without_auto(names: &[String]) -> (Vec<String>, bool) {
    let others: Vec<_> = names.iter().filter(|name| !name.trim().eq_ignore_ascii_case(AUTO)).cloned().collect();
    let has_auto = others.len() < names.len();
    (others, has_auto)
}

/// The `named` ones, and then those that were `routed` to and are not among them.
pub fn stacked(mut named: Vec<Choice>, mut routed: Vec<Choice>) -> Vec<Choice> {
    routed.retain(|choice| named.iter().all(|own| own.specialist.source != choice.specialist.source));
    named.extend(routed);
    named
}
