//! Products of float matrices with a few rows, and the second half of adapters' terms.

use bytemuck::{Pod, Zeroable};

use super::{Address, Curve, Gpu, Kind, Launch, Operation, Rows, blocks, dot, normed};
use crate::engine::backend::candle::matrix::Floats;
use crate::engine::model::patch::Dora;
use crate::error::Result;

/// Each input row reads the weights again, from the GPU's cache. Past this many, a matrix product is quicker.
pub const FEW_ROWS: usize = 4;
/// The rows of weights that one block reads.
const STRIP: usize = 4;
const MAX_PARTS: usize = 8;
const MAX_TERMS: usize = 3;

pub struct Product<'a> {
    pub weights: &'a Floats,
    pub out: Rows,
    /// To what `out` holds.
    pub adds: bool,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Part {
    weights: Address,
    out: Address,
    kind: Kind,
    rows: u32,
    adds: u32,
    /// The strips of this part and of those before it.
    end: u32,
}

/// Several matrices that take the same input, in one launch. With `up`, the one part is its gate.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Multiply {
    x: Address,
    norm: Address,
    up: Address,
    inputs: u32,
    cols: u32,
    count: u32,
    eps: f32,
    curve: Curve,
    parts: [Part; MAX_PARTS],
}

impl Operation for Multiply {
    fn launches(&self) -> impl IntoIterator<Item = Launch> {
        let name = if self.norm.0 == 0 { "multiply" } else { "multiply_normed" };
        [(name, [(self.parts[self.count as usize - 1].end * self.inputs) as usize, 1, 1])]
    }

    unsafe fn plain(&self) {
        let cols = self.cols as usize;
        let mut weights = vec![0.0; cols];
        for input in 0..self.inputs as usize {
            // SAFETY: the caller's promise.
            unsafe {
                let x = self.x.read(input * cols, cols);
                let x = if self.norm.0 == 0 { x.to_vec() } else { normed(x, self.norm.read(0, cols), self.eps) };
                for part in &self.parts[..self.count as usize] {
                    let rows = part.rows as usize;
                    for (row, out) in part.out.write::<f32>(input * rows, rows).iter_mut().enumerate() {
                        let mut through = |matrix: Address| {
                            matrix.widen(part.kind, row, &mut weights);
                            dot(&weights, &x)
                        };
                        let y = through(part.weights);
                        let y = if self.up.0 == 0 { y } else { self.curve.at(y) * through(self.up) };
                        *out = if part.adds == 0 { y } else { *out + y };
                    }
                }
            }
        }
    }
}

