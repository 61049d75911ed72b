//! Folders in the cache for `git` to work in. A killed command cannot remove its own, so the next one does.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::error::{AtPath, Result};

/// It is removed when dropped.
pub struct WorkFolder {
    folder: TempDir,
    /// While it is held, no other command takes the folder for a killed one's.
    _held: File,
}

impl WorkFolder {
    pub fn new(cache: &Path) -> Result<Self> {
        let parent = parent(cache);
        fs::create_dir_all(&parent).at("create", &parent)?;
        let locked = |path: &Path| File::open(path).and_then(|it| it.lock_shared().map(|()| it)).at("lock", path);
        let _no_sweep = locked(&parent)?;
        let folder = TempDir::new_in(std::path::absolute(&parent).at("find", &parent)?).at("write in", &parent)?;
        Ok(Self { _held: locked(folder.path())?, folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// What cannot be removed now is left to the next command.
pub(super) fn sweep(cache: &Path) {
    let unheld = |path: &Path| File::open(path).ok().filter(|folder| folder.try_lock().is_ok());
    let parent = parent(cache);
    let Some(_alone) = Some(&parent).filter(|it| it.is_dir()).and_then(|it| unheld(it)) else { return };
    for path in fs::read_dir(&parent).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if path.is_dir() && unheld(&path).is_some() {
            let _ = fs::remove_dir_all(path);
        }
    }
}

fn parent(cache: &Path) -> PathBuf {
    cache.join("git")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_in_use_is_not_swept() {
        let cache = tempfile::tempdir().unwrap();
        let folder = WorkFolder::new(cache.path()).unwrap();
        sweep(cache.path());
        assert!(folder.path().exists());
    }
}
