//! Plans the entries of lockfiles that have hashes. Those hashes are the pins, and nothing is solved.

use std::collections::HashSet;
use std::sync::Arc;

use super::claims::two_indexes;
use super::plan::Planner;
use crate::digest::Digest;
use crate::ecosystems::PYPI;
use crate::ecosystems::pypi::lockfiles::Pin;
use crate::ecosystems::pypi::solve::{Catalog, Choice, Obstacle, Offer, Requirement, Source, Target, Truth, Version};
use crate::error::{Error, Result};
use crate::model::{Package, Via};
use crate::resolve::{upstream_at, wait};
use crate::text::{clip, printable};

/// An entry's files at the upstream.
struct Found {
    catalog: Arc<Catalog>,
    /// Those that the entry lists. `==2.5.1` also admits those of `2.5.1+cpu`.
    listed: Vec<(Version, Vec<Offer>)>,
    /// The others of the same releases.
    unlisted: Vec<Offer>,
    /// The entry's hashes that no file has for certain.
    missing: Vec<Digest>,
}

/// What it means that the upstream lacks some of an entry's files.
enum Lack {
    /// Every target has another file.
    Doubt(String),
    Fault(String),
}

impl<'a> Planner<'a> {
    pub fn add_hashed(&mut self, entry: &str, pins: &[Pin], targets: &[&'a Target]) -> Result<()> {
        let needed = pins.iter().filter_map(|pin| {
            let wanted = Requirement::from(pin);
            let targets: Vec<_> = targets.iter().copied().filter(|target| wanted.holds(target) != Truth::No).collect();
            (!targets.is_empty()).then_some((pin, targets))
        });
        let needed: Vec<_> = needed.collect();
        needed.iter().for_each(|(pin, _)| self.cache.load_ahead(&pin.name));
        for (pin, targets) in &needed {
            let package = Package::new(PYPI, &pin.name, Some(&pin.version));
            if self.request.denies(&package) {
                self.cache.job.warn_denied(&pin.place, &package);
                continue;
            }
            let subject = format!("{}: {package}", pin.place);
            let found = self.find(pin, targets).map_err(|error| error.context(&subject))?;
            match found.lack(pin, targets) {
                Some(Lack::Fault(fault)) => {
                    let way_out = two_indexes(&self.cache.job, &pin.name, needed.iter().map(|(pin, _)| *pin));
                    if way_out.is_none() || !self.is_ruled_elsewhere(pin)? {
                        return Err(way_out.unwrap_or_else(|| Error::failed(format!("{subject}: {fault}"))));
                    }
                    let upstream = &found.catalog.terms.upstream;
                    self.warnings
                        .insert(format!("{subject} is left out, since a rule takes the name from `{upstream}`"));
                    continue;
                }
                Some(Lack::Doubt(doubt)) => drop(self.warnings.insert(format!("{subject}: {doubt}"))),
                None => {}
            }
            self.add_pin(entry, pin, &found, targets).map_err(|error| error.context(&subject))?;
        }
        Ok(())
    }

    /// Whether a rule takes the name from another upstream than the entry's own index.
    fn is_ruled_elsewhere(&self, pin: &Pin) -> Result<bool> {
        let own = pin.indexes.first().and_then(|index| upstream_at(&self.cache.job.session.config, PYPI, index));
        Ok(self.request.claims()?.of(PYPI, &pin.name).is_some_and(|ruled| Some(ruled) != own))
    }

    fn add_pin(&mut self, entry: &str, pin: &Pin, found: &Found, targets: &[&'a Target]) -> Result<()> {
        let (place, name, version) = (&pin.place, &pin.name, &pin.version);
        let (mut lacking, mut nearest) = (Vec::<&Target>::new(), (Obstacle::Platform, targets[0]));
        for target in targets {
            let mut is_pinned = false;
            for (version, offers) in &found.listed {
                let offers = offers.iter().filter(|offer| self.settings.takes_format(name, offer.is_wheel()));
                match found.catalog.choose_among(version, offers.cloned().collect(), true, target) {
                    Ok(choice) => {
                        is_pinned = true;
                        self.warnings.extend(choice.files.iter().filter(|file| pin.lacks_hash(&file.name)).map(
                            |file| {
                                format!(
                                    "{place}: the lock has no SHA-256 for {}, so it is pinned as downloaded",
                                    file.name
                                )
                            },
                        ));
                        self.check_patches(place, &pin.into(), &choice, target);
                        self.pick(&choice, Via::Lockfile(entry.to_owned()), target);
                    }
                    Err(Obstacle::Date(objection)) => return Err(Error::failed(format!("it {objection}"))),
                    Err(obstacle) if obstacle > nearest.0 => nearest = (obstacle, target),
                    Err(_) => {}
                }
            }
            lacking.extend((!is_pinned).then_some(*target));
        }
        let format = match self.settings.wheels.of(name) {
            Some(true) => ". The input allows only its wheels",
            Some(false) => ". The input allows only its sdist",
            None => "",
        };
        if lacking.len() == targets.len() {
            let why = nearest.0.advice(nearest.1);
            self.warnings.insert(format!("{place}: pypi:{name}=={version} is not pinned: it {why}{format}"));
        } else if let [first, others @ ..] = &lacking.into_iter().filter(|one| one.is_common()).collect::<Vec<_>>()[..]
        {
            let others = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
            self.warnings.insert(format!("{place}: pypi:{name}=={version} has no file for {first}{others}{format}"));
        }
        Ok(())
    }

    fn find(&self, pin: &Pin, targets: &[&Target]) -> Result<Found> {
        let (catalog, wanted) = (self.cache.catalog(&pin.name)?, Requirement::from(pin));
        let (mut listed, mut unlisted) = (Vec::new(), Vec::new());
        let (mut found, mut all_known) = (HashSet::new(), !self.cache.job.from_pins);
        for version in catalog.versions().filter(|version| wanted.admits(version)) {
            let mut offers = Vec::new();
            for mut offer in catalog.offers(version) {
                // Where the page gives no hash, only a download tells, and only the files that fit are worth one.
                let fits = |target: &&Target| catalog.choose_among(version, vec![offer.clone()], true, target).is_ok();
                if offer.sha256().is_none() && !self.cache.job.dry_run && targets.iter().any(fits) {
                    let choice = Choice { catalog: catalog.clone(), version: version.clone(), files: Vec::new() };
                    let blob = wait(self.cache.download(&choice, &offer))?;
                    offer.listed.iter_mut().for_each(|file| file.sha256 = Some(blob.sha256));
                }
                all_known &= offer.sha256().is_some();
                found.extend(offer.sha256());
                let is_listed = offer.sha256().is_none_or(|sha256| pin.hashes.contains(&sha256));
                if is_listed || pin.lacks_hash(&offer.name) { &mut offers } else { &mut unlisted }.push(offer);
            }
            listed.extend((!offers.is_empty()).then(|| (version.clone(), offers)));
        }
        found.extend(catalog.project.iter().flat_map(|project| &project.skipped_sha256));
        let missing = pin.hashes.iter().filter(|sha256| all_known && !found.contains(sha256)).copied().collect();
        Ok(Found { catalog, listed, unlisted, missing })
    }
}

impl Found {
    /// A mirror may hold only what has been asked of it, so a missing file counts only where a target could use it.
    fn lack(&self, pin: &Pin, targets: &[&Target]) -> Option<Lack> {
        let upstream = &self.catalog.terms.upstream;
        let listed = || self.listed.iter().flat_map(|(_, offers)| offers);
        let has_wheel = |target: &Target| listed().any(|offer| target.installs(&offer.name));
        let unknown = |sha256: &Digest| {
            format!(
                "the upstream `{upstream}` has no file of it with sha256 {sha256}. If it is from another index, add \
                 that to door.toml; otherwise the lockfile or the upstream has been tampered with"
            )
        };
        let mut doubt = None;
        for (name, sha256) in &pin.files {
            let is_changed = self.unlisted.iter().any(|offer| offer.name == *name);
            match sha256 {
                Some(sha256) if !self.missing.contains(sha256) => continue,
                Some(sha256) if is_changed => return Some(Lack::Fault(unknown(sha256))),
                _ if listed().any(|offer| offer.name == *name) => continue,
                _ => {}
            }
            let users = || targets.iter().filter(|target| target.installs(name) || !name.ends_with(".whl"));
            let text = format!(
                "the upstream `{upstream}` lacks {}. If it is from another index, add that to door.toml; otherwise \
                 have the upstream fetch it, or narrow `platforms` and `python`",
                printable(clip(name, 255))
            );
            if users().any(|target| !has_wheel(target)) {
                return Some(Lack::Fault(text));
            }
            doubt = doubt.or((name.ends_with(".whl") && users().next().is_some()).then_some(Lack::Doubt(text)));
        }
        // A hash without a name may be any file's. It matters where the upstream has another file that would fit.
        let is_named = |sha256: &&Digest| pin.files.iter().any(|(_, named)| named.as_ref() == Some(sha256));
        let Some(nameless) = self.missing.iter().find(|sha256| !is_named(sha256)) else { return doubt };
        let has_sdist = listed().any(|offer| !offer.is_wheel());
        let replaces = |offer: &Offer, target: &Target| {
            target.installs(&offer.name) || !offer.is_wheel() && !has_sdist && !has_wheel(target)
        };
        let is_replaced = targets.iter().any(|target| self.unlisted.iter().any(|offer| replaces(offer, target)));
        if is_replaced || self.missing.len() == pin.hashes.len() { Some(Lack::Fault(unknown(nameless))) } else { doubt }
    }
}
