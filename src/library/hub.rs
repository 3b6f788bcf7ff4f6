//! The Hugging Face hub's HTTP interface, for one repository.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use ureq::config::RedirectAuthHeaders;
use ureq::tls::{RootCerts, TlsConfig};

use super::transfer::{self, Fault, Transfer};
use crate::config::{hugging_face_home, variable};
use crate::error::Error;
use crate::text_file;

const MAX_LISTING_BYTES: usize = 16 << 20;
const STALL_SECONDS: u32 = 15;
/// The waits before each further try.
pub const RETRY_DELAYS: [Duration; 3] =
    [Duration::from_millis(200), Duration::from_millis(600), Duration::from_secs(2)];

/// An entry of a repository's top folder. Its names come from the server and are not yet checked.
#[derive(Deserialize)]
pub struct Entry {
    #[serde(rename = "type")]
    pub kind: String,
    pub path: String,
    #[serde(default)]
    oid: String,
    #[serde(default)]
    size: u64,
    lfs: Option<Lfs>,
}

#[derive(Deserialize)]
struct Lfs {
    oid: String,
    size: u64,
}

impl Entry {
    /// What the cache names the file by.
    pub fn hash(&self) -> &str {
        self.sha256().unwrap_or(&self.oid)
    }

    /// Published only for large files.
    pub fn sha256(&self) -> Option<&str> {
        self.lfs.as_ref().map(|lfs| lfs.oid.as_str())
    }

    pub fn bytes(&self) -> u64 {
        self.lfs.as_ref().map_or(self.size, |lfs| lfs.size)
    }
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
        let patience = Some(Duration::from_secs(seconds.unwrap_or(STALL_SECONDS).into()));
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
        let crypto = Arc::new(rustls::crypto::ring::default_provider());
        let tls =
            TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).unversioned_rustls_crypto_provider(crypto);
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("sconce/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .timeout_resolve(patience)
            .timeout_connect(patience)
            .timeout_per_read(patience)
            .timeout_per_write(patience);
        let endpoint = setting("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let endpoint = endpoint.trim_end_matches('/').to_owned();
        Self { repo, endpoint, cancel, agent: config.build().new_agent(), token: token() }
    }

    /// The commit that `main` points to.
    pub fn latest_commit(&self) -> Result<String, Fault> {
        #[derive(Deserialize)]
        struct Info {
            sha: String,
        }
        Ok(self.json::<Info>(&format!("api/models/{}", self.repo))?.sha)
    }

    pub fn entries(&self, commit: &str) -> Result<Vec<Entry>, Fault> {
        self.json(&format!("api/models/{}/tree/{commit}", self.repo))
    }

    /// Asks for a file from `offset` on, and returns the offset that the server really starts at.
    pub fn file(&self, commit: &str, name: &str, offset: u64) -> Result<(u64, Transfer<'a>), Fault> {
        let transfer = self.get(&format!("{}/resolve/{commit}/{name}", self.repo), offset)?;
        if transfer.head.status != 206 {
            return Ok((0, transfer));
        }
        let range = transfer.header("content-range").and_then(|range| range.strip_prefix("bytes ")?.split_once('-'));
        match range.and_then(|(start, _)| start.parse().ok()) {
            Some(start) if start == offset || start == 0 => Ok((start, transfer)),
            _ => Err(Fault::Dropped("the server sent the wrong part of the file".into())),
        }
    }

    fn json<T: DeserializeOwned>(&self, route: &str) -> Result<T, Fault> {
        let mut delays = RETRY_DELAYS.into_iter();
        let body = loop {
            match (self.body(route), delays.next()) {
                (Err(Fault::Dropped(_)), Some(delay)) => transfer::pause(delay, self.cancel)?,
                (outcome, _) => break outcome?,
            }
        };
        serde_json::from_slice(&body)
            .map_err(|_| Fault::Unreachable("the answer was not the hub's; a login page may be in the way".into()))
    }

    fn body(&self, route: &str) -> Result<Vec<u8>, Fault> {
        let transfer = self.get(route, 0)?;
        let mut body = Vec::new();
        while body.len() <= MAX_LISTING_BYTES
            && let Some(chunk) = transfer.next_chunk()?
        {
            body.extend(chunk);
        }
        Ok(body)
    }

    fn get(&self, route: &str, offset: u64) -> Result<Transfer<'a>, Fault> {
        let mut request = self.agent.get(format!("{}/{route}", self.endpoint));
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        if offset > 0 {
            request = request.header("Range", format!("bytes={offset}-"));
        }
        let transfer = Transfer::start(request, self.cancel)?;
        let status = transfer.head.status;
        let cause = match status.as_u16() {
            200 | 206 => return Ok(transfer),
            408 | 429 | 500.. => return Err(Fault::Dropped(format!("the server answered {status}"))),
            401 | 403 if transfer.header("x-error-code") == Some("GatedRepo") => format!(
                "this repository is gated. Accept its terms at {}/{}, and set HF_TOKEN to your access token.",
                self.endpoint, self.repo
            ),
            // The hub gives one answer for missing and private repositories.
            401 | 403 | 404 => format!(
                "not found at {} ({status}). Check the name; a private or gated repository needs a valid HF_TOKEN.",
                self.endpoint
            ),
            _ => format!("{} answered {status}.", self.endpoint),
        };
        Err(Error::new(format!("{}: {cause}", self.repo)).into())
    }
}

pub fn is_offline() -> bool {
    setting("HF_HUB_OFFLINE").is_some_and(|text| ["1", "on", "yes", "true"].contains(&text.to_lowercase().as_str()))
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
