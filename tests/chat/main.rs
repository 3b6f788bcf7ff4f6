//! The real binary, driven in a pseudo-terminal.
#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::panic)]

mod conversation;
mod dashboard;
mod devices;
mod driver;
mod home;
#[path = "../support/hub.rs"]
mod hub;
mod models;
#[cfg(target_os = "linux")]
#[path = "../support/nvml.rs"]
mod nvml;
mod screen;
mod specialists;
mod terminal;
mod ways_out;
