//! The files of one log, as anyone with a copy can read them.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;

use super::Note;
use super::excerpt::Excerpt;
use crate::digest::{Blob, Digest};
use crate::error::{AtPath, Error, Result};

/// The folder, inside a log's own, of the logs that came before it.
pub(super) const SEALED: &str = "sealed";
/// How each of those is named, for when it was sealed.
pub(super) const SEALED_NAME: &str = "%Y%m%dT%H%M%S%.6fZ";
const CHECKPOINT_LIMIT: u64 = 1 << 20;
const SNAPSHOT_LIMIT: u64 = 1 << 30;

#[derive(Debug, Clone, PartialEq)]
pub struct Folder {
    pub path: PathBuf,
    /// Set by an index, for readers that start at the beginning and want only some records.
    pub(super) excerpt: Option<Arc<Excerpt>>,
}

impl Folder {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), excerpt: None }
    }

    /// The log at `path`, after the sealed logs that it holds, oldest first.
    pub fn chain(path: &Path) -> Result<Vec<Self>> {
        let live = Self::at(path);
        if !live.holds_log() {
            return Err(live.why_no_log());
        }
        let sealed = path.join(SEALED);
        let names = if sealed.is_dir() { names_in(&sealed)? } else { Vec::new() };
        let folders = names.iter().map(|name| Self::at(sealed.join(name))).filter(|log| log.path.is_dir());
        Ok(folders.chain([live]).collect())
    }

    /// The folder of the log that holds this sealed one, or else its own.
    pub fn outermost(&self) -> PathBuf {
        let path = self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
        let holder = path.parent().filter(|parent| parent.ends_with(SEALED)).and_then(Path::parent);
        holder.filter(|holder| Self::at(holder).holds_log()).unwrap_or(&self.path).to_owned()
    }

    pub fn holds_log(&self) -> bool {
        self.checkpoint_path().exists() || self.segments().is_ok_and(|segments| !segments.is_empty())
    }

    /// `None` for a folder that no rotation has named.
    pub fn sealed_at(&self) -> Option<Timestamp> {
        self.path.file_name()?.to_str()?.parse().ok()
    }

    /// The first `seq` of each segment, in order.
    pub fn segments(&self) -> Result<Vec<u64>> {
        // Twice, since a listing can miss both files of a segment that is compressed meanwhile.
        let names = [names_in(&self.path)?, names_in(&self.path)?].concat();
        Ok(BTreeSet::from_iter(names.iter().filter_map(|name| first_seq(name))).into_iter().collect())
    }

    /// The bytes that its segments take on disk.
    pub fn size(&self) -> Result<u64> {
        let size = |path: PathBuf| fs::metadata(&path).map(|found| found.len()).at("read", &path);
        self.segments()?.into_iter().map(|segment| size(self.stored_path(segment))).sum()
    }

    /// JSON Lines files that are no part of the log, though `jq ... *.jsonl` or `zcat *.jsonl.gz` would read them.
    pub fn strays(&self) -> Result<Vec<String>> {
        let mut names = names_in(&self.path)?;
        let has_compressed = names.iter().any(|name| name.ends_with(".gz") && first_seq(name).is_some());
        let is_read = |name: &str| name.ends_with(".jsonl") || has_compressed && name.ends_with(".jsonl.gz");
        names.retain(|name| is_read(name) && !name.starts_with('.') && first_seq(name).is_none());
        Ok(names)
    }

    pub fn segment_path(&self, first: u64) -> PathBuf {
        self.path.join(format!("{first:020}.jsonl"))
    }

    pub fn compressed_path(&self, first: u64) -> PathBuf {
        self.path.join(format!("{first:020}.jsonl.gz"))
    }

    /// Whether the segment has that form alone.
    pub fn is_compressed(&self, first: u64) -> bool {
        !self.segment_path(first).exists() && self.compressed_path(first).exists()
    }

    /// The file that its readers use.
    pub fn stored_path(&self, first: u64) -> PathBuf {
        if self.is_compressed(first) { self.compressed_path(first) } else { self.segment_path(first) }
    }

    pub fn checkpoint_path(&self) -> PathBuf {
        self.path.join("checkpoint")
    }

    pub fn policy_path(&self, digest: Digest) -> PathBuf {
        self.path.join(format!("policies/{digest}.json"))
    }

    /// Where bytes that were cut from the log's end are kept.
    pub fn recovered_path(&self, digest: Digest) -> PathBuf {
        self.path.join(format!("recovered/{digest}"))
    }

    pub fn checkpoint(&self) -> Result<Note> {
        let path = self.checkpoint_path();
        let bytes = self.read(&path, CHECKPOINT_LIMIT)?;
        str::from_utf8(&bytes).ok().and_then(Note::parse).ok_or_else(|| {
            Error::failed(format!("{} is not a signed checkpoint: it was damaged, or saved as text", path.display()))
        })
    }

    /// The policy snapshot that has this digest.
    pub fn policy(&self, digest: Digest) -> Result<Vec<u8>> {
        let path = self.policy_path(digest);
        let json = self.read(&path, SNAPSHOT_LIMIT)?;
        unaltered(&path, Digest::of(&json), digest).map(|()| json)
    }

    /// As [`Folder::policy`], without holding the snapshot.
    pub fn check_policy(&self, digest: Digest) -> Result<()> {
        let path = self.policy_path(digest);
        unaltered(&path, Blob::read(self.open_file(&path)?).at("read", &path)?.sha256, digest)
    }

    /// Opens a file of a folder that may be anyone's work, where a pipe or a device would never end.
    pub(super) fn open_file(&self, path: &Path) -> Result<File> {
        match fs::metadata(path) {
            Ok(found) if !found.is_file() => Err(Error::failed(format!("{} is not a plain file", path.display()))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(Error::failed(format!("{} is missing", path.display())))
            }
            _ => File::open(path).at("read", path),
        }
    }

    fn read(&self, path: &Path, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open_file(path)?.take(limit + 1).read_to_end(&mut bytes).at("read", path)?;
        if bytes.len() as u64 > limit {
            return Err(Error::failed(format!("{} is over the limit of {} MiB", path.display(), limit >> 20)));
        }
        Ok(bytes)
    }

    fn why_no_log(&self) -> Error {
        let (path, inner) = (self.path.display(), Self::at(self.path.join("audit")));
        let advice = "Name a copy of a door's audit folder, which holds `checkpoint` and .jsonl segments";
        match names_in(&self.path) {
            _ if !self.path.exists() => Error::usage(format!("there is no log at {path}. {advice}")),
            _ if !self.path.is_dir() => Error::usage(format!("{path} is not a folder. {advice}")),
            _ if inner.holds_log() => Error::failed(format!("{path} is not a log, but {} is", inner.path.display())),
            Ok(names) if names.is_empty() => Error::failed(format!("{path} is empty. {advice}")),
            Ok(_) => Error::failed(format!("{path} is not an audit log. {advice}")),
            Err(error) => error,
        }
    }
}

fn unaltered(snapshot: &Path, found: Digest, named: Digest) -> Result<()> {
    if found == named { Ok(()) } else { Err(Error::failed(format!("{} was altered", snapshot.display()))) }
}

fn first_seq(name: &str) -> Option<u64> {
    let digits = name.strip_suffix(".gz").unwrap_or(name).strip_suffix(".jsonl")?;
    (digits.len() == 20 && digits.bytes().all(|byte| byte.is_ascii_digit())).then(|| digits.parse().ok())?
}

fn names_in(folder: &Path) -> Result<Vec<String>> {
    let entries = fs::read_dir(folder).at("read", folder)?;
    let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    let mut names = names.collect::<io::Result<Vec<_>>>().at("read", folder)?;
    names.sort();
    Ok(names)
}
