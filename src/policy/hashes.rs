//! `sha256` in a rule: of the versions that the rule admits, only files with these digests are pinned and served.

use std::collections::HashMap;

use super::Allowlist;
use crate::model::{Package, Row, Rule};

/// The rules of one allowlist that have digests, by folded name.
pub struct Hashes<'a>(HashMap<Package, Vec<&'a Rule>>);

impl<'a> Hashes<'a> {
    pub fn of(list: &'a Allowlist) -> Self {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for (ecosystem, rule) in list.all_rules().filter(|(_, rule)| !rule.terms.digests().is_empty()) {
            by_name.entry(Package::new(ecosystem, &rule.name, None).folded_name()).or_default().push(rule);
        }
        Self(by_name)
    }

    /// The line of a rule that keeps this row out, unless another that admits its version lists it.
    pub fn excluding(&self, row: Row<'_>) -> Option<usize> {
        let rules = self.0.get(&row.package().folded_name())?.iter().filter(|rule| rule.admits(row.pin));
        let line = rules.clone().next()?.line;
        let mut own = rules.filter(|rule| rule.terms.names_file(&row.artifact.name));
        own.all(|rule| !rule.terms.digests().contains(&row.sha256())).then_some(line)
    }
}
