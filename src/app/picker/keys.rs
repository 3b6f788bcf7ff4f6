//! What the keys do in the picker.

use super::{Column, Item, Picker};
use crate::app::Kind;
use crate::app::action::{Action, Keep, Pick, Verb};
use crate::app::switching::Wanted;
use crate::app::{App, Job};
use crate::engine::protocol::Served;
use crate::library::{Choice, MAX_SCALE, ModelEntry, STARTER, Specialist};

const SCALE_STEPS_PER_UNIT: f32 = 10.0;
const PAGE_ROWS: isize = 5;

impl App {
    pub(in crate::app) fn can_pick(&self, pick: Pick) -> bool {
        let (Some(picker), None) = (&self.picker, self.help) else { return false };
        let column = || self.picker_view().map(|view| view.column);
        match pick {
            // In the name of a model, these are letters of the filter.
            Pick::Toggle => picker.filter.is_empty() || column() == Some(Column::Specialists),
            Pick::Weaker | Pick::Stronger => column() == Some(Column::Specialists),
            _ => true,
        }
    }

    pub(in crate::app) fn picker_cancels(&self) -> bool {
        let is_loading = matches!(self.job, Some(Job::Downloading(_) | Job::Loading { .. })) && !self.stopping;
        is_loading && self.picker.as_ref().is_some_and(|picker| picker.has_loaded)
    }

    /// The picker stands in for the input, so no key may change the draft unseen.
    pub(in crate::app) fn act_in_picker(&mut self, action: Action) {
        match action {
            Action::Pick(pick) => self.pick(pick),
            Action::Edit(edit) => self.change_filter(|picker| picker.filter.edit(edit, u16::MAX.into())),
            Action::PageUp => self.move_highlight(-PAGE_ROWS),
            Action::PageDown => self.move_highlight(PAGE_ROWS),
            Action::Picker => self.picker = None,
            Action::Interrupt => self.pick(Pick::Close),
            Action::On(Verb::Retry) => {
                self.picker = None;
                self.act(action, "");
            }
            Action::Help
            | Action::Settings
            | Action::Pull
            | Action::Keep(Keep::List)
            | Action::Redraw
            | Action::Suspend
            | Action::Quit => self.act(action, ""),
            _ => {}
        }
    }

    pub(in crate::app) fn type_in_picker(&mut self, text: &str) {
        self.change_filter(|picker| picker.filter.insert(&text.replace(char::is_whitespace, " ")));
    }

    fn change_filter(&mut self, change: impl FnOnce(&mut Picker)) {
        let Some(picker) = &mut self.picker else { return };
        let before = picker.filter.as_str().to_owned();
        change(picker);
        if picker.filter.as_str() != before {
            picker.marks = Default::default();
        }
    }

    pub(in crate::app) fn move_highlight(&mut self, rows: isize) {
        let Some(view) = self.picker_view() else { return };
        let (column, list) = (view.column, view.list(view.column));
        let row = list.highlight.saturating_add_signed(rows).min(list.rows.len().saturating_sub(1));
        let id = list.rows.get(row).map(|row| row.item.id());
        if let Some(picker) = &mut self.picker {
            (picker.column, picker.marks[column as usize]) = (Some(column), id);
        }
    }

