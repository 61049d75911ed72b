//! Chooses the releases and files that an installer needs, with PubGrub, for one Python and platform at a time.
//! Pages and metadata come from a [`Source`]; nothing here knows the network, and nothing is executed.

mod catalog;
mod explain;
mod fallbacks;
mod metadata;
mod provider;
mod pyproject;
mod pythons;
mod requirement;
mod script;
mod sdist;
mod setuptools;
mod solver;
mod target;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use pubgrub::Ranges;
pub use uv_pep440::Version;

pub use self::catalog::{Catalog, Obstacle, Offer, SdistUse, Terms, within};
pub use self::metadata::Metadata;
pub use self::pyproject::PyProject;
pub use self::requirement::Requirement;
pub use self::sdist::{Sdist, SdistFiles};
pub use self::setuptools::stated;
pub use self::solver::Solver;
pub use self::target::{Host, Target, Truth};
use crate::error::{Error, Result};
use crate::model::DEFAULT_UPSTREAM;

/// What the solver reads. The first two may block; the others only hint at what will be asked next.
pub trait Source {
    fn catalog(&self, name: &str) -> Result<Arc<Catalog>>;
    fn metadata(&self, choice: &Choice, target: &Target) -> Result<Arc<Metadata>>;
    fn foresee(&self, requirement: &Requirement, target: &Target);
    fn foresee_metadata(&self, choice: Choice, target: &Target);
}

pub struct Problem<'a> {
    /// What asks for the roots, as explanations name it.
    pub subject: &'a str,
    pub roots: &'a [Requirement],
    /// These narrow a name's versions without asking for it.
    pub constraints: &'a [Requirement],
    pub target: &'a Target,
    pub preferred: &'a Preferred<'a>,
}

/// The versions of a name to try before its newest, best first. Those outside the range may be left out.
pub type Preferred<'a> = dyn Fn(&Catalog, &Ranges<Version>) -> Vec<Version> + 'a;

/// A release, and its files for one target, wheels first.
#[derive(Clone)]
pub struct Choice {
    pub catalog: Arc<Catalog>,
    pub version: Version,
    pub files: Vec<Offer>,
}

#[derive(Default)]
pub struct Solution {
    pub choices: BTreeMap<String, Choice>,
    /// Each name that was chosen, with a requirement of its release that holds on the target.
    pub edges: Vec<(String, Requirement)>,
    /// Likewise where the marker cannot be decided. These are not solved, since they may contradict each other.
    pub undecided: Vec<(String, Requirement)>,
    /// The target in two parts, if this does not hold alike for all its patch releases. Each is then to be solved.
    pub division: Option<[Target; 2]>,
}

pub enum Failure {
    /// There is no solution: the solver's reasoning, and the ways out.
    Conflict(String),
    Source(Error),
}

impl Choice {
    pub fn package(&self) -> crate::model::Package {
        self.catalog.package(&self.version)
    }

    /// The target in two parts, if some of its patch releases cannot have one of the files.
    pub fn divides(&self, target: &Target) -> Option<[Target; 2]> {
        self.files.iter().find_map(|file| target.divide_by_python(file.requires_python()))
    }

    /// The line of an allowlist that gives this release a list of requirements under `key`. It may replace the
    /// release's rule, so it keeps that rule's other terms.
    pub fn rule_with(&self, key: &str) -> String {
        let (Catalog { name, terms, .. }, version) = (&*self.catalog, self.version.to_string());
        let rule = terms.rules.iter().find(|(versions, _)| versions.matches(&version));
        let mut kept = rule.map(|(_, keys)| keys.clone()).unwrap_or_default();
        kept.remove(key);
        if terms.upstream != DEFAULT_UPSTREAM {
            kept.insert("upstream".into(), terms.upstream.as_str().into());
        }
        let kept: Vec<_> = kept.iter().map(|(key, value)| format!(", {key} = {value}")).collect();
        let name = toml_edit::Key::new(name);
        format!("`{} = {{ version = \"=={version}\", {key} = [\"NAME\"]{} }}`", name.display_repr(), kept.concat())
    }
}

/// The lenient parsers log each repair, in the package's own words.
pub(super) fn quietly<T>(parse: impl FnOnce() -> T) -> T {
    // Making a subscriber, even an empty one, has every place that logs asked again under one lock.
    tracing::dispatcher::with_default(&tracing::Dispatch::none(), parse)
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Source(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Conflict(explanation) => Self::failed(explanation),
            Failure::Source(error) => error,
        }
    }
}
