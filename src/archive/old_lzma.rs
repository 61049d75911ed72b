//! Knows the old LZMA format, which has no signature, as liblzma does.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

/// A header and the decoder's first five bytes. So many zeros are a whole, empty stream.
const EMPTY: usize = 18;
/// An empty stream that also has an end marker is no longer than this.
const MARKED: usize = 32;
const ZEROS: [u8; EMPTY * 256] = [0; EMPTY * 256];
/// A file with more empty streams than this, beside runs of zeros, is taken for LZMA.
const EMPTY_LIMIT: usize = 10_000;

/// The size that the stream at the start of `head` states. `u64::MAX` is for none.
pub fn stated_size(head: &[u8]) -> Option<u64> {
    let &[properties, a, b, c, d, ref size @ .., first] = head.first_chunk::<14>()?;
    let (dictionary, size) = (u32::from_le_bytes([a, b, c, d]), u64::from_le_bytes(*size));
    let is_round = dictionary == u32::MAX || dictionary.checked_shr(dictionary.trailing_zeros()).unwrap_or(0) <= 3;
    (properties < 225 && is_round && (size == u64::MAX || size < 1 << 38) && first == 0).then_some(size)
}

/// Whether Python's `lzma`, which reads on past empty streams, would come to one with content.
pub fn has_content(mut file: &File) -> io::Result<bool> {
    let (mut starts, mut window, mut count) = (BTreeSet::from([0]), Vec::new(), 0);
    while let Some(start) = starts.pop_first() {
        window.clear();
        file.seek(SeekFrom::Start(start))?;
        file.take(ZEROS.len() as u64).read_to_end(&mut window)?;
        let lengths = match stated_size(&window) {
            _ if window == ZEROS => ZEROS.len()..=ZEROS.len(),
            Some(0) if count < EMPTY_LIMIT => {
                count += 1;
                let may_be_marked = window.get(14).is_some_and(|byte| *byte >= 0x7f);
                EMPTY..=if may_be_marked { MARKED } else { EMPTY }
            }
            Some(_) => return Ok(true),
            None if window.starts_with(b"\xfd7zXZ\0") || window.starts_with(b"LZIP") => return Ok(true),
            None => continue,
        };
        starts.extend(lengths.map(|length| start + length as u64));
    }
    Ok(false)
}