/// `y += scale * (B low + offsets)`, and then a DoRA's scaling.
pub struct Update<'a> {
    pub y: Rows,
    /// B, and the input as A has reduced it.
    pub product: Option<(&'a Floats, Rows)>,
    pub offsets: Option<&'a Rows>,
    pub dora: Option<&'a Dora<Rows>>,
    pub scale: f32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Term {
    y: Address,
    low: Address,
    b: Address,
    offsets: Address,
    magnitude: Address,
    norm_squared: [Address; 3],
    kind: Kind,
    rank: u32,
    width: u32,
    stride: u32,
    low_stride: u32,
    scale: f32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Adapt {
    terms: [Term; MAX_TERMS],
    count: u32,
    rows: u32,
}

impl Operation for Adapt {
    fn launches(&self) -> impl IntoIterator<Item = Launch> {
        let widest = self.terms.iter().fold(0, |widest, term| term.width.max(widest));
        [("add_terms", [self.rows as usize, blocks(widest), self.count as usize])]
    }

    unsafe fn plain(&self) {
        for term in &self.terms[..self.count as usize] {
            let (mut b, t) = (vec![0.0; term.rank as usize], term.scale);
            for col in 0..term.width as usize {
                // SAFETY: the caller's promise.
                unsafe {
                    let at = |vector: Address| (vector.0 != 0).then(|| vector.read::<f32>(col, 1)[0]);
                    let [one, once, twice] = term.norm_squared.map(|vector| at(vector).unwrap_or_default());
                    let norm = (one + t * (once + t * twice)).max(f32::MIN_POSITIVE).sqrt();
                    if !b.is_empty() {
                        term.b.widen(term.kind, col, &mut b);
                    }
                    for row in 0..self.rows as usize {
                        let low =
                            if b.is_empty() { &[] } else { term.low.read(row * term.low_stride as usize, b.len()) };
                        let y = &mut term.y.write::<f32>(row * term.stride as usize + col, 1)[0];
                        *y += t * (dot(&b, low) + at(term.offsets).unwrap_or_default());
                        *y *= at(term.magnitude).map_or(1.0, |magnitude| magnitude / norm);
                    }
                }
            }
        }
    }
}

impl Gpu {
    /// Takes `x`, after `norm` (its weights and epsilon) if there is one, through each of `products`. With `up`
    /// there is only one, whose result is `curve(product) * up(x)`.
    pub fn multiply(
        &self,
        x: &Rows,
        norm: Option<(&Rows, f32)>,
        products: &[Product],
        up: Option<(Curve, &Floats)>,
    ) -> Result<()> {
        let (curve, up) = up.unzip();
        assert!(x.len() == x.count * x.width && norm.is_none_or(|(weights, _)| weights.len() == x.width));
        assert!(up.is_none_or(|up| matches!(products, [gate] if up.is_like(gate.weights))));
        for products in products.chunks(MAX_PARTS) {
            let mut multiply = Multiply {
                x: x.address(),
                norm: Address::of(norm.map(|(weights, _)| weights)),
                up: up.map_or(Address(0), |up| up.address),
                inputs: x.count as u32,
                cols: x.width as u32,
                count: products.len() as u32,
                eps: norm.map_or(0.0, |(_, eps)| eps),
                curve: curve.unwrap_or(Curve::zeroed()),
                ..Multiply::zeroed()
            };
            let mut end = 0;
            for (part, Product { weights, out, adds }) in multiply.parts.iter_mut().zip(products) {
                assert!(weights.cols == x.width && out.len() == x.count * weights.rows);
                end += weights.rows.div_ceil(if up.is_some() { STRIP / 2 } else { STRIP }) as u32;
                let (kind, rows) = (weights.kind, weights.rows as u32);
                *part = Part { weights: weights.address, out: out.address(), kind, rows, adds: (*adds).into(), end };
            }
            // SAFETY: the shapes have been checked.
            unsafe { self.run(&multiply, &products[0].out) }?;
        }
        Ok(())
    }

    /// Each has its own `y`, and all have as many rows.
    pub fn update(&self, updates: &[Update]) -> Result<()> {
        for updates in updates.chunks(MAX_TERMS) {
            let rows = updates[0].y.count;
            let mut adapt = Adapt { count: updates.len() as u32, rows: rows as u32, ..Adapt::zeroed() };
            for (term, &Update { ref y, ref product, offsets, dora, scale }) in adapt.terms.iter_mut().zip(updates) {
                let vectors = dora.iter().flat_map(|dora| dora.norm_squared.iter().chain([&dora.magnitude]));
                assert!(y.count == rows && vectors.chain(offsets).all(|vector| vector.len() == y.width));
                (term.y, term.width, term.stride) = (y.address(), y.width as u32, y.stride as u32);
                (term.offsets, term.scale) = (Address::of(offsets), scale);
                if let Some((b, low)) = product {
                    assert!((b.rows, b.cols, rows) == (y.width, low.width, low.count));
                    (term.b, term.kind, term.rank) = (b.address, b.kind, b.cols as u32);
                    (term.low, term.low_stride) = (low.address(), low.stride as u32);
                }
                if let Some(dora) = dora {
                    term.magnitude = dora.magnitude.address();
                    term.norm_squared = dora.norm_squared.each_ref().map(Rows::address);
                }
            }
            // SAFETY: the shapes have been checked.
            unsafe { self.run(&adapt, &updates[0].y) }?;
        }
        Ok(())
    }
}
