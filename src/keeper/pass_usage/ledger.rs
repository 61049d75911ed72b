//! `passes.json`, version 2: JSON Lines that are only ever added to.
//!
//! After the header come rows, of which a pass's last one holds. A mark follows each batch of them, with a checksum
//! and the record of the log that they reach. So the file, up to any good mark, is a true sum of the log.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::Crc;
use serde::{Deserialize, Serialize};

use super::accounts::{Account, Lifetime, Place};
use crate::error::{AtPath, Result};
use crate::files;
use crate::policy::pass::PassId;
use crate::staged::Staged;

pub const HEADER: &[u8] = b"{\"version\":2}\n";
const MARK_START: &[u8] = b"{\"reached\":";
/// More than a record of the log, from which every row is made.
const LINE_LIMIT: u64 = 2 << 20;
const WRITE_FROM: usize = 1 << 20;
/// The most that waits in memory for a file that cannot be written.
const PENDING_LIMIT: usize = 64 << 20;

pub struct Ledger {
    pub path: PathBuf,
    file: Option<Arc<File>>,
    /// The same file, until its first mark. It then takes the place of whatever is at `path`.
    staged: Option<Staged>,
    written: u64,
    pending: Vec<u8>,
    /// Of all since the last mark.
    crc: Crc,
}

/// `P` is as much of the pass as its reader needs. A row that only counts has none.
#[derive(Serialize, Deserialize)]
pub struct Row<P> {
    pub id: PassId,
    pub spent: (u64, u64),
    pub lifetime: Lifetime,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pass: Option<P>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adopted: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Reached {
    /// The log's key.
    pub log: String,
    pub next_seq: u64,
    pub pruned: Option<Lifetime>,
}

#[derive(Serialize, Deserialize)]
struct Mark {
    reached: Reached,
    crc: u32,
}

impl Ledger {
    /// Nothing at `path` changes before the first mark.
    pub fn new(path: &Path) -> Self {
        let mut crc = Crc::new();
        crc.update(HEADER);
        Self { path: path.to_owned(), file: None, staged: None, written: 0, pending: HEADER.to_vec(), crc }
    }

    /// Gives `each` the rows up to the last good mark, and cuts what follows that. `None` if there is no such mark.
    pub fn open(
        path: &Path,
        mut each: impl FnMut(&[u8], Place) -> io::Result<()>,
    ) -> io::Result<Option<(Self, Reached)>> {
        let file = File::options().read(true).write(true).open(path)?;
        let (mut crc, mut last) = (Crc::new(), None);
        read_lines(&file, u64::MAX, |line, offset| {
            if !line.starts_with(MARK_START) {
                crc.update(line);
                return Ok(true);
            }
            let mark = serde_json::from_slice::<Mark>(line).ok();
            let Some(mark) = mark.filter(|mark| mark.crc == checksum(&mut crc, &mark.reached, offset)) else {
                tracing::warn!("{} is damaged before byte {offset}. The log makes up for the rest", path.display());
                return Ok(false);
            };
            last = Some((mark.reached, offset + line.len() as u64));
            Ok(true)
        })?;
        let Some((reached, written)) = last else { return Ok(None) };
        read_lines(&file, written, |line, offset| {
            if offset > 0 && !line.starts_with(MARK_START) {
                each(line, place_of(line, offset))?;
            }
            Ok(true)
        })?;
        file.set_len(written)?;
        let (path, file) = (path.to_owned(), Some(Arc::new(file)));
        Ok(Some((Self { path, file, staged: None, written, pending: Vec::new(), crc: Crc::new() }, reached)))
    }

    pub fn size(&self) -> u64 {
        self.written + self.pending.len() as u64
    }

    pub fn is_overfull(&self) -> bool {
        self.pending.len() > PENDING_LIMIT
    }

