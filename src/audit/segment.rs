//! The segment that is being written: after each call it holds whole, durable records and nothing else.

use std::fs::{self, File, OpenOptions};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use super::Folder;
use super::lines::Position;
use crate::error::{AtPath, Error, Result};
use crate::files;

pub struct Segment {
    path: PathBuf,
    file: File,
    /// Its device and inode.
    identity: (u64, u64),
    pub end: Position,
    /// Bytes that are no record may follow `end`.
    untidy: bool,
}

impl Segment {
    /// Opens or makes the segment, cutting whatever follows `end` at the first append.
    pub fn open(folder: &Folder, end: Position) -> Result<Self> {
        let path = folder.segment_path(end.segment);
        let file = OpenOptions::new().write(true).create(true).truncate(false).open(&path).at("write", &path)?;
        let found = file.metadata().at("read", &path)?;
        if end.offset == 0 {
            files::sync_folder(&folder.path)?;
        }
        Ok(Self { identity: (found.dev(), found.ino()), untidy: found.len() > end.offset, path, file, end })
    }

    pub fn append(&mut self, lines: &[u8]) -> Result<()> {
        self.check()?;
        let written = self.file.write_all_at(lines, self.end.offset).and_then(|()| self.file.sync_data());
        if written.is_ok() {
            self.end.offset += lines.len() as u64;
        } else {
            self.untidy = true;
            let _ = self.tidy();
        }
        written.at("write", &self.path)
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync_data().at("sync", &self.path)
    }

    /// A write to a file that has been removed succeeds, and leaves no record.
    pub fn check(&mut self) -> Result<()> {
        self.tidy()?;
        match fs::metadata(&self.path) {
            Ok(found) if (found.dev(), found.ino()) == self.identity && found.len() == self.end.offset => Ok(()),
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(Error::io("write", &self.path, &error)),
            _ => Err(Error::failed(format!(
                "{} was removed, replaced or changed by another program. Put it back as it was, and restart the door",
                self.path.display()
            ))),
        }
    }

    fn tidy(&mut self) -> Result<()> {
        if self.untidy {
            self.file.set_len(self.end.offset).and_then(|()| self.file.sync_data()).at("write", &self.path)?;
            self.untidy = false;
        }
        Ok(())
    }
}
