//! KV pages on a candle device, and the table through which kernels find them.

use std::sync::Arc;

use candle_core::DType;

use super::gpu::Gpu;
use super::kernels::Address;
use super::rows::Rows;
use crate::engine::backend::Batch;
use crate::engine::kv::{PageCopy, PageId};
use crate::error::Result;

/// Enough for 128,000 tokens. It grows past that.
pub const TABLE_PAGES: usize = 4096;

pub struct Pages {
    gpu: Arc<Gpu>,
    page_bytes: usize,
    /// Each is made when it is first needed, and never moves.
    pages: Vec<Rows>,
    /// The addresses of each sequence's pages, one sequence after another, in two words each.
    pub table: Rows,
    /// What `table` holds, so that a pass sends only what is new.
    sent: Vec<Address>,
}

impl Pages {
    pub fn new(gpu: &Arc<Gpu>, page_bytes: usize) -> Result<Self> {
        let table = Rows::lasting(gpu, TABLE_PAGES, 2, DType::U32)?;
        Ok(Self { gpu: gpu.clone(), page_bytes, pages: Vec::new(), table, sent: Vec::new() })
    }

    pub fn commit(&mut self, id: PageId) -> Result<&Rows> {
        while self.pages.len() <= id {
            self.pages.push(Rows::lasting(&self.gpu, 1, self.page_bytes / 4, DType::U32)?);
        }
        Ok(&self.pages[id])
    }

    /// Makes the table that of `batch`.
    pub fn begin(&mut self, batch: &Batch) -> Result<()> {
        let ids = batch.sequences.iter().copied().flatten();
        let addresses = ids.map(|&id| Ok(self.commit(id)?.address())).collect::<Result<Vec<_>>>()?;
        if addresses.len() > self.table.count {
            (self.table, self.sent) = (Rows::lasting(&self.gpu, 2 * addresses.len(), 2, DType::U32)?, Vec::new());
        }
        let same = self.sent.iter().zip(&addresses).take_while(|(sent, wanted)| sent == wanted).count();
        self.sent.truncate(same);
        self.gpu.put(bytemuck::cast_slice(&addresses[same..]), &self.table.rows(same..addresses.len()))?;
        self.sent = addresses;
        Ok(())
    }

    pub fn table_of(&self, batch: &Batch, sequence: usize) -> Rows {
        let first = batch.sequences[..sequence].iter().map(|pages| pages.len()).sum();
        self.table.rows(first..first + batch.sequences[sequence].len())
    }

    pub fn copy(&mut self, PageCopy { from, to }: PageCopy) -> Result<()> {
        self.commit(from.max(to))?;
        self.gpu.transfer(&self.pages[from], &self.pages[to])
    }

    pub fn clear(&mut self) {
        self.pages.clear();
    }
}
