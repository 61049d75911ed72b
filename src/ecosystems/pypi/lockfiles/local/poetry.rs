//! `[tool.poetry]`: <https://python-poetry.org/docs/dependency-specification/>. PDM's settings are here too, since
//! the two locks have one reader.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use toml::Value;
use uv_pep508::MarkerTree;

use super::constraint::alternatives;
use super::tree::{Tree, items, text, texts};
use super::uv::address;
use super::{Declared, Local, Locals, Origin, Python, Reference, in_extra};
use crate::ecosystems::pypi::marker_growth::BRANCH_LIMIT;
use crate::ecosystems::pypi::solve::Requirement;
use crate::ecosystems::pypi::{fold, parse_name};
use crate::error::Result;
use crate::resolve::lockfile::Unserved;

const DEPENDENCIES: [&str; 3] = ["tool", "poetry", "dependencies"];

impl Tree {
    /// Poetry's backend reads these where `[project]` leaves the dependencies open.
    pub(super) fn add_poetrys_tables(&self, local: &mut Local) -> Result<()> {
        local.name =
            local.name.take().or_else(|| self.texts(&["tool", "poetry", "name"]).first().map(|name| fold(name)));
        if !self.has(&DEPENDENCIES) || self.has(&["project", "dependencies"]) {
            return Ok(());
        }
        let python = self.texts(&[&DEPENDENCIES[..], &["python"]].concat()).pop().and_then(Python::of_poetry);
        let extras = self.entries(&["tool", "poetry", "extras"]).into_iter().map(|(extra, _)| fold(extra));
        local.python = local.python.take().or(python);
        local.requires.extend(self.poetry_dependencies(&DEPENDENCIES)?);
        local.extras.get_or_insert_default().extend(extras);
        local.is_dynamic = false;
        Ok(())
    }

    pub(super) fn poetry_dependencies(&self, keys: &[&str]) -> Result<Vec<Declared>> {
        let (mut declared, mut extras) = (Vec::new(), HashMap::<_, BTreeSet<_>>::new());
        for (extra, names) in self.entries(&["tool", "poetry", "extras"]) {
            let Ok(extra) = parse_name(extra) else { continue };
            for name in texts(Some(names)) {
                extras.entry(fold(name)).or_default().insert(extra.clone());
            }
        }
        for (name, given) in self.entries(keys).into_iter().filter(|(name, _)| *name != "python") {
            for terms in items(Some(given)) {
                let requirement = self.poetry_requirement(name, terms, extras.get(&fold(name))).ok_or_else(|| {
                    let why =
                        "door cannot read this dependency. Write it like \"^1.2\", or give poetry.lock to `--from`";
                    self.file.error_at_key(&[keys, &[name]].concat(), why)
                })?;
                let (origin, place) = (self.poetry_origin(terms), self.place());
                declared.push(self.held.add(Declared { requirement, origin, place })?);
            }
        }
        Ok(declared)
    }

    /// `named_by` are the extras that list it.
    fn poetry_requirement(
        &self,
        name: &str,
        terms: &Value,
        named_by: Option<&BTreeSet<String>>,
    ) -> Option<Requirement> {
        let (name, extras) = (parse_name(name).ok()?, texts(terms.get("extras")).join(","));
        let markers = text(terms, "markers").map(|markers| format!("; {markers}")).unwrap_or_default();
        let versions = alternatives(terms.as_str().or(text(terms, "version")).unwrap_or("*"))?;
        let each = versions.iter().map(|versions| format!("{name}[{extras}]{versions}{markers}").parse().ok());
        let requirement = each.collect::<Option<Vec<Requirement>>>()?.into_iter().reduce(|a, b| a.or(&b))?;
        let mut marker = MarkerTree::TRUE;
        if let Some(python) = text(terms, "python") {
            marker = Python::of_poetry(python)?.marker;
        }
        if let Some(platform) = text(terms, "platform") {
            let (operator, platform) = platform.strip_prefix("!=").map_or(("==", platform), |other| ("!=", other));
            marker =
                marker.and(format!("sys_platform {operator} '{}'", parse_name(platform.trim()).ok()?).parse().ok()?);
        }
        let is_set = |key| terms.get(key).and_then(Value::as_bool) == Some(true);
        if is_set("optional") {
            // From the last, each adds one branch. From the first, each would copy all the others. Where any is left
            // out, the marker is past its limit, and is refused.
            let each = named_by.into_iter().flatten().rev().filter_map(|extra| in_extra(extra));
            marker = marker.and(each.take(BRANCH_LIMIT).fold(MarkerTree::FALSE, MarkerTree::or));
        }
        Some(if is_set("allow-prereleases") { requirement.with_prereleases() } else { requirement }.only_if(marker))
    }

