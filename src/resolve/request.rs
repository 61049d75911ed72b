//! All that one list asks for: its rules, and what its lockfiles and projects say. Reading it needs no network.

use std::any::Any;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;
use url::Url;

use super::lockfile::{Skipped, Unserved, Warning};
use super::{Asked, Inputs};
use crate::config::units::Period;
use crate::config::{Config, Upstream};
use crate::digest::Digest;
use crate::digest::stated::Checksum;
use crate::error::{Error, Result};
use crate::files;
use crate::model::{Ecosystem, Finding, FindingKind, Package, Pattern, Spec, Terms};
use crate::policy::allowlist::Scripts;
use crate::policy::{Allowlist, Approval, List, unapproved};
use crate::source_file::SourceFile;

const UNDATED: &str = "has no upload time at the upstream, and an unknown date never counts as old. Give it a \
                       rule with `min_age = \"0d\"`, or use an upstream that has upload times";
const UNDATED_AS_OF: &str = "has no upload time at the upstream, and an unknown date never counts as old. Remove \
                             `as_of`, or use an upstream that has upload times";
const TOO_YOUNG: &str = "is younger than `min_age`. Wait, or give it a rule with `min_age = \"0d\"`";
const TOO_LATE: &str = "was published after `as_of`. Ask for an older version, or move `as_of`";

pub struct Request {
    /// The list, and then those that it extends.
    pub family: Vec<Arc<List>>,
    pub now: Timestamp,
    /// The family's denials and tripwires, neither of which is ever served.
    pub deny: Vec<Pattern>,
    approvals: Vec<Approval>,
    inputs: Vec<Box<dyn Inputs>>,
}

/// The limits on a file's date.
#[derive(Debug, Clone, Copy)]
pub struct Dates {
    as_of: Option<Timestamp>,
    old_enough: Option<Timestamp>,
}

/// The one upstream of each name that something has spoken for.
#[derive(Default)]
pub struct Claims(HashMap<Package, (String, String)>);

impl Request {
    pub fn new(family: Vec<Arc<List>>, inputs: Vec<Box<dyn Inputs>>, now: Timestamp) -> Self {
        let lists = || family.iter().map(|list| &list.allowlist);
        Self {
            deny: lists().flat_map(|list| list.deny.iter().chain(&list.tripwires)).cloned().collect(),
            approvals: lists()
                .map(Allowlist::own_approvals)
                .chain(lists().map(Allowlist::shared_approvals).find(|shared| !shared.is_empty()))
                .flatten()
                .filter(|one| one.in_force(now))
                .cloned()
                .collect(),
            inputs,
            family,
            now,
        }
    }

    pub fn list(&self) -> &List {
        &self.family[0]
    }

    pub fn allowlist(&self) -> &Allowlist {
        &self.list().allowlist
    }

    /// What one ecosystem has read of the list's lockfiles and projects.
    pub fn inputs<T: Inputs>(&self) -> &T {
        let own = self.inputs.iter().find_map(|inputs| (&**inputs as &dyn Any).downcast_ref());
        own.expect("an ecosystem asks only for the inputs that it made")
    }

    /// A warning for all that the inputs have and locking passes over. The lock has no trace of these, fresh or not.
    pub fn unserved(&self) -> impl Iterator<Item = String> {
        let has_rule = |name: &Package| {
            let mut rules = self.family.iter().flat_map(|list| list.allowlist.rules_of(name.ecosystem));
            rules.any(|rule| rule.name == name.name)
        };
        let is_open = |one: &&Warning| one.unless_allowed.is_empty() || !one.unless_allowed.iter().all(has_rule);
        let silent = self.allowlist().tripwires.iter().filter(|tripwire| tripwire.is_never_asked_for());
        let mut texts = Vec::from_iter(silent.map(|tripwire| {
            format!("the tripwire {tripwire} denies it, but an install raises no alert: the client never asks for it")
        }));
        for inputs in &self.inputs {
            for reading in inputs.readings() {
                texts.extend(reading.skipped.iter().filter(|one| self.lacks(one)).map(ToString::to_string));
                texts.extend(reading.warnings.iter().filter(is_open).map(|warning| warning.text.clone()));
            }
            texts.extend(inputs.warnings());
        }
        let mut seen = HashSet::new();
        texts.into_iter().filter(move |text| seen.insert(text.clone()))
    }

