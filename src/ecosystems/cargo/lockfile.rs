//! Cargo.lock, versions 1 to 4.

use std::collections::{BTreeMap, HashSet};

use cargo_lock::SourceId;
use serde::Deserialize;
use toml::Spanned;
use url::Url;

use super::{parse_name, parse_version};
use crate::digest::Digest;
use crate::error::Result;
use crate::resolve::Inputs;
use crate::resolve::lockfile::{Fit, Places, Reading, Sample, Unserved, index_url, wrong};
use crate::source_file::SourceFile;

const NEWEST_VERSION: u32 = 4;

/// A list's Cargo.lock files, each under its spelling in the allowlist.
#[derive(Default)]
pub struct CargoInputs(pub Vec<(String, Lockfile)>);

#[derive(Debug, Default)]
pub struct Lockfile {
    pub crates: Vec<LockedCrate>,
    pub reading: Reading,
}

/// A crate from a registry.
#[derive(Debug, Clone)]
pub struct LockedCrate {
    pub name: String,
    pub version: String,
    /// Very old locks have none.
    pub sha256: Option<Digest>,
    /// The registry's index, without `sparse+` or credentials. `None` is crates.io.
    pub index: Option<Url>,
    /// Whether a local or git package depends on it, so that no index says on which platforms.
    pub direct: bool,
    pub place: String,
}

/// The `cargo-lock` crate's own types have no lines, and drop a version 1 checksum that is malformed.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    version: u32,
    root: Option<Spanned<Package>>,
    package: Vec<Spanned<Package>>,
    metadata: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    source: Option<String>,
    checksum: Option<String>,
    /// Each `NAME`, or `NAME VERSION` and perhaps a source.
    #[serde(default)]
    dependencies: Vec<String>,
}

impl CargoInputs {
    pub fn crates(&self) -> impl Iterator<Item = (&String, &LockedCrate)> {
        self.0.iter().flat_map(|(entry, lockfile)| lockfile.crates.iter().map(move |locked| (entry, locked)))
    }
}

impl Inputs for CargoInputs {
    fn fit(&self, sample: &Sample) -> Fit {
        let Some(table) = sample.table() else { return Fit::No };
        let has = |key| table.contains_key(key);
        if table.get("package").is_some_and(toml::Value::is_array) || has("root") || has("version") && table.len() == 1
        {
            Fit::Loose
        } else if has("package") || has("workspace") {
            Fit::Mistaken
        } else {
            Fit::No
        }
    }

    fn read(&mut self, entry: &str, sample: Sample, reading: Reading) -> Result<()> {
        if self.fit(&sample) == Fit::Mistaken {
            let fault = "this is a Cargo.toml. Give its Cargo.lock, which `cargo generate-lockfile` writes";
            return Err(reading.explain(wrong(&sample.file.path.display().to_string(), fault)));
        }
        let mut lockfile = Lockfile { crates: Vec::new(), reading };
        read(&sample.into_file(), &mut lockfile).map_err(|error| lockfile.reading.explain(error))?;
        self.0.push((entry.to_owned(), lockfile));
        Ok(())
    }

    fn entry_count(&self) -> usize {
        self.0.iter().map(|(_, it)| it.crates.len()).sum()
    }

    fn readings(&self) -> Vec<&Reading> {
        self.0.iter().map(|(_, lockfile)| &lockfile.reading).collect()
    }
}

fn read(file: &SourceFile, lockfile: &mut Lockfile) -> Result<()> {
    let document: Document = file.parse()?;
    if document.version > NEWEST_VERSION {
        let why = format!("this door reads Cargo.lock up to version {NEWEST_VERSION}. Upgrade door");
        return Err(file.error_at_key(&["version"], why));
    }
    let packages = || document.root.iter().chain(&document.package);
    let unindexed = packages().map(Spanned::get_ref).filter(|package| package.registry().is_none());
    let direct: HashSet<Vec<&str>> =
        unindexed.flat_map(|package| &package.dependencies).map(|named| named.split(' ').take(2).collect()).collect();
    let mut places = Places::new(file);
    for package in packages() {
        let (place, package) = (places.at(package.span().start), package.get_ref());
        let (name, version, source) = (&package.name, &package.version, package.source.as_deref().unwrap_or_default());
        let Some(registry) = package.registry() else {
            let why = if source.starts_with("git+") { Unserved::Git } else { Unserved::Local };
            lockfile.reading.skip(&place, &format!("{name} {version} {source}"), why);
            continue;
        };
        let checksum =
            package.checksum.as_ref().or(document.metadata.get(&format!("checksum {name} {version} ({source})")));
        let is_crates_io = SourceId::from_url(source).is_ok_and(|source| source.is_default_registry());
        let index = match index_url(registry) {
            _ if is_crates_io => None,
            Some(index) => Some(index),
            None => {
                lockfile.reading.skip(&place, &format!("{name} {version} {source}"), Unserved::Git);
                continue;
            }
        };
        let invalid = |why| wrong(&place, why);
        lockfile.crates.push(LockedCrate {
            name: parse_name(name).map_err(invalid)?,
            version: parse_version(version).map_err(invalid)?.to_string(),
            sha256: checksum.filter(|hex| *hex != "<none>").map(|hex| hex.parse()).transpose().map_err(invalid)?,
            index,
            direct: direct.contains(&vec![&**name]) || direct.contains(&vec![&**name, version]),
            place,
        });
    }
    Ok(())
}

impl Package {
    fn registry(&self) -> Option<&str> {
        let source = self.source.as_ref()?;
        source.strip_prefix("registry+").or(source.strip_prefix("sparse+"))
    }
}
