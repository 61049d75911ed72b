//! A compressed segment: ordinary gzip, in many members, so that a reader can pass over what it does not need.
//!
//! Each member's header has the extra field `D1`: the member's length and that of its text, in four bytes each with
//! the low one first. A file without those is read from its start.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;

use flate2::read::MultiGzDecoder;
use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};

const MEMBER_TEXT: u64 = 128 << 10;
/// Deflate, no time, any system, and 12 bytes of extra fields.
const HEADER: [u8; 16] = [0x1f, 0x8b, 8, 4, 0, 0, 0, 0, 0, 255, 12, 0, b'D', b'1', 8, 0];
/// The header with its two lengths, and the checksum and length at the end.
const FRAMING: usize = HEADER.len() + 16;

pub struct Reader {
    file: File,
    decoder: MultiGzDecoder<File>,
    /// In the text.
    offset: u64,
    /// Where some member starts, in the file and in the text, that is not past `offset`.
    member: (u64, u64),
}

pub fn compress(mut text: impl Read, mut out: impl Write) -> io::Result<()> {
    let mut piece = Vec::new();
    loop {
        piece.clear();
        text.by_ref().take(MEMBER_TEXT).read_to_end(&mut piece)?;
        let (mut encoder, mut crc) = (DeflateEncoder::new(Vec::new(), Compression::default()), Crc::new());
        encoder.write_all(&piece)?;
        crc.update(&piece);
        let deflated = encoder.finish()?;
        let [length, text_length] = [deflated.len() + FRAMING, piece.len()].map(|length| (length as u32).to_le_bytes());
        out.write_all(
            &[&HEADER[..], &length, &text_length, &deflated, &crc.sum().to_le_bytes(), &text_length].concat(),
        )?;
        if (piece.len() as u64) < MEMBER_TEXT {
            return Ok(());
        }
    }
}

impl Reader {
    pub fn new(file: File) -> io::Result<Self> {
        Ok(Self { decoder: decoder_at(&file, 0)?, file, offset: 0, member: (0, 0) })
    }

    /// Only forwards. Nothing vouches for the lengths that it goes by, so `verify` never skips.
    pub fn skip_to(&mut self, offset: u64) -> io::Result<()> {
        let mut lengths = self.lengths_at(self.member.0);
        while let Some((length, text_length)) = lengths {
            let next = (self.member.0 + length, self.member.1 + text_length);
            if next.1 > offset {
                break;
            }
            lengths = self.lengths_at(next.0);
            if lengths.is_some() {
                self.member = next;
            }
        }
        if self.member.1 > self.offset {
            (self.decoder, self.offset) = (decoder_at(&self.file, self.member.0)?, self.member.1);
        }
        let rest = offset.saturating_sub(self.offset);
        io::copy(&mut self.by_ref().take(rest), &mut io::sink()).map(drop)
    }

    fn lengths_at(&self, start: u64) -> Option<(u64, u64)> {
        let mut header = [0; HEADER.len() + 8];
        self.file.read_exact_at(&mut header, start).ok()?;
        let &[length, text_length] = header.strip_prefix(&HEADER)?.as_chunks::<4>().0 else { return None };
        let [length, text_length] = [length, text_length].map(|bytes| u64::from(u32::from_le_bytes(bytes)));
        (length >= FRAMING as u64 && text_length > 0).then_some((length, text_length))
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.decoder.read(buffer).inspect(|count| self.offset += *count as u64)
    }
}

fn decoder_at(file: &File, start: u64) -> io::Result<MultiGzDecoder<File>> {
    let mut file = file.try_clone()?;
    file.seek(SeekFrom::Start(start))?;
    Ok(MultiGzDecoder::new(file))
}

#[cfg(test)]
mod tests {
    use flate2::write::GzEncoder;

    use super::*;

    #[test]
    fn skipping_lands_where_reading_would_with_our_members_or_anyones() {
        let text = Vec::from_iter((0..MEMBER_TEXT as u32 * 3 / 4).flat_map(u32::to_le_bytes));
        let (ours, theirs) = (tempfile::tempfile().unwrap(), tempfile::tempfile().unwrap());
        compress(&text[..], &ours).unwrap();
        let mut encoder = GzEncoder::new(&theirs, Compression::fast());
        encoder.write_all(&text).unwrap();
        encoder.finish().unwrap();
        let (member, end) = (MEMBER_TEXT as usize, text.len());
        for file in [ours, theirs] {
            for offsets in
                [&[0, 20, member - 4, member + 4, end - 8][..], &[member], &[2 * member + 1, end], &[end + 1]]
            {
                let mut reader = Reader::new(file.try_clone().unwrap()).unwrap();
                for offset in offsets.iter().copied() {
                    let mut read = Vec::new();
                    reader.skip_to(offset as u64).unwrap();
                    reader.by_ref().take(8).read_to_end(&mut read).unwrap();
                    assert_eq!(read, text[offset.min(end)..(offset + 8).min(end)], "{offset}");
                }
            }
        }
    }
}
