//! `package-lock.json` and `npm-shrinkwrap.json`, versions 1 to 3: <https://docs.npmjs.com/cli/configuring-npm/package-lock-json>.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Locked, Lockfile, not_json};
use crate::ecosystems::npm::bounded::Bounded;
use crate::ecosystems::npm::spelling::Source;
use crate::error::Result;
use crate::resolve::lockfile::{Places, wrong};
use crate::source_file::SourceFile;

const NEWEST_VERSION: u32 = 3;
const DEPTH_LIMIT: usize = 64;

/// Entries stay text until they are read, which also gives their lines.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    lockfile_version: u32,
    #[serde(borrow)]
    packages: Option<Bounded<&'a RawValue>>,
    #[serde(borrow)]
    dependencies: Option<Bounded<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Package<'a> {
    name: Option<String>,
    version: String,
    /// npm 5 writes `false` for none.
    #[serde(borrow)]
    resolved: Option<&'a RawValue>,
    integrity: String,
    link: bool,
    #[serde(alias = "bundled")]
    in_bundle: bool,
    optional: bool,
    dev_optional: bool,
    /// In version 1, those that are installed below it.
    #[serde(borrow)]
    dependencies: Bounded<&'a RawValue>,
}

pub fn read(file: &SourceFile, lockfile: &mut Lockfile) -> Result<()> {
    let document: Document<'_> = serde_json::from_str(&file.text).map_err(|why| not_json(file, &why))?;
    if document.lockfile_version > NEWEST_VERSION {
        let why = format!("this door reads package-lock.json up to version {NEWEST_VERSION}. Upgrade door");
        return Err(wrong(&file.path.display().to_string(), why));
    }
    let is_nested = document.packages.is_none();
    let offset = |entry: &RawValue| entry.get().as_ptr().addr() - file.text.as_ptr().addr();
    let mut level = Vec::from_iter(document.packages.or(document.dependencies).unwrap_or_default().0);
    for _ in 0..DEPTH_LIMIT {
        level.sort_by_key(|(_, entry)| offset(entry));
        let mut places = Places::new(file);
        for (key, entry) in std::mem::take(&mut level) {
            let place = places.at(offset(entry));
            let mut package: Package<'_> = serde_json::from_str(entry.get())
                .map_err(|_| wrong(&place, "this entry is not as npm writes it. Write the file again with npm"))?;
            if is_nested {
                level.extend(std::mem::take(&mut package.dependencies.0));
            }
            // Any other key is the project, or a workspace of it.
            let installed =
                if is_nested { Some(key.as_str()) } else { key.rsplit_once("node_modules/").map(|(_, name)| name) };
            if let Some(name) = installed.filter(|_| !package.link) {
                package.add_to(lockfile, name, &place)?;
            }
            if level.len() > super::ENTRY_LIMIT {
                return Err(wrong(&place, format!("a lock may have {} packages at most", super::ENTRY_LIMIT)));
            }
        }
    }
    if level.is_empty() { Ok(()) } else { Err(wrong(&file.path.display().to_string(), "it is nested over 64 deep")) }
}

impl Package<'_> {
    fn add_to(&self, lockfile: &mut Lockfile, installed: &str, place: &str) -> Result<()> {
        let resolved: String = self.resolved.and_then(|it| serde_json::from_str(it.get()).ok()).unwrap_or_default();
        // What the project itself bundles is still downloaded, and has an address.
        if self.in_bundle && resolved.is_empty() {
            return Ok(());
        }
        // Version 1 has an alias or an address in place of the version.
        let Source::Registry(name, version) = Source::of(self.name.as_deref().unwrap_or(installed), &self.version)
        else {
            return lockfile.skip_with_integrity(place, installed, &self.version, &self.integrity);
        };
        let is_optional = self.optional || self.dev_optional;
        lockfile.add(place, Locked { name, version, resolved: &resolved, integrity: &self.integrity, is_optional })
    }
}
