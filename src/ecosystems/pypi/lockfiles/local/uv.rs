//! `[tool.uv]` and `uv.toml`: <https://docs.astral.sh/uv/reference/settings/>.

use std::path::Path;
use std::rc::Rc;

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use toml::Value;
use url::Url;
use uv_pep508::MarkerTree;

use super::tree::{Tree, items, text, texts};
use super::{Declared, Locals, Origin, Reference, in_extra};
use crate::ecosystems::pypi::lockfiles::parse_marker;
use crate::ecosystems::pypi::lockfiles::settings::{Cutoff, GivenMetadata, Oldest, Settings};
use crate::ecosystems::pypi::marker_growth::{BRANCH_LIMIT, is_writable};
use crate::ecosystems::pypi::solve::Requirement;
use crate::ecosystems::pypi::{fold, parse_version};
use crate::error::Result;
use crate::resolve::lockfile::{Unserved, index_url};

/// Settings that change what uv asks for, and that door does not follow.
const UNREAD: [&str; 6] = ["find-links", "no-index", "offline", "pip", "no-sources-package", "prerelease-package"];

/// The indexes that uv asks about any name, in its order, and whether they come on top of its own.
type Indexes = (super::IndexUrls, bool);

/// One of the tables that hold a project's settings.
#[derive(Clone, Copy)]
struct Layer<'a> {
    tree: &'a Tree,
    prefix: &'static [&'static str],
}

