//! Finds the crates that cargo's own lock would hold, by walking dependencies with their features.
//!
//! Like that lock, the walk takes every target's dependencies and weak `dep?/feature` ones, but no
//! development or inactive optional ones. It never backtracks past a semver-compatible range.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use semver::{Op, Version, VersionReq};

use super::fold;
use super::index::{Dependency, Entry, Kind, Needs};
use super::rule::exactly;
use crate::error::{Error, Result};
use crate::model::Package;
use crate::resolve::Budget;

/// The most crates that one walk may reach.
const CRATE_LIMIT: usize = 20_000;
/// Of the dependencies and features of those crates.
const NEEDS_LIMIT_MIB: usize = 192;
const LOCKFILES: &str =
    "If a Cargo.lock of yours builds, allow that instead: `door allow --from Cargo.lock`, or `lockfiles`";

/// What the walk reads. `catalog` may block, and `foresee` hints that it will be called.
pub trait Source {
    fn catalog(&self, parent: &Catalog, dependency: &Dependency) -> Result<Arc<Catalog>>;
    fn foresee(&self, parent: &Catalog, dependency: &Dependency);
}

/// What is wrong with a version, if anything, in words that follow its name.
pub type Check = Box<dyn Fn(&Entry) -> Option<&'static str> + Send + Sync>;

/// The versions of one crate.
pub struct Catalog {
    pub name: String,
    pub upstream: String,
    /// `None` if the upstream does not have the name.
    pub listed: Option<Arc<[Entry]>>,
    /// The lock's lines, best first. They come before the newest.
    pub kept: Vec<Entry>,
    pub check: Check,
}

/// A rule, or a dependency.
#[derive(Clone)]
pub struct Want {
    pub catalog: Arc<Catalog>,
    pub requirement: VersionReq,
    /// `None` is every feature.
    pub features: Option<Vec<String>>,
    pub default_features: bool,
    /// `None` for a rule.
    pub parent: Option<Package>,
}

pub struct Reached {
    pub catalog: Arc<Catalog>,
    pub entry: Entry,
    /// Each requirement that chose it, under the crate that has it, or `None` for a rule.
    pub wanted_by: Vec<(Option<Package>, VersionReq)>,
    needs: Needs,
    features: BTreeSet<String>,
    /// The active dependencies by position, with the features that were last asked of each.
    active: HashMap<usize, BTreeSet<String>>,
}

pub struct Solution {
    pub crates: Vec<Reached>,
    /// Where two versions were reached of which cargo lets one build have only one.
    pub clashes: Vec<String>,
}

/// A name and a semver-compatible range, in which cargo unifies all requirements.
type Slot = (String, [u64; 3]);

pub fn walk(source: &dyn Source, roots: &[Want]) -> Result<Solution> {
    let mut unified: HashMap<Slot, Version> = HashMap::new();
    loop {
        let crates = reach(source, roots, &unified)?;
        let mut slots: BTreeMap<Slot, Vec<&Reached>> = BTreeMap::new();
        crates.iter().for_each(|reached| slots.entry(slot(&reached.entry)).or_default().push(reached));
        let (mut clashes, known) = (Vec::new(), unified.len());
        for (slot, rivals) in slots.into_iter().filter(|(_, rivals)| rivals.len() > 1) {
            match common_version(&rivals) {
                Some(version) if !unified.contains_key(&slot) => drop(unified.insert(slot, version)),
                _ => clashes.push(describe_clash(&rivals)),
            }
        }
        if unified.len() == known {
            return Ok(Solution { crates, clashes });
        }
    }
}

