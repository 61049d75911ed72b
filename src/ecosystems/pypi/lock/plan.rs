//! Gathers the releases that a list needs: one solution for each group of requirements and each target.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::metadata_cache::MetadataCache;
use super::targets::targets;
use super::{misfits, narrowed};
use crate::ecosystems::PYPI;
use crate::ecosystems::pypi::findings::SDIST;
use crate::ecosystems::pypi::inputs::PythonInputs;
use crate::ecosystems::pypi::lockfiles::settings::Settings;
use crate::ecosystems::pypi::solve::{
    Catalog, Choice, Failure, Problem, Ranges, Requirement, Solution, Solver, Source, Target, Truth, Version, within,
};
use crate::error::Result;
use crate::model::{DEFAULT_UPSTREAM, Package, Via};
use crate::resolve::{Request, wait};
use crate::text::clip;

/// A release, with its files for all targets.
pub struct Pick {
    pub choice: Choice,
    pub via: BTreeSet<Via>,
}

pub struct Planner<'a> {
    pub cache: &'a Arc<MetadataCache>,
    pub request: &'a Request,
    pub targets: &'a [Target],
    pub warnings: BTreeSet<String>,
    /// Those of the input, or the build, that is being planned.
    pub settings: Arc<Settings>,
    /// For each name and target, the first input that was solved to it, and its version there.
    pub solved: HashMap<(String, String), (String, Version)>,
    /// The pairs of inputs that were solved to different versions of a name.
    pub differing: HashSet<(String, String)>,
    solver: Solver<'a>,
    picks: BTreeMap<String, BTreeMap<Version, Pick>>,
    /// What is solved apart, afterwards, and the same as text so that nothing is done twice.
    later: Vec<(Later, Target, Arc<Settings>)>,
    queued: HashSet<String>,
}

/// Requirements that are installed together.
pub struct Group<'a> {
    pub subject: &'a str,
    pub roots: &'a [Requirement],
    pub constraints: &'a [Requirement],
    pub via: Via,
    /// Whether what is already picked comes before the newest, which keeps the lock small.
    pub reuse: bool,
}

enum Later {
    Build(Choice),
    /// A requirement whose marker may or may not hold.
    Undecided(Via, Box<Requirement>),
}

impl<'a> Planner<'a> {
    /// The picks, and the warnings that go with them. It blocks.
    pub fn run(cache: &Arc<MetadataCache>) -> Result<(Vec<Pick>, Vec<String>)> {
        let request = &cache.job.request;
        let targets = &targets(request)?;
        let (warnings, settings, solved, differing, picks, later, queued) = Default::default();
        let mut planner = Planner {
            cache,
            request,
            targets,
            warnings,
            settings,
            solved,
            differing,
            solver: Solver::new(cache),
            picks,
            later,
            queued,
        };
        planner.add_rules()?;
        for (entry, via, lockfile) in PythonInputs::of(request).all() {
            planner.add_input(entry, &via, lockfile)?;
        }
        while let Some((later, target, settings)) = planner.later.pop() {
            planner.settings = settings;
            match later {
                Later::Build(choice) => planner.add_build(&choice, &target)?,
                Later::Undecided(via, requirement) => planner.add_undecided(via, *requirement, &target)?,
            }
        }
        Ok((
            planner.picks.into_values().flat_map(BTreeMap::into_values).collect(),
            planner.warnings.into_iter().collect(),
        ))
    }

    fn add_build(&mut self, choice: &Choice, target: &Target) -> Result<()> {
        let package = choice.package();
        for offer in choice.files.iter().filter(|offer| !offer.is_wheel()) {
            let sha256 = match offer.sha256() {
                None if self.cache.job.dry_run => continue,
                None => wait(self.cache.download(choice, offer))?.sha256,
                Some(sha256) => sha256,
            };
            // Where no wheel stands in, a doubt about the build is told before the approval, not after it.
            let is_served = self.request.serves(&package, sha256, SDIST);
            if !is_served && (choice.files[0].is_wheel() || self.cache.job.dry_run) {
                continue;
            }
            let sdist = wait(self.cache.sdist(choice, offer))?;
            let given = self.cache.given(choice, |rule| &rule.build_requires)?;
            if let (Some(doubt), None) = (&sdist.build_doubt, &given) {
                self.warnings.insert(format!(
                    "{package} may need more to build than is pinned, since {doubt}. Write the rest, or an empty \
                     list, under [pypi]: {}",
                    choice.rule_with("build_requires")
                ));
            }
            if let Some(wanted) = sdist.build_requires.iter().find(|wanted| wanted.name == "setuptools") {
                let catalog = self.cache.catalog(&wanted.name)?;
                let setuptools = catalog.best_or_kept(wanted, target);
                self.warnings.extend(setuptools.and_then(|tool| misfits::of_setuptools(choice, &tool, target)));
            }
            if !is_served {
                continue;
            }
            let roots = sdist.build_requires.iter().cloned().chain(given.into_iter().flatten()).collect();
            self.solve_build(&package.to_string(), Some(&package.name), roots, Via::Build(package.clone()), target)?;
        }
        Ok(())
    }

