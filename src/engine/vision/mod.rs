//! Turns pictures into rows of the decoder's stream. docs/pictures.md has the models that can see.

mod connector;
mod files;
mod framing;
mod on_candle;
mod tensors;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use connector::Connector;
pub use files::{Found, find, projectors_beside};
pub use framing::Framing;
pub use tensors::Tensors;

use super::backend::candle::Gpu;
use super::backend::cpu;
use super::job::{Job, Progress};
use super::kv::picture_token;
use super::protocol::{Detail, Picture, Stage};
use crate::aside::Aside;
use crate::error::{Error, InFile, Result};

/// The rows of tiles that were seen lately stay, up to this size.
const KEPT_BYTES: usize = 128 << 20;

/// A SigLIP encoder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub layers: usize,
    pub width: usize,
    pub ffn_width: usize,
    pub heads: usize,
    /// Of a tile and of a patch, in pixels.
    pub side: usize,
    pub patch: usize,
    pub norm_eps: f32,
}

impl Shape {
    pub fn patches(&self) -> usize {
        (self.side / self.patch).pow(2)
    }
}

pub trait Tower {
    /// From `[3, side, side]` to `[patches, width]`. Each layer is one step of the progress.
    fn encode(&mut self, pixels: &[f32], progress: &mut Progress) -> Result<Vec<f32>>;
}

/// The rows that each of a prompt's picture tokens stands for: those of its tile, and its own number there.
pub type Shown = HashMap<u32, (Arc<[f32]>, usize)>;

/// A picture in a prompt.
#[derive(Clone)]
pub struct Placed {
    pub picture: Picture,
    pub detail: Detail,
    /// Where the rows of each tile start among the tokens.
    pub starts: Vec<usize>,
}

impl Placed {
    /// Names a tile by all that its rows depend on, but for the model.
    pub fn key(&self, tile: usize) -> u64 {
        let parts = [self.picture.id(), self.starts.len() as u128, self.detail as u128, tile as u128];
        xxhash_rust::xxh3::xxh3_64(&parts.map(u128::to_le_bytes).concat())
    }
}

/// A model's vision tower, which is loaded for the first picture.
pub struct Eyes {
    found: Found,
    threads: usize,
    pub quantises: bool,
    gpu: Option<Arc<Gpu>>,
    loaded: Option<(Box<dyn Tower>, Connector)>,
    weight_bytes: u64,
    /// The most recently used is last.
    tiles: VecDeque<(u64, Arc<[f32]>)>,
}

impl Eyes {
    pub fn new(found: Found, threads: usize, quantises: bool, gpu: Option<Arc<Gpu>>) -> Self {
        Self { found, threads, quantises, gpu, loaded: None, weight_bytes: 0, tiles: VecDeque::new() }
    }

    pub fn bytes(&self) -> u64 {
        self.weight_bytes + self.tiles.iter().map(|(_, rows)| size_of_val(&**rows) as u64).sum::<u64>()
    }

    fn load(&mut self, job: &Job) -> Result<(Box<dyn Tower>, Connector)> {
        let (found, tensors) = (&self.found, self.found.tensors()?);
        let connector = Connector::new(found, &tensors).in_file(&found.path)?;
        let (tower, bytes) = match &self.gpu {
            Some(gpu) => on_candle::load(gpu, found.shape, &tensors),
            None => cpu::load_tower(found.shape, &tensors, self.threads, self.quantises, job),
        }
        .in_file(&found.path)?;
        self.weight_bytes = bytes + connector.bytes();
        Ok((tower, connector))
    }

    /// Encodes the tiles that end past the first `cached` tokens, unless it has kept them. Returns how many it encoded.
    pub fn look(&mut self, pictures: &[Placed], cached: usize, job: &Job) -> Result<(Shown, usize)> {
        let mut encoded = 0;
        loop {
            match self.try_to_look(pictures, cached, &mut encoded, job) {
                Err(Error::OutOfVram) if self.gpu.take().is_some() => {
                    self.loaded = None;
                    job.notice("VRAM ran out, so pictures are encoded on the CPU.".into());
                }
                shown => return shown.map(|shown| (shown, encoded)),
            }
        }
    }

    fn try_to_look(&mut self, pictures: &[Placed], cached: usize, encoded: &mut usize, job: &Job) -> Result<Shown> {
        let (framing, shape, mut shown) = (self.found.framing, self.found.shape, Shown::new());
        let needed = |placed: &'_ Placed| {
            Vec::from_iter((0..placed.starts.len()).filter(|&tile| placed.starts[tile] + framing.rows() > cached))
        };
        let is_new = |key: u64| self.tiles.iter().all(|(kept, _)| *kept != key);
        let new: usize =
            pictures.iter().map(|one| needed(one).into_iter().filter(|&tile| is_new(one.key(tile))).count()).sum();
        if new > 0 && self.loaded.is_none() {
            self.loaded = Some(self.load(job)?);
        }
        let mut progress = (new > 0).then(|| job.progress(Stage::Looking, new * shape.layers));
        for placed in pictures {
            let mut tiles = Vec::new();
            for tile in needed(placed) {
                let key = placed.key(tile);
                let kept = self.tiles.iter().position(|(kept, _)| *kept == key).and_then(|at| self.tiles.remove(at));
                let rows = match (kept, &mut self.loaded, &mut progress) {
                    (Some((_, rows)), ..) => rows,
                    (None, Some((tower, connector)), Some(progress)) => {
                        if tiles.is_empty() {
                            let (picture, detail) = (placed.picture.clone(), placed.detail);
                            tiles =
                                Aside::start(move || framing.tiles(&picture, detail))?.wait(|| job.cancel.is_set())?;
                        }
                        let pixels = tiles
                            .get(tile)
                            .ok_or_else(|| Error::new("A picture is not of the size that was stored."))?;
                        let rows = connector.rows(tower.encode(&framing.normalised(pixels), progress)?)?;
                        *encoded += 1;
                        rows.into()
                    }
                    _ => return Err(Error::new("The vision tower is not loaded.")),
                };
                shown.extend((0..framing.rows()).map(|row| (framing.token(key, row), (rows.clone(), row))));
                self.tiles.push_back((key, rows));
            }
        }
        let most = self.tiles.front().map_or(0, |(_, rows)| KEPT_BYTES / size_of_val(&**rows));
        self.tiles.drain(..self.tiles.len().saturating_sub(most));
        Ok(shown)
    }
}

impl Framing {
    /// What stands in a sequence for a row of the tile with this `key`.
    pub fn token(&self, key: u64, row: usize) -> u32 {
        picture_token(key, row, self.is_seen_at_once() && row + 1 < self.rows())
    }
}