impl Locals<'_> {
    /// Gives each of a project's requirements the origins that `[tool.uv.sources]` has for it.
    pub(super) fn declare(
        &mut self,
        tree: &Tree,
        written: &[Requirement],
        group: Option<&str>,
    ) -> Result<Vec<Declared>> {
        let root = self.root_above(tree);
        let trees: Vec<&Tree> = [tree].into_iter().chain(root.as_deref()).collect();
        let has_sources = !trees.iter().any(|tree| tree.flag(&["tool", "uv", "no-sources"]) == Some(true));
        let (indexes, keeps_default_index) = usual_indexes(trees.iter().map(|tree| Layer::of_pyproject(tree)));
        let (usual, mut declared) = (Origin::Index { indexes, keeps_default_index }, Vec::new());
        for requirement in written {
            let named = trees.iter().filter(|_| has_sources).find_map(|tree| {
                let mut sources = tree.entries(&["tool", "uv", "sources"]).into_iter();
                sources.find(|(name, _)| fold(name) == requirement.name).map(|(_, sources)| (*tree, sources))
            });
            let mut rest = MarkerTree::TRUE;
            for (owner, source) in
                named.iter().flat_map(|(owner, all)| items(Some(all)).iter().map(|one| (*owner, one)))
            {
                if text(source, "group").is_some_and(|only| Some(fold(only).as_str()) != group) {
                    continue;
                }
                let marker = parse_marker(text(source, "marker"), &owner.place())?;
                let marker = marker.and(text(source, "extra").and_then(in_extra).unwrap_or(MarkerTree::TRUE));
                let origin = self.origin(&requirement.name, source, owner, &trees)?;
                let requirement = requirement.only_if(marker);
                declared.push(self.held.add(Declared { requirement, origin, place: owner.place() })?);
                rest = rest.and(marker.negate());
                if !is_writable(rest) {
                    let why = format!("these markers are over the limit of {BRANCH_LIMIT} branches. Write fewer");
                    return Err(owner.file.error_at_key(&["tool", "uv", "sources"], why));
                }
            }
            if !rest.is_false() {
                let requirement = requirement.only_if(rest);
                declared.push(self.held.add(Declared { requirement, origin: usual.clone(), place: tree.place() })?);
            }
        }
        Ok(declared)
    }

    /// `trees` is the project, and then the root of its workspace.
    fn origin(&mut self, name: &str, source: &Value, owner: &Tree, trees: &[&Tree]) -> Result<Origin> {
        let local = |path, label: &str, by_default| {
            let editable = source.get("editable").and_then(Value::as_bool).unwrap_or(by_default);
            Origin::Local {
                local: Reference { path, label: label.into(), editable, place: owner.place() },
                by_uv: true,
            }
        };
        let wrong = |why: String| owner.file.error_at_key(&["tool", "uv", "sources", name], why);
        Ok(if let Some(url) = text(source, "git") {
            Origin::Unserved(Unserved::Git, crate::resolve::lockfile::repository(url, |key| text(source, key), None))
        } else if let Some(url) = text(source, "url") {
            Origin::Unserved(Unserved::Url, url.to_owned())
        } else if let Some(path) = text(source, "path") {
            local(owner.folder.join(path), path, false)
        } else if let Some(index) = text(source, "index") {
            let mut indexes = trees.iter().flat_map(|tree| items(tree.get(&["tool", "uv", "index"])));
            match indexes.find(|known| text(known, "name") == Some(index)).and_then(address) {
                Some(url) => Origin::Index { indexes: [url].into(), keeps_default_index: false },
                None => {
                    return Err(wrong(format!(
                        "no [[tool.uv.index]] with an http(s) `url` is named {index:?}. Add it"
                    )));
                }
            }
        } else {
            let members = self.members(trees[trees.len() - 1])?;
            let folder = members.get(name).ok_or_else(|| {
                wrong(format!("door finds no member {name} in the workspace. List its folder under `members`"))
            })?;
            local(folder.clone(), name, true)
        })
    }

    /// uv obeys these settings and pip does not, so the project is pinned both ways.
    pub fn read_uv_settings_for_project(&mut self, folder: &Path) -> Result<()> {
        let mut settings = self.lockfile.settings.clone();
        (self.lockfile.dialled_indexes, self.lockfile.keeps_default_index) =
            self.read_uv_settings(folder, &mut settings)?;
        self.lockfile.uv_settings = Some(settings).filter(|settings| *settings != self.lockfile.settings);
        Ok(())
    }

    /// Reads the settings that hold where uv is run in `folder`.
    pub fn read_uv_settings(&mut self, folder: &Path, settings: &mut Settings) -> Result<Indexes> {
        let own = match self.tree(folder)? {
            Some(own) => own,
            None => Rc::new(self.open(folder, "pyproject.toml")?),
        };
        let root = self.root_above(&own).unwrap_or(own);
        let alone = self.open(&root.folder, "uv.toml")?;
        let layers = [Layer::of_pyproject(&root), Layer { tree: &alone, prefix: &[] }];
        for layer in layers {
            for key in UNREAD.iter().filter(|key| layer.get(key).is_some_and(|value| value.as_bool() != Some(false))) {
                let advice = "If the install then asks for more, allow that by name";
                self.lockfile.reading.warn(&layer.tree.place(), format!("door does not follow uv's `{key}`. {advice}"));
            }
            layer.read_choices(settings)?;
            layer.read_requirements(settings)?;
            // The version in a build is then the one that is installed.
            let added = layer.get("extra-build-dependencies").and_then(Value::as_table).into_iter().flatten();
            for (name, item) in added.flat_map(|(name, list)| items(Some(list)).iter().map(move |item| (name, item))) {
                let keys = layer.keys("extra-build-dependencies");
                let requirement = layer.tree.requirement(&keys, item.get("requirement").unwrap_or(item))?;
                let matches_runtime = item.get("match-runtime").and_then(Value::as_bool) == Some(true);
                let pins = self.lockfile.pins.iter().filter(|pin| matches_runtime && pin.name == requirement.name);
                let place = layer.tree.place();
                let counted =
                    |pin| self.held.add(Declared::plain(Requirement::from(pin), &place)).map(|it| it.requirement);
                let more = pins.map(counted).collect::<Result<Vec<_>>>()?;
                settings.build_requires.entry(fold(name)).or_default().extend(more.into_iter().chain([requirement]));
            }
        }
        let (indexes, keeps_default_index) = usual_indexes(layers.into_iter().rev());
        let builds = self.lockfile.builds.iter_mut().flat_map(|build| &mut build.needs);
        for need in self.lockfile.needs.iter_mut().chain(builds).filter(|need| need.indexes.is_empty()) {
            (need.indexes, need.keeps_default_index) = (indexes.clone(), keeps_default_index);
        }
        Ok((indexes, keeps_default_index))
    }
}

impl<'t> Layer<'t> {
    fn of_pyproject(tree: &'t Tree) -> Self {
        Self { tree, prefix: &["tool", "uv"] }
    }

