//! Lets something else answer commands in the engine's place, on its thread and in their order.

use super::job::Job;
use super::protocol::{Command, Event};
use crate::error::Result;

/// Carries out a command on this machine, and returns its last event if it has one.
pub type Local<'a> = &'a mut dyn FnMut(Command, &Job) -> Result<Option<Event>>;

pub trait Front: Send + 'static {
    fn carry_out(&mut self, command: Command, job: &Job, local: Local) -> Result<Option<Event>>;

    /// Whether the current model is one of the engine's own.
    fn is_local(&self) -> bool;
}

/// Leaves everything to the engine.
impl Front for () {
    fn carry_out(&mut self, command: Command, job: &Job, local: Local) -> Result<Option<Event>> {
        local(command, job)
    }

    fn is_local(&self) -> bool {
        true
    }
}
