//! Other tools' lockfiles, recognised by their content.

mod pasted;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use url::Url;

use super::pypi::lockfiles::local::{Build, Need, Python};
use super::pypi::lockfiles::settings::Settings;
use super::{cargo, oci, pypi};
use crate::config::source_file::SourceFile;
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::text::{clip, printable};

/// The most files that one lockfile may include, directly or not.
const FILE_LIMIT: usize = 500;
/// The most bytes of a skipped entry that are repeated.
const ENTRY_LIMIT: usize = 200;
const WARNING_LIMIT: usize = 2000;
pub(super) const FORMATS: &str = "Give a requirements file, uv.lock, poetry.lock, pdm.lock, Pipfile.lock, \
                                  pylock.toml, Cargo.lock, a Dockerfile or a Compose file";

/// All that a lockfile asks for. Every `place` is `FILE:LINE`, or `FILE` where the format has no lines to name.
#[derive(Debug, Default)]
pub struct Lockfile {
    /// Python releases with hashes. Their dependencies are pinned beside them.
    pub pins: Vec<pypi::lockfiles::Pin>,
    /// Python requirements without hashes, which need solving.
    pub requirements: Vec<pypi::lockfiles::Unpinned>,
    /// Limits on that solving, from `-c`.
    pub constraints: Vec<pypi::lockfiles::Unpinned>,
    /// Whether the Python entries' indexes come on top of the installer's own, as with `--extra-index-url` alone.
    pub keeps_default_index: bool,
    /// The indexes that a requirements file makes its installer dial.
    pub dialled_indexes: Vec<Url>,
    /// What the local projects that it installs need to run, and to build.
    pub needs: Vec<Need>,
    pub builds: Vec<Build>,
    /// The extras that are taken of each of those projects.
    pub local_extras: BTreeMap<String, BTreeSet<String>>,
    /// The dependency groups that a project has, taken or not.
    pub groups: BTreeSet<String>,
    /// Each limit on Python, with what sets it.
    pub pythons: Vec<(String, Python)>,
    /// The Python that uv is told to use.
    pub chosen_python: Option<Python>,
    pub settings: Settings,
    /// Those of uv, where it may install this as well as pip, and by other settings.
    pub uv_settings: Option<Settings>,
    pub crates: Vec<cargo::lockfile::LockedCrate>,
    pub images: Vec<oci::lockfiles::NamedImage>,
    pub containers: oci::lockfiles::Containers,
    pub skipped: Vec<Skipped>,
    /// Each file that was read, this one first, with a digest of its text that ignores how it was saved.
    pub files: Vec<(PathBuf, Digest)>,
    pub warnings: BTreeSet<Warning>,
    pasted: Option<pasted::Pasted>,
}

/// Something that may keep an install from working. Its text is inert, and holds no credentials.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Warning {
    pub text: String,
    /// If there are any, rules for all these Python names settle it.
    pub unless_allowed: Vec<String>,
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
    /// A Dockerfile that is named but not there.
    Missing,
    Container(oci::lockfiles::PassedOver),
}

/// Reads a lockfile of any supported format, whatever its name.
pub fn read(path: &Path) -> Result<Lockfile> {
    read_among(path, oci::lockfiles::Containers::default())
}

/// As [`read`], with what a Dockerfile or a Compose file must know of its list.
pub fn read_among(path: &Path, containers: oci::lockfiles::Containers) -> Result<Lockfile> {
    let mut lockfile = Lockfile { containers, ..Lockfile::default() };
    let file = lockfile.open(path)?;
    let outcome = reader(&file).and_then(|reader| reader(&file, &mut lockfile));
    outcome.map_err(|error| lockfile.explain(error))?;
    if file.text.trim().is_empty() {
        tracing::warn!("{} is empty, so it allows nothing. Did its export fail?", path.display());
    }
    Ok(lockfile)
}

type Reader = fn(&SourceFile, &mut Lockfile) -> Result<()>;

fn reader(file: &SourceFile) -> Result<Reader> {
    let lines = || file.text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let has_key = |keys: &[&str], separator| {
        lines()
            .filter_map(|line| line.split_once(separator))
            .any(|(key, value)| keys.contains(&key.trim_matches([' ', '"', '\''])) && !value.starts_with(separator))
    };
    let first = lines().next().unwrap_or_default();
    Ok(if oci::lockfiles::starts_dockerfile(first) {
        oci::lockfiles::dockerfile
    } else if first.starts_with('{') && file.text.contains("\"_meta\"") {
        pypi::lockfiles::pipfile_lock
    } else if first.starts_with('{') || has_key(&["services", "include"], ':') {
        oci::lockfiles::compose
    } else if lines().any(|line| line.starts_with('[')) || has_key(&["version", "lock-version"], '=') {
        toml_reader(file)?
    } else {
        pypi::lockfiles::requirements
    })
}

