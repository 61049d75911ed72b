//! Checksums would turn nearly every mutated archive away at its first header, so archives are built here.
//!
//! The input is members (a path, a newline, the content) with a line `--` between them. After a NUL come
//! triples of bytes, each an offset in the built archive and a value to put there.
#![no_main]

use std::io::{Cursor, Write};

use flate2::{Compression, write::GzEncoder};
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut parts = bytes.splitn(2, |byte| *byte == 0);
    let (text, edits) = (String::from_utf8_lossy(parts.next().unwrap_or_default()), parts.next().unwrap_or_default());
    let members: Vec<_> = text.split("\n--\n").filter_map(|member| member.split_once('\n')).collect();
    for archive in [edited(zip(&members), edits), gzip(&edited(tar(&members), edits))] {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&archive).unwrap();
        necessary_door::harness::fuzz::archive(&file);
    }
});

fn edited(mut archive: Vec<u8>, edits: &[u8]) -> Vec<u8> {
    for &[high, low, value] in edits.as_chunks().0 {
        let at = usize::from(u16::from_be_bytes([high, low])) % archive.len();
        archive[at] = value;
    }
    archive
}

fn zip(members: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for (path, content) in members {
        if archive.start_file(path, options.large_file(path.len() % 4 == 0)).is_ok() {
            archive.write_all(content.as_bytes()).unwrap();
        }
    }
    archive.finish().unwrap().into_inner()
}

fn tar(members: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, content) in members {
        let mut header = tar::Header::new_ustar();
        header.set_size(content.len() as u64);
        // The builder refuses the paths that matter most, but writes any in a pax record.
        if header.set_path(path).is_err() {
            archive.append_pax_extensions([("path", path.as_bytes())]).unwrap();
        }
        header.set_cksum();
        archive.append(&header, content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
