//! Which debs a list's rules, lockfiles and bases come to, in each kind of sandbox.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;

use super::APT;
use super::base::{AptInputs, Base};
use super::catalog::{self, Catalog, Offer};
use super::closure::{Install, Solver};
use super::deb::{self, Listing};
use super::plan::{Sandbox, extra_of};
use super::rule::AptRule;
use crate::error::{Error, Result};
use crate::model::{Artifact, Package, Pin, Rule, Terms, Via};
use crate::resolve::{Dates, Job};
use crate::text::printable;

/// What one pass over every sandbox has found.
#[derive(Default)]
struct Pass {
    taken: Vec<(Rc<Offer>, Via)>,
    warnings: Vec<String>,
    /// By the line and name of a rule.
    rules: BTreeMap<(usize, String, String), Outcome>,
}

#[derive(Default, Clone)]
struct Outcome {
    /// By any sandbox.
    is_met: bool,
    /// Why others do not meet it.
    faults: BTreeSet<String>,
    /// What it would have pinned.
    denied: Option<Package>,
}

pub fn pins(job: &Job, sandboxes: &[Sandbox], dates: Dates) -> Result<Vec<Pin>> {
    let catalogs = Vec::from_iter(sandboxes.iter().map(|it| Catalog::new(job, &it.suites, &it.arch, dates)));
    let (inputs, bare, mut moved) = (job.request.inputs::<AptInputs>(), Base::default(), HashSet::new());
    loop {
        let (mut pass, moved_before) = (Pass::default(), moved.len());
        for (sandbox, catalog) in sandboxes.iter().zip(&catalogs) {
            let base = sandbox.base.as_ref().map_or(&bare, |entry| &inputs.bases[entry]);
            pass.solve(sandbox, catalog, base, Solver::new(catalog, &base.installed, &mut moved))?;
        }
        if moved.len() == moved_before {
            return pass.finish(job);
        }
    }
}

impl Pass {
    fn solve(&mut self, sandbox: &Sandbox, catalog: &Catalog<'_>, base: &Base, mut solver: Solver<'_>) -> Result<()> {
        let request = &catalog.job.request;
        for rule in request.allowlist().rules::<AptRule>().iter().filter(|it| extra_of(&it.terms) == sandbox.extra) {
            let outcome = self.rules.entry(key(rule)).or_default();
            if let Some(denied) = wholly_denied(catalog, rule)? {
                outcome.denied = Some(denied);
                continue;
            }
            let fault = take_rule(&mut solver, catalog, rule)?;
            outcome.is_met |= fault.is_none();
            outcome.faults.extend(fault.map(|fault| format!("for {}, it {fault}", sandbox.name)));
        }
        let lockfiles = request.inputs::<AptInputs>().lockfiles.iter();
        for (entry, file) in lockfiles.filter(|(_, file)| file.arch == sandbox.arch && sandbox.extra == (None, None)) {
            self.take_lockfile(&mut solver, entry, file)?;
        }
        for (entry, name) in sandbox.base.iter().flat_map(|entry| base.installed.keys().map(move |name| (entry, name)))
        {
            let Some(newer) = solver.upgrade(name)? else {
                self.warnings.extend(catalog.denied_upgrade(&base.installed[name])?.map(|denied| {
                    format!("{entry}: {denied} is denied, so apt may remove {name} where an install needs it upgraded")
                }));
                continue;
            };
            if let Some(why) = solver.install(&mut Install::default(), &newer, Via::Base(entry.clone()))? {
                self.warnings.push(format!("{entry}: {} is not pinned, since it {why}", newer.package));
            }
        }
        for name in catalog.pinned_names().filter(|_| request.family.len() > 1) {
            if let Some((newer, cause)) = solver.replacement(name)? {
                solver.install(&mut Install::default(), &newer, Via::Dependency(cause))?;
            }
        }
        let removal =
            |(new, gone): &(Package, String)| format!("installing {new} removes {gone} from {}", sandbox.name);
        self.warnings.extend(solver.removals.iter().map(removal));
        self.taken.append(&mut solver.taken);
        Ok(())
    }

    fn take_lockfile(&mut self, solver: &mut Solver<'_>, entry: &str, file: &Base) -> Result<()> {
        let (mut install, mut offers) = (Install::default(), Vec::new());
        for own in file.installed.values() {
            let exact = solver.preferred(&own.name, |offer| offer.facts.version == own.version)?;
            let offer = if exact.is_some() { exact.clone() } else { solver.preferred(&own.name, |_| true)? };
            if exact.is_none() {
                let instead = offer.as_ref().map_or("nothing".into(), |offer| offer.package.to_string());
                let wanted = format!("apt:{}={}", own.name, own.version);
                self.warnings
                    .push(format!("{entry}: {wanted} is denied or not in the suites, so {instead} is pinned for it"));
            }
            offers.extend(offer);
        }
        for offer in offers {
            if let Some(why) = solver.install(&mut install, &offer, Via::Lockfile(entry.into()))? {
                self.warnings.push(format!("{entry}: {} is not pinned, since it {why}", offer.package));
            }
        }
        Ok(())
    }