    fn keys<'a>(&self, key: &'a str) -> Vec<&'a str> {
        [self.prefix, &[key]].concat()
    }

    fn get(&self, key: &str) -> Option<&Value> {
        self.tree.get(&self.keys(key))
    }

    /// The settings that say which files and releases count.
    fn read_choices(&self, settings: &mut Settings) -> Result<()> {
        for (key, wheels) in [("no-binary", false), ("no-build", true)] {
            if self.get(key).and_then(Value::as_bool) == Some(true) {
                settings.wheels.set_all(wheels);
            }
            settings.wheels.set(&texts(self.get(&format!("{key}-package"))).join(","), wheels);
        }
        match self.get("prerelease").and_then(Value::as_str) {
            Some("allow") => settings.prereleases.set_all(true),
            Some("disallow") => settings.prereleases.set_all(false),
            _ => {}
        }
        match self.get("resolution").and_then(Value::as_str) {
            Some("lowest") => settings.oldest = Some(Oldest::All),
            Some("lowest-direct") => settings.oldest = Some(Oldest::Direct),
            _ => {}
        }
        if let Some(value) = self.get("exclude-newer") {
            settings.cutoff = self.cutoff("exclude-newer", value)?;
        }
        for (name, value) in self.tree.entries(&self.keys("exclude-newer-package")) {
            settings.own_cutoffs.insert(fold(name), self.cutoff("exclude-newer-package", value)?);
        }
        Ok(())
    }

    /// A time, a day that ends in UTC, an age, or `false` for none.
    fn cutoff(&self, key: &str, value: &Value) -> Result<Option<Cutoff>> {
        if value.as_bool() == Some(false) {
            return Ok(None);
        }
        let written = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let day = || format!("{written}T23:59:59.999Z").parse().ok();
        let age = || {
            let now = Timestamp::now().to_zoned(TimeZone::UTC);
            Some(now.checked_sub(written.parse::<Span>().ok()?.abs()).ok()?.timestamp())
        };
        let time = written.parse().ok().or_else(day).or_else(age).ok_or_else(|| {
            let why = "this is no time. Write it like \"2025-01-31\", \"2025-01-31T00:00:00Z\" or \"7 days\"";
            self.tree.file.error_at_key(&self.keys(key), why)
        })?;
        Ok(Some(Cutoff { time, written }))
    }

    /// The settings that change what packages are taken to need.
    fn read_requirements(&self, settings: &mut Settings) -> Result<()> {
        let requirements = |key| self.tree.requirements(&self.keys(key));
        settings.constraints.extend(requirements("constraint-dependencies")?);
        settings.overrides.extend(requirements("override-dependencies")?);
        for excluded in requirements("exclude-dependencies")? {
            settings.provide(&excluded.name, MarkerTree::TRUE);
            settings.local_versions.remove(&excluded.name);
        }
        let keys = self.keys("build-constraint-dependencies");
        for item in items(self.tree.get(&keys)) {
            settings.build_constraints.push(self.tree.requirement(&keys, item.get("requirement").unwrap_or(item))?);
        }
        let keys = self.keys("dependency-metadata");
        for entry in items(self.tree.get(&keys)) {
            let version = text(entry, "version").map(parse_version).transpose();
            let requires = items(entry.get("requires-dist")).iter().map(|item| self.tree.requirement(&keys, item));
            settings.metadata.push(GivenMetadata {
                name: fold(text(entry, "name").unwrap_or_default()),
                version: version.map_err(|why| self.tree.file.error_at_key(&keys, why))?,
                requires: requires.collect::<Result<_>>()?,
            });
        }
        Ok(())
    }
}

fn usual_indexes<'a>(layers: impl Iterator<Item = Layer<'a>>) -> Indexes {
    let (mut indexes, mut defaults) = (Vec::new(), Vec::new());
    for layer in layers {
        let is_set = |index: &Value, key| index.get(key).and_then(Value::as_bool) == Some(true);
        for index in items(layer.get("index")).iter().filter(|index| !is_set(index, "explicit")) {
            if is_set(index, "default") { &mut defaults } else { &mut indexes }.extend(address(index));
        }
        indexes.extend(texts(layer.get("extra-index-url")).into_iter().filter_map(index_url));
        defaults.extend(texts(layer.get("index-url")).into_iter().filter_map(index_url));
    }
    let keeps_default_index = defaults.is_empty();
    indexes.extend(defaults.into_iter().take(1));
    (indexes.into(), keeps_default_index)
}

pub(super) fn address(index: &Value) -> Option<Url> {
    index_url(text(index, "url")?)
}
