//! Plans the `[pypi]` rules.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::plan::{Group, Planner};
use crate::ecosystems::PYPI;
use crate::ecosystems::pypi::rule::PypiRule;
use crate::ecosystems::pypi::solve::{Catalog, Choice, Failure, Ranges, Requirement, Source, Target, Version};
use crate::error::{Error, Result};
use crate::model::{Keep, Rule, Terms, Via};
use crate::policy::allowlist::Resolve;
use crate::resolve::require_upstream;

/// A rule that something meets.
struct Met<'a> {
    terms: &'a PypiRule,
    wanted: Requirement,
    catalog: Arc<Catalog>,
    place: String,
    /// Where it has a file.
    targets: Vec<&'a Target>,
}

impl<'a> Planner<'a> {
    pub fn add_rules(&mut self) -> Result<()> {
        let allowlist = self.request.allowlist();
        let wanted: Vec<_> =
            allowlist.rules::<PypiRule>().iter().map(|rule| self.announce(rule)).collect::<Result<_>>()?;
        let mut rules = Vec::new();
        for (rule, wanted) in allowlist.rules::<PypiRule>().iter().zip(wanted) {
            match rule.terms.files.is_empty() {
                true => rules.extend(self.meet(rule, wanted)?),
                false => self.add_named_files(rule, &wanted)?,
            }
        }
        let together = allowlist.resolve == Resolve::Together;
        if together {
            self.targets.iter().try_for_each(|target| self.add_together(&rules, target))?;
        }
        for rule in &rules {
            if !together || !rule.terms.dependencies || self.cache.rules(&rule.wanted.name).len() > 1 {
                rule.targets.iter().try_for_each(|target| self.add_alone(rule, &rule.wanted, false, target))?;
            }
            self.add_kept_versions(rule)?;
        }
        Ok(())
    }

    /// Checks what the allowlist's reader cannot, and starts the fetching.
    fn announce(&self, rule: &Rule<PypiRule>) -> Result<Requirement> {
        let (place, terms) = (self.request.allowlist().place(rule), &rule.terms);
        let wrong = |why| Error::usage(format!("{place}: {why}"));
        require_upstream(&self.cache.job.session.config, PYPI, &terms.upstream, &place)?;
        for text in terms.requires.iter().chain(&terms.build_requires).flatten() {
            text.parse::<Requirement>().map_err(wrong)?;
        }
        let wanted = Requirement::of_rule(&rule.name, &terms.version, &terms.extras).map_err(wrong)?;
        if terms.has_dependencies() {
            self.cache.guess(&wanted, self.targets);
        } else {
            self.cache.load_ahead(&rule.name);
        }
        Ok(wanted)
    }

    fn add_named_files(&mut self, rule: &Rule<PypiRule>, wanted: &Requirement) -> Result<()> {
        let place = self.request.allowlist().place(rule);
        if self.is_denied(wanted, &place)? {
            return Ok(());
        }
        let catalog = self.cache.catalog(&rule.name)?;
        for name in &rule.terms.files {
            let cannot = |why| Error::failed(format!("{place}: cannot pin {name:?} of pypi:{wanted}: it {why}"));
            self.pick_files(&catalog.named_file(wanted, name).map_err(cannot)?, Via::Rule);
        }
        Ok(())
    }

