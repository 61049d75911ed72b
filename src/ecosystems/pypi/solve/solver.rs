//! Runs attempts until one gives a solution that sets no name back further than it must.

use pubgrub::PubGrubError;
use uv_pep440::Version;

use super::fallbacks::Setback;
use super::provider::{Attempt, Node, Stop, too_many};
use super::{Failure, Problem, Solution, Source, explain};
use crate::error::Error;

/// The most releases that one attempt may look at.
const RELEASE_LIMIT: usize = 20_000;
/// How often a solved problem is tried again for later releases, and the most releases of each such attempt.
const RETRY_LIMIT: usize = 8;
const RETRY_RELEASE_LIMIT: usize = 1000;

/// Solves one problem after another, and remembers which names are hard to place.
pub struct Solver<'a> {
    source: &'a dyn Source,
    first: Vec<String>,
}

impl<'a> Solver<'a> {
    pub fn new(source: &'a dyn Source) -> Self {
        Self { source, first: Vec::new() }
    }

    /// The first solution may have sent one name years back to keep another at its newest. Each such name gets a try
    /// at a later release, which is taken if that sets nothing back as far.
    pub fn solve(&mut self, problem: &Problem) -> Result<Solution, Failure> {
        if let Some(why) = too_many(problem.roots.iter().chain(problem.constraints)) {
            return Err(Error::usage(format!("{} {why}. Join them into ranges", problem.subject)).into());
        }
        let (mut solution, mut setbacks) = self.search(problem, RELEASE_LIMIT)?;
        let (mut constraints, mut tried) = (problem.constraints.to_vec(), Vec::new());
        for _ in 0..RETRY_LIMIT {
            let Some(worst) = setbacks.iter().find(|setback| !tried.contains(&setback.later)) else { break };
            tried.push(worst.later.clone());
            let raised: Vec<_> = constraints.iter().chain([&worst.later]).cloned().collect();
            let mut again = Self { source: self.source, first: vec![worst.later.name.clone()] };
            match again.search(&Problem { constraints: &raised, ..*problem }, RETRY_RELEASE_LIMIT) {
                Ok(found) if found.1.iter().map(|new| new.time).lt(setbacks.iter().map(|old| old.time)) => {
                    ((solution, setbacks), constraints, *self) = (found, raised, again);
                }
                Err(Failure::Source(error)) => return Err(error.into()),
                _ => {}
            }
        }
        Ok(solution)
    }

    fn search(&mut self, problem: &Problem, limit: usize) -> Result<(Solution, Vec<Setback>), Failure> {
        let mut barred = Vec::new();
        loop {
            let attempt = Attempt::new(self.source, problem, &self.first, &barred, limit);
            let stop = match pubgrub::resolve(&attempt, Node::Root, Version::new([0])) {
                Ok(selected) => {
                    let solution = attempt.solution(selected.into_iter().collect())?;
                    let Some(choice) = attempt.unknown_fallback(&solution)? else {
                        let setbacks = attempt.setbacks(&solution);
                        return Ok((solution, setbacks));
                    };
                    barred.push(choice.clone());
                    Stop::Promote(choice.catalog.name.clone())
                }
                Err(PubGrubError::NoSolution(tree)) => {
                    return Err(Failure::Conflict(explain::conflict(&attempt, tree)));
                }
                Err(PubGrubError::ErrorRetrievingDependencies { source: stop, .. })
                | Err(PubGrubError::ErrorChoosingVersion { source: stop, .. })
                | Err(PubGrubError::ErrorInShouldCancel(stop)) => stop,
            };
            match stop {
                Stop::Promote(name) => self.first.push(name),
                Stop::GaveUp(why) => return Err(Failure::Conflict(why)),
                Stop::Source(error) => return Err(error.into()),
            }
        }
    }
}
