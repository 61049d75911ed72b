//! The writer of the log. There is one at a time: whoever holds the state's lock.

use std::fs;
use std::sync::Arc;

use jiff::Timestamp;
use tlog_tiles::record_hash;

use super::checkpoint::Publisher;
use super::edge::Edge;
use super::line::write_lines;
use super::reader::Position;
use super::recovery::{self, Found};
use super::ring::Ring;
use super::rotation::{self, Rotation};
use super::segment::Segment;
use super::{Checkpoint, Event, Folder, Record, Signer, leaves};
use crate::config::State;
use crate::digest::Digest;
use crate::error::{AtPath, Error, Result};
use crate::files;

/// A segment that has reached this size gets no further batch.
const SEGMENT_SIZE: u64 = 64 << 20;

pub struct Log {
    folder: Folder,
    publisher: Arc<Publisher>,
    segment: Segment,
    ring: Ring,
    edge: Edge,
    leaves: leaves::Writer,
    /// The batch in hand, kept for its capacity.
    lines: Vec<u8>,
    /// A rotation has ended this log and not yet started the next.
    sealed: bool,
}

impl Log {
    /// Opens the state's log, making it and its key if need be, and mends what a crash left.
    pub fn open(state: &State) -> Result<Self> {
        Self::mend(state).map(|(log, _)| log)
    }

    /// As [`Log::open`], and says on record which records it found unsigned. A crash leaves such records, but so
    /// could anyone who can write the folder, and from now on a checkpoint covers them.
    pub fn resume(state: &State) -> Result<Self> {
        let (mut log, unsigned) = Self::mend(state)?;
        if !unsigned.is_empty() {
            log.append([Event::Adopted { first: unsigned.start, count: unsigned.end - unsigned.start }])?;
            log.sign()?;
        }
        Ok(log)
    }

    fn mend(state: &State) -> Result<(Self, std::ops::Range<u64>)> {
        rotation::move_in(state)?;
        let (folder, signer) = (Folder::at(state.audit()), Signer::of(state)?);
        let mut ring = Ring::of(state, &signer.key);
        let Found { checkpoint, tail, torn } = recovery::recover(state, &signer, &ring)?;
        ring.remove()?;
        let mut log = Self {
            ring,
            publisher: Publisher::new(state, signer, checkpoint),
            segment: Segment::open(&folder, tail.end)?,
            leaves: leaves::Writer::open(&folder, tail.edge.tree.size())?,
            edge: tail.edge,
            lines: Vec::new(),
            sealed: false,
            folder,
        };
        let unsigned = log.publisher.size()..log.next_seq();
        if !unsigned.is_empty() {
            // The last writer may have died between its write and its sync.
            log.segment.sync(&mut log.ring)?;
        }
        if let Some(Record { time, event: Event::Sealed { next_key }, .. }) = tail.last_record {
            // Before signing, or a forged line would end the log for good.
            rotation::named_signer(state, &next_key)?;
            let last_checkpoint = log.sign()?;
            rotation::start_next(state, &log.publisher.signer.key, last_checkpoint, time, &next_key)?;
            return Self::mend(state);
        }
        if let Some(torn) = torn {
            log.append([Event::Recovered { bytes: torn.size, sha256: torn.sha256 }])?;
        }
        Ok((log, unsigned))
    }

    /// Numbers and times `events`, and returns the first one's `seq` once all are on disk. After a failure none
    /// of them is in the log, and a later call may succeed.
    pub fn append(&mut self, events: impl IntoIterator<Item = Event>) -> Result<u64> {
        self.append_at(Timestamp::now(), events)
    }

    pub fn append_at(&mut self, time: Timestamp, events: impl IntoIterator<Item = Event>) -> Result<u64> {
        if self.sealed {
            return Err(Error::failed("the log is sealed and the next was not started. Run `door audit rotate` again"));
        }
        let first = self.next_seq();
        self.lines.clear();
        write_lines(&mut self.lines, first, time, events)?;
        if self.lines.is_empty() {
            return Ok(first);
        }
        if self.segment.end.offset >= SEGMENT_SIZE {
            self.segment.check(&mut self.ring)?;
            self.segment.catch_up(&mut self.ring)?;
            self.segment = Segment::open(&self.folder, Position { segment: first, offset: 0 })?;
        }
        let batch = self.segment.end;
        self.segment.append(&mut self.ring, first, &self.lines)?;
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &self.lines) {
            if end + 1 == self.lines.len() {
                self.edge.before_last = self.edge.tree.clone();
                self.edge.last = Position { offset: batch.offset + start as u64, ..batch };
            }
            let leaf = record_hash(&self.lines[start..end]);
            self.edge.tree.push(leaf);
            self.leaves.push(leaf);
            start = end + 1;
        }
        Ok(first)
    }

    pub fn next_seq(&self) -> u64 {
        self.edge.tree.size()
    }

    /// Changes with each rotation, so it also tells which log a `seq` belongs to.
    pub fn verifier_key(&self) -> String {
        self.publisher.signer.key.to_string()
    }

    /// Stores a policy snapshot durably. It must be there before any record names it.
    pub fn save_policy(&self, json: &[u8]) -> Result<Digest> {
        let digest = Digest::of(json);
        let path = self.folder.policy_path(digest);
        if self.folder.check_policy(digest).is_err() {
            fs::create_dir_all(files::parent(&path)).at("create", files::parent(&path))?;
            files::replace(&path, json)?;
        }
        Ok(digest)
    }

    pub fn policy(&self, digest: Digest) -> Result<Vec<u8>> {
        self.folder.policy(digest)
    }

    /// Whether a rotation has ended this log and not yet started the next.
    pub fn is_sealed(&self) -> bool {
        self.sealed
    }

    /// What there is to sign, if any record has not been signed yet. What is signed never depends on the ring.
    pub fn checkpoint(&mut self) -> Result<Option<Checkpoint>> {
        self.segment.catch_up(&mut self.ring)?;
        self.ring.note_checkpoint();
        Ok((self.next_seq() > self.publisher.size()).then(|| {
            self.leaves.flush();
            Checkpoint { publisher: self.publisher.clone(), edge: self.edge.clone() }
        }))
    }

    /// Signs whatever is new, here and now, and gives the newest checkpoint.
    pub fn sign(&mut self) -> Result<String> {
        self.checkpoint()?.map_or_else(|| Ok(self.publisher.newest().clone()), Checkpoint::publish)
    }

    /// Signs, and leaves no ring behind.
    pub fn close(&mut self) -> Result<()> {
        self.sign()?;
        self.ring.remove()
    }

    /// Ends this log and starts the next, which has a key of its own and no policy snapshots yet. If this fails
    /// halfway, appends fail until another call, or the next [`Log::open`], has finished the work.
    pub fn rotate(&mut self) -> Result<Rotation> {
        let state = self.publisher.state.clone();
        if !self.sealed {
            rotation::check_movable(&state)?;
            self.sign()?;
            self.append([Event::Sealed { next_key: rotation::next_signer(&state)?.key.to_string() }])?;
            self.sealed = true;
            self.leaves.flush();
            self.publisher.retire();
        }
        *self = Self::open(&state)?;
        rotation::outcome(&self.folder, self.verifier_key())
    }
}

#[cfg(test)]
mod tests;
