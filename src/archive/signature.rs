//! What a file may be, by its first and last bytes.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use super::{Container, layers, lenient, old_lzma};

/// How far from the end of a ZIP its last record may start. Python 3.11 looks one byte further than a comment can be long.
const ZIP_TAIL: u64 = 22 + 0x10000;

/// What a file's first and last bytes say that it may be. One file can be several of these.
#[derive(Debug, Default, PartialEq)]
pub struct Signature {
    pub starts_as_zip: bool,
    pub ends_as_zip: bool,
    pub tar: Option<Container>,
    /// bzip2, xz, LZMA or zstd.
    pub is_packed_otherwise: bool,
    /// It keeps such a file from passing for inert, so that [`layers`] looks inside.
    pub starts_as_zlib: bool,
    pub is_json: bool,
    pub is_deb: bool,
}

impl Signature {
    /// Compares bytes with constants and parses nothing, so any process may call it.
    pub fn of(mut file: &File) -> io::Result<Self> {
        let (mut head, mut tail) = (Vec::new(), Vec::new());
        file.rewind()?;
        file.take(1024).read_to_end(&mut head)?;
        let size = file.seek(SeekFrom::End(0))?;
        file.seek(SeekFrom::Start(size.saturating_sub(ZIP_TAIL)))?;
        file.take(ZIP_TAIL).read_to_end(&mut tail)?;
        let packers: [&[u8]; 4] = [b"BZh", b"LZIP", b"\xfd7zXZ\0", b"\x28\xb5\x2f\xfd"];
        // A zstd stream may start with a frame that is to be skipped, as pzstd's do.
        let is_skippable_frame = matches!(head[..], [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..]);
        Ok(Self {
            starts_as_zip: head.starts_with(b"PK\x03\x04"),
            ends_as_zip: memchr::memmem::find(&tail, b"PK\x05\x06").is_some(),
            tar: (head.starts_with(b"\x1f\x8b").then_some(Container::GzippedTar))
                .or(lenient::is_tar_header(&head).then_some(Container::Tar)),
            is_packed_otherwise: packers.iter().any(|signature| head.starts_with(signature))
                || is_skippable_frame
                || is_old_zstd(&head)
                || old_lzma::stated_size(&head).is_some() && old_lzma::has_content(file)?,
            starts_as_zlib: layers::starts_as_zlib(&head),
            is_deb: head.starts_with(b"!<arch>\ndebian-") || is_old_deb(&head),
            is_json: size > 0 && head.trim_ascii_start().first().is_none_or(|byte| *byte == b'{'),
        })
    }

    pub fn is_none(&self) -> bool {
        *self == Self::default()
    }
}

/// The frames of zstd before its version 0.8, which libzstd may still be built to read.
pub fn is_old_zstd(head: &[u8]) -> bool {
    matches!(head, [0x1e | 0x22..=0x27, 0xb5, 0x2f, 0xfd, ..] | [0xfd, 0x2f, 0xb5, 0x1e, ..])
}

/// dpkg still takes the format of 1995: a line with its version, a line with a length, and then a tar, packed or not.
fn is_old_deb(head: &[u8]) -> bool {
    let is_archive = |rest: &[u8]| rest.starts_with(b"\x1f\x8b") || lenient::is_tar_header(rest);
    // It takes the first eight bytes whole, whatever newlines they hold.
    head.starts_with(b"0.93") && memchr::memchr_iter(b'\n', head).any(|at| is_archive(&head[at + 1..]))
}
