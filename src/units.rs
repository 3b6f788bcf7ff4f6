//! Numbers as people read them.

/// `1204` as `1,204`.
pub fn count(n: usize) -> String {
    let digits = n.to_string();
    let mut text = String::new();
    for (i, digit) in digits.chars().enumerate() {
        if i > 0 && (digits.len() - i).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// A size in binary units: `369 MiB`, `1.6 GiB`.
pub fn bytes(n: u64) -> String {
    match n {
        ..1024 => format!("{n} B"),
        1024..0x10_0000 => format!("{:.0} KiB", n as f64 / 1024.0),
        0x10_0000..0x4000_0000 => format!("{:.0} MiB", n as f64 / f64::from(1 << 20)),
        _ => format!("{:.1} GiB", n as f64 / f64::from(1 << 30)),
    }
}

/// `0.25` as `25%`.
pub fn percent(share: impl Into<f64>) -> String {
    format!("{:.0}%", share.into() * 100.0)
}

#[cfg(test)]
mod tests {
    #[test]
    fn counts_and_sizes_read_well() {
        assert_eq!([0, 999, 1204, 1_234_567].map(super::count), ["0", "999", "1,204", "1,234,567"]);
        assert_eq!([12, 2048, 369 << 20, 3 << 29].map(super::bytes), ["12 B", "2 KiB", "369 MiB", "1.5 GiB"]);
    }
}
