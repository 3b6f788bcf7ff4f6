//! The Hugging Face hub's HTTP interface, for one repository.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::transfer::{Fault, Transfer};
use crate::config::{hugging_face_home, variable};
use crate::error::Error;
use crate::http::{self, link};
use crate::text_file;

const MAX_LISTING_BYTES: usize = 16 << 20;
const MAX_REDIRECTS: usize = 10;
const STALL_SECONDS: u32 = 15;
/// The waits before each further try.
pub const RETRY_DELAYS: [Duration; 3] =
    [Duration::from_millis(200), Duration::from_millis(600), Duration::from_secs(2)];

/// An answer of the hub's API.
pub struct Page {
    pub body: Vec<u8>,
    pub next: Option<String>,
}

pub struct Hub<'a> {
    pub repo: &'a str,
    pub endpoint: String,
    pub cancel: &'a AtomicBool,
    agent: ureq::Agent,
    token: Option<String>,
}

impl<'a> Hub<'a> {
    pub fn new(repo: &'a str, cancel: &'a AtomicBool) -> Self {
        let seconds = setting("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|text| text.parse().ok()).filter(|&n: &u32| n > 0);
        let config = http::config(Duration::from_secs(seconds.unwrap_or(STALL_SECONDS).into()));
        let endpoint = setting("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let endpoint = endpoint.trim_end_matches('/').to_owned();
        Self { repo, endpoint, cancel, agent: config.build().new_agent(), token: token() }
    }

    pub fn page(&self, url: &str) -> Result<Page, Fault> {
        self.retrying(|| {
            let transfer = self.get(url, None)?;
            let mut links = transfer.head.headers.get_all("link").iter().filter_map(|link| link.to_str().ok());
            let next = links.find_map(|header| link::next_page(url, header));
            Ok(Page { body: transfer.up_to(MAX_LISTING_BYTES)?, next })
        })
    }

    /// No more than the first `bytes` of a file.
    pub fn start_of(&self, commit: &str, path: &str, bytes: usize) -> Result<Vec<u8>, Fault> {
        let range = format!("bytes=0-{}", bytes - 1);
        self.retrying(|| self.get(&self.file_url(commit, path), Some(&range))?.up_to(bytes))
    }

    /// Asks for a file from `offset` on, and returns the offset that the server really starts at.
    pub fn file(&self, commit: &str, path: &str, offset: u64) -> Result<(u64, Transfer<'a>), Fault> {
        let range = (offset > 0).then(|| format!("bytes={offset}-"));
        let transfer = self.get(&self.file_url(commit, path), range.as_deref())?;
        if transfer.head.status != 206 {
            return Ok((0, transfer));
        }
        let range = transfer.header("content-range").and_then(|range| range.strip_prefix("bytes ")?.split_once('-'));
        match range.and_then(|(start, _)| start.parse().ok()) {
            Some(start) if start == offset || start == 0 => Ok((start, transfer)),
            _ => Err(Fault::Dropped("the server sent the wrong part of the file".into())),
        }
    }

    fn file_url(&self, commit: &str, path: &str) -> String {
        format!("{}/{}/resolve/{commit}/{}", self.endpoint, self.repo, link::escape(path))
    }

    fn retrying<T>(&self, attempt: impl Fn() -> Result<T, Fault>) -> Result<T, Fault> {
        for delay in RETRY_DELAYS {
            match attempt() {
                Err(fault @ (Fault::Dropped(_) | Fault::Limited(_))) => fault.wait_out(delay, self.cancel)?,
                outcome => return outcome,
            }
        }
        attempt()
    }

    /// Redirects are followed here, so that the token goes to the endpoint's own scheme, host and port alone.
    fn follow(&self, url: &str, range: Option<&str>) -> Result<Transfer<'a>, Fault> {
        let mut url = url.to_owned();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = self.agent.get(&url);
            if let Some(token) = self.token.as_ref().filter(|_| link::is_same_origin(&url, &self.endpoint)) {
                request = request.header("Authorization", format!("Bearer {token}"));
            }
            if let Some(range) = range {
                request = request.header("Range", range);
            }
            let transfer = Transfer::start(request, self.cancel)?;
            match transfer.header("location").filter(|_| transfer.head.status.is_redirection()) {
                Some(location) => url = link::resolve(&url, location),
                None => return Ok(transfer),
            }
        }
        Err(Error::new(format!("{}: {} redirects without end.", self.repo, self.endpoint)).into())
    }

    fn get(&self, url: &str, range: Option<&str>) -> Result<Transfer<'a>, Fault> {
        let transfer = self.follow(url, range)?;
        let status = transfer.head.status;
        let is_gated = transfer.header("x-error-code") == Some("GatedRepo");
        let cause = match status.as_u16() {
            200 | 206 => return Ok(transfer),
            429 => return Err(Fault::Limited(asked_wait(&transfer))),
            408 | 500.. => return Err(Fault::Dropped(format!("the server answered {status}"))),
            401 | 403 if is_gated && token().is_some() => format!(
                "this repository is gated, and your HF_TOKEN may not read it. Accept its terms at {}/{} with the \
                 token's account.",
                self.endpoint, self.repo
            ),
            401 | 403 if is_gated => format!(
                "this repository is gated. Accept its terms at {}/{}, and set HF_TOKEN to your access token.",
                self.endpoint, self.repo
            ),
            403 => format!(
                "access is refused at {} ({status}). If the repository is gated or private, HF_TOKEN must be a token \
                 that may read it.",
                self.endpoint
            ),
            // The hub gives one answer for missing and private repositories.
            401 | 404 => format!(
                "not found at {} ({status}). Check the name; a private or gated repository needs a valid HF_TOKEN.",
                self.endpoint
            ),
            _ => format!("{} answered {status}.", self.endpoint),
        };
        Err(Error::new(format!("{}: {cause}", self.repo)).into())
    }
}

pub fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Fault> {
    serde_json::from_slice(body)
        .map_err(|_| Fault::Unreachable("the answer was not the hub's; a login page may be in the way".into()))
}

/// From `Retry-After`, in seconds or as a date, or from the hub's own `RateLimit`.
fn asked_wait(transfer: &Transfer) -> Option<Duration> {
    let own = || transfer.header("ratelimit")?.split(';').find_map(|field| field.trim().strip_prefix("t="));
    http::wait_of(transfer.header("retry-after").or_else(own)?)
}

/// The variable that forbids requests, if one does.
pub fn offline_switch() -> Option<&'static str> {
    let is_on = |text: String| ["1", "on", "yes", "true"].contains(&text.to_lowercase().as_str());
    ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"].into_iter().find(|name| setting(name).is_some_and(is_on))
}

pub fn is_offline() -> bool {
    offline_switch().is_some()
}

fn token() -> Option<String> {
    let from_file = || {
        let path = variable("HF_TOKEN_PATH").map(PathBuf::from).or_else(|| Some(hugging_face_home()?.join("token")))?;
        Some(text_file::read(&path, 4096).ok()?.trim().to_owned())
    };
    setting("HF_TOKEN").or_else(from_file).filter(|token| !token.is_empty())
}

fn setting(name: &str) -> Option<String> {
    Some(variable(name)?.to_str()?.trim().to_owned())
}
