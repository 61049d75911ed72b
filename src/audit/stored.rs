//! A segment's text, from its plain file or else from its compressed one.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use super::{Folder, gzip};
use crate::digest::Blob;
use crate::error::{AtPath, Result};

pub struct Stored {
    pub path: PathBuf,
    source: Source,
}

enum Source {
    Plain(File),
    Compressed(Box<gzip::Reader>),
}

impl Stored {
    pub fn open(folder: &Folder, segment: u64) -> Result<Self> {
        let path = folder.segment_path(segment);
        // In this order, since compressing makes the one before it removes the other.
        match folder.open_file(&path) {
            Err(_) if folder.is_compressed(segment) => Self::compressed(folder, segment),
            file => Ok(Self { source: Source::Plain(file?), path }),
        }
    }

    /// Whether it has both files, and they hold different text. Readers of one would not see what was verified.
    pub fn has_false_twin(folder: &Folder, segment: u64) -> Result<bool> {
        if !folder.compressed_path(segment).exists() || folder.is_compressed(segment) {
            return Ok(false);
        }
        Ok(Self::open(folder, segment)?.blob()? != Self::compressed(folder, segment)?.blob()?)
    }

    /// Only forwards.
    pub fn skip_to(&mut self, offset: u64) -> Result<()> {
        let skipped = match &mut self.source {
            Source::Plain(file) => file.seek(SeekFrom::Start(offset)).map(drop),
            Source::Compressed(reader) => reader.skip_to(offset),
        };
        skipped.at("read", &self.path)
    }

    pub fn blob(mut self) -> Result<Blob> {
        Blob::read(&mut self).at("read", &self.path)
    }

    fn compressed(folder: &Folder, segment: u64) -> Result<Self> {
        let path = folder.compressed_path(segment);
        let reader = gzip::Reader::new(folder.open_file(&path)?).at("read", &path)?;
        Ok(Self { source: Source::Compressed(reader.into()), path })
    }
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.source {
            Source::Plain(file) => file.read(buffer),
            Source::Compressed(reader) => reader.read(buffer),
        }
    }
}
