//! The real binary, driven in a pseudo-terminal.
#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::panic)]

mod attaching;
mod conversation;
mod copying;
mod dashboard;
mod devices;
mod driver;
mod editor;
mod home;
#[path = "../support/hub.rs"]
mod hub;
mod keeping;
mod kills;
mod models;
#[cfg(target_os = "linux")]
#[path = "../support/nvml.rs"]
mod nvml;
mod screen;
#[path = "../support/server.rs"]
mod server;
mod servers;
mod settings;
mod soak;
mod specialists;
mod steering;
mod terminal;
mod ways_out;
