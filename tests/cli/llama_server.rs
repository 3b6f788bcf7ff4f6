//! A real llama-server on the reference model, against the local engine. `LLAMA_SERVER` is its path, if not on `PATH`.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::home::{Home, assert_has, fixture, wait_until};

const KEY: &str = "sk-lamp-0123456789";
const TEXT: &str = "The keeper lit the lamp at dusk, and the boats came home.";

struct Llama {
    child: Child,
    address: String,
}

impl Llama {
    fn start(args: &[&str]) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut command = Command::new(std::env::var_os("LLAMA_SERVER").unwrap_or("llama-server".into()));
        command.args([
            "--host",
            "127.0.0.1",
            "--port",
            &address.port().to_string(),
            "-t",
            "1",
            "--metrics",
            "--api-key",
            KEY,
        ]);
        let child = command.args(args).current_dir(fixture("")).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let llama = Self { child: child.expect("llama-server is needed"), address: address.to_string() };
        wait_until("llama-server is ready", || llama.get("/health").contains("\"ok\""));
        llama
    }

    fn get(&self, route: &str) -> String {
        let (request, mut reply) =
            (format!("GET {route} HTTP/1.0\r\nAuthorization: Bearer {KEY}\r\n\r\n"), String::new());
        let _ = TcpStream::connect(&self.address).and_then(|mut stream| {
            stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_string(&mut reply))
        });
        reply
    }
}

impl Drop for Llama {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn home() -> Home {
    let mut home = Home::new();
    home.set("SCONCE_API_KEY", KEY);
    home
}

fn endings(args: &[&str], requests: &[Value]) -> Vec<Value> {
    let lines: String = requests.iter().map(|request| format!("{request}\n")).collect();
    home()
        .pipe(&[&["run", "--batch", "-", "--temperature", "0", "--max-tokens", "3"], args].concat(), lines)
        .ok()
        .endings()
}

#[test]
#[ignore = "needs llama-server"]
fn its_loras_are_specialists_with_a_scale_for_each_request() {
    let llama = Llama::start(&["-m", "models/llama.gguf", "--lora", "adapters/llama-qv.gguf,adapters/llama-all.gguf"]);
    let ask = |args: &[&str], all: &str| {
        let stacks = [vec![], vec![all.into()], vec![format!("{all}:0.5")], vec![]];
        let done = endings(
            args,
            &stacks.map(|adapters: Vec<String>| json!({"prompt": TEXT, "raw": true, "adapters": adapters})),
        );
        Vec::from_iter(
            done.iter()
                .map(|done| json!([done["text"], done["stop"], done["prompt_tokens"], done["completion_tokens"]])),
        )
    };
    let (model, all) = (fixture("models/llama.gguf"), fixture("adapters/llama-all.gguf"));
    let local = ask(&["-m", model.to_str().unwrap(), "--quantize", "none"], all.to_str().unwrap());
    assert_eq!(ask(&["--server", &llama.address], "llama-all"), local);
    assert!(local[0] != local[1] && local[1] != local[2] && local[0] != local[2], "{local:?}");
}

#[test]
#[ignore = "needs llama-server"]
fn a_chat_streams_with_its_usage_and_a_bad_key_or_an_overfull_context_is_named() {
    let llama = Llama::start(&["-m", "models/llama.gguf", "-c", "256", "-np", "1"]);
    // The tiny model's first token for this is whole UTF-8. llama-server would hold any other back.
    let question = "Who lit the lamp at dusk, before the boats came home?";
    let requests = [
        json!({"prompt": question, "max_tokens": 1}),
        json!({"prompt": question, "max_tokens": 1}),
        json!({"prompt": TEXT.repeat(30)}),
    ];
    let local = endings(&["-m", fixture("models/llama.gguf").to_str().unwrap(), "--quantize", "none"], &requests[..1]);
    let remote = endings(&["--server", &llama.address], &requests);
    for field in ["text", "stop", "model", "prompt_tokens", "completion_tokens"] {
        assert_eq!(remote[0][field], local[0][field], "{field}: {}", remote[0]);
    }
    assert!(remote[1]["cached_tokens"].as_u64() > Some(20), "{}", remote[1]);
    assert_has(remote[2]["text"].as_str().unwrap(), &["does not fit the server's context", "256"]);
    let (mut home, args) = (Home::new(), ["run", "--server", &llama.address, "Hi"]);
    home.run(&args).fails(1, &["wants an API key", "SCONCE_API_KEY"]);
    home.set("SCONCE_API_KEY", "another");
    home.run(&args).fails(1, &["refused the API key"]);
}

#[test]
#[ignore = "needs llama-server"]
fn a_cancel_frees_its_slot() {
    // llama-server fails on the broken UTF-8 that the tiny model would write with no grammar.
    let endless = ["--context-shift", "--ignore-eos", "--grammar", "root ::= [a-z ]+"];
    let llama = Llama::start(&[&["-m", "models/llama.gguf", "-c", "512"][..], &endless].concat());
    let home = home();
    let mut running = home.spawn(&["run", "--json", "--raw", "--server", &llama.address, TEXT]);
    running.stdin = None;
    running.until("token");
    assert_has(&llama.get("/metrics"), &["llamacpp:requests_processing 1"]);
    running.interrupt();
    assert_eq!(running.until("done")["stop"], "cancelled");
    wait_until("the slot is free", || llama.get("/metrics").contains("llamacpp:requests_processing 0"));
}

#[test]
#[ignore = "needs llama-server"]
fn a_picture_reaches_its_projector() {
    let llama = Llama::start(&["-m", "vision/gemma3.gguf", "--mmproj", "vision/mmproj-gemma3-f16.gguf"]);
    let requests = [json!([]), json!([fixture("vision/formats/turned.webp")])]
        .map(|images| json!({"prompt": "What is it?", "images": images, "max_tokens": 1}));
    let done = endings(&["--server", &llama.address], &requests);
    assert!(
        done[0]["event"] == "done" && done[1]["prompt_tokens"].as_u64() > done[0]["prompt_tokens"].as_u64(),
        "{done:?}"
    );
}