    /// The entries of its lockfiles and projects that no index serves, and no rule of the family's.
    pub fn skipped(&self) -> impl Iterator<Item = &Skipped> {
        let readings = self.inputs.iter().flat_map(|inputs| inputs.readings());
        readings.flat_map(|reading| &reading.skipped).filter(|one| self.lacks(one))
    }

    /// The commits that the list pins of this name, and that none of its lockfiles has any more.
    pub fn outdated(&self, name: &Package) -> Vec<Spec> {
        let entries = self.inputs.iter().flat_map(|inputs| inputs.readings()).flat_map(|reading| &reading.skipped);
        let named = Vec::from_iter(entries.filter_map(|entry| Some(&entry.rule.as_ref()?.0)));
        let pins = self.family[0].lock.of(name.ecosystem).filter(|pin| pin.package.same_name(name));
        let pinned = pins.filter(|pin| pin.package.version.is_some()).map(|pin| Spec::exactly(&pin.package));
        pinned
            .filter(|pinned| !named.iter().any(|it| it.package == pinned.package && it.version == pinned.version))
            .collect()
    }

    fn lacks(&self, Skipped { why, rule, choices, .. }: &Skipped) -> bool {
        let is_pinned = |spec: &Spec| {
            // A URL's "version" is its hashes.
            let hashes = spec.version.as_deref().filter(|_| spec.package.ecosystem.names_are_urls());
            let package =
                Package { version: spec.version.clone().filter(|_| hashes.is_none()), ..spec.package.clone() };
            let mut rules = self.family.iter().flat_map(|list| list.allowlist.rules_of(package.ecosystem));
            let mut rows = self.family.iter().flat_map(|list| list.lock.rows()).filter(|row| row.is(&package));
            rules.any(|rule| rule.name == package.name && rule.terms.asks_for(spec.version.as_deref()))
                || rows.any(|row| hashes.is_none_or(|hashes| hashes == format!("#sha256={}", row.sha256())))
        };
        let has_one_of_each = |spec: &Spec| {
            let with = |hash: &Checksum| Spec { version: Some(format!("#{hash}")), ..spec.clone() };
            choices.values().all(|hashes| hashes.iter().any(|hash| is_pinned(&with(hash))))
        };
        *why != Unserved::Local && !rule.as_ref().is_some_and(|(spec, _)| is_pinned(spec) && has_one_of_each(spec))
    }

    /// The settings that say which files of a release are wanted, as a lock's digests have them.
    pub fn target_settings(&self) -> serde_json::Value {
        let list = self.allowlist();
        json!([self.platform_names(), list.python.parsed().to_string(), list.sdists])
    }

    /// Likewise, those that say which versions are chosen.
    pub fn solver_settings(&self) -> serde_json::Value {
        let list = self.allowlist();
        json!([list.resolve, list.min_age, list.as_of])
    }

    pub fn platform_names(&self) -> BTreeSet<String> {
        self.allowlist().platforms.iter().map(ToString::to_string).collect()
    }

    /// A line for each of one ecosystem's rules.
    pub fn rule_lines<T: Terms + Serialize>(&self) -> impl Iterator<Item = String> {
        self.allowlist().rules::<T>().iter().map(Asked::line)
    }

    pub fn denies(&self, package: &Package) -> bool {
        self.deny.iter().any(|pattern| pattern.matches(package))
    }

    /// Whether a file with a finding of this kind may be served.
    pub fn serves(&self, package: &Package, sha256: Digest, kind: FindingKind) -> bool {
        let finding = [Finding::new(kind)];
        self.allowlist().scripts == Scripts::Allow
            || unapproved(&self.approvals, package, sha256, &finding).next().is_none()
    }

    /// `of_rules` is the `min_age` of each rule for the name. The most lenient of them counts.
    pub fn dates(&self, of_rules: impl Iterator<Item = Option<Period>>) -> Dates {
        let allowlist = self.allowlist();
        let min_age = of_rules.map(|own| own.or(allowlist.min_age)).min().unwrap_or(allowlist.min_age);
        let old_enough = min_age.filter(|age| !age.0.is_zero()).map(|age| self.now - age.0);
        Dates { as_of: allowlist.as_of, old_enough }
    }

