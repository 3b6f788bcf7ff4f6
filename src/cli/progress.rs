//! A progress bar on stderr, drawn only on a terminal and only for work that takes a while.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::engine::protocol::Stage;

const PATIENCE: Duration = Duration::from_millis(200);

pub struct Progress {
    started: Instant,
    /// The bar and its template. Dropping a bar erases it.
    shown: Option<(ProgressBar, &'static str)>,
}

impl Progress {
    pub fn new() -> Self {
        Self { started: Instant::now(), shown: None }
    }

    pub fn download(&mut self, done: u64, total: u64) {
        self.show("Downloading {wide_bar} {bytes} / {total_bytes}  {bytes_per_sec}  ~{eta} ", done, total);
    }

    pub fn stage(&mut self, stage: Stage, done: u64, total: u64) {
        let template = match stage {
            Stage::Quantising => "Quantising {wide_bar} {bytes} / {total_bytes} ",
            Stage::Loading => "Loading {wide_bar} {bytes} / {total_bytes} ",
            Stage::Reading => "Reading {wide_bar} {human_pos} / {human_len} tokens ",
            Stage::Briefing => "The draft model is reading {wide_bar} {human_pos} / {human_len} tokens ",
            Stage::Looking => "Looking at the pictures {wide_bar} {percent}% ",
            Stage::Embedding => "Embedding {wide_bar} {human_pos} / {human_len} texts ",
        };
        self.show(template, done, total);
    }

    pub fn clear(&mut self) {
        self.shown = None;
    }

    fn show(&mut self, template: &'static str, done: u64, total: u64) {
        match &self.shown {
            Some((bar, shown)) if *shown == template => {
                bar.set_length(total);
                bar.set_position(done);
            }
            _ if self.started.elapsed() < PATIENCE || !io::stderr().is_terminal() => {}
            _ => {
                self.clear();
                let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
                let bar = ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear);
                let bar = bar.with_position(done);
                // What a resumed download already has did not arrive just now.
                bar.reset_eta();
                bar.tick();
                self.shown = Some((bar, template));
            }
        }
    }
}
