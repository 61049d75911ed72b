//! Plans what a lockfile or a project installs: its hashed entries, what must be solved, and its local builds.

use std::sync::Arc;

use super::narrowed;
use super::plan::{Group, Planner};
use crate::ecosystems::pypi::lockfiles::Lockfile;
use crate::ecosystems::pypi::lockfiles::settings::Settings;
use crate::ecosystems::pypi::solve::{Failure, Requirement, Solution, Source, Target, Truth};
use crate::error::{Error, Result};
use crate::model::Via;
use crate::resolve::fault_at_key;

impl<'a> Planner<'a> {
    pub fn add_input(&mut self, entry: &str, via: &Via, lockfile: &Lockfile) -> Result<()> {
        let targets = self.targets_of(via, lockfile)?;
        self.settings = Arc::new(lockfile.settings.clone());
        self.add_hashed(entry, &lockfile.pins, &targets)?;
        let as_uv = lockfile.uv_settings.as_ref().map(|uv| self.add_solved(entry, via, lockfile, uv, &targets));
        match (as_uv, self.add_solved(entry, via, lockfile, &lockfile.settings, &targets)) {
            (Some(Err(Failure::Conflict(why))), Ok(())) => self.warn_of_conflict("uv cannot install it", &why),
            (Some(Err(failure)), _) | (None, Err(failure)) => return Err(failure.into()),
            // Overrides are there to settle what pip cannot, with or without a door.
            (Some(Ok(())), Err(Failure::Conflict(_))) | (_, Ok(())) => {}
            (_, Err(failure)) => return Err(failure.into()),
        }
        self.settings = Arc::default();
        Ok(())
    }

