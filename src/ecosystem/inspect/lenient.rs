//! What Python's `zipfile` and `tarfile`, and so pip, still take for an archive when our libraries do not.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use memchr::memmem;

use super::{Doubt, member_path};

const END_RECORD: usize = 22;
/// A ZIP64 end record and its locator, which then come before the end record.
const ZIP64_RECORDS: usize = 56 + 20;
const DIRECTORY_LIMIT: u64 = 64 << 20;

/// The names in the directory before a ZIP's last end record, whatever counts and offsets that record gives.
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
        // Python ends a name at its first NUL.
        let written = after[..name.min(after.len())].split(|byte| *byte == 0).next().unwrap_or_default();
        names.push(member_path(written).0);
        rest = after.get(name + extra + comment..).unwrap_or_default();
    }
    Ok(names)
}

/// Whether `block` has its own checksum, in any spelling that Python's `int` reads.
pub fn is_tar_header(block: &[u8]) -> bool {
    let Some(block) = block.first_chunk::<512>() else { return false };
    let field = &block[148..156];
    let stated = match field[0] {
        0x80 | 0xff => field[4..].iter().fold(0, |sum: i32, byte| sum << 8 | i32::from(*byte)),
        _ => {
            let digits = field.iter().take_while(|byte| **byte != 0).filter(|byte| (b'0'..=b'7').contains(byte));
            digits.fold(0, |sum, digit| sum * 8 + i32::from(digit - b'0'))
        }
    };
    let bytes = || block[..148].iter().chain(&[b' '; 8]).chain(&block[156..]);
    let sums: [i32; 2] = [bytes().map(|byte| i32::from(*byte)).sum(), bytes().map(|byte| i32::from(*byte as i8)).sum()];
    sums.iter().any(|sum| sum.unsigned_abs() == stated.unsigned_abs())
}

fn number(little_endian: &[u8]) -> u64 {
    little_endian.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte))
}
