//! The sets of a repository's files that each make a model or a specialist.

use std::collections::BTreeSet;

use super::listing::{Entry, Listing};
use crate::engine;
use crate::error::{Result, bail};
use crate::library::quantisation::{self, DYNAMIC, Quantisation};
use crate::library::{cache, specialist};

pub const CONFIG: &str = "config.json";
const SETTINGS: [&str; 11] = [
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "config_sentence_transformers.json",
    "generation_config.json",
    "modules.json",
    "preprocessor_config.json",
    "processor_config.json",
    "sentence_bert_config.json",
    "special_tokens_map.json",
    "tokenizer_config.json",
];

#[derive(Clone, PartialEq, Eq)]
pub enum Layout {
    Folder,
    Peft,
    Gguf(Quantisation),
}

#[derive(Clone)]
pub struct Bundle {
    pub name: String,
    pub layout: Layout,
    /// First the one that says whether the rest can run, and last the weights.
    pub files: Vec<Entry>,
    /// What the names alone tell against it, worded to follow the repository's name.
    pub obstacle: Option<String>,
}

impl Bundle {
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(Entry::bytes).fold(0, u64::saturating_add)
    }

    pub fn quantisation(&self) -> Option<&Quantisation> {
        match &self.layout {
            Layout::Gguf(quantisation) => Some(quantisation),
            _ => None,
        }
    }
}

/// At least one. A folder of weights comes before the GGUF files.
pub fn all(listing: &Listing) -> Result<Vec<Bundle>> {
    let quantisations = quantisation::group(listing.files.keys().map(String::as_str));
    let ggufs = quantisations.into_iter().map(|quantisation| gguf(listing, quantisation));
    let bundles: Vec<_> = folder(listing).into_iter().chain(peft(listing)).chain(ggufs).collect();
    if bundles.is_empty() {
        bail!("has no safetensors, PyTorch or GGUF weights under the usual names, and no {}.", specialist::CONFIG);
    }
    Ok(bundles)
}

/// The one that `wanted` names.
pub fn named(wanted: &str, bundles: &[Bundle]) -> Result<Bundle> {
    let quantisations: Vec<_> = bundles.iter().filter_map(Bundle::quantisation).cloned().collect();
    let mut matches = quantisation::matching(wanted, &quantisations);
    if matches.is_empty() {
        matches = quantisation::matching(&format!("{DYNAMIC}{wanted}"), &quantisations);
    }
    let is_meant = |bundle: &&Bundle| match bundle.quantisation() {
        Some(quantisation) => matches.contains(&quantisation),
        None => bundle.name.eq_ignore_ascii_case(wanted),
    };
    let names = |bundles: &[&Bundle]| bundles.iter().map(|one| one.name.as_str()).collect::<Vec<_>>().join(", ");
    match bundles.iter().filter(is_meant).collect::<Vec<_>>()[..] {
        [only] => Ok(only.clone()),
        [] => bail!("has no {wanted}. It has {}.", names(&Vec::from_iter(bundles))),
        ref several => bail!("has {} in {wanted}. Name one after the colon: {}.", several.len(), names(several)),
    }
}

fn folder(listing: &Listing) -> Option<Bundle> {
    let (name, index, weights) = cache::WEIGHTS.into_iter().find_map(|cache::Weights { name, whole, index }| {
        let (start, ending) = whole.split_once('.')?;
        let is_weights = |path: &str| path.starts_with(start) && path.ends_with(ending) && !path.contains('/');
        // Beside the whole file, others are copies in another precision.
        let is_needed = |path: &str| if listing.has(whole) { path == whole } else { is_weights(path) };
        let weights: Vec<_> = listing.files.values().filter(|file| is_needed(&file.path)).cloned().collect();
        (!weights.is_empty()).then_some((name, index, weights))
    })?;
    let tokenizer = cache::TOKENIZERS.into_iter().find(|files| files.iter().all(|name| listing.has(name)));
    let missing = if listing.has(CONFIG) { tokenizer.is_none().then_some("tokenizer") } else { Some(CONFIG) };
    let of_a_module = listing.files.keys().map(String::as_str).filter(|path| is_of_a_module(path, listing));
    let small: BTreeSet<_> = SETTINGS.iter().chain(tokenizer.unwrap_or_default()).copied().chain(of_a_module).collect();
    Some(Bundle {
        name: name.into(),
        layout: Layout::Folder,
        files: pick(listing, [CONFIG].into_iter().chain(small).chain([index])).into_iter().chain(weights).collect(),
        obstacle: missing.map(|name| format!("has no {name}, which sconce needs.")),
    })
}

/// sentence-transformers keeps what follows the model in folders such as `1_Pooling` and `2_Dense`.
fn is_of_a_module(path: &str, listing: &Listing) -> bool {
    let Some((folder, file)) = path.split_once('/') else { return false };
    let [better, older] = cache::WEIGHTS.map(|way| way.whole);
    let is_needed = file == CONFIG || file == better || file == older && !listing.has(&format!("{folder}/{better}"));
    is_needed && (folder.ends_with("_Pooling") || folder.ends_with("_Dense"))
}

fn peft(listing: &Listing) -> Option<Bundle> {
    use specialist::{CARD, CONFIG, MODEL_CARD, WEIGHTS};
    let lack = || format!("has no {WEIGHTS}, the only kind of adapter weights that sconce downloads.");
    listing.has(CONFIG).then(|| Bundle {
        name: "adapter".into(),
        layout: Layout::Peft,
        files: pick(listing, [CONFIG, WEIGHTS, CARD, MODEL_CARD]),
        obstacle: (!listing.has(WEIGHTS)).then(lack),
    })
}

fn gguf(listing: &Listing, quantisation: Quantisation) -> Bundle {
    let refusal = quantisation.kind.as_deref().and_then(|kind| engine::check_type_name(kind).err());
    let lack = || format!("lacks some of the parts of {}.", quantisation.stem);
    Bundle {
        name: quantisation.name.clone(),
        files: pick(listing, quantisation.files.iter().map(String::as_str).chain(projector(listing, &quantisation))),
        obstacle: quantisation.lacks_parts.then(lack).or(refusal.map(|refusal| refusal.to_string())),
        layout: Layout::Gguf(quantisation),
    }
}

/// The smallest, for a family whose pictures sconce takes.
fn projector<'a>(listing: &'a Listing, quantisation: &Quantisation) -> Option<&'a str> {
    let sees = ["gemma-3-", "smolvlm"].iter().any(|family| quantisation.stem.to_lowercase().contains(family));
    let is_one = |file: &&Entry| file.path.to_lowercase().contains("mmproj") && file.path.ends_with(".gguf");
    listing
        .files
        .values()
        .filter(is_one)
        .min_by_key(|file| file.bytes())
        .filter(|_| sees)
        .map(|file| file.path.as_str())
}

fn pick<'a>(listing: &Listing, paths: impl IntoIterator<Item = &'a str>) -> Vec<Entry> {
    paths.into_iter().filter_map(|path| listing.files.get(path)).cloned().collect()
}
