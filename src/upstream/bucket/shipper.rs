//! Copies a replica's logs to `logs/REPLICA/LOG/`: snapshots, then signed records in pieces, and last the checkpoint.
//!
//! So whatever checkpoint the bucket has, it has all that this covers, and shipping resumes from there. Nothing is
//! remembered on disk.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::PathBuf;

use super::Bucket;
use super::files::off_thread;
use crate::audit::reader::Position;
use crate::audit::{Folder, Note, Stored};
use crate::digest::Digest;
use crate::error::{AtPath, Error, Result};

pub(super) const LOGS: &str = "logs";
/// A piece that has reached this size gets no further record.
pub(super) const PIECE_SIZE: usize = 4 << 20;
const CHECKPOINT_LIMIT: usize = 64 << 10;

pub struct Shipper {
    audit: PathBuf,
    replica: String,
    /// By each log's origin.
    progress: HashMap<String, Progress>,
}

struct Progress {
    /// The size of the bucket's checkpoint.
    signed: Option<u64>,
    next_seq: u64,
    /// Where that record starts, once it has been looked for.
    position: Option<Position>,
    policies: HashSet<Digest>,
}

impl Shipper {
    pub fn new(audit: PathBuf, replica: String) -> Self {
        Self { audit, replica, progress: HashMap::new() }
    }

    /// Ships all that is signed, sealed logs first, and gives the live log's checkpoint. It may be dropped at any
    /// point, and a log that fails holds up no other. It calls `advanced` for each snapshot or piece that is shipped.
    pub async fn ship(&mut self, bucket: &Bucket, advanced: &(dyn Fn() + Sync)) -> Result<Option<Note>> {
        let (audit, mut outcome) = (self.audit.clone(), Ok(None));
        for log in off_thread(move || Folder::chain(&audit)).await? {
            let shipped = self.ship_log(bucket, log, advanced).await;
            outcome = outcome.and(shipped.map(Some));
        }
        outcome
    }

    /// Whether the bucket has all that `checkpoint` covers.
    pub fn has_shipped(&self, checkpoint: &Note) -> bool {
        self.progress.get(&checkpoint.origin).is_some_and(|progress| progress.signed == Some(checkpoint.size))
    }

    async fn ship_log(&mut self, bucket: &Bucket, log: Folder, advanced: &(dyn Fn() + Sync)) -> Result<Note> {
        let checkpoint = log.checkpoint()?;
        let home = format!("{LOGS}/{}/{:.16}", self.replica, Digest::of(&checkpoint.origin));
        if !self.progress.contains_key(&checkpoint.origin) {
            self.progress.insert(checkpoint.origin.clone(), Progress::of(bucket, &home, &log, &checkpoint).await?);
        }
        let progress = self.progress.get_mut(&checkpoint.origin).expect("it was just put there");
        if progress.signed == Some(checkpoint.size) {
            return Ok(checkpoint);
        }
        let policies = policies_of(&log)?;
        require_same_log(&log, &checkpoint)?;
        for policy in policies {
            if !progress.policies.contains(&policy) {
                let path = log.policy_path(policy);
                bucket
                    .put_file(&format!("{home}/policies/{policy}.json"), File::open(&path).at("read", &path)?)
                    .await?;
                progress.policies.insert(policy);
                advanced();
            }
        }
        while progress.next_seq < checkpoint.size {
            let (folder, position, wanted) = (log.clone(), progress.position, progress.next_seq..checkpoint.size);
            let (lines, end, position) = off_thread(move || read_piece(&folder, position, wanted)).await?;
            require_same_log(&log, &checkpoint)?;
            bucket.put(&format!("{home}/records/{:020}-{end:020}.jsonl", progress.next_seq), lines).await?;
            (progress.next_seq, progress.position) = (end, Some(position));
            advanced();
        }
        bucket.put(&format!("{home}/checkpoint"), checkpoint.text.clone().into()).await?;
        progress.signed = Some(checkpoint.size);
        Ok(checkpoint)
    }
}

impl Progress {
    async fn of(bucket: &Bucket, home: &str, log: &Folder, ours: &Note) -> Result<Self> {
        let theirs = bucket.checkpoint(home).await?.filter(|theirs| theirs.origin == ours.origin);
        let continues = match theirs.clone() {
            None => true,
            Some(theirs) if theirs.size >= ours.size => (theirs.size, theirs.root) == (ours.size, ours.root),
            Some(theirs) => {
                let log = log.clone();
                off_thread(move || log.extends(&theirs)).await?
            }
        };
        if !continues {
            return Err(Error::failed(format!(
                "{}/{home} has records that this replica lacks: its state was restored or copied, or the bucket was \
                 altered. Keep both as evidence, and start the replica on an empty state",
                bucket.url()
            )));
        }
        let signed = theirs.map(|theirs| theirs.size);
        let policies = bucket.policies(home).await?.into_iter().collect();
        Ok(Self { signed, next_seq: signed.unwrap_or(0), position: None, policies })
    }
}

impl Bucket {
    pub(super) async fn checkpoint(&self, home: &str) -> Result<Option<Note>> {
        let bytes = self.get(&format!("{home}/checkpoint"), CHECKPOINT_LIMIT).await?;
        Ok(bytes.and_then(|bytes| Note::parse(str::from_utf8(&bytes).ok()?)))
    }

    pub(super) async fn policies(&self, home: &str) -> Result<Vec<Digest>> {
        let objects = self.list(&format!("{home}/policies"), None).await?;
        Ok(objects.iter().filter_map(|object| policy_named(&object.name)).collect())
    }
}

fn policies_of(log: &Folder) -> Result<Vec<Digest>> {
    let folder = log.path.join("policies");
    let entries = fs::read_dir(&folder).and_then(Iterator::collect::<Result<Vec<_>, _>>).at("read", &folder)?;
    Ok(entries.iter().filter_map(|entry| policy_named(entry.file_name().to_str()?)).collect())
}

fn policy_named(name: &str) -> Option<Digest> {
    name.strip_suffix(".json")?.parse().ok()
}

/// A rotation puts another log in the folder, and never the old one back.
fn require_same_log(log: &Folder, checkpoint: &Note) -> Result<()> {
    if log.checkpoint()?.origin == checkpoint.origin {
        return Ok(());
    }
    Err(Error::failed("the log was rotated while it was being read"))
}

/// The first lines of `wanted`, all from one segment, with the `seq` and the position that follow them.
fn read_piece(log: &Folder, known: Option<Position>, wanted: Range<u64>) -> Result<(Vec<u8>, u64, Position)> {
    let segment = log.segments()?.into_iter().rfind(|first| *first <= wanted.start).unwrap_or(0);
    let (mut seq, mut offset) = match known {
        Some(known) if known.segment == segment => (wanted.start, known.offset),
        _ => (segment, 0),
    };
    let mut stored = Stored::open(log, segment)?;
    stored.skip_to(offset)?;
    let path = stored.path.clone();
    let (mut reader, mut lines) = (BufReader::with_capacity(256 << 10, stored), Vec::new());
    while seq < wanted.end && lines.len() < PIECE_SIZE {
        match reader.read_until(b'\n', &mut lines).at("read", &path)? {
            0 => break,
            length => (seq, offset) = (seq + 1, offset + length as u64),
        }
        if seq <= wanted.start {
            lines.clear();
        }
    }
    if !lines.ends_with(b"\n") {
        return Err(Error::failed(format!("{} ends before its checkpoint. Run `door audit verify`", path.display())));
    }
    Ok((lines, seq, Position { segment, offset }))
}
