//! Runs the binary on lines of input, with the environment's Hugging Face cache.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub fn read(name: &str) -> Value {
    serde_json::from_slice(&fs::read(fixture(name)).unwrap()).unwrap()
}

pub fn sconce(home: &Path, args: &[&str], lines: &[String]) -> Vec<Value> {
    let mut input = tempfile::NamedTempFile::new().unwrap();
    input.write_all(lines.join("\n").as_bytes()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_sconce"));
    command.args(args).arg("--json").env("SCONCE_HOME", home).stdin(Stdio::from(input.reopen().unwrap()));
    let output = command.output().unwrap();
    assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}
