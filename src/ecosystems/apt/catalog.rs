//! The versions on offer to one kind of sandbox: those that its suites list, and those that were pinned from them.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use super::APT;
use super::deb::{self, Listing};
use super::relation::{self, Facts, Relation, parse_groups};
use super::spelling::parse_version;
use super::upstream::Suite;
use crate::error::{Error, Result};
use crate::model::{Artifact, Package, Row};
use crate::resolve::{Budget, Dates, Job, changed_hash};
use crate::text::printable;

/// Of the versions that are looked at for one kind of sandbox.
const OFFERS_LIMIT_MIB: usize = 256;

/// One version of a package.
pub struct Offer {
    pub package: Package,
    pub facts: Facts,
    pub recommends: Vec<Vec<Relation>>,
    /// One for each upstream that has it.
    pub artifacts: Vec<Artifact>,
    /// Whether a lock has it, and is not being upgraded.
    pub is_kept: bool,
    /// Whether a suite still has it.
    pub is_listed: bool,
    /// Whether apt would take it unasked, as it would not from backports.
    pub is_automatic: bool,
}

/// A version's files, whether it is listed, and whether it is pinned.
type Known = (Vec<Artifact>, bool, bool);

pub struct Catalog<'a> {
    pub job: &'a Job,
    suites: &'a [Arc<Suite>],
    arch: &'a str,
    /// By name: what the list and those that it extends have pinned from these suites.
    pinned: BTreeMap<&'a str, Vec<Row<'a>>>,
    offers: RefCell<HashMap<String, Rc<[Rc<Offer>]>>>,
    budget: Budget,
}

impl<'a> Catalog<'a> {
    pub fn new(job: &'a Job, suites: &'a [Arc<Suite>], arch: &'a str, dates: Dates) -> Self {
        let is_here = |row: &Row<'_>| {
            let is_in = |listing: Listing<'_>, suite: &Suite| {
                suite.source.upstream == deb::location(&row.artifact.name).0
                    && suite.folder == listing.folder
                    && suite.indexes.iter().any(|(part, _)| part == listing.part)
                    && listing.is_for(row.artifact, arch)
            };
            Listing::all(row.artifact).any(|listing| suites.iter().any(|suite| is_in(listing, suite)))
        };
        let mut pinned = BTreeMap::<_, Vec<_>>::new();
        let rows = job.request.family.iter().flat_map(|list| list.lock.of(APT)).flat_map(|pin| pin.rows());
        for row in rows.filter(|row| is_here(row) && dates.objection(row.artifact.uploaded).is_none()) {
            pinned.entry(row.package().name.as_str()).or_default().push(row);
        }
        let budget =
            Budget::of_memory(OFFERS_LIMIT_MIB, "the debs that the list leads to", "Split it, and use `extends`");
        Self { job, suites, arch, pinned, offers: RefCell::default(), budget }
    }

    pub fn pinned_names(&self) -> impl Iterator<Item = &'a str> {
        self.pinned.keys().copied()
    }

    /// The one that a mirror's apt would take comes first. None is denied.
    pub fn offers(&self, name: &str) -> Result<Rc<[Rc<Offer>]>> {
        if let Some(known) = self.offers.borrow().get(name) {
            return Ok(known.clone());
        }
        let mut offers = Vec::new();
        for (version, (artifacts, is_listed, is_pinned)) in self.versions(name)? {
            let package = Package::new(APT, name, Some(&version));
            if !self.job.request.denies(&package) {
                let offer = self.offer(&package, artifacts, is_listed, is_pinned && !self.job.upgrade);
                offers.push(Rc::new(offer.map_err(|why| unusable(&package.to_string(), &why))?));
            }
        }
        offers.sort_by_cached_key(|it| {
            Reverse((it.is_listed && it.is_automatic, it.is_listed, it.facts.version.clone()))
        });
        Ok(self.offers.borrow_mut().entry(name.to_owned()).or_insert(offers.into()).clone())
    }

    /// A later version of an installed package that only a denial keeps out.
    pub fn denied_upgrade(&self, own: &Facts) -> Result<Option<Package>> {
        self.denied(&own.name, |version, _| parse_version(version).is_ok_and(|version| version > own.version))
    }

    /// A version that `fits`, and that only a denial keeps out.
    pub fn denied(&self, name: &str, fits: impl Fn(&str, &[Artifact]) -> bool) -> Result<Option<Package>> {
        let fitting = self.versions(name)?.into_iter().filter(|(version, (files, ..))| fits(version, files));
        Ok(fitting.map(|(version, _)| Package::new(APT, name, Some(&version))).find(|it| self.job.request.denies(it)))
    }

    /// The packages of which some version provides `name`.
    pub fn providers(&self, name: &str) -> BTreeSet<&'a str> {
        let listed = self.suites.iter().flat_map(|suite| &suite.indexes).flat_map(|(_, index)| index.providers(name));
        let may_provide = |row: &Row<'_>| deb::field(row.artifact, "Provides").contains(name);
        listed
            .chain(self.pinned.iter().filter(|(_, rows)| rows.iter().any(may_provide)).map(|(name, _)| *name))
            .collect()
    }

    fn versions(&self, name: &str) -> Result<BTreeMap<String, Known>> {
        let mut versions = BTreeMap::<_, Known>::new();
        for (suite, (part, index)) in
            self.suites.iter().flat_map(|suite| suite.indexes.iter().map(move |it| (suite, it)))
        {
            let debs = index.debs(name, self.arch, &suite.source.upstream, suite.listing(part));
            for (version, artifact) in debs.map_err(|why| unusable(&format!("apt:{name}"), &why))? {
                let (artifacts, is_listed, _) = versions.entry(version.clone()).or_default();
                let package = Package::new(APT, name, Some(&version));
                let weight = 1024 + artifact.meta.iter().map(|(_, field)| relation::weight(field)).sum::<usize>();
                self.budget.spend(weight).map_err(|error| error.context(&package))?;
                add(artifacts, &package, Artifact { uploaded: suite.release.date, ..artifact })?;
                *is_listed = true;
            }
        }
        for row in self.pinned.get(name).into_iter().flatten() {
            let (artifacts, is_listed, is_pinned) = versions.entry(row.package().version_text().into()).or_default();
            *is_pinned = true;
            match artifacts.iter_mut().find(|listed| listed.name == row.artifact.name) {
                Some(listed) if listed.blob != row.artifact.blob => {
                    return Err(changed_hash(row.package(), &listed.name, row.sha256(), listed.blob.sha256));
                }
                Some(listed) => keep_history(listed, row.artifact),
                None if *is_listed => {}
                None => artifacts.push(Artifact { findings: Vec::new(), ..row.artifact.clone() }),
            }
        }
        Ok(versions)
    }

    fn offer(
        &self,
        package: &Package,
        artifacts: Vec<Artifact>,
        is_listed: bool,
        is_kept: bool,
    ) -> Result<Offer, String> {
        let field = |key: &str| deb::field(&artifacts[0], key);
        let is_automatic = artifacts.iter().flat_map(Listing::all).any(Listing::is_automatic);
        Ok(Offer {
            package: package.clone(),
            facts: Facts::read(&package.name, package.version_text(), self.arch, field)?,
            recommends: parse_groups(field("Recommends"), self.arch)?,
            is_automatic,
            is_listed,
            is_kept,
            artifacts,
        })
    }
}

