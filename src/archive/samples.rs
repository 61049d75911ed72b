//! Archives for tests, written byte by byte so that they can be wrong in chosen ways.

use std::fs::File;
use std::io::Write;

use flate2::write::{DeflateEncoder, GzEncoder};
use flate2::{Compression, Crc};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

#[derive(Clone, Default)]
pub struct ZipMember {
    pub name: Vec<u8>,
    pub content: Vec<u8>,
    pub local_name: Option<Vec<u8>>,
    pub extra: Vec<u8>,
    pub comment: Vec<u8>,
    /// Counted in the compressed size, after the end of the deflate stream.
    pub slack: Vec<u8>,
    pub has_descriptor: bool,
    pub is_unlisted: bool,
}

impl ZipMember {
    pub fn new(name: &str, content: impl AsRef<[u8]>) -> Self {
        Self { name: name.into(), content: content.as_ref().into(), ..Self::default() }
    }
}

/// Each value in the given number of little-endian bytes.
pub fn fields(values: &[(usize, usize)]) -> Vec<u8> {
    values.iter().flat_map(|(value, width)| (*value as u64).to_le_bytes().into_iter().take(*width)).collect()
}

pub fn zip(members: &[ZipMember]) -> Vec<u8> {
    let (mut body, mut directory, mut count) = (Vec::new(), Vec::new(), 0);
    for member in members {
        let mut packed = DeflateEncoder::new(Vec::new(), Compression::default());
        packed.write_all(&member.content).unwrap();
        let packed = [packed.finish().unwrap(), member.slack.clone()].concat();
        let mut crc = Crc::new();
        crc.update(&member.content);
        let sizes = fields(&[(crc.sum() as usize, 4), (packed.len(), 4), (member.content.len(), 4)]);
        let start = fields(&[(20, 2), (if member.has_descriptor { 8 } else { 0 }, 2), (8, 2), (0, 2), (33, 2)]);
        let lengths = |name: &[u8]| fields(&[(name.len(), 2), (member.extra.len(), 2)]);
        if !member.is_unlisted {
            let rest = fields(&[(member.comment.len(), 2), (0, 8), (body.len(), 4)]);
            let fixed = [&b"PK\x01\x02\x14\0"[..], &start, &sizes, &lengths(&member.name), &rest].concat();
            directory.extend([&fixed[..], &member.name, &member.extra, &member.comment].concat());
            count += 1;
        }
        let name = member.local_name.as_ref().unwrap_or(&member.name);
        let (before, after) = match member.has_descriptor {
            true => (vec![0; 12], [&b"PK\x07\x08"[..], &sizes].concat()),
            false => (sizes, Vec::new()),
        };
        body.extend(
            [&b"PK\x03\x04"[..], &start, &before, &lengths(name), name, &member.extra, &packed, &after].concat(),
        );
    }
    let end = fields(&[(0, 4), (count, 2), (count, 2), (directory.len(), 4), (body.len(), 4), (0, 2)]);
    [&body[..], &directory, b"PK\x05\x06", &end].concat()
}

/// One member of a tar archive, of the type that `kind` is the letter of.
pub fn tar_member(kind: u8, name: &str, content: &[u8]) -> Vec<u8> {
    let mut header = tar::Header::new_ustar();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(tar::EntryType::new(kind));
    header.set_size(content.len() as u64);
    header.set_cksum();
    let mut bytes = [header.as_bytes(), content].concat();
    bytes.resize(bytes.len().next_multiple_of(512), 0);
    bytes
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn file(bytes: &[u8]) -> File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    file
}

/// `bytes` with a few of them overwritten.
pub fn damaged(bytes: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec((0..bytes.len(), prop_oneof![Just(0), Just(0xff), any::<u8>()]), 1..4).prop_map(
        move |changes| {
            let mut bytes = bytes.clone();
            changes.into_iter().for_each(|(at, byte)| bytes[at] = byte);
            bytes
        },
    )
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
