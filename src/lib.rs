//! sconce: a full-screen terminal chat for language models that run on your own machine.
//!
//! The command line is the public interface. This library exports only its entry point.

mod engine;
mod error;
mod os;
mod printable;
mod text_file;
mod units;
