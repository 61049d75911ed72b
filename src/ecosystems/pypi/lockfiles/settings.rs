//! What an input tells its installer beside the requirements: which files, releases and dependencies count.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use uv_pep508::MarkerTree;

use crate::digest::Digest;
use crate::ecosystems::pypi::solve::{Requirement, Version};
use crate::ecosystems::pypi::{Distribution, fold};

const ALL: &str = ":all:";
const NONE: &str = ":none:";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Settings {
    /// On for `--only-binary`, and off for `--no-binary`.
    pub wheels: Switch,
    /// On for `--all-releases`, and off for `--only-final`.
    pub prereleases: Switch,
    pub oldest: Option<Oldest>,
    pub cutoff: Option<Cutoff>,
    /// The names that have a cutoff of their own, or none.
    pub own_cutoffs: BTreeMap<String, Option<Cutoff>>,
    /// The only files that a release may have.
    pub hashes: BTreeMap<String, BTreeMap<Version, BTreeSet<Digest>>>,
    pub constraints: Vec<Requirement>,
    /// These replace every requirement of their name.
    pub overrides: Vec<Requirement>,
    /// Where each of these names is never asked of an index, since it is local or excluded.
    pub provided: BTreeMap<String, MarkerTree>,
    /// The version of each local project among them, unless only a build would tell it.
    pub local_versions: BTreeMap<String, Option<Version>>,
    /// What a release is taken to need, whatever it says itself.
    pub metadata: Vec<GivenMetadata>,
    pub build_constraints: Vec<Requirement>,
    /// What the build of each name needs, beside what it says itself.
    pub build_requires: BTreeMap<String, Vec<Requirement>>,
}

/// A pair of pip's options that cancel each other, each for some names or for `:all:`.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Switch(BTreeMap<String, bool>);

/// Whose oldest release is tried first.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Oldest {
    Direct,
    All,
}

/// No file that was uploaded later counts.
#[derive(Debug, Clone, PartialEq)]
pub struct Cutoff {
    pub time: Timestamp,
    /// The same on every day, which `time` is not for an age such as "7 days".
    pub written: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct GivenMetadata {
    pub name: String,
    /// `None` for every version.
    pub version: Option<Version>,
    pub requires: Vec<Requirement>,
}

impl Settings {
    /// Those of them that hold in the environment of a build.
    pub fn for_builds(&self) -> Self {
        Self {
            wheels: self.wheels.clone(),
            cutoff: self.cutoff.clone(),
            own_cutoffs: self.own_cutoffs.clone(),
            constraints: self.build_constraints.clone(),
            build_constraints: self.build_constraints.clone(),
            build_requires: self.build_requires.clone(),
            ..Self::default()
        }
    }

    pub fn takes_format(&self, name: &str, is_wheel: bool) -> bool {
        self.wheels.of(name).is_none_or(|wheels| wheels == is_wheel)
    }

    /// Whether [`Self::takes`] may refuse a file of this name.
    pub fn limits_files_of(&self, name: &str) -> bool {
        self.wheels.of(name).is_some()
            || self.prereleases.of(name) == Some(false)
            || self.own_cutoffs.get(name).unwrap_or(&self.cutoff).is_some()
            || self.hashes.contains_key(name)
    }

    pub fn given_requires(&self, name: &str, version: &Version) -> Option<&[Requirement]> {
        let named = || self.metadata.iter().filter(|given| given.name == name);
        let exact = named().find(|given| given.version.as_ref() == Some(version));
        Some(&exact.or_else(|| named().find(|given| given.version.is_none()))?.requires)
    }

    /// Whether the installer would consider a file. One whose digest is not known yet may be the right one.
    pub fn takes(&self, name: &str, version: &Version, file: FileFacts) -> bool {
        let cutoff = self.own_cutoffs.get(name).unwrap_or(&self.cutoff);
        let hashes = self.hashes.get(name).and_then(|releases| releases.get(version));
        self.takes_format(name, file.name.ends_with(".whl"))
            && !(version.any_prerelease() && self.prereleases.of(name) == Some(false))
            && cutoff.as_ref().is_none_or(|cutoff| file.uploaded.is_some_and(|uploaded| uploaded <= cutoff.time))
            && hashes.zip(file.sha256).is_none_or(|(hashes, sha256)| hashes.contains(&sha256))
    }

    /// What the installer asks an index for, in place of these requirements.
    pub fn rewrite(&self, requirements: &[Requirement]) -> Vec<Requirement> {
        let mut rewritten = Vec::new();
        for written in requirements {
            let elsewhere = self.provided.get(&written.name).map_or(MarkerTree::TRUE, |provided| provided.negate());
            for requirement in self.overridden(written).iter().map(|asked| asked.only_if(elsewhere)) {
                match self.prereleases.of(&written.name) {
                    _ if requirement.marker().is_false() => {}
                    Some(true) => rewritten.push(requirement.with_prereleases()),
                    _ => rewritten.push(requirement),
                }
            }
        }
        rewritten
    }

