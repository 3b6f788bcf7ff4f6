//! Measures the speed of the machine's memory once, when it is wanted and the engine would not disturb it.

use crate::app::{App, Effect};
use crate::error::{Error, Result};

/// The engine has to have been silent from one sample to the next, and for one more.
const QUIET_SAMPLES: u8 = 2;
/// Reading ahead has no last event and a large model is silent for seconds, but it keeps the cores busy.
const IDLE_CORES: f32 = 0.3;
/// How much of the bandwidth decoding reaches on the CPU back end.
const REACHED: f64 = 0.85;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bandwidth {
    Waiting { quiet_samples: u8 },
    Measuring,
    Known { gb_s: f64 },
    Unavailable,
}

impl Default for Bandwidth {
    fn default() -> Self {
        Self::Waiting { quiet_samples: 0 }
    }
}

impl Bandwidth {
    pub fn gb_s(self) -> Option<f64> {
        if let Self::Known { gb_s } = self { Some(gb_s) } else { None }
    }

    /// The speed to expect of a model that reads `token_bytes` for each token.
    pub fn tok_s(self, token_bytes: u64) -> Option<f64> {
        self.gb_s().filter(|_| token_bytes > 0).map(|gb_s| REACHED * gb_s * 1e9 / token_bytes as f64)
    }

    pub(super) fn disturb(&mut self) {
        if let Self::Waiting { quiet_samples } = self {
            *quiet_samples = 0;
        }
    }
}

impl App {
    /// Follows each sample.
    pub(super) fn consider_measuring(&mut self) {
        let Bandwidth::Waiting { quiet_samples } = self.meters.bandwidth else { return };
        let machine = &self.meters.machine;
        let is_quiet = self.job.is_none() && !machine.swapping && machine.own_cpu.is_none_or(|own| own < IDLE_CORES);
        let quiet_samples = if is_quiet { quiet_samples.saturating_add(1) } else { 0 };
        self.meters.bandwidth = if quiet_samples >= QUIET_SAMPLES && (self.dashboard.is_open || self.picker.is_some()) {
            self.effects.push(Effect::MeasureBandwidth { threads: self.settings.load.threads });
            Bandwidth::Measuring
        } else {
            Bandwidth::Waiting { quiet_samples }
        };
    }

    pub(in crate::app) fn on_bandwidth(&mut self, measured: Result<f64>) {
        self.meters.bandwidth = match measured {
            Ok(gb_s) => Bandwidth::Known { gb_s },
            Err(Error::Cancelled) => Bandwidth::default(),
            Err(_) => Bandwidth::Unavailable,
        };
    }
}
