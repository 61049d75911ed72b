//! The versions that building one module reads and selects: <https://go.dev/ref/mod#minimal-version-selection>.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::files::Files;
use super::spelling::version;
use crate::error::{Error, Result};
use crate::model::{Package, Via};

const VERSION_LIMIT: usize = 20_000;
/// How many of one module's unusable requirements get a warning each.
const NAMED: usize = 10;

#[derive(Default)]
pub struct Node {
    pub via: BTreeSet<Via>,
    pub needs_zip: bool,
}

/// What `root` requires, both as the main module and as a dependency.
pub async fn requirements(files: &Files<'_>, root: &Package) -> Result<BTreeMap<Package, Node>> {
    let Some((_, main)) = files.go_mod(root).await? else { return Ok(BTreeMap::new()) };
    let (mut nodes, mut read) = (BTreeMap::<Package, Node>::new(), HashSet::new());
    // Each version, and whether it is reached through a module that does not list all that it needs.
    let mut level = vec![(root.clone(), false)];
    while !level.is_empty() {
        level.retain(|step| !files.job.request.denies(&step.0) && read.insert(step.clone()));
        let go_mods = files.job.session.each((0..level.len()).collect(), |at| files.go_mod(&level[at].0)).await?;
        let mut next = BTreeSet::new();
        for ((package, is_unpruned), (_, go_mod)) in
            level.iter().zip(go_mods).filter_map(|(step, it)| Some((step, it?)))
        {
            for line in go_mod.unusable.iter().take(NAMED) {
                files.job.warn(format!("{package} requires {line}, which no proxy can have, so that is not pinned"));
            }
            if let more @ 1.. = go_mod.unusable.len().saturating_sub(NAMED) {
                files.job.warn(format!("{package} has {more} more requirements that no proxy can have"));
            }
            for required in &go_mod.requires {
                nodes.entry(required.clone()).or_default().via.insert(Via::Dependency(package.clone()));
                let is_unpruned = *is_unpruned || !go_mod.is_pruned;
                next.extend((is_unpruned || package == root).then(|| (required.clone(), is_unpruned)));
                if nodes.len() > VERSION_LIMIT {
                    return Err(Error::failed(format!(
                        "{root} requires over {VERSION_LIMIT} versions. Allow its go.sum"
                    )));
                }
            }
        }
        if next.is_empty() {
            // Where another module asks for a higher version than the root does, the go command reads that too.
            let direct = HashSet::<&String>::from_iter(main.requires.iter().map(|it| &it.name));
            let raised = selected(&nodes).into_iter().filter(|it| direct.contains(&it.name));
            next.extend(
                raised
                    .map(|it| (it, !main.is_pruned))
                    .filter(|it| !read.contains(it) && !files.job.request.denies(&it.0)),
            );
        }
        level = Vec::from_iter(next);
    }
    for package in selected(&nodes)
        .into_iter()
        .filter(|it| it.name != root.name || version(it.version_text()) > version(root.version_text()))
    {
        nodes.entry(package).or_default().needs_zip = true;
    }
    let was_read = |package: &Package| [false, true].iter().any(|it| read.contains(&(package.clone(), *it)));
    nodes.retain(|package, node| node.needs_zip || was_read(package));
    Ok(nodes)
}

/// The highest version of each module.
fn selected(nodes: &BTreeMap<Package, Node>) -> Vec<Package> {
    let all = Vec::from_iter(nodes.keys());
    let modules = all.chunk_by(|a, b| a.name == b.name);
    modules
        .filter_map(|versions| versions.iter().copied().max_by_key(|it| version(it.version_text())).cloned())
        .collect()
}
