//! A file on its way into the store, hashed while it is written.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use sha2::{Digest as _, Sha256};

use super::require_free_space;
use crate::digest::{Blob, Digest};
use crate::error::{AtPath, Result};
use crate::staged::Staged;

/// One sync at the end of a large file would stall the log's own syncs for as long as it takes.
const SYNC_EVERY: u64 = 4 << 20;
/// Linux caches a file in pieces no larger than the writes that made it, and sends large pieces with less work.
const WRITE_SIZE: usize = 256 << 10;

/// Dropping it removes the file.
pub struct Spool {
    file: BufWriter<Staged>,
    hasher: Sha256,
    size: u64,
    synced: u64,
    floor: u64,
    /// A shared lock on the folder, which tells [`sweep`] that a download is under way.
    _in_use: File,
}

/// Evidence that a spool's bytes are the pinned ones.
pub struct Verified {
    file: BufWriter<Staged>,
    blob: Blob,
    _in_use: File,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("hash mismatch: expected sha256 {expected}{}, got sha256 {} ({} bytes)",
    expected_size.map(|size| format!(" ({size} bytes)")).unwrap_or_default(), actual.sha256, actual.size)]
pub struct Mismatch {
    pub expected: Digest,
    pub expected_size: Option<u64>,
    pub actual: Blob,
}

impl Mismatch {
    pub fn at(&self, place: super::Place) -> super::Damage {
        super::Damage { expected: self.expected, found: self.actual, place }
    }
}

impl Spool {
    pub(super) fn new(folder: &Path, size: u64, floor: u64) -> Result<Self> {
        require_free_space(folder, floor.saturating_add(size))?;
        let in_use = File::open(folder).at("open", folder)?;
        in_use.lock_shared().at("lock", folder)?;
        let file = BufWriter::with_capacity(WRITE_SIZE, Staged::new_in(folder).at("write in", folder)?);
        Ok(Self { file, hasher: Sha256::new(), size: 0, synced: 0, floor, _in_use: in_use })
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).at("write in", self.file.get_ref().folder())?;
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
        if self.size - self.synced >= SYNC_EVERY {
            self.file.get_ref().file().sync_data().at("write in", self.file.get_ref().folder())?;
            self.synced = self.size;
            require_free_space(self.file.get_ref().folder(), self.floor)?;
        }
        Ok(())
    }

    /// The bytes written so far.
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn verify(self, expected: Digest, expected_size: Option<u64>) -> Result<Verified, Mismatch> {
        let verified = self.pin_as_found();
        let actual = verified.blob;
        if actual.sha256 != expected || expected_size.is_some_and(|size| size != actual.size) {
            return Err(Mismatch { expected, expected_size, actual });
        }
        Ok(verified)
    }

    /// For locking, where the upstream gave no digest: what arrived becomes the pin.
    pub fn pin_as_found(self) -> Verified {
        Verified { file: self.file, blob: Blob { sha256: self.hasher.into(), size: self.size }, _in_use: self._in_use }
    }
}

impl Verified {
    pub fn blob(&self) -> Blob {
        self.blob
    }

    /// Its bytes, to check by other hashes before the store gets them.
    pub fn read(&mut self) -> io::Result<File> {
        self.file.flush()?;
        self.file.get_ref().file().try_clone()
    }

    /// Moves the file to `path`, unless another download of the same bytes got there first.
    pub(super) fn publish(self, path: &Path) -> io::Result<Option<File>> {
        match seal(self.file)?.create(path) {
            Ok(file) => Ok(Some(file)),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// As [`Verified::publish`], in the place of whatever is there.
    pub(super) fn replace(self, path: &Path) -> io::Result<File> {
        seal(self.file)?.replace(path)
    }
}

fn seal(file: BufWriter<Staged>) -> io::Result<Staged> {
    let file = file.into_inner()?;
    file.file().set_permissions(Permissions::from_mode(0o444))?;
    file.file().sync_all()?;
    Ok(file)
}

/// Removes what killed processes left where files need names, unless a live one is downloading.
pub(super) fn sweep(folder: &Path) -> Result<()> {
    let lock = File::open(folder).at("open", folder)?;
    if lock.try_lock().is_ok() {
        for entry in fs::read_dir(folder).at("read", folder)? {
            let path = entry.at("read", folder)?.path();
            // The door makes no folder here, and the top of a file system has `lost+found`.
            if !path.is_dir() {
                fs::remove_file(&path).at("remove", &path)?;
            }
        }
    }
    Ok(())
}
