//! Keeps the work that a prompt has queued on a GPU short, since what is queued cannot be cancelled.

use std::time::{Duration, Instant};

use super::gpu::Gpu;
use crate::error::Result;

const MOST_QUEUED: Duration = Duration::from_millis(40);

pub struct Pace {
    /// What one row took in one layer, up to the last wait.
    unit: Duration,
    /// Rows times layers, since then.
    queued: u32,
    since: Instant,
}

impl Pace {
    pub fn new() -> Self {
        Self { unit: MOST_QUEUED, queued: 0, since: Instant::now() }
    }

    /// The device is idle.
    pub fn begin(&mut self) {
        (self.queued, self.since) = (0, Instant::now());
    }

    /// Waits for the device if one more layer would be too much.
    pub fn end_layer(&mut self, rows: usize, gpu: &Gpu) -> Result<()> {
        self.queued += rows as u32;
        if self.unit * (self.queued + rows as u32) > MOST_QUEUED {
            gpu.wait()?;
            self.measure();
        }
        Ok(())
    }

    /// The device has just caught up.
    pub fn measure(&mut self) {
        self.unit = self.since.elapsed().checked_div(self.queued).unwrap_or(self.unit);
        self.begin();
    }
}
