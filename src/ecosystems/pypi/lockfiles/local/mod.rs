//! The projects and archives on disk that an input installs. No index serves them, but it serves what they need.

mod archive;
mod backend;
mod constraint;
mod describe;
mod groups;
mod held;
mod poetry;
mod python;
mod tree;
mod uv;
mod workspace;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use uv_pep508::MarkerTree;

use self::held::Held;
pub use self::python::Python;
use self::tree::Tree;
use super::IndexUrls;
use super::Lockfile;
use crate::ecosystems::PYPI;
use crate::ecosystems::pypi::solve::{PyProject, Requirement, Version};
use crate::error::{Error, Result};
use crate::model::Package;
use crate::resolve::lockfile::{Unserved, wrong};

/// Of a project's extras in a message.
const EXTRAS_BYTES: usize = 1500;
/// Each round of following goes through all that was found before it.
const DEPTH_LIMIT: usize = 100;
/// Each extra that is asked of a project goes through all its requirements.
const STEP_LIMIT: usize = 2_000_000;

/// What a local project needs from an index.
#[derive(Debug, Clone)]
pub struct Need {
    pub requirement: Requirement,
    pub indexes: IndexUrls,
    /// Whether `indexes` come on top of the installer's own.
    pub keeps_default_index: bool,
    pub place: String,
}

/// The environment in which a local project is built.
#[derive(Debug, Clone)]
pub struct Build {
    /// Its path, as the input writes it.
    pub label: String,
    pub name: Option<String>,
    /// Where it is built.
    pub marker: MarkerTree,
    pub needs: Vec<Need>,
}

/// A folder or an archive that an input names.
#[derive(Debug, Clone)]
pub struct Reference {
    pub path: PathBuf,
    /// Its path, as the input writes it.
    pub label: String,
    pub editable: bool,
    pub place: String,
}

/// Some extras of a local project, and where they are installed.
#[derive(Debug, Clone)]
pub struct Install {
    pub local: Reference,
    pub extras: BTreeSet<String>,
    pub marker: MarkerTree,
}

/// A requirement, and where its project says that it comes from.
#[derive(Clone)]
struct Declared {
    requirement: Requirement,
    origin: Origin,
    place: String,
}

#[derive(Clone)]
enum Origin {
    Index {
        indexes: IndexUrls,
        keeps_default_index: bool,
    },
    /// `by_uv` if pip, which knows nothing of `[tool.uv.sources]`, would ask an index.
    Local {
        local: Reference,
        by_uv: bool,
    },
    Unserved(Unserved, String),
}

/// What a folder or an archive says of itself.
#[derive(Default)]
struct Local {
    name: Option<String>,
    /// `None` if only a build would tell it.
    version: Option<Version>,
    python: Option<Python>,
    /// With its extras' requirements under their markers.
    requires: Vec<Declared>,
    /// `None` if only a build would tell them.
    extras: Option<Vec<String>>,
    is_dynamic: bool,
    /// `None` if it is not built.
    backend: Option<backend::Backend>,
    pyproject: PyProject,
}

/// Follows local projects, and adds what they need to a lockfile.
pub struct Locals<'a> {
    lockfile: &'a mut Lockfile,
    trees: HashMap<PathBuf, Option<Rc<Tree>>>,
    /// The members of each workspace, by name.
    members: HashMap<PathBuf, Rc<BTreeMap<String, PathBuf>>>,
    locals: HashMap<PathBuf, Rc<Local>>,
    /// What is still to be built, and what has been taken up already.
    unbuilt: Vec<(Reference, MarkerTree)>,
    built: HashMap<(PathBuf, bool), MarkerTree>,
    held: Held,
    steps: usize,
}

/// What one environment gets.
#[derive(Default)]
struct Environment {
    needs: Vec<Need>,
    /// The names that come from no index, and where.
    provided: Vec<(String, MarkerTree)>,
    /// The extras that are taken of each local project.
    extras: BTreeMap<String, BTreeSet<String>>,
    versions: BTreeMap<String, Option<Version>>,
}

