//! Signs and stores the log's checkpoints.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::fs::{CWD, OFlags, RenameFlags};
use tracing_mutex::parkinglot::{Mutex, MutexGuard};

use super::edge::Edge;
use super::{Folder, Note, Signer};
use crate::config::State;
use crate::error::Result;
use crate::files;

/// The log as it stood at one moment, ready to be signed while appends go on.
#[must_use]
pub struct Checkpoint {
    pub(super) publisher: Arc<Publisher>,
    pub(super) edge: Edge,
}

/// The only writer of a log's `checkpoint` file.
pub(super) struct Publisher {
    pub state: State,
    pub signer: Signer,
    /// Held while writing.
    newest: Mutex<String>,
    size: AtomicU64,
}

impl Checkpoint {
    /// Signs and stores this, unless a newer one is there already, and gives the newest.
    pub fn publish(self) -> Result<String> {
        let Publisher { state, signer, size, .. } = &*self.publisher;
        let mut newest = self.publisher.newest();
        if self.edge.tree.size() > size.load(Ordering::Relaxed) {
            let note = signer.sign(&self.edge.tree)?;
            store(state, note.as_bytes())?;
            *newest = note;
            size.store(self.edge.tree.size(), Ordering::Relaxed);
            self.edge.save(state, &signer.key);
        }
        Ok(newest.clone())
    }
}

/// A record may fit in its segment's last page when the disk has no room for another file. Unsigned, it would later look
/// like one that someone added. So a spare file is kept, which then changes places with the checkpoint.
fn store(state: &State, note: &[u8]) -> Result<()> {
    let (path, spare) = (Folder::at(state.audit()).checkpoint_path(), state.root().join("audit.spare"));
    let exchange = || -> io::Result<()> {
        let file = File::options().write(true).custom_flags(OFlags::NOFOLLOW.bits().cast_signed()).open(&spare)?;
        file.write_all_at(note, 0)?;
        file.set_len(note.len() as u64)?;
        file.sync_all()?;
        Ok(rustix::fs::renameat_with(CWD, &spare, CWD, &path, RenameFlags::EXCHANGE)?)
    };
    match files::replace(&path, note) {
        Ok(()) if !spare.metadata().is_ok_and(|found| found.len() > 0) => drop(files::replace(&spare, note)),
        Ok(()) => {}
        Err(_) if path.is_file() && exchange().is_ok() => {
            files::sync_folder(files::parent(&path))?;
            files::sync_folder(state.root())?;
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

impl Publisher {
    pub fn new(state: &State, signer: Signer, found: Note) -> Arc<Self> {
        Arc::new(Self { state: state.clone(), signer, newest: Mutex::new(found.text), size: found.size.into() })
    }

    /// How many records have been signed.
    pub fn size(&self) -> u64 {
        self.size.load(Ordering::Relaxed)
    }

    pub fn newest(&self) -> MutexGuard<'_, String> {
        self.newest.lock()
    }

    /// Turns every checkpoint still on its way into an old one, since the folder is about to hold another log.
    pub fn retire(&self) {
        let _writing = self.newest();
        self.size.store(u64::MAX, Ordering::Relaxed);
    }
}
