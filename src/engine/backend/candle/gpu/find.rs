//! Chooses a GPU, and opens it.

use std::sync::{Arc, Mutex, PoisonError};

use super::Gpu;
use crate::aside::guarded;
use crate::engine::backend::candle::check::check;
use crate::engine::protocol::{Device, LoadOptions, Offer};
use crate::error::{Error, Result, bail};

pub enum Found {
    /// With what is wrong with those that have more room, as for `Cpu`.
    Gpu(Arc<Gpu>, String),
    /// With the reason, as in [`Offer::Cpu`].
    Cpu(String),
}

impl Found {
    pub fn offer(&self, options: &LoadOptions) -> Result<Offer> {
        Ok(match self {
            Self::Gpu(gpu, _) => {
                Offer::Gpu { gpu: gpu.id.clone(), room_bytes: gpu.room_bytes(options.vram_budget_bytes)? }
            }
            Self::Cpu(why) => Offer::Cpu { why: why.clone() },
        })
    }
}

/// A GPU that this build can drive.
struct Candidate {
    device: Device,
    open: Box<dyn Fn() -> candle_core::Result<Arc<Gpu>>>,
    /// Asked only if there is a choice, since it starts the GPU.
    free_bytes: Box<dyn Fn() -> u64>,
}

/// A GPU stays open for good, since candle keeps a workspace for every time that one has been opened.
static TRIED: Mutex<Vec<(Device, Result<Arc<Gpu>>)>> = Mutex::new(Vec::new());

thread_local! {
    /// Each engine has its own account.
    static HOST: Arc<Gpu> = Gpu::host();
}

/// Fails only if `options` name a device that is absent or does not work.
pub fn find(options: &LoadOptions) -> Result<Found> {
    let asked = options.device;
    let mut candidates = match (asked, candidates(asked)) {
        (Device::Cpu, _) => return Ok(Found::Cpu(String::new())),
        (Device::Auto, Err(absent)) => return Ok(Found::Cpu(absent.cause)),
        (_, Err(Absent { cause, remedy })) => {
            bail!("Cannot run on {asked}, because {cause}. {remedy}, or use --device cpu.")
        }
        _ if options.gpu_layers == Some(0) => return Ok(Found::Cpu("gpu_layers is 0".into())),
        (Device::CandleCpu, _) => return Ok(Found::Gpu(HOST.with(Arc::clone), String::new())),
        (_, Ok(candidates)) => candidates,
    };
    let mut tried = TRIED.lock().unwrap_or_else(PoisonError::into_inner);
    let known = |tried: &[(Device, Result<Arc<Gpu>>)], device| {
        tried.iter().find(|(other, _)| *other == device).map(|(_, outcome)| outcome.clone())
    };
    if candidates.len() > 1 {
        let room = |one: &Candidate| match known(&tried, one.device) {
            Some(outcome) => outcome.and_then(|gpu| gpu.room_bytes(None)).unwrap_or(0),
            None => (one.free_bytes)(),
        };
        candidates.sort_by_cached_key(|one| std::cmp::Reverse(room(one)));
    }
    let (mut faults, mut any_full) = (Vec::new(), false);
    for Candidate { device, open, .. } in candidates {
        let outcome = known(&tried, device).unwrap_or_else(|| {
            let outcome = guarded(|| open().map_err(Error::from).and_then(|gpu| check(&gpu).map(|()| gpu)));
            // A full GPU may have room later.
            tried.extend((!matches!(outcome, Err(Error::OutOfVram))).then(|| (device, outcome.clone())));
            outcome
        });
        match outcome {
            Ok(gpu) => return Ok(Found::Gpu(gpu, faults.join(", and "))),
            Err(Error::OutOfVram) => {
                any_full = true;
                faults.push(format!("{device} has no VRAM free"));
            }
            Err(fault) => faults.push(does_not_work(device, &fault)),
        }
    }
    match faults.join(", and ") {
        faults if asked == Device::Auto || any_full => Ok(Found::Cpu(faults)),
        faults => bail!("Cannot run on {asked}, because {faults}. Until then, use --device cpu."),
    }
}

/// A sentence for each GPU that has failed its trial.
pub fn faults() -> Vec<String> {
    let tried = TRIED.lock().unwrap_or_else(PoisonError::into_inner);
    tried.iter().filter_map(|(device, outcome)| Some(does_not_work(*device, outcome.as_ref().err()?) + ".")).collect()
}

fn does_not_work(device: Device, fault: &Error) -> String {
    let cause = fault.to_string();
    format!("{device} does not work ({}; update the driver, or build sconce again here)", cause.trim_end_matches('.'))
}

struct Absent {
    cause: String,
    remedy: &'static str,
}

fn absent<T>(cause: impl Into<String>, remedy: &'static str) -> Result<T, Absent> {
    Err(Absent { cause: cause.into(), remedy })
}

fn candidates(asked: Device) -> Result<Vec<Candidate>, Absent> {
    match asked {
        Device::Cpu | Device::CandleCpu => Ok(Vec::new()),
        Device::Cuda(index) => cuda_candidates(index),
        Device::Metal => metal_candidates(),
        Device::Auto if cfg!(feature = "cuda") => cuda_candidates(None),
        Device::Auto if cfg!(feature = "metal") => metal_candidates(),
        Device::Auto => absent("this build has no GPU support", ""),
    }
}

#[cfg(feature = "cuda")]
fn cuda_candidates(wanted: Option<usize>) -> Result<Vec<Candidate>, Absent> {
    use super::cuda;
    let count = cuda::count().or_else(|cause| absent(cause, "Install or update the driver until nvidia-smi works"))?;
    let candidate = |index| Candidate {
        device: Device::Cuda(Some(index)),
        open: Box::new(move || cuda::open(index)),
        free_bytes: Box::new(move || cuda::free_bytes(index)),
    };
    match wanted {
        _ if count == 0 => absent("no NVIDIA GPU was found", "Check nvidia-smi and CUDA_VISIBLE_DEVICES"),
        Some(index) if index < count => Ok(vec![candidate(index)]),
        Some(_) if count == 1 => absent("the only NVIDIA GPU is cuda:0", "Choose that one"),
        Some(_) => absent(format!("the NVIDIA GPUs are cuda:0 to cuda:{}", count - 1), "Choose one of those"),
        None => Ok((0..count).map(candidate).collect()),
    }
}

#[cfg(not(feature = "cuda"))]
fn cuda_candidates(_: Option<usize>) -> Result<Vec<Candidate>, Absent> {
    absent("this build has no CUDA support", "Install the CUDA toolkit and build sconce with --features cuda")
}

#[cfg(feature = "metal")]
fn metal_candidates() -> Result<Vec<Candidate>, Absent> {
    if !super::metal::is_present() {
        return absent("no Metal GPU was found", "Run it on Apple silicon, outside a virtual machine");
    }
    Ok(vec![Candidate { device: Device::Metal, open: Box::new(super::metal::open), free_bytes: Box::new(|| 0) }])
}

#[cfg(not(feature = "metal"))]
fn metal_candidates() -> Result<Vec<Candidate>, Absent> {
    absent("this build has no Metal support", "Build sconce on a Mac with --features metal")
}
