//! A loopback stand-in for vLLM, whose replies have the shapes that its documentation gives.
#![allow(dead_code, reason = "each test crate uses a part of it")]

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use serde_json::{Value, json};

pub const MODEL: &str = "acme/Beacon-70B";
const METRICS: &str = "vllm:num_requests_running{engine=\"0\"} 3.0\nvllm:num_requests_waiting{engine=\"0\"} 7.0\n\
                       vllm:kv_cache_usage_perc{engine=\"0\"} 0.42\n";

/// What one request for an answer gets.
pub enum Reply {
    /// With headers, each ending in CRLF, and a body.
    Status(u16, String, String),
    /// A stream, in which each piece is a chunk and a write of its own.
    Whole(Vec<Vec<u8>>),
    /// The connection closes after these, with no last chunk.
    Dropped(String),
    /// Silence follows these, until the other side hangs up.
    Stalled(String),
    /// Not even a head is sent.
    Mute,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    pub authorization: Option<String>,
    pub body: Value,
}

#[derive(Default)]
pub struct State {
    /// Once they are used up, the answer is "Hello there".
    pub replies: VecDeque<Reply>,
    pub requests: Vec<Request>,
    /// How many silences the other side has ended.
    pub hang_ups: usize,
}

pub struct Server {
    /// Its host and port.
    pub name: String,
    pub url: String,
    state: Arc<Mutex<State>>,
}

pub fn event(data: Value) -> String {
    format!("data: {data}\n\n")
}

pub fn delta(field: &str, text: &str) -> String {
    event(
        json!({"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {field: text}, "finish_reason": null}]}),
    )
}

pub fn ending(reason: &str, stop: Option<&str>) -> String {
    let usage = json!({"prompt_tokens": 31, "completion_tokens": 3, "prompt_tokens_details": {"cached_tokens": 16}});
    event(json!({"choices": [{"index": 0, "delta": {"content": ""}, "finish_reason": reason, "stop_reason": stop}]}))
        + &event(json!({"choices": [], "usage": usage}))
        + "data: [DONE]\n\n"
}

impl Server {
    pub fn start(replies: impl IntoIterator<Item = Reply>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new(State { replies: replies.into_iter().collect(), ..State::default() }));
        let (name, shared) = (listener.local_addr().unwrap().to_string(), state.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = shared.clone();
                thread::spawn(move || serve(stream, &state));
            }
        });
        Self { url: format!("http://{name}/v1"), name, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The bodies of the requests for answers.
    pub fn asked(&self) -> Vec<Value> {
        self.state().requests.iter().map(|request| request.body.clone()).filter(|body| !body.is_null()).collect()
    }
}

fn read(stream: &TcpStream) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| {
        head.iter().find_map(|line| Some(line.split_once(": ").filter(|own| own.0.eq_ignore_ascii_case(name))?.1))
    };
    let mut body = vec![0; header("content-length").map_or(0, |len| len.parse().unwrap())];
    reader.read_exact(&mut body)?;
    let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default().into();
    Ok(Request {
        path,
        authorization: header("authorization").map(String::from),
        body: serde_json::from_slice(&body).unwrap_or_default(),
    })
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let request = read(&stream)?;
    state.lock().unwrap().requests.push(request.clone());
    let card = |id: &str, parent: Option<&str>| json!({"id": id, "owned_by": "vllm", "parent": parent, "max_model_len": parent.is_none().then_some(4096)});
    let plain = |status, body: String| Reply::Status(status, String::new(), body);
    let usual = || {
        Reply::Whole(vec![
            [delta("role", "assistant"), delta("content", "Hello"), delta("content", " there"), ending("stop", None)]
                .concat()
                .into(),
        ])
    };
    let reply = match request.path.as_str() {
        "/v1/models" => plain(
            200,
            json!({"data": [card(MODEL, None), card("tides", Some(MODEL)), card("knots", Some(MODEL))]}).to_string(),
        ),
        "/metrics" => plain(200, METRICS.into()),
        path if path.ends_with("completions") => state.lock().unwrap().replies.pop_front().unwrap_or_else(usual),
        _ => plain(404, json!({"detail": "Not Found"}).to_string()),
    };
    let mut send = |pieces: &[&[u8]]| {
        stream
            .write_all(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")?;
        pieces.iter().try_for_each(|piece| {
            stream.write_all(&[format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat())
        })
    };
    match reply {
        Reply::Status(status, headers, body) => {
            return write!(stream, "HTTP/1.1 {status} X\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len());
        }
        Reply::Whole(pieces) => return send(&Vec::from_iter(pieces.iter().map(Vec::as_slice).chain([&b""[..]]))),
        Reply::Dropped(text) => return send(&[text.as_bytes()]),
        Reply::Stalled(text) => send(&[text.as_bytes()])?,
        Reply::Mute => {}
    }
    let _ = stream.read(&mut [0]);
    state.lock().unwrap().hang_ups += 1;
    Ok(())
}
