//! The engine as a whole, through its protocol.

mod allocation;
mod answers;
mod batches;
mod files;
mod quantising;
