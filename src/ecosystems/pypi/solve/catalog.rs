//! The releases of one name that an allowlist could pin, and why it passes over the others.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use uv_pep440::Version;

use super::requirement::Prereleases;
use super::{Choice, Requirement, Target};
use crate::digest::Digest;
use crate::ecosystems::PYPI;
use crate::ecosystems::pypi::index::{File, Project};
use crate::ecosystems::pypi::{Distribution, Release, Specifiers, parse_version};
use crate::model::{Package, Pattern};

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
    /// Positions in `project.files`.
    releases: BTreeMap<Version, Vec<usize>>,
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
        let mut releases: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (position, file) in project.iter().flat_map(|project| &project.files).enumerate() {
            releases.entry(file.version.clone()).or_default().push(position);
        }
        for release in terms.locked.iter().filter(|_| terms.keep_versions) {
            releases.entry(parse_version(&release.version).expect("locks are checked")).or_default();
        }
        Self { name: name.to_owned(), terms, project, releases }
    }

    pub fn package(&self, version: &Version) -> Package {
        Package::new(PYPI, &self.name, Some(&version.to_string()))
    }

    /// Oldest first.
    pub fn versions(&self) -> impl DoubleEndedIterator<Item = &Version> {
        self.releases.keys()
    }

    /// The versions that the lock keeps, newest first, each with its pin.
    pub fn kept(&self) -> impl Iterator<Item = (Version, &Release)> {
        let kept = self.terms.locked.iter().rev().filter(|_| self.terms.keep_versions);
        kept.filter_map(|release| {
            Some((self.releases.get_key_value(&parse_version(&release.version).ok()?)?.0.clone(), release))
        })
    }

    pub fn denies(&self, version: &Version) -> bool {
        self.terms.deny.iter().any(|pattern| pattern.matches(&self.package(version)))
    }

    /// Every file of a release, in the order of their names.
    pub fn offers(&self, version: &Version) -> Vec<Offer> {
        let mut offers: BTreeMap<&str, Offer> = BTreeMap::new();
        for position in self.releases.get(version).into_iter().flatten() {
            let file = &self.project.as_ref().expect("positions come from the project").files[*position];
            offers.insert(&file.name, Offer { name: file.name.clone(), listed: Some(file.clone()), locked: None });
        }
        let same = |release: &&Release| parse_version(&release.version).is_ok_and(|locked| locked == *version);
        for file in self.terms.locked.iter().filter(same).flat_map(|release| &release.files) {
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

    /// The releases in `range` that will do, best first. `asked` may let in yanked ones and pre-releases.
    pub(super) fn ranked<'a>(
        self: &'a Arc<Self>,
        range: &'a pubgrub::Ranges<Version>,
        asked: &'a [Requirement],
        preferred: &'a [Version],
        target: &'a Target,
    ) -> impl Iterator<Item = Choice> + 'a {
        let choose =
            move |version: &Version| range.contains(version).then(|| self.choose(version, asked, target).ok())?;
        // A newer release with a wheel is better than a build that was never needed before.
        let familiar = |choice: &Choice| choice.files[0].is_wheel() || choice.files[0].locked.is_some();
        let newest = move |pre: bool| self.versions().rev().filter(move |version| version.any_prerelease() == pre);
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
                Prereleases::Never => !self.versions().any(Version::is_stable),
                Prereleases::IfNothingElse => {
                    !self.versions().any(|other| other.is_stable() && requirement.admits(other))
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
