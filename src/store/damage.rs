//! `store/damaged/`: a note for each file that had other bytes than its digest, until a door has raised its alert.
//!
//! Any command may be the first to find that. A note is an empty file, named `EXPECTED-FOUND-SIZE` and its [`Place`].

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;

use super::Store;
use crate::digest::{Blob, Digest};
use crate::files;

/// The rest wait for the next look.
const NOTES_AT_ONCE: usize = 1000;

#[derive(Clone, Copy)]
pub struct Damage {
    pub expected: Digest,
    pub found: Blob,
    pub place: Place,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Store,
    Upstream,
    Bucket,
}

impl Place {
    pub fn words(self) -> &'static str {
        match self {
            Self::Store => "in the store",
            Self::Upstream => "at the upstream",
            Self::Bucket => "in the bucket",
        }
    }

    fn ending(self) -> &'static str {
        match self {
            Self::Store => "",
            Self::Upstream => ".upstream",
            Self::Bucket => ".bucket",
        }
    }
}

impl Store {
    pub fn damage(&self) -> Vec<Damage> {
        let read = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let mut places = [Place::Upstream, Place::Bucket, Place::Store].into_iter();
            let (name, place) = places.find_map(|place| Some((name.strip_suffix(place.ending())?, place)))?;
            let [expected, found, size] = Vec::from_iter(name.split('-')).try_into().ok()?;
            let found = Blob { sha256: found.parse().ok()?, size: size.parse().ok()? };
            Some(Damage { expected: expected.parse().ok()?, found, place })
        };
        fs::read_dir(self.notes()).into_iter().flatten().flatten().filter_map(read).take(NOTES_AT_ONCE).collect()
    }

    /// Whether the note is gone.
    pub fn forget_damage(&self, damage: Damage) -> bool {
        let path = self.note(damage);
        let error = fs::remove_file(&path).err().filter(|error| error.kind() != ErrorKind::NotFound);
        error
            .inspect(|error| tracing::warn!("remove {}, or each start alerts again: {error}", path.display()))
            .is_none()
    }

    pub fn note_damage(&self, damage: Damage) {
        if let Err(error) = fs::create_dir_all(self.notes()).and_then(|()| File::create(self.note(damage))) {
            tracing::warn!("a door will not hear of the hash mismatch {}: {error}", damage.place.words());
        }
    }

    fn notes(&self) -> PathBuf {
        files::parent(self.folder()).join("damaged")
    }

    fn note(&self, Damage { expected, found, place }: Damage) -> PathBuf {
        self.notes().join(format!("{expected}-{}-{}{}", found.sha256, found.size, place.ending()))
    }
}
