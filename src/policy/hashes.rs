//! `sha256` in a rule: of the versions that the rule admits, only files with these digests are pinned and served.

use std::collections::HashMap;

use super::Allowlist;
use super::rules::{CargoRule, PypiRule, Rule};
use crate::digest::Digest;
use crate::ecosystem::{cargo, pypi};

/// The rules of one allowlist that have digests, by name.
#[derive(Default)]
pub struct Hashes<'a> {
    pypi: HashMap<&'a str, Vec<&'a Rule<PypiRule>>>,
    cargo: HashMap<String, Vec<&'a Rule<CargoRule>>>,
}

impl<'a> Hashes<'a> {
    pub fn of(list: &'a Allowlist) -> Self {
        let mut hashes = Self::default();
        for rule in list.pypi.iter().filter(|rule| !rule.terms.sha256.is_empty()) {
            hashes.pypi.entry(&rule.name).or_default().push(rule);
        }
        for rule in list.cargo.iter().filter(|rule| !rule.terms.sha256.is_empty()) {
            hashes.cargo.entry(cargo::fold(&rule.name)).or_default().push(rule);
        }
        hashes
    }

    /// The line of a rule that keeps this file out, unless another that admits its version lists it.
    pub fn excluding_file(&self, release: &pypi::Release, file: &pypi::Distribution) -> Option<usize> {
        let rules = self.pypi.get(release.name.as_str())?.iter().filter(|rule| rule.admits(release));
        excluding(rules.map(|rule| (rule.line, &rule.terms.sha256)), file.sha256)
    }

    pub fn excluding_crate(&self, pin: &cargo::Crate) -> Option<usize> {
        let rules = self.cargo.get(&cargo::fold(&pin.name))?.iter().filter(|rule| rule.admits(pin));
        excluding(rules.map(|rule| (rule.line, &rule.terms.sha256)), pin.sha256)
    }
}

fn excluding<'a>(mut rules: impl Iterator<Item = (usize, &'a Vec<Digest>)> + Clone, digest: Digest) -> Option<usize> {
    let (line, _) = rules.clone().next()?;
    rules.all(|(_, digests)| !digests.contains(&digest)).then_some(line)
}
