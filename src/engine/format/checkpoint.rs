//! A model on disk, whichever container it came in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::gguf::{self, Metadata, Shortcuts, SplitName};
use super::ollama::{self, Manifest};
use super::{DType, Folder, Mapping, Tensor, pytorch, safetensors, sniff};
use crate::error::{InFile, Result, bail};

/// The values of `general.file_type` for which most weights may be of another type than the name says.
#[rustfmt::skip]
const MIXES: [(usize, &str); 20] = [
    (10, "Q2_K"), (21, "Q2_K_S"), (11, "Q3_K_S"), (12, "Q3_K_M"), (13, "Q3_K_L"), (14, "Q4_K_S"), (15, "Q4_K_M"),
    (16, "Q5_K_S"), (17, "Q5_K_M"), (18, "Q6_K"), (19, "IQ2_XXS"), (20, "IQ2_XS"), (28, "IQ2_S"), (29, "IQ2_M"),
    (23, "IQ3_XXS"), (22, "IQ3_XS"), (26, "IQ3_S"), (27, "IQ3_M"), (25, "IQ4_NL"), (30, "IQ4_XS"),
];

/// Where the description of a model, its tokenizer and its template come from.
pub enum Source {
    Gguf(Metadata),
    Folder(Folder),
}

impl Source {
    /// Opens all but the weights, which need not be there or be supported.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_with(path, &mut Shortcuts::default())
    }

    pub fn open_with(path: &Path, shortcuts: &mut Shortcuts) -> Result<Self> {
        if sniff::exists(path).in_file(path)?.is_dir() {
            return Folder::open(path).map(Self::Folder);
        }
        if sniff::is_piece(path) {
            return Err("is a piece of a GGUF file. Join the pieces in order, as with `cat`, into one .gguf file.")
                .in_file(path);
        }
        let metadata = gguf::open(&ollama::gguf_of(path)?, shortcuts)?;
        check_is_model(&metadata).in_file(path)?;
        Ok(Self::Gguf(metadata))
    }
}

pub struct Checkpoint {
    /// Of a split model, the first part.
    pub path: PathBuf,
    pub source: Source,
    pub tensors: BTreeMap<String, Tensor>,
    /// The files that hold the weights.
    pub files: Vec<PathBuf>,
}

impl Checkpoint {
    /// Opens the weights once `describe` has accepted the model, since its objection is the more useful one.
    pub fn open<T>(path: &Path, describe: impl Fn(&Source) -> Result<T>) -> Result<(Self, T)> {
        Self::of(path, Source::open(path)?, describe)
    }

    /// The same, with the source open already.
    pub fn of<T>(path: &Path, source: Source, describe: impl Fn(&Source) -> Result<T>) -> Result<(Self, T)> {
        let description = describe(&source).in_file(path)?;
        let (path, tensors, files) = match &source {
            Source::Gguf(metadata) => {
                let files = gguf::files(path, metadata);
                (files[0].clone(), metadata.tensors().in_file(path)?, files)
            }
            Source::Folder(folder) => {
                let (mut tensors, files) = (BTreeMap::new(), folder.weight_files()?);
                for file in &files {
                    let read = |bytes| match file.extension() {
                        Some(ending) if ending == "bin" => pytorch::read(&bytes),
                        _ => safetensors::read(bytes).map(|contents| contents.tensors),
                    };
                    tensors.extend(Mapping::open(file).and_then(read).in_file(file)?);
                }
                (path.to_owned(), tensors, files)
            }
        };
        Ok((Self { path, source, tensors, files }, description))
    }

    pub fn name(&self) -> String {
        match self.path.file_name() {
            Some(_) => model_name(&self.path),
            None => model_name(&self.path.canonicalize().unwrap_or_default()),
        }
    }

    /// The type of most of the weights, or the name of the mix that a GGUF file was made with.
    pub fn format(&self) -> &'static str {
        let mut weights = BTreeMap::<DType, usize>::new();
        for tensor in self.tensors.values().filter(|tensor| tensor.is_matrix()) {
            *weights.entry(tensor.dtype).or_default() += tensor.rows * tensor.cols;
        }
        let mix = match &self.source {
            Source::Gguf(metadata) if weights.len() > 1 => metadata.count("general.file_type"),
            _ => None,
        };
        let commonest = || weights.into_iter().max_by_key(|&(_, count)| count).map_or("", |(dtype, _)| dtype.name());
        MIXES.iter().find(|(id, _)| mix == Some(*id)).map_or_else(commonest, |(_, name)| name)
    }
}

/// The name that the user knows: the file's or folder's, or the repository's in the Hugging Face cache, where
/// the folder's own is a hash. It comes from the path alone.
pub fn model_name(path: &Path) -> String {
    if let Some(served) = crate::engine::protocol::Served::of(path).filter(|served| !served.name.is_empty()) {
        return served.name.into();
    }
    if let Some(name) = Manifest::name(path) {
        return name;
    }
    let text = |name: Option<&std::ffi::OsStr>| name.unwrap_or(path.as_os_str()).to_string_lossy().into_owned();
    if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("gguf")) {
        return SplitName::of(path).map_or_else(|| text(path.file_stem()), |name| name.stem.to_owned());
    }
    let repo = path.parent().filter(|parent| parent.ends_with("snapshots")).and_then(Path::parent);
    let id = repo.and_then(|repo| repo.file_name()?.to_str()?.strip_prefix("models--")?.split_once("--"));
    id.map_or_else(|| text(path.file_name()), |(_owner, name)| name.to_owned())
}

fn check_is_model(metadata: &Metadata) -> Result<()> {
    let (kind, architecture) = (metadata.text("general.type"), metadata.text("general.architecture"));
    if kind.as_deref() == Some("adapter") {
        bail!("is a LoRA adapter, not a model. Give its base model.");
    }
    if kind.as_deref() == Some("mmproj") || architecture.as_deref() == Some("clip") {
        bail!("is a vision projector (mmproj), not a language model. Give the model's own GGUF file.");
    }
    if kind.as_deref() == Some("imatrix") {
        bail!("is an importance matrix, which is used to quantise a model. Give the model's own GGUF file.");
    }
    Ok(())
}
