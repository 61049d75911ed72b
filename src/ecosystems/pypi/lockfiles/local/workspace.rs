//! uv's workspaces: <https://docs.astral.sh/uv/concepts/projects/workspaces/>.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use wildmatch::WildMatch;

use super::tree::Tree;
use super::{Locals, whole};
use crate::ecosystems::pypi::fold;
use crate::error::Result;

const WORKSPACE: [&str; 3] = ["tool", "uv", "workspace"];

impl Locals<'_> {
    /// The root of the workspace that a project is a member of. As in uv, only the nearest project above it counts.
    pub(super) fn root_above(&mut self, tree: &Tree) -> Option<Rc<Tree>> {
        let above = tree.folder.ancestors().skip(1).find(|folder| folder.join("pyproject.toml").is_file())?;
        // A faulty file up there is no reason to refuse a project that may have nothing to do with it.
        let root = self.tree(above).ok()??;
        (!tree.has(&WORKSPACE) && root.member_folders().contains(&tree.folder)).then_some(root)
    }

    /// The folder of each member, by its name.
    pub(super) fn members(&mut self, root: &Tree) -> Result<Rc<BTreeMap<String, PathBuf>>> {
        if let Some(known) = self.members.get(&root.folder) {
            return Ok(known.clone());
        }
        let mut members = BTreeMap::new();
        for folder in root.member_folders().into_iter().chain([root.folder.clone()]) {
            if let Some(tree) = self.tree(&folder)? {
                members.extend(tree.texts(&["project", "name"]).first().map(|name| (fold(name), folder)));
            }
        }
        Ok(self.members.entry(root.folder.clone()).or_insert(Rc::new(members)).clone())
    }
}

impl Tree {
    fn member_folders(&self) -> Vec<PathBuf> {
        let matching = |key| {
            let patterns = self.texts(&[&WORKSPACE[..], &[key]].concat());
            patterns.into_iter().flat_map(|pattern| folders(&self.folder, pattern)).collect::<BTreeSet<_>>()
        };
        let excluded = matching("exclude");
        matching("members").into_iter().filter(|folder| !excluded.contains(folder)).collect()
    }
}

/// The folders that a pattern names, with `*` and `?` in any of its parts.
fn folders(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let found = pattern.split('/').fold(BTreeSet::from([root.to_owned()]), |parents, part| {
        if !part.contains(['*', '?']) {
            return parents.iter().map(|parent| parent.join(part)).filter(|folder| folder.is_dir()).collect();
        }
        let (part, entries) = (WildMatch::new(part), parents.iter().flat_map(|parent| parent.read_dir()).flatten());
        let matching = entries.flatten().filter(|entry| part.matches(&entry.file_name().to_string_lossy()));
        // Links are not followed and each folder has one name, so that a pattern cannot multiply through a loop or `..`.
        matching.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| whole(&it.path())).collect()
    });
    found.iter().map(|folder| whole(folder)).collect()
}
