//! Counts the allocations of every thread while tokens are decoded.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::engine::generate::Loaded;
use crate::engine::load::load;
use crate::engine::testing::{options, quiet};

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes on to the system's allocator unchanged. Reallocation goes through these two.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, SeqCst);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn decoding_allocates_nothing() {
    // The count is the whole process's, so the test runs again in a process that runs nothing else.
    if std::env::var_os("SCONCE_TEST_ALONE").is_none() {
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        let output = alone.env("SCONCE_TEST_ALONE", "1").arg("decoding_allocates_nothing").output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        return assert!(output.status.success() && report.contains("1 passed"), "{report}");
    }
    for model in ["models/llama", "quants/q4_k_m.gguf", "quants/q8_0.gguf"] {
        let (job, before_load) = (quiet(), ALLOCATIONS.load(SeqCst));
        let Loaded { mut runner, .. } = load(&options(model), &job).unwrap();
        assert!(ALLOCATIONS.load(SeqCst) > before_load, "the counter counts");
        let counted = runner.with_sequence(&[], false, |runner, sequence| {
            // Sizes the sequence's own lists of tokens and pages, which are no part of the pass.
            runner.extend(sequence, &[7; 600], &job.cancel, |_, _, _| Ok(()))?;
            sequence.rewind(0);
            let before = ALLOCATIONS.load(SeqCst);
            (0..600).try_for_each(|token| runner.extend(sequence, &[token % 500], &job.cancel, |_, _, _| Ok(())))?;
            Ok(ALLOCATIONS.load(SeqCst) - before)
        });
        assert_eq!(counted, Ok(0), "{model}");
    }
}
