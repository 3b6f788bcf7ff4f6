//! Adds the command line's server to those of the config.

use std::time::Duration;

use super::failure::{Failure, Outcome};
use super::options::Serving;
use crate::config::Server;
use crate::engine::protocol::Served;

/// Returns the name of the one that `--server` means. No error repeats what was typed, which may hold a key.
pub fn add(given: &Serving, servers: &mut Vec<Server>) -> Outcome<Option<String>> {
    let chosen = given.server.as_deref().map(|typed| place(typed.trim(), servers)).transpose()?;
    if let Some(name) = &given.api_key_env {
        let at = chosen.ok_or_else(|| Failure::usage("--api-key-env is for the server that --server gives."))?;
        let name = Server::checked_variable(name).map_err(|cause| Failure::usage(format!("--api-key-env: {cause}")))?;
        servers[at].key_variable = Some(name);
    }
    if let Some(seconds) = given.server_timeout {
        servers.iter_mut().for_each(|server| server.timeout = Duration::from_secs(seconds as u64));
    }
    Ok(chosen.map(|at| servers[at].name.clone()))
}

fn place(typed: &str, servers: &mut Vec<Server>) -> Outcome<usize> {
    if let Some(at) = servers.iter().position(|server| server.name.eq_ignore_ascii_case(typed.trim_start_matches('@')))
    {
        return Ok(at);
    }
    if !typed.contains([':', '.']) && typed != "localhost" {
        let known: String = servers.iter().map(|server| format!(" {}", server.name)).collect();
        let known = if known.is_empty() { ", which has none.".into() } else { format!(":{known}.") };
        return Err(Failure::usage(format!(
            "--server takes an address such as http://127.0.0.1:8080/v1, or a name from the config{known}"
        )));
    }
    let url = Server::base(typed).map_err(|cause| Failure::usage(format!("--server: {cause}")))?;
    Ok(servers.iter().position(|server| server.url == url).unwrap_or_else(|| {
        servers.insert(0, Server::at(url));
        0
    }))
}

/// With a `server`, a model's name means one of its own, even if a file here has that name too.
pub fn model(server: Option<&str>, typed: Option<&str>) -> Option<String> {
    match server.filter(|_| typed.and_then(Served::of).is_none()) {
        Some(server) => Some(Served { server, name: typed.unwrap_or_default() }.to_string()),
        None => typed.map(String::from),
    }
}
