//! What apt would install on a base, found by a walk in apt's own order.
//!
//! With the closure alone, apt may remove a package: a newer library strands its installed `-dev`. So the newest
//! version of everything installed is pinned too, and apt upgrades whatever it would with a full mirror.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use super::catalog::{Catalog, Offer};
use super::relation::{Facts, Relation};
use crate::error::{Error, Result};
use crate::model::{Package, Via};

/// Of a chain of dependencies. Debian's longest has a few dozen.
const DEPTH_LIMIT: usize = 2000;

pub struct Solver<'a> {
    catalog: &'a Catalog<'a>,
    installed: &'a BTreeMap<String, Facts>,
    /// The names whose pin cannot be kept, since it does not fit with another. A walk that adds one must be repeated.
    moved: &'a mut HashSet<String>,
    /// Why a version cannot be installed. One that is being looked into counts as possible.
    obstacles: HashMap<Package, Option<String>>,
    depth: usize,
    pub taken: Vec<(Rc<Offer>, Via)>,
    /// Each package that apt would install only by removing one of the base's, with that one's name.
    pub removals: BTreeSet<(Package, String)>,
}

/// One `apt-get install`.
#[derive(Default)]
pub struct Install {
    pub with_recommends: bool,
    pub chosen: BTreeMap<String, Rc<Offer>>,
}

impl<'a> Solver<'a> {
    pub fn new(
        catalog: &'a Catalog<'a>,
        installed: &'a BTreeMap<String, Facts>,
        moved: &'a mut HashSet<String>,
    ) -> Self {
        Self {
            catalog,
            installed,
            moved,
            obstacles: HashMap::new(),
            depth: 0,
            taken: Vec::new(),
            removals: BTreeSet::new(),
        }
    }

    /// The version that a sandbox will take of those that `fit`: the pinned one if it can stay, or else the mirror's.
    pub fn preferred(&self, name: &str, fits: impl Fn(&Offer) -> bool) -> Result<Option<Rc<Offer>>> {
        let offers = self.catalog.offers(name)?;
        let fitting = || offers.iter().filter(|offer| fits(offer));
        let has_automatic = fitting().any(|offer| offer.is_automatic);
        let stays = |offer: &&Rc<Offer>| {
            offer.is_kept
                && (offer.is_automatic || !has_automatic)
                && !self.moved.contains(name)
                && !self.is_outdated(offer)
        };
        Ok(fitting().filter(stays).max_by_key(|offer| &offer.facts.version).or(fitting().next()).cloned())
    }

    /// The newer version of an installed package, if there is one.
    pub fn upgrade(&self, name: &str) -> Result<Option<Rc<Offer>>> {
        let Some(own) = self.installed.get(name) else { return Ok(None) };
        // Only a package that came from backports goes on from there.
        let is_ahead = self.catalog.offers(name)?.iter().all(|it| !it.is_automatic || it.facts.version < own.version);
        self.preferred(name, |offer| offer.facts.version > own.version && (offer.is_automatic || is_ahead))
    }

    /// Takes `offer` and all that it needs, or says why that cannot be installed.
    pub fn install(&mut self, install: &mut Install, offer: &Rc<Offer>, via: Via) -> Result<Option<String>> {
        // apt reinstalls nothing for a package that the base has already.
        if self.installed.get(&offer.facts.name).is_some_and(|own| own.version >= offer.facts.version) {
            self.taken.push((offer.clone(), via));
            return Ok(None);
        }
        let obstacle = self.obstacle(offer)?;
        if obstacle.is_none() {
            self.walk(install, offer, via)?;
        }
        Ok(obstacle)
    }

    /// For a pin of a list that this one extends: the newer version that must replace it, and what calls for that.
    pub fn replacement(&mut self, name: &str) -> Result<Option<(Rc<Offer>, Package)>> {
        let offers = self.catalog.offers(name)?;
        let Some(kept) = offers.iter().filter(|offer| offer.is_kept).max_by_key(|offer| &offer.facts.version) else {
            return Ok(None);
        };
        let is_unmet = |offer: &Offer, group: &[Relation]| matches!(group, [only] if only.name == offer.facts.name && !offer.is_kept && !offer.facts.meets(only));
        let cause = self.taken.iter().find(|(offer, _)| kept.facts.needs.iter().any(|group| is_unmet(offer, group)));
        Ok(cause.filter(|_| !offers[0].is_kept).map(|(cause, _)| (offers[0].clone(), cause.package.clone())))
    }

    fn walk(&mut self, install: &mut Install, offer: &Rc<Offer>, via: Via) -> Result<()> {
        self.taken.push((offer.clone(), via));
        let before = install.chosen.insert(offer.facts.name.clone(), offer.clone());
        if before.is_some_and(|before| Rc::ptr_eq(&before, offer)) {
            return Ok(());
        }
        self.move_misfits(offer)?;
        let is_new = !self.installed.contains_key(&offer.facts.name);
        let recommends = offer.recommends.iter().filter(|_| install.with_recommends && is_new).map(|it| (it, false));
        for (group, is_needed) in Vec::from_iter(offer.facts.needs.iter().map(|it| (it, true)).chain(recommends)) {
            let via = Via::Dependency(offer.package.clone());
            let meets = |facts: &Facts| group.iter().any(|relation| facts.meets(relation));
            if self.installed.values().any(|own| meets(own) && !install.chosen.contains_key(&own.name)) {
                continue;
            }
            if let Some(chosen) = install.chosen.values().find(|chosen| meets(&chosen.facts)) {
                self.taken.push((chosen.clone(), via));
            } else if let Some(choice) = self.choose(install, group, is_needed)? {
                self.deeper(|solver| solver.walk(install, &choice, via))?;
            }
        }
        self.replace_displaced(install, offer)
    }

