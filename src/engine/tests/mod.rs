//! The engine as a whole, through its protocol.

mod adapter_files;
mod ahead;
pub mod allocation;
mod answers;
mod batches;
mod branches;
mod comparing;
mod continuing;
mod counting;
mod families;
mod figures;
mod files;
mod gpu;
mod long_chats;
mod mutations;
mod pytorch_files;
mod quantising;
mod recurrent;
mod resident;
mod retrieval;
mod runners_up;
mod saving;
mod settings;
mod specialists;
mod speculation;
mod split_files;
