//! Adds adapters' terms to a product.

use std::time::Instant;

use candle_core::Tensor;

use super::{Candle, Linear, Matrix};
use crate::engine::job::Cancel;
use crate::error::Result;

impl Candle {
    /// `reduce` takes the input through a term's A.
    pub(super) fn add_terms(
        &self,
        mut y: Tensor,
        linear: &Linear,
        reduce: impl Fn(&Matrix) -> Result<Tensor>,
        cancel: &Cancel,
    ) -> Result<Tensor> {
        for added in linear.terms() {
            let started = Instant::now();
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
            self.adapter_time.update(|time| time + started.elapsed());
        }
        Ok(y)
    }
}
