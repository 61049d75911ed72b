//! Tar archives that only Node's clients find. Yarn 1 inflates zlib as well as gzip, and again whatever comes out of either.

use std::fs::File;
use std::io::{BufReader, Cursor, ErrorKind, Read, Seek};

use flate2::read::{MultiGzDecoder, ZlibDecoder};

use super::{Doubt, lenient};
use crate::model::archive_marks::is_node_header;

/// One more than Yarn takes off.
const LAYER_LIMIT: usize = 4;

/// The headers that Yarn knows.
pub fn starts_as_zlib(start: &[u8]) -> bool {
    matches!(start, [0x78, 0x01 | 0x9c | 0xda, ..])
}

/// Doubts a tar archive that lies under anything but a single layer of gzip, since no other reader here finds it.
pub fn require_no_hidden_tar(mut file: &File) -> Result<(), Doubt> {
    file.rewind()?;
    let mut stream: Box<dyn Read> = Box::new(file);
    let (mut is_hidden, mut is_gzip) = (false, false);
    for depth in 0..=LAYER_LIMIT {
        let mut start = Vec::new();
        let read = stream.by_ref().take(512).read_to_end(&mut start);
        // Any data may start as zlib does. But Node reads gzip headers that stop this library.
        if is_hidden && (lenient::is_tar_header(&start) || is_gzip && read.is_err()) {
            return Err(Doubt::new("it may be a tar archive in zlib or in several layers, which Yarn 1 unpacks"));
        }
        let is_zlib = starts_as_zlib(&start);
        is_gzip = start.starts_with(b"\x1f\x8b\x08");
        is_hidden |= is_zlib || depth > 0;
        let whole = Cursor::new(start).chain(stream);
        stream = match (is_gzip, is_zlib) {
            (true, _) => Box::new(MultiGzDecoder::new(whole)),
            (_, true) => Box::new(ZlibDecoder::new(whole)),
            _ => break,
        };
    }
    Ok(())
}

/// npm passes over blocks that are no headers, until it meets one.
pub fn require_no_later_tar(mut content: impl Read + Seek) -> Result<(), Doubt> {
    content.rewind()?;
    let (mut content, mut block) = (BufReader::with_capacity(256 << 10, content), [0; 512]);
    loop {
        match content.read_exact(&mut block) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
            read => read?,
        }
        if is_node_header(&block) {
            return Err(Doubt::new("it or its metadata has a tar header further in, which npm would unpack"));
        }
    }
}
