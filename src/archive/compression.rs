//! The ways in which a stream is compressed. Each decoder has a limit on memory, and the caller one on its output.

use std::io::{self, BufRead, Read};

use flate2::bufread::MultiGzDecoder;
use lzma_rust2::{LzmaReader, XzReader};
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
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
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

/// Old LZMA has no signature, so a stream that fails is other data.
pub fn lzma_start(packed: impl Read, length: u64) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    // liblzma takes headers that this library refuses.
    match LzmaReader::new_mem_limit(packed, XZ_MEMORY_KIB, None)?.take(length).read_to_end(&mut start) {
        Err(error) if error.kind() == io::ErrorKind::OutOfMemory => Err(error),
        // Python reads on into another stream.
        Ok(read) if (read as u64) < length => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(start),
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
            match packed.fill_buf()? {
                [] => {}
                // A frame that is to be skipped, such as pzstd's, or a table of the others.
                [0x50..=0x5f, ..] => {
                    let mut head = [0; 8];
                    packed.read_exact(&mut head)?;
                    let [_, 0x2a, 0x4d, 0x18, length @ ..] = head else {
                        return Err(io::ErrorKind::InvalidData.into());
                    };
                    io::copy(&mut packed.take(u32::from_le_bytes(length).into()), &mut io::sink())?;
                    self.waiting = Some(packed);
                }
                _ => self.current = Some(StreamingDecoder::new(packed).map_err(io::Error::other)?),
            }
        }
    }
}
