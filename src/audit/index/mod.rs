//! Finds one sandbox's records without reading the others. It is a cache: any of it may be deleted.
//!
//! It has a file for each segment, which counts while that segment's inode, size and ctime are what they were when it
//! was read. It lies outside the log's folder, which may be anyone's work. A false index can hide a record. It cannot
//! add or change one, since what is read must lead to the signed root. `door audit verify` never uses it.

mod entry;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::entry::{Entry, Key};
use super::excerpt::Excerpt;
use super::{Folder, Note, reader};
use crate::config::State;
use crate::digest::Digest;
use crate::error::{AtPath, Error, Result};
use crate::files;

/// After it come the segment's stamp, a CRC-32 of the rest, and an [`Entry`] in postcard.
const HEADER: &[u8] = b"necessary-door index version 1\n";
/// Enough for a segment of a hundred million records, as a fleet's copy may have. A larger one is read whole.
const ENTRY_LIMIT: u64 = 1 << 30;

#[derive(Clone)]
pub struct Index {
    folder: PathBuf,
    may_write: bool,
}

/// An index, and what is asked of it.
#[derive(Clone)]
pub struct Selection {
    index: Index,
    keys: Vec<Key>,
}

/// Where one segment's entry is, and how it starts while it is up to date.
struct Slot {
    path: PathBuf,
    start: Vec<u8>,
}

impl Index {
    /// Another user, root included, would leave files that the door could not replace.
    pub fn of(state: &State) -> Self {
        let is_own = fs::metadata(state.root()).is_ok_and(|found| found.uid() == rustix::process::geteuid().as_raw());
        let may_write = is_own && rustix::fs::access(state.root(), rustix::fs::Access::WRITE_OK).is_ok();
        Self { folder: state.cache().join("index-v1"), may_write }
    }

    pub fn at(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder).at("create", folder).map_err(Error::into_usage)?;
        Ok(Self { folder: folder.to_owned(), may_write: true })
    }

    /// The records of these sandboxes and all that checking them needs; `with_door` adds those about no sandbox.
    pub fn select(self, sandboxes: &[String], with_door: bool) -> Selection {
        let own = sandboxes.iter().map(|name| Key::sandbox(name));
        Selection { index: self, keys: own.chain([Key::STRUCTURE]).chain(with_door.then_some(Key::DOOR)).collect() }
    }

    /// Indexes one more segment of `log`, on one thread, and says whether it did.
    pub fn add_next(&self, log: &Folder) -> Result<bool> {
        let checkpoint = log.checkpoint()?;
        let is_lacking =
            |segment: &u64| self.slot(log, &checkpoint, *segment).is_some_and(|slot| slot.open().is_none());
        let Some(segment) = finished_segments(log)?.into_iter().find(is_lacking) else { return Ok(false) };
        self.build(log, &checkpoint, segment, 1).map_or(Ok(false), |(entry, slot)| slot.write(&entry).map(|()| true))
    }

    /// Removes what it has of any log but those with these checkpoints.
    pub fn keep_only(&self, checkpoints: &[Note]) {
        let kept: HashSet<_> = checkpoints.iter().map(|checkpoint| self.home(checkpoint)).collect();
        let found = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        found.filter(|path| !kept.contains(path)).for_each(|path| drop(fs::remove_dir_all(path)));
    }

    fn entry(&self, log: &Folder, checkpoint: &Note, segment: u64) -> Option<Entry> {
        self.slot(log, checkpoint, segment)?.read().or_else(|| {
            let (entry, slot) = self.build(log, checkpoint, segment, reader::cores())?;
            slot.write(&entry).unwrap_or_else(|error| tracing::warn!("the index is not kept: {error}"));
            Some(entry)
        })
    }

    fn build(&self, log: &Folder, checkpoint: &Note, segment: u64, threads: usize) -> Option<(Entry, Slot)> {
        let slot = self.slot(log, checkpoint, segment).filter(|_| self.may_write)?;
        let entry = Entry::of(log, segment, threads)?;
        (self.slot(log, checkpoint, segment)?.start == slot.start).then_some((entry, slot))
    }

    fn slot(&self, log: &Folder, checkpoint: &Note, segment: u64) -> Option<Slot> {
        let found = fs::metadata(log.stored_path(segment)).ok()?;
        let stamp = [found.ino(), found.len(), found.ctime() as u64, found.ctime_nsec() as u64].map(u64::to_be_bytes);
        Some(Slot {
            path: self.home(checkpoint).join(format!("{segment:020}")),
            start: [HEADER, stamp.as_flattened()].concat(),
        })
    }

    /// By the log's origin, which outlasts a rotation as its folder does not.
    fn home(&self, checkpoint: &Note) -> PathBuf {
        self.folder.join(format!("{:.32}", Digest::of(&checkpoint.origin)))
    }
}

impl Selection {
    /// The same logs, whose readers now pass over most of what was not asked for. What the index lacks is added to it
    /// first. Whatever goes wrong here only leaves more to read.
    pub fn narrow(&self, logs: &[Folder]) -> Vec<Folder> {
        logs.iter().map(|log| Folder { excerpt: self.excerpt(log).map(Arc::new), ..log.clone() }).collect()
    }

    fn excerpt(&self, log: &Folder) -> Option<Excerpt> {
        let (checkpoint, mut excerpt) = (log.checkpoint().ok()?, Excerpt::default());
        for segment in finished_segments(log).ok()? {
            // The signed root must not fall inside a gap.
            let is_signed = |entry: &Entry| segment.saturating_add(entry.records) <= checkpoint.size;
            if let Some(entry) = self.index.entry(log, &checkpoint, segment).filter(is_signed) {
                entry.select(segment, &self.keys, &mut excerpt);
            }
        }
        (!excerpt.chunks.is_empty()).then_some(excerpt)
    }
}

impl Slot {
    /// Past its start, if it is up to date.
    fn open(&self) -> Option<File> {
        let (mut file, mut start) = (File::open(&self.path).ok()?, vec![0; self.start.len()]);
        file.read_exact(&mut start).ok().filter(|()| start == self.start).map(|()| file)
    }

    fn read(&self) -> Option<Entry> {
        let mut bytes = Vec::new();
        self.open()?.take(ENTRY_LIMIT).read_to_end(&mut bytes).ok()?;
        let (_, entry) = bytes.split_first_chunk::<4>().filter(|(sum, entry)| **sum == checksum(entry))?;
        postcard::from_bytes(entry).ok()
    }

    fn write(&self, entry: &Entry) -> Result<()> {
        let (folder, entry) = (files::parent(&self.path), postcard::to_stdvec(entry).expect("all its lists are sized"));
        fs::create_dir_all(folder).at("create", folder)?;
        files::replace_secret(&self.path, &[&self.start[..], &checksum(&entry), &entry].concat())
    }
}

/// All but the one that a door may be writing.
fn finished_segments(log: &Folder) -> Result<Vec<u64>> {
    let mut segments = log.segments()?;
    if log.path.ends_with("audit") && State(files::parent(&log.path).into()).signing_key().exists() {
        segments.pop();
    }
    Ok(segments)
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum().to_be_bytes()
}
