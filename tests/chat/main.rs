//! The real binary, driven in a pseudo-terminal.
#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::panic)]

mod conversation;
mod home;
#[path = "../support/hub.rs"]
mod hub;
mod models;
mod screen;
mod specialists;
mod terminal;
mod ways_out;
