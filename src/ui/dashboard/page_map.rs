//! The map of the KV cache's pages.

use ratatui::layout::{Rect, Size};

use super::Board;
use crate::engine::protocol::{Page, PageMap, PageState};
use crate::ui::pages::Owner;
use crate::units;

/// A cell that stands for several pages shows the one whose state comes first here.
pub const STATES: [(PageState, char, &str); 4] = [
    (PageState::InUse, '■', "in use"),
    (PageState::Shared, '◆', "shared"),
    (PageState::Kept, '□', "kept"),
    (PageState::Free, '·', "free"),
];
const FREE: Page = Page { state: PageState::Free, owner: None };

/// The characters that a cell takes, and the gap after it.
#[derive(Clone, Copy)]
struct Shape {
    size: Size,
    gap: Size,
}

const TIGHT: Shape = Shape { size: Size::new(1, 1), gap: Size::new(0, 0) };
/// The largest first. Each is about square.
const SPACED: [Shape; 3] = [
    Shape { size: Size::new(6, 3), gap: Size::new(2, 1) },
    Shape { size: Size::new(4, 2), gap: Size::new(2, 1) },
    Shape { size: Size::new(1, 1), gap: Size::new(1, 0) },
];

impl Shape {
    fn across(self, area: Rect) -> usize {
        ((area.width + self.gap.width) / (self.size.width + self.gap.width)).into()
    }

    fn count(self, area: Rect) -> usize {
        self.across(area) * usize::from((area.height + self.gap.height) / (self.size.height + self.gap.height))
    }

    fn place(self, cell: usize, area: Rect) -> Rect {
        let (Self { size, gap }, across) = (self, self.across(area));
        let (x, y) =
            ((cell % across) as u16 * (size.width + gap.width), (cell / across) as u16 * (size.height + gap.height));
        Rect::new(area.x + x, area.y + y, size.width, size.height)
    }
}

impl Board<'_> {
    /// Free pages are left out before the others share a cell. Returns how many pages a cell stands for.
    pub fn page_map(&mut self, map: &PageMap, owners: &[Owner], area: Rect) -> usize {
        if area.is_empty() {
            return 1;
        }
        let shape = SPACED.into_iter().find(|shape| shape.count(area) >= map.budget_pages).unwrap_or(TIGHT);
        let left_out = |pages| format!(" +{} free", units::count(pages));
        let note_columns = left_out(map.budget_pages).len();
        let has_note = shape.count(area) < map.budget_pages && note_columns < area.width.into();
        let room = shape.count(area) - if has_note { note_columns } else { 0 };
        let per_cell = map.pages.len().div_ceil(room).max(1);

        let rank = |page: &Page| STATES.iter().position(|state| state.0 == page.state).unwrap_or(STATES.len() - 1);
        let mut groups = map.pages.chunks(per_cell);
        for cell in 0..room.min(map.budget_pages.div_ceil(per_cell)) {
            let page = groups.next().and_then(|pages| pages.iter().copied().min_by_key(rank)).unwrap_or(FREE);
            let owner = page.owner.and_then(|index| owners.get(index));
            let style = owner.map_or(self.theme.border, |owner| self.theme.part(owner.colour));
            for place in shape.place(cell, area).positions() {
                self.cells[place].set_char(STATES[rank(&page)].1).set_style(style);
            }
        }
        if has_note && map.budget_pages > room * per_cell {
            let last_row = Rect { y: area.bottom() - 1, height: 1, ..area };
            self.label(left_out(map.budget_pages - room * per_cell)).draw_right(last_row, self.cells);
        }
        per_cell
    }
}
