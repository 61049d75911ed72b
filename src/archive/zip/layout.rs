//! Reads a ZIP from its first byte to its last, as a streaming unpacker does, and demands that it holds the
//! listed members and nothing else. Offsets are those of PKWARE's APPNOTE, section 4.3.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read, Seek};

use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;
use sha2::Sha256;
use zip::CompressionMethod;
use zip::read::ZipFileEntry;

use super::Doubt;
use crate::digest::{Blob, Digest};

const LOCAL_HEADER: &[u8] = b"PK\x03\x04";
const DATA_DESCRIPTOR: &[u8] = b"PK\x07\x08";
const CENTRAL_HEADER: &[u8] = b"PK\x01\x02";
const ZIP64_END: &[u8] = b"PK\x06\x06";
const ZIP64_LOCATOR: &[u8] = b"PK\x06\x07";
const END: &[u8] = b"PK\x05\x06";
const HAS_DESCRIPTOR: u64 = 1 << 3;
const ZIP64_EXTRA: u64 = 0x0001;
const UNICODE_PATH_EXTRA: u64 = 0x7075;

/// What the central directory says of a member.
pub struct Entry {
    path: String,
    name: Vec<u8>,
    start: u64,
    deflated: bool,
    packed: u64,
    size: u64,
    crc: u32,
}

impl Entry {
    pub fn new(entry: &ZipFileEntry<'_>, path: String) -> Result<Self, Doubt> {
        let deflated = entry.compression() == CompressionMethod::Deflated;
        if entry.encrypted() || !deflated && entry.compression() != CompressionMethod::Stored {
            return Err(Doubt::at(&path, "this member is encrypted, or neither stored nor deflated"));
        }
        Ok(Self {
            path,
            name: entry.name_raw().to_owned(),
            start: entry.header_start(),
            deflated,
            packed: entry.compressed_size(),
            size: entry.size(),
            crc: entry.crc32(),
        })
    }

    fn require(&self, holds: bool, otherwise: &str) -> Result<(), Doubt> {
        if holds { Ok(()) } else { Err(Doubt::at(&self.path, otherwise)) }
    }
}

/// `entries` are in the order of the central directory, which starts at `directory`. So are their digests.
pub fn check(reader: &mut (impl BufRead + Seek), entries: Vec<Entry>, directory: u64) -> Result<Vec<Digest>, Doubt> {
    reader.rewind()?;
    if tar::Archive::new(reader.take(512)).entries()?.raw(true).next().is_some_and(|entry| entry.is_ok()) {
        return Err(Doubt::new("the archive is also a tar archive"));
    }
    reader.rewind()?;
    let mut in_file_order: Vec<_> = entries.iter().enumerate().collect();
    in_file_order.sort_by_key(|(_, entry)| entry.start);
    let mut starts = in_file_order.iter().map(|(_, entry)| entry.start).chain([directory]);
    if starts.next() != Some(0) {
        return Err(Doubt::new("data comes before the archive's first member"));
    }
    let mut digests = BTreeMap::new();
    for ((index, entry), end) in in_file_order.iter().zip(starts) {
        digests.insert(index, check_member(&mut reader.take(end.saturating_sub(entry.start)), entry)?);
    }
    entries.iter().try_for_each(|entry| check_central_header(reader, entry))?;
    let directory_size = reader.stream_position()?.saturating_sub(directory);
    check_end(reader, entries.len() as u64, directory_size, directory)?;
    Ok(digests.into_values().collect())
}

/// `member` reaches up to the next member's header.
fn check_member(member: &mut impl BufRead, entry: &Entry) -> Result<Digest, Doubt> {
    let header = bytes(member, 30)?;
    entry.require(header.starts_with(LOCAL_HEADER), "its local header is missing")?;
    check_name_and_extras(member, entry, number(&header[26..28]), number(&header[28..30]))?;

    // A deflate stream that ends early would leave room for a member that only streaming finds.
    let mut packed = member.take(entry.packed);
    let unpacked = match entry.deflated && entry.packed > 0 {
        true => measure(DeflateDecoder::new(&mut packed), entry.size),
        false => measure(&mut packed, entry.size),
    };
    let (blob, crc) = unpacked.map_err(|error| Doubt::at(&entry.path, error))?;
    entry.require(
        (blob.size, crc) == (entry.size, entry.crc),
        "its content does not have the listed size and checksum",
    )?;
    entry.require(packed.limit() == 0, "its compressed data ends before the listed size")?;

    let mut rest = Vec::new();
    member.take(25).read_to_end(&mut rest)?;
    match number(&header[6..8]) & HAS_DESCRIPTOR {
        0 => entry.require(rest.is_empty(), "unlisted data follows this member"),
        _ => entry.require(describes(&rest, entry), "its data descriptor disagrees with the central directory"),
    }?;
    Ok(blob.sha256)
}

