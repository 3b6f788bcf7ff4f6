//! Whose the KV cache's pages are, for the rail and the dashboard.

use super::chart;
use super::line::Line;
use crate::app::dashboard::View;
use crate::app::figures::or_unavailable;
use crate::theme::Theme;
use crate::units;

pub struct Owner<'a> {
    pub name: &'a str,
    /// The number of its colour.
    pub colour: usize,
    pub pages: usize,
}

pub fn stack_name(stack: &str) -> &str {
    if stack.is_empty() { "base" } else { stack }
}

/// In the order of the map's owners.
pub fn owners<'a>(view: &View<'a>) -> Vec<Owner<'a>> {
    let Some(map) = &view.meters.pages else { return Vec::new() };
    let owner =
        |stack: &'a String| Owner { name: stack_name(stack), colour: view.meters.history.colour_of(stack), pages: 0 };
    let mut owners: Vec<_> = map.owners.iter().map(owner).collect();
    for index in map.pages.iter().filter_map(|page| page.owner) {
        if let Some(owner) = owners.get_mut(index) {
            owner.pages += 1;
        }
    }
    owners
}

/// The share of all prompts' tokens that came from the cache.
pub fn hit_rate(view: &View, theme: &Theme) -> Line<'static> {
    let map = view.meters.pages.as_ref().filter(|map| map.prompt_tokens > 0);
    let share = map.map(|map| chart::share(map.cached_tokens, map.prompt_tokens));
    // The colour is good news, which a figure that rounds to 0% is not.
    Line::new(or_unavailable(share.map(units::percent)), if share > Some(0.005) { theme.kept } else { theme.text })
}
