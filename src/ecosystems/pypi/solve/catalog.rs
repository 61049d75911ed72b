//! The releases of one name that an allowlist could pin, and why it passes over the others.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use jiff::Timestamp;
use pubgrub::Ranges;
use uv_pep440::Version;

use super::requirement::Prereleases;
use super::{Choice, Requirement, Target};
use crate::digest::Digest;
use crate::ecosystems::PYPI;
use crate::ecosystems::pypi::index::{File, Project};
use crate::ecosystems::pypi::{Distribution, Release, Specifiers, parse_version};
use crate::model::{Package, Pattern, Via};

/// What an allowlist says about one name.
pub struct Terms {
    pub upstream: String,
    /// The versions of each of its rules, with the keys that a rule for one of those versions must repeat.
    pub rules: Vec<(Specifiers, toml::Table)>,
    pub sdists: SdistUse,
    pub date_check: DateCheck,
    /// The patterns that match the name.
    pub deny: Vec<Pattern>,
    /// The lock's releases of it, from this upstream.
    pub locked: Vec<Release>,
    /// Whether they are kept; otherwise they only save a download.
    pub keep_versions: bool,
    /// Whether a kept release stays with its locked files, although the upstream may have gained some.
    pub keep_files: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SdistUse {
    WhereNoWheelFits,
    Always,
    Never,
}

/// What is wrong with a file of this date, if anything.
pub type DateCheck = Box<dyn Fn(Option<Timestamp>) -> Option<&'static str> + Send + Sync>;

pub struct Catalog {
    pub name: String,
    pub terms: Terms,
    /// `None` if the upstream does not have the name.
    pub project: Option<Arc<Project>>,
    releases: BTreeMap<Version, Positions>,
    has_stable: bool,
}

/// Where one release is.
#[derive(Default)]
struct Positions {
    /// In `project.files`.
    listed: Vec<usize>,
    /// In `terms.locked`.
    locked: Vec<usize>,
}

/// A file that the upstream lists, or the lock holds, or both.
#[derive(Debug, Clone)]
pub struct Offer {
    pub name: String,
    pub listed: Option<File>,
    pub locked: Option<Distribution>,
}

/// Why a release is passed over, nearest miss last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    Platform,
    Python,
    OnlySdist,
    Prerelease,
    Yanked,
    Date(&'static str),
    Denied,
}

impl Catalog {
    pub fn new(name: &str, terms: Terms, project: Option<Arc<Project>>) -> Self {
        let mut releases: BTreeMap<_, Positions> = BTreeMap::new();
        for (position, file) in project.iter().flat_map(|project| &project.files).enumerate() {
            releases.entry(file.version.clone()).or_default().listed.push(position);
        }
        for (position, release) in terms.locked.iter().enumerate() {
            let version = parse_version(&release.version).expect("locks are checked");
            if terms.keep_versions || releases.contains_key(&version) {
                releases.entry(version).or_default().locked.push(position);
            }
        }
        let has_stable = releases.keys().any(Version::is_stable);
        Self { name: name.to_owned(), terms, project, releases, has_stable }
    }

    pub fn package(&self, version: &Version) -> Package {
        Package::new(PYPI, &self.name, Some(&version.to_string()))
    }

    /// Oldest first.
    pub fn versions(&self) -> impl DoubleEndedIterator<Item = &Version> {
        self.releases.keys()
    }

    /// The versions in `range` that the lock keeps: first those that a rule pinned, and the newest first.
    pub fn kept(&self, range: &Ranges<Version>) -> Vec<Version> {
        if !self.terms.keep_versions || self.terms.locked.is_empty() {
            return Vec::new();
        }
        let mut kept = Vec::new();
        for (version, positions) in within(&self.releases, range) {
            kept.extend(positions.locked.iter().map(|position| (*position, version)));
        }
        kept.sort_by_key(|(position, _)| (!self.terms.locked[*position].via.contains(&Via::Rule), Reverse(*position)));
        kept.into_iter().map(|(_, version)| version.clone()).collect()
    }

    pub fn denies(&self, version: &Version) -> bool {
        self.terms.deny.iter().any(|pattern| pattern.matches(&self.package(version)))
    }

