//! Says why there is no solution, and what would give one.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use pubgrub::{DefaultStringReporter, DerivationTree, Derived, External, Ranges, Reporter, Term};
use uv_pep440::{Version, strip_local_version_sentinels};

use super::catalog::Obstacle;
use super::provider::{Attempt, Node};
use super::{Catalog, Requirement, Target};
use crate::text::clip;

/// How many of the solver's first and last sentences are shown.
const SENTENCES: usize = 6;
const SENTENCE_LIMIT: usize = 600;

type Tree<P> = DerivationTree<P, Ranges<Version>, String>;

pub(super) fn conflict(attempt: &Attempt, tree: Tree<Node>) -> String {
    let mut wording = Wording { attempt, shared: HashMap::new(), lacking: BTreeMap::new() };
    let tree = wording.reword(&tree);
    let reasoning = DefaultStringReporter::report(&tree);
    let mut lines: Vec<_> =
        reasoning.lines().filter(|line| !line.is_empty()).map(|line| clip(line, SENTENCE_LIMIT)).collect();
    if lines.len() > 2 * SENTENCES {
        lines.splice(SENTENCES..lines.len() - SENTENCES, ["..."]);
    }
    let (subject, target) = (attempt.problem.subject, attempt.problem.target);
    let reasoning = lines.join("\n  ").replace(&format!("{subject} * is forbidden"), "there is no solution");
    let mut text = format!("cannot solve {subject} for {target}:\n  {reasoning}");
    for (name, range) in &wording.lacking {
        if let Ok(catalog) = attempt.source.catalog(name) {
            let hints = catalog.hints(range, &attempt.asked(name), std::slice::from_ref(target));
            text.extend(hints.iter().map(|hint| format!("\n{hint}")));
        }
    }
    for choice in attempt.barred {
        text += &format!(
            "\n{} might do, but it is an sdist whose dependencies are unknown (a dry run downloads none). To use it, \
             write them under [pypi]: {}",
            choice.package(),
            choice.rule_with("requires")
        );
    }
    text + "\nLoosen what conflicts, or narrow `python` or `platforms`. Rules that are never installed together \
            can have `resolve = \"each\"`"
}

/// Restates a derivation with the versions that exist, in place of the solver's open intervals.
struct Wording<'a> {
    attempt: &'a Attempt<'a>,
    shared: HashMap<usize, Tree<String>>,
    /// Where the solver found no usable release.
    lacking: BTreeMap<String, Ranges<Version>>,
}

impl Wording<'_> {
    fn reword(&mut self, tree: &Tree<Node>) -> Tree<String> {
        let derived = match tree {
            Tree::External(fact) => return Tree::External(self.fact(fact)),
            Tree::Derived(derived) => derived,
        };
        if let Some(known) = derived.shared_id.and_then(|id| self.shared.get(&id)) {
            return known.clone();
        }
        let causes = [&derived.cause1, &derived.cause2];
        // That no final release lies between two that were tried goes without saying.
        let reworded = match causes.iter().position(|cause| self.is_gap(cause)) {
            Some(gap) => self.reword(causes[1 - gap]),
            None => Tree::Derived(Derived {
                terms: derived.terms.iter().map(|(node, term)| (self.name(node), self.term(node, term))).collect(),
                shared_id: derived.shared_id,
                cause1: Arc::new(self.reword(&derived.cause1)),
                cause2: Arc::new(self.reword(&derived.cause2)),
            }),
        };
        self.shared.extend(derived.shared_id.map(|id| (id, reworded.clone())));
        reworded
    }

    fn is_gap(&self, tree: &Tree<Node>) -> bool {
        let Tree::External(External::NoVersions(node, range)) = tree else { return false };
        let Node::Package(name, _) = node else { return false };
        let mut versions = self.versions(node);
        versions.retain(Version::is_stable);
        let is_met = |asked: &Requirement| versions.iter().any(|version| asked.admits(version));
        !range.is_empty()
            && !versions.iter().any(|version| range.contains(version))
            && self.attempt.asked(name).iter().all(is_met)
    }

    fn fact(&mut self, fact: &External<Node, Ranges<Version>, String>) -> External<String, Ranges<Version>, String> {
        match fact {
            External::NotRoot(node, version) => External::NotRoot(self.name(node), version.clone()),
            External::NoVersions(node, range) => {
                if let Node::Package(name, _) = node {
                    let lacking = self.lacking.entry(name.clone()).or_insert_with(Ranges::empty);
                    *lacking = lacking.union(range);
                }
                External::NoVersions(format!("{node} that can be pinned"), self.existing(node, range))
            }
            External::FromDependencyOf(node, range, needed, bounds) => {
                let bounds = strip_local_version_sentinels(bounds);
                External::FromDependencyOf(self.name(node), self.existing(node, range), self.name(needed), bounds)
            }
            External::Custom(node, range, why) => {
                External::Custom(self.name(node), self.existing(node, range), why.clone())
            }
        }
    }

    fn name(&self, node: &Node) -> String {
        if *node == Node::Root { self.attempt.problem.subject.to_owned() } else { node.to_string() }
    }

    fn term(&self, node: &Node, term: &Term<Ranges<Version>>) -> Term<Ranges<Version>> {
        match term {
            Term::Positive(range) => Term::Positive(self.existing(node, range)),
            Term::Negative(range) => Term::Negative(strip_local_version_sentinels(range)),
        }
    }

    fn existing(&self, node: &Node, range: &Ranges<Version>) -> Ranges<Version> {
        match node {
            Node::Root => Ranges::full(),
            _ if range.iter().count() < 2 => strip_local_version_sentinels(range),
            _ => strip_local_version_sentinels(&range.simplify(self.versions(node).iter())),
        }
    }

    fn versions(&self, node: &Node) -> Vec<Version> {
        let Node::Package(name, _) = node else { return Vec::new() };
        self.attempt.source.catalog(name).map(|catalog| catalog.versions().cloned().collect()).unwrap_or_default()
    }
}

