//! The device that a model would be loaded on.

use std::sync::mpsc;
use std::time::Duration;

use serde::Serialize;

use crate::engine::protocol::{Device, LoadOptions, Offer};
use crate::error::{Error, Result};
use crate::{aside, engine};

#[derive(Default, Serialize)]
pub struct Choice {
    /// Those for a GPU that this build has.
    pub features: &'static [&'static str],
    pub chosen: Option<String>,
    pub name: Option<String>,
    pub uuid: Option<String>,
    pub room_bytes: Option<u64>,
    /// Why it is no GPU.
    pub why: Option<String>,
    /// How to get a build that can use this machine's GPU.
    pub advice: Option<String>,
}

/// On a thread that is left behind if the driver hangs.
pub fn ask(options: LoadOptions, patience: Duration) -> Result<Offer> {
    let (sender, answer) = mpsc::channel();
    aside::spawn("sconce-device", move || drop(sender.send(aside::guarded(|| engine::offer(&options)))))?;
    let late = || format!("The GPU's driver did not start in {} seconds. Use --device cpu.", patience.as_secs());
    answer.recv_timeout(patience).map_err(|_| Error::new(late()))?
}

impl Choice {
    pub fn new(offer: Result<Offer>, advice: Option<String>) -> Self {
        let unknown = Self { features: engine::GPU_FEATURES, advice, ..Self::default() };
        match offer {
            Ok(Offer::Gpu { gpu, room_bytes }) => Self {
                chosen: Some(gpu.device.to_string()),
                name: Some(gpu.name),
                uuid: gpu.uuid,
                room_bytes: Some(room_bytes),
                ..unknown
            },
            Ok(Offer::Cpu { why }) => {
                Self { chosen: Some(Device::Cpu.to_string()), why: Some(why).filter(|why| !why.is_empty()), ..unknown }
            }
            Err(_) => unknown,
        }
    }
}
