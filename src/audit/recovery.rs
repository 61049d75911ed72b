//! Finds where a log ends, and makes sure that going on from there forks nothing that its key has signed.

use std::fs;

use tlog_tiles::{Hash, record_hash};

use super::edge::Edge;
use super::lines::{Block, Blocks, Position};
use super::ring::Ring;
use super::tree::Tree;
use super::{Folder, Note, Record, Signer, leaves};
use crate::config::State;
use crate::digest::Blob;
use crate::error::{AtPath, Error, Result};
use crate::files;

pub struct Found {
    pub checkpoint: Note,
    pub tail: Tail,
}

#[derive(Default)]
pub struct Tail {
    pub edge: Edge,
    pub last_record: Option<Record>,
    pub end: Position,
    /// What follows the last newline.
    pub torn: Option<Blob>,
}

pub fn recover(state: &State, signer: &Signer, ring: &Ring) -> Result<Found> {
    let folder = Folder::at(state.audit());
    let refuse = |why: Error| {
        Error::failed(format!(
            "the audit log cannot be continued: {why}. `door audit verify` may say more. Restore the log, or keep it \
             as evidence and start a new one by moving both {} and {} away",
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
    Ok(Found { checkpoint, tail })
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

/// Reads from `from`, where `tree` ends, and checks each size and root in `signed` on the way.
fn read_tail(folder: &Folder, tree: Tree, from: Position, signed: &[(u64, Hash)]) -> Result<Tail> {
    let mut tail = Tail { edge: Edge { tree, ..Edge::default() }, end: from, ..Tail::default() };
    let mut leaves = None;
    for block in Blocks::new(folder, from)? {
        tail.take(&block?, signed, |seq, leaf| {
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
    }
    leaves.iter_mut().for_each(leaves::Writer::flush);
    let size = tail.edge.tree.size();
    if let Some((promised, _)) = signed.iter().find(|(promised, _)| *promised > size) {
        return Err(Error::failed(format!("{promised} records were signed, and only {size} are there")));
    }
    match folder.segments()?.pop().filter(|last| *last != tail.end.segment) {
        Some(segment) => tail.enter(Position { segment, offset: 0 }).map(|()| tail),
        None => Ok(tail),
    }
}

impl Tail {
    fn take(
        &mut self,
        block: &Block,
        signed: &[(u64, Hash)],
        mut each: impl FnMut(u64, Hash) -> Result<()>,
    ) -> Result<()> {
        self.enter(block.start)?;
        self.end = block.end();
        self.torn = block.is_torn().then(|| Blob::of(&block.bytes));
        for line in block.lines() {
            let (seq, leaf) = (self.edge.tree.size(), record_hash(line.bytes));
            let is_last = line.start.offset + line.bytes.len() as u64 + 1 == self.end.offset;
            // The root vouches for signed lines. The others are about to be signed, so they must be records.
            if seq >= signed[0].0 || is_last {
                let record = Record::parse(line.bytes).ok().filter(|record| record.seq == seq);
                self.last_record = Some(record.ok_or_else(|| {
                    let (offset, path) = (line.start.offset, block.path.display());
                    Error::failed(format!("the line at byte {offset} of {path} is not record {seq}"))
                })?);
            }
            if is_last {
                (self.edge.before_last, self.edge.last) = (self.edge.tree.clone(), line.start);
            }
            self.edge.tree.push(leaf);
            if departs(&self.edge.tree, signed) {
                return Err(Error::failed(format!("its first {} records are not the ones that were signed", seq + 1)));
            }
            each(seq, leaf)?;
        }
        Ok(())
    }

    /// Moves on to `next`, which may be the start of another segment.
    fn enter(&mut self, next: Position) -> Result<()> {
        let size = self.edge.tree.size();
        if next.segment != self.end.segment && (self.torn.is_some() || next.segment != size) {
            return Err(Error::failed(format!(
                "the segment {:020}.jsonl does not follow on {size} whole records",
                next.segment
            )));
        }
        self.end = next;
        Ok(())
    }
}
