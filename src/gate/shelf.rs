//! The gate's view of the store: which files the keeper has verified, and as what.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::sync::Arc;

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use rustix::fs::{Mode, OFlags, openat};
use tokio::sync::oneshot;

use super::Gate;
use crate::digest::{Blob, Digest};
use crate::link::{FileState, FromGate};
use crate::store::Stamp;

const MOST_OPEN_FILES: u64 = 4096;

pub struct Shelf {
    folder: File,
    files: RefCell<HashMap<Digest, FileState>>,
    open: Cache<Digest, Arc<File>>,
    waiting: RefCell<HashMap<Digest, Vec<oneshot::Sender<()>>>>,
}

/// Evidence that a file is the one that the keeper hashed.
pub struct Stored {
    file: Arc<File>,
    stamp: Stamp,
}

impl Stored {
    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn unchanged(&self) -> io::Result<&File> {
        if Stamp::of(&self.file)? != self.stamp {
            return Err(io::Error::other("the file has changed since it was verified"));
        }
        Ok(&self.file)
    }
}

impl Shelf {
    pub fn new(folder: File, descriptors: u64) -> Self {
        let open = Cache::builder()
            .max_capacity(descriptors.min(MOST_OPEN_FILES))
            .eviction_policy(EvictionPolicy::lru())
            .build();
        Self { folder, files: RefCell::default(), open, waiting: RefCell::default() }
    }

    /// The file, after the keeper has hashed it again if its stamp changed, or fetched it if `on_demand`.
    pub async fn take(&self, gate: &Gate, blob: Blob, on_demand: bool) -> Result<Stored, FileState> {
        match self.look(blob) {
            Err(state) if on_demand || matches!(state, FileState::Ready(_)) => {}
            found => return found,
        }
        let (wake, woken) = oneshot::channel();
        {
            let mut waiting = self.waiting.borrow_mut();
            let waiters = waiting.entry(blob.sha256).or_default();
            if waiters.is_empty() {
                gate.ask(FromGate::Need(blob.sha256));
            }
            waiters.push(wake);
        }
        let _ = woken.await;
        self.look(blob)
    }

    pub fn update(&self, files: Vec<(Digest, FileState)>) {
        for (digest, state) in files {
            if self.files.borrow_mut().insert(digest, state).is_some_and(|before| before != state) {
                self.open.invalidate(&digest);
            }
            self.waiting.borrow_mut().remove(&digest);
        }
    }

    pub fn forget(&self, digests: &[Digest]) {
        for digest in digests {
            self.files.borrow_mut().remove(digest);
            self.waiting.borrow_mut().remove(digest);
            self.open.invalidate(digest);
        }
        // Or a deleted file would keep its space until the next request.
        self.open.run_pending_tasks();
    }

    /// `Err(Ready)` is a file that is no longer as the keeper saw it.
    fn look(&self, blob: Blob) -> Result<Stored, FileState> {
        let state = self.files.borrow().get(&blob.sha256).copied().unwrap_or(FileState::Absent);
        let FileState::Ready(stamp) = state else { return Err(state) };
        if stamp.size != blob.size {
            return Err(FileState::Mismatched);
        }
        let verified = |file| Some(Stored { file, stamp }).filter(|stored| stored.unchanged().is_ok());
        if let Some(stored) = self.open.get(&blob.sha256).and_then(verified) {
            return Ok(stored);
        }
        // Without waiting, in case someone has put a pipe in the file's place.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let file = openat(&self.folder, blob.sha256.to_string(), flags, Mode::empty()).map_err(|_| state)?;
        let stored = verified(Arc::new(file.into())).ok_or(state)?;
        self.open.insert(blob.sha256, stored.file.clone());
        Ok(stored)
    }
}
