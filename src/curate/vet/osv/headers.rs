//! Damage to a ZIP that its library passes over, and that would hide records.

use std::fs::File;
use std::os::unix::fs::FileExt;

/// Whether the header at `start`, before a member's content, has this name.
pub fn has_name(zip: &File, start: u64, name: &[u8]) -> bool {
    let mut header = vec![0; 30 + name.len()];
    zip.read_exact_at(&mut header, start).is_ok() && length(&header, 26) == name.len() as u64 && header[30..] == *name
}

/// Whether the directory ends with its entry at `start`. Its stated count wraps where a writer knows no ZIP64.
pub fn is_last_entry(zip: &File, start: u64) -> bool {
    let (mut entry, mut next) = ([0; 46], [0; 4]);
    let read = zip.read_exact_at(&mut entry, start).and_then(|()| {
        zip.read_exact_at(&mut next, start + 46 + [28, 30, 32].map(|at| length(&entry, at)).iter().sum::<u64>())
    });
    read.is_ok() && next != *b"PK\x01\x02"
}

fn length(header: &[u8], at: usize) -> u64 {
    u16::from_le_bytes([header[at], header[at + 1]]).into()
}
