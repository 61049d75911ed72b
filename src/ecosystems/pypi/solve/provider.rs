//! Drives PubGrub: which package to decide next, at which version, and what that version needs.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fmt;

use pubgrub::{Dependencies, DependencyProvider, PackageResolutionStatistics, Ranges};
use uv_normalize::ExtraName;
use uv_pep440::Version;

use super::{Choice, Metadata, Problem, Requirement, Solution, Source, Truth};
use crate::error::Error;

/// After this many of a name's releases, it is decided before the others. Otherwise an early choice would
/// push it back to some ancient release that merely states no bounds.
const TIME_LIMIT: usize = 5;
/// The most releases of one name whose metadata is fetched ahead while backtracking.
const LOOKAHEAD: usize = 48;
/// The most requirements for one name from one source. Their cost grows with the square of their number.
const PER_NAME_LIMIT: usize = 1000;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Node {
    Root,
    /// A package, or one of its extras.
    Package(String, Option<ExtraName>),
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Stop {
    #[error("{0} should be decided earlier")]
    Promote(String),
    #[error("{0}")]
    GaveUp(String),
    #[error(transparent)]
    Source(#[from] Error),
}

pub(super) struct Attempt<'a> {
    pub source: &'a dyn Source,
    pub problem: &'a Problem<'a>,
    first: &'a [String],
    /// The names whose releases count only if their dependencies are known, each with one that would otherwise do.
    pub barred: &'a [Choice],
    /// The problem's constraints that hold on its target, by name.
    constraints: HashMap<&'a str, Vec<&'a Requirement>>,
    names: RefCell<HashMap<String, Name>>,
    releases: Cell<usize>,
    /// The most releases that it may look at.
    limit: usize,
}

/// What an attempt has learnt about a name.
struct Name {
    /// When it was first asked for.
    order: usize,
    asked: Vec<Requirement>,
    tried: BTreeMap<Version, Choice>,
}

impl<'a> Attempt<'a> {
    pub fn new(
        source: &'a dyn Source,
        problem: &'a Problem<'a>,
        first: &'a [String],
        barred: &'a [Choice],
        limit: usize,
    ) -> Self {
        let mut constraints: HashMap<_, Vec<_>> = HashMap::new();
        for constraint in problem.constraints.iter().filter(|one| one.holds(problem.target) == Truth::Yes) {
            constraints.entry(constraint.name.as_str()).or_default().push(constraint);
        }
        Self { source, problem, first, barred, constraints, limit, names: RefCell::default(), releases: Cell::new(0) }
    }

    pub fn asked(&self, name: &str) -> Vec<Requirement> {
        self.names.borrow().get(name).map(|known| known.asked.clone()).unwrap_or_default()
    }

    fn tried(&self, name: &str, version: &Version) -> Choice {
        self.names.borrow()[name].tried[version].clone()
    }

    /// What a release adds for an extra, or needs without one, unless its marker is false.
    fn needs(&self, choice: &Choice, extra: Option<&ExtraName>) -> Result<Vec<(Requirement, Truth)>, Error> {
        let (target, metadata) = (self.problem.target, self.source.metadata(choice, self.problem.target)?);
        let judged = metadata.requires.iter().filter_map(|requirement| {
            let truth = requirement.holds_with(target, extra.map_or(&[], std::slice::from_ref));
            let added = extra.is_none() || truth != requirement.holds(target);
            (added && truth != Truth::No).then(|| (requirement.clone(), truth))
        });
        Ok(judged.collect())
    }

    /// Notes a requirement, and narrows the nodes that it asks for.
    fn ask(&self, requirement: &Requirement, nodes: &mut BTreeMap<Node, Ranges<Version>>) {
        let constraints = self.constraints.get(requirement.name.as_str()).into_iter().flatten().copied();
        let mut names = self.names.borrow_mut();
        let order = names.len();
        let name =
            names.entry(requirement.name.clone()).or_insert(Name { order, asked: Vec::new(), tried: BTreeMap::new() });
        let mut range = Ranges::full();
        for asked in constraints.chain([requirement]) {
            range = range.intersection(&asked.range);
            if !name.asked.contains(asked) {
                name.asked.push(asked.clone());
            }
        }
        for extra in requirement.extras.iter().cloned().map(Some).chain([None]) {
            let known = nodes.entry(Node::Package(requirement.name.clone(), extra)).or_insert_with(Ranges::full);
            *known = known.intersection(&range);
        }
        // Where releases are being tried one by one, guessing at each one's dependencies would be waste.
        if name.tried.len() < 2 {
            self.source.foresee(requirement, self.problem.target);
        }
    }

    pub fn solution(&self, selected: BTreeMap<Node, Version>) -> Result<Solution, Error> {
        let (mut solution, target) = (Solution::default(), self.problem.target);
        for (node, version) in selected {
            let Node::Package(name, extra) = node else { continue };
            let choice = self.tried(&name, &version);
            for (requirement, truth) in self.needs(&choice, extra.as_ref())? {
                if truth == Truth::Undecided && solution.division.is_none() {
                    solution.division = requirement.divides_with(target, extra.as_slice());
                }
                let list = if truth == Truth::Yes { &mut solution.edges } else { &mut solution.undecided };
                list.push((name.clone(), requirement));
            }
            if solution.division.is_none() {
                let python = &self.source.metadata(&choice, target)?.requires_python;
                solution.division = choice.divides(target).or_else(|| target.divide_by_python(python.as_deref()));
            }
            solution.choices.insert(name, choice);
        }
        Ok(solution)
    }

    /// Why a release will not do, whatever else is chosen.
    pub fn objection(&self, choice: &Choice, metadata: &Metadata) -> Option<String> {
        let (python, public) =
            (metadata.requires_python.as_deref(), |version: &Version| version.clone().without_local());
        if let Some(fault) = &metadata.fault {
            Some(format!("its metadata cannot be read: {fault}"))
        } else if let Some(own) = metadata.version.as_ref().filter(|own| public(own) != public(&choice.version)) {
            Some(format!("its metadata is that of version {}", crate::text::clip(&own.to_string(), 80)))
        } else if !self.problem.target.meets(python) {
            Some(format!("it needs Python {}", crate::text::clip(python?, 80)))
        } else if metadata.is_dynamic && self.barred.iter().any(|barred| barred.catalog.name == choice.catalog.name) {
            Some("its dependencies are unknown".into())
        } else {
            too_many(&metadata.requires).map(|why| format!("it {why}"))
        }
    }
}

impl DependencyProvider for Attempt<'_> {
    type P = Node;
    type V = Version;
    type VS = Ranges<Version>;
    type Priority = (bool, Reverse<usize>, Reverse<usize>, bool);
    type M = String;
    type Err = Stop;

    /// What has no choice, then what proved hard, then the order of asking, and an extra before its package.
    fn prioritize(&self, node: &Node, range: &Ranges<Version>, _: &PackageResolutionStatistics) -> Self::Priority {
        let Node::Package(name, extra) = node else {
            return (true, Reverse(0), Reverse(0), true);
        };
        let rank = self.first.iter().position(|first| first == name).unwrap_or(usize::MAX);
        (range.as_singleton().is_some(), Reverse(rank), Reverse(self.names.borrow()[name].order), extra.is_some())
    }

    fn choose_version(&self, node: &Node, range: &Ranges<Version>) -> Result<Option<Version>, Stop> {
        let Node::Package(name, _) = node else {
            return Ok(Some(Version::new([0])));
        };
        let catalog = self.source.catalog(name)?;
        let preferred = (self.problem.preferred)(&catalog, range);
        let mut names = self.names.borrow_mut();
        let Name { asked, tried, .. } = names.get_mut(name).expect("only what was asked for is chosen");
        let mut ranked = catalog.ranked(range, asked, &preferred, self.problem.target);
        let Some(choice) = ranked.next() else { return Ok(None) };
        let version = choice.version.clone();
        if tried.insert(version.clone(), choice).is_none() {
            self.releases.set(self.releases.get() + 1);
            if tried.len() > TIME_LIMIT && !self.first.contains(name) {
                return Err(Stop::Promote(name.clone()));
            }
            let ahead = (4 * (tried.len() - 1)).min(LOOKAHEAD);
            ranked.take(ahead).for_each(|next| self.source.foresee_metadata(next, self.problem.target));
        }
        Ok(Some(version))
    }

    fn get_dependencies(&self, node: &Node, version: &Version) -> Result<Dependencies<Node, Self::VS, String>, Stop> {
        let mut nodes = BTreeMap::new();
        let Node::Package(name, extra) = node else {
            self.problem.roots.iter().for_each(|root| self.ask(root, &mut nodes));
            return Ok(Dependencies::Available(nodes.into_iter().collect()));
        };
        let choice = self.tried(name, version);
        let metadata = self.source.metadata(&choice, self.problem.target)?;
        if let Some(objection) = self.objection(&choice, &metadata) {
            return Ok(Dependencies::Unavailable(format!("({objection})")));
        }
        let holds = |wanted: &Requirement| wanted.holds_with(self.problem.target, extra.as_slice()) == Truth::Yes;
        if let Some((wanted, local)) = metadata.unmet.iter().find(|(wanted, _)| holds(wanted)) {
            let wanted = wanted.unconditional();
            return Ok(Dependencies::Unavailable(format!("(it needs {wanted}, and the local one is {local})")));
        }
        nodes.insert(Node::Package(name.clone(), None), Ranges::singleton(version.clone()));
        for (requirement, truth) in self.needs(&choice, extra.as_ref())? {
            if truth == Truth::Yes && !requirement.is_url {
                self.ask(&requirement, &mut nodes);
            }
        }
        if nodes.remove(node).is_some_and(|own| !own.contains(version)) {
            return Ok(Dependencies::Unavailable("(it needs another version of itself)".into()));
        }
        Ok(Dependencies::Available(nodes.into_iter().collect()))
    }

    fn should_cancel(&self) -> Result<(), Stop> {
        if self.releases.get() <= self.limit {
            return Ok(());
        }
        let names = self.names.borrow();
        let hardest = names.iter().max_by_key(|(_, name)| name.tried.len()).map_or("", |(name, _)| name);
        Err(Stop::GaveUp(format!(
            "gave up solving {} after {} releases, most of them of {hardest}. Give it a lower bound in a rule, or use \
             `lockfiles`",
            self.problem.subject, self.limit
        )))
    }
}

pub(super) fn too_many<'a>(requirements: impl IntoIterator<Item = &'a Requirement>) -> Option<String> {
    let mut counts = HashMap::new();
    requirements.into_iter().find_map(|Requirement { name, .. }| {
        let count = counts.entry(name).and_modify(|count| *count += 1).or_insert(1);
        (*count > PER_NAME_LIMIT).then(|| format!("is over the limit of {PER_NAME_LIMIT} requirements for {name}"))
    })
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => f.write_str("the roots"),
            Self::Package(name, None) => f.write_str(name),
            Self::Package(name, Some(extra)) => write!(f, "{name}[{extra}]"),
        }
    }
}
