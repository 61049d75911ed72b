//! The files that a wheel installs, in a form in which two wheels can be compared.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::placement::{Place, Placed};
use crate::digest::Digest;

/// Top-level folders that many wheels ship by mistake, and that no other program imports.
const STRAY_FOLDERS: [&str; 8] = ["benchmarks", "doc", "docs", "example", "examples", "scripts", "test", "tests"];

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Footprint {
    /// Normalised.
    pub project: String,
    /// By slot: `import/` and a path in site-packages, `bin/` and a command, or any other path of the environment.
    /// All the files that could answer one `import` share a slot, since any of them can take the others' place.
    slots: BTreeMap<String, Occupant>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Occupant {
    /// The first member that goes there.
    member: String,
    /// Of the paths and contents of all that do.
    digest: Digest,
}

impl Footprint {
    pub(super) fn new(project: &str) -> Self {
        Self { project: project.to_owned(), slots: BTreeMap::new() }
    }

    pub(super) fn add_file(&mut self, file: &Placed, content: Digest) {
        let slot = match file.place {
            Place::SitePackages => importable(&file.path).map(|path| format!("import/{path}")),
            Place::Scripts => Some(format!("bin/{}", file.path)),
            // What lies loose at the root is a stray licence or the like.
            Place::Root => file.path.contains('/').then(|| file.path.clone()),
            Place::Headers => None,
        };
        if let Some(slot) = slot {
            self.occupy(slot, &file.member.path, &format!("{} {content}", file.path));
        }
    }

    /// A command that an installer writes for a line of `entry_points.txt`.
    pub(super) fn add_command(&mut self, member: &str, name: &str, target: &str) {
        self.occupy(format!("bin/{name}"), member, &target.replace(' ', ""));
    }

    fn occupy(&mut self, slot: String, member: &str, content: &str) {
        let empty = || Occupant { member: member.to_owned(), digest: Digest::of("") };
        let occupant = self.slots.entry(slot).or_insert_with(empty);
        occupant.digest = Digest::of(format!("{} {content}", occupant.digest));
    }

    /// The first two parts of each slot. Wheels that share none of these cannot clash.
    pub fn areas(&self) -> BTreeSet<&str> {
        self.slots.keys().map(|slot| area(slot)).collect()
    }

    /// A member of this wheel that would take the place of a different one of `other`. Neither counts as the owner:
    /// anyone can name a wheel after the package that it replaces.
    pub fn overwrites(&self, other: &Self) -> Option<&str> {
        let fewer = if self.slots.len() < other.slots.len() { self } else { other };
        fewer.slots.keys().find_map(|slot| {
            let (ours, theirs) = (self.slots.get(slot)?, other.slots.get(slot)?);
            (ours.digest != theirs.digest).then_some(ours.member.as_str())
        })
    }
}

fn area(slot: &str) -> &str {
    slot.match_indices('/').nth(1).map_or(slot, |(at, _)| &slot[..at])
}

/// A module's path without its ending, or the path of any other file that a package or Python may read.
fn importable(path: &str) -> Option<String> {
    if path.split_once('/').is_some_and(|(top, _)| STRAY_FOLDERS.contains(&top)) {
        return None;
    }
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let (stem, ending) = name.split_once('.').unwrap_or((name, ""));
    if ending != "py" && !matches!(ending.rsplit('.').next(), Some("pyc" | "so" | "pyd")) {
        return (!folder.is_empty() || name.ends_with(".pth")).then(|| path.to_owned());
    }
    let parts = folder.split('/').chain([stem]).filter(|part| !["", "__pycache__", "__init__"].contains(part));
    Some(parts.collect::<Vec<_>>().join("/")).filter(|module| !module.is_empty())
}

/// Whether an `__init__.py` does no more than let several projects share its package, as each of them words it.
pub(super) fn only_declares_namespace(code: &[u8]) -> bool {
    const STATEMENTS: [&str; 12] = [
        "",
        "try:",
        "exceptImportError:",
        "pass",
        "importpkgutil",
        "importpkg_resources",
        "frompkgutilimportextend_path",
        "__path__=extend_path(__path__,__name__)",
        "__path__=pkgutil.extend_path(__path__,__name__)",
        "__path__=__import__('pkgutil').extend_path(__path__,__name__)",
        "pkg_resources.declare_namespace(__name__)",
        "__import__('pkg_resources').declare_namespace(__name__)",
    ];
    String::from_utf8_lossy(code).split(['\n', '\r']).all(|line| {
        let line = line.replace([' ', '\t'], "").replace('"', "'");
        let (statement, comment) = line.split_once('#').unwrap_or((&line, ""));
        // In another encoding, what looks like a comment may be code.
        let is_utf8 = |rest: &str| !rest.starts_with([':', '=']) || rest[1..].to_lowercase().starts_with("utf-8");
        STATEMENTS.contains(&statement) && comment.split("coding").skip(1).all(is_utf8)
    })
}
