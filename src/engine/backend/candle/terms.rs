//! Adds adapters' terms to a product.

use candle_core::Tensor;

use super::{Linear, Matrix};
use crate::engine::job::Cancel;
use crate::error::Result;

/// `reduce` takes the input through a term's A.
pub fn apply(
    mut y: Tensor,
    linear: &Linear,
    reduce: impl Fn(&Matrix) -> Result<Tensor>,
    cancel: &Cancel,
) -> Result<Tensor> {
    for added in linear.terms() {
        let (t, mut term) = (f64::from(added.scale), added.term.b.multiply(&reduce(&added.term.a)?, cancel)?);
        if let Some(bias) = &added.term.bias {
            term = term.broadcast_add(bias)?;
        }
        y = (y + (term * t)?)?;
        if let Some(dora) = added.dora {
            let [one, once, twice] = &dora.norm_squared;
            let norm = (one + ((once + (twice * t)?)? * t)?)?.maximum(f32::MIN_POSITIVE)?.sqrt()?;
            y = y.broadcast_mul(&(&dora.magnitude / norm)?)?;
        }
    }
    Ok(y)
}
