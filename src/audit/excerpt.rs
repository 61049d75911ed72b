//! The parts of a log that one question needs, and hashes that stand in for the rest of its Merkle tree.

use std::collections::{BTreeMap, BTreeSet};

use tlog_tiles::{Hash, node_hash};

use super::tree::Tree;
use crate::digest::Digest;

/// A chunk is the records of one segment under one node of this height: all 32, or fewer at the segment's ends.
pub const CHUNK_HEIGHT: u32 = 5;
pub const CHUNK_RECORDS: u64 = 1 << CHUNK_HEIGHT;

#[derive(Debug, Default, PartialEq)]
pub struct Excerpt {
    /// What to read of each segment. One that is not here is read whole.
    pub chunks: BTreeMap<u64, Vec<Chunk>>,
    /// In order.
    pub gaps: Vec<Gap>,
    /// The snapshots that the records in the gaps may name.
    pub policies: BTreeSet<Digest>,
}

#[derive(Debug, PartialEq)]
pub struct Chunk {
    pub offset: u64,
    pub length: u64,
    /// As [`hashes_of`] gives them.
    pub hashes: Vec<Hash>,
}

/// Records of one segment that are not read.
#[derive(Debug, PartialEq)]
pub struct Gap {
    pub segment: u64,
    pub first: u64,
    pub end: u64,
    /// The height and root of each whole subtree, in order.
    pub subtrees: Vec<(u32, Hash)>,
}

/// The root of a whole chunk, or else its leaves.
pub fn hashes_of(leaves: Vec<Hash>) -> Vec<Hash> {
    if leaves.len() as u64 != CHUNK_RECORDS {
        return leaves;
    }
    let mut tree = Tree::default();
    leaves.into_iter().for_each(|leaf| tree.push(leaf));
    vec![tree.root()]
}

impl Gap {
    /// `end` must be a multiple of the subtree's size.
    pub fn push(&mut self, mut height: u32, mut root: Hash) {
        self.end += 1 << height;
        while let Some((_, left)) = self.subtrees.pop_if(|last| last.0 == height && self.end.trailing_zeros() > height)
        {
            (height, root) = (height + 1, node_hash(left, root));
        }
        self.subtrees.push((height, root));
    }
}
