//! `store/damaged/`: a note for each file that was removed as damaged, until a door has raised its alert.
//!
//! Any command may be the first to find the damage. A note is an empty file, named `EXPECTED-FOUND-SIZE`.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;

use super::Store;
use crate::digest::{Blob, Digest};
use crate::files;

/// The rest wait for the next look.
const NOTES_AT_ONCE: usize = 1000;

impl Store {
    /// What each damaged file should have been, and what it was.
    pub fn damage(&self) -> Vec<(Digest, Blob)> {
        let read = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let [expected, found, size] = Vec::from_iter(name.split('-')).try_into().ok()?;
            Some((expected.parse().ok()?, Blob { sha256: found.parse().ok()?, size: size.parse().ok()? }))
        };
        fs::read_dir(self.notes()).into_iter().flatten().flatten().filter_map(read).take(NOTES_AT_ONCE).collect()
    }

    /// Whether the note is gone.
    pub fn forget_damage(&self, expected: Digest, found: Blob) -> bool {
        let path = self.note(expected, found);
        let error = fs::remove_file(&path).err().filter(|error| error.kind() != ErrorKind::NotFound);
        error
            .inspect(|error| tracing::warn!("remove {}, or each start alerts again: {error}", path.display()))
            .is_none()
    }

    pub(super) fn note_damage(&self, expected: Digest, found: Blob) {
        tracing::warn!("the store's file for sha256 {expected} had other bytes, and is removed");
        if let Err(error) = fs::create_dir_all(self.notes()).and_then(|()| File::create(self.note(expected, found))) {
            tracing::warn!("a door will not hear of that: {error}");
        }
    }

    fn notes(&self) -> PathBuf {
        files::parent(self.folder()).join("damaged")
    }

    fn note(&self, expected: Digest, found: Blob) -> PathBuf {
        self.notes().join(format!("{expected}-{}-{}", found.sha256, found.size))
    }
}