    /// Whether it was removed, replaced or cut by another program, or never got its name.
    pub fn is_lost(&self) -> bool {
        let Some(file) = self.file.as_ref().filter(|_| self.staged.is_none()) else { return false };
        let (Ok(ours), Ok(named)) = (file.metadata(), fs::metadata(&self.path)) else { return true };
        (ours.dev(), ours.ino()) != (named.dev(), named.ino()) || ours.len() < self.written
    }

    pub fn push<P: Serialize>(&mut self, account: &Account, pass: Option<P>) -> Place {
        let (offset, start) = (self.size(), self.pending.len());
        let Account { id, spent, lifetime, is_adopted, .. } = *account;
        let row = Row { id, spent: (spent.requests, spent.bytes), lifetime, pass, adopted: is_adopted };
        serde_json::to_writer(&mut self.pending, &row).expect("a pass has only text keys");
        self.pending.push(b'\n');
        self.crc.update(&self.pending[start..]);
        let place = place_of(&self.pending[start..], offset);
        if start / WRITE_FROM < self.pending.len() / WRITE_FROM {
            // The next mark tries again, and reports a failure.
            let _ = self.write();
        }
        place
    }

    pub fn row(&self, place: Place) -> Option<Vec<u8>> {
        let Place { offset, length, .. } = place;
        let mut row = vec![0; Some(length as usize).filter(|length| *length > 0)?];
        match offset.checked_sub(self.written) {
            Some(start) => row.copy_from_slice(self.pending.get(start as usize..)?.get(..length as usize)?),
            None => self.file.as_ref()?.read_exact_at(&mut row, offset).ok()?,
        }
        (place_of(&row, offset) == place).then_some(row)
    }

    /// Ends a batch. The file that comes back has yet to be synced.
    pub fn mark(&mut self, reached: Reached) -> Result<Arc<File>> {
        let offset = self.size();
        let mark = Mark { crc: checksum(&mut self.crc, &reached, offset), reached };
        serde_json::to_writer(&mut self.pending, &mark).expect("a mark has only text keys");
        self.pending.push(b'\n');
        let file = self.write()?;
        if let Some(staged) = self.staged.take() {
            file.sync_all().and_then(|()| staged.replace(&self.path)).at("write", &self.path)?;
            files::sync_folder(files::parent(&self.path))?;
        }
        Ok(file)
    }

    pub fn write(&mut self) -> Result<Arc<File>> {
        let file = match self.file.clone() {
            Some(file) => file,
            None => {
                let staged = Staged::new_in(files::parent(&self.path)).at("write", &self.path)?;
                let file = Arc::new(staged.file().try_clone().at("write", &self.path)?);
                (self.file, self.staged) = (Some(file.clone()), Some(staged));
                file
            }
        };
        file.write_all_at(&self.pending, self.written).at("write", &self.path)?;
        self.written += self.pending.len() as u64;
        self.pending.clear();
        self.pending.shrink_to(2 * WRITE_FROM);
        Ok(file)
    }
}

fn place_of(row: &[u8], offset: u64) -> Place {
    let mut crc = Crc::new();
    crc.update(row);
    Place { offset, length: row.len() as u32, crc: crc.sum() }
}

/// Starts `crc` afresh. With the offset in it, no whole batch can go missing unseen.
fn checksum(crc: &mut Crc, reached: &Reached, offset: u64) -> u32 {
    crc.update(&serde_json::to_vec(&(reached, offset)).expect("a mark has only text keys"));
    std::mem::replace(crc, Crc::new()).sum()
}

/// Gives `each` the whole lines before `end`, with their offsets, until it returns false.
fn read_lines(mut file: &File, end: u64, mut each: impl FnMut(&[u8], u64) -> io::Result<bool>) -> io::Result<()> {
    file.rewind()?;
    let (mut reader, mut line, mut offset) = (BufReader::with_capacity(256 << 10, file.take(end)), Vec::new(), 0);
    loop {
        line.clear();
        reader.by_ref().take(LINE_LIMIT).read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") || !each(&line, offset)? {
            return Ok(());
        }
        offset += line.len() as u64;
    }
}