    fn pick(&mut self, pick: Pick) {
        // From now on the highlight stays where it is, whatever the key changes.
        self.move_highlight(0);
        let Some(view) = self.picker_view() else { return };
        let outcome = match (pick, view.highlighted()) {
            (Pick::Up, _) => return self.move_highlight(-1),
            (Pick::Down, _) => return self.move_highlight(1),
            (Pick::Left, _) => return self.go_to(Column::Models),
            (Pick::OtherColumn, _) if view.column == Column::Specialists => return self.go_to(Column::Models),
            (Pick::Right | Pick::OtherColumn, _) => return self.go_to(Column::Specialists),
            (Pick::Close, _) if self.picker_cancels() => return self.stop(),
            (Pick::Close, _) => Ok(()),
            (Pick::Base, _) | (Pick::Use | Pick::Toggle, Some(Item::Base)) => {
                self.choose_specialists(Vec::new());
                Ok(())
            }
            (Pick::Use | Pick::Toggle, Some(Item::Auto)) => {
                let (is_wanted, named) = (pick == Pick::Use || !self.is_routing(), self.named_specialists());
                self.choose_specialists(if pick == Pick::Use { Vec::new() } else { named });
                if is_wanted {
                    self.turn_auto_on();
                }
                Ok(())
            }
            (Pick::Use | Pick::Toggle, Some(Item::Starter)) => self.pick_model(Wanted::Repository(STARTER.into())),
            (Pick::Use, Some(Item::Suggested(suggestion))) => return self.open_getting(suggestion.repository()),
            (Pick::Use, Some(Item::Repository(typed))) => return self.open_getting(&String::from(typed)),
            (Pick::Use | Pick::Toggle, Some(Item::Model { path, entry })) => match entry.and_then(ModelEntry::fault) {
                Some(cause) => Err(cause.to_string()),
                // A server that has named no model is asked again.
                None if Served::of(path).is_some_and(|served| served.name.is_empty()) => {
                    self.pick_model(Wanted::Name(path.display().to_string()))
                }
                None => self.pick_model(Wanted::Path(path.into())),
            },
            (Pick::Unload, Some(Item::Model { path, .. })) if self.is_resident(path) => {
                return self.unload(path.into());
            }
            (_, Some(Item::Specialist(specialist))) => self.pick_specialist(pick, specialist.clone()),
            _ => return,
        };
        match outcome {
            Ok(()) if matches!(pick, Pick::Use | Pick::Close) => self.picker = None,
            Ok(()) => {}
            Err(cause) => self.tell_picker(Kind::Error, &cause),
        }
    }

    pub(in crate::app) fn tell_picker(&mut self, kind: Kind, text: &str) {
        if let Some(picker) = &mut self.picker {
            picker.message = Some((kind, text.into()));
        }
    }

    fn go_to(&mut self, column: Column) {
        if let Some(picker) = &mut self.picker {
            picker.column = Some(column);
        }
        // The filter has left that column empty, and gives way.
        if self.picker_view().is_some_and(|view| view.column != column) {
            self.change_filter(|picker| picker.filter.clear());
        }
    }

    fn pick_model(&mut self, wanted: Wanted) -> Result<(), String> {
        self.choose_model(wanted);
        self.picker.iter_mut().for_each(|picker| picker.has_loaded = true);
        Ok(())
    }

    fn pick_specialist(&mut self, pick: Pick, specialist: Specialist) -> Result<(), String> {
        let (scale, is_on) = (self.scale_of(&specialist), self.stacked(&specialist).is_some());
        let mut stack: Vec<_> = self.next_specialists().into_iter().cloned().collect();
        let is_this = |choice: &Choice| choice.specialist.source == specialist.source;
        match pick {
            Pick::Toggle | Pick::Unload if is_on => {
                self.set_scale(&specialist, scale);
                stack.retain(|choice| !is_this(choice));
            }
            Pick::Use | Pick::Toggle => {
                if let Some(reason) = self.obstacle(&specialist, self.next_model()) {
                    return Err(format!("{}: {reason}", specialist.name));
                }
                stack.retain(|choice| pick == Pick::Toggle || is_this(choice));
                if !is_on {
                    let typed = specialist
                        .source
                        .path()
                        .and_then(Served::of)
                        .map_or_else(|| specialist.name.clone(), |served| served.to_string());
                    stack.push(Choice { typed, specialist, scale });
                }
                if pick == Pick::Use {
                    self.load_offered();
                }
            }
            Pick::Weaker | Pick::Stronger => {
                let step = if pick == Pick::Weaker { -1.0 } else { 1.0 };
                // From between two steps, this goes to the nearer one in that direction.
                let stepped = (scale * SCALE_STEPS_PER_UNIT + 0.51 * step).round() / SCALE_STEPS_PER_UNIT;
                // A negative scale has to be typed, but can be stepped back up.
                let scale = stepped.clamp(scale.min(0.0), MAX_SCALE);
                self.set_scale(&specialist, scale);
                let Some(choice) = stack.iter_mut().find(|choice| is_this(choice)) else { return Ok(()) };
                choice.scale = scale;
            }
            _ => return Ok(()),
        }
        self.choose_specialists(stack);
        Ok(())
    }

    fn set_scale(&mut self, specialist: &Specialist, scale: f32) {
        if let Some(picker) = &mut self.picker {
            picker.scales.retain(|(source, _)| *source != specialist.source);
            picker.scales.push((specialist.source.clone(), scale));
        }
    }
}
