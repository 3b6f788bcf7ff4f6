//! The keys in force: the user's, laid over the defaults.

use std::collections::HashMap;

use super::{Action, Binding, Key, Scope, bindings};
use crate::config::{KeySetting, did_you_mean};

#[derive(Clone, Debug, Default)]
pub struct Keymap {
    /// By name, for the actions whose keys are not their defaults.
    changed: HashMap<&'static str, Vec<Key>>,
}

impl Keymap {
    /// With a sentence for each setting that had to be left out.
    pub fn new(settings: &[KeySetting]) -> (Self, Vec<String>) {
        let (mut chosen, mut problems) = (Vec::<Chosen>::new(), Vec::new());
        for setting in settings {
            match Chosen::read(setting, &chosen) {
                Ok(one) => chosen.push(one),
                Err(cause) => problems.push(format!("{}: {cause}", setting.place)),
            }
        }
        // Without this key not even a command could be run.
        let send = bindings().map(|(_, binding)| binding).find(|binding| binding.action == Action::Send);
        while let Some(send) = send.filter(|send| Self::of(&chosen).keys(send).is_empty()) {
            let is_to_blame = |one: &Chosen| {
                one.binding.action == Action::Send
                    || one.scope == Scope::Chat && one.keys.iter().any(|key| send.keys.contains(key))
            };
            let Some(at) = chosen.iter().position(is_to_blame) else { break };
            problems.push(format!("{}: that would leave send without a key. Give it one.", chosen.remove(at).place));
        }
        (Self::of(&chosen), problems)
    }

    /// A key that the user has given to one action is taken from the others in its scope.
    fn of(chosen: &[Chosen]) -> Self {
        let keys = |(scope, binding): (Scope, &'static Binding)| {
            let is_free = |key: &&Key| chosen.iter().all(|one| one.scope != scope || !one.keys.contains(key));
            let own = chosen.iter().find(|one| one.binding.name == binding.name).map(|one| one.keys.clone());
            let keys = own.unwrap_or_else(|| binding.keys.iter().filter(is_free).copied().collect());
            (keys != binding.keys).then_some((binding.name, keys))
        };
        Self { changed: bindings().filter_map(keys).collect() }
    }

    pub fn keys<'a>(&'a self, binding: &'a Binding) -> &'a [Key] {
        self.changed.get(binding.name).map_or(binding.keys, Vec::as_slice)
    }
}

struct Chosen<'a> {
    scope: Scope,
    binding: &'static Binding,
    keys: Vec<Key>,
    place: &'a str,
}

impl<'a> Chosen<'a> {
    fn read(setting: &'a KeySetting, earlier: &[Self]) -> Result<Self, String> {
        let name = &setting.action;
        let Some((scope, binding)) = bindings().find(|(_, binding)| binding.name == name) else {
            let hint = did_you_mean(name, bindings().map(|(_, binding)| binding.name));
            return Err(format!("{name} is not an action.{hint}"));
        };
        let keys = setting.keys.iter().map(|key| key.parse()).collect::<Result<Vec<Key>, _>>()?;
        for key in &keys {
            if key.is_text() && !matches!(scope, Scope::Selection | Scope::Columns | Scope::Picker) {
                return Err(format!("{name} cannot have {key}, which could then not be typed. Add ctrl+ or alt+."));
            }
            if let Some(other) = earlier.iter().find(|other| other.scope == scope && other.keys.contains(key)) {
                return Err(format!("{name} cannot have {key}, which {} has.", other.binding.name));
            }
        }
        Ok(Self { scope, binding, keys, place: &setting.place })
    }
}