/// Reads what installing a folder needs. Its `PyProject` comes too.
pub fn project(folder: &Path, label: &str, extras: &[String], groups: &[String]) -> Result<(Lockfile, PyProject)> {
    let mut lockfile = Lockfile::default();
    let read = Locals::new(&mut lockfile).project(folder, label, extras, groups);
    let pyproject = read.map_err(|error| lockfile.reading.explain(error))?;
    Ok((lockfile, pyproject))
}

impl<'a> Locals<'a> {
    pub fn new(lockfile: &'a mut Lockfile) -> Self {
        let (trees, members, locals, unbuilt, built, held, steps) = Default::default();
        Self { lockfile, trees, members, locals, unbuilt, built, held, steps }
    }

    fn project(mut self, folder: &Path, label: &str, extras: &[String], groups: &[String]) -> Result<PyProject> {
        let tree = self.tree(folder)?.ok_or_else(|| {
            Error::usage(format!(
                "{} has no pyproject.toml or setup.py. Name a Python project's folder, or give a lockfile to `--from`",
                folder.display()
            ))
        })?;
        let reference = Reference { path: folder.to_owned(), label: label.into(), editable: true, place: tree.place() };
        let local = self.local(&reference)?.expect("it has a tree");
        if let Some(fault) = extras.iter().find_map(|extra| local.lacks(extra)) {
            return Err(Error::usage(format!("{} {fault}", tree.place())));
        }
        let roots = self.groups(&tree, groups)?;
        self.lockfile.groups = tree.group_names();
        let install = Install { local: reference, extras: extras.iter().cloned().collect(), marker: MarkerTree::TRUE };
        self.install_declared(vec![install], roots)?;
        self.read_uv_settings_for_project(folder)?;
        Ok(local.pyproject.clone())
    }

    /// Adds what these need to run and to build. `named` are the requirements beside them, which may name them.
    pub fn install(&mut self, installs: Vec<Install>, named: &[(Requirement, String)]) -> Result<()> {
        let mut names = BTreeSet::new();
        for install in &installs {
            names.extend(self.local(&install.local)?.and_then(|local| local.name.clone()));
        }
        let named = named.iter().filter(|(requirement, _)| names.contains(&requirement.name));
        let roots = named.map(|(requirement, place)| Declared::plain(requirement.clone(), place)).collect();
        self.install_declared(installs, roots)
    }

    fn install_declared(&mut self, installs: Vec<Install>, roots: Vec<Declared>) -> Result<()> {
        for install in installs.iter().filter(|install| install.marker.is_true()) {
            let python = self.local(&install.local)?.and_then(|local| local.python.clone());
            self.lockfile.pythons.extend(python.map(|python| (install.local.label.clone(), python)));
        }
        let Environment { needs, provided, extras, versions } = self.follow(installs, roots)?;
        self.lockfile.settings.local_versions = versions;
        self.lockfile.local_extras = extras;
        self.lockfile.needs.extend(needs);
        provided.iter().for_each(|(name, marker)| self.lockfile.settings.provide(name, *marker));
        self.add_builds()
    }

    /// Adds only what a lock's local entry needs to build: the lock has the rest. The lock is of use without that.
    pub fn build(&mut self, reference: Reference, marker: MarkerTree) {
        let Reference { label, place, .. } = reference.clone();
        self.unbuilt.push((reference, marker));
        if let Err(error) = self.add_builds() {
            self.lockfile.reading.warn(&place, format!("what {label} needs to build is not pinned, since {error}"));
        }
    }

    fn add_builds(&mut self) -> Result<()> {
        while let Some((reference, marker)) = self.unbuilt.pop() {
            let known = self.built.entry((whole(&reference.path), reference.editable)).or_insert(MarkerTree::FALSE);
            if known.or(marker) == *known {
                continue;
            }
            *known = known.or(marker);
            let Some(local) = self.local(&reference)? else { continue };
            let Some(backend) = &local.backend else { continue };
            if let Some((doubt, names)) = &backend.doubt {
                let names = Vec::from_iter(names.iter().map(|name| Package::new(PYPI, name, None)));
                self.lockfile.reading.warn_unless_allowed(
                    &reference.place,
                    format!("{} {doubt}", reference.label),
                    &names,
                );
            }
            let requires = backend.requires(reference.editable).into_iter().map(|declared| self.held.add(declared));
            let needs = self.follow(Vec::new(), requires.collect::<Result<_>>()?)?.needs;
            self.lockfile.builds.push(Build { label: reference.label, name: local.name.clone(), marker, needs });
        }
        Ok(())
    }

