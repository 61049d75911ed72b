//! Builders of packages. The same calls always give the same bytes.

mod channels;
mod crates;
mod debs;
mod images;
mod models;
mod modules;
mod node;
mod python;
mod repositories;

use std::collections::BTreeMap;
use std::fs;
use std::io::{Cursor, Write};
use std::path::Path;

use flate2::{Compression, write::GzEncoder};
use sha2::{Digest, Sha256};

pub use self::channels::{Build, Channel};
pub use self::crates::Crate;
pub use self::debs::{Deb, SigningKey, Suite};
pub use self::images::{Image, Manifest, media_type};
pub use self::models::Model;
pub use self::modules::{Module, ModuleProxy};
pub use self::node::NodePackage;
pub use self::python::{Distribution, Release};
pub use self::repositories::Repository;

/// When a package was published, unless its builder says otherwise.
const PUBLISHED: &str = "2024-01-01T00:00:00Z";

/// Contents by path.
type Files = BTreeMap<String, Vec<u8>>;

/// Bare hex.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn zip(members: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>) -> Vec<u8> {
    let mut archive = ::zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (path, bytes) in members {
        archive.start_file(path.as_ref(), ::zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes.as_ref()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

pub fn tar_gz(members: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>) -> Vec<u8> {
    gzip(&tar(members))
}

pub fn tar(members: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.as_ref().len() as u64);
        header.set_mode(0o644);
        header.set_mtime(1_700_000_000);
        archive.append_data(&mut header, path.as_ref(), bytes.as_ref()).unwrap();
    }
    archive.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    gzip_with(bytes, Compression::fast())
}

fn gzip_with(bytes: &[u8], compression: Compression) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), compression);
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Every file below `fixtures/FOLDER`.
fn fixture(folder: &str) -> Files {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(folder);
    let (mut files, mut pending) = (Files::new(), vec![root.clone()]);
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        } else {
            files.insert(path.strip_prefix(&root).unwrap().to_str().unwrap().into(), fs::read(&path).unwrap());
        }
    }
    files
}