    /// A rule needs a file for some target, not for all: a package may be for Windows, or for recent Pythons.
    fn meet(&mut self, rule: &'a Rule<PypiRule>, wanted: Requirement) -> Result<Option<Met<'a>>> {
        let place = self.request.allowlist().place(rule);
        if self.is_denied(&wanted, &place)? {
            return Ok(None);
        }
        let catalog = self.cache.catalog(&rule.name)?;
        let (targets, lacking): (Vec<_>, Vec<_>) =
            self.targets.iter().partition(|target| catalog.best(&wanted, &[], target).is_some());
        if targets.is_empty() {
            return Err(Error::failed(format!(
                "{place}: cannot pin pypi:{wanted}: {}",
                catalog.why_none(&wanted, self.targets)
            )));
        }
        if let Some(first) = lacking.first() {
            let others = Some(lacking.len() - 1).filter(|count| *count > 0).map(|count| format!(" and {count} more"));
            self.warnings
                .insert(format!("{place}: pypi:{wanted} has no file for {first}{}", others.unwrap_or_default()));
        }
        Ok(Some(Met { terms: &rule.terms, wanted, catalog, place, targets }))
    }

    /// Several rules for one name cannot all be installed at once, so here any of them will do.
    fn add_together(&mut self, rules: &[Met], target: &'a Target) -> Result<()> {
        let (mut joined, mut positions) = (Vec::<(Requirement, bool)>::new(), HashMap::new());
        for rule in rules.iter().filter(|rule| rule.targets.iter().any(|own| std::ptr::eq(*own, target))) {
            let position = *positions.entry(&rule.wanted.name).or_insert(joined.len());
            match joined.get_mut(position) {
                Some(known) => *known = (known.0.clone().or(&rule.wanted), known.1 && rule.terms.dependencies),
                None => joined.push((rule.wanted.clone(), rule.terms.dependencies)),
            }
        }
        let part = |with: bool| {
            joined
                .iter()
                .filter(|(_, dependencies)| *dependencies == with)
                .map(|(wanted, _)| wanted.clone())
                .collect::<Vec<_>>()
        };
        let subject = &self.request.allowlist().path.display().to_string();
        self.solve(
            &Group { subject, roots: &part(true), constraints: &part(false), via: Via::Rule, reuse: false },
            target,
        )?;
        Ok(())
    }

    fn add_alone(&mut self, rule: &Met, wanted: &Requirement, reuse: bool, target: &'a Target) -> Result<(), Failure> {
        if rule.terms.dependencies {
            let roots = std::slice::from_ref(wanted);
            self.solve(&Group { subject: &rule.place, roots, constraints: &[], via: Via::Rule, reuse }, target)?;
        } else {
            self.pick_alone(&rule.place, &rule.catalog, wanted, target);
        }
        Ok(())
    }

    fn add_kept_versions(&mut self, rule: &Met<'a>) -> Result<()> {
        let count = match rule.terms.keep {
            Keep::Newest(1) => return Ok(()),
            Keep::Newest(count) => count,
            Keep::All => usize::MAX,
        };
        let (catalog, asked, mut seen) = (&rule.catalog, std::slice::from_ref(&rule.wanted), HashSet::new());
        let versions = catalog.kept(&Ranges::full()).into_iter().chain(catalog.versions().rev().cloned());
        let versions = versions.filter(|version| rule.wanted.admits(version) && seen.insert(version.clone()));
        // A catalogue has too many choices to hold them all, so each is made again when its turn comes.
        let choices = |version: &Version| {
            let choose = |target: &&'a Target| Some((catalog.choose(version, asked, target).ok()?, *target));
            rule.targets.iter().filter_map(choose).collect::<Vec<_>>()
        };
        let mut chosen = Vec::new();
        for (choices, version) in versions.map(|it| (choices(&it), it)).filter(|it| !it.0.is_empty()).take(count) {
            if rule.terms.dependencies {
                self.foresee_release(choices);
            }
            chosen.push(version);
        }
        for (choice, target) in chosen.iter().flat_map(choices) {
            match self.add_alone(rule, &rule.wanted.at(&choice.version), true, target) {
                // One old release with dependencies that are gone should not fail a whole catalogue.
                Err(Failure::Conflict(_)) => {
                    let package = choice.package();
                    self.warnings
                        .insert(format!("{}: {package} is pinned, but its dependencies cannot be solved", rule.place));
                    self.pick(&choice, Via::Rule, target);
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// One wheel's metadata stands for a release's others on its platform.
    fn foresee_release(&self, choices: Vec<(Choice, &Target)>) {
        let mut hosts = HashSet::new();
        for (choice, target) in choices {
            if choice.files[0].is_wheel() && hosts.insert(target.host()) {
                self.cache.foresee_metadata(choice, target);
            }
        }
    }
}