fn reach(source: &dyn Source, roots: &[Want], unified: &HashMap<Slot, Version>) -> Result<Vec<Reached>> {
    let mut reached: BTreeMap<(String, Version), Reached> = BTreeMap::new();
    let mut wants: Vec<Want> = roots.to_vec();
    let budget = Budget::of_memory(NEEDS_LIMIT_MIB, "the crates' dependencies and features", LOCKFILES);
    // Breadth first, so that a whole level's index files are fetched at once.
    while !wants.is_empty() {
        let mut opened = Vec::new();
        for want in wants.drain(..) {
            let entry = want.choose(unified)?;
            let key = (fold(&entry.name), entry.version.clone());
            if !reached.contains_key(&key) {
                budget.spend(entry.weight() + entry.needs_weight).map_err(|error| error.context(entry.package()))?;
            }
            let node = reached.entry(key).or_insert_with(|| Reached {
                catalog: want.catalog.clone(),
                entry: entry.clone(),
                wanted_by: Vec::new(),
                needs: entry.needs(),
                features: BTreeSet::new(),
                active: HashMap::new(),
            });
            for dependency in node.activate(&want) {
                source.foresee(&node.catalog, &dependency);
                opened.push((node.catalog.clone(), node.entry.package(), dependency));
            }
        }
        if reached.len() > CRATE_LIMIT {
            return Err(Error::failed(format!(
                "the dependencies go past the limit of {CRATE_LIMIT} crates. {LOCKFILES}"
            )));
        }
        for (catalog, parent, dependency) in opened {
            wants.push(Want {
                catalog: source.catalog(&catalog, &dependency).map_err(|error| error.context(&parent))?,
                requirement: dependency.req,
                features: Some(dependency.features),
                default_features: dependency.default_features,
                parent: Some(parent),
            });
        }
    }
    Ok(reached.into_values().collect())
}

impl Catalog {
    /// Every version once: the kept ones, and then the newest first.
    pub fn ranked(&self) -> Vec<&Entry> {
        let is_new = |entry: &&Entry| !self.kept.iter().any(|kept| kept.version == entry.version);
        let mut listed: Vec<_> = self.listed.iter().flat_map(|entries| entries.iter()).filter(is_new).collect();
        listed.sort_by(|a, b| b.version.cmp(&a.version));
        self.kept.iter().chain(listed).collect()
    }
}

impl Want {
    /// The versions that will do, best first.
    pub fn candidates(&self) -> impl Iterator<Item = &Entry> {
        self.matching().filter(|entry| self.objection(entry).is_none())
    }

    pub fn matching(&self) -> impl Iterator<Item = &Entry> {
        self.catalog.ranked().into_iter().filter(|entry| self.requirement.matches(&entry.version))
    }

    /// The same, for one version alone.
    pub fn at(&self, version: &Version) -> Self {
        Self { requirement: exactly(version), ..self.clone() }
    }

    fn choose(&self, unified: &HashMap<Slot, Version>) -> Result<&Entry> {
        let best = self.candidates().next().ok_or_else(|| Error::failed(self.why_none()))?;
        let shared =
            unified.get(&slot(best)).and_then(|shared| self.candidates().find(|entry| entry.version == *shared));
        Ok(shared.unwrap_or(best))
    }

    fn objection(&self, entry: &Entry) -> Option<String> {
        let is_rule = self.parent.is_none();
        let exact = self.requirement.comparators.iter().any(|one| one.op == Op::Exact && one.patch.is_some());
        let needs = LazyCell::new(|| entry.needs());
        let has = |feature: &&String| {
            feature.is_empty()
                || feature.contains('/')
                || *feature == "default"
                || needs.features.contains_key(*feature)
                || needs.dependencies.iter().any(|dependency| dependency.optional && dependency.name == **feature)
        };
        if let Some(objection) = (self.catalog.check)(entry) {
            Some(objection.to_owned())
        } else if entry.yanked && !(is_rule && exact) {
            Some("is yanked. A rule that names it exactly pins it".to_owned())
        } else if is_rule && !exact && !entry.version.pre.is_empty() {
            Some("is a pre-release. A rule that names it exactly pins it".to_owned())
        } else {
            let lacking = self.features.iter().flatten().find(|feature| !has(feature))?;
            Some(format!("has no feature {:?}. Check its spelling", crate::text::clip(lacking, 80)))
        }
    }

    /// Why no version will do, with the ways out.
    pub fn why_none(&self) -> String {
        let Catalog { name, upstream, .. } = &*self.catalog;
        let (mut seen, all) = (BTreeSet::new(), self.catalog.ranked());
        let passed_over = self.matching().filter_map(|entry| {
            let objection = self.objection(entry).filter(|objection| seen.insert(objection.clone()))?;
            Some(format!("{} {objection}", entry.package()))
        });
        let mut why = passed_over.take(4).collect::<Vec<_>>().join("\n");
        if all.is_empty() {
            why = format!(
                "the upstream `{upstream}` has no cargo:{name}. Check the spelling, or give it a rule that \
                 names its `upstream`"
            );
        } else if why.is_empty() {
            let newest: Vec<_> = all.iter().take(5).map(|entry| entry.version.to_string()).collect();
            why = format!("no version of cargo:{name} matches. Its newest are {}", newest.join(", "));
        }
        match &self.parent {
            Some(parent) => format!(
                "{parent} needs {name} {}, but {why}\nA rule that names its `features` may not need it. {LOCKFILES}",
                self.requirement
            ),
            None => why,
        }
    }
}

