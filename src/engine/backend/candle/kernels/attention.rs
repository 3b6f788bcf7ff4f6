//! Rope, storing keys and values, and attention that reads the pages where they lie.

use bytemuck::{Pod, Zeroable};
use half::f16;
use half::slice::HalfFloatSliceExt;

use super::{Address, Curve, Gpu, Launch, Operation, Rows, dot, norm_factor};
use crate::engine::kv::PAGE_TOKENS;
use crate::engine::model;
use crate::error::Result;

/// With fewer blocks than this, a long context is split among several, to keep a large GPU busy.
const ENOUGH_BLOCKS: usize = 256;
const MAX_SPLITS: usize = 64;
/// One for each of a block's warps.
const PAGES_AT_ONCE: usize = 4;
pub const MAX_HEAD: usize = 512;
/// The most queries that splits leave a partial result for, each of `head_dim + 2` floats.
pub const PARTIAL_QUERIES: usize = 8 * ENOUGH_BLOCKS;

/// Rows of one sequence, at consecutive positions.
pub struct Paged<'a> {
    pub queries: Rows,
    /// `None` if the pages have them already.
    pub keys_values: Option<[Rows; 2]>,
    pub position: usize,
    /// Each sees the later ones too.
    pub are_together: bool,
    /// Of the layer's part of a page, in halves.
    pub start: usize,
    /// The addresses of the sequence's pages.
    pub table: Rows,
    /// For each query head, and for each key head.
    pub head_norms: [Option<&'a Rows>; 2],
    pub eps: f32,
    pub frequencies: &'a Rows,
    pub amplitude: f32,
    pub partial: &'a Rows,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Attention {
    qkv: [Address; 3],
    head_norms: [Address; 2],
    frequencies: Address,
    pages: Address,
    partial: Address,
    out: Address,
    strides: [u32; 3],
    heads: u32,
    kv_heads: u32,
    head_dim: u32,
    start: u32,
    position: u32,
    rows: u32,
    splits: u32,
    window: u32,
    /// The number of frequencies.
    pairs: u32,
    norms_values: u32,
    gated: u32,
    eps: f32,
    amplitude: f32,
    scale: f32,
    cap: Curve,
    /// Every row sees the positions from its own to before this one.
    together: u32,
}

impl Attention {
    /// The kernel that suits the queries of one KV head, and the blocks that they take.
    fn tiling(&self) -> (&'static str, usize) {
        let queries = (self.rows * (self.heads / self.kv_heads)) as usize;
        let (name, at_once) = match queries {
            _ if self.head_dim > 256 => ("attend_widest", 4),
            _ if self.head_dim > 128 => ("attend_wide", 4),
            1 => ("attend_1", 1),
            2..=4 => ("attend_4", 4),
            _ => ("attend_8", 8),
        };
        (name, queries.div_ceil(at_once))
    }

    fn stores(&self) -> bool {
        self.qkv[1].0 != 0
    }

    /// A head of the queries, the keys or the values, as it was projected. A query is followed by its gate.
    ///
    /// # Safety
    /// As for `plain`.
    unsafe fn projected(&self, part: usize, head: usize, row: usize) -> &[f32] {
        let len = (self.head_dim * if part == 0 { 1 + self.gated } else { 1 }) as usize;
        // SAFETY: the caller's promise.
        unsafe { self.qkv[part].read(row * self.strides[part] as usize + head * len, len) }
    }

    /// The same, through its norm and its rope.
    ///
    /// # Safety
    /// As for `plain`.
    unsafe fn prepared(&self, part: usize, head: usize, row: usize) -> Vec<f32> {
        let (dim, pairs) = (self.head_dim as usize, if part < 2 { self.pairs as usize } else { 0 });
        let norm = self.head_norms.get(part).filter(|norm| norm.0 != 0);
        // SAFETY: the caller's promise.
        let (mut x, weights, frequencies) = unsafe {
            let weights = norm.map_or(&[][..], |norm| norm.read::<f32>(0, dim));
            (self.projected(part, head, row)[..dim].to_vec(), weights, self.frequencies.read::<f32>(0, pairs))
        };
        if norm.is_some() || part == 2 && self.norms_values != 0 {
            let scale = norm_factor(&x, self.eps);
            x.iter_mut().enumerate().for_each(|(at, x)| *x *= scale * weights.get(at).unwrap_or(&1.0));
        }
        for (a, frequency) in frequencies.iter().enumerate() {
            let ((sin, cos), b) = (((self.position as usize + row) as f32 * frequency).sin_cos(), a + pairs);
            (x[a], x[b]) = ((x[a] * cos - x[b] * sin) * self.amplitude, (x[b] * cos + x[a] * sin) * self.amplitude);
        }
        x
    }

    fn attend(&self, query: &[f32], keys: &[f32], values: &[f32], out: &mut [f32]) {
        let mut weights: Vec<_> =
            keys.chunks(query.len()).map(|key| self.cap.at(dot(query, key) * self.scale)).collect();
        let top = weights.iter().copied().fold(f32::MIN, f32::max);
        weights.iter_mut().for_each(|score| *score = (*score - top).exp());
        let total: f32 = weights.iter().sum();
        out.fill(0.0);
        for (weight, value) in weights.iter().zip(values.chunks(query.len())) {
            out.iter_mut().zip(value).for_each(|(out, value)| *out += weight / total * value);
        }
    }
}

