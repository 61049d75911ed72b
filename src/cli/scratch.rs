//! A folder in `TMPDIR` that the next command removes if this one is killed.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use tempfile::TempDir;

use crate::error::{AtPath, Result};

/// Whatever starts so is removed, so it is no name that an auditor would give a copy of the logs.
const PREFIX: &str = ".door-scratch-removed-when-unlocked-";

/// It is removed when dropped.
pub struct Scratch {
    folder: TempDir,
    /// While it is held, no other command takes the folder for a killed one's.
    _held: File,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let parent = std::env::temp_dir();
        let folder = TempDir::with_prefix_in(PREFIX, &parent).at("write in", &parent)?;
        let held = File::open(folder.path()).and_then(|it| it.lock().map(|()| it)).at("lock", folder.path())?;
        sweep(&parent);
        Ok(Self { folder, _held: held })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// An empty folder stays, since its command may be about to lock it.
fn sweep(parent: &Path) {
    let user = rustix::process::geteuid().as_raw();
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let path = entry.path();
        let is_left = entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.metadata().is_ok_and(|it| it.is_dir() && it.uid() == user)
            && fs::read_dir(&path).is_ok_and(|mut inside| inside.next().is_some())
            && File::open(&path).is_ok_and(|folder| folder.try_lock().is_ok());
        if is_left {
            let _ = fs::remove_dir_all(path);
        }
    }
}
