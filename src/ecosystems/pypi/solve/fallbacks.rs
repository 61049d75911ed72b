//! Finds where a solution fell back: to a release other than the best that its own requirements admit.

use std::cmp::Reverse;
use std::collections::HashMap;

use jiff::SignedDuration;
use pubgrub::Ranges;
use uv_pep440::Version;

use super::provider::Attempt;
use super::{Choice, Requirement, Solution, Truth};
use crate::error::Result;

/// Falling back further than this is worth a search for another solution.
const LONG: SignedDuration = SignedDuration::from_hours(365 * 24);

pub(super) struct Setback {
    /// From the chosen release's upload to that of the best.
    pub time: SignedDuration,
    /// What admits only later releases than the chosen one.
    pub later: Requirement,
}

impl Attempt<'_> {
    /// A fallback whose dependencies are unknown. A better release was given up for what it needs, and this one
    /// only seems to need less.
    pub fn unknown_fallback<'s>(&self, solution: &'s Solution) -> Result<Option<&'s Choice>> {
        let (admitted, target) = (self.admitted(solution), self.problem.target);
        for (name, choice) in &solution.choices {
            if !self.source.metadata(choice, target)?.is_dynamic {
                continue;
            }
            for better in self.better_than(choice, &admitted[name.as_str()]) {
                if self.objection(&better, &*self.source.metadata(&better, target)?).is_none() {
                    return Ok(Some(choice));
                }
            }
        }
        Ok(None)
    }

    /// The long ones, longest first. An upstream without upload times has none.
    pub fn setbacks(&self, solution: &Solution) -> Vec<Setback> {
        let admitted = self.admitted(solution);
        let setback = |(name, choice): (&String, &Choice)| {
            let best = self.better_than(choice, &admitted[name.as_str()]).into_iter().next()?;
            let time = best.files[0].uploaded()?.duration_since(choice.files[0].uploaded()?);
            let later = format!("{name}>{}", choice.version.clone().without_local()).parse().ok()?;
            (time > LONG).then_some(Setback { time, later })
        };
        let mut setbacks: Vec<_> = solution.choices.iter().filter_map(setback).collect();
        setbacks.sort_by_key(|setback| Reverse(setback.time));
        setbacks
    }

    /// What the roots, the constraints and the chosen releases leave of each name.
    fn admitted<'s>(&'s self, solution: &'s Solution) -> HashMap<&'s str, Ranges<Version>> {
        let holds = |constraint: &&Requirement| constraint.holds(self.problem.target) == Truth::Yes;
        let given = self.problem.roots.iter().chain(self.problem.constraints.iter().filter(holds));
        let mut admitted: HashMap<_, _> = solution.choices.keys().map(|name| (name.as_str(), Ranges::full())).collect();
        for requirement in given.chain(solution.edges.iter().map(|(_, requirement)| requirement)) {
            if let Some(range) = admitted.get_mut(requirement.name.as_str()) {
                *range = range.intersection(&requirement.range);
            }
        }
        admitted
    }

    /// The releases in `range` that come before `choice`, best first.
    fn better_than(&self, choice: &Choice, range: &Ranges<Version>) -> Vec<Choice> {
        let (asked, preferred) = (self.asked(&choice.catalog.name), (self.problem.preferred)(&choice.catalog, range));
        let ranked = choice.catalog.ranked(range, &asked, &preferred, self.problem.target);
        ranked.take_while(|better| better.version != choice.version).collect()
    }
}
