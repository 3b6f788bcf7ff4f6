//! What downloads and servers have in common.

pub mod link;

use std::sync::Arc;
use std::time::Duration;

use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

/// It follows no redirect, since the caller must decide who gets its secrets. `patience` is for each single step.
pub fn config(patience: Duration) -> ConfigBuilder<AgentScope> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).unversioned_rustls_crypto_provider(crypto);
    ureq::Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("sconce/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_resolve(Some(patience))
        .timeout_connect(Some(patience))
        .timeout_per_read(Some(patience))
        .timeout_per_write(Some(patience))
}

/// A `Retry-After`, in seconds or as a date.
pub fn wait_of(text: &str) -> Option<Duration> {
    let until = || Some(jiff::fmt::rfc2822::parse(text).ok()?.timestamp().duration_since(jiff::Timestamp::now()));
    text.trim().parse().ok().map(Duration::from_secs).or_else(|| until()?.try_into().ok())
}