    /// `name` is that of what is built, which the input's settings may give more to build with.
    pub fn solve_build(
        &mut self,
        of: &str,
        name: Option<&str>,
        mut roots: Vec<Requirement>,
        via: Via,
        target: &Target,
    ) -> Result<(), Failure> {
        let outer = self.settings.clone();
        roots.extend(name.and_then(|name| outer.build_requires.get(name)).into_iter().flatten().cloned());
        self.settings = Arc::new(outer.for_builds());
        let solved = self.solve_backend(&format!("the build of {of}"), roots, via, target);
        self.settings = outer;
        solved
    }

    fn solve_backend(
        &mut self,
        subject: &str,
        roots: Vec<Requirement>,
        via: Via,
        target: &Target,
    ) -> Result<(), Failure> {
        let group = Group { subject, roots: &roots, constraints: &[], via, reuse: true };
        let solution = self.solve(&group, target)?;
        // Until 70.1, setuptools asks for `wheel` once it runs.
        if solution.choices.get("setuptools").is_some_and(|choice| choice.version < Version::new([70, 1])) {
            let roots: Vec<_> = roots.iter().cloned().chain("wheel".parse()).collect();
            self.solve(&Group { roots: &roots, ..group }, target)?;
        }
        Ok(())
    }

    fn add_undecided(&mut self, via: Via, requirement: Requirement, target: &Target) -> Result<()> {
        let (subject, roots) = (&via.to_string(), &[requirement.unconditional()]);
        match self.solve(&Group { subject, roots, constraints: &[], via, reuse: true }, target) {
            Err(Failure::Conflict(_)) => {
                self.warnings.insert(format!(
                    "{subject} may need {requirement}, which cannot be solved. If it does, give that a rule"
                ));
                Ok(())
            }
            solved => Ok(solved.map(drop)?),
        }
    }

    /// Solves a group for one target, and picks the solution.
    pub fn solve(&mut self, group: &Group, target: &Target) -> Result<Solution, Failure> {
        let roots = &self.settings.rewrite(group.roots);
        let group = &Group { roots, via: group.via.clone(), ..*group };
        let is_sure = |root: &&Requirement| root.holds(target) == Truth::Yes && !root.is_url;
        let roots: Vec<_> = group.roots.iter().filter(is_sure).cloned().collect();
        let preferred = |catalog: &Catalog, range: &Ranges<Version>| {
            let mut preferred = catalog.kept(range);
            if let Some(picks) = self.picks.get(&catalog.name).filter(|_| group.reuse) {
                preferred.extend(within(picks, range).rev().map(|(version, _)| version.clone()));
            }
            preferred
        };
        let problem = Problem {
            subject: group.subject,
            roots: &roots,
            constraints: group.constraints,
            target,
            preferred: &preferred,
        };
        let mut solution = match *self.settings == Settings::default() {
            true => self.solver.solve(&problem)?,
            false => narrowed::solve(self.cache, &self.settings, &problem)?,
        };
        let by_marker = || group.roots.iter().chain(group.constraints).find_map(|root| root.divides(target));
        if let Some(parts) = solution.division.take().or_else(by_marker) {
            return self.solve_parts(group, &parts);
        }
        for root in group.roots.iter().filter(|root| root.holds(target) != Truth::No) {
            self.follow(&solution, group.via.clone(), root, root.holds(target), target);
        }
        for (truth, edges) in [(Truth::Yes, &solution.edges), (Truth::Undecided, &solution.undecided)] {
            for (parent, requirement) in
                edges.iter().filter(|(parent, requirement)| *parent != requirement.name || truth != Truth::Yes)
            {
                self.follow(&solution, Via::Dependency(solution.choices[parent].package()), requirement, truth, target);
                self.check_origin(&solution.choices[parent], requirement);
            }
        }
        roots
            .iter()
            .try_for_each(|root| self.check_extras(group.subject, root, &solution.choices[&root.name], target))?;
        for choice in solution.choices.values() {
            self.check_metadata(choice, target)?;
        }
        Ok(solution)
    }

