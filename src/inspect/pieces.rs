//! A large file of which only some blocks were downloaded. The child has no network, so it says which it lacks, and
//! is asked again.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

/// Blocks are counted from the end, where a ZIP has its directory and a wheel its metadata.
pub const BLOCK: u64 = 256 << 10;

/// The child's view of a sparse file.
pub struct Pieces<'a> {
    file: &'a File,
    size: u64,
    present: Vec<u64>,
    lacks: Cell<Option<u64>>,
}

impl<'a> Pieces<'a> {
    pub fn new(mut file: &'a File, present: Vec<u64>) -> io::Result<Self> {
        Ok(Self { size: file.seek(SeekFrom::End(0))?, file, present, lacks: Cell::new(None) })
    }

    /// The bytes of a block, or `None` if the file has no such block.
    pub fn range(size: u64, block: u64) -> Option<Range<u64>> {
        let end = size.checked_sub(block.checked_mul(BLOCK)?).filter(|end| *end > 0)?;
        Some(end.saturating_sub(BLOCK)..end)
    }

    /// The first block that a read needed and did not find.
    pub fn lacks(&self) -> Option<u64> {
        self.lacks.get()
    }
}

impl Read for &Pieces<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file;
        let Some(to_last) = self.size.checked_sub(file.stream_position()? + 1) else { return Ok(0) };
        if !self.present.contains(&(to_last / BLOCK)) {
            self.lacks.set(self.lacks().or(Some(to_last / BLOCK)));
            return Err(io::Error::other("this part of the file has not been downloaded"));
        }
        file.take(to_last % BLOCK + 1).read(buffer)
    }
}

impl Seek for &Pieces<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        { self.file }.seek(to)
    }
}
