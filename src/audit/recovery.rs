//! Finds where a log ends, and makes sure that going on from there forks nothing that its key has signed.

use std::fs;
use std::io::{self, Seek, SeekFrom};

use tlog_tiles::{Hash, record_hash};

use super::edge::Edge;
use super::reader::{Block, Blocks, Position};
use super::ring::Ring;
use super::tree::Tree;
use super::{Event, Folder, Note, Record, Signer, leaves};
use crate::config::State;
use crate::digest::Blob;
use crate::error::{AtPath, Error, Result};
use crate::files;

pub struct Found {
    pub checkpoint: Note,
    pub tail: Tail,
    /// What follows the last record. It has been set aside, and may be cut.
    pub torn: Option<Blob>,
}

#[derive(Default)]
pub struct Tail {
    pub edge: Edge,
    pub last_record: Option<Record>,
    pub end: Position,
}

pub fn recover(state: &State, signer: &Signer, ring: &Ring) -> Result<Found> {
    let folder = Folder::at(state.audit());
    let refuse = |why: Error| {
        Error::failed(format!(
            "the audit log cannot be continued: {why}. `door audit verify` may say more. Restore the log, or keep it \
             as evidence and start a new one by moving both {} and {} away. Keep controls.json and \
             passes.json, which then alone hold the switches and the spent budgets",
            folder.path.display(),
            state.signing_key().display()
        ))
    };
    let saved = Edge::load(state, &signer.key);
    if !folder.holds_log() {
        if saved.is_some() {
            return Err(refuse(Error::failed("its folder is gone or empty, and one key never signs two logs")));
        }
        ring.set_aside()?;
        create(&folder, signer)?;
    }
    let checkpoint = folder.checkpoint().map_err(refuse)?;
    checkpoint.check(&signer.key).map_err(|why| refuse(Error::failed(format!("its checkpoint {why}"))))?;

    // An edge beyond the checkpoint is the trace of a later checkpoint, which binds the key no less.
    let later = saved.as_ref().map(|edge| &edge.tree).filter(|tree| tree.size() > checkpoint.size);
    let signed = [Some((checkpoint.size, checkpoint.root)), later.map(|tree| (tree.size(), tree.root()))];
    let signed: Vec<_> = signed.into_iter().flatten().collect();
    let shortcut = saved.filter(|edge| edge.before_last.size() < checkpoint.size);
    if let Some((first, at)) = ring.start_from(signed[signed.len() - 1].0)? {
        let mut starts = shortcut.iter().map(|edge| (edge.before_last.clone(), edge.last)).chain([Default::default()]);
        if !starts.any(|start| leads_to(&folder, start, &signed, (first, at))) {
            read_tail(&folder, Tree::default(), Position::default(), &signed).map_err(refuse)?;
            return Err(Error::failed(format!(
                "{} holds records from {first} on, but the log does not lead up to them. Restore the log, or move \
                 that file away as evidence to go on without them",
                Ring::path(state).display()
            )));
        }
        ring.restore(|batch| batch.first >= first)?;
    }
    let tail = match shortcut.and_then(|edge| read_tail(&folder, edge.before_last, edge.last, &signed).ok()) {
        Some(tail) => tail,
        None => {
            let tail = read_tail(&folder, Tree::default(), Position::default(), &signed).map_err(refuse)?;
            if checkpoint.size > 0 && tail.edge.tree.size() == checkpoint.size {
                tail.edge.save(state, &signer.key);
            }
            tail
        }
    };
    Ok(Found { checkpoint, torn: set_aside(&folder, tail.end)?, tail })
}

/// Copies whatever follows `end`, since it may be evidence of more than a crash.
fn set_aside(folder: &Folder, end: Position) -> Result<Option<Blob>> {
    if !has_bytes_after(folder, end) {
        return Ok(None);
    }
    let path = folder.segment_path(end.segment);
    let mut segment = folder.open_file(&path)?;
    let start = SeekFrom::Start(end.offset);
    let torn = segment.seek(start).and_then(|_| Blob::read(&segment)).at("read", &path)?;
    let copy = folder.recovered_path(torn.sha256);
    fs::create_dir_all(files::parent(&copy)).at("create", files::parent(&copy))?;
    let mut file = fs::File::create(&copy).at("write", &copy)?;
    let copied = segment.seek(start).and_then(|_| io::copy(&mut segment, &mut file));
    copied.and_then(|_| file.sync_all()).at("write", &copy)?;
    files::sync_folder(files::parent(&copy))?;
    files::sync_folder(&folder.path)?;
    tracing::warn!("the log ended in {} bytes that are no records. They are now in {}", torn.size, copy.display());
    Ok(Some(torn))
}

fn has_bytes_after(folder: &Folder, end: Position) -> bool {
    fs::metadata(folder.segment_path(end.segment)).is_ok_and(|found| found.len() > end.offset)
}

