//! Which models a `[models."PATTERN"]` section is for.

use std::path::{Component, Path, PathBuf};

use super::expand_home;
use crate::engine::protocol::Served;
use crate::engine::{Manifest, model_name};

/// In lower case. A `*` stands for any text.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    text: String,
    /// The whole path, if the text is one.
    path: Option<String>,
}

/// Whether a text that may be a name or a path is a path.
pub fn is_path(text: &str) -> bool {
    text.contains(std::path::is_separator)
}

impl Pattern {
    /// A relative path is from `folder`.
    pub fn new(text: &str, folder: &Path) -> Self {
        let path = is_path(text).then(|| comparable(&folder.join(expand_home(Path::new(text)))));
        Self { text: text.to_lowercase(), path }
    }

    pub fn matches(&self, model: &Path) -> bool {
        let is_named = |name: &str| fits(&self.text, &name.to_lowercase());
        if let Some(served) = Served::of(model) {
            return is_named(served.name) || is_named(&served.to_string());
        }
        match (&self.path, model.file_name()) {
            (_, None) => false,
            (Some(path), _) => {
                fits(path, &comparable(model))
                    || repository(model).or_else(|| Manifest::name(model)).is_some_and(|id| is_named(&id))
            }
            (None, Some(file)) => {
                is_named(&model_name(model)) || self.text.ends_with(".gguf") && is_named(&file.to_string_lossy())
            }
        }
    }
}

/// `owner/name`, for a model in the Hugging Face cache.
fn repository(model: &Path) -> Option<String> {
    model.iter().find_map(|folder| Some(folder.to_str()?.strip_prefix("models--")?.replacen("--", "/", 1)))
}

/// Without `.`, `..` and a last slash. Links are not followed, since that takes the disk.
fn comparable(path: &Path) -> String {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part != Component::ParentDir || !plain.pop() {
            plain.push(part);
        }
    }
    plain.to_string_lossy().to_lowercase()
}

fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, after)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = after.rsplit_once('*').unwrap_or(("", after));
    let between = text.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    between.and_then(|rest| middle.split('*').try_fold(rest, |rest, part| Some(rest.split_once(part)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_a_whole_name_a_name_with_stars_a_repository_or_a_path() {
        let file = "/conf/models/Qwen2.5-7B.Q4_K_M.gguf";
        let cached = "/hub/models--Owner--SmolLM2-135M/snapshots/abc";
        let own = expand_home(Path::new("~/llm/mine"));
        for (pattern, model, expected) in [
            ("qwen2.5-7b.q4_k_m", file, true),
            ("Qwen2.5-7B.Q4_K_M.GGUF", file, true),
            ("qwen2.5", file, false),
            ("QWEN*", file, true),
            ("*2.5*q4*", file, true),
            ("*q4*2.5*", file, false),
            ("*7b", file, false),
            ("aba*aba", "/aba", false),
            ("smollm2-135m", cached, true),
            ("owner/smol*", cached, true),
            ("other/smol*", cached, false),
            ("a*", cached, false),
            ("./models/*", file, true),
            ("../conf/models/Qwen2.5-7B.Q4_K_M.gguf", file, true),
            ("/models/*", file, false),
            ("~/llm/mine/", own.to_str().unwrap(), true),
            ("ada/lamp:*", "/o/manifests/registry.ollama.ai/ada/lamp/2b", true),
            ("*", "", false),
        ] {
            assert_eq!(Pattern::new(pattern, Path::new("/conf")).matches(Path::new(model)), expected, "{pattern}");
        }
    }
}
