//! An entry of `projects`: a folder, with extras as pip takes them and groups beside them: `../repo[test,group:dev]`.

use std::path::{Path, PathBuf};

use super::fold;
use super::lockfiles::{Lockfile, local, split_extras};
use super::solve::PyProject;
use crate::error::Result;
use crate::policy::Allowlist;
use crate::resolve::locate;

const GROUP: &str = "group:";
/// The locks that a project's own tool installs from, whatever its description allows.
const LOCKS: [&str; 4] = ["uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock"];

pub struct Project {
    /// As the allowlist spells it.
    pub entry: String,
    pub lockfile: Lockfile,
    pub pyproject: PyProject,
    folder: PathBuf,
    /// Whether the entry names a group, or says with empty brackets that it wants none.
    chooses_groups: bool,
}

impl Project {
    pub(super) fn read(allowlist: &Allowlist, entry: &str) -> Result<Self> {
        let (label, choices) = split_extras(entry);
        let (mut extras, mut groups) = (Vec::new(), Vec::new());
        for choice in choices.split(',').map(str::trim).filter(|choice| !choice.is_empty()) {
            match choice.strip_prefix(GROUP) {
                Some(group) => groups.push(fold(group.trim())),
                None => extras.push(fold(choice)),
            }
        }
        let folder = locate(allowlist, "projects", label)?;
        let (lockfile, pyproject) = local::project(&folder, entry, &extras, &groups)?;
        let chooses_groups = !groups.is_empty() || entry.ends_with("[]");
        Ok(Self { entry: entry.to_owned(), lockfile, pyproject, folder, chooses_groups })
    }

    /// A warning for each part of the project that its own tool would install, and that nothing in the list allows.
    pub(super) fn left_out(&self, lockfiles: &[(String, Lockfile)], projects: &[Self]) -> Vec<String> {
        let is_same = |a: &Path, b: &Path| a.canonicalize().ok() == b.canonicalize().ok();
        let is_allowed = |lock: &PathBuf| lockfiles.iter().any(|(_, read)| is_same(&read.reading.files[0].0, lock));
        let (entry, locks) = (&self.entry, LOCKS.map(|name| self.folder.join(name)));
        if locks.iter().any(is_allowed) {
            return Vec::new();
        }
        let unallowed = LOCKS.iter().zip(&locks).filter(|(_, lock)| lock.is_file()).map(|(name, _)| {
            format!(
                "{entry} has a {name}, whose versions are not what is pinned for it. Unless the sandbox installs with \
                 pip or `uv pip`, give that file to `door allow --from`"
            )
        });
        let is_chosen = projects.iter().any(|one| one.chooses_groups && is_same(&one.folder, &self.folder));
        let groups = (!is_chosen && !self.lockfile.groups.is_empty()).then(|| {
            format!(
                "{entry} has dependency groups that are not pinned: {}. Choose with `--group NAME` beside \
                 `--project`, or say that none is wanted with `--project 'DIR[]'`",
                Vec::from_iter(self.lockfile.groups.iter().cloned()).join(", ")
            )
        });
        unallowed.chain(groups).collect()
    }
}

/// What `--project` names, with the groups of `--group` among its choices.
pub fn with_groups(written: &str, groups: &[String]) -> String {
    if groups.is_empty() {
        return written.to_owned();
    }
    let (folder, extras) = split_extras(written);
    let groups = groups.iter().map(|group| format!("{GROUP}{group}"));
    let choices: Vec<_> =
        extras.split(',').filter(|extra| !extra.is_empty()).map(str::to_owned).chain(groups).collect();
    format!("{folder}[{}]", choices.join(","))
}
