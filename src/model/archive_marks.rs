//! The marks by which installers take bytes for an archive, whatever else those bytes are.

use memchr::memmem;

const BLOCK: usize = 512;
/// The types of header that give npm or Yarn a file, or rename the next.
const NODE_TYPES: &[u8] = b"\x0007gxKLNX";

/// Whether `block` has its own checksum, in any spelling that Python's `int` reads.
pub fn is_tar_header(block: &[u8]) -> bool {
    let Some(block) = block.first_chunk() else { return false };
    let field = &block[148..156];
    let stated = match field[0] {
        0x80 | 0xff => field[4..].iter().fold(0, |sum: i32, byte| sum << 8 | i32::from(*byte)).into(),
        _ => octal(field.iter().take_while(|byte| **byte != 0).filter(|byte| is_octal(byte))),
    };
    // Some old programs added the bytes up as signed.
    [i64::from, |byte| i64::from(byte as i8)].iter().any(|value| sum(block, value).abs() == stated.abs())
}

/// Where text, which has no reason to be an archive, has the mark of a tar or a ZIP. npm passes over blocks that are
/// no headers, so any block counts.
pub fn find_in_text(text: &[u8]) -> Option<usize> {
    let header = text.as_chunks().0.iter().position(|block| is_strict_header(block) || is_node_header(block));
    header.map(|block| block * BLOCK).or_else(|| memmem::find(text, b"PK\x05\x06"))
}

/// Python and libarchive also need a size that is a number. Asking for it spares digests that fit by chance.
fn is_strict_header(block: &[u8; BLOCK]) -> bool {
    let mut size = block[124..136].iter().take_while(|byte| **byte != 0);
    (block[124] >= 0x80 || size.all(|byte| !byte.is_ascii_alphabetic() || b"oO".contains(byte))) && is_tar_header(block)
}

/// Yarn gives the checksum 8 bytes, and npm 12.
pub fn is_node_header(block: &[u8; BLOCK]) -> bool {
    NODE_TYPES.contains(&block[156]) && [8, 12].iter().any(|width| has_node_checksum(block, *width))
}

/// JavaScript reads a number up to the first other character.
pub fn has_node_checksum(block: &[u8; BLOCK], width: usize) -> bool {
    let field = &block[148..][..width];
    let stated = match field[0] {
        0x80 => field[width - 4..].iter().fold(0, |sum, byte| sum << 8 | i64::from(*byte)),
        _ => octal(field.iter().skip_while(|byte| !byte.is_ascii_alphanumeric()).take_while(|byte| is_octal(byte))),
    };
    sum(block, i64::from) == stated
}

/// Its own field counts as blanks.
fn sum(block: &[u8; BLOCK], value: impl Fn(u8) -> i64) -> i64 {
    block[..148].iter().chain(&[b' '; 8]).chain(&block[156..]).copied().map(value).sum()
}

fn is_octal(byte: &u8) -> bool {
    (b'0'..=b'7').contains(byte)
}

fn octal<'a>(digits: impl Iterator<Item = &'a u8>) -> i64 {
    digits.fold(0, |sum, digit| sum * 8 + i64::from(digit - b'0'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::digest::Digest;

    /// Two blocks of `filler`, of which the second states its sum in `spelling` at the `#`. That may run into the type.
    fn text(filler: u8, kind: u8, spelling: &str) -> Vec<u8> {
        let candidates =
            (0o135000..0o142000).flat_map(|sum: u32| (b'a'..=b'z').map(move |it| (sum, it))).map(|(sum, spare)| {
                let (mut text, field) = (vec![filler; 2 * BLOCK], spelling.replace('#', &format!("{sum:o}")));
                (text[BLOCK], text[BLOCK + 156]) = (spare, kind);
                text[BLOCK + 148..][..field.len()].copy_from_slice(field.as_bytes());
                (sum, text)
            });
        let mut fitting = candidates.filter(|(sum, text)| {
            text[BLOCK + 156] == kind && super::sum(text.last_chunk().unwrap(), i64::from) == i64::from(*sum)
        });
        fitting.next().unwrap().1
    }

    #[test]
    fn a_header_is_found_as_each_reader_finds_it() {
        for (filler, kind, spelling) in
            [(b'_', b'q', "0o#"), (b'a', b'0', "#z7"), (b'a', b'x', " +#"), (b'a', b'0', "   #")]
        {
            assert_eq!(find_in_text(&text(filler, kind, spelling)), Some(BLOCK), "{spelling}");
        }
        assert_eq!(find_in_text(&text(b'a', b'b', "#ff")), None);
        assert_eq!(find_in_text(b"Description: PK\x05\x06"), Some(13));
    }

    #[test]
    fn bytes_that_cancel_out_as_signed_are_no_header_to_node() {
        let mut block = [0; BLOCK];
        block[..2].fill(0x80);
        assert!(is_tar_header(&block) && !is_node_header(&block));
    }

    #[test]
    fn npm_reads_a_checksum_of_twelve_binary_bytes() {
        let mut block = [0; BLOCK];
        (block[0], block[148], block[158]) = (0xfe, 0x80, 2);
        assert!(is_node_header(&block));
    }

    #[test]
    fn digests_are_no_archive() {
        let text = String::from_iter((0..50_000u32).map(|number| format!("{}\n", Digest::of(number.to_le_bytes()))));
        assert_eq!(find_in_text(text.as_bytes()), None);
    }
}
