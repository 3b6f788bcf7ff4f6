//! A persistent thread pool for jobs that last microseconds.
//!
//! Each thread starts on its own contiguous share of the tasks, so that it streams through memory, and then
//! takes from the others' shares. The caller works too, and waits only for threads that have joined the job:
//! one that the system has put aside between jobs holds nobody up. If it is put aside within a job, those that wait
//! for it go to sleep, so that the system can give it one of their cores.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

/// Longer than the gap between two jobs of a pass, and much shorter than the system lets another process have a core.
const SPIN: Duration = Duration::from_micros(200);

/// The state is the job's number, this flag while threads may join, and the count of those that are in.
const OPEN: u64 = 1 << 31;
/// Set once the job is closed, if the caller has to be woken.
const ASLEEP: u64 = 1 << 30;
const NEXT_JOB: u64 = 1 << 32;

type Work<'a> = &'a (dyn Fn(usize) + Sync);

#[derive(Default)]
#[repr(align(128))]
struct Share {
    next: AtomicUsize,
    end: AtomicUsize,
}

#[repr(align(128))]
struct Board {
    state: AtomicU64,
    work: UnsafeCell<Work<'static>>,
    shares: Box<[Share]>,
    parked: AtomicUsize,
    /// The caller, while it sleeps until the job is empty.
    sleeper: Mutex<Option<Thread>>,
    closing: AtomicBool,
    panic: Mutex<Option<Box<dyn std::any::Any + Send>>>,
}

// SAFETY: `work` is written only while the job is closed and empty, and read only by threads counted into it.
unsafe impl Sync for Board {}

pub struct Pool {
    board: Arc<Board>,
    helpers: Vec<JoinHandle<()>>,
}

impl Pool {
    /// `threads` counts the caller.
    pub fn new(threads: usize) -> Result<Self> {
        let board = Arc::new(Board {
            state: AtomicU64::new(0),
            work: UnsafeCell::new(&|_| {}),
            shares: (0..threads.max(1)).map(|_| Share::default()).collect(),
            parked: AtomicUsize::new(0),
            sleeper: Mutex::new(None),
            closing: AtomicBool::new(false),
            panic: Mutex::new(None),
        });
        let mut pool = Self { board, helpers: Vec::new() };
        for index in 1..threads {
            let board = pool.board.clone();
            let helper = thread::Builder::new().name(format!("sconce-cpu-{index}")).spawn(move || board.serve(index));
            pool.helpers
                .push(helper.map_err(|error| Error::new(format!("Could not start {threads} threads: {error}.")))?);
        }
        Ok(pool)
    }

    pub fn threads(&self) -> usize {
        self.board.shares.len()
    }

    /// Calls `task` once with each number below `count`.
    pub fn each(&mut self, count: usize, task: impl Fn(usize) + Sync) {
        // A vector of nothing allocates nothing.
        self.each_with(count, &mut vec![(); self.threads()], |(), index| task(index));
    }

    /// The same, lending each thread its own element of `scratch`.
    pub fn each_with<T: Send>(&mut self, count: usize, scratch: &mut [T], task: impl Fn(&mut T, usize) + Sync) {
        let (board, threads) = (&*self.board, self.threads());
        if count <= 1 || threads == 1 {
            return (0..count).for_each(|index| task(&mut scratch[0], index));
        }
        for (index, share) in board.shares.iter().enumerate() {
            share.next.store(count * index / threads, Relaxed);
            share.end.store(count * (index + 1) / threads, Relaxed);
        }
        let scratch = Disjoint::new(scratch);
        let work = |thread: usize| {
            // SAFETY: each thread has its own number.
            let scratch = unsafe { &mut scratch.part(thread, 1)[0] };
            for share in board.shares[thread..].iter().chain(&board.shares[..thread]) {
                let end = share.end.load(Relaxed);
                while let Some(index) = Some(share.next.fetch_add(1, Relaxed)).filter(|&index| index < end) {
                    task(scratch, index);
                }
            }
        };
        // SAFETY: no thread is in a job, and this function neither returns nor unwinds until all have left
        // this one, so `work` outlives every use of it.
        unsafe { *board.work.get() = std::mem::transmute::<Work<'_>, Work<'static>>(&work) };
        board.state.fetch_add(NEXT_JOB | OPEN, SeqCst);
        if board.parked.load(SeqCst) > 0 {
            self.helpers.iter().for_each(|helper| helper.thread().unpark());
        }
        board.attempt(&work, 0);
        board.state.fetch_and(!OPEN, AcqRel);
        board.wait_until_empty();
        let panic = board.panic.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.board.closing.store(true, SeqCst);
        for helper in self.helpers.drain(..) {
            helper.thread().unpark();
            let _ = helper.join();
        }
    }
}

