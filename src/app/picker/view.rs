//! The rows of the picker, made afresh from the catalog, the filter and the state of the engine.

use std::path::{Path, PathBuf};

use super::{Column, Id, Picker};
use crate::app::App;
use crate::app::fuzzy::{self, Match};
use crate::app::servers;
use crate::app::shelf::short_name;
use crate::engine::model_name;
use crate::engine::protocol::Served;
use crate::library::{self, Choice, ModelEntry, STARTER, Specialist, SpecialistEntry, Suggestion};

/// A word of the filter from this long also finds a model by its source and its other names.
const WORD_BYTES: usize = 3;

#[derive(Clone, Copy, Debug)]
pub enum Item<'a> {
    /// One that is loaded has no entry if its files have gone.
    Model {
        path: &'a Path,
        entry: Option<&'a ModelEntry>,
    },
    /// The offer to download it.
    Starter,
    Suggested(&'static Suggestion),
    /// The filter, which is spelt like one on Hugging Face.
    Repository(&'a str),
    Auto,
    Base,
    Specialist(&'a Specialist),
}

#[derive(Debug)]
pub struct List<'a> {
    pub rows: Vec<Match<Item<'a>>>,
    pub highlight: usize,
    /// Without the filter.
    pub total: usize,
}

#[derive(Debug)]
pub struct View<'a> {
    pub models: List<'a>,
    pub specialists: List<'a>,
    pub column: Column,
    /// What the specialists are measured against: the highlighted model while there is one, else the next to answer.
    pub model: Option<&'a Path>,
}

fn starter_name() -> &'static str {
    STARTER.rsplit('/').next().unwrap_or(STARTER)
}

impl Item<'_> {
    pub fn name(&self) -> String {
        match self {
            Self::Model { entry: Some(entry), .. } => short_name(entry),
            Self::Model { path, .. } => model_name(path),
            Self::Starter => starter_name().into(),
            Self::Suggested(suggestion) => suggestion.name.into(),
            Self::Repository(typed) => (*typed).into(),
            Self::Auto => library::AUTO.into(),
            Self::Base => "none".into(),
            Self::Specialist(specialist) => specialist.name.clone(),
        }
    }

    /// The name, and what else `filter` may find it by.
    fn searched(&self, filter: &str) -> String {
        match self {
            Self::Model { entry: Some(entry), .. } => {
                // Taken letter by letter, so much text would match almost anything.
                let has_a_word = |text: &&str| {
                    let mut words = filter.split_whitespace().filter(|word| word.len() >= WORD_BYTES);
                    words.any(|word| text.to_lowercase().contains(&word.to_lowercase()))
                };
                let others = entry.names.iter().flat_map(|(name, source)| [name.as_str(), source]).filter(has_a_word);
                let format = entry.outline.as_ref().ok().map(|outline| outline.format);
                format.into_iter().chain(others).fold(self.name(), |all, more| format!("{all} {more}"))
            }
            Self::Model { path, .. } if let Some(served) = Served::of(path) => {
                format!("{} @{} remote", self.name(), served.server)
            }
            Self::Base => "none base".into(),
            _ => self.name(),
        }
    }

    pub(super) fn id(&self) -> Id {
        match self {
            Self::Model { path, .. } => Id::Model(path.into()),
            Self::Starter => Id::Starter,
            Self::Suggested(suggestion) => Id::Suggested(suggestion.spec),
            Self::Repository(_) => Id::Repository,
            Self::Auto => Id::Auto,
            Self::Base => Id::Base,
            Self::Specialist(specialist) => Id::Specialist(specialist.source.clone()),
        }
    }
}

impl<'a> List<'a> {
    /// With no filter and no mark, the highlight is on the first row that `is_likely`.
    fn new(picker: &Picker, column: Column, items: Vec<Item<'a>>, is_likely: impl Fn(Item) -> bool) -> Self {
        let filter = picker.filter.as_str();
        let (total, rows) = (items.len(), fuzzy::rank(filter, items, |item| item.searched(filter)));
        let marked = rows.iter().position(|row| Some(row.item.id()) == picker.marks[column as usize]);
        let likely = || rows.iter().position(|row| picker.filter.is_empty() && is_likely(row.item));
        Self { highlight: marked.or_else(likely).unwrap_or(0), rows, total }
    }

    pub fn highlighted(&self) -> Option<Item<'a>> {
        self.rows.get(self.highlight).map(|row| row.item)
    }
}

impl<'a> View<'a> {
    pub fn list(&self, column: Column) -> &List<'a> {
        if column == Column::Models { &self.models } else { &self.specialists }
    }

    pub fn highlighted(&self) -> Option<Item<'a>> {
        self.list(self.column).highlighted()
    }
}

impl App {
    pub fn picker_view(&self) -> Option<View<'_>> {
        let (picker, next) = (self.picker.as_ref()?, self.next_model());
        let is_next = |item: Item| matches!(item, Item::Model { path, .. } if Some(path) == next);
        let mut models = List::new(picker, Column::Models, self.model_items(), is_next);
        let typed = picker.filter.as_str().trim();
        if library::repository(typed).is_some() {
            // Last, so that what is already on disk under that name is found first.
            if picker.marks[Column::Models as usize] == Some(Id::Repository) {
                models.highlight = models.rows.len();
            }
            models.rows.push(Match { item: Item::Repository(typed), score: 0, places: Vec::new() });
        }

