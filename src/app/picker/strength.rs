//! Gets the highlighted specialist's strength per layer. That takes reading all its weights, so one is done at a time.

use super::Item;
use crate::app::{App, Effect};
use crate::engine::protocol::AdapterSource;
use crate::library::Specialist;

impl App {
    pub fn strength_of(&self, specialist: &Specialist) -> Option<&[f32]> {
        self.picker.as_ref()?.strengths.iter().find(|(source, _)| *source == specialist.source)?.1.as_deref()
    }

    pub(in crate::app) fn follow_strength(&mut self) {
        let Some(Item::Specialist(specialist)) = self.picker_view().and_then(|view| view.highlighted()) else { return };
        let source = specialist.source.clone();
        let Some(picker) = &mut self.picker else { return };
        if picker.strengths.iter().all(|(known, layers)| *known != source && layers.is_some()) {
            picker.strengths.push((source.clone(), None));
            self.effects.push(Effect::MeasureStrength(source));
        }
    }

    pub(in crate::app) fn on_strength(&mut self, source: &AdapterSource, layers: Vec<f32>) {
        let mut all = self.picker.iter_mut().flat_map(|picker| &mut picker.strengths);
        if let Some((_, known)) = all.find(|(known, _)| known == source) {
            *known = Some(layers);
        }
    }
}
