//! Bars and graphs made of characters.

use ratatui::style::Style;

use super::line::Line;

/// `part` of `whole`, from 0 to 1.
pub fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { (part as f64 / whole as f64).min(1.0) }
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// Shares side by side, and `rest` after them. A share above zero takes at least one column.
pub fn bar(parts: &[(f64, char, Style)], rest: (char, Style), columns: usize) -> Line<'static> {
    let mut left = columns;
    let mut line = Line::default();
    for &(share, symbol, style) in parts {
        let length = ((share * columns as f64).round() as usize).max(usize::from(share > 0.0)).min(left);
        left -= length;
        line = line.and(symbol.to_string().repeat(length), style);
    }
    line.and(rest.0.to_string().repeat(left), rest.1)
}

/// The rows of an area graph, top first, of shares that end at its right edge. A character holds two.
pub fn braille(shares: &[f64], columns: usize, rows: usize) -> Vec<String> {
    /// The dots of a character's left and right half, filled from the bottom to each height.
    const DOTS: [[u32; 5]; 2] = [[0, 0x40, 0x44, 0x46, 0x47], [0, 0x80, 0xa0, 0xb0, 0xb8]];
    let height = |point: usize| match (shares.len() + point).checked_sub(2 * columns) {
        Some(index) => ((shares[index] * (4 * rows) as f64).round() as usize).max(1),
        None => 0,
    };
    let character = |column: usize, row: usize| {
        let dots = |half: usize| DOTS[half][height(2 * column + half).saturating_sub(4 * row).min(4)];
        char::from_u32(0x2800 | dots(0) | dots(1)).filter(|&c| c != '\u{2800}').unwrap_or(' ')
    };
    (0..rows).rev().map(|row| (0..columns).map(|column| character(column, row)).collect()).collect()
}

/// A column for each share. If there are too many, neighbours are averaged.
pub fn columns(shares: &[f32], limit: usize) -> String {
    const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let level = |group: &[f32]| LEVELS[((group.iter().sum::<f32>() / group.len() as f32 * 8.0) as usize).min(7)];
    shares.chunks(shares.len().div_ceil(limit.max(1)).max(1)).map(level).collect()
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
