//! Whether a lock that was made from less of its inputs already holds all that they ask.

use std::collections::HashSet;

use super::targets::targets;
use crate::ecosystems::PYPI;
use crate::ecosystems::pypi::inputs::PythonInputs;
use crate::ecosystems::pypi::lockfiles::Lockfile;
use crate::ecosystems::pypi::lockfiles::settings::Settings;
use crate::ecosystems::pypi::rule::PypiRule;
use crate::ecosystems::pypi::solve::{Requirement, Target, Truth};
use crate::ecosystems::pypi::{Distribution, Release, parse_version};
use crate::model::Via;
use crate::resolve::Request;

/// In doubt it does not, since locking again keeps every pin that is still right.
pub fn is_met(request: &Request) -> bool {
    let Ok(targets) = targets(request) else { return false };
    let pinned = &Vec::from_iter(request.list().lock.of(PYPI).map(Release::from));
    PythonInputs::of(request).all().all(|(_, via, lockfile)| {
        let admits = |target: &&Target| lockfile.pythons.iter().all(|(_, python)| python.admits(target));
        let held =
            Held { request, pinned, own: reached(pinned, &via), via, targets: targets.iter().filter(admits).collect() };
        let mut settings = lockfile.uv_settings.iter().chain([&lockfile.settings]);
        !held.targets.is_empty()
            && held.has_needs(lockfile)
            && held.has_unhashed_files(lockfile)
            && settings.all(|settings| held.obeys(settings))
    })
}

struct Held<'a> {
    request: &'a Request,
    pinned: &'a [Release],
    via: Via,
    /// The releases that are pinned for this input.
    own: Vec<&'a Release>,
    targets: Vec<&'a Target>,
}

impl Held<'_> {
    fn has_needs(&self, lockfile: &Lockfile) -> bool {
        let is_limited = |release: &Release| {
            let limits = lockfile.constraints.iter().map(Requirement::from);
            limits.filter(|limit| limit.name == release.name).any(|limit| !admits(&limit, release))
        };
        let has = |wanted: &Requirement, target: &Target| {
            let rules = self.request.allowlist().rules::<PypiRule>();
            let is_alone = rules.iter().any(|rule| rule.name == wanted.name && !rule.terms.dependencies);
            self.pinned.iter().any(|release| {
                // Only solving for this input brings extras and dependencies for certain.
                let is_whole = release.via.contains(&self.via) || !is_alone && wanted.extras().next().is_none();
                let has_file = || release.files.iter().any(|file| fits(file, target));
                admits(wanted, release) && is_whole && !is_limited(release) && has_file()
            })
        };
        lockfile.all_needs().filter(|need| !need.requirement.is_url).all(|need| {
            let mut targets = self.targets.iter().filter(|target| need.requirement.holds(target) != Truth::No);
            need.indexes.is_empty() && targets.all(|target| has(&need.requirement, target))
        })
    }

    fn has_unhashed_files(&self, lockfile: &Lockfile) -> bool {
        let unhashed = lockfile.pins.iter().flat_map(|pin| &pin.files).filter(|(_, sha256)| sha256.is_none());
        let is_pinned =
            |name: &String| self.own.iter().flat_map(|release| &release.files).any(|file| file.name == *name);
        let is_wanted = |name: &String| !name.ends_with(".whl") || self.targets.iter().any(|to| to.installs(name));
        unhashed.into_iter().all(|(name, _)| is_pinned(name) || !is_wanted(name))
    }

    fn obeys(&self, settings: &Settings) -> bool {
        let pinned = self.pinned;
        let is_within = |limit: &Requirement| {
            let mut named = pinned.iter().filter(|release| release.name == limit.name).peekable();
            named.peek().is_none() || named.any(|release| admits(limit, release))
        };
        let is_taken = |release: &&Release| {
            let version = parse_version(&release.version).expect("locks are checked");
            let takes = |file: &Distribution| settings.takes(&release.name, &version, file.into());
            let serves = |target: &&Target| {
                let mut fitting = release.files.iter().filter(|file| fits(file, target)).peekable();
                fitting.peek().is_none() || fitting.any(takes)
            };
            let is_provided = settings.provided.contains_key(&release.name);
            !is_provided && self.targets.iter().all(serves)
        };
        (settings.overrides.is_empty() && settings.metadata.is_empty() && settings.build_requires.is_empty())
            && settings.constraints.iter().chain(&settings.build_constraints).all(is_within)
            && self.own.iter().all(is_taken)
    }
}

fn admits(wanted: &Requirement, release: &Release) -> bool {
    wanted.name == release.name && parse_version(&release.version).is_ok_and(|version| wanted.admits(&version))
}

fn fits(file: &Distribution, target: &Target) -> bool {
    target.meets(file.requires_python.as_deref()) && (!file.is_wheel() || target.installs(&file.name))
}

/// The releases whose reasons lead back to `via`.
fn reached<'a>(pinned: &'a [Release], via: &Via) -> Vec<&'a Release> {
    let (mut reasons, mut reached) = (HashSet::from([via.clone()]), Vec::new());
    let mut rest: Vec<_> = pinned.iter().collect();
    loop {
        let found: Vec<_> =
            rest.extract_if(.., |release| release.via.iter().any(|via| reasons.contains(via))).collect();
        if found.is_empty() {
            return reached;
        }
        reasons.extend(found.iter().flat_map(|one| [Via::Dependency(one.package()), Via::Build(one.package())]));
        reached.extend(found);
    }
}
