//! Zeroed memory that comes straight from the operating system.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};

use memmap2::{MmapMut, MmapOptions};

use crate::error::{Result, bail};
use crate::units;

/// Zeroed, page-aligned bytes that take up memory only once they are written.
pub struct Arena(pub(super) MmapMut);

impl Arena {
    pub fn new(bytes: usize) -> Result<Self> {
        let Ok(map) = MmapOptions::new().len(bytes).no_reserve_swap().map_anon() else {
            bail!("Could not reserve {} of memory.", units::bytes(bytes as u64));
        };
        Ok(Self(map))
    }

    /// For memory that is filled from its start and then streamed: fewer faults and TLB misses.
    pub fn huge(bytes: usize) -> Result<Self> {
        let arena = Self::new(bytes)?;
        #[cfg(target_os = "linux")]
        let _ = arena.0.advise(memmap2::Advice::HugePage);
        Ok(arena)
    }

    /// How much of it takes up memory. Where the system does not say, all of it.
    pub fn resident_bytes(&self) -> u64 {
        #[cfg(unix)]
        {
            // SAFETY: `sysconf` has no preconditions.
            let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) }.max(1) as usize;
            let mut pages = vec![0_u8; self.len().div_ceil(page)];
            // SAFETY: the range is mapped, and `pages` has a byte for each of its pages.
            if unsafe { libc::mincore(self.as_ptr().cast_mut().cast(), self.len(), pages.as_mut_ptr().cast()) } == 0 {
                return (pages.iter().filter(|&&state| state & 1 != 0).count() * page) as u64;
            }
        }
        self.len() as u64
    }
}

impl Deref for Arena {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Arena {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}
