//! sconce: a full-screen terminal chat for language models that run on your own machine.
//!
//! The command line is the public interface. This library exports only its entry point.

mod app;
mod aside;
mod chat;
mod cli;
mod config;
mod engine;
mod error;
mod highlight;
mod http;
mod library;
mod monitor;
mod new_file;
mod os;
mod picture_file;
mod printable;
mod remote;
mod runtime;
mod stamp;
#[cfg(test)]
mod testing;
mod text_file;
mod theme;
mod ui;
mod units;

pub use cli::main;
