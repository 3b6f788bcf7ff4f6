//! The panel and the commands that change the open chat's system prompt and sampling.

use super::Mode;
use super::setting::{ALL, Setting};
use crate::app::action::Nav;
use crate::app::draft::Draft;
use crate::app::{App, Flash};
use crate::config::{Tuning, did_you_mean};

/// The source of a setting that was made here.
pub const OWN: &str = "this chat";
pub const NO_PRESET: &str = "none";

#[derive(Debug, Default)]
pub struct Panel {
    pub highlight: usize,
    /// The highlighted setting's, while it is being typed.
    pub value: Option<Draft>,
}

impl Panel {
    pub fn setting(&self) -> Setting {
        ALL[self.highlight]
    }

    pub fn edits_the_system_prompt(&self) -> bool {
        self.value.is_some() && self.setting() == Setting::System
    }
}

impl App {
    /// The value in force, and where it comes from.
    pub fn setting(&self, setting: Setting) -> Option<(String, &'static str)> {
        let switch = self.model.as_ref().map(|model| model.thinking);
        let template = Tuning { thinking: switch.flatten(), ..Tuning::default() };
        match setting {
            Setting::Preset => self.preset().map(|index| (self.settings.presets[index].0.clone(), "")),
            Setting::Thinking if switch == Some(None) => None,
            _ => {
                let mut sources = self.sources().into_iter().chain([("the model's template", template)]);
                sources.find_map(|(source, tuning)| Some((setting.of(&tuning)?, source)))
            }
        }
    }

    fn own_tuning(&self) -> &Tuning {
        &self.transcript.chat().head().tuning
    }

    /// The first preset that the chat's settings are those of.
    fn preset(&self) -> Option<usize> {
        let own = self.own_tuning();
        self.settings.presets.iter().position(|(_, preset)| *own != Tuning::default() && self.under(preset) == *own)
    }

    /// A system prompt that the user wrote outlasts a preset that has none, and so does the source of drafts.
    fn under(&self, preset: &Tuning) -> Tuning {
        let own = &self.own_tuning().system;
        let written = own.as_ref().filter(|_| self.settings.presets.iter().all(|(_, other)| other.system != *own));
        let speculate = preset.speculate.as_ref().or(self.own_tuning().speculate.as_ref()).cloned();
        Tuning { system: preset.system.as_ref().or(written).cloned(), speculate, ..preset.clone() }
    }

    fn tune(&mut self, setting: Setting, typed: Option<&str>) -> Result<(), String> {
        let presets = &self.settings.presets;
        let tuning = match (setting, typed.map(str::trim)) {
            (Setting::Preset, Some(name)) if !["", NO_PRESET].contains(&name.to_lowercase().as_str()) => {
                let Some((_, preset)) = presets.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) else {
                    let hint = did_you_mean(name, presets.iter().map(|(known, _)| known.as_str()));
                    return Err(format!("There is no preset {name}.{hint}"));
                };
                self.under(preset)
            }
            (Setting::Preset, _) => self.under(&Tuning::default()),
            (Setting::Thinking, Some(_)) if self.model.as_ref().is_some_and(|model| model.thinking.is_none()) => {
                return Err("This model's chat template has no switch for reasoning.".into());
            }
            (Setting::System, Some(_)) if self.settings.is_raw => {
                return Err("A system prompt needs the chat template, which --raw turns off.".into());
            }
            _ => setting.set(self.own_tuning().clone(), typed)?,
        };
        if setting == Setting::Speculate {
            // The same name may find a model by now.
            self.drafter = None;
        }
        self.transcript.change(|chat| chat.tune(tuning));
        Ok(())
    }

    /// What a command does. With nothing after it, a switch is flipped and anything else is shown in the panel.
    pub(in crate::app) fn set(&mut self, setting: Setting, argument: &str) {
        let flipped = setting.stepped(self.setting(setting).map(|(value, _)| value).as_deref(), true);
        let flipped = flipped.filter(|_| setting != Setting::Speculate);
        let Some(value) = Some(argument).filter(|argument| !argument.is_empty()).or(flipped.as_deref()) else {
            self.enter(Mode::Tuning(Panel { highlight: setting as usize, value: None }));
            return if setting == Setting::System {
                self.navigate_settings(Nav::Accept)
            };
        };
        self.flash = Some(match (self.tune(setting, Some(value)), setting) {
            (Ok(()), Setting::System) => Flash::News("The system prompt is set for this chat.".into()),
            (Ok(()), _) => Flash::News(format!("In this chat, {} is {value}.", setting.words().0)),
            (Err(cause), _) => Flash::Mistake(cause),
        });
    }

    /// A number is typed afresh, but a system prompt is added to.
    pub(super) fn start_typing_a_setting(&mut self) {
        self.navigate_settings(Nav::Accept);
        if !self.mode.as_ref().is_some_and(Mode::takes_prose) {
            self.change_field(|field| field.set(""));
        }
    }

    pub(super) fn navigate_settings(&mut self, nav: Nav) {
        let Some(Mode::Tuning(panel)) = &mut self.mode else { return };
        let (setting, mut field) = (panel.setting(), panel.value.take());
        let now = self.setting(setting).map(|(value, _)| value);
        let outcome = match (nav, field.take()) {
            (Nav::Close, None) => return self.mode = None,
            (Nav::Accept, Some(typed)) => self.tune(setting, Some(typed.as_str())).inspect_err(|_| field = Some(typed)),
            (Nav::Reset, _) => self.tune(setting, None),
            (Nav::Left | Nav::Right | Nav::Accept, None) if setting == Setting::Preset => {
                let names: Vec<_> =
                    self.settings.presets.iter().map(|(name, _)| name.clone()).chain([NO_PRESET.into()]).collect();
                let step = if nav == Nav::Left { names.len() - 1 } else { 1 };
                self.tune(setting, Some(&names[(self.preset().unwrap_or(names.len() - 1) + step) % names.len()]))
            }
            (Nav::Accept, None) if setting != Setting::Thinking => {
                field.insert(Draft::default()).insert(now.as_deref().unwrap_or_default());
                Ok(())
            }
            (Nav::Left | Nav::Right | Nav::Accept, None) => setting
                .stepped(now.as_deref(), nav != Nav::Left)
                .map_or(Ok(()), |value| self.tune(setting, Some(&value))),
            _ => Ok(()),
        };
        self.flash = outcome.err().map(Flash::Mistake);
        if let Some(Mode::Tuning(panel)) = &mut self.mode {
            panel.value = field;
        }
    }
}
