//! The addresses that a server sends us on to, and those that we make for its files.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// The scheme, host and port of `url`, as they are spelt.
pub fn origin(url: &str) -> &str {
    let start = url.find("://").map_or(0, |at| at + 3);
    &url[..url[start..].find(['/', '?', '#']).map_or(url.len(), |at| start + at)]
}

pub fn is_same_origin(left: &str, right: &str) -> bool {
    origin(left).eq_ignore_ascii_case(origin(right))
}

/// Where `reference` leads from the page at `base`.
pub fn resolve(base: &str, reference: &str) -> String {
    let page = base.split('?').next().unwrap_or(base);
    let has_scheme =
        reference.split_once("://").is_some_and(|(scheme, _)| scheme.bytes().all(|c| c.is_ascii_alphabetic()));
    match reference.as_bytes() {
        _ if has_scheme => reference.to_owned(),
        [b'/', b'/', ..] => format!("{}:{reference}", base.split(':').next().unwrap_or_default()),
        [b'/', ..] => format!("{}{reference}", origin(base)),
        [b'?', ..] => format!("{page}{reference}"),
        _ => {
            let folder = page[origin(page).len()..].rsplit_once('/').map_or("", |(folder, _)| folder);
            format!("{}{folder}/{reference}", origin(page))
        }
    }
}

/// The page after `page`, by its `Link` header. It is always on the same server: a mirror passes on the links of the
/// hub itself, and then only their query counts.
pub fn next_page(page: &str, header: &str) -> Option<String> {
    let mut links = header.split('<').filter_map(|link| link.split_once('>'));
    let (target, _) =
        links.find(|(_, about)| about.replace(['"', ' '], "").split([';', ',']).any(|it| it == "rel=next"))?;
    let next = resolve(page, target);
    let query = || format!("?{}", target.split_once('?').map_or("", |(_, query)| query));
    Some(if is_same_origin(page, &next) { next } else { resolve(page, &query()) })
}

/// A file's path as a part of a URL.
pub fn escape(path: &str) -> String {
    const CODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'/');
    utf8_percent_encode(path, CODED).to_string()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    const PAGE: &str = "https://hub.test/api/tree?a=1";

    #[test]
    fn a_reference_is_resolved_as_a_browser_would() {
        let resolved = ["http://cdn.test/x", "//cdn.test/x", "/x?u=http://y", "?b", "x"].map(|to| resolve(PAGE, to));
        let here = ["x?u=http://y", "api/tree?b", "api/x"].map(|rest| format!("https://hub.test/{rest}"));
        assert_eq!(resolved[..2], ["http://cdn.test/x", "https://cdn.test/x"]);
        assert_eq!(resolved[2..], here);
    }

    #[test]
    fn another_scheme_port_or_host_is_another_origin() {
        assert!(is_same_origin(PAGE, "HTTPS://hub.test?x"));
        for url in ["http://hub.test/", "https://hub.test:1/", "https://hub.test.b/", "https://hub.test@b.test/"] {
            assert!(!is_same_origin(PAGE, url), "{url}");
        }
    }

    #[test]
    fn only_the_link_marked_next_is_followed() {
        assert_eq!(next_page(PAGE, r#"</p>; rel="prev", </n>; rel="next""#).as_deref(), Some("https://hub.test/n"));
        assert_eq!(next_page(PAGE, r#"</p>; rel="prev""#), None);
    }

    proptest! {
        #![proptest_config(seeded(2000))]
        #[test]
        fn no_link_leads_to_another_server(target in "(https?:|hub.test|b.test|[/:@?#.é\\\\]|//){0,7}") {
            let next = next_page(PAGE, &format!("<{target}>; rel=next")).unwrap();
            prop_assert_eq!(origin(&next), "https://hub.test");
        }
    }
}