    fn follow(&mut self, solution: &Solution, via: Via, requirement: &Requirement, truth: Truth, target: &Target) {
        if requirement.is_url {
            self.warnings.insert(format!("{via} needs {} from a direct URL, which no index serves", requirement.name));
        } else if truth == Truth::Yes {
            self.pick(&solution.choices[&requirement.name], via, target);
        } else if self.queued.insert(format!("{via} {requirement} {target}")) {
            self.later.push((Later::Undecided(via, requirement.clone().into()), target.clone(), self.settings.clone()));
        }
    }

    /// Without what builds them.
    pub fn pick_files(&mut self, choice: &Choice, via: Via) {
        let new = || Pick { choice: choice.clone(), via: BTreeSet::new() };
        let versions = self.picks.entry(choice.catalog.name.clone()).or_default();
        let pick = versions.entry(choice.version.clone()).or_insert_with(new);
        pick.via.insert(via);
        for offer in &choice.files {
            if !pick.choice.files.iter().any(|known| known.name == offer.name) {
                pick.choice.files.push(offer.clone());
            }
        }
    }

    pub fn pick(&mut self, choice: &Choice, via: Via, target: &Target) {
        self.pick_files(choice, via);
        // Once for each platform, however many Pythons it holds for.
        let is_new = |_: &String| self.queued.insert(format!("{} {}", choice.package(), target.host()));
        self.warnings.extend(misfits::of_files(choice, target).filter(is_new));
        for offer in &choice.files {
            let build = || format!("{} {target} {:?}", offer.name, self.settings.for_builds().lines());
            if !offer.is_wheel() && self.queued.insert(build()) {
                self.later.push((Later::Build(choice.clone()), target.clone(), self.settings.clone()));
            }
        }
    }

    /// A private package's dependency may have a stranger's namesake at the default upstream.
    fn check_origin(&mut self, parent: &Choice, requirement: &Requirement) {
        let upstream = &parent.catalog.terms.upstream;
        if upstream != DEFAULT_UPSTREAM && !requirement.is_url && !self.cache.is_claimed(&requirement.name) {
            self.warnings.insert(format!(
                "{} is from `{upstream}`, but its dependency {} is from `{DEFAULT_UPSTREAM}`. If that is wrong, \
                 give it a rule that names its `upstream`",
                parent.package(),
                requirement.name
            ));
        }
    }

    fn check_extras(&mut self, subject: &str, root: &Requirement, choice: &Choice, target: &Target) -> Result<()> {
        let metadata = self.cache.metadata(choice, target)?;
        for extra in
            root.extras().filter(|extra| !metadata.is_dynamic && !metadata.extras.iter().any(|own| own == extra))
        {
            let known = clip(&metadata.extras.join(", "), 400).to_owned();
            self.warnings
                .insert(format!("{subject}: {} has no extra `{extra}`. Its extras are [{known}]", choice.package()));
        }
        Ok(())
    }

    fn check_metadata(&mut self, choice: &Choice, target: &Target) -> Result<()> {
        let metadata = self.cache.metadata(choice, target)?;
        self.warnings.extend(misfits::of_metadata(choice, &metadata, self.cache.job.dry_run));
        Ok(())
    }

    /// Whether all that `wanted` admits is denied, which is then a warning.
    pub fn is_denied(&mut self, wanted: &Requirement, place: &str) -> Result<bool> {
        let catalog = self.cache.catalog(&wanted.name).map_err(|error| error.context(place))?;
        let name = Package::new(PYPI, &wanted.name, None);
        let admitted = || catalog.versions().rev().filter(|version| wanted.admits(version));
        let denied = match admitted().next() {
            _ if self.request.denies(&name) => Some(name),
            Some(newest) if admitted().all(|version| catalog.denies(version)) => Some(catalog.package(newest)),
            Some(_) => None,
            // An index removes malware.
            None => wanted.only_version().map(|version| catalog.package(&version)).filter(|it| self.request.denies(it)),
        };
        Ok(denied.inspect(|package| self.cache.job.warn_denied(place, package)).is_some())
    }
}
