//! Operations that go over rows once.

use bytemuck::{Pod, Zeroable};

use super::{Address, Gpu, Kind, Launch, Operation, Rows, THREADS, blocks, normed, silu};
use crate::engine::backend::candle::matrix::Floats;
use crate::error::Result;

const PUT_WORDS: usize = 256;

/// The words travel as the kernel's arguments, which no device waits for.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Put {
    to: Address,
    count: u64,
    words: [u32; PUT_WORDS],
}

impl Operation for Put {
    fn launches(&self) -> impl IntoIterator<Item = Launch> {
        [("put_words", [1, 1, 1])]
    }

    unsafe fn plain(&self) {
        // SAFETY: the caller's promise.
        unsafe { self.to.write(0, self.count as usize) }.copy_from_slice(&self.words[..self.count as usize]);
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Transfer {
    from: Address,
    to: Address,
    count: u64,
}

impl Operation for Transfer {
    fn launches(&self) -> impl IntoIterator<Item = Launch> {
        [("transfer_words", [(self.count as usize).div_ceil(THREADS), 1, 1])]
    }

    unsafe fn plain(&self) {
        let count = self.count as usize;
        // SAFETY: the caller's promise.
        unsafe { self.to.write::<u32>(0, count).copy_from_slice(self.from.read(0, count)) };
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct LookUp {
    table: Address,
    ids: Address,
    out: Address,
    kind: Kind,
    cols: u32,
    rows: u64,
}

impl Operation for LookUp {
    fn launches(&self) -> impl IntoIterator<Item = Launch> {
        [("look_up", [self.rows as usize, blocks(self.cols), 1])]
    }

    unsafe fn plain(&self) {
        let cols = self.cols as usize;
        // SAFETY: the caller's promise.
        unsafe {
            for (row, &id) in self.ids.read::<u32>(0, self.rows as usize).iter().enumerate() {
                self.table.widen(self.kind, id as usize, self.out.write(row * cols, cols));
            }
        }
    }
}

/// `stream += addend`, then `out = norm(stream)`. Either half is left out if its addresses are none.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Norm {
    stream: Address,
    addend: Address,
    weights: Address,
    out: Address,
    width: u32,
    eps: f32,
    rows: u64,
}

impl Operation for Norm {
    fn launches(&self) -> impl IntoIterator<Item = Launch> {
        [("add_and_norm", [self.rows as usize, 1, 1])]
    }

    unsafe fn plain(&self) {
        let width = self.width as usize;
        for first in (0..self.rows as usize).map(|row| row * width) {
            // SAFETY: the caller's promise.
            unsafe {
                let x = self.stream.write::<f32>(first, width);
                if self.addend.0 != 0 {
                    x.iter_mut().zip(self.addend.read::<f32>(first, width)).for_each(|(x, more)| *x += more);
                }
                if self.weights.0 != 0 {
                    self.out.write(first, width).copy_from_slice(&normed(x, self.weights.read(0, width), self.eps));
                }
            }
        }
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Gate {
    gate: Address,
    up: Address,
    out: Address,
    strides: [u32; 2],
    width: u32,
    rows: u32,
}

impl Operation for Gate {
    fn launches(&self) -> impl IntoIterator<Item = Launch> {
        [("gate_rows", [self.rows as usize, blocks(self.width), 1])]
    }

    unsafe fn plain(&self) {
        let (width, [gate_stride, up_stride]) = (self.width as usize, self.strides.map(|stride| stride as usize));
        for row in 0..self.rows as usize {
            // SAFETY: the caller's promise.
            let (gate, up, out) = unsafe {
                let (gate, up) = (self.gate.read(row * gate_stride, width), self.up.read(row * up_stride, width));
                (gate, up, self.out.write::<f32>(row * width, width))
            };
            out.iter_mut()
                .zip(gate.iter().zip(up))
                .for_each(|(out, (&gate, up)): (_, (_, &f32))| *out = silu(gate) * up);
        }
    }
}

impl Gpu {
    /// Writes the start of `to`.
    pub fn put(&self, words: &[u32], to: &Rows) -> Result<()> {
        assert!(words.len() <= to.len());
        words.chunks(PUT_WORDS).enumerate().try_for_each(|(index, words)| {
            let mut put =
                Put { to: to.address().plus(4 * index * PUT_WORDS), count: words.len() as u64, ..Put::zeroed() };
            put.words[..words.len()].copy_from_slice(words);
            // SAFETY: the length has been checked.
            unsafe { self.run(&put, to) }
        })
    }

    pub fn transfer(&self, from: &Rows, to: &Rows) -> Result<()> {
        assert!(from.len() == to.len() && from.address() != to.address());
        // SAFETY: the length has been checked.
        unsafe { self.run(&Transfer { from: from.address(), to: to.address(), count: to.len() as u64 }, to) }
    }

    /// # Safety
    /// Each of `ids` is a row of `table`.
    pub unsafe fn look_up(&self, table: &Floats, ids: &Rows, out: &Rows) -> Result<()> {
        assert!(out.len() == ids.len() * table.cols);
        let (cols, rows) = (table.cols as u32, ids.len() as u64);
        let look_up =
            LookUp { table: table.address, ids: ids.address(), out: out.address(), kind: table.kind, cols, rows };
        // SAFETY: the length has been checked, and the caller vouches for the ids.
        unsafe { self.run(&look_up, out) }
    }

    /// `norm` is the weights, and where the normalised rows go.
    pub fn add_and_norm(
        &self,
        stream: &Rows,
        addend: Option<&Rows>,
        norm: Option<(&Rows, &Rows)>,
        eps: f32,
    ) -> Result<()> {
        let (weights, out) = norm.unzip();
        assert!(addend.into_iter().chain(out).all(|rows| rows.len() == stream.len()));
        assert!(weights.is_none_or(|weights| weights.len() == stream.width));
        let [addend, weights, out] = [addend, weights, out].map(Address::of);
        let (width, rows) = (stream.width as u32, stream.count as u64);
        // SAFETY: the lengths have been checked.
        unsafe { self.run(&Norm { stream: stream.address(), addend, weights, out, width, eps, rows }, stream) }
    }

    /// `out = silu(gate) * up`
    pub fn gate(&self, [gate, up]: [&Rows; 2], out: &Rows) -> Result<()> {
        assert!([gate, up].iter().all(|rows| rows.count * rows.width == out.len() && rows.width == out.width));
        let (strides, width, rows) = ([gate, up].map(|rows| rows.stride as u32), out.width as u32, out.count as u32);
        let gate = Gate { gate: gate.address(), up: up.address(), out: out.address(), strides, width, rows };
        // SAFETY: the shapes have been checked.
        unsafe { self.run(&gate, out) }
    }
}
