//! An arena dealt out in pieces, each with one owner.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::Arena;

/// Part of an arena, which lasts as long as any of its parts.
pub struct Region {
    start: *mut u8,
    len: usize,
    arena: Arc<Arena>,
}

// SAFETY: a region has its bytes alone, as a `Box<[u8]>` has.
unsafe impl Send for Region {}
// SAFETY: likewise.
unsafe impl Sync for Region {}

impl From<Arena> for Region {
    fn from(mut arena: Arena) -> Self {
        Self { start: arena.as_mut_ptr(), len: arena.len(), arena: Arc::new(arena) }
    }
}

impl Region {
    /// Splits off the first `len` bytes.
    pub fn take(&mut self, len: usize) -> Self {
        assert!(len <= self.len);
        let taken = Self { start: self.start, len, arena: self.arena.clone() };
        (self.start, self.len) = (self.start.wrapping_add(len), self.len - len);
        taken
    }
}

impl Deref for Region {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes lie in the arena, which is mapped and reached only through regions that do not overlap.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }
}

impl DerefMut for Region {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }
}
