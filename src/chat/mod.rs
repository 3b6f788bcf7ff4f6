//! A conversation as a tree of messages, the database that keeps it, and its exports.

pub mod export;
mod keeper;
mod message;
pub mod protocol;
mod record;
mod store;
#[cfg(test)]
mod tests;
mod tree;

pub use keeper::Keeper;
pub use message::{Answer, Attachment, Author, Figures, Id, Message, Sight, Specialist, Token, fenced};
pub use store::{Store, is_part_of_database};
pub use tree::{Change, Chat, Head};
