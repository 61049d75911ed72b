//! What each file looked like when it was last hashed, so that it is hashed once.
//!
//! Stamps are lines appended to one file that every process shares. Losing one only costs a hash, so
//! nothing here syncs or fails.

use std::collections::HashMap;
use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use tracing_mutex::parkinglot::Mutex;

use crate::digest::Digest;

/// Anything longer is damage.
const LINE_LIMIT: u64 = 64 << 10;

/// The kernel moves `ctime` on every write, and no call sets it back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    inode: u64,
    pub size: u64,
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(file: &File) -> io::Result<Self> {
        // Twice for each download, and less work than the `statx` behind `File::metadata`.
        let file = rustix::fs::fstat(file)?;
        Ok(Self { inode: file.st_ino, size: file.st_size as u64, changed: (file.st_ctime, file.st_ctime_nsec as _) })
    }

    pub fn changed_before(&self, moment: SystemTime) -> bool {
        moment
            .duration_since(UNIX_EPOCH)
            .is_ok_and(|moment| self.changed < (moment.as_secs().cast_signed(), moment.subsec_nanos().into()))
    }
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        Self { inode: file.ino(), size: file.size(), changed: (file.ctime(), file.ctime_nsec()) }
    }
}

pub(super) struct Stamps {
    path: PathBuf,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    stamps: HashMap<Digest, Stamp>,
    /// How far the file with this inode has been read. Compacting makes another.
    inode: u64,
    bytes_read: u64,
}

impl Stamps {
    pub fn new(path: PathBuf) -> Self {
        Self { path, known: Mutex::default() }
    }

    pub fn knows(&self, digest: Digest, stamp: Stamp) -> bool {
        let mut known = self.known.lock();
        if known.stamps.get(&digest) != Some(&stamp) {
            // Another process may have verified it since.
            let _ = self.catch_up(&mut known);
        }
        known.stamps.get(&digest) == Some(&stamp)
    }

    pub fn remember(&self, digest: Digest, stamp: Stamp) {
        let before = self.known.lock().stamps.insert(digest, stamp);
        if before != Some(stamp) {
            let journal = OpenOptions::new().append(true).create(true).open(&self.path);
            let _ = journal.and_then(|mut journal| journal.write_all(line(digest, stamp).as_bytes()));
        }
    }

    /// Rewrites the file with one line for each digest that is to be kept.
    pub fn compact(&self, keep: impl Fn(Digest) -> bool) {
        let mut known = self.known.lock();
        if self.catch_up(&mut known).is_ok() {
            known.stamps.retain(|digest, _| keep(*digest));
            let lines: String = known.stamps.iter().map(|(digest, stamp)| line(*digest, *stamp)).collect();
            let _ = crate::files::replace(&self.path, lines.as_bytes());
        }
    }

    fn catch_up(&self, known: &mut Known) -> io::Result<()> {
        let mut journal = File::open(&self.path)?;
        let found = journal.metadata()?;
        if std::mem::replace(&mut known.inode, found.ino()) != found.ino() || found.len() < known.bytes_read {
            known.bytes_read = 0;
        }
        journal.seek(SeekFrom::Start(known.bytes_read))?;
        let (mut journal, mut line) = (BufReader::new(journal), Vec::new());
        // A shorter one without its end is still being written.
        while journal.by_ref().take(LINE_LIMIT).read_until(b'\n', &mut line)? as u64 == LINE_LIMIT
            || line.ends_with(b"\n")
        {
            known.bytes_read += line.len() as u64;
            known.stamps.extend(serde_json::from_slice::<(Digest, Stamp)>(&line).ok());
            line.clear();
        }
        Ok(())
    }
}

fn line(digest: Digest, stamp: Stamp) -> String {
    format!("{}\n", serde_json::json!((digest, stamp)))
}