/// The checkpoint comes first, so that records without one are always a sign of damage.
fn create(folder: &Folder, signer: &Signer) -> Result<()> {
    let policies = folder.path.join("policies");
    fs::create_dir_all(&policies).at("create", &policies)?;
    files::sync_folder(files::parent(&folder.path))?;
    files::replace(&folder.checkpoint_path(), signer.sign(&Tree::default())?.as_bytes())
}

/// Whether record `first` belongs `at` there, after all that was signed. Until that is known, nothing is written.
fn leads_to(folder: &Folder, start: (Tree, Position), signed: &[(u64, Hash)], (first, at): (u64, Position)) -> bool {
    let (mut tree, mut end) = start;
    let mut blocks = Blocks::new(folder, end).into_iter().flatten();
    while tree.size() < first {
        let Some(Ok(block)) = blocks.next() else { return false };
        for line in block.lines().take(usize::try_from(first - tree.size()).unwrap_or(usize::MAX)) {
            tree.push(record_hash(line.bytes));
            end = Position { offset: line.start.offset + line.bytes.len() as u64 + 1, ..line.start };
            if departs(&tree, signed) {
                return false;
            }
        }
    }
    at == end || at == Position { segment: first, offset: 0 }
}

fn departs(tree: &Tree, signed: &[(u64, Hash)]) -> bool {
    signed.iter().any(|(size, root)| *size == tree.size() && *root != tree.root())
}

/// Reads from `from`, where `tree` ends, and checks each size and root in `signed` on the way. Past all that was signed,
/// the log ends at the first line that is not its next record: a power cut can leave any bytes there.
fn read_tail(folder: &Folder, tree: Tree, from: Position, signed: &[(u64, Hash)]) -> Result<Tail> {
    let mut tail = Tail { edge: Edge { tree, ..Edge::default() }, end: from, ..Tail::default() };
    let (mut leaves, promised) = (None, signed[signed.len() - 1].0);
    for block in Blocks::new(folder, from)? {
        let block = match block {
            // Such as a run of zeros that is longer than any line.
            Err(_) if tail.edge.tree.size() >= promised => break,
            block => block?,
        };
        tail.enter(folder, block.start)?;
        let goes_on = tail.take(&block, signed, |seq, leaf| {
            // Up to the checkpoint, the hashes that are there already may be all that shows which record is damaged.
            if seq >= signed[0].0 {
                let writer = match &mut leaves {
                    Some(writer) => writer,
                    none => none.insert(leaves::Writer::open(folder, seq)?),
                };
                writer.push(leaf);
            }
            Ok(())
        })?;
        if !goes_on {
            break;
        }
    }
    leaves.iter_mut().for_each(leaves::Writer::flush);
    let size = tail.edge.tree.size();
    if promised > size {
        return Err(Error::failed(format!("{promised} records were signed, and only {size} are there")));
    }
    match folder.segments()?.pop().filter(|last| *last != tail.end.segment) {
        Some(segment) => tail.enter(folder, Position { segment, offset: 0 }).map(|()| tail),
        None => Ok(tail),
    }
}

impl Tail {
    /// Returns whether every line of `block` was a record.
    fn take(
        &mut self,
        block: &Block,
        signed: &[(u64, Hash)],
        mut each: impl FnMut(u64, Hash) -> Result<()>,
    ) -> Result<bool> {
        let (checkpoint, promised) = (signed[0].0, signed[signed.len() - 1].0);
        for line in block.lines() {
            let (seq, leaf) = (self.edge.tree.size(), record_hash(line.bytes));
            let end = Position { offset: line.start.offset + line.bytes.len() as u64 + 1, ..line.start };
            // The root vouches for signed lines. Those from the last of them on may end the log, and must be records.
            if seq + 1 >= checkpoint {
                // A seal gets signed with no `adopted` after it, so it must not carry other lines in.
                let may_follow = |record: &Record| seq <= promised || !matches!(record.event, Event::Sealed { .. });
                match Record::parse(line.bytes).ok().filter(|record| record.seq == seq && may_follow(record)) {
                    None if seq >= promised => return Ok(false),
                    None => {
                        let (offset, path) = (line.start.offset, block.path.display());
                        return Err(Error::failed(format!("the line at byte {offset} of {path} is not record {seq}")));
                    }
                    record => self.last_record = record,
                }
                (self.edge.before_last, self.edge.last) = (self.edge.tree.clone(), line.start);
            }
            self.edge.tree.push(leaf);
            self.end = end;
            if departs(&self.edge.tree, signed) {
                return Err(Error::failed(format!("its first {} records are not the ones that were signed", seq + 1)));
            }
            each(seq, leaf)?;
        }
        Ok(true)
    }

    /// Moves on to `next`, which may be the start of another segment.
    fn enter(&mut self, folder: &Folder, next: Position) -> Result<()> {
        let size = self.edge.tree.size();
        if next.segment != self.end.segment && (next.segment != size || has_bytes_after(folder, self.end)) {
            return Err(Error::failed(format!(
                "the segment {:020}.jsonl does not follow on {size} whole records",
                next.segment
            )));
        }
        self.end = next;
        Ok(())
    }
}