    /// What these requirements ask of local projects, each with that project's version.
    pub fn asked_of_locals(&self, requirements: &[Requirement]) -> Vec<(Requirement, Option<Version>)> {
        let mut asked = Vec::new();
        for written in requirements {
            let local = self.local_versions.get(&written.name).zip(self.provided.get(&written.name));
            let Some((version, marker)) = local else { continue };
            asked.extend(self.overridden(written).iter().map(|one| (one.only_if(*marker), version.clone())));
        }
        asked
    }

    fn overridden(&self, written: &Requirement) -> Vec<Requirement> {
        let overrides = self.overrides.iter().filter(|other| other.name == written.name);
        // An override has its own marker, but stays in the extra that the requirement was in.
        let asked: Vec<_> = overrides.map(|other| other.only_if(written.marker().only_extras())).collect();
        if asked.is_empty() { vec![written.clone()] } else { asked }
    }

    /// The settings that limit a choice, in words that a message can repeat.
    pub fn limits(&self) -> Vec<String> {
        let cutoffs = self.own_cutoffs.iter().map(|(name, cutoff)| {
            format!("exclude-newer-package {name}={}", cutoff.as_ref().map_or("false", |cutoff| &cutoff.written))
        });
        (self.wheels.options("--only-binary", "--no-binary"))
            .chain(self.prereleases.options("--all-releases", "--only-final"))
            .chain(self.cutoff.iter().map(|cutoff| format!("exclude-newer {}", cutoff.written)))
            .chain(cutoffs)
            .chain(self.constraints.iter().map(|limit| format!("constraint {limit}")))
            .chain(self.overrides.iter().map(|other| format!("override {other}")))
            .collect()
    }

    /// Every setting as text that does not depend on the machine or the day.
    pub fn lines(&self) -> Vec<String> {
        let texts = |all: &[Requirement]| all.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let mut lines = self.limits();
        lines.extend(self.oldest.map(|oldest| format!("oldest {oldest:?}")));
        for (name, releases) in &self.hashes {
            lines.extend(releases.values().flatten().map(|sha256| format!("hash {name} {sha256}")));
        }
        for (name, marker) in &self.provided {
            lines.push(format!("provided {name} {}", marker.try_to_string().unwrap_or_default()));
        }
        for (name, version) in &self.local_versions {
            lines.extend(version.iter().map(|version| format!("local {name} {version}")));
        }
        for GivenMetadata { name, version, requires } in &self.metadata {
            let version = version.as_ref().map(ToString::to_string).unwrap_or_default();
            lines.push(format!("metadata {name} {version} {}", texts(requires)));
        }
        lines.extend(self.build_constraints.iter().map(|limit| format!("build constraint {limit}")));
        lines.extend(self.build_requires.iter().map(|(name, more)| format!("build {name} {}", texts(more))));
        lines
    }

    /// Each marker that [`Self::lines`] writes out, with the name that it is for.
    pub fn markers(&self) -> impl Iterator<Item = (&str, MarkerTree)> {
        let given = self.metadata.iter().flat_map(|given| &given.requires);
        let all = self.constraints.iter().chain(&self.overrides).chain(given).chain(&self.build_constraints);
        let all = all.chain(self.build_requires.values().flatten()).map(|it| (it.name.as_str(), it.marker()));
        all.chain(self.provided.iter().map(|(name, marker)| (name.as_str(), *marker)))
    }

    pub(super) fn provide(&mut self, name: &str, marker: MarkerTree) {
        let known = self.provided.entry(name.to_owned()).or_insert(MarkerTree::FALSE);
        *known = known.or(marker);
    }
}

/// What settings ask about a file.
#[derive(Clone, Copy)]
pub struct FileFacts<'a> {
    pub name: &'a str,
    pub sha256: Option<Digest>,
    pub uploaded: Option<Timestamp>,
}

impl<'a> From<&'a Distribution> for FileFacts<'a> {
    fn from(file: &'a Distribution) -> Self {
        Self { name: &file.name, sha256: Some(file.sha256), uploaded: file.uploaded }
    }
}

impl Switch {
    /// `names` has commas between them. `:all:` undoes all before it, and `:none:` all before it on this side.
    pub(super) fn set(&mut self, names: &str, on: bool) {
        let names: Vec<_> = names.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
        for (position, name) in names.iter().enumerate() {
            match *name {
                ALL if !names[position..].contains(&NONE) => {
                    self.0 = BTreeMap::from([(ALL.to_owned(), on)]);
                    return;
                }
                ALL => self.0.clear(),
                NONE => self.0.retain(|_, side| *side != on),
                name => drop(self.0.insert(fold(name), on)),
            }
        }
    }

    pub(super) fn set_all(&mut self, on: bool) {
        self.0.insert(ALL.to_owned(), on);
    }

    pub fn of(&self, name: &str) -> Option<bool> {
        self.0.get(name).or_else(|| self.0.get(ALL)).copied()
    }

    fn options(&self, on: &'static str, off: &'static str) -> impl Iterator<Item = String> {
        self.0.iter().map(move |(name, is_on)| format!("{} {name}", if *is_on { on } else { off }))
    }
}
