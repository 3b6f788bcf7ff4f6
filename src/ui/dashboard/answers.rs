//! The table of recent answers, the latest first.

use ratatui::layout::Rect;

use self::Width::{Fixed, Greatest};
use super::Board;
use crate::app::dashboard::Answered;
use crate::app::figures::{self, or_unavailable};
use crate::app::layout::take_top;
use crate::app::text;
use crate::engine::protocol::{REMOTE, StopReason};
use crate::ui::line::Line;
use crate::ui::{chart, pages};
use crate::units;

const NAME_COLUMNS: usize = 26;
/// What a name is cut to before a column of figures is given up for it.
const SHORT_NAME_COLUMNS: usize = 12;

/// It does not depend on the rows in view, so that scrolling moves no column.
enum Width {
    Fixed(usize),
    /// That of the answer for which this is greatest.
    Greatest(fn(&Answered) -> usize),
}

struct Column {
    heading: &'static str,
    /// When room is short, the columns of the highest rank go first.
    rank: u8,
    is_text: bool,
    width: Width,
    cell: fn(&Answered) -> String,
}

const fn words(heading: &'static str, rank: u8, width: Width, cell: fn(&Answered) -> String) -> Column {
    Column { heading, rank, is_text: true, width, cell }
}

const fn figure(heading: &'static str, rank: u8, width: Width, cell: fn(&Answered) -> String) -> Column {
    Column { heading, rank, is_text: false, width, cell }
}

const SPECIALIST: &str = "specialist";
const COLUMNS: [Column; 14] = [
    figure("#", 7, Greatest(|answer| answer.number), |answer| answer.number.to_string()),
    words("model", 1, Greatest(|answer| text::width(&answer.model)), |answer| answer.model.clone()),
    words(SPECIALIST, 2, Greatest(|answer| text::width(&answer.specialist)), |answer| {
        pages::stack_name(&answer.specialist).into()
    }),
    figure("prompt", 6, Greatest(|answer| answer.prompt_tokens), |answer| {
        or_unavailable(
            (answer.prompt_tokens > 0 || !answer.device.starts_with(REMOTE))
                .then(|| units::count(answer.prompt_tokens)),
        )
    }),
    figure("reused", 5, Fixed(4), |answer| {
        let is_known = answer.cached_tokens > 0 || !answer.device.starts_with(REMOTE);
        or_unavailable(
            is_known.then(|| units::percent(chart::share(answer.cached_tokens as u64, answer.prompt_tokens as u64))),
        )
    }),
    figure("tokens", 3, Greatest(|answer| answer.completion_tokens), |answer| units::count(answer.completion_tokens)),
    figure("tok/s", 0, Greatest(|answer| answer.decode_tok_s.unwrap_or(0.0) as usize), |answer| {
        or_unavailable(answer.decode_tok_s.map(figures::rate))
    }),
    figure("accepted", 9, Greatest(|answer| drafts(answer).len()), drafts),
    figure("prefill", 10, Fixed(7), |answer| or_unavailable(answer.prefill_tok_s.map(figures::rate))),
    figure("first", 8, Fixed(7), |answer| or_unavailable(answer.first_token_ms.map(figures::duration))),
    figure("gap", 11, Fixed(7), |answer| or_unavailable(answer.gap_median_ms.map(figures::duration))),
    figure("p99", 9, Fixed(7), |answer| or_unavailable(answer.gap_p99_ms.map(figures::duration))),
    figure("GB/s", 12, Fixed(5), |answer| or_unavailable(answer.read_gb_s.map(figures::rate))),
    words("stop", 4, Fixed(6), |answer| {
        let reason = match answer.stop {
            StopReason::End => "end",
            StopReason::Length => "length",
            StopReason::Stop => "string",
            StopReason::Cancelled => "cancel",
        };
        reason.into()
    }),
];

/// Those that were accepted, of those that were drafted.
fn drafts(answer: &Answered) -> String {
    let counts = || [answer.accepted, answer.drafted].map(units::count).join("/");
    or_unavailable((!answer.device.starts_with(REMOTE)).then(counts))
}

impl Board<'_> {
    pub fn answers(&mut self, area: Rect, scrolled: usize) {
        let (history, theme) = (&self.view.meters.history, self.theme);
        let total = history.answers.back().map(|last| Line::new(units::count(last.number), theme.key));
        let mut inner = self.frame(area, "Answers", total.unwrap_or_default());
        let room = usize::from(inner.height.saturating_sub(1));
        let hidden = history.answers.len().saturating_sub(room);
        let scrolled = scrolled.min(hidden);
        let shown: Vec<_> = history.answers.iter().rev().skip(scrolled).take(room).collect();
        let more = [(scrolled, "later"), (hidden - scrolled, "earlier")].into_iter().filter(|&(count, _)| count > 0);
        self.footer(inner, more.map(|(count, when)| self.label(format!("{count} {when}"))).collect::<Vec<_>>());

        let measure = |column: &'static Column| {
            let cells: Vec<_> = shown.iter().map(|answer| (column.cell)(answer)).collect();
            let widest = match column.width {
                Fixed(width) => width,
                Greatest(size) => history
                    .answers
                    .iter()
                    .max_by_key(|answer| size(answer))
                    .map_or(0, |answer| text::width(&(column.cell)(answer))),
            };
            (column, widest.clamp(column.heading.len(), NAME_COLUMNS), cells)
        };
        let mut columns: Vec<_> = COLUMNS.iter().map(measure).collect();
        let width = usize::from(inner.width);
        while columns.iter().map(|(_, width, _)| width.min(&SHORT_NAME_COLUMNS) + 2).sum::<usize>() > width + 2 {
            let Some(least) = (0..columns.len()).max_by_key(|&index| columns[index].0.rank) else { break };
            columns.remove(least);
        }
        while columns.iter().map(|(_, width, _)| width + 2).sum::<usize>() > width + 2 {
            columns.iter_mut().map(|(_, width, _)| width).max().into_iter().for_each(|widest| *widest -= 1);
        }

        let (spare, gaps) =
            (width - columns.iter().map(|(_, width, _)| width).sum::<usize>(), columns.len().max(2) - 1);
        let mut taken = 0;
        for (index, (column, width, cells)) in columns.into_iter().enumerate() {
            let place = Rect { x: inner.x + (taken + spare * index / gaps) as u16, width: width as u16, ..inner };
            let style = |answer: &Answered| match column.heading {
                SPECIALIST => theme.part(history.colour_of(&answer.specialist)),
                "tok/s" => theme.key,
                "#" => theme.muted,
                _ => theme.text,
            };
            let cells = cells.into_iter().zip(&shown).map(|(cell, answer)| Line::new(cell, style(answer)));
            for (line, row) in std::iter::once(self.label(column.heading)).chain(cells).zip(place.rows()) {
                if column.is_text { line.draw(row, self.cells) } else { line.draw_right(row, self.cells) }
            }
            taken += width;
        }
        if history.answers.is_empty() {
            take_top(&mut inner, 1);
            self.notice("no answers yet", inner);
        }
    }
}
