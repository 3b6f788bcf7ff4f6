//! One request to a server. Sockets block on a side thread, and are closed as soon as the reply is dropped.

use std::io::{ErrorKind, Read};
use std::net::IpAddr;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use serde_json::Value;
use ureq::http::{Request, Response};

use super::faults::Fault;
use crate::aside::{self, Aside};
use crate::config::{Server, variable};
use crate::engine::protocol::Served;
use crate::error::{Error, Result, bail};
use crate::http::{self, link};

/// For a connection, and for a list.
const QUICK: Duration = Duration::from_secs(8);
const MOST_REDIRECTS: usize = 5;
pub const MOST_BYTES: usize = 16 << 20;

/// Says whether to give up.
pub type Stop<'a> = &'a (dyn Fn() -> bool + Sync);

#[derive(Clone)]
pub struct Client {
    pub server: Server,
    key: Option<String>,
    /// For any reply but an answer.
    patience: Duration,
}

/// Closes its connection when it is dropped, which is what stops a server's work.
struct Connection(ureq::Agent);

impl Drop for Connection {
    fn drop(&mut self) {
        self.0.clone().shutdown();
    }
}

pub struct Reply<'a> {
    pub is_json: bool,
    chunks: Receiver<Result<Vec<u8>, Fault>>,
    stop: Stop<'a>,
    _connection: Connection,
}

impl Client {
    pub fn of(servers: &[Server], Served { server: name, .. }: Served) -> Result<Self> {
        let Some(server) = servers.iter().find(|server| server.name.eq_ignore_ascii_case(name)) else {
            let known: Vec<_> = servers.iter().map(|server| format!("@{}", server.name)).collect();
            let known = if known.is_empty() { String::new() } else { format!(" The config has {}.", known.join(", ")) };
            bail!(
                "No server is called {name}.{known} Give --server URL, or name one under [servers.NAME] in the config."
            );
        };
        if server.url.is_empty() {
            bail!("[servers.{name}] in the config has no url.");
        }
        let key = server.key_variable.as_deref().and_then(variable).map(|key| key.to_string_lossy().trim().to_owned());
        if key.as_ref().is_some_and(|key| !key.bytes().all(|byte| matches!(byte, b' '..=b'~'))) {
            bail!(
                "{name}: the key in {} has characters that no key has.",
                server.key_variable.as_deref().unwrap_or_default()
            );
        }
        Ok(Self { server: server.clone(), key: key.filter(|key| !key.is_empty()), patience: QUICK.min(server.timeout) })
    }

    /// For what a server says of a fault, which may quote the request. A key this short is a word like any other.
    fn hide_key(&self, text: &str) -> String {
        self.key.as_ref().filter(|key| key.len() >= 6).map_or_else(|| text.into(), |key| text.replace(key, "[key]"))
    }

    /// For answers and lists. These keep a key that is only a word, such as `ollama` or `lm-studio`.
    pub fn without_key(&self, text: &str) -> String {
        let is_a_word =
            |key: &str| key.len() < 16 && key.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-');
        if self.key.as_deref().is_some_and(is_a_word) { text.into() } else { self.hide_key(text) }
    }

    pub fn error(&self, fault: Fault) -> Error {
        match fault {
            Fault::Other(Error::Cancelled) => Error::Cancelled,
            fault => Error::new(fault.explain(&self.server, self.key.is_some(), |text| self.hide_key(text))),
        }
    }

    /// A `route` that starts with a slash is the server's own, beside the OpenAI-style base.
    fn url(&self, route: &str) -> String {
        let base = &self.server.url;
        if route.starts_with('/') {
            format!("{}{route}", base.strip_suffix("/v1").unwrap_or(base))
        } else {
            format!("{base}/{route}")
        }
    }

    /// For what an answer depends on: a busy server may take as long over it as over the answer.
    pub fn patient(&self) -> Self {
        Self { patience: self.server.timeout, ..self.clone() }
    }

    pub fn text(&self, route: &str, body: Option<&Value>, stop: Stop) -> Result<String, Fault> {
        let (started, patience) = (std::time::Instant::now(), self.patience);
        let is_late = || started.elapsed() > patience.saturating_mul(2);
        let stop_or_late = || stop() || is_late();
        match self.send(route, body, patience, &stop_or_late).and_then(Reply::text) {
            Err(Fault::Other(Error::Cancelled)) if is_late() => Err(Fault::Stalled(patience)),
            text => text.map(|text| self.without_key(&text)),
        }
    }

