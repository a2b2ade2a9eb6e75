//! Open files that stay within the process's limit on descriptors, however many there are.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

/// Half of the lowest common limit, which is that of macOS.
const MAX_HELD: usize = 128;

static HELD: AtomicUsize = AtomicUsize::new(0);

/// A file that is kept open while few are, and otherwise opened again for each use.
pub(super) struct Descriptor {
    path: PathBuf,
    reopen: OpenOptions,
    held: Option<File>,
}

impl Descriptor {
    /// Takes over `file`, which `reopen` can open again at `path`.
    pub(super) fn new(file: File, path: PathBuf, reopen: &OpenOptions) -> Self {
        let room = HELD.fetch_add(1, Ordering::Relaxed) < MAX_HELD;
        if !room {
            HELD.fetch_sub(1, Ordering::Relaxed);
        }
        Self { path, reopen: reopen.clone(), held: room.then_some(file) }
    }

    /// The same file, holding no descriptor.
    pub(super) fn unheld(&self) -> Self {
        Self { path: self.path.clone(), reopen: self.reopen.clone(), held: None }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn with<T>(&self, action: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        match &self.held {
            Some(file) => action(file),
            None => action(&self.reopen.open(&self.path)?),
        }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if self.held.is_some() {
            HELD.fetch_sub(1, Ordering::Relaxed);
        }
    }
}
