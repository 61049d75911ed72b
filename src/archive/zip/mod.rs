//! ZIP archives. pip reads the central directory and uv streams the local headers, so both must tell one story.

mod layout;

use std::cell::Cell;
use std::collections::HashSet;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::rc::Rc;

use zip::ZipArchive;

use super::{Doubt, MEMBER_COUNT_LIMIT, member_path, read_member};
use crate::digest::Digest;

/// The most bytes of an archive's central directory, which the zip library holds several times over.
const LISTING_LIMIT: u64 = 64 << 20;
/// The most bytes of members that are read into memory, one after another.
const READ_LIMIT: u64 = 256 << 20;
/// PyPI's own limit on unpacking: this much, or this many times the archive if that is more.
const UNPACKED_FLOOR: u64 = 64 << 20;
const UNPACKED_RATIO: u64 = 50;

pub struct Zip<R> {
    archive: ZipArchive<Metered<BufReader<R>>>,
    size: u64,
    /// What members may still unpack to in memory.
    unpacked_left: u64,
    /// What may still be read of the archive itself.
    #[cfg(feature = "conda")]
    packed_left: Rc<Cell<u64>>,
}

/// A file of the archive.
pub struct Member {
    /// In the central directory.
    pub index: usize,
    /// Normalised.
    pub path: String,
    /// As listed.
    pub size: u64,
}

impl From<zip::result::ZipError> for Doubt {
    fn from(error: zip::result::ZipError) -> Self {
        match error {
            zip::result::ZipError::Io(error) => error.into(),
            error => Self::new(error),
        }
    }
}

impl<R: Read + Seek> Zip<R> {
    pub fn open(mut reader: R) -> Result<Self, Doubt> {
        let size = reader.seek(SeekFrom::End(0))?;
        let left = Rc::new(Cell::new(LISTING_LIMIT));
        let archive = ZipArchive::new(Metered { inner: BufReader::new(reader), left: left.clone() })?;
        left.set(READ_LIMIT);
        if archive.len() > MEMBER_COUNT_LIMIT {
            return Err(Doubt::new(format!("the archive is over the limit of {MEMBER_COUNT_LIMIT} members")));
        }
        Ok(Self {
            archive,
            size,
            unpacked_left: READ_LIMIT,
            #[cfg(feature = "conda")]
            packed_left: left,
        })
    }

    /// The files, as the central directory lists them.
    pub fn members(&self) -> Result<Vec<Member>, Doubt> {
        let mut members = Vec::with_capacity(self.archive.len());
        for index in 0..self.archive.len() {
            let entry = self.archive.by_index_data(index)?;
            if !entry.name_raw().ends_with(b"/") {
                members.push(Member { index, path: member_path(entry.name_raw()).0, size: entry.size() });
            } else if entry.size() > 0 {
                // conda reads a member whatever its name ends in.
                return Err(Doubt::at(&member_path(entry.name_raw()).0, "this folder has content, as a file does"));
            }
        }
        Ok(members)
    }

    /// As they are written, with the folders, by their indexes.
    pub fn names(&self) -> Result<Vec<String>, Doubt> {
        let name = |index| Ok(String::from_utf8_lossy(self.archive.by_index_data(index)?.name_raw()).into_owned());
        (0..self.archive.len()).map(name).collect()
    }

    pub fn read(&mut self, member: &Member) -> Result<Vec<u8>, Doubt> {
        let content = self.archive.by_index(member.index).map_err(|error| Doubt::at(&member.path, error))?;
        let bytes = read_member(&member.path, content)?;
        self.unpacked_left = (self.unpacked_left.checked_sub(bytes.len() as u64))
            .ok_or_else(|| Doubt::new("the members to inspect are over the limit of 256 MiB"))?;
        Ok(bytes)
    }

    /// For a member that is not held, and whose reader has a limit of its own.
    #[cfg(feature = "conda")]
    pub fn stream(
        &mut self,
        member: &Member,
        read: impl FnOnce(&mut dyn Read) -> Result<(), Doubt>,
    ) -> Result<(), Doubt> {
        self.packed_left.set(self.size.saturating_add(READ_LIMIT));
        read(&mut self.archive.by_index(member.index).map_err(|error| Doubt::at(&member.path, error))?)
    }

    /// Checks that every unpacker finds the same files, by accounting for every byte.
    pub fn verify(self) -> Result<(), Doubt> {
        self.verified_digests().map(drop)
    }

    /// As [`Self::verify`], and gives the digest of each member's content, by its index.
    pub fn verified_digests(mut self) -> Result<Vec<Digest>, Doubt> {
        let (mut entries, mut paths, mut unpacked) = (Vec::new(), HashSet::new(), 0u64);
        for index in 0..self.archive.len() {
            let entry = self.archive.by_index_data(index)?;
            let (path, bad_name) = member_path(entry.name_raw());
            bad_name.map_or(Ok(()), Err)?;
            if !entry.name_raw().ends_with(b"/") && !paths.insert(path.clone()) {
                return Err(Doubt::at(&path, "another member has this name"));
            }
            unpacked = unpacked.saturating_add(entry.size());
            entries.push(layout::Entry::new(&entry, path)?);
        }
        if unpacked > UNPACKED_FLOOR.max(self.size.saturating_mul(UNPACKED_RATIO)) {
            return Err(Doubt::new("the archive unpacks to over 64 MiB and over 50 times its size"));
        }
        self.archive.validate_header_consistency()?;
        let directory = self.archive.central_directory_start();
        layout::check(&mut self.archive.into_inner().inner, entries, directory)
    }
}

/// The zip library holds a whole directory in memory before its length can be asked.
struct Metered<R> {
    inner: R,
    left: Rc<Cell<u64>>,
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        let left = self.left.get().checked_sub(length as u64).ok_or_else(|| {
            io::Error::other("the archive is over the limit of 64 MiB of listings, or 256 MiB of members to inspect")
        })?;
        self.left.set(left);
        Ok(length)
    }
}

impl<R: Seek> Seek for Metered<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.inner.seek(to)
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        self.inner.stream_position()
    }
}