    fn poetry_origin(&self, terms: &Value) -> Origin {
        if let Some(url) = text(terms, "git") {
            return Origin::Unserved(
                Unserved::Git,
                crate::resolve::lockfile::repository(url, |key| text(terms, key), None),
            );
        } else if let Some(url) = text(terms, "url") {
            return Origin::Unserved(Unserved::Url, url.to_owned());
        } else if let Some(path) = text(terms, "path").or(text(terms, "file")) {
            let editable = terms.get("develop").and_then(Value::as_bool) == Some(true);
            let local = Reference { path: self.folder.join(path), label: path.into(), editable, place: self.place() };
            return Origin::Local { local, by_uv: false };
        }
        let named = text(terms, "source");
        let is_asked = |source: &&Value| match named {
            Some(_) => text(source, "name") == named,
            None => text(source, "priority") != Some("explicit"),
        };
        let asked = || items(self.get(&["tool", "poetry", "source"])).iter().filter(is_asked);
        // Any primary source turns PyPI off, unless PyPI is itself listed, which it is without a `url`.
        let is_primary = |source: &Value| text(source, "priority").is_none_or(|priority| priority == "primary");
        let keeps_default_index =
            asked().any(|source| source.get("url").is_none()) || named.is_none() && !asked().any(is_primary);
        Origin::Index { indexes: asked().filter_map(address).collect(), keeps_default_index }
    }
}

impl Locals<'_> {
    /// Reads what `poetry install` obeys beside the lock in `folder`.
    pub fn read_poetry_project(&mut self, folder: &Path) -> Result<()> {
        self.read_formats(folder, "poetry.toml", &["installer"])?;
        let Some(tree) = self.tree(folder)? else { return Ok(()) };
        if tree.has(&["tool", "poetry", "requires-plugins"]) {
            let advice = "Install them into the sandbox's Poetry, or allow them by name";
            self.lockfile.reading.warn(&tree.place(), format!("no lock holds `requires-plugins`. {advice}"));
        }
        for (name, _) in tree.entries(&["tool", "poetry", "build-constraints"]) {
            let limits = tree.poetry_dependencies(&["tool", "poetry", "build-constraints", name])?;
            self.lockfile
                .settings
                .build_requires
                .insert(fold(name), limits.into_iter().map(|one| one.requirement).collect());
        }
        // Poetry installs its own project without a backend, unless that has a build script.
        if tree.has(&["tool", "poetry", "build"]) {
            self.build_root(&tree);
        }
        Ok(())
    }

    /// Reads what `pdm install` obeys beside the lock in `folder`.
    pub fn read_pdm_project(&mut self, folder: &Path) -> Result<()> {
        self.read_formats(folder, "pyproject.toml", &["tool", "pdm", "resolution"])?;
        let Some(tree) = self.tree(folder)? else { return Ok(()) };
        // The lock names no index, so each of the project's is asked for the files that have its hashes.
        let indexes: crate::ecosystems::pypi::lockfiles::IndexUrls =
            items(tree.get(&["tool", "pdm", "source"])).iter().filter_map(address).collect();
        self.lockfile.pins.iter_mut().for_each(|pin| pin.indexes.clone_from(&indexes));
        if tree.has(&["project", "name"]) && tree.flag(&["tool", "pdm", "distribution"]) != Some(false) {
            self.build_root(&tree);
        }
        Ok(())
    }

    fn read_formats(&mut self, folder: &Path, name: &str, keys: &[&str]) -> Result<()> {
        let tree = self.open(folder, name)?;
        for (key, wheels) in [("only-binary", true), ("no-binary", false)] {
            let keys = [keys, &[key]].concat();
            self.lockfile.settings.wheels.set(&tree.texts(&keys).join(","), wheels);
            if tree.flag(&keys) == Some(true) {
                self.lockfile.settings.wheels.set_all(wheels);
            }
        }
        Ok(())
    }

    fn build_root(&mut self, tree: &Tree) {
        let root = Reference { path: tree.folder.clone(), label: ".".into(), editable: true, place: tree.place() };
        self.build(root, MarkerTree::TRUE);
    }
}
