//! KV pages on a candle device.

use candle_core::{DType, Device, IndexOp, Tensor};

use crate::engine::backend::Batch;
use crate::engine::kv::{PAGE_TOKENS, PageCopy, PageId};
use crate::engine::model::Spec;
use crate::error::Result;

pub struct Pages {
    device: Device,
    shape: [usize; 5],
    /// Each `[layers, keys and values, kv_heads, PAGE_TOKENS, head_dim]` in f16, made when first written.
    pages: Vec<Tensor>,
}

impl Pages {
    pub fn new(spec: &Spec, device: &Device) -> Self {
        Self {
            device: device.clone(),
            shape: [spec.layers, 2, spec.kv_heads, PAGE_TOKENS, spec.head_dim],
            pages: Vec::new(),
        }
    }

    fn commit(&mut self, id: PageId) -> Result<&Tensor> {
        while self.pages.len() <= id {
            self.pages.push(Tensor::zeros(&self.shape[..], DType::F16, &self.device)?);
        }
        Ok(&self.pages[id])
    }

    /// Stores `entries` (`[keys and values, kv_heads, rows, head_dim]`) in the rows' slots.
    pub fn write(&mut self, batch: &Batch, layer: usize, entries: &Tensor) -> Result<()> {
        let entries = entries.clamp(-65504_f32, 65504_f32)?.to_dtype(DType::F16)?;
        for (mut first, run) in batch.runs() {
            for rows in run.chunk_by(|_, next| next.position % PAGE_TOKENS != 0) {
                let page = self.commit(batch.sequences[rows[0].sequence][rows[0].position / PAGE_TOKENS])?;
                page.get(layer)?.slice_set(
                    &entries.narrow(2, first, rows.len())?.contiguous()?,
                    2,
                    rows[0].position % PAGE_TOKENS,
                )?;
                first += rows.len();
            }
        }
        Ok(())
    }

    /// One head's first `len` keys and values, each `[len, head_dim]` in `f32`.
    pub fn read(&self, pages: &[PageId], layer: usize, kv_head: usize, len: usize) -> Result<(Tensor, Tensor)> {
        let gather = |which: usize| {
            let parts = pages[..len.div_ceil(PAGE_TOKENS)].iter().map(|&id| self.pages[id].i((layer, which, kv_head)));
            Tensor::cat(&parts.collect::<Result<Vec<_>, _>>()?, 0)?.narrow(0, 0, len)?.to_dtype(DType::F32)
        };
        Ok((gather(0)?, gather(1)?))
    }

    pub fn copy(&mut self, PageCopy { from, to }: PageCopy) -> Result<()> {
        self.commit(to)?;
        self.pages[to] = self.pages[from].copy()?;
        Ok(())
    }
}