    /// The upstreams that the family's rules name.
    pub fn claims(&self) -> Result<Claims> {
        let mut claims = Claims::default();
        for allowlist in self.family.iter().map(|list| &list.allowlist) {
            for (ecosystem, rule) in allowlist.all_rules() {
                if let Some(upstream) = rule.terms.upstream() {
                    claims.claim(ecosystem, &rule.name, upstream, &allowlist.place(rule))?;
                }
            }
        }
        Ok(claims)
    }
}

pub fn locate(allowlist: &Allowlist, key: &str, entry: &str) -> Result<PathBuf> {
    let path = files::parent(&allowlist.path).join(entry);
    if path.exists() {
        return Ok(path);
    }
    let fault =
        format!("`{key}` names {entry:?}, but there is no {}. Paths are relative to the allowlist", path.display());
    Err(fault_at_key(&allowlist.path, key, fault))
}

/// An error at a top-level key of an allowlist, which may not have been written yet.
pub fn fault_at_key(allowlist: &Path, key: &str, fault: String) -> Error {
    match SourceFile::read(allowlist) {
        Ok(file) => file.error_at_key(&[key], fault),
        Err(_) => Error::usage(format!("{}: {fault}", allowlist.display())),
    }
}

impl Dates {
    /// The last date that has no objection, if any has one.
    pub fn latest(self) -> Option<Timestamp> {
        self.as_of.into_iter().chain(self.old_enough).min()
    }

    /// What is wrong with a file of this date, in words that follow its name.
    pub fn objection(self, uploaded: Option<Timestamp>) -> Option<&'static str> {
        let limits = [(self.as_of, UNDATED_AS_OF, TOO_LATE), (self.old_enough, UNDATED, TOO_YOUNG)];
        limits.into_iter().find_map(|(limit, undated, late)| match (limit?, uploaded) {
            (_, None) => Some(undated),
            (limit, Some(uploaded)) => (uploaded > limit).then_some(late),
        })
    }
}

impl Claims {
    pub fn claim(&mut self, ecosystem: Ecosystem, name: &str, upstream: &str, place: &str) -> Result<()> {
        let package = Package::new(ecosystem, &ecosystem.fold(name), None);
        let (first, at) = self.0.entry(package).or_insert_with(|| (upstream.to_owned(), place.to_owned()));
        if first != upstream {
            return Err(Error::usage(format!(
                "{place}: {ecosystem}:{name} comes from the upstream `{upstream}` here, but from `{first}` at \
                 {at}. A name has one upstream: make them agree"
            )));
        }
        Ok(())
    }

    pub fn of(&self, ecosystem: Ecosystem, name: &str) -> Option<&str> {
        self.0.get(&Package::new(ecosystem, &ecosystem.fold(name), None)).map(|(upstream, _)| upstream.as_str())
    }
}

/// The key of the configured upstream that has this address.
pub fn upstream_at<'a>(config: &'a Config, ecosystem: Ecosystem, index: &Url) -> Option<&'a str> {
    let is_there =
        |upstream: &Upstream| upstream.url.as_str().trim_end_matches('/') == index.as_str().trim_end_matches('/');
    let mut registries = config.upstream.registries();
    registries.find(|(of, _, upstream)| *of == ecosystem && is_there(upstream)).map(|(_, key, _)| key.as_str())
}

/// Fails, as a fault at `place`, unless the configuration has the upstream.
pub fn require_upstream(config: &Config, ecosystem: Ecosystem, key: &str, place: &str) -> Result<()> {
    if config.upstream.registries().any(|(of, known, _)| of == ecosystem && known == key) {
        return Ok(());
    }
    Err(Error::usage(format!(
        "{place}: there is no {ecosystem} upstream `{key}`. Check the name, or add [upstream.{ecosystem}.{}] \
         with a `url` to {}",
        toml_edit::Key::new(key).display_repr(),
        config.path.display()
    )))
}
