//! `leaves`: each record's hash, by which damage can be traced to one record.
//!
//! Nothing trusts this file until its hashes give the signed root. So it is never synced, and where a write
//! failed it has zeros.

use std::fs::{File, OpenOptions};
use std::io::{BufReader, Read};
use std::os::unix::fs::FileExt;

use tlog_tiles::{HASH_SIZE, Hash};

use super::Folder;
use crate::error::{AtPath, Result};

const HEADER: &[u8; HASH_SIZE] = b"necessary-door leaves version 1\n";
const BUFFER_SIZE: usize = 64 << 10;

pub struct Writer {
    file: File,
    /// The `seq` of the first hash in `buffer`.
    first: u64,
    buffer: Vec<u8>,
}

impl Writer {
    pub fn open(folder: &Folder, first: u64) -> Result<Self> {
        let path = folder.path.join("leaves");
        let file = OpenOptions::new().write(true).create(true).truncate(false).open(&path).at("write", &path)?;
        let _ = file.write_all_at(HEADER, 0);
        Ok(Self { file, first, buffer: Vec::new() })
    }

    pub fn push(&mut self, leaf: Hash) {
        self.buffer.extend_from_slice(&leaf.0);
        if self.buffer.len() >= BUFFER_SIZE {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        let _ = self.file.write_all_at(&self.buffer, (self.first + 1) * HASH_SIZE as u64);
        self.first += (self.buffer.len() / HASH_SIZE) as u64;
        self.buffer.clear();
    }
}

/// What the file says of each record in turn, without end.
pub fn read(folder: &Folder) -> impl Iterator<Item = Option<Hash>> + use<> {
    let mut file = folder.open_file(&folder.path.join("leaves")).ok().map(BufReader::new);
    let mut next = move || {
        let mut hash = [0; HASH_SIZE];
        file.as_mut()?.read_exact(&mut hash).ok()?;
        (hash != [0; HASH_SIZE]).then_some(Hash(hash))
    };
    let known = next() == Some(Hash(*HEADER));
    std::iter::repeat_with(move || next().filter(|_| known))
}
