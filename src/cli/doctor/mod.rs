//! `sconce doctor`: the machine, the folders, and what is wrong with them or with the config.

mod device;
mod folders;
mod report;
mod text;

use std::path::PathBuf;
use std::time::Duration;

use super::failure::Outcome;
use super::options::{Loading, Options, count};
use super::{interrupt, output, setup};
use crate::app::action::Keymap;
use crate::config::{Folders, Loaded, MAX_THREADS, Settings};
use crate::error::{Error, Result};
use crate::monitor::{self, Gpus};
use crate::theme::{Depth, Theme};
use crate::{engine, os};
use report::Report;

const EXAMPLES: &str = "\
Examples:
  sconce doctor
  sconce doctor --json";

/// A driver that has gone to sleep takes a few seconds to start.
const PATIENCE: Duration = Duration::from_secs(5);

/// Show the processor, memory, GPUs, device and folders, and any problem with them or the config
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[arg(long = monitor::BANDWIDTH_FLAG, hide = true, value_parser = count(1, MAX_THREADS as u64))]
    bandwidth_threads: Option<usize>,
}

pub fn start(args: &Args, options: &Options) -> Outcome {
    if let Some(threads) = args.bandwidth_threads {
        os::be_killed_first();
        return output::json(&engine::measure_bandwidth(threads)?);
    }
    interrupt::watch();
    let given = options.loading.clone();
    let mut report = interrupt::aside(move || examine(&given))?;
    // Last, so that its work does not show in the sample.
    match monitor::bandwidth_aside(os::cores().min(MAX_THREADS), interrupt::pressed) {
        Ok(gb_s) => report.memory.bandwidth_gb_s = Some(gb_s),
        Err(Error::Cancelled) => return Err(Error::Cancelled.into()),
        Err(error) => report.problems.push(error.to_string()),
    }
    if options.json { output::json(&report) } else { output::text(&text::draw(&report)) }
}

fn examine(given: &Loading) -> Result<Report> {
    let (mut problems, mut checked, mut stores) = (Vec::new(), Vec::new(), Vec::new());
    let mut options = setup::load_options(given, &Settings::defaults()?, PathBuf::new());
    match Folders::from_environment() {
        Ok(folders) => {
            let Loaded { settings, mistakes, warnings } = Settings::load(&folders.config_file)?;
            options = setup::load_options(given, &settings, folders.cache.clone());
            checked = folders::check(&folders);
            problems.extend([mistakes, warnings].concat());
            problems.extend(Keymap::new(&settings.keys).1);
            problems.extend(Theme::chosen(&settings, &folders.themes, Depth::Full).1);
            problems.extend(folders::problems(&checked));
            stores = folders::searched(&folders.with(&settings), &mut problems);
        }
        Err(error) => problems.push(error.to_string()),
    }
    let sample = monitor::sample_once(PATIENCE);
    if sample.gpus == Gpus::Unknown {
        let seconds = PATIENCE.as_secs();
        problems.push(format!("The NVIDIA driver did not answer in {seconds} seconds. See whether `nvidia-smi` does."));
    }
    problems.extend(monitor::problems(&sample, options.threads));
    problems.extend_from_slice(engine::kernel_problems());
    // After the sample, since starting a driver takes VRAM.
    let offer = device::ask(options, 3 * PATIENCE).inspect_err(|problem| problems.push(problem.to_string()));
    if offer.is_ok() {
        problems.extend(engine::gpu_faults());
    }
    Ok(Report::new(&sample, device::Choice::new(offer, monitor::gpu_build_advice(&sample)), checked, stores, problems))
}
