//! Plans the entries of lockfiles that have hashes. Those hashes are the pins, and nothing is solved.

use std::collections::HashSet;
use std::sync::Arc;

use url::Url;

use super::plan::Planner;
use crate::curate::lock::job::Job;
use crate::curate::lock::request::{Claims, upstream_at};
use crate::curate::lock::session::wait;
use crate::digest::Digest;
use crate::ecosystem::pypi::index::File;
use crate::ecosystem::pypi::lockfiles::Pin;
use crate::ecosystem::pypi::solve::{Catalog, Choice, Obstacle, Offer, Requirement, Source, Target, Truth, Version};
use crate::ecosystem::{DEFAULT_UPSTREAM, Ecosystem, Package, Via};
use crate::error::{Error, Result};

/// An entry of a lockfile that names another configured upstream than the default.
struct Sourced<'a> {
    wanted: Requirement,
    hashes: &'a [Digest],
    indexes: &'a [Url],
    keeps_default_index: bool,
    place: &'a str,
}

/// The upstream of each name that a rule or a lockfile speaks for. A rule comes first.
pub async fn claims(job: &Job) -> Result<Claims> {
    let mut claims = job.request.claims()?;
    let entries = job.request.lockfiles.iter().flat_map(|(_, lockfile)| {
        let pins = lockfile.pins.iter().map(|pin| Sourced {
            wanted: pin.into(),
            hashes: &pin.hashes,
            indexes: &pin.indexes,
            keeps_default_index: lockfile.keeps_default_index,
            place: &pin.place,
        });
        let unpinned = lockfile.requirements.iter();
        pins.chain(unpinned.map(|entry| Sourced {
            wanted: entry.into(),
            hashes: &[],
            indexes: &entry.indexes,
            keeps_default_index: lockfile.keeps_default_index,
            place: &entry.place,
        }))
    });
    let is_open = |entry: &Sourced| {
        let name = Package::new(Ecosystem::Pypi, &entry.wanted.name, None);
        entry.upstreams(job).next().is_some()
            && claims.of(Ecosystem::Pypi, &name.name).is_none()
            && !job.request.denies(&name)
    };
    let entries: Vec<_> = entries.filter(is_open).collect();
    let found = job.session.each(entries.iter().collect(), |entry| entry.upstream(job)).await?;
    for (entry, upstream) in entries.iter().zip(found) {
        claims.claim(Ecosystem::Pypi, &entry.wanted.name, upstream, entry.place)?;
    }
    warn_of_unknown_indexes(job, &claims);
    Ok(claims)
}

/// With no hash to hold it to, a name from an index that door.toml lacks may be a stranger's at the default upstream.
fn warn_of_unknown_indexes(job: &Job, claims: &Claims) {
    let is_unknown = |index: &&Url| upstream_at(&job.session.config, Ecosystem::Pypi, index).is_none();
    for (entry, lockfile) in &job.request.lockfiles {
        let from_default = lockfile.requirements.iter().filter(|wanted| {
            claims.of(Ecosystem::Pypi, wanted.requirement.name.as_str()).is_none_or(|key| key == DEFAULT_UPSTREAM)
        });
        for index in from_default.flat_map(|wanted| &wanted.indexes).filter(is_unknown) {
            job.warn(format!(
                "{entry} names an index at {} that door.toml lacks, so its entries without hashes come from \
                 `{DEFAULT_UPSTREAM}`, where a name may be a stranger's. Unless that is the same registry, add the \
                 index under [upstream.pypi] and run `door lock --upgrade`",
                index.origin().ascii_serialization()
            ));
        }
    }
}

impl Sourced<'_> {
    fn upstreams<'a>(&self, job: &'a Job) -> impl Iterator<Item = &'a str> {
        let configured =
            self.indexes.iter().filter_map(|index| upstream_at(&job.session.config, Ecosystem::Pypi, index));
        configured.filter(|upstream| *upstream != DEFAULT_UPSTREAM)
    }

    /// A requirements file names its indexes for all its entries, so each is asked whether it has this one.
    /// Without hashes, the default upstream never stands in for an only index: a stranger may own the name there.
    async fn upstream<'a>(&self, job: &'a Job) -> Result<&'a str> {
        for upstream in self.upstreams(job).collect::<Vec<_>>() {
            let project = job.session.upstreams.pypi_project(upstream, &self.wanted.name).await?;
            let is_hashed = |file: &File| {
                self.wanted.admits(&file.version) && file.sha256.is_none_or(|sha256| self.hashes.contains(&sha256))
            };
            let has_it = match self.hashes {
                [] => project.is_some() || self.indexes.len() == 1 && !self.keeps_default_index,
                _ => project.is_some_and(|project| project.files.iter().any(is_hashed)),
            };
            if has_it {
                return Ok(upstream);
            }
        }
        Ok(DEFAULT_UPSTREAM)
    }
}

