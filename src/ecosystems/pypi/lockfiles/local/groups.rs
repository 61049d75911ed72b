//! Dependency groups: <https://packaging.python.org/en/latest/specifications/dependency-groups/>, and the older
//! tables of uv and Poetry that mean the same.

use std::collections::{BTreeSet, HashMap};

use uv_pep508::MarkerTree;

use super::tree::{Tree, items, text, texts};
use super::{Declared, Locals};
use crate::ecosystems::pypi::fold;
use crate::error::{Error, Result};

const GROUPS: &str = "dependency-groups";
const UV_DEV: [&str; 3] = ["tool", "uv", "dev-dependencies"];
const POETRY_DEV: [&str; 3] = ["tool", "poetry", "dev-dependencies"];
const POETRY_GROUPS: [&str; 3] = ["tool", "poetry", "group"];

impl Locals<'_> {
    /// The requirements of these groups, and of those that they include.
    pub(super) fn groups(&mut self, tree: &Tree, selected: &[String]) -> Result<Vec<Declared>> {
        let (known, mut open) = (tree.group_names(), selected.to_vec());
        let (mut seen, mut declared) = (BTreeSet::new(), Vec::new());
        let (standard, poetry) = (tree.by_folded_name(&[GROUPS]), tree.by_folded_name(&POETRY_GROUPS));
        while let Some(group) = open.pop() {
            if !known.contains(&group) {
                let known = Vec::from_iter(known).join(", ");
                return Err(Error::usage(format!("{} has no group {group:?}. Its groups are [{known}]", tree.place())));
            }
            if !seen.insert(group.clone()) {
                continue;
            }
            let mut written = Vec::new();
            for (key, list) in standard.get(&group).into_iter().flatten() {
                for item in items(Some(list)) {
                    match text(item, "include-group") {
                        Some(included) => open.push(fold(included)),
                        None => written.push(tree.requirement(&[GROUPS, key], item)?),
                    }
                }
            }
            for (key, table) in poetry.get(&group).into_iter().flatten() {
                open.extend(texts(table.get("include-groups")).into_iter().map(fold));
                declared.extend(tree.poetry_dependencies(&[&POETRY_GROUPS[..], &[key, "dependencies"]].concat())?);
            }
            if group == "dev" {
                written.extend(tree.requirements(&UV_DEV)?);
                declared.extend(tree.poetry_dependencies(&POETRY_DEV)?);
            }
            declared.extend(self.declare(tree, &written, Some(&group))?);
        }
        Ok(declared.iter().filter_map(|one| one.with_extras(&BTreeSet::new(), MarkerTree::TRUE)).collect())
    }
}

impl Tree {
    fn by_folded_name(&self, keys: &[&str]) -> HashMap<String, Vec<(&String, &toml::Value)>> {
        let mut all = HashMap::<_, Vec<_>>::new();
        self.entries(keys).into_iter().for_each(|entry| all.entry(fold(entry.0)).or_default().push(entry));
        all
    }

    pub fn group_names(&self) -> BTreeSet<String> {
        let named = [self.entries(&[GROUPS]), self.entries(&POETRY_GROUPS)].concat();
        let dev = (self.has(&UV_DEV) || self.has(&POETRY_DEV)).then(|| "dev".to_owned());
        named.into_iter().map(|(name, _)| fold(name)).chain(dev).collect()
    }
}
