//! Other tools' lockfiles, recognised by their content.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use url::Url;

use super::{cargo, oci, pypi};
use crate::config::toml_file::TomlFile;
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::text::{clip, printable};

/// All that a lockfile asks for. Every `place` is `FILE:LINE`, or `FILE` where the format has no lines to name.
#[derive(Debug, Default)]
pub struct Lockfile {
    /// Python releases with hashes. Their dependencies are pinned beside them.
    pub pins: Vec<pypi::lockfiles::Pin>,
    /// Python requirements without hashes, which need solving.
    pub requirements: Vec<pypi::lockfiles::Unpinned>,
    /// Limits on that solving, from `-c`.
    pub constraints: Vec<pypi::lockfiles::Unpinned>,
    pub crates: Vec<cargo::lockfile::LockedCrate>,
    pub images: Vec<oci::lockfiles::NamedImage>,
    pub skipped: Vec<Skipped>,
    /// Each file that was read, this one first, with a digest of its text that ignores how it was saved.
    pub files: Vec<(PathBuf, Digest)>,
}

/// An entry that no registry serves. Its text is inert, and holds no credentials.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Skipped {
    pub place: String,
    pub entry: String,
    pub why: Unserved,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unserved {
    /// The project itself, or something beside it. Nothing is missing.
    Local,
    Git,
    Url,
    /// It depends on a variable that the file does not set.
    Variable,
}

/// Reads a lockfile of any supported format, whatever its name.
pub fn read(path: &Path) -> Result<Lockfile> {
    let mut lockfile = Lockfile::default();
    let file = lockfile.open(path)?;
    let _ = file;
    Err(Error::usage(format!("{}: this door reads no lockfiles yet", path.display())))
}

impl Lockfile {
    /// Reads a file, and notes that the result depends on it.
    pub(super) fn open(&mut self, path: &Path) -> Result<TomlFile> {
        let mut file = TomlFile::read(path)?;
        file.text = file.text.replace("\r\n", "\n").replace('\r', "\n");
        self.files.push((path.to_owned(), Digest::of(&file.text)));
        Ok(file)
    }

    pub(super) fn skip(&mut self, place: &str, entry: &str, why: Unserved) {
        self.skipped.push(Skipped { place: place.to_owned(), entry: quotable(entry), why });
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let why = match self.why {
            Unserved::Local => "is local, so it was skipped",
            Unserved::Git => "comes from a repository, which the door does not serve. Vendor it, or use a release",
            Unserved::Url => "is a direct URL, which no index serves. Use a release, or list the URL under `files`",
            Unserved::Variable => "depends on a variable that the file does not set. Allow it by name",
        };
        write!(f, "{}: {} {why}", self.place, self.entry)
    }
}

/// A lockfile's text, fit to repeat: short, inert, and without the credentials and query of any URL in it.
pub(super) fn quotable(text: &str) -> String {
    let word = |word: &str| match word.split_once("://") {
        Some((scheme, rest)) => {
            // A password may hold a slash, and a path an `@` before a revision: only the first is a secret.
            let authority = rest.split('/').next().unwrap_or_default();
            let end = if authority.contains(':') && !authority.contains('@') { rest.len() } else { authority.len() };
            let rest = rest[..end].rfind('@').map_or(rest, |at| &rest[at + 1..]);
            format!("{scheme}://{}", rest.split('?').next().unwrap_or_default())
        }
        None => word.to_owned(),
    };
    let words: Vec<_> = text.split_whitespace().map(word).collect();
    printable(clip(&words.join(" "), 200)).into_owned()
}

/// The address of an index, without credentials or a query.
pub(super) fn index_url(text: &str) -> Option<Url> {
    let mut url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    url.set_username("").ok()?;
    url.set_password(None).ok()?;
    url.set_query(None);
    url.set_fragment(None);
    Some(url)
}
