//! How fast threads can read memory, which is the limit of decoding.

use std::time::{Duration, Instant};

use super::pool::Pool;
use super::simd::{Simd, vectorised, with_best};
use crate::engine::format::Arena;
use crate::error::Result;
use crate::os;

/// Several times the largest caches of desktop processors.
const BUFFER_BYTES: u64 = 512 << 20;
const TASK_BYTES: usize = 2 << 20;
/// One stream does not keep enough reads in flight to saturate a core.
const STREAMS: usize = 4;
const LINE: usize = 64;
const TIME: Duration = Duration::from_millis(120);

/// In GB/s: the best of a few passes over a buffer.
pub fn measure_bandwidth(threads: usize) -> Result<f64> {
    let room = os::memory().map_or(u64::MAX, |memory| memory.available_bytes / 4);
    let tasks = (BUFFER_BYTES.min(room) as usize / TASK_BYTES).max(1);
    let (mut pool, mut arena) = (Pool::new(threads)?, Arena::huge(tasks * TASK_BYTES)?);
    // Memory that was never written is one page of zeros, which stays in the cache.
    arena.iter_mut().step_by(4096).for_each(|byte| *byte = 1);
    let (started, mut best) = (Instant::now(), Duration::MAX);
    while started.elapsed() < TIME {
        let pass = Instant::now();
        with_best!(s => pool.each(tasks, |task| read(s, &arena[task * TASK_BYTES..][..TASK_BYTES])));
        best = best.min(pass.elapsed());
    }
    Ok(arena.len() as f64 / best.as_secs_f64() / 1e9)
}

/// A line comes from memory whole, so one load of each is enough.
fn read<S: Simd>(s: S, bytes: &[u8]) {
    let (stream_bytes, mut sum) = (bytes.len() / STREAMS, 0_u8);
    vectorised!(s, {
        for at in (0..stream_bytes).step_by(LINE) {
            for stream in 0..STREAMS {
                let byte = &bytes[stream * stream_bytes + at];
                s.prefetch(std::ptr::from_ref(byte).wrapping_add(16 * LINE));
                sum = sum.wrapping_add(*byte);
            }
        }
    });
    std::hint::black_box(sum);
}
