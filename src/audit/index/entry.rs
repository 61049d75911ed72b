//! What the index knows of one segment: its chunks, their hashes, and whose records each has.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tlog_tiles::{Hash, record_hash};

use crate::audit::excerpt::{CHUNK_HEIGHT, CHUNK_RECORDS, Chunk, Excerpt, Gap, hashes_of};
use crate::audit::reader::{Block, Blocks};
use crate::audit::{Event, Folder, Record};
use crate::digest::Digest;

#[derive(Default, Serialize, Deserialize)]
pub struct Entry {
    pub records: u64,
    policies: BTreeSet<Digest>,
    /// Of each chunk, in bytes.
    lengths: Vec<u32>,
    hashes: Vec<[u8; 32]>,
    /// Sorted pairs of a key and a chunk that has a record with it.
    postings: Vec<(Key, u32)>,
}

/// What a record is filed under. Two that collide only make a reader parse more than it needs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key(u32);

struct Seen {
    seq: u64,
    leaf: Hash,
    length: u32,
    key: Key,
    policy: Option<Digest>,
}

impl Key {
    /// What says who wrote the log, how it links to others, and which snapshots were in force.
    pub const STRUCTURE: Self = Self(0);
    /// Any other record that is about no sandbox.
    pub const DOOR: Self = Self(1);

    pub fn sandbox(name: &str) -> Self {
        let mut crc = flate2::Crc::new();
        crc.update(name.as_bytes());
        Self(crc.sum())
    }

    fn of(event: &Event) -> Self {
        use Event::{Adopted, Continued, Fetch, Policy, Recovered, Sealed, Start, Stop};
        match event {
            Start { .. } | Stop | Policy { .. } | Fetch(_) | Event::Carried { running: true, .. } => Self::STRUCTURE,
            Adopted { .. } | Recovered { .. } | Sealed { .. } | Continued { .. } => Self::STRUCTURE,
            _ => event.sandbox().map_or(Self::DOOR, Self::sandbox),
        }
    }
}

impl Entry {
    /// `None` unless every line is the record that belongs there. Any other segment is read whole, and so reported.
    pub fn of(log: &Folder, segment: u64, threads: usize) -> Option<Self> {
        let (mut entry, mut leaves, mut keys, mut length) = (Self::default(), Vec::new(), BTreeSet::new(), 0);
        for looked_at in Blocks::of_segment(log, segment).spread(threads, look_at) {
            for seen in looked_at.ok()?.1? {
                entry.records += 1;
                let end = segment.checked_add(entry.records).filter(|end| end - 1 == seen.seq)?;
                entry.policies.extend(seen.policy);
                leaves.push(seen.leaf);
                keys.insert(seen.key);
                length += seen.length;
                if end.is_multiple_of(CHUNK_RECORDS) {
                    entry.add_chunk(
                        std::mem::take(&mut leaves),
                        std::mem::take(&mut keys),
                        std::mem::take(&mut length),
                    );
                }
            }
        }
        if !leaves.is_empty() {
            entry.add_chunk(leaves, keys, length);
        }
        entry.postings.sort_unstable();
        Some(entry)
    }

    /// Adds the chunks with any of `keys`, and gaps for the others. Where that would save little it adds nothing.
    pub fn select(&self, segment: u64, keys: &[Key], excerpt: &mut Excerpt) -> Option<()> {
        let with_key = |key: &Key| {
            let (key, start) = (*key, self.postings.partition_point(|(found, _)| found < key));
            self.postings[start..].iter().take_while(move |(found, _)| *found == key).map(|(_, chunk)| *chunk)
        };
        let wanted: BTreeSet<_> = keys.iter().flat_map(with_key).collect();
        if wanted.len() > self.lengths.len() / 2 {
            return None;
        }
        let (mut chunks, mut gaps, mut rest) = (Vec::new(), Vec::<Gap>::new(), &self.hashes[..]);
        let (mut first, mut offset, end) = (segment, 0, segment.checked_add(self.records)?);
        for (length, number) in self.lengths.iter().copied().map(u64::from).zip(0..) {
            let count = (CHUNK_RECORDS - first % CHUNK_RECORDS).min(end - first);
            let (height, hash_count) = if count == CHUNK_RECORDS { (CHUNK_HEIGHT, 1) } else { (0, count as usize) };
            let hashes = rest.split_off(..hash_count)?.iter().copied().map(Hash);
            if wanted.contains(&number) {
                chunks.push(Chunk { offset, length, hashes: hashes.collect() });
            } else {
                if gaps.last().is_none_or(|gap| gap.end != first) {
                    gaps.push(Gap { segment, first, end: first, subtrees: Vec::new() });
                }
                let gap = gaps.last_mut()?;
                hashes.for_each(|hash| gap.push(height, hash));
            }
            (first, offset) = (first + count, offset + length);
        }
        (first == end).then(|| {
            excerpt.chunks.insert(segment, chunks);
            excerpt.gaps.append(&mut gaps);
            excerpt.policies.extend(&self.policies);
        })
    }

    fn add_chunk(&mut self, leaves: Vec<Hash>, keys: BTreeSet<Key>, length: u32) {
        let chunk = self.lengths.len() as u32;
        self.postings.extend(keys.into_iter().map(|key| (key, chunk)));
        self.hashes.extend(hashes_of(leaves).into_iter().map(|hash| hash.0));
        self.lengths.push(length);
    }
}

fn look_at(block: &Block) -> Option<Vec<Seen>> {
    let lines = block.lines().map(|line| {
        let (Record { seq, event, .. }, length) = (Record::parse(line.bytes).ok()?, line.bytes.len() as u32 + 1);
        Some(Seen { seq, leaf: record_hash(line.bytes), length, key: Key::of(&event), policy: event.policy() })
    });
    lines.collect::<Option<_>>().filter(|_| !block.is_torn())
}
