//! All that one list asks for: its rules, and what its lockfiles and projects say. Reading it needs no network.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use url::Url;

use super::project::Project;
use crate::config::source_file::SourceFile;
use crate::config::units::Period;
use crate::config::{Config, Upstream};
use crate::digest::Digest;
use crate::ecosystem::lockfiles::{self, Lockfile, Unserved};
use crate::ecosystem::{Ecosystem, Finding, FindingKind, Package, Pattern, Via, oci};
use crate::error::{Error, Result};
use crate::files;
use crate::policy::allowlist::Scripts;
use crate::policy::rules::Platform;
use crate::policy::{Allowlist, Approval, List, unapproved};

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
    /// Each under its spelling in the allowlist.
    pub lockfiles: Vec<(String, Lockfile)>,
    pub projects: Vec<Project>,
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
    pub fn read(family: Vec<Arc<List>>, now: Timestamp) -> Result<Self> {
        let allowlist = &family[0].allowlist;
        let lists = || family.iter().map(|list| &list.allowlist);
        Ok(Self {
            deny: lists().flat_map(|list| list.deny.iter().chain(&list.tripwires)).cloned().collect(),
            approvals: lists().flat_map(|list| &list.approvals).filter(|one| one.in_force(now)).cloned().collect(),
            lockfiles: read_lockfiles(allowlist)?,
            projects: allowlist.projects.iter().map(|entry| Project::read(allowlist, entry)).collect::<Result<_>>()?,
            family,
            now,
        })
    }

    pub fn list(&self) -> &List {
        &self.family[0]
    }

    pub fn allowlist(&self) -> &Allowlist {
        &self.list().allowlist
    }

    /// Each lockfile and project, with its spelling in the allowlist and the reason that its pins get.
    pub fn inputs(&self) -> impl Iterator<Item = (&str, Via, &Lockfile)> {
        let lockfiles = self.lockfiles.iter().map(|(entry, read)| (&**entry, Via::Lockfile(entry.clone()), read));
        lockfiles.chain(self.projects.iter().map(|one| (&*one.entry, Via::Project(one.entry.clone()), &one.lockfile)))
    }

    /// A warning for all that the inputs have and locking passes over. The lock has no trace of these, fresh or not.
    pub fn unserved(&self) -> impl Iterator<Item = String> {
        let has_rule =
            |name: &String| self.family.iter().flat_map(|list| &list.allowlist.pypi).any(|rule| rule.name == *name);
        let mut texts = Vec::new();
        for (.., lockfile) in self.inputs() {
            texts.extend(lockfile.skipped.iter().filter(|one| one.why != Unserved::Local).map(ToString::to_string));
            let open = lockfile
                .warnings
                .iter()
                .filter(|one| one.unless_allowed.is_empty() || !one.unless_allowed.iter().all(has_rule));
            texts.extend(open.map(|warning| warning.text.clone()));
        }
        texts.extend(self.projects.iter().flat_map(|project| project.left_out(self)));
        let mut seen = HashSet::new();
        texts.into_iter().filter(move |text| seen.insert(text.clone()))
    }

    pub fn denies(&self, package: &Package) -> bool {
        self.deny.iter().any(|pattern| pattern.matches(package))
    }

    /// Whether an sdist may be served, and so needs its build requirements.
    pub fn serves_sdist(&self, package: &Package, sha256: Digest) -> bool {
        let finding = [Finding { kind: FindingKind::Sdist, path: None, sha256: None, detail: None }];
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
            for rule in &allowlist.pypi {
                claims.claim(Ecosystem::Pypi, &rule.name, &rule.terms.upstream, &allowlist.place(rule))?;
            }
            for rule in &allowlist.cargo {
                claims.claim(Ecosystem::Cargo, &rule.name, &rule.terms.upstream, &allowlist.place(rule))?;
            }
        }
        Ok(claims)
    }
}

fn read_lockfiles(allowlist: &Allowlist) -> Result<Vec<(String, Lockfile)>> {
    let of_images =
        |platform: &Platform| (*platform != Platform::All).then(|| platform.to_string().replace("/musl", ""));
    let platforms: Vec<_> = allowlist.platforms.iter().map(of_images).collect::<Option<_>>().unwrap_or_default();
    let mut read = Vec::new();
    for entry in &allowlist.lockfiles {
        let containers = oci::lockfiles::Containers::new(platforms.clone(), &read);
        read.push(lockfiles::read_among(&locate(allowlist, "lockfiles", entry)?, containers)?);
    }
    oci::lockfiles::reconcile(&mut read);
    Ok(allowlist.lockfiles.iter().cloned().zip(read).collect())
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
    registries.find(|(of, _, upstream)| *of == ecosystem.as_str() && is_there(upstream)).map(|(_, key, _)| key.as_str())
}

/// Fails, as a fault at `place`, unless the configuration has the upstream.
pub fn require_upstream(config: &Config, ecosystem: Ecosystem, key: &str, place: &str) -> Result<()> {
    if config.upstream.registries().any(|(of, known, _)| of == ecosystem.as_str() && known == key) {
        return Ok(());
    }
    Err(Error::usage(format!(
        "{place}: there is no {ecosystem} upstream `{key}`. Check the name, or add [upstream.{ecosystem}.{}] \
         with a `url` to {}",
        toml_edit::Key::new(key).display_repr(),
        config.path.display()
    )))
}
