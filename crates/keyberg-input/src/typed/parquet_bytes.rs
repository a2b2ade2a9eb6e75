//! Serves the Parquet decoder's many small reads from a few large ones.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::file::reader::{ChunkReader, Length};

use crate::store::Store;

/// Reads ahead by `step` bytes within `span`, and remembers the last read.
#[derive(Clone)]
pub struct Window {
    store: Store,
    span: Range<u64>,
    step: u64,
    held: Arc<Mutex<(u64, Bytes)>>,
}

impl Window {
    pub fn new(store: &Store, span: Range<u64>, step: u64) -> Self {
        Self { store: store.clone(), span, step, held: Arc::default() }
    }

    /// At least `length` bytes from `start` on.
    pub fn fetch(&self, start: u64, length: usize) -> io::Result<Bytes> {
        let mut held = self.held.lock();
        let end = start.saturating_add(length as u64);
        if held.1.is_empty() || start < held.0 || end > held.0 + held.1.len() as u64 {
            let is_one_step = self.span.end.saturating_sub(self.span.start) <= self.step;
            let from = if is_one_step { start.min(self.span.start) } else { start };
            let ahead = start.saturating_add(self.step).min(self.span.end).min(self.store.size());
            *held = (from, self.store.read(from..end.max(ahead))?);
        }
        Ok(held.1.slice((start - held.0) as usize..))
    }
}

impl Length for Window {
    fn len(&self) -> u64 {
        self.store.size()
    }
}

impl ChunkReader for Window {
    type T = Cursor;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Cursor> {
        Ok(Cursor { window: self.clone(), next: start, ready: Bytes::new() })
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.fetch(start, length)?.slice(..length))
    }
}

pub struct Cursor {
    window: Window,
    next: u64,
    ready: Bytes,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ready.is_empty() && self.next < self.window.len() {
            self.ready = self.window.fetch(self.next, 1)?;
            self.next += self.ready.len() as u64;
        }
        crate::store::drain(&mut self.ready, buffer)
    }
}
