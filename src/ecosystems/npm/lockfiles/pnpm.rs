//! `pnpm-lock.yaml`, versions 5 to 9: <https://github.com/pnpm/spec/tree/master/lockfile>.

use std::collections::HashSet;

use super::{Locked, Lockfile};
use crate::ecosystems::npm::spelling::split;
use crate::error::Result;
use crate::resolve::lockfile::wrong;
use crate::resolve::yaml::{self, Node};
use crate::source_file::SourceFile;

const VERSIONS: std::ops::RangeInclusive<u32> = 5..=9;

pub fn read(file: &SourceFile, lockfile: &mut Lockfile) -> Result<()> {
    // Newer releases of pnpm put their own packages in a document before the project's.
    for document in yaml::load_lock(file)?.iter().filter(|document| !document.is_null()) {
        let major = document.text_of("lockfileVersion").split('.').next().and_then(|major| major.parse().ok());
        let Some(major) = major.filter(|major| VERSIONS.contains(major)) else {
            return Err(wrong(
                &document.place(file),
                "this door reads pnpm's locks of versions 5 to 9. Upgrade door, or pnpm",
            ));
        };
        let is_optional = |entry: &Node| entry.text_of("optional") == "true";
        let snapshots = document.get("snapshots").map_or(&[][..], Node::entries);
        let required: HashSet<_> =
            snapshots.iter().filter(|(_, it)| !is_optional(it)).map(|(key, _)| without_peers(key)).collect();
        for (key, entry) in document.get("packages").map_or(&[][..], Node::entries) {
            let (name, version) = identity(key, major);
            let own =
                |field, otherwise| Some(entry.text_of(field)).filter(|text| !text.is_empty()).unwrap_or(otherwise);
            let (name, version, place) = (own("name", name), own("version", version), entry.place(file));
            let resolution = entry
                .get("resolution")
                .ok_or_else(|| wrong(&place, "this entry has no resolution. Run `pnpm install`"))?;
            match resolution.text_of("type") {
                "directory" => lockfile.skip(&place, name, &format!("file:{}", resolution.text_of("directory"))),
                "git" => lockfile.skip(
                    &place,
                    name,
                    &format!("git+{}#{}", resolution.text_of("repo"), resolution.text_of("commit")),
                ),
                "" => {
                    let is_optional =
                        if snapshots.is_empty() { is_optional(entry) } else { !required.contains(key.as_str()) };
                    let (resolved, integrity) = (resolution.text_of("tarball"), resolution.text_of("integrity"));
                    lockfile.add(&place, Locked { name, version, resolved, integrity, is_optional })?;
                }
                other => lockfile.skip(&place, name, &format!("{other}:")),
            }
        }
    }
    Ok(())
}

fn without_peers(key: &str) -> &str {
    key.split('(').next().unwrap_or(key)
}

/// Version 5 writes `/NAME/VERSION_PEERS`, 6 `/NAME@VERSION(PEERS)`, and 9 `NAME@VERSION`.
fn identity(key: &str, major: u32) -> (&str, &str) {
    let key = without_peers(key.trim_start_matches('/'));
    if major == 5 {
        let (name, rest) = key.rsplit_once('/').unwrap_or((key, ""));
        return (name, rest.split('_').next().unwrap_or(rest));
    }
    let (name, version) = split(key);
    (name, version.unwrap_or_default())
}
