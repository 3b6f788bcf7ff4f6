//! The ways in which a server fails, each with its own sentence.

use std::io::ErrorKind;
use std::time::Duration;

use serde_json::Value;

use super::client::MOST_BYTES;
use crate::config::Server;
use crate::error::Error;
use crate::units;

const QUOTED_CHARS: usize = 400;
/// How llama-server, vLLM, Ollama and OpenAI's API word a prompt that does not fit.
const OVERFULL: [&str; 6] =
    ["context size", "context length", "context_length", "context window", "maximum model length", "max_model_len"];

#[derive(Debug, PartialEq)]
pub enum Fault {
    Refused,
    Unreachable(String),
    Unauthorised,
    Limited(Option<Duration>),
    /// These four have the server's own words.
    Overfull(String),
    NotFound(String),
    Status(u16, String),
    Midway(String),
    Stalled(Duration),
    Dropped,
    Redirected(String),
    Garbled,
    TooLong,
    Other(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// Each server has its own shape for an error.
fn words(error: &Value) -> String {
    let places = [&error["error"]["message"], &error["error"], &error["message"], &error["detail"], error];
    let unshaped = || if error.is_null() { String::new() } else { error.to_string() };
    places.into_iter().find_map(Value::as_str).map_or_else(unshaped, String::from)
}

fn is_overfull(words: &str) -> bool {
    OVERFULL.iter().any(|sign| words.to_lowercase().contains(sign))
}

impl Fault {
    pub fn of_status(status: u16, body: &str, wait: Option<Duration>) -> Self {
        let plain = || if body.trim_start().starts_with('<') { String::new() } else { body.into() };
        let words = serde_json::from_str(body).map_or_else(|_| plain(), |error| words(&error));
        match status {
            401 | 403 => Self::Unauthorised,
            429 => Self::Limited(wait),
            _ if is_overfull(&words) => Self::Overfull(words),
            404 => Self::NotFound(words),
            _ => Self::Status(status, words),
        }
    }

    /// An event of a stream, if it is an error.
    pub fn in_stream(event: &Value) -> Option<Self> {
        let words = (!event["error"].is_null() || event["object"] == "error").then(|| words(event))?;
        Some(if is_overfull(&words) { Self::Overfull(words) } else { Self::Midway(words) })
    }

    pub fn of_transport(error: ureq::Error, patience: Duration) -> Self {
        use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionRefused, ConnectionReset, UnexpectedEof};
        use ureq::{Error, Timeout};
        match error {
            Error::Timeout(Timeout::Resolve | Timeout::Connect) => Self::Unreachable("no answer".into()),
            Error::Timeout(_) => Self::Stalled(patience),
            Error::Io(cause) => match cause.kind() {
                ConnectionRefused => Self::Refused,
                BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof => Self::Dropped,
                _ => Self::Unreachable(cause.to_string()),
            },
            Error::Protocol(_) => Self::Garbled,
            other => Self::Unreachable(other.to_string()),
        }
    }

    /// `hide` takes the key out of a text, which must come before that is cut short.
    pub fn explain(self, server: &Server, has_key: bool, hide: impl Fn(&str) -> String) -> String {
        let Server { name, url, key_variable, .. } = server;
        let quoted = |words: String| match hide(&words).split_whitespace().collect::<Vec<_>>().join(" ") {
            words if words.is_empty() => words,
            words => format!(" It says: {}", words.chars().take(QUOTED_CHARS).collect::<String>()),
        };
        let cause = match self {
            Self::Refused => format!("the connection to {url} was refused. Is the server running?"),
            Self::Unreachable(cause) => format!("{url} cannot be reached: {}.", hide(&cause)),
            Self::Unauthorised => match key_variable {
                Some(variable) if has_key => format!("the server refused the API key in {variable}."),
                Some(variable) => {
                    format!("the server wants an API key. Put it in the environment variable {variable}.")
                }
                None => {
                    format!("the server wants an API key. Name its variable in api_key_env, under [servers.{name}].")
                }
            },
            Self::Limited(wait) => {
                let when = wait.map_or("a moment".into(), |wait| format!("{} s", wait.as_secs().max(1)));
                format!("the server has too many requests (429). Try again in {when}.")
            }
            Self::Overfull(words) => format!(
                "the conversation does not fit the server's context. Leave messages out, start a new chat, or lower max_tokens.{}",
                quoted(words)
            ),
            Self::NotFound(words) => {
                format!("the server has no such model or route (404). Is {url} its OpenAI-style base?{}", quoted(words))
            }
            Self::Status(status @ 502..=504, words) => format!("the server is not ready ({status}).{}", quoted(words)),
            Self::Status(status @ 500.., words) => format!("the server failed ({status}).{}", quoted(words)),
            Self::Status(status, words) => format!("the server refused the request ({status}).{}", quoted(words)),
            Self::Midway(words) => format!("the server failed in the middle of the answer.{}", quoted(words)),
            Self::Stalled(time) => {
                let remedy = if time == server.timeout {
                    " If it is only slow, raise --server-timeout, or its timeout in the config."
                } else {
                    ""
                };
                format!("the server has stalled, and sent nothing for {} s.{remedy}", time.as_secs())
            }
            Self::Dropped => "the connection dropped before the reply was whole.".into(),
            Self::Redirected(origin) => {
                format!(
                    "the server redirects to {}, and nothing was sent there. Give that address if you mean it.",
                    hide(&origin)
                )
            }
            Self::Garbled => format!("the reply is not that of an OpenAI-style API. Is {url} its base?"),
            Self::TooLong => format!("the server sent more than {} at once.", units::bytes(MOST_BYTES as u64)),
            Self::Other(error) => error.to_string(),
        };
        format!("{name}: {cause}")
    }
}