    /// The targets on which it can be installed at all.
    fn targets_of(&mut self, via: &Via, lockfile: &Lockfile) -> Result<Vec<&'a Target>> {
        let mut targets: Vec<_> = self.targets.iter().collect();
        for (of, python) in &lockfile.pythons {
            let fault = format!("{of} needs Python {}, which `python` leaves out. Change `python`", python.written);
            if targets.iter().any(|target| python.admits(target)) {
                targets.retain(|target| python.admits(target));
            } else if matches!(via, Via::Project(_)) {
                return Err(fault_at_key(&self.request.allowlist().path, "python", fault));
            } else {
                self.warnings.insert(fault);
            }
        }
        if let Some(chosen) = lockfile.chosen_python.as_ref().filter(|one| !targets.iter().any(|to| one.admits(to))) {
            self.warnings.insert(format!(
                "the .python-version beside {via} makes uv ask for Python {}, which `python` leaves out. Change \
                 `python`, or set UV_PYTHON in the sandbox",
                chosen.written
            ));
        }
        Ok(targets)
    }

    fn add_solved(
        &mut self,
        entry: &str,
        via: &Via,
        lockfile: &Lockfile,
        settings: &Settings,
        targets: &[&Target],
    ) -> Result<(), Failure> {
        self.settings = Arc::new(settings.clone());
        let roots = &self.roots(lockfile, targets)?;
        let limits = lockfile.constraints.iter().map(Requirement::from);
        let constraints = &limits.chain(lockfile.pins.iter().map(Requirement::from)).collect::<Vec<_>>();
        for target in targets {
            let solution =
                self.solve(&Group { subject: entry, roots, constraints, via: via.clone(), reuse: true }, target)?;
            self.check_locals(lockfile, &solution, target)?;
            if *settings == lockfile.settings {
                self.compare_with_other_inputs(entry, &solution, target);
            }
            for build in lockfile.builds.iter().filter(|build| target.decide(build.marker, &[]) != Truth::No) {
                let roots = build.needs.iter().map(|need| need.requirement.clone()).collect();
                let of = if build.label == entry { entry.to_owned() } else { format!("{} in {entry}", build.label) };
                match self.solve_build(&of, build.name.as_deref(), roots, via.clone(), target) {
                    // All else in a lock can still be installed.
                    Err(Failure::Conflict(why)) if matches!(via, Via::Lockfile(_)) => {
                        self.warn_of_conflict(&format!("{of} cannot be built"), &why);
                        break;
                    }
                    solved => solved?,
                }
            }
        }
        Ok(())
    }

    /// The requirements to solve, as they are written, but for those that are denied.
    fn roots(&mut self, lockfile: &Lockfile, targets: &[&Target]) -> Result<Vec<Requirement>, Failure> {
        let written = lockfile.requirements.iter().map(|entry| (Requirement::from(entry), &entry.place));
        let written = written.chain(lockfile.needs.iter().map(|need| (need.requirement.clone(), &need.place)));
        let mut needed = Vec::new();
        for (requirement, place) in written {
            let asked = self.settings.rewrite(std::slice::from_ref(&requirement));
            let holds = |asked: &Requirement| targets.iter().any(|target| asked.holds(target) != Truth::No);
            if let Some(asked) = asked.into_iter().find(holds) {
                for target in targets.iter().filter(|target| !asked.is_url && asked.holds(target) == Truth::Yes) {
                    narrowed::foresee(self.cache, &self.settings, &asked, target);
                }
                needed.push((requirement, asked, place));
            }
        }
        let mut roots = Vec::new();
        for (requirement, asked, place) in needed {
            if !asked.is_url {
                if self.is_denied(&asked, place)? {
                    continue;
                }
                self.require_name(&asked, place, targets)?;
            }
            roots.push(requirement);
        }
        Ok(roots)
    }

    /// Fails at the first name that the upstream lacks, before it is asked about thousands more.
    fn require_name(&self, wanted: &Requirement, place: &str, targets: &[&Target]) -> Result<(), Failure> {
        let catalog = self.cache.catalog(&wanted.name)?;
        if catalog.versions().next().is_none() && targets.iter().any(|target| wanted.holds(target) == Truth::Yes) {
            let why = catalog.why_none(wanted, self.targets);
            return Err(Failure::Conflict(format!("{place}: cannot pin pypi:{}: {why}", wanted.name)));
        }
        Ok(())
    }

    /// Each input is solved alone, so two that differ on a name may have no pins that suit both at once.
    fn compare_with_other_inputs(&mut self, entry: &str, solution: &Solution, target: &Target) {
        let local = self.settings.local_versions.iter().filter_map(|(name, version)| Some((name, version.as_ref()?)));
        for (name, version) in solution.choices.iter().map(|(name, choice)| (name, &choice.version)).chain(local) {
            let first = self.solved.entry((name.clone(), target.to_string()));
            let (other, theirs) = first.or_insert_with(|| (entry.to_owned(), version.clone()));
            if theirs != version && self.differing.insert((other.clone(), entry.to_owned())) {
                self.warnings.insert(format!(
                    "{other} gets {name} {theirs} and {entry} gets {version}: each is solved alone, so one command \
                     that installs both may fail. Allow one requirements file in their place, with a `-r FILE` or \
                     `-e DIR` line for each. If they are never installed together, give each its own list"
                ));
            }
        }
    }

    /// The solver cannot bring what a release asks of a local project's extras, or hold it to an unknown version.
    fn check_locals(&mut self, lockfile: &Lockfile, solution: &Solution, target: &Target) -> Result<(), Error> {
        for choice in solution.choices.values().filter(|_| !lockfile.local_extras.is_empty()) {
            let metadata = self.cache.metadata(choice, target)?;
            for (wanted, version) in self.settings.asked_of_locals(&metadata.requires) {
                if version.is_none() && !wanted.specifiers().is_empty() && wanted.holds(target) != Truth::No {
                    self.warnings.insert(format!(
                        "{} needs {wanted}, and only a build would tell the local {}'s version. If that does not \
                         fit, limit {} in the input to a release that takes it",
                        choice.package(),
                        wanted.name,
                        choice.catalog.name
                    ));
                }
            }
            for wanted in metadata.requires.iter().filter(|wanted| wanted.holds(target) != Truth::No) {
                let Some(taken) = lockfile.local_extras.get(&wanted.name) else { continue };
                self.warnings.extend(wanted.extras().filter(|extra| !taken.contains(*extra)).map(|extra| {
                    let (package, name) = (choice.package(), &wanted.name);
                    format!("{package} needs the local {name}'s extra `{extra}`. Add that where the input names {name}")
                }));
            }
        }
        Ok(())
    }

    fn warn_of_conflict(&mut self, what: &str, why: &str) {
        self.warnings.insert(format!("{what}: {}", why.lines().map(str::trim).collect::<Vec<_>>().join(" ")));
    }
}
