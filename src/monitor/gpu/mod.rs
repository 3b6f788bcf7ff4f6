//! NVIDIA GPUs, through NVML, which is loaded at run time if the driver is there.

mod card;
mod energy;
mod older;
#[cfg(test)]
#[cfg(target_os = "linux")]
#[path = "../../../tests/support/nvml.rs"]
mod stand_in;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;

use nvml_wrapper::Nvml;
use nvml_wrapper::error::NvmlError;

use super::Gpus;
use card::Card;

/// Loads NVML, once, and returns what reads it.
pub fn reader() -> impl FnMut() -> Gpus {
    reader_of(Nvml::init(), crate::os::host_pid())
}

/// `pid` is this process's id as the driver knows it.
fn reader_of(nvml: Result<Nvml, NvmlError>, pid: Option<u32>) -> impl FnMut() -> Gpus {
    // It is never shut down: that call can hang too, panics if its symbol is missing, and would race with our exit.
    let mut cards = nvml.and_then(|nvml| cards(Box::leak(Box::new(nvml)))).map_err(why_absent);
    move || match &mut cards {
        Ok(cards) => Gpus::Found(cards.iter_mut().map(|card| card.read(pid)).collect()),
        Err(why) => Gpus::Absent(why.clone()),
    }
}

/// They are listed once, since the driver may count and number them otherwise after it has lost one.
fn cards(nvml: &'static Nvml) -> Result<Vec<Card>, NvmlError> {
    let count = nvml.device_count()?;
    let cards: Vec<_> = (0..count).filter_map(|index| Card::open(nvml, index)).collect();
    match count {
        0 => Err(NvmlError::NotFound),
        _ if cards.is_empty() => Err(NvmlError::NoPermission),
        _ => Ok(cards),
    }
}

fn why_absent(error: NvmlError) -> String {
    match error {
        NvmlError::LibloadingError(_) | NvmlError::LibraryNotFound => "no NVIDIA driver found",
        NvmlError::DriverNotLoaded => "the NVIDIA driver is not loaded",
        NvmlError::LibRmVersionMismatch => "driver and library versions differ",
        NvmlError::FailedToLoadSymbol(_) | NvmlError::FunctionNotFound => "the NVIDIA driver is too old",
        NvmlError::NoPermission | NvmlError::OperatingSystem => "no permission to use the GPU",
        NvmlError::NotFound => "no NVIDIA GPU found",
        other => return format!("the NVIDIA driver failed with error {}", u32::from(other)),
    }
    .into()
}
