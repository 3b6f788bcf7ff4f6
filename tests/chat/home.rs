//! A home of its own for each test, with models to put in it.

use std::path::{Path, PathBuf};

use portable_pty::CommandBuilder;
use tempfile::TempDir;

use crate::terminal::Terminal;

pub const SCONCE: &str = env!("CARGO_BIN_EXE_sconce");
/// Nothing listens on port 1, and it is never handed out to another test's server.
const CLOSED_PORT: &str = "http://127.0.0.1:1";

pub fn fixture(name: &str) -> String {
    format!("{}/tests/fixtures/models/{name}", env!("CARGO_MANIFEST_DIR"))
}

pub struct Home(TempDir);

impl Home {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn command(&self, program: &str, arguments: &[&str]) -> CommandBuilder {
        let mut command = CommandBuilder::new(program);
        command.args(arguments);
        command.cwd(self.0.path());
        command.env_clear();
        command.env("TERM", "xterm-256color");
        command.env("HF_ENDPOINT", CLOSED_PORT);
        for (name, folder) in [("HOME", ""), ("SCONCE_HOME", ""), ("HF_HOME", "hf")] {
            command.env(name, self.path(folder));
        }
        command
    }

    /// The chat with short, repeatable answers, on one thread so that tests can run side by side.
    pub fn sconce(&self, arguments: &[&str]) -> CommandBuilder {
        self.command(SCONCE, &[&["--threads", "1", "--temperature", "0", "--max-tokens", "6"], arguments].concat())
    }

    /// The tiny model, loaded.
    pub fn chat(&self) -> Terminal {
        self.chat_with(&[])
    }

    pub fn chat_with(&self, arguments: &[&str]) -> Terminal {
        let mut terminal = Terminal::start(self.sconce(&[&["-m", &fixture("llama")], arguments].concat()));
        terminal.wait_for("is ready");
        terminal
    }

    /// A chat whose answers go on until they are stopped: the tiny model, with a vast context and no end token.
    pub fn endless_chat(&self) -> Terminal {
        for file in ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"] {
            let mut bytes = std::fs::read(Path::new(&fixture("llama")).join(file)).unwrap();
            if file.ends_with("config.json") {
                let mut config: serde_json::Map<_, _> = serde_json::from_slice(&bytes).unwrap();
                config.insert("max_position_embeddings".into(), 200_000.into());
                config.retain(|key, _| !key.starts_with("eos_token"));
                bytes = serde_json::to_vec(&config).unwrap();
            }
            self.write(&format!("endless/{file}"), bytes);
        }
        let mut terminal =
            Terminal::start(self.command(SCONCE, &["-m", "./endless", "--threads", "1", "--temperature", "0"]));
        terminal.wait_for("is ready");
        terminal
    }
}
