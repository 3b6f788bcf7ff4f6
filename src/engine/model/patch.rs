//! What an adapter changes in a decoder, and the weights as a forward pass sees them through a stack of adapters.
//!
//! Nothing is merged into the base, so a swap moves no weights and an empty stack is the base exactly.

use std::ops::Range;
use std::sync::Arc;

use super::{Linear, Slot};
use crate::engine::format::Tensor;

/// The highest rank of a term. Published adapters reach 512.
pub const MAX_RANK: usize = 1024;

/// One slot's change, as read from a file: every shape fits, and the rows are in the decoder's order.
pub struct Change {
    pub slot: Slot,
    /// Takes the place of the matrix.
    pub matrix: Option<Tensor>,
    /// A head that is tied to the embedding, or the other way round, gets the new matrix too.
    pub follows_ties: bool,
    /// Takes the place of the bias, or of a norm's weights.
    pub vector: Option<Vec<f32>>,
    pub term: Option<Term<Tensor, Tensor>>,
    /// Makes the term a DoRA.
    pub magnitude: Option<Tensor>,
}

/// `y += strength * scale * (B(Ax) + bias)`, where the strength is the user's.
pub struct Term<M, V> {
    /// `[rank, in]`; for the embedding `[vocab, rank]`, so that a token's column is a row
    pub a: M,
    /// `[out, rank]`
    pub b: M,
    pub scale: f32,
    pub bias: Option<V>,
}

/// After its term, `y *= magnitude / norm`, where `norm` is that of each row of `W + t * BA`, and `t` is the term's
/// whole scale. Its square is a polynomial in `t`, so another strength needs no second look at `W`.
pub struct Dora<V> {
    pub magnitude: V,
    /// The coefficients of 1, `t` and `t * t`.
    pub norm_squared: [V; 3],
}

/// A [`Change`] as a back end holds it.
pub struct Patch<M, V> {
    pub matrix: Option<Arc<M>>,
    pub vector: Option<V>,
    pub term: Option<Term<M, V>>,
    pub dora: Option<Dora<V>>,
}

impl<M, V> Default for Patch<M, V> {
    fn default() -> Self {
        Self { matrix: None, vector: None, term: None, dora: None }
    }
}

/// An adapter's patches, by [`Slot::index`].
pub type Patches<M, V> = Vec<Patch<M, V>>;

/// An adapter in a stack.
#[derive(Clone)]
pub struct Applied<P> {
    pub patches: P,
    pub strength: f32,
    /// The one row of a batch that its terms are for; `None` is all. What it replaces is always replaced for all.
    pub row: Option<usize>,
}

impl<P> Applied<P> {
    pub fn new(patches: P, strength: f32) -> Self {
        Self { patches, strength, row: None }
    }

    pub fn with<Q>(&self, patches: Q) -> Applied<Q> {
        Applied { patches, strength: self.strength, row: self.row }
    }
}

/// The active adapters in order.
pub struct Stack<M, V>(pub Vec<Applied<Arc<Patches<M, V>>>>);

impl<M, V> Stack<M, V> {
    pub fn norm<'a>(&'a self, slot: Slot, base: &'a V) -> &'a V {
        self.patches(slot).find_map(|own| own.patches.vector.as_ref()).unwrap_or(base)
    }

    pub fn linear<'a>(&'a self, slot: Slot, base: &'a Linear<M, V>) -> Projection<'a, M, V> {
        Projection {
            matrix: self.patches(slot).find_map(|own| own.patches.matrix.as_deref()).unwrap_or(&base.matrix),
            bias: self.patches(slot).find_map(|own| own.patches.vector.as_ref()).or(base.bias.as_ref()),
            stack: self,
            slot,
        }
    }

    fn patches(&self, slot: Slot) -> impl Iterator<Item = Applied<&Patch<M, V>>> {
        let index = slot.index();
        self.0.iter().filter_map(move |applied| Some(applied.with(applied.patches.get(index)?)))
    }
}

/// `y = Wx`, then each term in turn, then the bias.
pub struct Projection<'a, M, V> {
    pub matrix: &'a M,
    pub bias: Option<&'a V>,
    stack: &'a Stack<M, V>,
    slot: Slot,
}

/// A term of an active adapter.
pub struct Added<'a, M, V> {
    pub term: &'a Term<M, V>,
    pub dora: Option<&'a Dora<V>>,
    /// The term's own scale times the strength.
    pub scale: f32,
    row: Option<usize>,
}

impl<M, V> Added<'_, M, V> {
    /// Those of a batch's `rows` that it is added to.
    #[inline(always)]
    pub fn among(&self, rows: Range<usize>) -> Range<usize> {
        match self.row {
            None => rows,
            Some(row) => row..row + usize::from(rows.contains(&row)),
        }
    }

    #[inline(always)]
    pub fn is_for(&self, row: usize) -> bool {
        self.row.is_none_or(|own| own == row)
    }
}

impl<'a, M, V> Projection<'a, M, V> {
    pub fn terms(&self) -> impl Iterator<Item = Added<'a, M, V>> + use<'a, M, V> {
        self.stack.patches(self.slot).filter_map(|Applied { patches: patch, strength, row }| {
            let term = patch.term.as_ref()?;
            Some(Added { term, dora: patch.dora.as_ref(), scale: term.scale * strength, row })
        })
    }
}
