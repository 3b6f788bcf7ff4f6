//! Bars and graphs made of characters.

use ratatui::style::Style;

use super::line::Line;
use crate::theme::Theme;

/// `part` of `whole`, from 0 to 1.
pub fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { (part as f64 / whole as f64).min(1.0) }
}

/// Shares side by side, and `rest` after them. A share above zero takes at least one column.
pub fn bar(parts: &[(f64, char, Style)], rest: (char, Style), columns: usize) -> Line<'static> {
    let (mut left, mut sum) = (columns, 0.0);
    let mut line = Line::default();
    for (index, &(share, symbol, style)) in parts.iter().enumerate() {
        let to_come = parts[index + 1..].iter().filter(|part| part.0 > 0.0).count();
        // The ends are rounded, not the lengths, so that shares of a whole fill the bar.
        sum += share;
        let length = ((sum * columns as f64).round() as usize).saturating_sub(columns - left);
        let length = if share > 0.0 { length.min(left.saturating_sub(to_come)).max(1).min(left) } else { 0 };
        left -= length;
        line = line.and(symbol.to_string().repeat(length), style);
    }
    line.and(rest.0.to_string().repeat(left), rest.1)
}

/// The rows of an area graph, top first, of shares that end at its right edge. A character holds two.
pub fn braille(shares: &[f64], columns: usize, rows: usize) -> Vec<String> {
    let height = |point: usize| match (shares.len() + point).checked_sub(2 * columns) {
        Some(index) => ((shares[index] * (4 * rows) as f64).round() as usize).max(1),
        None => 0,
    };
    let character = |column: usize, row| dots([height(2 * column), height(2 * column + 1)], row, false).unwrap_or(' ');
    (0..rows).rev().map(|row| (0..columns).map(|column| character(column, row)).collect()).collect()
}

/// What the `row`th character from the axis holds of two columns of dots, which stand on the axis or hang from it.
pub fn dots(heights: [usize; 2], row: usize, hanging: bool) -> Option<char> {
    /// The left and the right half of a character, filled to each height.
    const STANDING: [[u32; 5]; 2] = [[0, 0x40, 0x44, 0x46, 0x47], [0, 0x80, 0xa0, 0xb0, 0xb8]];
    const HANGING: [[u32; 5]; 2] = [[0, 0x01, 0x03, 0x07, 0x47], [0, 0x08, 0x18, 0x38, 0xb8]];
    let halves = if hanging { &HANGING } else { &STANDING };
    let half = |half: usize| halves[half][heights[half].saturating_sub(4 * row).min(4)];
    char::from_u32(0x2800 | half(0) | half(1)).filter(|&c| c != '\u{2800}')
}

/// A block as high as `share` of a character, and never empty.
pub fn level(share: f64) -> char {
    ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][((share * 8.0) as usize).min(7)]
}

/// The symbol of the `index`th of several parts: `solid` where their colours tell them apart.
pub fn mark(theme: &Theme, index: usize, solid: char) -> char {
    const MARKS: [char; 6] = ['█', '▓', '▒', '▚', '▄', '▀'];
    if theme.series[0] == theme.series[1] { MARKS[index % MARKS.len()] } else { solid }
}

/// The means of as many neighbours as it takes to leave at most `limit`.
pub fn averaged(shares: &[f32], limit: usize) -> impl Iterator<Item = f64> {
    let groups = shares.chunks(shares.len().div_ceil(limit.max(1)).max(1));
    groups.map(|group| f64::from(group.iter().sum::<f32>()) / group.len() as f64)
}

/// A column for each share. If there are too many, neighbours are averaged.
pub fn columns(shares: &[f32], limit: usize) -> String {
    averaged(shares, limit).map(level).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_graph_ends_with_its_latest_point() {
        assert_eq!(braille(&[0.25, 0.5, 1.0], 3, 2), ["  ⢸", " ⢠⣿"]);
        assert_eq!(braille(&[1.0, 1.0, 0.0, 0.5], 1, 1), ["⣠"]);
    }

    #[test]
    fn many_cores_share_columns() {
        assert_eq!(columns(&[0.0, 1.0], 8), "▁█");
        assert_eq!(columns(&[0.0, 1.0, 1.0, 1.0, 0.0], 3), "▅█▁");
    }
}