    /// All that one environment gets for these, through any other local projects that they need.
    fn follow(&mut self, mut installs: Vec<Install>, mut open: Vec<Declared>) -> Result<Environment> {
        let mut reached: HashMap<(PathBuf, BTreeSet<String>), MarkerTree> = HashMap::new();
        let mut by_name: HashMap<String, (Reference, MarkerTree)> = HashMap::new();
        let (mut environment, mut from_indexes) = (Environment::default(), Vec::new());
        let mut by_uv_alone = BTreeMap::new();
        let mut given = BTreeSet::new();
        for install in &installs {
            given.extend(self.local(&install.local)?.and_then(|local| local.name.clone()));
        }
        let mut depth = 0;
        while !(installs.is_empty() && open.is_empty()) {
            depth += 1;
            if let Some(install) = installs.first().filter(|_| depth > DEPTH_LIMIT) {
                return Err(wrong(
                    &install.local.place,
                    "local projects and their extras lead on past the limit of 100 in a row. Name the last ones directly",
                ));
            }
            for install in std::mem::take(&mut installs) {
                let key = (whole(&install.local.path), install.extras.clone());
                let known = reached.entry(key).or_insert(MarkerTree::FALSE);
                if known.or(install.marker) == *known {
                    continue;
                }
                *known = known.or(install.marker);
                let Some(local) = self.local(&install.local)? else { continue };
                open.extend(self.enter(&local, &install)?);
                if let Some(name) = &local.name {
                    environment.versions.insert(name.clone(), local.version.clone());
                    environment.extras.entry(name.clone()).or_default().extend(install.extras);
                    let (_, known) = by_name.entry(name.clone()).or_insert((install.local, MarkerTree::FALSE));
                    *known = known.or(install.marker);
                }
            }
            for Declared { requirement, origin, place } in open.drain(..) {
                match origin {
                    Origin::Index { indexes, keeps_default_index } => {
                        from_indexes.push(Need { requirement, indexes, keeps_default_index, place });
                    }
                    Origin::Local { local, by_uv } => {
                        by_uv_alone.extend(by_uv.then(|| (requirement.name.clone(), place)));
                        environment.provided.push((requirement.name.clone(), requirement.marker()));
                        installs.push(Install::of(local, &requirement, MarkerTree::TRUE));
                    }
                    Origin::Unserved(why, origin) => {
                        self.lockfile.reading.skip(&place, &format!("{} @ {origin}", requirement.name), why);
                        environment.provided.push((requirement.name.clone(), requirement.marker()));
                    }
                }
            }
            // A project that is installed from its folder stands for every requirement of its name.
            for Need { requirement, .. } in &from_indexes {
                let Some((local, marker)) = by_name.get(&requirement.name) else { continue };
                let install = Install::of(local.clone(), requirement, *marker);
                let known = reached.get(&(whole(&local.path), install.extras.clone())).unwrap_or(&MarkerTree::FALSE);
                if known.or(install.marker) != *known {
                    installs.push(install);
                }
            }
        }
        for (name, place) in by_uv_alone.into_iter().filter(|(name, _)| !given.contains(name)) {
            let text = format!(
                "[tool.uv.sources] makes {name} local, but pip would ask an index for {name}. If the \
                 sandbox uses pip and that package is yours, allow pypi:{name}"
            );
            self.lockfile.reading.warn_unless_allowed(&place, text, &[Package::new(PYPI, &name, None)]);
        }
        for mut need in from_indexes {
            let local = by_name.get(&need.requirement.name).map_or(MarkerTree::FALSE, |(_, marker)| *marker);
            let version = environment.versions.get(&need.requirement.name).and_then(Option::as_ref);
            if let Some(version) = version.filter(|version| !need.requirement.admits(version)) {
                let wanted = &need.requirement;
                self.lockfile
                    .reading
                    .warn(&need.place, format!("it needs {wanted}, and the local one is {version}. Change either"));
            }
            need.requirement = need.requirement.only_if(local.negate());
            environment.needs.extend(Some(need).filter(|need| !need.requirement.marker().is_false()));
        }
        environment.provided.extend(by_name.into_iter().map(|(name, (_, marker))| (name, marker)));
        Ok(environment)
    }

