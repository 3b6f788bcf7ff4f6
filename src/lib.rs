//! sconce: a full-screen terminal chat for language models that run on your own machine.
//!
//! The library is its inference engine: an [`Engine`] takes the commands of the [`protocol`], and answers with its events.
//!
//! ```no_run
#![doc = include_str!("../examples/answer.rs")]
//! ```

mod app;
mod aside;
mod chat;
mod cli;
mod config;
mod engine;
mod error;
mod highlight;
mod home;
mod http;
#[cfg(test)]
mod layers;
mod library;
mod monitor;
mod new_file;
mod os;
mod picture_file;
mod printable;
pub mod protocol;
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
pub use engine::Engine;
pub use error::Error;
