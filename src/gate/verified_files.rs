//! The gate's view of the store: which files the keeper has verified, and as what.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::rc::Rc;

use quick_cache::unsync::Cache;
use rustix::fs::{Mode, OFlags, openat};
use tokio::sync::oneshot;
use tracing_mutex::parkinglot::{Mutex, RwLock};

use super::Gate;
use super::loops::Loops;
use crate::digest::{Blob, Digest};
use crate::link::{FileState, FromGate};
use crate::store::Stamp;

const MOST_OPEN_FILES: u64 = 4096;

/// One for all loops.
pub struct VerifiedFiles {
    folder: File,
    /// How many files one loop may keep open.
    most_open: u64,
    states: RwLock<HashMap<Digest, FileState>>,
    waiting: Mutex<HashMap<Digest, Vec<oneshot::Sender<()>>>>,
}

/// One loop's open files.
pub struct OpenFiles {
    verified: &'static VerifiedFiles,
    /// Each with a stamp that the keeper gave it.
    open: RefCell<Cache<Digest, Stored>>,
}

/// Evidence that a file is the one that the keeper hashed.
#[derive(Clone)]
pub struct Stored {
    file: Rc<File>,
    digest: Digest,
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

    /// Has the keeper hash it again and raise the alarm, even if no client asks for it after this.
    pub fn report_if_changed(&self, gate: &Gate) {
        if self.unchanged().is_err() {
            gate.ask(FromGate::Need(self.digest));
        }
    }
}

impl VerifiedFiles {
    pub fn new(folder: File, descriptors: u64) -> Self {
        let most_open = descriptors.clamp(1, MOST_OPEN_FILES);
        Self { folder, most_open, states: RwLock::default(), waiting: Mutex::default() }
    }

    /// Takes the keeper's word on each file, or with `None` forgets it.
    pub fn update(&self, files: impl Iterator<Item = (Digest, Option<FileState>)>, loops: &Loops) {
        let (mut changed, mut waiters) = (Vec::new(), Vec::new());
        for (digest, state) in files {
            let before = match state {
                Some(state) => self.states.write().insert(digest, state),
                None => self.states.write().remove(&digest),
            };
            if matches!(before, Some(FileState::Ready(_))) && before != state {
                changed.push(digest);
            }
            waiters.extend(self.waiting.lock().remove(&digest));
        }
        if !changed.is_empty() {
            loops.give_each(move |gate| gate.files.close(&changed));
        }
        // Dropping them wakes them.
        drop(waiters);
    }

    /// The receiver ends when the keeper has next spoken of the file.
    fn ask_keeper(&self, gate: &Gate, digest: Digest) -> oneshot::Receiver<()> {
        let ((wake, woken), mut waiting) = (oneshot::channel(), self.waiting.lock());
        let waiters = waiting.entry(digest).or_default();
        if waiters.is_empty() {
            gate.ask(FromGate::Need(digest));
        }
        waiters.push(wake);
        woken
    }
}

impl OpenFiles {
    pub fn new(verified: &'static VerifiedFiles) -> Self {
        Self { verified, open: Cache::new(verified.most_open as usize).into() }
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
        let _ = self.verified.ask_keeper(gate, blob.sha256).await;
        self.look(blob)
    }

    fn close(&self, digests: &[Digest]) {
        for digest in digests {
            self.open.borrow_mut().remove(digest);
        }
    }

    /// `Err(Ready)` is a file that is no longer as the keeper saw it.
    fn look(&self, blob: Blob) -> Result<Stored, FileState> {
        let state = self.verified.states.read().get(&blob.sha256).copied().unwrap_or(FileState::Absent);
        let FileState::Ready(stamp) = state else { return Err(state) };
        if stamp.size != blob.size {
            return Err(FileState::Mismatched);
        }
        if let Some(stored) = self.if_open(blob) {
            return Ok(stored);
        }
        // Without waiting, in case someone has put a pipe in the file's place.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let file = openat(&self.verified.folder, blob.sha256.to_string(), flags, Mode::empty()).map_err(|_| state)?;
        let stored = Stored { file: Rc::new(file.into()), digest: blob.sha256, stamp };
        stored.unchanged().map_err(|_| state)?;
        self.open.borrow_mut().insert(blob.sha256, stored.clone());
        Ok(stored)
    }
}