    /// What a project needs with the extras that are asked of it.
    fn enter(
        &mut self,
        local: &Local,
        Install { local: reference, extras, marker }: &Install,
    ) -> Result<Vec<Declared>> {
        let Reference { label, place, .. } = reference;
        if local.is_dynamic || local.extras.is_none() && !extras.is_empty() {
            let advice = "and nothing is ever executed. Allow the rest by name, or with `--from` and its lockfile";
            self.lockfile.reading.warn(place, format!("only a build would tell all that {label} needs, {advice}"));
        }
        for fault in extras.iter().filter_map(|extra| local.lacks(extra)) {
            self.lockfile.reading.warn(place, format!("{label} {fault}"));
        }
        self.steps += local.requires.len();
        if self.steps > STEP_LIMIT {
            return Err(wrong(
                place,
                "local projects' requirements, counted for each extra that is asked for, are over the limit of 2 million. Ask for fewer",
            ));
        }
        self.unbuilt.push((reference.clone(), *marker));
        local.requires.iter().filter_map(|it| it.with_extras(extras, *marker)).map(|it| self.held.add(it)).collect()
    }

    /// `None`, with a warning, if nothing installable is there.
    fn local(&mut self, reference: &Reference) -> Result<Option<Rc<Local>>> {
        let Reference { path, label, place, .. } = reference;
        if let Some(known) = self.locals.get(&whole(path)) {
            return Ok(Some(known.clone()));
        }
        let local = match self.tree(path)? {
            Some(tree) => self.read_tree(&tree)?,
            None if path.is_file() => archive::read(path, &self.held).map_err(|why| wrong(place, why))?,
            None => {
                let advice = "so what it needs is not pinned. Lock where the project's own files are";
                self.lockfile.reading.warn(place, format!("{label} is no archive or Python project here, {advice}"));
                return Ok(None);
            }
        };
        self.held.add_names(local.extras.iter().flatten(), place)?;
        Ok(Some(self.locals.entry(whole(path)).or_insert(Rc::new(local)).clone()))
    }
}

impl Install {
    fn of(local: Reference, requirement: &Requirement, marker: MarkerTree) -> Self {
        let extras = requirement.extras().map(str::to_owned).collect();
        Self { local, extras, marker: marker.and(requirement.marker()) }
    }
}

impl Declared {
    fn plain(requirement: Requirement, place: &str) -> Self {
        let origin = Origin::Index { indexes: IndexUrls::default(), keeps_default_index: true };
        Self { requirement, origin, place: place.to_owned() }
    }

    /// The same once it is known which extras are on, unless it is then needed nowhere within `marker`.
    fn with_extras(&self, extras: &BTreeSet<String>, marker: MarkerTree) -> Option<Self> {
        let own = self.requirement.marker().simplify_extras_with(|extra| extras.contains(extra.as_str()));
        let own = own.simplify_not_extras_with(|_| true);
        let requirement = self.requirement.unconditional().only_if(own.and(marker));
        (!requirement.marker().is_false()).then(|| Self { requirement, ..self.clone() })
    }
}

impl Local {
    /// What is wrong with asking for an extra, in words that follow the project's name.
    fn lacks(&self, extra: &String) -> Option<String> {
        let known = self.extras.as_ref().filter(|known| !known.contains(extra))?;
        let mut room = EXTRAS_BYTES;
        let fits = |name: &&String| room.checked_sub(name.len() + 2).map(|left| room = left).is_some();
        let shown = Vec::from_iter(known.iter().take_while(fits).map(String::as_str));
        let more = if shown.len() < known.len() { ", ..." } else { "" };
        Some(format!("has no extra {extra:?}. Its extras are [{}{more}]", shown.join(", ")))
    }
}

/// One spelling for each place on disk.
fn whole(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// The marker under which an extra's requirements stand.
fn in_extra(extra: &str) -> Option<MarkerTree> {
    format!("extra == '{}'", crate::ecosystems::pypi::parse_name(extra).ok()?).parse().ok()
}