    /// Every file of a release, in the order of their names.
    pub fn offers(&self, version: &Version) -> Vec<Offer> {
        let mut offers: BTreeMap<&str, Offer> = BTreeMap::new();
        let Some(Positions { listed, locked }) = self.releases.get(version) else { return Vec::new() };
        for position in listed {
            let file = &self.project.as_ref().expect("positions come from the project").files[*position];
            offers.insert(&file.name, Offer { name: file.name.clone(), listed: Some(file.clone()), locked: None });
        }
        for file in locked.iter().flat_map(|position| &self.terms.locked[*position].files) {
            if self.terms.keep_versions || offers.contains_key(file.name.as_str()) {
                let vanished = || Offer { name: file.name.clone(), listed: None, locked: None };
                offers.entry(&file.name).or_insert_with(vanished).locked = Some(file.clone());
            }
        }
        offers.into_values().collect()
    }

    /// The best release for a requirement on its own: the first of `preferred` that will do, or else the newest.
    pub fn best(self: &Arc<Self>, wanted: &Requirement, preferred: &[Version], target: &Target) -> Option<Choice> {
        self.ranked(&wanted.range, std::slice::from_ref(wanted), preferred, target).next()
    }

    /// As [`Self::best`], where the lock's versions come first.
    pub fn best_or_kept(self: &Arc<Self>, wanted: &Requirement, target: &Target) -> Option<Choice> {
        self.best(wanted, &self.kept(&wanted.range), target)
    }

    /// The releases in `range` that will do, best first. `asked` may let in yanked ones and pre-releases.
    pub(super) fn ranked<'a>(
        self: &'a Arc<Self>,
        range: &'a Ranges<Version>,
        asked: &'a [Requirement],
        preferred: &'a [Version],
        target: &'a Target,
    ) -> impl Iterator<Item = Choice> + 'a {
        let choose =
            move |version: &Version| range.contains(version).then(|| self.choose(version, asked, target).ok())?;
        // A newer release with a wheel is better than a build that was never needed before.
        let familiar = |choice: &Choice| choice.files[0].is_wheel() || choice.files[0].locked.is_some();
        let versions = move || within(&self.releases, range).map(|(version, _)| version);
        let newest = move |pre: bool| versions().rev().filter(move |version| version.any_prerelease() == pre);
        preferred.iter().filter_map(choose).filter(familiar).chain(newest(false).chain(newest(true)).filter_map(choose))
    }

    pub fn choose(
        self: &Arc<Self>,
        version: &Version,
        asked: &[Requirement],
        target: &Target,
    ) -> Result<Choice, Obstacle> {
        if self.denies(version) {
            return Err(Obstacle::Denied);
        }
        let exact = asked.iter().any(|requirement| requirement.exact.contains(version));
        if version.any_prerelease() && !exact && !asked.iter().any(|asked| self.welcomes(asked, version)) {
            return Err(Obstacle::Prerelease);
        }
        let offers = self.offers(version);
        let locked = || offers.iter().filter(|offer| offer.locked.is_some()).cloned().collect();
        let kept = self.terms.keep_files.then(|| self.choose_among(version, locked(), exact, target).ok()).flatten();
        kept.map_or_else(|| self.choose_among(version, offers, exact, target), Ok)
    }

    /// One file, for no target in particular. The error follows the word "it".
    pub fn named_file(self: &Arc<Self>, wanted: &Requirement, name: &str) -> Result<Choice, &'static str> {
        let offers = |version| self.offers(version).into_iter().map(move |offer| (version, offer));
        let mut admitted = self.versions().filter(|version| wanted.admits(version)).flat_map(offers);
        let missing = "is no file of those versions at the upstream. Check its name";
        let (version, offer) = admitted.find(|(_, offer)| offer.name == name).ok_or(missing)?;
        if self.denies(version) {
            return Err("is denied. Take it out of `files`");
        }
        if !offer.is_wheel() && self.terms.sdists == SdistUse::Never {
            return Err("is an sdist, and the list has `sdists = \"never\"`");
        }
        let choice = Choice { catalog: self.clone(), version: version.clone(), files: vec![offer] };
        (self.terms.date_check)(choice.files[0].uploaded()).map_or(Ok(choice), Err)
    }

    fn welcomes(&self, requirement: &Requirement, prerelease: &Version) -> bool {
        requirement.admits(prerelease)
            && match requirement.prereleases {
                // Where a project has only ever had pre-releases, they are its releases.
                Prereleases::Never => !self.has_stable,
                Prereleases::IfNothingElse => {
                    !self.has_stable || !within(&self.releases, &requirement.range).any(|(other, _)| other.is_stable())
                }
                Prereleases::Welcome => true,
            }
    }

    /// Those of `offers` that `target` needs. Only a release that is named exactly may have yanked ones.
    pub fn choose_among(
        self: &Arc<Self>,
        version: &Version,
        offers: Vec<Offer>,
        exact: bool,
        target: &Target,
    ) -> Result<Choice, Obstacle> {
        let (mut wheels, mut sdists, mut nearest) = (Vec::new(), Vec::new(), Obstacle::Platform);
        for offer in offers {
            match self.obstacle(&offer, exact, target) {
                Some(obstacle) => nearest = nearest.max(obstacle),
                None if offer.is_wheel() => wheels.push(offer),
                None => sdists.push(offer),
            }
        }
        wheels.sort_by_cached_key(|wheel| !target.installs(&wheel.name));
        let covered = wheels.first().is_some_and(|wheel| !target.is_common() || target.installs(&wheel.name));
        if !covered || self.terms.sdists == SdistUse::Always {
            wheels.append(&mut sdists);
        }
        if wheels.is_empty() {
            return Err(nearest);
        }
        // An offer is large, and a solution holds a choice for each of its names.
        wheels.shrink_to_fit();
        Ok(Choice { catalog: self.clone(), version: version.clone(), files: wheels })
    }

    fn obstacle(&self, offer: &Offer, exact: bool, target: &Target) -> Option<Obstacle> {
        // A yank that came after the pin does not move it; `door scan` reports those.
        let yanked = match &offer.locked {
            Some(locked) if self.terms.keep_versions => locked.yanked.is_some(),
            _ => offer.listed.as_ref().is_some_and(|file| file.yanked.is_some()),
        };
        if offer.is_wheel() && !target.takes(&offer.name) {
            Some(Obstacle::Platform)
        } else if !target.meets(offer.requires_python()) {
            Some(Obstacle::Python)
        } else if !offer.is_wheel() && self.terms.sdists == SdistUse::Never {
            Some(Obstacle::OnlySdist)
        } else if yanked && !exact {
            Some(Obstacle::Yanked)
        } else {
            (self.terms.date_check)(offer.uploaded()).map(Obstacle::Date)
        }
    }
}

