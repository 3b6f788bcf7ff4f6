//! Holds the direction of imports.

use std::path::{Path, PathBuf};

/// A module may use those on the lines above its own.
const LAYERS: [&str; 12] = [
    "error units printable home stamp os highlight http",
    "aside text_file new_file",
    "engine",
    "config picture_file monitor",
    "theme remote chat",
    "library",
    "app",
    "ui",
    "runtime",
    "cli",
    "protocol",
    "lib main",
];
/// What a module must not name.
const FORBIDDEN: [(&str, &[&str]); 3] = [
    ("engine", &["crossterm", "ratatui", "ureq", "rusqlite"]),
    ("app", &["std::fs", "std::net", "std::process", "std::thread", "ureq", "rusqlite"]),
    ("ui", &["std::fs", "std::net", "std::process", "std::thread", "ureq", "rusqlite"]),
];

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|line| line.split(' ').any(|name| name == module))
}

/// All but those of tests.
fn sources(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        _ if path.file_stem().is_some_and(|name| name == "tests" || name == "testing" || name == "layers") => {
            Vec::new()
        }
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|ending| ending == "rs").then(|| path.into())),
    }
}

/// The first name of each path that starts with `crate::`.
fn used(code: &str) -> Vec<&str> {
    fn name(path: &str) -> &str {
        path.trim_start().split(|c: char| c != '_' && !c.is_alphanumeric()).next().unwrap()
    }
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths.map(name).filter(|name| !name.is_empty()).collect()
}

#[test]
fn imports_go_only_downwards_and_state_and_drawing_do_no_io() {
    assert_eq!(used("use crate::{a, b::c};\nuse crate::d::{e, f};"), ["a", "b", "d"]);
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for path in sources(&root) {
        let module = path.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        let (text, own) = (std::fs::read_to_string(&path).unwrap(), layer(module).expect(module));
        let lines =
            text.lines().take_while(|line| *line != "mod tests {").filter(|line| !line.trim_start().starts_with("//"));
        let code = lines.collect::<Vec<_>>().join("\n");
        for other in used(&code).into_iter().filter(|other| *other != module) {
            assert!(layer(other).is_some_and(|theirs| theirs < own), "{} uses {other}", path.display());
        }
        for name in FORBIDDEN.iter().filter(|(owner, _)| *owner == module).flat_map(|(_, names)| *names) {
            assert!(!code.contains(name), "{} uses {name}", path.display());
        }
    }
}
