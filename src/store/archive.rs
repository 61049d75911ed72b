//! Files as one tar archive, for an air gap: `door-store.json`, which lists them, and then `sha256/DIGEST` for each.
//!
//! Nothing is ever unpacked by name, and an archive is read through once before any of it is kept.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tar::{EntryType, Header};

use super::{Presence, Store, require_free_space};
use crate::digest::Blob;
use crate::error::{AtPath, Error, Result};
use crate::files;
use crate::staged::Staged;

const FORMAT_VERSION: u32 = 1;
const CONTENTS: &str = "door-store.json";
/// Room for two million files.
const CONTENTS_LIMIT: u64 = 256 << 20;
const BUFFER_SIZE: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
struct Contents {
    version: u32,
    #[serde(default)]
    files: Vec<Blob>,
}

/// Evidence that an archive holds the files that it lists, and nothing else.
pub struct Archive {
    path: PathBuf,
    file: File,
    pub files: Vec<Blob>,
}

impl Store {
    /// The same files always give the same bytes. `out` is replaced only by a whole archive.
    pub fn export(&self, blobs: &[Blob], out: &Path, each: impl Fn()) -> Result<()> {
        let staged = Staged::new_in(files::parent(out)).at("write", out)?;
        let mut tar = tar::Builder::new(BufWriter::with_capacity(BUFFER_SIZE, staged.file()));
        let contents = Contents { version: FORMAT_VERSION, files: blobs.to_vec() };
        let contents = serde_json::to_vec(&contents).expect("it has no map");
        tar.append_data(&mut header(contents.len() as u64), CONTENTS, &contents[..]).at("write", out)?;
        for blob in blobs {
            tar.append_data(&mut header(blob.size), name(blob), self.require(*blob)?).at("write", out)?;
            each();
        }
        tar.into_inner().and_then(|buffer| buffer.into_inner()?.sync_all()).at("write", out)?;
        staged.replace(out).at("write", out)?;
        files::sync_folder(files::parent(out))
    }

    /// Those of `blobs` that an import would add, provided that there is room for them.
    pub fn plan_import(&self, blobs: impl Iterator<Item = Blob>) -> Result<Vec<Blob>> {
        let mut lacking = Vec::new();
        for blob in blobs {
            if !matches!(self.check(blob.sha256)?, Presence::Good(_)) {
                lacking.push(blob);
            }
        }
        require_free_space(
            self.folder(),
            lacking.iter().map(|blob| blob.size).fold(self.0.floor, u64::saturating_add),
        )?;
        Ok(lacking)
    }

    /// Each file is verified again on its way in, since the archive may have changed.
    pub fn import(&self, archive: &Archive, mut is_wanted: impl FnMut(&Blob) -> bool) -> Result<()> {
        let keep = |blob: Blob, bytes: &mut dyn Read| {
            if !is_wanted(&blob) {
                return Ok(());
            }
            let (mut spool, mut buffer) = (self.spool(blob.size)?, vec![0; BUFFER_SIZE]);
            while let length @ 1.. = bytes.read(&mut buffer).at("read", &archive.path)? {
                spool.append(&buffer[..length])?;
            }
            let verified = spool.verify(blob.sha256, Some(blob.size)).map_err(|why| damaged(&archive.path, why))?;
            self.insert(verified).map(drop)
        };
        walk(&archive.path, &archive.file, keep).map(drop)
    }
}

impl Archive {
    /// Hashes every file in it.
    pub fn verify(path: &Path, each: impl Fn()) -> Result<Self> {
        if path.exists() && !path.is_file() {
            return Err(Error::usage(format!("{} is not a file. Give what `door store export` wrote", path.display())));
        }
        let file = File::open(path).at("read", path).map_err(Error::into_usage)?;
        let files = walk(path, &file, |blob, bytes| match Blob::read(bytes).at("read", path)? {
            found if found == blob => {
                each();
                Ok(())
            }
            found if found.size < blob.size => Err(damaged(path, "it is cut short")),
            found => Err(damaged(path, format!("{} has sha256 {}", name(&blob), found.sha256))),
        })?;
        Ok(Self { path: path.to_owned(), file, files })
    }
}

fn walk(path: &Path, mut file: &File, mut each: impl FnMut(Blob, &mut dyn Read) -> Result<()>) -> Result<Vec<Blob>> {
    file.rewind().at("read", path)?;
    let mut tar = tar::Archive::new(BufReader::with_capacity(BUFFER_SIZE, file));
    // Raw, so that no extension header can rename an entry or be read into memory.
    let mut entries = tar.entries().at("read", path)?.raw(true);
    let contents = entries.next().and_then(Result::ok).filter(|entry| is_file(entry, CONTENTS));
    let contents = contents.and_then(|entry| serde_json::from_reader(entry.take(CONTENTS_LIMIT)).ok());
    let Some(Contents { version, files }) = contents else {
        return Err(damaged(path, format!("it does not start with a readable {CONTENTS}")));
    };
    if version != FORMAT_VERSION {
        return Err(Error::failed(format!("{} has version {version}. Upgrade door", path.display())));
    }
    for blob in &files {
        let entry = entries.next().and_then(Result::ok);
        let entry = entry.filter(|entry| is_file(entry, &name(blob)) && entry.size() == blob.size);
        each(*blob, &mut entry.ok_or_else(|| damaged(path, format!("{} is not where it belongs", name(blob))))?)?;
    }
    if entries.next().is_some() || !is_all_zeros(tar.into_inner()).at("read", path)? {
        return Err(damaged(path, "it holds more than it lists"));
    }
    Ok(files)
}

fn is_file(entry: &tar::Entry<impl Read>, name: &str) -> bool {
    entry.header().entry_type() == EntryType::Regular && *entry.path_bytes() == *name.as_bytes()
}

fn is_all_zeros(reader: impl io::BufRead) -> io::Result<bool> {
    Ok(reader.bytes().find(|byte| !matches!(byte, Ok(0))).transpose()?.is_none())
}

fn name(blob: &Blob) -> String {
    format!("sha256/{}", blob.sha256)
}

fn header(size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(EntryType::Regular);
    header.set_size(size);
    header.set_mode(0o444);
    header.set_uid(0);
    header.set_gid(0);
    header
}

fn damaged(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::failed(format!(
        "{} is damaged, or not from `door store export`: {why}. Copy or export it again",
        path.display()
    ))
}
