//! An RFC 6962 Merkle tree that keeps only its right edge, which is all that appending needs.

use serde::{Deserialize, Serialize};
use tlog_tiles::{EMPTY_HASH, Hash, node_hash};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Tree {
    size: u64,
    /// The roots of the complete subtrees, largest first: one for each set bit of `size`.
    #[serde(serialize_with = "base64_each")]
    edge: Vec<Hash>,
}

impl Tree {
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn push(&mut self, leaf: Hash) {
        self.push_subtree(0, leaf);
    }

    /// Adds a whole subtree by its root. The tree's size must be a multiple of the subtree's.
    pub fn push_subtree(&mut self, height: u32, root: Hash) {
        let kept = self.edge.len() - (self.size >> height).trailing_ones() as usize;
        let merged = self.edge.drain(kept..).rfold(root, |right, left| node_hash(left, right));
        self.edge.push(merged);
        self.size += 1 << height;
    }

    pub fn root(&self) -> Hash {
        self.edge.iter().rev().copied().reduce(|right, left| node_hash(left, right)).unwrap_or(EMPTY_HASH)
    }

    /// False for one read from a damaged file, which must not be used.
    pub fn is_well_formed(&self) -> bool {
        self.edge.len() == self.size.count_ones() as usize
    }
}

fn base64_each<S: serde::Serializer>(hashes: &[Hash], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(hashes.iter().map(Hash::to_string))
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn leaf(index: u64) -> Hash {
        tlog_tiles::record_hash(format!("entry-{index}").as_bytes())
    }

    pub fn tree_of(size: u64) -> Tree {
        let mut tree = Tree::default();
        (0..size).for_each(|index| tree.push(leaf(index)));
        tree
    }

    #[test]
    fn roots_match_the_vectors() {
        for (size, root) in [
            (0, "47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU="),
            (1, "QHZrIDNCkCb1PVRQJnmoOXBrR0H43K86i7pfQbX/4HU="),
            (2, "LyelCCwdQq+kiKw1Cp/EOQwIT1T3Hs3/hZ6Y24QptHk="),
            (3, "pkvybgkSj2/i/m+LLYyAHhZrV8BHp82bK4Ceepai8cs="),
            (4, "JWueiCXl03CkrgBdCQHqKRl34pJ/XPjj5yZg3QlRnts="),
            (5, "GqaNMHSQWlgfhMu9D3U3lJBP2ARRvEwT5p2aU7xZUCw="),
            (256, "+F9OrTQIBxC00egIMBVDqquBqgTeuIWZNQ3Cak8vWN4="),
            (300, "rrsCfVw90Ihx7lJXemH8gxItDRQ1J5GUNjm9TBLTaUM="),
        ] {
            assert_eq!(tree_of(size).root().to_string(), root, "{size}");
        }
    }
}