impl Offer {
    /// Of several packages that provide a name, apt takes the most basic.
    pub fn rank(&self) -> usize {
        let priority = deb::field(&self.artifacts[0], "Priority");
        ["required", "important", "standard", "optional"].iter().position(|it| *it == priority).unwrap_or(4)
    }
}

/// One file may be in several suites, and is as old as the oldest.
pub fn add(artifacts: &mut Vec<Artifact>, package: &Package, artifact: Artifact) -> Result<()> {
    match artifacts.iter_mut().find(|known| known.name == artifact.name) {
        Some(known) if known.blob != artifact.blob => {
            let why = format!("its suites give {} two digests", known.name);
            return Err(unusable(&package.to_string(), &why));
        }
        Some(known) => {
            deb::add_listings(known, &artifact);
            known.uploaded = known.uploaded.into_iter().chain(artifact.uploaded).min();
        }
        None => artifacts.push(artifact),
    }
    Ok(())
}

/// A pin keeps its date and what it knew of its suites, so that a new `Release` alone changes no lock.
fn keep_history(listed: &mut Artifact, pinned: &Artifact) {
    let own = listed.meta.iter().map(|(key, value)| (key.to_owned(), value.to_owned()));
    let known = Listing::all(pinned).map(Listing::entry).filter(|(key, _)| listed.meta.get(key).is_some());
    listed.meta = own.chain(known).collect();
    listed.uploaded = listed.uploaded.into_iter().chain(pinned.uploaded).min();
}

pub fn unusable(package: &str, why: &str) -> Error {
    let (package, why) = (printable(package), printable(why));
    Error::failed(format!("the upstream's entry for {package} cannot be used: {why}. Tell its owner"))
}
