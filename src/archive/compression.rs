//! The ways in which a stream is compressed. Each decoder has a limit on memory, and the caller one on its output.

use std::io::{self, BufRead, Read};

use flate2::bufread::MultiGzDecoder;
use lzma_rust2::XzReader;
use ruzstd::decoding::{FrameDecoder, StreamingDecoder};

/// Twice what xz's strongest preset needs. zstd's decoder has the same limit by default.
const XZ_MEMORY_KIB: u32 = 128 << 10;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Compression {
    None,
    Gzip,
    Xz,
    Zstd,
}

impl Compression {
    /// The one that is quickest to read comes first.
    pub const ALL: [Self; 4] = [Self::Gzip, Self::Zstd, Self::Xz, Self::None];

    pub fn ending(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Gzip => ".gz",
            Self::Xz => ".xz",
            Self::Zstd => ".zst",
        }
    }

    /// By the first bytes of a stream.
    pub fn of(start: &[u8]) -> Self {
        match start {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Self::Zstd,
            _ => Self::None,
        }
    }

    /// Reads on through streams that follow each other. A trait object, so that each decoder is compiled once.
    pub fn unpack<'a>(self, packed: &'a mut dyn BufRead) -> Box<dyn Read + 'a> {
        match self {
            Self::None => Box::new(packed),
            Self::Gzip => Box::new(MultiGzDecoder::new(packed)),
            Self::Xz => Box::new(XzReader::new_mem_limit(packed, true, XZ_MEMORY_KIB)),
            Self::Zstd => Box::new(Frames { waiting: Some(packed), current: None }),
        }
    }
}

/// The library stops at the end of a frame.
struct Frames<'a> {
    waiting: Option<&'a mut dyn BufRead>,
    current: Option<StreamingDecoder<&'a mut dyn BufRead, FrameDecoder>>,
}

impl Read for Frames<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(frame) = &mut self.current {
                match frame.read(buffer)? {
                    0 if !buffer.is_empty() => self.waiting = self.current.take().map(StreamingDecoder::into_inner),
                    length => return Ok(length),
                }
            }
            let Some(packed) = self.waiting.take() else { return Ok(0) };
            if !packed.fill_buf()?.is_empty() {
                self.current = Some(StreamingDecoder::new(packed).map_err(io::Error::other)?);
            }
        }
    }
}
