//! Finds a model's vision tower, in its own folder or in an `mmproj` file beside its GGUF.

use std::path::{Path, PathBuf};

use fast_image_resize::FilterType;
use serde_json::Value;

use super::Shape;
use super::framing::{Family, Framing};
use crate::engine::format::gguf::{self, Metadata, Shortcuts};
use crate::engine::format::{Folder, Source};

/// The most rows of a tile that are seen at once must fit one pass.
const MOST_ROWS: usize = 256;

#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    /// The model's folder, or the `mmproj` file.
    pub path: PathBuf,
    pub shape: Shape,
    pub framing: Framing,
    /// Of the decoder.
    pub text_width: usize,
}

/// `None` if the model cannot see.
pub fn find(source: &Source, path: &Path) -> Option<Found> {
    let found = match source {
        Source::Folder(folder) => in_folder(folder),
        Source::Gguf(model) => beside(model, path),
    }?;
    let (Shape { layers, width, ffn_width, heads, side, patch, .. }, framing) = (found.shape, found.framing);
    let is_sound = [layers, width, ffn_width, heads, side, patch, framing.rows_across]
        .iter()
        .all(|size| (1..=1 << 15).contains(size))
        && (width.is_multiple_of(2 * heads) && side >= patch && (side / patch).is_multiple_of(framing.rows_across))
        && (found.shape.patches() <= 1 << 14
            && side <= 4096
            && (!framing.is_seen_at_once() || framing.rows() <= MOST_ROWS));
    is_sound.then_some(found)
}

fn in_folder(folder: &Folder) -> Option<Found> {
    let (config, tower) = (&folder.config, folder.config["vision_config"].as_object()?);
    let is_gemma = match config["model_type"].as_str()? {
        "gemma3" => true,
        "idefics3" | "smolvlm" => false,
        _ => return None,
    };
    let count =
        |value: Option<&Value>, usual: usize| value.and_then(Value::as_u64).map_or(usual, |count| count as usize);
    // The defaults are those of each family's class in transformers.
    let own = |key: &str, usual: [usize; 2]| count(tower.get(key), usual[usize::from(is_gemma)]);
    let shape = Shape {
        layers: own("num_hidden_layers", [12, 12]),
        width: own("hidden_size", [1152, 768]),
        ffn_width: own("intermediate_size", [3072, 3072]),
        heads: own("num_attention_heads", [16, 12]),
        side: own("image_size", [224, 224]),
        patch: own("patch_size", [32, 16]),
        norm_eps: tower.get("layer_norm_eps").and_then(Value::as_f64).unwrap_or(1e-6) as f32,
    };
    let [older, newer] =
        ["preprocessor_config.json", "processor_config.json"].map(|file| folder.json(file).unwrap_or_default());
    let settings = if older.is_object() { &older } else { &newer["image_processor"] };
    let (family, rows_across) = match is_gemma {
        true => (Family::Gemma3, count(config.get("mm_tokens_per_image"), 256).isqrt()),
        false => {
            let longest = count(settings["size"].get("longest_edge"), 4 * shape.side).clamp(1, 4096) as u32;
            let across = shape.side.checked_div(shape.patch)?.checked_div(count(config.get("scale_factor"), 2))?;
            (Family::SmolVlm { longest, splits: settings["do_image_splitting"] != false }, across)
        }
    };
    let filter = match settings["resample"].as_u64().unwrap_or(if is_gemma { 2 } else { 1 }) {
        1 => FilterType::Lanczos3,
        3 => FilterType::CatmullRom,
        _ => FilterType::Bilinear,
    };
    let [mean, deviation] =
        ["image_mean", "image_std"].map(|key| [0, 1, 2].map(|at| settings[key][at].as_f64().unwrap_or(0.5) as f32));
    let framing = Framing { family, side: shape.side as u32, rows_across, filter, mean, deviation };
    let text_width = count(config["text_config"].get("hidden_size"), if is_gemma { 2304 } else { 4096 });
    Some(Found { path: folder.path.clone(), shape, framing, text_width })
}

/// The words of a file's name that tell its model from others.
fn words(path: &Path) -> Vec<String> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_type = |word: &str| ["f16", "f32", "bf16", "fp16"].contains(&word) || word.starts_with("q8");
    let words = stem.split(['-', '.', ' ']).filter(|word| !is_type(word) && !["mmproj", "model", ""].contains(word));
    words.map(String::from).collect()
}

/// A folder may hold other models' projectors too. These have no word in their names that the model's lacks, and the
/// one with the most is first.
pub fn projectors_beside(path: &Path) -> Vec<PathBuf> {
    let (own, folder) = (words(path), std::path::absolute(path).ok().filter(|path| path.is_file()));
    let is_projector = |name: String| name.contains("mmproj") && name.ends_with(".gguf");
    let files = folder.and_then(|path| std::fs::read_dir(path.parent()?).ok()).into_iter().flatten().flatten();
    let mut files: Vec<_> = files
        .filter(|file| is_projector(file.file_name().to_string_lossy().to_lowercase()))
        .map(|file| file.path())
        .collect();
    files.retain(|file| file.is_file() && words(file).iter().all(|word| own.contains(word)));
    files.sort_by_cached_key(|file| (std::cmp::Reverse(words(file).len()), file.clone()));
    files
}

fn beside(model: &Metadata, path: &Path) -> Option<Found> {
    let architecture = model.text("general.architecture")?;
    let kind = match architecture.as_str() {
        "gemma3" => "gemma3",
        "llama" => "idefics3",
        _ => return None,
    };
    let text_width = model.count(&format!("{architecture}.embedding_length"))?;
    projectors_beside(path).into_iter().find_map(|path| {
        let keys = gguf::open(&path, &mut Shortcuts::default()).ok()?;
        let count = |key: &str| keys.count(&format!("clip.vision.{key}"));
        if keys.text("clip.projector_type")? != kind || count("projection_dim")? != text_width {
            return None;
        }
        let shape = Shape {
            layers: count("block_count")?,
            width: count("embedding_length")?,
            ffn_width: count("feed_forward_length")?,
            heads: count("attention.head_count")?,
            side: count("image_size")?,
            patch: count("patch_size")?,
            norm_eps: keys.number("clip.vision.attention.layer_norm_epsilon").unwrap_or(1e-6) as f32,
        };
        let longest = count("preproc_image_size").unwrap_or(4 * shape.side).clamp(1, 4096) as u32;
        let (family, filter) = match kind {
            "gemma3" => (Family::Gemma3, FilterType::Bilinear),
            _ => (Family::SmolVlm { longest, splits: true }, FilterType::Lanczos3),
        };
        let rows_across =
            shape.side.checked_div(shape.patch)?.checked_div(count("projector.scale_factor").unwrap_or(4))?;
        let [mean, deviation] = ["clip.vision.image_mean", "clip.vision.image_std"].map(|key| {
            let values = keys.numbers(key).unwrap_or_default();
            [0, 1, 2].map(|at| values.get(at).map_or(0.5, |&value| value as f32))
        });
        Some(Found {
            path,
            shape,
            framing: Framing { family, side: shape.side as u32, rows_across, filter, mean, deviation },
            text_width,
        })
    })
}

impl Found {
    pub fn is_gguf(&self) -> bool {
        !self.path.is_dir()
    }
}
