//! Products with adapters' terms, in as few launches as their types allow.

use std::sync::Arc;
use std::time::Instant;

use super::kernels::{FEW_ROWS, Product, Update};
use super::matrix::{Blocks, Matrix};
use super::rows::Rows;
use super::{Candle, Linear, only_mixed};
use crate::engine::backend::Batch;
use crate::error::Result;

pub(super) struct Input<'a> {
    pub rows: Rows,
    /// Has yet to be applied, which only the kernel for floats can do.
    pub norm: Option<&'a Rows>,
}

impl Input<'_> {
    pub fn of(rows: Rows) -> Self {
        Self { rows, norm: None }
    }
}

/// The matrix, and rows to add its product to.
type Wanted<'a> = (&'a Matrix, Option<Rows>);

impl Candle {
    fn multiply(&mut self, x: &Input, wanted: &[Wanted], batch: &Batch) -> Result<Vec<Rows>> {
        let (mut results, mut products, count) = (Vec::new(), Vec::new(), x.rows.count);
        let mut latest: Option<(&Arc<Blocks>, Rows)> = None;
        for (matrix, sum) in wanted {
            batch.cancel.check()?;
            results.push(match matrix {
                Matrix::Floats(weights) if count <= FEW_ROWS => {
                    let out = sum.clone().map_or_else(|| self.room(count, weights.rows), Ok)?;
                    products.push(Product { weights, out: out.clone(), adds: sum.is_some() });
                    out
                }
                Matrix::Floats(weights) => self.gpu.driver.multiply_many(&self.gpu, &x.rows, weights, batch.cancel)?,
                Matrix::Quantised(blocks, rows) => {
                    let whole = match latest.take().filter(|(done, _)| Arc::ptr_eq(done, blocks)) {
                        Some((_, whole)) => whole,
                        None => Rows::of_result(
                            &self.gpu,
                            &self.gpu.driver.multiply_blocks(&x.rows.tensor()?, &blocks.tensor)?,
                        )?,
                    };
                    latest.insert((blocks, whole)).1.cols(rows.clone())
                }
                Matrix::Expert(_) => return only_mixed(),
            });
        }
        self.gpu.multiply(&x.rows, x.norm.map(|norm| (norm, self.spec.norm_eps)), &products, None)?;
        Ok(results)
    }

    /// With `sum`, the one linear's product is added to that.
    pub(super) fn project(
        &mut self,
        x: &Input,
        linears: &[Linear],
        sum: Option<Rows>,
        batch: &Batch,
    ) -> Result<Vec<Rows>> {
        let terms = linears.iter().flat_map(|linear| linear.terms());
        let mut wanted: Vec<Wanted> = terms.map(|added| (&added.term.a, None)).collect();
        let factors = wanted.len();
        // An A is a few long rows, so it goes first, and is done by the time the base is.
        wanted.extend(linears.iter().map(|linear| (linear.matrix, sum.clone())));
        if factors == 0 || !batch.timed {
            let mut lows = self.multiply(x, &wanted, batch)?;
            let ys = lows.split_off(factors);
            return self.add_terms(linears, &ys, &lows).map(|()| ys);
        }
        let ys = self.multiply(x, &wanted[factors..], batch)?;
        self.gpu.wait()?;
        let started = Instant::now();
        let lows = self.multiply(x, &wanted[..factors], batch)?;
        self.add_terms(linears, &ys, &lows)?;
        self.gpu.wait()?;
        self.adapter_time += started.elapsed();
        Ok(ys)
    }

    /// `lows` has each term's input as its A has reduced it. Also adds the biases.
    pub(super) fn add_terms(&self, linears: &[Linear], ys: &[Rows], lows: &[Rows]) -> Result<()> {
        // A DoRA scales all that came before it, so each launch takes one term of each linear.
        let (mut launches, mut lows) = (Vec::<Vec<Update>>::new(), lows.iter());
        for (linear, y) in linears.iter().zip(ys) {
            let terms = linear.terms().map(|added| {
                let rows = added.among(0..y.count);
                Update {
                    y: y.rows(rows.clone()),
                    product: added.term.b.floats().zip(lows.next().map(|low| low.rows(rows))),
                    offsets: added.term.bias.as_ref(),
                    dora: added.dora,
                    scale: added.scale,
                }
            });
            let bias = linear.bias.map(|bias| Update {
                y: y.clone(),
                product: None,
                offsets: Some(bias),
                dora: None,
                scale: 1.0,
            });
            for (index, update) in terms.chain(bias).enumerate() {
                launches.resize_with(launches.len().max(index + 1), Vec::new);
                launches[index].push(update);
            }
        }
        let alike = launches.iter().flat_map(|updates| updates.chunk_by(|a, b| a.y.count == b.y.count));
        alike.into_iter().try_for_each(|updates| self.gpu.update(updates))
    }

    /// `act(gate(x)) * up(x)`, or of one linear `act(up(x))`.
    pub(super) fn activated(&mut self, x: &Input, linears: &[Linear], batch: &Batch) -> Result<Rows> {
        let curve = self.spec.activation.into();
        let plain = |linear: &&Linear| linear.bias.is_none() && linear.terms().next().is_none();
        match (x.norm, [0, 1].map(|at| linears.get(at).filter(plain).and_then(|linear| linear.matrix.floats()))) {
            (Some(norm), [Some(gate), Some(up)]) if gate.is_like(up) => {
                let out = self.room(x.rows.count, gate.rows)?;
                let gate = [Product { weights: gate, out: out.clone(), adds: false }];
                self.gpu.multiply(&x.rows, Some((norm, self.spec.norm_eps)), &gate, Some((curve, up))).map(|()| out)
            }
            _ => {
                let ys = self.project(x, linears, None, batch)?;
                let out = self.room(x.rows.count, ys[0].width)?;
                self.gpu.gate(curve, &ys[0], ys.get(1), &out).map(|()| out)
            }
        }
    }

    /// The rows `ids` of `matrix`, in `out` if that is given.
    ///
    /// # Safety
    /// Each of `ids` is a row of `matrix`, counted within all of its blocks.
    pub(super) unsafe fn look_up(&mut self, matrix: &Matrix, ids: &Rows, out: Option<Rows>) -> Result<Rows> {
        match matrix {
            Matrix::Floats(table) => {
                let out = out.map_or_else(|| self.room(ids.len(), table.cols), Ok)?;
                // SAFETY: the caller's promise.
                unsafe { self.gpu.look_up(table, ids, &out) }.map(|()| out)
            }
            Matrix::Quantised(blocks, _) => {
                let found = Rows::of_result(&self.gpu, &blocks.tensor.embedding(&ids.tensor()?.flatten_all()?)?)?;
                out.map_or(Ok(found.clone()), |out| self.gpu.transfer(&found, &out).map(|()| out))
            }
            Matrix::Expert(_) => only_mixed(),
        }
    }
}