/// The entries in `range`, oldest first. It looks at none outside its ends, so one of many releases costs little.
pub fn within<'a, T>(
    releases: &'a BTreeMap<Version, T>,
    range: &'a Ranges<Version>,
) -> impl DoubleEndedIterator<Item = (&'a Version, &'a T)> {
    let end = |bound: Bound<&'a Version>| match bound {
        Bound::Included(version) | Bound::Excluded(version) => Some(version),
        Bound::Unbounded => None,
    };
    let ends = range.bounding_range().map(|(low, high)| (end(low), end(high)));
    let ends = ends.filter(|(low, high)| low.zip(*high).is_none_or(|(low, high)| low <= high));
    let bound = |end: Option<&'a Version>| end.map_or(Bound::Unbounded, Bound::Included);
    let entries = ends.map(|(low, high)| releases.range::<Version, _>((bound(low), bound(high))));
    entries.into_iter().flatten().filter(move |(version, _)| range.contains(version))
}

impl Offer {
    pub fn is_wheel(&self) -> bool {
        self.name.ends_with(".whl")
    }

    pub fn sha256(&self) -> Option<Digest> {
        self.locked.as_ref().map(|file| file.sha256).or_else(|| self.listed.as_ref()?.sha256)
    }

    pub fn size(&self) -> Option<u64> {
        self.locked.as_ref().map(|file| file.size).or_else(|| self.listed.as_ref()?.size)
    }

    /// The lock's word comes first: mirrors give the time at which they copied a file.
    pub fn uploaded(&self) -> Option<Timestamp> {
        self.locked.as_ref().and_then(|file| file.uploaded).or_else(|| self.listed.as_ref()?.uploaded)
    }

    pub fn requires_python(&self) -> Option<&str> {
        let locked = self.locked.as_ref().and_then(|file| file.requires_python.as_deref());
        locked.or_else(|| self.listed.as_ref()?.requires_python.as_deref())
    }
}
