//! Notices files, or the whole store, being deleted under the running door, so that they are fetched again.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use tokio::sync::watch;
use tracing_mutex::parkinglot::Mutex;

use super::Keeper;
use crate::error::{AtPath, Result};
use crate::store::Stamp;

/// A folder that changed more recently may still be changing, or change again within one tick of its clock.
const QUIET: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct StoreWatch {
    seen: Mutex<Seen>,
    unusable: AtomicBool,
    suspect: AtomicBool,
    /// The gate can read only the folder that it started with, so another folder needs another gate.
    pub replaced: watch::Sender<()>,
}

#[derive(Default)]
struct Seen {
    /// Kept open, so that a new folder cannot get its inode.
    folder: Option<File>,
    /// The folder's, when every ready file was last found in it.
    stamp: Option<Stamp>,
}

impl StoreWatch {
    /// What made one file unreadable has likely reached the others, and leaves no trace on their folder.
    pub fn suspect_all(&self) {
        self.suspect.store(true, Ordering::Relaxed);
    }

    /// Whether the folder is gone and cannot be made again.
    pub fn is_unusable(&self) -> bool {
        self.unusable.load(Ordering::Relaxed)
    }
}

impl Keeper {
    /// Blocks.
    pub(super) fn watch_store(&self) -> Result<()> {
        let outcome = self.mend_store().and_then(|()| self.filler.store().make_folders());
        self.store_watch.unusable.store(outcome.is_err(), Ordering::Relaxed);
        outcome
    }

    fn mend_store(&self) -> Result<()> {
        let (mut seen, path) = (self.store_watch.seen.lock(), self.filler.folder());
        let found = path.metadata().ok();
        let stamp = found.as_ref().map(Stamp::from);
        let is_suspect = self.store_watch.suspect.swap(false, Ordering::Relaxed);
        if stamp.is_some() && stamp == seen.stamp && !is_suspect {
            return Ok(());
        }
        seen.stamp = stamp.filter(|stamp| stamp.changed_before(SystemTime::now() - QUIET));
        self.recheck_ready_pins(is_suspect);
        let held = seen.folder.as_ref().and_then(|folder| folder.metadata().ok());
        if held.zip(found).is_none_or(|(held, found)| (held.dev(), held.ino()) != (found.dev(), found.ino())) {
            seen.stamp = None;
            self.filler.store().make_folders()?;
            if seen.folder.replace(File::open(path).at("open", path)?).is_some() {
                tracing::error!("{} was removed or replaced, so its files are being looked for again", path.display());
                self.store_watch.replaced.send_replace(());
            }
        }
        Ok(())
    }
}
