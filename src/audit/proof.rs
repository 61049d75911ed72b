//! Proof that one record is in a log (<https://c2sp.org/tlog-proof>), with the record itself as its `extra`.

use std::fmt;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use tlog_tiles::{Hash, check_record, record_hash};

use super::reader::{self, Block, Blocks, Position};
use super::tree::Tree;
use super::{Folder, Note, Record, VerifierKey};
use crate::error::{Error, Result};

pub const HEADER: &str = "c2sp.org/tlog-proof@v1";

#[derive(Debug, PartialEq)]
pub struct Proof {
    /// The record's line.
    pub line: Vec<u8>,
    pub index: u64,
    siblings: Vec<Hash>,
    pub checkpoint: Note,
}

/// Hashes each sibling subtree of one leaf as the leaves go by.
struct Siblings(Vec<(Range<u64>, Tree)>);

impl Proof {
    /// Reads the log once. `checkpoint` must cover `index`.
    pub fn make(folder: &Folder, checkpoint: Note, index: u64) -> Result<Self> {
        let (mut siblings, mut line, mut seq) = (Siblings::of(index, checkpoint.size), Vec::new(), 0);
        let hash = |block: &Block| block.lines().map(|line| record_hash(line.bytes)).collect::<Vec<_>>();
        for hashed in Blocks::new(folder, Position::default())?.spread(reader::cores(), hash) {
            let (block, leaves) = hashed?;
            if let Some(found) = index.checked_sub(seq).and_then(|at| block.lines().nth(at as usize)) {
                line = found.bytes.to_vec();
            }
            for leaf in leaves {
                siblings.push(seq, leaf);
                seq += 1;
            }
        }
        let proof = Self { line, index, siblings: siblings.roots(), checkpoint };
        if !proof.leads_to_root() {
            return Err(Error::failed("the records do not match the checkpoint. `door audit verify` says where"));
        }
        Ok(proof)
    }

    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let mut lines = text.trim().lines().map(str::trim).peekable();
        if lines.next() != Some(HEADER) {
            return Err("its first line is not c2sp.org/tlog-proof@v1");
        }
        let extra = lines.next().and_then(|line| line.strip_prefix("extra ")).ok_or("it does not hold its record")?;
        let line = BASE64_STANDARD.decode(extra).map_err(|_| "its record is not base64")?;
        let index = lines.next().and_then(|line| line.strip_prefix("index ")?.parse().ok()).ok_or("it has no index")?;
        let hashes = lines.by_ref().take_while(|line| !line.is_empty()).map(Hash::parse_hash);
        let siblings = hashes.collect::<Result<_, _>>().map_err(|_| "one of its hashes is damaged")?;
        let checkpoint = Note::parse_kept(&lines.collect::<Vec<_>>().join("\n")).ok_or("its checkpoint is damaged")?;
        Ok(Self { line, index, siblings, checkpoint })
    }

    /// The record, if `key` signed a log that has it.
    pub fn check(&self, key: &VerifierKey) -> Result<Record, String> {
        self.checkpoint.check(key).map_err(|why| format!("its checkpoint {why}"))?;
        if !self.leads_to_root() {
            return Err("its record and hashes do not lead to the signed root, so it was altered".into());
        }
        let record = Record::parse(&self.line).ok().filter(|record| record.seq == self.index);
        record.ok_or_else(|| format!("what was signed is not record {}", self.index))
    }

    fn leads_to_root(&self) -> bool {
        let Note { size, root, .. } = self.checkpoint;
        check_record(&self.siblings, size, root, self.index, record_hash(&self.line)).is_ok()
    }
}

impl fmt::Display for Proof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEADER}\nextra {}\nindex {}", BASE64_STANDARD.encode(&self.line), self.index)?;
        self.siblings.iter().try_for_each(|hash| writeln!(f, "{hash}"))?;
        write!(f, "\n{}", self.checkpoint.text)
    }
}

impl Siblings {
    /// From the root down, so the largest come first.
    fn of(index: u64, size: u64) -> Self {
        let (mut subtrees, mut own) = (Vec::new(), 0..size);
        while own.end - own.start > 1 {
            let split = own.start + (1 << (own.end - own.start - 1).ilog2());
            let (left, right) = (own.start..split, split..own.end);
            let sibling;
            (own, sibling) = if index < split { (left, right) } else { (right, left) };
            subtrees.push((sibling, Tree::default()));
        }
        Self(subtrees)
    }

    fn push(&mut self, seq: u64, leaf: Hash) {
        if let Some((_, tree)) = self.0.iter_mut().find(|(leaves, _)| leaves.contains(&seq)) {
            tree.push(leaf);
        }
    }

    fn roots(&self) -> Vec<Hash> {
        self.0.iter().rev().map(|(_, tree)| tree.root()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::tree::tests::{leaf, tree_of};
    use super::*;

    fn siblings(index: u64, size: u64) -> Vec<Hash> {
        let mut siblings = Siblings::of(index, size);
        (0..size).for_each(|seq| siblings.push(seq, leaf(seq)));
        siblings.roots()
    }

    #[test]
    fn the_inclusion_proof_matches_the_vector() {
        let expected = [
            "J0ebarMh0u5HdFL2i6UndI6GPK/o+9HfK/idFXDRtpc=",
            "LyelCCwdQq+kiKw1Cp/EOQwIT1T3Hs3/hZ6Y24QptHk=",
            "GUu1otW9EOXRqm/V1CmAs1bK8dpiPNmYfEv6L4F3Htc=",
        ];
        assert_eq!(siblings(2, 5).iter().map(Hash::to_string).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn every_leaf_of_every_small_tree_is_proved() {
        for (index, size) in (1..34).flat_map(|size| (0..size).map(move |index| (index, size))) {
            assert!(check_record(&siblings(index, size), size, tree_of(size).root(), index, leaf(index)).is_ok());
        }
    }
}
