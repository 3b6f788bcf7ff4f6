//! The servers that the user has named. A key is never held here, only the name of its variable.

use std::time::Duration;

use super::MAX_COUNT;
use super::document::{Entry, Problem};
use crate::http::link;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    pub name: String,
    /// The OpenAI-style base, with no slash at its end. Empty if the config has not given one.
    pub url: String,
    pub key_variable: Option<String>,
    /// The longest that it may be silent while it answers.
    pub timeout: Duration,
}

impl Server {
    pub const NAMES: [&str; 3] = ["url", "api_key_env", "timeout"];
    /// Holds the key of a server that is given by its address.
    pub const KEY_VARIABLE: &str = "SCONCE_API_KEY";

    pub fn named(name: &str) -> Self {
        Self { name: name.into(), url: String::new(), key_variable: None, timeout: Duration::from_secs(120) }
    }

    /// It is named after its host and port.
    pub fn at(url: String) -> Self {
        let name = link::origin(&url).rsplit('/').next().unwrap_or_default().to_owned();
        Self { url, key_variable: Some(Self::KEY_VARIABLE.into()), ..Self::named(&name) }
    }

    /// The base that an address means. An error does not repeat the address, which may hold a secret.
    pub fn base(typed: &str) -> Result<String, &'static str> {
        let (scheme, rest) = typed.trim().split_once("://").unwrap_or(("http", typed.trim()));
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        let path = path.trim_end_matches('/');
        let path = path.strip_suffix("chat/completions").unwrap_or(path).trim_end_matches('/');
        let url = format!(
            "{}://{}/{}",
            scheme.to_lowercase(),
            host.to_lowercase(),
            if path.is_empty() { "v1" } else { path }
        );
        if host.contains('@') || rest.contains(['?', '#']) {
            Err("the address can have no password and no query. A key is taken from an environment variable.")
        } else if !(url.starts_with("http://") || url.starts_with("https://"))
            || host.is_empty()
            || url.parse::<ureq::http::Uri>().is_err()
        {
            Err("the address must be like http://127.0.0.1:8080/v1.")
        } else {
            Ok(url)
        }
    }

    pub fn checked_variable(typed: &str) -> Result<String, &'static str> {
        let is_a_name =
            !typed.is_empty() && typed.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
        match is_a_name || (!typed.contains(['=', '\0']) && super::variable(typed).is_some()) {
            true => Ok(typed.into()),
            false => Err("it takes the name of an environment variable, such as LAB_KEY, and not the key itself."),
        }
    }

    /// Whether the entry is a known setting.
    pub(super) fn set(&mut self, entry: &Entry) -> Result<bool, Problem> {
        let problem = |cause: &str| entry.problem(format!("{}: {cause}", entry.key));
        match entry.name.as_str() {
            _ if self.name.contains(|c: char| "/+,@".contains(c) || c.is_whitespace()) => {
                return Err(problem("a server's name can have no space, and none of / + , @"));
            }
            "url" => self.url = Self::base(&entry.text()?).map_err(problem)?,
            "api_key_env" => {
                let name = entry.text().unwrap_or_default();
                self.key_variable = Some(Self::checked_variable(name.trim().trim_start_matches('$')).map_err(problem)?);
            }
            "api_key" | "key" | "token" => {
                return Err(problem("a key is not kept in the config. Name its environment variable in api_key_env."));
            }
            "timeout" => self.timeout = Duration::from_secs(entry.within(1..=MAX_COUNT, Entry::count)? as u64),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_address_means_its_base() {
        for typed in ["lab:80", "HTTP://Lab:80/", " http://lab:80/v1/ ", "http://lab:80/v1/chat/completions"] {
            assert_eq!(Server::base(typed).as_deref(), Ok("http://lab:80/v1"), "{typed}");
        }
        assert_eq!(Server::at(Server::base("https://lab/llm/v2").unwrap()).url, "https://lab/llm/v2");
        for typed in ["", "ftp://lab", "http://ada:secret@lab", "http://lab/v1?key=secret", "http://a b"] {
            assert!(Server::base(typed).is_err_and(|cause| !cause.contains("secret")), "{typed}");
        }
    }
}