    pub fn json(&self, route: &str, body: Option<&Value>, stop: Stop) -> Result<Value, Fault> {
        serde_json::from_str(&self.text(route, body, stop)?).map_err(|_| Fault::Garbled)
    }

    /// A POST if there is a `body`. Only redirects within the server are followed.
    pub fn send<'a>(
        &self,
        route: &str,
        body: Option<&Value>,
        patience: Duration,
        stop: Stop<'a>,
    ) -> Result<Reply<'a>, Fault> {
        let mut url = self.url(route);
        for _ in 0..=MOST_REDIRECTS {
            let connection = Connection(self.agent(patience));
            let (head, content) = self.exchange(&connection, &url, body, patience, stop)?.into_parts();
            let header = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
            if let Some(location) = header("location").filter(|_| head.status.is_redirection()) {
                url = link::resolve(&url, location);
                if !link::is_same_origin(&url, &self.server.url) {
                    return Err(Fault::Redirected(link::origin(&url).into()));
                }
                continue;
            }
            let (sender, chunks) = mpsc::sync_channel(64);
            aside::spawn("sconce-server", move || pump(content.into_reader(), patience, &sender))?;
            let is_json = header("content-type").is_some_and(|kind| kind.to_lowercase().contains("json"));
            let reply = Reply { is_json, chunks, stop, _connection: connection };
            if head.status.is_success() {
                return Ok(reply);
            }
            let wait = header("retry-after").and_then(http::wait_of);
            let text = reply.text().or_else(|fault| if stop() { Err(fault) } else { Ok(String::new()) })?;
            return Err(Fault::of_status(head.status.as_u16(), &text, wait));
        }
        Err(Error::new("it redirects without end.").into())
    }

    fn agent(&self, patience: Duration) -> ureq::Agent {
        let uri = self.server.url.parse::<ureq::http::Uri>().unwrap_or_default();
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_here =
            host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified());
        let config = http::config(patience).timeout_resolve(Some(QUICK)).timeout_connect(Some(QUICK));
        if is_here { config.proxy(None) } else { config }.build().new_agent()
    }

    fn exchange(
        &self,
        Connection(agent): &Connection,
        url: &str,
        body: Option<&Value>,
        patience: Duration,
        stop: Stop,
    ) -> Result<Response<ureq::Body>, Fault> {
        let (mut request, agent, body) = (Request::builder().uri(url), agent.clone(), body.map(Value::to_string));
        if let Some(key) = &self.key {
            request = request.header("Authorization", format!("Bearer {key}"));
        }
        let send = move || match body {
            Some(body) => agent.run(request.method("POST").header("Content-Type", "application/json").body(body)?),
            None => agent.run(request.body(())?),
        };
        Aside::start(|| Ok(send()))?.wait(stop)?.map_err(|error| Fault::of_transport(error, patience))
    }
}

impl Reply<'_> {
    /// `None` at the end of the body.
    pub fn next_chunk(&self) -> Result<Option<Vec<u8>>, Fault> {
        aside::receive(&self.chunks, self.stop)?.transpose()
    }

    pub fn text(self) -> Result<String, Fault> {
        let mut body = Vec::new();
        while let Some(chunk) = self.next_chunk()? {
            body.extend(chunk);
            if body.len() > MOST_BYTES {
                return Err(Fault::TooLong);
            }
        }
        Ok(String::from_utf8_lossy(&body).into())
    }
}

fn pump(mut body: impl Read, patience: Duration, sender: &SyncSender<Result<Vec<u8>, Fault>>) {
    let mut buffer = vec![0; 16 << 10];
    loop {
        match body.read(&mut buffer) {
            Ok(0) => return,
            Ok(len) if sender.send(Ok(buffer[..len].to_vec())).is_err() => return,
            Ok(_) => {}
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
            Err(cause) => {
                let has_stalled = matches!(ureq::Error::from(cause), ureq::Error::Timeout(_));
                return drop(sender.send(Err(if has_stalled { Fault::Stalled(patience) } else { Fault::Dropped })));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_is_only_a_word_stays_in_an_answer_and_any_other_is_hidden() {
        let hidden = ["ollama", "token-abc123", "abcdefghijklmnop"].map(|key| {
            let server = Server { name: "lab".into(), url: String::new(), key_variable: None, timeout: QUICK };
            let client = Client { server, key: Some(key.into()), patience: QUICK };
            client.without_key(&format!("Run {key}."))
        });
        assert_eq!(hidden, ["Run ollama.", "Run [key].", "Run [key]."]);
    }
}
