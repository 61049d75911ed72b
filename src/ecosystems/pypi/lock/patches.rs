//! Serves every patch release of a Python: where a pin holds for only some, the others are solved apart.

use std::sync::Arc;

use super::plan::{Group, Planner};
use crate::ecosystems::pypi::solve::{Catalog, Choice, Failure, Requirement, Solution, Source, Target, Truth};
use crate::model::Via;

impl Planner<'_> {
    /// Gives the solution for the newest part that has one. Another part without one is a warning.
    pub fn solve_parts(&mut self, group: &Group, parts: &[Target]) -> Result<Solution, Failure> {
        let (mut solutions, mut conflicts) = (Vec::new(), Vec::new());
        for part in parts {
            // A root that is not for this part must not cost it the others.
            let mut roots = Vec::new();
            for root in group.roots {
                let is_sure = root.holds(part) == Truth::Yes && !root.is_url;
                if is_sure && self.cache.catalog(&root.name)?.best(root, &[], part).is_none() {
                    self.warn_unserved(group.subject, root, part);
                } else {
                    roots.push(root.clone());
                }
            }
            match self.solve(&Group { roots: &roots, via: group.via.clone(), ..*group }, part) {
                Err(Failure::Conflict(why)) => conflicts.push(why),
                solved => solutions.push(solved?),
            }
        }
        let solution = solutions.into_iter().next().ok_or_else(|| Failure::Conflict(conflicts.join("\n")))?;
        self.warnings.extend(conflicts.iter().map(|why| why.lines().map(str::trim).collect::<Vec<_>>().join(" ")));
        Ok(solution)
    }

    /// Picks a rule's best release for each patch release, without dependencies.
    pub fn pick_alone(&mut self, place: &str, catalog: &Arc<Catalog>, wanted: &Requirement, target: &Target) {
        let Some(choice) = catalog.best_or_kept(wanted, target) else {
            return self.warn_unserved(place, wanted, target);
        };
        match choice.divides(target) {
            Some(parts) => parts.iter().for_each(|part| self.pick_alone(place, catalog, wanted, part)),
            None => self.pick(&choice, Via::Rule, target),
        }
    }

    /// Warns of the patch releases that need a lockfile's entry and cannot install it.
    pub fn check_patches(&mut self, place: &str, wanted: &Requirement, choice: &Choice, target: &Target) {
        if wanted.holds(target) == Truth::No {
            return;
        }
        if !choice.files.iter().any(|file| target.meets(file.requires_python())) {
            return self.warn_unserved(place, wanted, target);
        }
        choice.divides(target).iter().flatten().for_each(|part| self.check_patches(place, wanted, choice, part));
    }

    fn warn_unserved(&mut self, place: &str, wanted: &Requirement, target: &Target) {
        self.warnings.insert(format!(
            "{place}: pypi:{wanted} has no file for {target}. Unless the sandboxes have another, change the version \
             that is asked for; if they do, narrow `python`"
        ));
    }
}