impl Reached {
    /// Turns on what `want` asks for. Gives the dependencies that are new or have gained features.
    fn activate(&mut self, want: &Want) -> Vec<Dependency> {
        let reason = (want.parent.clone(), want.requirement.clone());
        if !self.wanted_by.contains(&reason) {
            self.wanted_by.push(reason);
        }
        self.enable(want);
        let mut opened = Vec::new();
        for (position, dependency) in self.needs.dependencies.iter().enumerate() {
            let is_on = !dependency.optional || self.features.contains(&format!("dep:{}", dependency.name));
            if dependency.kind == Kind::Dev || !is_on {
                continue;
            }
            let passed_on = self.features.iter().filter_map(|feature| {
                let (name, feature) = feature.split_once('/')?;
                (name.trim_end_matches('?') == dependency.name).then(|| feature.to_owned())
            });
            let features: BTreeSet<_> = passed_on.chain(dependency.features.iter().cloned()).collect();
            if self.active.insert(position, features.clone()).as_ref() != Some(&features) {
                let mut dependency = dependency.clone();
                dependency.features = features.into_iter().collect();
                opened.push(dependency);
            }
        }
        opened
    }

    fn enable(&mut self, want: &Want) {
        let Needs { features, dependencies } = &self.needs;
        let every =
            || features.keys().cloned().chain(dependencies.iter().map(|one| format!("dep:{}", one.name))).collect();
        let mut open: VecDeque<String> = want.features.clone().map_or_else(every, VecDeque::from);
        open.extend((want.default_features && features.contains_key("default")).then(|| "default".to_owned()));
        while let Some(feature) = open.pop_front() {
            if !self.features.insert(feature.clone()) || feature.starts_with("dep:") {
                continue;
            }
            match (feature.split_once('/'), features.get(&feature)) {
                (Some((name, _)), _) => {
                    open.push_back(format!("dep:{}", name.trim_end_matches('?')));
                    // Without the `?`, it also turns on the feature that has an optional dependency's name.
                    let is_optional = dependencies.iter().any(|one| one.optional && one.name == name);
                    open.extend(is_optional.then(|| name.to_owned()));
                }
                (None, Some(enables)) => open.extend(enables.iter().cloned()),
                (None, None) => open.push_back(format!("dep:{feature}")),
            }
        }
    }
}

fn slot(entry: &Entry) -> Slot {
    let range = match entry.version {
        Version { major: 0, minor: 0, patch, .. } => [0, 0, patch],
        Version { major: 0, minor, .. } => [0, minor, 0],
        Version { major, .. } => [major, 0, 0],
    };
    (fold(&entry.name), range)
}

fn common_version(rivals: &[&Reached]) -> Option<Version> {
    let (catalog, wanted_slot) = (&rivals[0].catalog, slot(&rivals[0].entry));
    let suits_all = |entry: &&Entry| {
        let mut requirements = rivals.iter().flat_map(|rival| &rival.wanted_by);
        slot(entry) == wanted_slot
            && !entry.yanked
            && (catalog.check)(entry).is_none()
            && requirements.all(|(_, requirement)| requirement.matches(&entry.version))
    };
    catalog.ranked().into_iter().find(suits_all).map(|entry| entry.version.clone())
}

fn describe_clash(rivals: &[&Reached]) -> String {
    let side = |rival: &&Reached| {
        let (parent, requirement) = &rival.wanted_by[0];
        format!("{} needs {requirement}", parent.as_ref().map_or_else(|| "a rule".to_owned(), Package::to_string))
    };
    format!(
        "no one version of cargo:{} suits all: {}. Each is pinned, but cargo cannot build them together. {LOCKFILES}",
        rivals[0].entry.name,
        rivals.iter().map(side).collect::<Vec<_>>().join(", and ")
    )
}