    /// A name may be in only one of several distributions, so a rule fails only if no sandbox meets it.
    fn finish(self, job: &Job) -> Result<Vec<Pin>> {
        let allowlist = job.request.allowlist();
        for rule in allowlist.rules::<AptRule>() {
            let (package, place) = (Package::new(APT, &rule.name, None), allowlist.place(rule));
            let Outcome { is_met, faults, denied } = self.rules.get(&key(rule)).cloned().unwrap_or_default();
            let faults = printable(&Vec::from_iter(faults).join("; ")).into_owned();
            if job.request.denies(&package) {
                job.warn_denied(&place, &package);
                continue;
            }
            denied.iter().for_each(|denied| job.warn_denied(&place, denied));
            if !is_met && denied.is_none() {
                let why = if faults.is_empty() { "no base or platform of the list has its suite" } else { &faults };
                return Err(Error::failed(format!("{place}: {package} cannot be pinned: {why}")));
            } else if !faults.is_empty() {
                job.warn(format!("{place}: {package} is not pinned everywhere: {faults}"));
            }
        }
        self.warnings.iter().for_each(|warning| job.warn(warning));
        let (mut pins, mut seen) = (BTreeMap::new(), HashSet::new());
        for (offer, via) in self.taken {
            let new = || Pin::new(offer.package.clone(), None, Vec::new(), Vec::new());
            let pin = pins.entry(offer.package.clone()).or_insert_with(new);
            pin.via.extend((!pin.via.contains(&via)).then_some(via));
            if seen.insert(Rc::as_ptr(&offer)) {
                offer
                    .artifacts
                    .iter()
                    .try_for_each(|it| catalog::add(&mut pin.artifacts, &offer.package, it.clone()))?;
                (!offer.is_listed).then(|| job.warn_vanished(&offer.package));
            }
        }
        Ok(pins.into_values().collect())
    }
}

fn key(rule: &Rule<AptRule>) -> (usize, String, String) {
    (rule.line, rule.name.clone(), crate::resolve::Asked::line(&rule.terms))
}

fn admits(terms: &AptRule, version: &str, files: &[Artifact]) -> bool {
    let is_from = |artifact: &Artifact| {
        terms.upstream.as_ref().is_none_or(|key| deb::location(&artifact.name).0 == key)
            && terms.suite.as_ref().is_none_or(|suite| Listing::all(artifact).any(|it| it.suite_name() == *suite))
            && (terms.digests().is_empty() || terms.digests().contains(&artifact.blob.sha256))
    };
    terms.version.takes(version) && files.iter().any(is_from)
}

/// What the rule would pin, if denials leave it nothing else.
fn wholly_denied(catalog: &Catalog<'_>, rule: &Rule<AptRule>) -> Result<Option<Package>> {
    let (terms, name) = (&rule.terms, rule.name.as_str());
    // A mirror removes what is withdrawn.
    let only = terms.version.only_version().map(|version| Package::new(APT, name, Some(version)));
    let mut denied = only.filter(|only| catalog.job.request.denies(only));
    let is_virtual = terms.version.is_any() && catalog.offers(name)?.is_empty();
    for candidate in [name].into_iter().chain(catalog.providers(name).into_iter().filter(|_| is_virtual)) {
        if catalog.offers(candidate)?.iter().any(|it| admits(terms, it.package.version_text(), &it.artifacts)) {
            return Ok(None);
        }
        denied = denied.or(catalog.denied(candidate, |version, files| admits(terms, version, files))?);
    }
    Ok(denied)
}

/// Each rule is installed alone, so that each gets the alternatives that apt would give it. Gives any fault.
fn take_rule(solver: &mut Solver<'_>, catalog: &Catalog<'_>, rule: &Rule<AptRule>) -> Result<Option<String>> {
    let (terms, name) = (&rule.terms, &rule.name);
    let fits = |offer: &Offer| admits(terms, offer.package.version_text(), &offer.artifacts);
    let offers = catalog.offers(name)?;
    let (offer, via) = match solver.preferred(name, fits)? {
        Some(offer) => (offer, Via::Rule),
        None if !offers.is_empty() => {
            let versions = Vec::from_iter(offers.iter().take(8).map(|offer| offer.package.version_text())).join(", ");
            return Ok(Some(format!("has no version that the rule admits. The suites have {versions}")));
        }
        None => {
            let mut providers = Vec::new();
            for provider in catalog.providers(name).into_iter().filter(|_| terms.version.is_any()) {
                let provides = |offer: &Offer| offer.facts.provides.iter().any(|it| it.name == *name) && fits(offer);
                providers.extend(solver.preferred(provider, provides)?);
            }
            match &providers[..] {
                [] => {
                    return Ok(Some("is in none of the suites. Check its name, or give --upstream or --suite".into()));
                }
                [only] => (only.clone(), Via::Provides(Package::new(APT, name, None))),
                several => {
                    let names = Vec::from_iter(several.iter().take(20).map(|it| it.facts.name.as_str())).join(", ");
                    return Ok(Some(format!("is only a name that others provide. Allow one of them: {names}")));
                }
            }
        }
    };
    if !terms.dependencies {
        solver.taken.push((offer, via));
        return Ok(None);
    }
    solver.install(&mut Install { with_recommends: terms.recommends, ..Install::default() }, &offer, via)
}