impl Catalog {
    /// Why nothing meets a requirement on any of `targets`, with the ways out.
    pub fn why_none(self: &Arc<Self>, wanted: &Requirement, targets: &[Target]) -> String {
        let asked = std::slice::from_ref(wanted);
        let hints = self.hints(&wanted.range, asked, targets);
        if !hints.is_empty() {
            return hints.join("\n");
        }
        let newest: Vec<_> = self.versions().rev().take(5).map(ToString::to_string).collect();
        format!("no release of pypi:{} matches. Its newest are {}", self.name, newest.join(", "))
    }

    /// For each cause that keeps releases in `range` out, the newest of them and the way out.
    fn hints(self: &Arc<Self>, range: &Ranges<Version>, asked: &[Requirement], targets: &[Target]) -> Vec<String> {
        let (name, upstream) = (&self.name, &self.terms.upstream);
        if self.terms.deny.iter().any(|pattern| pattern.matches(&self.package(&Version::new([0])).without_version())) {
            return vec![format!("pypi:{name} is denied. Remove the denial, or what needs it")];
        }
        if self.versions().next().is_none() {
            return vec![match self.project.as_ref().map(|project| &project.status) {
                None => format!(
                    "the upstream `{upstream}` has no pypi:{name}. Check the spelling, or give it a rule that \
                     names its `upstream`"
                ),
                Some(Some(status)) => format!("pypi:{name} is {status} at the upstream `{upstream}`, and has no files"),
                Some(None) => format!(
                    "the upstream `{upstream}` lists no wheel or sdist of pypi:{name}. One whose hash is malformed, or \
                     is ruled out by `--hash`, does not count"
                ),
            }];
        }
        let mut seen = BTreeSet::new();
        let passed_over = self.versions().rev().filter(|version| range.contains(*version)).filter_map(|version| {
            let obstacles =
                targets.iter().filter_map(|target| Some((self.choose(version, asked, target).err()?, target)));
            let (obstacle, target) =
                obstacles.max_by_key(|(obstacle, _)| *obstacle).filter(|(nearest, _)| seen.insert(*nearest))?;
            Some(format!("{} {}", self.package(version), obstacle.advice(target)))
        });
        passed_over.collect()
    }
}

impl Obstacle {
    /// Follows the name of the release.
    pub fn advice(self, target: &Target) -> String {
        match self {
            Self::Platform => format!("has no file for {target}. Change `python` or `platforms`"),
            Self::Python => format!("needs another Python than that of {target}. Change `python`"),
            Self::OnlySdist => format!("has only an sdist for {target}. Set `sdists = \"needed\"`"),
            Self::Prerelease => "is a pre-release. A rule that names it exactly pins it".into(),
            Self::Yanked => "is yanked. A rule that names it exactly pins it".into(),
            Self::Date(objection) => objection.into(),
            Self::Denied => "is denied. Remove the denial, or what needs it".into(),
        }
    }
}
