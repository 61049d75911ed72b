//! The gate's view of the store: which files the keeper has verified, and as what.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::rc::Rc;

use quick_cache::unsync::Cache;
use rustix::fs::{Mode, OFlags, openat};
use tokio::sync::oneshot;

use super::Gate;
use crate::digest::{Blob, Digest};
use crate::link::{FileState, FromGate};
use crate::store::Stamp;

const MOST_OPEN_FILES: u64 = 4096;

pub struct VerifiedFiles {
    folder: File,
    files: RefCell<HashMap<Digest, FileState>>,
    /// Only what `files` has as ready, with that stamp.
    open: RefCell<Cache<Digest, Stored>>,
    waiting: RefCell<HashMap<Digest, Vec<oneshot::Sender<()>>>>,
}

/// Evidence that a file is the one that the keeper hashed.
#[derive(Clone)]
pub struct Stored {
    file: Rc<File>,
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

impl VerifiedFiles {
    pub fn new(folder: File, descriptors: u64) -> Self {
        let open = Cache::new(descriptors.min(MOST_OPEN_FILES) as usize).into();
        Self { folder, files: RefCell::default(), open, waiting: RefCell::default() }
    }

    /// The file, if it is open already and as it was verified.
    pub fn if_open(&self, blob: Blob) -> Option<Stored> {
        let open = self.open.borrow();
        open.get(&blob.sha256).filter(|stored| stored.stamp.size == blob.size && stored.unchanged().is_ok()).cloned()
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
                self.open.borrow_mut().remove(&digest);
            }
            self.waiting.borrow_mut().remove(&digest);
        }
    }

    pub fn forget(&self, digests: &[Digest]) {
        for digest in digests {
            self.files.borrow_mut().remove(digest);
            self.waiting.borrow_mut().remove(digest);
            self.open.borrow_mut().remove(digest);
        }
    }

    /// `Err(Ready)` is a file that is no longer as the keeper saw it.
    fn look(&self, blob: Blob) -> Result<Stored, FileState> {
        let state = self.files.borrow().get(&blob.sha256).copied().unwrap_or(FileState::Absent);
        let FileState::Ready(stamp) = state else { return Err(state) };
        if stamp.size != blob.size {
            return Err(FileState::Mismatched);
        }
        if let Some(stored) = self.if_open(blob) {
            return Ok(stored);
        }
        // Without waiting, in case someone has put a pipe in the file's place.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let file = openat(&self.folder, blob.sha256.to_string(), flags, Mode::empty()).map_err(|_| state)?;
        let stored = Stored { file: Rc::new(file.into()), stamp };
        stored.unchanged().map_err(|_| state)?;
        self.open.borrow_mut().insert(blob.sha256, stored.clone());
        Ok(stored)
    }
}