        let first_on = self.next_specialists().first().map(|choice| &choice.specialist.source);
        let is_likely = |item: Item| match item {
            _ if self.is_routing() => matches!(item, Item::Auto),
            Item::Specialist(specialist) if first_on.is_some() => first_on == Some(&specialist.source),
            Item::Specialist(specialist) => self.obstacle(specialist, next).is_none(),
            _ => false,
        };
        let items = self.specialist_items();
        let is_worth_a_look = next.is_some() && items.iter().copied().any(is_likely);
        let specialists = List::new(picker, Column::Specialists, items, is_likely);

        let [best_model, best_specialist] = [&models, &specialists].map(|list| list.rows.first().map(|row| row.score));
        let column = match picker.column {
            _ if picker.filter.is_empty() && picker.column == Some(Column::Models) => Column::Models,
            Some(column) if best_model.is_some() == best_specialist.is_some() => column,
            _ if best_model > best_specialist => Column::Models,
            _ if best_model < best_specialist || is_worth_a_look => Column::Specialists,
            _ => Column::Models,
        };
        let model = match models.highlighted() {
            Some(Item::Model { path, .. }) if column == Column::Models => Some(path),
            _ => next,
        };
        Some(View { models, specialists, column, model })
    }

    /// The longer of the two lists, without the filter.
    pub fn picker_rows(&self) -> usize {
        self.model_items().len().max(self.specialist_items().len())
    }

    fn model_items(&self) -> Vec<Item<'_>> {
        let models = &self.shelf.catalog.models;
        let (usable, broken): (Vec<_>, Vec<_>) = models.iter().partition(|entry| entry.fault().is_none());
        let loading = self.next_model().filter(|path| !self.is_resident(path));
        let unlisted = self.resident.iter().map(|model| model.path.as_path()).chain(loading);
        let served = self.shelf.servers.iter().flat_map(|server| &server.models).map(PathBuf::as_path);
        let unlisted =
            unlisted.filter(|path| self.shelf.model(path).is_none() && served.clone().all(|own| own != *path));
        let has_starter = self.shelf.has_one_called(starter_name());
        // A row goes by the path that its model was loaded by, which is what its state is looked up with.
        let listed = |entry| {
            let next = self.next_model().filter(|path| ModelEntry::is_at(entry, path));
            let loaded = next.or_else(|| entry.paths().find(|path| self.is_resident(path)));
            Item::Model { entry: Some(entry), path: loaded.unwrap_or(&entry.path) }
        };
        let mut items: Vec<_> = usable.into_iter().map(listed).collect();
        items.extend(unlisted.chain(served.clone()).map(|path| Item::Model { path, entry: None }));
        items.extend((self.shelf.has_models && !has_starter).then_some(Item::Starter));
        // Whoever has models of their own finds these behind a key.
        if self.shelf.has_models && items.len() <= 1 {
            items.extend(self.suggestions().into_iter().map(Item::Suggested));
        }
        items.extend(broken.into_iter().map(listed));
        items
    }

    fn specialist_items(&self) -> Vec<Item<'_>> {
        let served = self.served_specialists();
        let listed = served.iter().chain(self.shelf.catalog.specialists.iter().map(|entry| &entry.specialist));
        let chosen = self.next_specialists().into_iter().map(|choice| &choice.specialist);
        let unlisted = chosen.filter(|specialist| self.entry_of(specialist).is_none() && !served.contains(specialist));
        let mut specialists: Vec<_> = listed.chain(unlisted).collect();
        // Not by the highlighted model, or the list would shuffle at each step through the models.
        specialists.sort_by_cached_key(|specialist| self.obstacle(specialist, self.next_model()).is_some());
        [Item::Auto, Item::Base].into_iter().chain(specialists.into_iter().map(Item::Specialist)).collect()
    }

    /// One that was named by its path has none.
    pub fn entry_of(&self, specialist: &Specialist) -> Option<&SpecialistEntry> {
        self.shelf.catalog.specialists.iter().find(|entry| entry.specialist.source == specialist.source)
    }

    pub fn obstacle(&self, specialist: &Specialist, model: Option<&Path>) -> Option<String> {
        servers::apart(specialist, model).or_else(|| self.shelf.obstacle(self.entry_of(specialist)?, model))
    }

    /// Its place in the stack of the next answer.
    pub fn stacked(&self, specialist: &Specialist) -> Option<&Choice> {
        self.next_specialists().into_iter().find(|choice| choice.specialist.source == specialist.source)
    }

    /// The scale that it has, or would have if it were turned on.
    pub fn scale_of(&self, specialist: &Specialist) -> f32 {
        let mut set = self.picker.iter().flat_map(|picker| picker.scales.iter().rev());
        let set = set.find(|(source, _)| *source == specialist.source).map(|&(_, scale)| scale);
        self.stacked(specialist).map(|choice| choice.scale).or(set).unwrap_or(1.0)
    }
}
