//! Builds the stand-in for NVIDIA's library. `nvml.c` lists its switches.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Driver(tempfile::TempDir);

impl Driver {
    pub fn new() -> Self {
        Self::build(&[])
    }

    /// Without the newer symbols.
    pub fn old() -> Self {
        Self::build(&["-DOLD"])
    }

    /// With only the symbols that list GPUs.
    pub fn bare() -> Self {
        Self::build(&["-DBARE"])
    }

    fn build(options: &[&str]) -> Self {
        let driver = Self(tempfile::tempdir().unwrap());
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-Wl,-Bsymbolic"]).args(options);
        cc.arg(format!("-DSWITCHES={:?}", driver.folder()));
        cc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/nvml.c")).arg("-o").arg(driver.library());
        assert!(cc.status().unwrap().success());
        driver
    }

    /// For `LD_LIBRARY_PATH`.
    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn library(&self) -> PathBuf {
        self.folder().join("libnvidia-ml.so.1")
    }

    pub fn set(&self, switch: &str) -> &Self {
        std::fs::write(self.folder().join(switch), "").unwrap();
        self
    }

    pub fn clear(&self, switch: &str) -> &Self {
        std::fs::remove_file(self.folder().join(switch)).unwrap();
        self
    }
}