    /// Where `offer` drives out an installed package, apt keeps those that needed it if it can meet them otherwise.
    fn replace_displaced(&mut self, install: &mut Install, offer: &Offer) -> Result<()> {
        let installed = self.installed;
        for gone in self.displaced(offer)? {
            self.removals.insert((offer.package.clone(), gone.name.clone()));
            for group in installed.values().flat_map(|own| &own.needs) {
                let meets = |facts: &Facts| group.iter().any(|relation| facts.meets(relation));
                let others = installed.values().filter(|own| own.name != gone.name);
                if !meets(gone) || others.chain(install.chosen.values().map(|chosen| &chosen.facts)).any(meets) {
                    continue;
                }
                if let Some(choice) = self.choose(install, group, false)? {
                    self.deeper(|solver| solver.walk(install, &choice, Via::Dependency(offer.package.clone())))?;
                }
            }
        }
        Ok(())
    }

    /// The installed packages that cannot stay beside `offer`, even in their newest versions.
    fn displaced(&self, offer: &Offer) -> Result<Vec<&'a Facts>> {
        let mut displaced = Vec::new();
        for own in self.installed.values().filter(|own| own.clashes_with(&offer.facts)) {
            if self.upgrade(&own.name)?.is_none_or(|newer| newer.facts.clashes_with(&offer.facts)) {
                displaced.push(own);
            }
        }
        Ok(displaced)
    }

    /// The first option that can be installed and removes nothing. Only what is needed may remove something.
    fn choose(&mut self, install: &Install, group: &[Relation], is_needed: bool) -> Result<Option<Rc<Offer>>> {
        let mut clashing = None;
        for option in self.options(group)? {
            let is_walked = install.chosen.contains_key(&option.facts.name);
            if is_walked || self.obstacle(&option)?.is_some() {
                continue;
            }
            if !self.clashes(install, &option)? {
                return Ok(Some(option));
            }
            clashing = clashing.or(Some(option));
        }
        Ok(clashing.filter(|_| is_needed))
    }

    fn clashes(&self, install: &Install, offer: &Offer) -> Result<bool> {
        Ok(!self.displaced(offer)?.is_empty() || install.chosen.values().any(|it| it.facts.clashes_with(&offer.facts)))
    }

    /// What could meet a group, in the order in which apt tries them.
    fn options(&self, group: &[Relation]) -> Result<Vec<Rc<Offer>>> {
        let mut options = Vec::new();
        for relation in group {
            let fits = |offer: &Offer| offer.facts.meets(relation) && !self.is_outdated(offer);
            options.extend(self.preferred(&relation.name, fits)?);
            let mut providers = Vec::new();
            for name in self.catalog.providers(&relation.name).into_iter().filter(|name| *name != relation.name) {
                providers.extend(self.preferred(name, fits)?);
            }
            providers.sort_by_key(|offer| (!offer.is_automatic, !offer.is_kept, offer.rank()));
            options.append(&mut providers);
        }
        options.sort_by_key(|offer| !self.installed.contains_key(&offer.facts.name));
        Ok(options)
    }

    fn obstacle(&mut self, offer: &Offer) -> Result<Option<String>> {
        if let Some(known) = self.obstacles.get(&offer.package) {
            return Ok(known.clone());
        }
        self.obstacles.insert(offer.package.clone(), None);
        for group in &offer.facts.needs {
            if let Some(why) = self.deeper(|solver| solver.why_unmet(group))? {
                let names = Vec::from_iter(group.iter().map(|relation| relation.text.as_str())).join(" | ");
                let obstacle = Some(format!("needs {names}, which {why}"));
                self.obstacles.insert(offer.package.clone(), obstacle.clone());
                return Ok(obstacle);
            }
        }
        Ok(None)
    }

    fn why_unmet(&mut self, group: &[Relation]) -> Result<Option<String>> {
        if self.installed.values().any(|own| group.iter().any(|relation| own.meets(relation))) {
            return Ok(None);
        }
        let mut first = None;
        for option in self.options(group)? {
            let Some(obstacle) = self.obstacle(&option)? else { return Ok(None) };
            first = first.or(Some(obstacle));
        }
        Ok(first.or_else(|| Some("these suites lack, or the list denies".into())))
    }

    /// apt takes the newest pin of each name, so a pin that was kept must fit with those that were not.
    fn move_misfits(&mut self, offer: &Offer) -> Result<()> {
        let bounded =
            offer.facts.needs.iter().filter(|group| group.len() == 1).flatten().map(|relation| (relation, true));
        let relations = bounded.chain(offer.facts.excludes.iter().map(|relation| (relation, false)));
        for (relation, is_needed) in relations.filter(|(relation, _)| relation.bound.is_some()) {
            let fits = |other: &Offer| other.facts.meets(relation) == is_needed;
            let Some(other) = self.preferred(&relation.name, |_| true)?.filter(|other| !fits(other)) else { continue };
            if other.is_kept && fits(&self.catalog.offers(&relation.name)?[0]) {
                self.moved.insert(relation.name.clone());
            } else if offer.is_kept && !other.is_kept && is_needed {
                self.moved.insert(offer.facts.name.clone());
            }
        }
        Ok(())
    }

    fn is_outdated(&self, offer: &Offer) -> bool {
        self.installed.get(&offer.facts.name).is_some_and(|own| own.version > offer.facts.version)
    }

    fn deeper<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == DEPTH_LIMIT {
            return Err(Error::failed(format!(
                "a chain of debs is over the limit of {DEPTH_LIMIT}. Tell the upstream's owner"
            )));
        }
        self.depth += 1;
        let outcome = work(self);
        self.depth -= 1;
        outcome
    }
}
