//! Gets models and specialists from the Hugging Face hub.

mod blob;
mod bundle;
mod download;
mod hub;
mod listing;
mod offering;
mod suggestions;
mod transfer;

pub use download::{Fetch, download, download_either, download_encoder, download_specialist};
pub use hub::is_offline;
pub use offering::{Offering, Variant, offering};
pub use suggestions::{Suggestion, suggestions};
