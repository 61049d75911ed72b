//! Requirements files and Python locks.

pub mod local;
mod locks;
mod marker;
mod marker_size;
mod options;
mod paths;
mod requirements;
pub mod settings;
mod uv;

use std::collections::{BTreeMap, BTreeSet};

use url::Url;
use uv_pep508::{MarkerTree, Requirement};

use self::local::{Build, Need, Python};
pub use self::locks::{pipfile_lock, poetry_or_pdm_lock, pylock};
use self::marker::parse_marker;
pub use self::paths::split_extras;
pub use self::requirements::requirements;
use self::settings::Settings;
pub use self::uv::uv_lock;
use super::{parse_name, parse_version, solve};
use crate::digest::Digest;
use crate::error::Result;
use crate::files;
use crate::resolve::lockfile::{Reading, index_url, wrong};
use crate::source_file::SourceFile;

/// All that a Python lockfile or project asks for.
#[derive(Debug, Default)]
pub struct Lockfile {
    /// Python releases with hashes. Their dependencies are pinned beside them.
    pub pins: Vec<Pin>,
    /// Python requirements without hashes, which need solving.
    pub requirements: Vec<Unpinned>,
    /// Limits on that solving, from `-c`.
    pub constraints: Vec<Unpinned>,
    /// Whether the Python entries' indexes come on top of the installer's own, as with `--extra-index-url` alone.
    pub keeps_default_index: bool,
    /// The indexes that a requirements file makes its installer dial.
    pub dialled_indexes: IndexUrls,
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
    pub reading: Reading,
}

/// Shared, since a file may name many, and each of its entries has them all.
pub type IndexUrls = std::sync::Arc<[Url]>;

/// A release, and the only files of it that may be served. One name may have several.
#[derive(Debug, Clone)]
pub struct Pin {
    /// Both normalised.
    pub name: String,
    pub version: String,
    /// Never empty.
    pub hashes: Vec<Digest>,
    /// The files that the lock names, where its format has names. One may lack a SHA-256 hash.
    pub files: Vec<(String, Option<Digest>)>,
    /// Where the release is needed. It asks about the environment only, never about extras or groups.
    pub marker: MarkerTree,
    /// The indexes that the file names for it, without credentials.
    pub indexes: IndexUrls,
    /// The hosts in its files' URLs, each with any port.
    pub file_hosts: BTreeSet<String>,
    pub place: String,
}

/// A requirement by name, never by URL.
#[derive(Debug, Clone)]
pub struct Unpinned {
    pub requirement: Requirement<Url>,
    pub indexes: IndexUrls,
    pub place: String,
}

/// A release from an index, as some format gives it.
struct Entry<'a> {
    name: &'a str,
    version: &'a str,
    /// Each `ALGORITHM:HEX`.
    hashes: Vec<String>,
    /// The name or URL of each file that has one, with its hash.
    files: Vec<(&'a str, Option<String>)>,
    marker: MarkerTree,
    indexes: IndexUrls,
    place: String,
}

impl Lockfile {
    /// What its local projects need, to run and to build.
    pub fn all_needs(&self) -> impl Iterator<Item = &Need> {
        self.needs.iter().chain(self.builds.iter().flat_map(|build| &build.needs))
    }
}

impl Pin {
    /// Whether the lock names this file and has no SHA-256 hash for it.
    pub fn lacks_hash(&self, filename: &str) -> bool {
        self.files.iter().any(|(name, sha256)| name == filename && sha256.is_none())
    }
}

impl From<&Unpinned> for solve::Requirement {
    fn from(entry: &Unpinned) -> Self {
        Self::of_parsed(&entry.requirement)
    }
}

impl From<&Pin> for solve::Requirement {
    fn from(pin: &Pin) -> Self {
        Self::exactly(&pin.name, parse_version(&pin.version).expect("readers give valid versions"), pin.marker)
    }
}

impl Entry<'_> {
    /// With no hashes it is an exact requirement, and the upstream's hashes become the pins.
    fn add_to(self, lockfile: &mut Lockfile) -> Result<()> {
        let Self { marker, indexes, place, .. } = self;
        let name = parse_name(self.name).map_err(|why| wrong(&place, why))?;
        let version = parse_version(self.version).map_err(|why| wrong(&place, why))?.to_string();
        if self.hashes.is_empty() {
            let exact: Requirement<Url> = format!("{name}=={version}").parse().map_err(|why| wrong(&place, why))?;
            lockfile.requirements.push(Unpinned { requirement: Requirement { marker, ..exact }, indexes, place });
            return Ok(());
        }
        let hashes = sha256s(&name, &self.hashes, &place)?;
        let sha256 = |hash: Option<String>| hash?.strip_prefix("sha256:")?.parse().ok();
        let urls = self.files.iter().filter_map(|(address, _)| index_url(address));
        let file_hosts = urls.map(|url| url.authority().to_owned()).collect();
        let files = self.files.into_iter().map(|(address, hash)| (file_name(address), sha256(hash))).collect();
        lockfile.pins.push(Pin { name, version, hashes, files, marker, indexes, file_hosts, place });
        Ok(())
    }
}

/// How often one part of a lock was matched with another by name. Many of one name on both sides multiply.
#[derive(Default)]
struct Matches(usize);

impl Matches {
    const LIMIT: usize = 2_000_000;

    fn count(&mut self, more: usize, place: &str) -> Result<()> {
        self.0 += more;
        if self.0 <= Self::LIMIT {
            return Ok(());
        }
        Err(wrong(place, format!("its entries are over the limit of {} matches by name. Lock it again", Self::LIMIT)))
    }
}

/// The SHA-256 digests among an entry's hashes, of which there must be one.
fn sha256s(name: &str, hashes: &[String], place: &str) -> Result<Vec<Digest>> {
    let sha256s = hashes.iter().filter_map(|hash| hash.strip_prefix("sha256:"));
    let sha256s = sha256s.map(str::parse).collect::<Result<BTreeSet<Digest>, _>>().map_err(|why| wrong(place, why))?;
    if sha256s.is_empty() {
        let why = format!("{name} has no sha256 hash, and door pins by no other. Lock it again with sha256");
        return Err(wrong(place, why));
    }
    Ok(Vec::from_iter(sha256s))
}

/// The last part of a URL or a path.
fn file_name(address: &str) -> String {
    let path = address.split(['?', '#']).next().unwrap_or_default();
    percent_encoding::percent_decode_str(path.rsplit('/').next().unwrap_or_default()).decode_utf8_lossy().into_owned()
}

/// A lock's entry for something on disk. Its path starts at the lock's folder.
fn beside(lock: &SourceFile, path: &str, editable: bool, place: &str) -> local::Reference {
    let label = paths::plain(path);
    local::Reference { path: files::parent(&lock.path).join(&label), label, editable, place: place.to_owned() }
}
