//! The segment that is being written: after each call it holds whole records and nothing else, and each of them is
//! on disk, here or in the ring.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::Folder;
use super::reader::Position;
use super::ring::{Batch, Ring};
use crate::error::{AtPath, Error, Result};
use crate::files;

pub struct Segment {
    path: PathBuf,
    file: File,
    /// Its device and inode.
    identity: (u64, u64),
    pub end: Position,
    /// Bytes that are no record may follow `end`, and a failed sync may have dropped some before it.
    untidy: bool,
}

impl Segment {
    /// Opens or makes the segment, cutting whatever follows `end` at the first append.
    pub fn open(folder: &Folder, end: Position) -> Result<Self> {
        let path = folder.segment_path(end.segment);
        if folder.is_compressed(end.segment) {
            return Err(Error::failed(format!("{}.gz is the end of a log that goes on. Unpack it", path.display())));
        }
        let file = OpenOptions::new().write(true).create(true).truncate(false).open(&path).at("write", &path)?;
        let found = file.metadata().at("read", &path)?;
        if end.offset == 0 {
            files::sync_folder(&folder.path)?;
        }
        let (identity, untidy) = ((found.dev(), found.ino()), found.len() > end.offset);
        Ok(Self { identity, untidy, path, file, end })
    }

    pub fn append(&mut self, ring: &mut Ring, first: u64, lines: &[u8]) -> Result<()> {
        self.check(ring)?;
        let written = self
            .file
            .write_all_at(lines, self.end.offset)
            .at("write", &self.path)
            .and_then(|()| if ring.keep(Batch { first, at: self.end, lines }) { Ok(()) } else { self.sync(ring) });
        if written.is_ok() {
            self.end.offset += lines.len() as u64;
        } else {
            self.untidy = true;
            let _ = self.tidy(ring);
        }
        written
    }

    /// Leaves no record that only the ring has on disk.
    pub fn catch_up(&mut self, ring: &mut Ring) -> Result<()> {
        match (ring.is_ahead(), self.untidy) {
            (false, _) => Ok(()),
            (true, false) => self.sync(ring),
            (true, true) => self.tidy(ring),
        }
    }

    pub fn sync(&mut self, ring: &mut Ring) -> Result<()> {
        self.file.sync_data().inspect_err(|_| self.untidy = true).at("write", &self.path)?;
        ring.note_synced_segment();
        Ok(())
    }

    /// A write to a file that has been removed succeeds, and leaves no record.
    pub fn check(&mut self, ring: &mut Ring) -> Result<()> {
        self.tidy(ring)?;
        match identity_and_size(&self.path) {
            Ok(found) if found == (self.identity, self.end.offset) => Ok(()),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::io("write", &self.path, &error)),
            _ => Err(Error::failed(format!(
                "{} was removed, replaced or changed by another program. Put it back as it was, and restart the door",
                self.path.display()
            ))),
        }
    }

    fn tidy(&mut self, ring: &mut Ring) -> Result<()> {
        if self.untidy {
            if ring.is_ahead() {
                // The kernel does not try a page again once it has failed to write it.
                ring.restore(|batch| batch.at.offset < self.end.offset)?;
            }
            self.file.set_len(self.end.offset).at("write", &self.path)?;
            self.sync(ring)?;
            ring.remove()?;
            self.untidy = false;
        }
        Ok(())
    }
}

/// Asks for no time. Once one has been read, Linux gives the next write a finer one, and then every other file too:
/// each sync of the ring would have to write its inode.
#[cfg(target_os = "linux")]
fn identity_and_size(path: &Path) -> io::Result<((u64, u64), u64)> {
    use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};
    let found = statx(CWD, path, AtFlags::empty(), StatxFlags::INO | StatxFlags::SIZE)?;
    Ok(((makedev(found.stx_dev_major, found.stx_dev_minor), found.stx_ino), found.stx_size))
}

#[cfg(not(target_os = "linux"))]
fn identity_and_size(path: &Path) -> io::Result<((u64, u64), u64)> {
    std::fs::metadata(path).map(|found| ((found.dev(), found.ino()), found.len()))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::audit::Signer;
    use crate::config::State;

    #[test]
    fn after_a_failure_what_the_kernel_dropped_is_written_again_and_the_failed_batch_is_gone() {
        let root = tempfile::tempdir().unwrap();
        let state = State(root.path().into());
        let (mut ring, folder) = (Ring::of(&state, &Signer::of(&state).unwrap().key), Folder::at(state.audit()));
        fs::create_dir(&folder.path).unwrap();
        let mut segment = Segment::open(&folder, Position::default()).unwrap();
        (0..10).for_each(|seq| segment.append(&mut ring, seq, b"kept\n").unwrap());
        ring.keep(Batch { first: 10, at: segment.end, lines: b"failed\n" });

        let working = std::mem::replace(&mut segment.file, File::open("/dev/null").unwrap());
        assert!(segment.catch_up(&mut ring).is_err() && segment.append(&mut ring, 10, b"refused\n").is_err());
        working.write_all_at(b"\0\0\0\0\0\0\0\0\0\0failed\n", 40).unwrap();
        segment.file = working;
        segment.append(&mut ring, 10, b"next\n").unwrap();
        segment.catch_up(&mut ring).unwrap();
        ring.restore(|_| true).unwrap();
        assert_eq!(fs::read_to_string(folder.segment_path(0)).unwrap(), "kept\n".repeat(10) + "next\n");
    }
}
