//! `STATE/audit.ring`: where a busy log's newest batches are made durable, ahead of their segment.
//!
//! Syncing a file that has grown must also write its size, and on most file systems a journal. Syncing bytes
//! written over others takes half as long. The ring is reused from its start each time the segment is synced.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use super::reader::Position;
use super::{Folder, Signer, VerifierKey};
use crate::config::State;
use crate::error::{AtPath, Error, Result};
use crate::files;

/// What a segment may have to sync at once, while requests wait.
const SIZE: usize = 1 << 20;
const BLOCK: usize = 4096;
/// This many batches after each checkpoint go to the segment alone, so a quiet door or a command has no ring.
const QUIET_BATCHES: u32 = 8;
const FORMAT_VERSION: u64 = 1;
/// Six numbers: version, checksum, first `seq`, segment, offset, length. No record holds their zero bytes.
const HEAD: usize = 6 * 8;
const CHECKED_FROM: usize = 2 * 8;

pub struct Ring {
    path: PathBuf,
    log: Folder,
    /// Goes into each checksum, so that no batch is put back into another log.
    key: String,
    file: Option<File>,
    used: usize,
    batches_since_checkpoint: u32,
    /// Kept for its capacity.
    frame: Vec<u8>,
}

/// Whole records, and where they belong.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub first: u64,
    pub at: Position,
    pub lines: &'a [u8],
}

impl Ring {
    pub fn of(state: &State, key: &VerifierKey) -> Self {
        let (path, log, key) = (Self::path(state), Folder::at(state.audit()), key.to_string());
        Self { path, log, key, file: None, used: 0, batches_since_checkpoint: 0, frame: Vec::new() }
    }

    pub fn path(state: &State) -> PathBuf {
        state.root().join("audit.ring")
    }

    /// Whether `batch` is now on disk. If not, the segment must be synced.
    pub fn keep(&mut self, batch: Batch) -> bool {
        self.batches_since_checkpoint = self.batches_since_checkpoint.saturating_add(1);
        if self.batches_since_checkpoint <= QUIET_BATCHES || self.used + HEAD + batch.lines.len() > SIZE {
            return false;
        }
        self.write(batch).inspect_err(|_| self.note_checkpoint()).is_ok()
    }

    /// Whether it holds records that the segment has not synced.
    pub fn is_ahead(&self) -> bool {
        self.used > 0
    }

    pub fn note_synced_segment(&mut self) {
        self.used = 0;
    }

    pub fn note_checkpoint(&mut self) {
        self.batches_since_checkpoint = 0;
        // Syncing a file that has been removed succeeds, and keeps nothing.
        let inode = |found: io::Result<fs::Metadata>| found.ok().map(|found| found.ino());
        self.file.take_if(|file| inode(file.metadata()) != inode(fs::metadata(&self.path)));
    }

    /// The `seq` and place of its first record from `seq` on.
    pub fn start_from(&self, seq: u64) -> Result<Option<(u64, Position)>> {
        Ok(self.batches(&self.read()?).find(|batch| batch.first >= seq).map(|batch| (batch.first, batch.at)))
    }

    /// Writes the `wanted` batches into their segment again, and syncs it.
    pub fn restore(&self, wanted: impl Fn(&Batch) -> bool) -> Result<()> {
        let bytes = self.read()?;
        let batches: Vec<_> = self.batches(&bytes).filter(wanted).collect();
        let Some(Batch { at, .. }) = batches.first() else { return Ok(()) };
        let path = self.log.segment_path(at.segment);
        let segment = OpenOptions::new().write(true).open(&path).at("write", &path)?;
        let written = batches.iter().try_for_each(|batch| segment.write_all_at(batch.lines, batch.at.offset));
        written.and_then(|()| segment.sync_data()).at("write", &path)
    }

    /// Whether a power cut has left records here that their segment lacks.
    pub fn is_needed(state: &State) -> bool {
        let lacking = |ring: &Self, batch: Batch| {
            let mut found = vec![0; batch.lines.len()];
            let segment = File::open(ring.log.segment_path(batch.at.segment));
            segment.and_then(|segment| segment.read_exact_at(&mut found, batch.at.offset)).is_err()
                || found != batch.lines
        };
        let signer = (Self::path(state).exists() && state.signing_key().exists()).then(|| Signer::of(state).ok());
        signer
            .flatten()
            .map(|signer| Self::of(state, &signer.key))
            .is_some_and(|ring| ring.read().is_ok_and(|bytes| ring.batches(&bytes).any(|batch| lacking(&ring, batch))))
    }

