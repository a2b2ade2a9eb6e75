//! Makes local files and folders durable on background threads.
//!
//! A file system commits its journal once for all the syncs that are waiting, so many at once cost little more than one.

use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::Pending;
use super::descriptor::Descriptor;
use crate::{Error, Result};

const MAX_THREADS: usize = 16;
const IDLE_LIFETIME: Duration = Duration::from_secs(10);

struct Pool {
    jobs: VecDeque<Box<dyn FnOnce() + Send>>,
    threads: usize,
}

static POOL: Mutex<Pool> = Mutex::new(Pool { jobs: VecDeque::new(), threads: 0 });
static JOB_ADDED: Condvar = Condvar::new();

/// Folders in which this process has made a folder since it last synced them.
static GROWN: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// Starts to sync the contents of a file.
pub(super) fn file(file: Descriptor) -> Pending {
    in_background(move || file.with(File::sync_data).map_err(|cause| Error::io("sync", file.path().display(), cause)))
}

/// Starts to sync the entries of a folder.
pub(super) fn folder(path: PathBuf) -> Pending {
    in_background(move || {
        let sync = || File::open(&path)?.sync_all();
        let mut grown = GROWN.lock();
        // A grown folder stays locked until it is synced, so that nobody takes it for durable too early.
        let result = if grown.contains(&path) {
            sync().inspect(|()| _ = grown.remove(&path))
        } else {
            drop(grown);
            sync()
        };
        result.map_err(|cause: io::Error| Error::io("sync", path.display(), cause))
    })
}

/// Makes a folder that survives a power cut.
pub(crate) fn create_durable_folder(path: &Path) -> Result<()> {
    create_folder(path).map_err(|cause| Error::io("create", path.display(), cause))?;
    entries_leading_to(path).wait()
}

/// Makes a folder and its missing ancestors, and remembers what that leaves to sync.
pub(super) fn create_folder(path: &Path) -> io::Result<()> {
    let mut grown = GROWN.lock();
    let missing = path.ancestors().take_while(|folder| !folder.exists());
    grown.extend(missing.filter_map(Path::parent).map(Path::to_owned));
    fs::create_dir_all(path)
}

/// The folders to sync for a new file to be found after a power cut.
pub(super) fn entries_leading_to(file: &Path) -> Pending {
    let grown = GROWN.lock();
    let above = file.ancestors().skip(2).filter(|folder| grown.contains(*folder));
    Pending::entries_of(file.parent().into_iter().chain(above).map(Path::to_owned).collect())
}

fn in_background(job: impl FnOnce() -> Result<()> + Send + 'static) -> Pending {
    let (sender, receiver) = mpsc::sync_channel(1);
    let mut pool = POOL.lock();
    pool.jobs.push_back(Box::new(move || drop(sender.send(job()))));
    if !JOB_ADDED.notify_one() && pool.threads < MAX_THREADS {
        pool.threads += 1;
        drop(pool);
        if thread::Builder::new().name("keyberg-fsync".into()).spawn(|| work(IDLE_LIFETIME)).is_err() {
            work(Duration::ZERO);
        }
    }
    Pending::new(move || receiver.recv().unwrap_or_else(|_| Err(Error::unavailable("a file sync was abandoned"))))
}

fn work(idle_lifetime: Duration) {
    let mut pool = POOL.lock();
    loop {
        if let Some(job) = pool.jobs.pop_front() {
            parking_lot::MutexGuard::unlocked(&mut pool, job);
        } else if JOB_ADDED.wait_for(&mut pool, idle_lifetime).timed_out() && pool.jobs.is_empty() {
            pool.threads -= 1;
            return;
        }
    }
}