impl Board {
    fn serve(&self, index: usize) {
        let mut done = 0;
        while !self.closing.load(Relaxed) {
            let is_new = |state: u64| state & OPEN != 0 && state / NEXT_JOB != done;
            if !spin_until(|| is_new(self.state.load(Relaxed))) {
                self.parked.fetch_add(1, SeqCst);
                if !is_new(self.state.load(SeqCst)) {
                    thread::park();
                }
                self.parked.fetch_sub(1, SeqCst);
            } else if let Ok(state) =
                self.state.fetch_update(Acquire, Relaxed, |state| is_new(state).then_some(state + 1))
            {
                // SAFETY: this thread is counted into the open job, which keeps its work alive and unchanged.
                self.attempt(unsafe { *self.work.get() }, index);
                if self.state.fetch_sub(1, AcqRel) % NEXT_JOB == ASLEEP + 1 {
                    self.sleeper.lock().unwrap_or_else(PoisonError::into_inner).iter().for_each(Thread::unpark);
                }
                done = state / NEXT_JOB;
            }
        }
    }

    fn wait_until_empty(&self) {
        let is_empty = || self.state.load(Acquire).is_multiple_of(ASLEEP);
        if !spin_until(is_empty) {
            *self.sleeper.lock().unwrap_or_else(PoisonError::into_inner) = Some(thread::current());
            self.state.fetch_or(ASLEEP, AcqRel);
            while !is_empty() {
                thread::park();
            }
            self.state.fetch_and(!ASLEEP, Relaxed);
        }
    }

    fn attempt(&self, work: Work, index: usize) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| work(index))) {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
        }
    }
}

/// Whether `ready` came true within [`SPIN`]. Now and then it offers the core to other threads, such as the screen's.
fn spin_until(ready: impl Fn() -> bool) -> bool {
    let mut since = None;
    loop {
        for _ in 0..512 {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        if since.get_or_insert_with(Instant::now).elapsed() > SPIN {
            return false;
        }
        thread::yield_now();
    }
}

/// A slice that several tasks write at once, each its own part.
pub struct Disjoint<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: callers of `part` promise that no element is reached from two threads at once.
unsafe impl<T: Send> Sync for Disjoint<'_, T> {}

impl<'a, T> Disjoint<'a, T> {
    pub fn new(slice: &'a mut [T]) -> Self {
        Self { start: slice.as_mut_ptr(), len: slice.len(), borrow: PhantomData }
    }

    /// Where an element is, or would be: for hints only.
    #[inline(always)]
    pub fn address(&self, index: usize) -> *const u8 {
        self.start.wrapping_add(index).cast_const().cast()
    }

    /// # Safety
    /// No two parts that are in use at the same time may overlap.
    #[allow(clippy::mut_from_ref)]
    #[inline(always)]
    pub unsafe fn part(&self, start: usize, len: usize) -> &mut [T] {
        assert!(start <= self.len && len <= self.len - start);
        // SAFETY: the range is inside the slice, and the caller has it alone.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(start), len) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_exactly_once() {
        for threads in [1, 2, 5] {
            let mut pool = Pool::new(threads).unwrap();
            for count in (0..2000).map(|round| round % 41) {
                let mut seen = vec![Vec::new(); threads];
                pool.each_with(count, &mut seen, |seen, index| seen.push(index));
                let mut seen = seen.concat();
                seen.sort_unstable();
                assert_eq!(seen, (0..count).collect::<Vec<_>>());
            }
        }
    }

    #[test]
    fn parked_threads_wake_and_work_side_by_side() {
        let mut pool = Pool::new(3).unwrap();
        while pool.board.parked.load(SeqCst) < 2 {
            thread::yield_now();
        }
        let (all_in, threads) = (std::sync::Barrier::new(3), Mutex::new(std::collections::HashSet::new()));
        pool.each(3, |_| {
            all_in.wait();
            threads.lock().unwrap().insert(thread::current().id());
        });
        assert_eq!(threads.into_inner().unwrap().len(), 3);
    }

    #[test]
    fn a_caller_that_has_gone_to_sleep_is_woken_by_the_last_thread_to_leave() {
        let (mut pool, all_in) = (Pool::new(3).unwrap(), std::sync::Barrier::new(3));
        let (board, caller, finished) = (pool.board.clone(), thread::current().id(), AtomicUsize::new(0));
        pool.each(3, |_| {
            all_in.wait();
            while thread::current().id() != caller && board.state.load(SeqCst) & ASLEEP == 0 {
                thread::yield_now();
            }
            finished.fetch_add(1, Relaxed);
        });
        assert_eq!((finished.into_inner(), board.state.load(SeqCst) % NEXT_JOB), (3, 0));
    }

    #[test]
    fn a_panic_reaches_the_caller_and_the_pool_goes_on() {
        let mut pool = Pool::new(2).unwrap();
        assert!(catch_unwind(AssertUnwindSafe(|| pool.each(8, |index| assert_ne!(index, 6)))).is_err());
        let sum = AtomicUsize::new(0);
        pool.each(8, |index| _ = sum.fetch_add(index, Relaxed));
        assert_eq!(sum.into_inner(), 28);
    }
}