/// The digest, size and CRC of `content`, read no further than one byte past `expected`.
fn measure(content: impl Read, expected: u64) -> io::Result<(Blob, u32)> {
    let mut content = CrcReader::new(content.take(expected.saturating_add(1)));
    let mut hasher = Sha256::default();
    let size = io::copy(&mut content, &mut hasher)?;
    Ok((Blob { sha256: hasher.into(), size }, content.crc().sum()))
}

fn describes(descriptor: &[u8], entry: &Entry) -> bool {
    let fields = match descriptor.len() {
        16 | 24 if descriptor.starts_with(DATA_DESCRIPTOR) => &descriptor[4..],
        12 | 20 => descriptor,
        _ => return false,
    };
    let (crc, sizes) = fields.split_at(4);
    let (packed, size) = sizes.split_at(sizes.len() / 2);
    [crc, packed, size].map(number) == [entry.crc.into(), entry.packed, entry.size]
}

fn check_central_header(reader: &mut impl Read, entry: &Entry) -> Result<(), Doubt> {
    let header = bytes(reader, 46)?;
    entry.require(header.starts_with(CENTRAL_HEADER), "its central header is out of place")?;
    entry.require(number(&header[32..34]) == 0, "this member has a comment, which can hide another")?;
    check_name_and_extras(reader, entry, number(&header[28..30]), number(&header[30..32]))
}

fn check_name_and_extras(reader: &mut impl Read, entry: &Entry, name: u64, extras: u64) -> Result<(), Doubt> {
    entry.require(bytes(reader, name)? == entry.name, "this member has two names")?;
    let extras = bytes(reader, extras)?;
    let (mut rest, mut seen) = (&extras[..], Vec::new());
    while let Some((head, tail)) = rest.split_at_checked(4) {
        let Some((field, tail)) = tail.split_at_checked(number(&head[2..]) as usize) else {
            return entry.require(false, "an extra field of this member is cut short");
        };
        let id = number(&head[..2]);
        if id == ZIP64_EXTRA || id == UNICODE_PATH_EXTRA {
            entry.require(!seen.contains(&id), "an extra field of this member is repeated")?;
            seen.push(id);
        }
        entry.require(id != UNICODE_PATH_EXTRA || field.get(5..) == Some(&entry.name), "this member has two names")?;
        rest = tail;
    }
    Ok(())
}

fn check_end(reader: &mut impl Read, count: u64, size: u64, offset: u64) -> Result<(), Doubt> {
    let wrong = || Err(Doubt::new("the end record disagrees with the central directory"));
    let mut tail = Vec::new();
    reader.take(128 << 10).read_to_end(&mut tail)?;
    let expected = [count, count, size, offset];
    let (zip64, end) = tail.split_at(if tail.starts_with(ZIP64_END) { tail.len().min(76) } else { 0 });
    let Some((end, comment)) = end.split_at_checked(22).filter(|(end, _)| end.starts_with(END)) else {
        return wrong();
    };
    let zip64_agrees = || {
        number(&zip64[4..12]) == 44
            && [24, 32, 40, 48].map(|at| number(&zip64[at..at + 8])) == expected
            && zip64[56..].starts_with(ZIP64_LOCATOR)
            && number(&zip64[64..72]) == offset + size
    };
    if !zip64.is_empty() && !zip64_agrees() {
        return wrong();
    }
    let fields = [&end[8..10], &end[10..12], &end[12..16], &end[16..20]];
    let deferred = |field: &[u8]| !zip64.is_empty() && field.iter().all(|byte| *byte == 0xff);
    if !fields.into_iter().zip(expected).all(|(field, expected)| number(field) == expected || deferred(field)) {
        return wrong();
    }
    if comment.len() as u64 != number(&end[20..22]) {
        return Err(Doubt::new("data follows the end of the archive"));
    }
    // Every ZIP signature has such a byte, and no text does.
    if comment.iter().any(|byte| (1..=8).contains(byte)) {
        return Err(Doubt::new("the archive's comment may hold another archive"));
    }
    Ok(())
}

fn bytes(reader: &mut impl Read, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    reader.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn number(little_endian: &[u8]) -> u64 {
    little_endian.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
}