fn toml_reader(file: &SourceFile) -> Result<Reader> {
    let table: toml::Table = file.parse()?;
    let has = |key| table.contains_key(key);
    let in_metadata = |key| table.get("metadata").is_some_and(|metadata| metadata.get(key).is_some());
    let packages = table.get("package").and_then(toml::Value::as_array);
    let has_source_table =
        packages.into_iter().flatten().any(|entry| entry.get("source").is_some_and(toml::Value::is_table));
    let not_a_lock = |what: &str| Err(Error::usage(format!("{}: {what}", file.path.display())));
    Ok(if has("lock-version") {
        pypi::lockfiles::pylock
    } else if in_metadata("content-hash") || in_metadata("lock_version") {
        pypi::lockfiles::poetry_or_pdm_lock
    } else if has("requires-python") || has_source_table {
        pypi::lockfiles::uv_lock
    } else if packages.is_some() || has("root") || has("version") && table.len() == 1 {
        cargo::lockfile::read
    } else if has("project") || has("build-system") || has("tool") {
        return not_a_lock(
            "this is a project's description, not its lock. Use `door allow --project DIR` on its folder",
        );
    } else if has("package") || has("workspace") {
        return not_a_lock("this is a Cargo.toml. Give its Cargo.lock, which `cargo generate-lockfile` writes");
    } else if has("packages") {
        return not_a_lock("this is a Pipfile. Give its Pipfile.lock, which `pipenv lock` writes");
    } else {
        return not_a_lock(&format!("this is no lockfile that door reads. {FORMATS}"));
    })
}

/// Names places in a file, counting each line once as long as they come in order.
pub(super) struct Places<'a> {
    file: &'a SourceFile,
    offset: usize,
    line: usize,
}

impl<'a> Places<'a> {
    pub fn new(file: &'a SourceFile) -> Self {
        Self { file, offset: 0, line: 1 }
    }

    pub fn at(&mut self, offset: usize) -> String {
        self.line = match self.file.text.get(self.offset..offset) {
            Some(between) => self.line + between.matches('\n').count(),
            None => self.file.line(offset),
        };
        self.offset = offset;
        format!("{}:{}", self.file.path.display(), self.line)
    }
}

pub(super) fn wrong(place: &str, why: impl fmt::Display) -> Error {
    Error::usage(format!("{place}: {why}"))
}

impl Lockfile {
    /// Reads a file, and notes that the result depends on it.
    pub(super) fn open(&mut self, path: &Path) -> Result<SourceFile> {
        if self.files.len() == FILE_LIMIT {
            return Err(Error::usage(format!(
                "one lockfile may lead to {FILE_LIMIT} files at most. Join some of them"
            )));
        }
        let mut file = SourceFile::read(path)?;
        file.text = file.text.replace("\r\n", "\n").replace('\r', "\n");
        self.files.push((path.to_owned(), Digest::of(&file.text)));
        self.pasted = self.pasted.take().or_else(|| pasted::Pasted::find(&file));
        Ok(file)
    }

    /// An error of its reader as it is shown. A parser's message may quote a value.
    pub(super) fn explain(&self, error: Error) -> Error {
        let message = without_credentials(&error.to_string());
        Error::usage(self.pasted.as_ref().map_or(message.clone(), |pasted| pasted.explain(&message)))
    }

    /// What its local projects need, to run and to build.
    pub fn all_needs(&self) -> impl Iterator<Item = &Need> {
        self.needs.iter().chain(self.builds.iter().flat_map(|build| &build.needs))
    }

    pub(super) fn warn(&mut self, place: &str, text: impl fmt::Display) {
        self.warnings.insert(Warning::new(&format!("{place}: {text}"), &[]));
    }

    /// A lock is of use even where the settings beside it cannot be read.
    pub(super) fn warn_of_settings(&mut self, place: &str, read: Result<()>) {
        if let Err(error) = read {
            self.warn(place, format!("not all the settings beside it are followed, since {error}"));
        }
    }

    pub(super) fn skip(&mut self, place: &str, entry: &str, why: Unserved) {
        let entry = printable(clip(&without_credentials(entry), ENTRY_LIMIT)).into_owned();
        self.skipped.push(Skipped { place: place.to_owned(), entry, why });
    }
}

impl Warning {
    pub(super) fn new(text: &str, unless_allowed: &[String]) -> Self {
        let text = printable(clip(&without_credentials(text), WARNING_LIMIT)).into_owned();
        Self { text, unless_allowed: unless_allowed.to_vec() }
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let why = match self.why {
            Unserved::Local => "is local, so it was skipped",
            Unserved::Git => "comes from a repository, which the door does not serve. Vendor it, or use a release",
            Unserved::Url => "is a direct URL, which no index serves. Use a release, or list the URL under `files`",
            Unserved::Variable => "depends on a variable, which door never takes from the environment. Write its value",
            Unserved::Missing => "does not exist, so its base images were not read. Allow them by name",
            Unserved::Container(why) => &why.to_string(),
        };
        write!(f, "{}: {} {why}", self.place, self.entry)
    }
}

/// `text` on one line, without the credentials and the query of any URL in it.
fn without_credentials(text: &str) -> String {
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
    text.split_whitespace().map(word).collect::<Vec<_>>().join(" ")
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

#[cfg(test)]
mod tests;
