//! The tokens that stand for a picture's rows. They come from its contents, so pages are named by those too.

/// No vocabulary reaches this far.
const PICTURE: u32 = 1 << 31;
const JOINED: u32 = 1 << 30;

/// `is_joined` is whether the row sees the next one.
pub fn picture_token(tile: u64, row: usize, is_joined: bool) -> u32 {
    let hash = xxhash_rust::xxh3::xxh3_64_with_seed(&(row as u64).to_le_bytes(), tile) as u32;
    PICTURE | if is_joined { JOINED } else { 0 } | hash & (JOINED - 1)
}

pub fn is_picture(token: u32) -> bool {
    token & PICTURE != 0
}

pub fn joins_the_next(token: u32) -> bool {
    token & (PICTURE | JOINED) == PICTURE | JOINED
}

/// `tokens` in parts of `size`, but rows that see one another stay in one, even if that is longer.
pub fn in_passes(mut tokens: &[u32], size: usize) -> impl Iterator<Item = &[u32]> {
    std::iter::from_fn(move || {
        let ends_well = |&len: &usize| len == tokens.len() || !joins_the_next(tokens[len - 1]);
        let len = (1..=size.min(tokens.len())).rev().chain(size..=tokens.len()).find(ends_well)?;
        tokens.split_off(..len)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_never_parts_rows_that_see_one_another() {
        let tile = (0..5).map(|row| picture_token(1, row, row < 4));
        let tokens: Vec<_> = [7; 2].into_iter().chain(tile).chain([7; 4]).collect();
        let lengths = |size| in_passes(&tokens, size).map(<[u32]>::len).collect::<Vec<_>>();
        assert_eq!([lengths(3), lengths(6), lengths(8)], [vec![2, 5, 3, 1], vec![2, 6, 3], vec![8, 3]]);
    }
}
