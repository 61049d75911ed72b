//! What Python's `zipfile` and `tarfile`, and so pip, still take for an archive when our libraries do not.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use memchr::memmem;

use super::Doubt;
pub use crate::model::archive_marks::is_tar_header;

const END_RECORD: usize = 22;
/// A ZIP64 end record and its locator, which then come before the end record.
const ZIP64_RECORDS: usize = 56 + 20;
const DIRECTORY_LIMIT: u64 = 64 << 20;
const SCAN_STEP: usize = 4 << 20;
const LONGEST_HEADER: usize = 46 + 2 * 0xffff;

/// The names, as written, in the directory before a ZIP's last end record, whatever counts and offsets that record gives.
pub fn zip_names(mut file: &File) -> Result<Vec<String>, Doubt> {
    let size = file.seek(SeekFrom::End(0))?;
    let mut tail = vec![0; size.min((ZIP64_RECORDS + END_RECORD + 0x10000) as u64) as usize];
    let tail_start = size - tail.len() as u64;
    file.read_exact_at(&mut tail, tail_start)?;
    let Some(at) = memmem::rfind(&tail[..tail.len().saturating_sub(END_RECORD - 4)], b"PK\x05\x06") else {
        return Ok(Vec::new());
    };
    let (end, length) = match at.checked_sub(ZIP64_RECORDS).filter(|_| tail[at - 20..].starts_with(b"PK\x06\x07")) {
        Some(zip64) => (zip64, number(&tail[zip64 + 40..][..8])),
        None => (at, number(&tail[at + 12..][..4])),
    };
    let Some(start) = (tail_start + end as u64).checked_sub(length) else { return Ok(Vec::new()) };
    let mut directory = vec![0; 4];
    file.read_exact_at(&mut directory, start)?;
    if directory != b"PK\x01\x02" {
        return Ok(Vec::new());
    }
    if length > DIRECTORY_LIMIT {
        return Err(Doubt::new("the archive's listing is over the limit of 64 MiB"));
    }
    directory.resize(length as usize, 0);
    file.read_exact_at(&mut directory, start)?;
    let (mut names, mut rest) = (Vec::new(), &directory[..]);
    while let Some((header, after)) = rest.split_at_checked(46) {
        let [name, extra, comment] = [28, 30, 32].map(|at| number(&header[at..][..2]) as usize);
        names.push(before_nul(&after[..name.min(after.len())]));
        rest = after.get(name + extra + comment..).unwrap_or_default();
    }
    Ok(names)
}

/// The first name that is `wanted` among those in anything that looks like a ZIP's header, wherever in the file it
/// lies. Every unpacker takes its names from such headers, however it finds them.
pub fn any_zip_name(mut file: &File, mut wanted: impl FnMut(&str) -> bool) -> Result<Option<String>, Doubt> {
    let size = file.seek(SeekFrom::End(0))?;
    for start in (0..size).step_by(SCAN_STEP) {
        let mut piece = vec![0; (size - start).min((SCAN_STEP + LONGEST_HEADER) as u64) as usize];
        file.read_exact_at(&mut piece, start)?;
        for at in memmem::find_iter(&piece, b"PK").take_while(|at| *at < SCAN_STEP) {
            let mut names = header_names(&piece[at..]).into_iter().flatten().map(before_nul);
            if let Some(path) = names.find(|path| wanted(path)) {
                return Ok(Some(path));
            }
        }
    }
    Ok(None)
}

/// The name in a local or central header, and each that its extra fields give in Unicode.
fn header_names(bytes: &[u8]) -> Option<Vec<&[u8]>> {
    let (fixed, lengths) = match bytes.get(2..4)? {
        [3, 4] => (30, 26),
        [1, 2] => (46, 28),
        _ => return None,
    };
    let (header, rest) = bytes.split_at_checked(fixed)?;
    let [name, extra] = [lengths, lengths + 2].map(|at| number(&header[at..][..2]) as usize);
    let (name, rest) = rest.split_at(name.min(rest.len()));
    let (mut names, mut extra) = (vec![name], &rest[..extra.min(rest.len())]);
    while let Some((field, rest)) = extra.split_at_checked(4) {
        let (value, rest) = rest.split_at(rest.len().min(number(&field[2..]) as usize));
        names.extend(value.get(5..).filter(|_| field.starts_with(b"up")));
        extra = rest;
    }
    Some(names)
}

/// Python ends a name at its first NUL.
fn before_nul(name: &[u8]) -> String {
    String::from_utf8_lossy(name.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
}

fn number(little_endian: &[u8]) -> u64 {
    little_endian.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte))
}