impl<'a> Planner<'a> {
    pub fn add_hashed(&mut self, entry: &str, pins: &[Pin]) -> Result<()> {
        let needed = pins.iter().filter_map(|pin| {
            let wanted = Requirement::from(pin);
            let targets: Vec<_> = self.targets.iter().filter(|target| wanted.holds(target) != Truth::No).collect();
            (!targets.is_empty()).then_some((pin, targets))
        });
        let needed: Vec<_> = needed.collect();
        needed.iter().for_each(|(pin, _)| self.shelf.load_ahead(&pin.name));
        for (pin, targets) in needed {
            let package = Package::new(Ecosystem::Pypi, &pin.name, Some(&pin.version));
            if self.request.denies(&package) {
                self.shelf.job.warn_denied(&pin.place, &package);
            } else {
                self.add_pin(entry, pin, &targets)
                    .map_err(|error| error.context(format_args!("{}: {package}", pin.place)))?;
            }
        }
        Ok(())
    }

    fn add_pin(&mut self, entry: &str, pin: &Pin, targets: &[&'a Target]) -> Result<()> {
        let catalog = self.shelf.catalog(&pin.name)?;
        let releases = self.hashed_files(&catalog, pin, targets)?;
        let (mut is_pinned, mut nearest) = (false, (Obstacle::Platform, targets[0]));
        for (version, offers) in releases {
            for target in targets {
                match catalog.choose_among(&version, offers.clone(), true, target) {
                    Ok(choice) => {
                        is_pinned = true;
                        self.check_patches(&pin.place, &pin.into(), &choice, target);
                        self.pick(&choice, Via::Lockfile(entry.to_owned()), target);
                    }
                    Err(Obstacle::Date(objection)) => return Err(Error::failed(format!("it {objection}"))),
                    Err(obstacle) if obstacle > nearest.0 => nearest = (obstacle, target),
                    Err(_) => {}
                }
            }
        }
        if !is_pinned {
            let (place, name, version) = (&pin.place, &pin.name, &pin.version);
            self.warnings
                .insert(format!("{place}: pypi:{name}=={version} is not pinned: it {}", nearest.0.advice(nearest.1)));
        }
        Ok(())
    }

    /// The files that have the entry's hashes. `==2.5.1` also admits those of `2.5.1+cpu`.
    fn hashed_files(
        &self,
        catalog: &Arc<Catalog>,
        pin: &Pin,
        targets: &[&Target],
    ) -> Result<Vec<(Version, Vec<Offer>)>> {
        let (wanted, mut releases) = (Requirement::from(pin), Vec::new());
        let (mut found, mut all_known) = (HashSet::new(), !self.shelf.job.from_pins);
        for version in catalog.versions().filter(|version| wanted.admits(version)) {
            let mut offers = Vec::new();
            for mut offer in catalog.offers(version) {
                // Where the page gives no hash, only a download tells, and only the files that fit are worth one.
                let fits = |target: &&Target| catalog.choose_among(version, vec![offer.clone()], true, target).is_ok();
                if offer.sha256().is_none() && !self.shelf.job.dry_run && targets.iter().any(fits) {
                    let choice = Choice { catalog: catalog.clone(), version: version.clone(), files: Vec::new() };
                    let blob = wait(self.shelf.download(&choice, &offer))?;
                    offer.listed.iter_mut().for_each(|file| file.sha256 = Some(blob.sha256));
                }
                all_known &= offer.sha256().is_some();
                found.extend(offer.sha256());
                if offer.sha256().is_none_or(|sha256| pin.hashes.contains(&sha256)) {
                    offers.push(offer);
                }
            }
            releases.extend((!offers.is_empty()).then(|| (version.clone(), offers)));
        }
        found.extend(catalog.project.iter().flat_map(|project| &project.skipped_sha256));
        match pin.hashes.iter().find(|sha256| !found.contains(sha256)) {
            Some(sha256) if all_known => Err(Error::failed(format!(
                "the upstream `{}` has no file of it with sha256 {sha256}. If it is from another index, add \
                 that to door.toml; otherwise the lockfile or the upstream has been tampered with",
                catalog.terms.upstream
            ))),
            _ => Ok(releases),
        }
    }
}
