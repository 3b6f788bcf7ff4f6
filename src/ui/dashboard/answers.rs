//! The table of recent answers, the latest first.

use ratatui::layout::Rect;

use super::Board;
use crate::app::dashboard::Answered;
use crate::app::figures::{self, or_unavailable};
use crate::app::layout::take_top;
use crate::app::text;
use crate::engine::protocol::StopReason;
use crate::ui::line::Line;
use crate::ui::{chart, pages};
use crate::units;

const NAME_COLUMNS: usize = 26;
/// What a name is cut to before a column of figures is given up for it.
const SHORT_NAME_COLUMNS: usize = 12;

struct Column {
    heading: &'static str,
    /// When room is short, the columns of the highest rank go first.
    rank: u8,
    is_text: bool,
    cell: fn(&Answered) -> String,
}

const fn words(heading: &'static str, rank: u8, cell: fn(&Answered) -> String) -> Column {
    Column { heading, rank, is_text: true, cell }
}

const fn figure(heading: &'static str, rank: u8, cell: fn(&Answered) -> String) -> Column {
    Column { heading, rank, is_text: false, cell }
}

const SPECIALIST: &str = "specialist";
const COLUMNS: [Column; 13] = [
    figure("#", 8, |answer| answer.number.to_string()),
    words("model", 5, |answer| answer.model.clone()),
    words(SPECIALIST, 2, |answer| pages::stack_name(&answer.specialist).into()),
    figure("prompt", 6, |answer| units::count(answer.prompt_tokens)),
    figure("reused", 3, |answer| {
        chart::percent(chart::share(answer.cached_tokens as u64, answer.prompt_tokens as u64))
    }),
    figure("tokens", 1, |answer| units::count(answer.completion_tokens)),
    figure("tok/s", 0, |answer| or_unavailable(answer.decode_tok_s.map(figures::rate))),
    figure("prefill", 10, |answer| or_unavailable(answer.prefill_tok_s.map(figures::rate))),
    figure("first", 7, |answer| or_unavailable(answer.first_token_ms.map(figures::duration))),
    figure("gap", 11, |answer| or_unavailable(answer.gap_median_ms.map(figures::duration))),
    figure("p99", 9, |answer| or_unavailable(answer.gap_p99_ms.map(figures::duration))),
    figure("GB/s", 12, |answer| or_unavailable(answer.read_gb_s.map(figures::rate))),
    words("stop", 4, |answer| {
        let reason = match answer.stop {
            StopReason::End => "end",
            StopReason::Length => "length",
            StopReason::Stop => "string",
            StopReason::Cancelled => "cancel",
        };
        reason.into()
    }),
];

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
            let widest = cells.iter().map(|cell| text::width(cell)).fold(column.heading.len(), usize::max);
            (column, widest.min(NAME_COLUMNS), cells)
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
