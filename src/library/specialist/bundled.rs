//! The specialists that are compiled in.

use crate::engine::protocol::BundledAdapter;

pub struct Bundled {
    pub adapter: BundledAdapter,
    /// The text of its `specialist.toml`.
    pub card: &'static str,
}

macro_rules! bundle {
    ($name:literal) => {
        Bundled {
            adapter: BundledAdapter {
                name: $name,
                config: include_str!(concat!("../../../specialists/", $name, "/adapter_config.json")),
                weights: include_bytes!(concat!("../../../specialists/", $name, "/adapter_model.safetensors")),
            },
            card: include_str!(concat!("../../../specialists/", $name, "/specialist.toml")),
        }
    };
}

pub static ALL: [Bundled; 3] = [bundle!("sql"), bundle!("shell"), bundle!("commit")];
