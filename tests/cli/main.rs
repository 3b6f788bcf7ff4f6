//! The command line, through the real binary.
#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod batch;
mod chats;
mod compare;
mod config;
mod devices;
mod doctor;
mod download;
mod embed;
mod home;
#[path = "../support/hub.rs"]
mod hub;
mod library;
mod list;
mod llama_server;
mod long_chats;
#[cfg(target_os = "linux")]
#[path = "../support/nvml.rs"]
mod nvml;
mod pull;
mod pull_faults;
mod routing;
mod run;
#[path = "../support/server.rs"]
mod server;
mod servers;
mod specialists;
mod speculation;
mod stores;
mod switching;
mod terminal;
mod tools;
mod usage;