    /// For when a new log starts: the ring may hold the last records of one that was moved away as evidence.
    pub fn set_aside(&self) -> Result<()> {
        if !self.path.exists() {
            return Ok(());
        }
        let aside = self.path.with_extension(format!("ring.{}", jiff::Timestamp::now().as_second()));
        tracing::warn!("{} is of an earlier log. Keep it with that log", aside.display());
        fs::rename(&self.path, aside).at("move", &self.path)
    }

    /// For when the segment is synced. A batch that failed must not come back over the one that takes its place.
    pub fn remove(&mut self) -> Result<()> {
        (self.file, self.used) = (None, 0);
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.at("remove", &self.path).and_then(|()| files::sync_folder(files::parent(&self.path))),
        }
    }

    fn write(&mut self, Batch { first, at, lines }: Batch) -> io::Result<()> {
        self.frame.clear();
        let head = [FORMAT_VERSION, 0, first, at.segment, at.offset, lines.len() as u64];
        self.frame.extend(head.map(u64::to_be_bytes).as_flattened());
        self.frame.extend_from_slice(lines);
        let checksum = self.checksum(&self.frame);
        self.frame[8..CHECKED_FROM].copy_from_slice(&checksum.to_be_bytes());
        let file = match self.file.take() {
            Some(file) => file,
            None => self.create()?,
        };
        let file = self.file.insert(file);
        file.write_all_at(&self.frame, self.used as u64)?;
        file.sync_data()?;
        self.used += self.frame.len();
        Ok(())
    }

    fn create(&self) -> io::Result<File> {
        // A log that was given a disk of its own must not depend on the state's.
        if fs::metadata(files::parent(&self.path))?.dev() != fs::metadata(&self.log.path)?.dev() {
            return Err(io::ErrorKind::CrossesDevices.into());
        }
        let mut file = File::create(&self.path)?;
        // A block at a time, or the kernel caches it in large pieces and handles a whole one for each batch.
        (0..SIZE / BLOCK).try_for_each(|_| file.write_all(&[0; BLOCK]))?;
        file.sync_all()?;
        File::open(files::parent(&self.path))?.sync_all()?;
        Ok(file)
    }

    fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match File::open(&self.path).and_then(|file| file.take(SIZE as u64).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            read => drop(read.at("read", &self.path)?),
        }
        match bytes.first_chunk().copied().map(u64::from_be_bytes) {
            Some(version) if (FORMAT_VERSION + 1..256).contains(&version) => {
                Err(Error::failed(format!("{} has version {version}. Upgrade door", self.path.display())))
            }
            _ => Ok(bytes),
        }
    }

    /// They end at one that was torn, or that is left from an earlier round.
    fn batches<'a>(&self, mut bytes: &'a [u8]) -> impl Iterator<Item = Batch<'a>> {
        let mut expected = None;
        std::iter::from_fn(move || {
            let head = bytes.first_chunk::<HEAD>()?.as_chunks().0;
            let [version, checksum, first, segment, offset, length] =
                std::array::from_fn(|index| u64::from_be_bytes(head[index]));
            let (frame, rest) = bytes.split_at_checked(HEAD.checked_add(length.try_into().ok()?)?)?;
            let follows = expected.is_none_or(|expected| expected == (segment, offset));
            (bytes, expected) = (rest, Some((segment, offset.checked_add(length)?)));
            (version == FORMAT_VERSION && follows && checksum == self.checksum(frame)).then(|| Batch {
                first,
                at: Position { segment, offset },
                lines: &frame[HEAD..],
            })
        })
    }

    fn checksum(&self, frame: &[u8]) -> u64 {
        let mut crc = flate2::Crc::new();
        crc.update(self.key.as_bytes());
        crc.update(&frame[CHECKED_FROM..]);
        crc.sum().into()
    }
}