impl Operation for Attention {
    fn launches(&self) -> impl IntoIterator<Item = Launch> {
        let [rows, heads, kv_heads, splits] = [self.rows, self.heads, self.kv_heads, self.splits].map(|n| n as usize);
        let (attend, tiles) = self.tiling();
        let merge = (splits > 1).then_some(("merge_splits", [rows * heads, 1, 1]));
        [
            ("rotate_and_store", [rows, heads + if self.stores() { kv_heads } else { 0 }, 1]),
            (attend, [tiles, kv_heads, splits]),
        ]
        .into_iter()
        .chain(merge)
    }

    /// Here a page holds keys, like values, a token after a token.
    unsafe fn plain(&self) {
        let [rows, heads, kv_heads, dim] = [self.rows, self.heads, self.kv_heads, self.head_dim].map(|n| n as usize);
        let [first, start, window] = [self.position, self.start, self.window].map(|n| n as usize);
        // SAFETY: the caller's promise. Each slot is written before any is read.
        unsafe {
            let pages = self.pages.read::<Address>(0, (first + rows).div_ceil(PAGE_TOKENS));
            let slot = |part: usize, head: usize, at: usize| {
                let place = (((part - 1) * kv_heads + head) * PAGE_TOKENS + at % PAGE_TOKENS) * dim;
                pages[at / PAGE_TOKENS].write::<f16>(start + place, dim)
            };
            let stored = |part: usize, head: usize| {
                for row in (0..rows).filter(|_| self.stores()) {
                    let within = |x: &f32| f16::from_f32(x.clamp(f16::MIN.to_f32(), f16::MAX.to_f32()));
                    let halves: Vec<_> = self.prepared(part, head, row).iter().map(within).collect();
                    slot(part, head, first + row).copy_from_slice(&halves);
                }
                let mut all = vec![0.0; (first + rows) * dim];
                all.chunks_mut(dim).enumerate().for_each(|(at, out)| slot(part, head, at).convert_to_f32_slice(out));
                all
            };
            for kv_head in 0..kv_heads {
                let (keys, values, group) = (stored(1, kv_head), stored(2, kv_head), heads / kv_heads);
                for (row, head) in (0..rows).flat_map(|row| (0..group).map(move |at| (row, kv_head * group + at))) {
                    let out = self.out.write((row * heads + head) * dim, dim);
                    let seen = (first + row + 1).saturating_sub(window) * dim
                        ..(first + row + 1).max(self.together as usize) * dim;
                    self.attend(&self.prepared(0, head, row), &keys[seen.clone()], &values[seen], out);
                    let gates = &self.projected(0, head, row)[dim..];
                    out.iter_mut().zip(gates).for_each(|(out, &gate)| *out *= Curve::SIGMOID.at(gate));
                }
            }
        }
    }
}

impl Gpu {
    /// Changes the queries too.
    ///
    /// # Safety
    /// The table holds the addresses of live pages, which have keys and values of this shape from `start` on.
    pub unsafe fn attend(&self, shape: &model::Attention, paged: &Paged, out: &Rows) -> Result<()> {
        let Paged { queries, keys_values, position, table, head_norms, frequencies, partial, .. } = paged;
        let (rows, pages) = (out.count, (position + out.count).div_ceil(PAGE_TOKENS));
        assert!((queries.count, queries.width, out.len()) == (rows, shape.query_width(), rows * shape.width()));
        assert!(keys_values.iter().flatten().all(|part| (part.count, part.width) == (rows, shape.kv_width())));
        assert!(head_norms.iter().flatten().all(|norm| norm.len() == shape.head_dim) && table.len() >= 2 * pages);
        assert!(2 * frequencies.len() <= shape.head_dim && partial.len() >= PARTIAL_QUERIES * (shape.head_dim + 2));
        let [keys, values] = [0, 1].map(|part| keys_values.as_ref().map(|both| &both[part]));
        let qkv = [Some(queries), keys, values];
        let mut attention = Attention {
            qkv: qkv.map(Address::of),
            head_norms: head_norms.map(Address::of),
            frequencies: frequencies.address(),
            pages: table.address(),
            partial: partial.address(),
            out: out.address(),
            strides: qkv.map(|part| part.map_or(0, |part| part.stride as u32)),
            heads: shape.heads as u32,
            kv_heads: shape.kv_heads as u32,
            head_dim: shape.head_dim as u32,
            start: paged.start as u32,
            position: *position as u32,
            rows: rows as u32,
            splits: 1,
            window: shape.window.and_then(|window| window.try_into().ok()).unwrap_or(u32::MAX),
            pairs: frequencies.len() as u32,
            norms_values: shape.norms_values.into(),
            gated: shape.gated.into(),
            eps: paged.eps,
            amplitude: paged.amplitude,
            scale: shape.scale(),
            cap: Curve::cap(shape.score_cap),
            together: if paged.are_together { (position + rows) as u32 } else { 0 },
        };
        let (room, seen) = (
            ENOUGH_BLOCKS / (attention.tiling().1 * shape.kv_heads),
            pages - shape.first_seen(*position) / PAGE_TOKENS,
        );
        attention.splits = seen.div_ceil(PAGES_AT_ONCE).min(room).clamp(1, MAX_SPLITS) as u32;
        // SAFETY: the shapes have been checked, and the caller vouches for the pages.
        unsafe { self.run(&attention, out) }
    }
}
