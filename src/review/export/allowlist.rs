//! An allowlist of just what a run used, with the approvals, denials and tripwires that it ran under.

use std::collections::{BTreeMap, BTreeSet};

use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table, Value, value};

use super::{Run, checked, used};
use crate::digest::Digest;
use crate::ecosystem::{DEFAULT_UPSTREAM, Ecosystem, Finding, Package, Route, cargo, oci};
use crate::error::{Error, Result};
use crate::policy::allowlist::Scripts;
use crate::policy::{Allowlist, Approval, Snapshot, unapproved};
use crate::review::run::Given;

#[derive(Default)]
struct Draft<'a> {
    /// By table, name and version.
    rules: BTreeMap<Ecosystem, BTreeMap<String, BTreeMap<String, Value>>>,
    files: BTreeSet<String>,
    approvals: Vec<&'a Approval>,
    /// An sdist was used though there was a wheel.
    every_sdist: bool,
    /// Install-time code was served that no approval covers.
    any_script: bool,
}

/// `today` has the run's lists as they are now, for a log that does not say which `platforms` and `python` they had.
pub fn allowlist(run: &Run, today: &[Allowlist]) -> Result<String> {
    let mut draft = Draft::default();
    let used = used(run)?;
    for given in run.given.iter().filter(|given| given.delivered) {
        draft.add(given)?;
    }
    for (pin, snapshot) in crates_only_resolved(run, used.keys()) {
        draft.add_crate(pin, snapshot)?;
    }
    let mut document = DocumentMut::new();
    let today: Vec<_> = today.iter().map(Allowlist::targets).collect();
    let targets = if run.targets.is_empty() { &today } else { &run.targets };
    if let Some(first) = targets.first() {
        document["platforms"] = texts(targets.iter().flat_map(|targets| &targets.platforms));
        document["python"] = value(&first.python);
        if let Some(other) = run.targets.iter().find(|other| other.python != first.python) {
            tracing::warn!("`python` is {}, but the run was also served a list for {}", first.python, other.python);
        }
    } else {
        tracing::warn!(
            "the log and this machine lack the run's `platforms` and `python`. Set them unless the defaults fit"
        );
    }
    document["resolve"] = value("each");
    let last = run.given.last().map(Given::snapshot);
    document["deny"] = texts(last.iter().flat_map(|snapshot| &snapshot.deny));
    document["tripwires"] = texts(last.iter().flat_map(|snapshot| &snapshot.tripwires));
    draft.write(&mut document)?;
    document.retain(|_, item| item.as_array().is_none_or(|array| !array.is_empty()));
    Ok(format!("# Just what the sandbox \"{}\" used.\n{document}", run.sandbox.escape_default()))
}

/// Cargo reads the index of every target's dependencies, and fails without one, but downloads only what it builds.
/// So these count as used: the crates of which only the index was read, and any version that another needs.
fn crates_only_resolved<'a>(
    run: &'a Run,
    used: impl Iterator<Item = &'a Package>,
) -> Vec<(&'a cargo::Crate, &'a Snapshot)> {
    let used: Vec<_> = used.collect();
    let listed = run.given.iter().filter(|given| matches!(given.route, Route::CargoIndex { .. })).flat_map(|page| {
        let pins = page.snapshot().cargo.iter().filter(|pin| page.lists(&pin.index));
        pins.map(|pin| (pin.as_ref(), page.snapshot()))
    });
    let (mut kept, mut spare): (Vec<_>, Vec<_>) = listed.partition(|(pin, _)| {
        used.contains(&&pin.package()) || !used.iter().any(|package| package.same_name(&pin.package()))
    });
    let mut next = 0;
    while let Some((pin, _)) = kept.get(next) {
        next += 1;
        let needs = cargo::index::Entry::parse(&pin.index).map(|entry| entry.dependencies).unwrap_or_default();
        for need in needs.iter().filter(|need| need.kind != cargo::index::Kind::Dev) {
            let meets = |(pin, _): &(&cargo::Crate, _)| {
                pin.name == need.crate_name() && pin.version.parse().is_ok_and(|version| need.req.matches(&version))
            };
            if !kept.iter().any(meets) {
                kept.extend(spare.iter().rposition(meets).map(|at| spare.remove(at)));
            }
        }
    }
    kept
}

impl<'a> Draft<'a> {
    fn add(&mut self, given: &'a Given) -> Result<()> {
        let (snapshot, Some(package), Some(sha256)) = (given.snapshot(), given.package(), given.sha256) else {
            return Ok(());
        };
        let release = snapshot.pypi.iter().find(|pin| pin.name == package.name && pin.package() == *package);
        let pin = snapshot.cargo.iter().find(|pin| pin.sha256 == sha256);
        match (package.ecosystem, release, pin, given.image()) {
            (Ecosystem::File, ..) => {
                self.files.insert(format!("{}#sha256={sha256}", package.name));
                for pin in snapshot.files.iter().filter(|pin| pin.sha256 == sha256) {
                    self.approve(snapshot, package, sha256, &pin.findings);
                }
            }
            (Ecosystem::Pypi, Some(release), ..) => {
                let digests = release.files.iter().map(|file| file.sha256);
                self.add_rule(package, exact(format!("=={}", release.version), &release.upstream, digests))?;
                for file in release.files.iter().filter(|file| file.sha256 == sha256) {
                    self.every_sdist |= !file.is_wheel() && release.files.iter().any(|file| file.is_wheel());
                    self.approve(snapshot, package, sha256, &file.findings);
                }
            }
            (Ecosystem::Cargo, _, Some(pin), _) => self.add_crate(pin, snapshot)?,
            (Ecosystem::Oci, .., Some(image)) => {
                let reference = oci::Reference { tag: image.tag.clone(), digest: Some(image.sha256) }.to_string();
                let mut rule = InlineTable::from_iter([("version", reference.as_str())]);
                rule.insert("referrers", true.into());
                let has_referrers = image.manifests.iter().any(|manifest| manifest.refers.is_some());
                self.add_rule(package, if has_referrers { rule.into() } else { reference.into() })?;
                self.approve(snapshot, package, image.sha256, &image.findings);
            }
            _ => tracing::warn!("{package} is left out: only `serve --replay` served it, which knows no pins"),
        }
        Ok(())
    }

    fn add_crate(&mut self, pin: &cargo::Crate, snapshot: &'a Snapshot) -> Result<()> {
        self.approve(snapshot, &pin.package(), pin.sha256, &pin.findings);
        self.add_rule(&pin.package(), exact(format!("={}", pin.version), &pin.upstream, [pin.sha256]))
    }

    fn add_rule(&mut self, package: &Package, rule: Value) -> Result<()> {
        let Package { ecosystem, name, version } = checked(package)?;
        self.rules.entry(ecosystem).or_default().entry(name).or_default().insert(version.unwrap_or_default(), rule);
        Ok(())
    }

    fn approve(&mut self, snapshot: &'a Snapshot, package: &Package, file: Digest, findings: &[Finding]) {
        let blocking = |approvals| unapproved(approvals, package, file, findings).count();
        for approval in &snapshot.approvals {
            if blocking(std::slice::from_ref(approval)) < blocking(&[]) && !self.approvals.contains(&approval) {
                self.approvals.push(approval);
            }
        }
        self.any_script |= snapshot.scripts == Scripts::Allow && blocking(&snapshot.approvals) > 0;
    }

    fn write(self, document: &mut DocumentMut) -> Result<()> {
        if self.every_sdist {
            document["sdists"] = value("always");
        }
        if self.any_script {
            document["scripts"] = value("allow");
        }
        document["files"] = texts(&self.files);
        for (ecosystem, names) in self.rules {
            let one_or_list =
                |versions: BTreeMap<_, Value>| match <[Value; 1]>::try_from(Vec::from_iter(versions.into_values())) {
                    Ok([only]) => only,
                    Err(several) => Value::from_iter(several),
                };
            let rules = names.into_iter().map(|(name, versions)| (name, one_or_list(versions)));
            document[ecosystem.as_str()] = Item::Table(Table::from_iter(rules));
        }
        let tables = self.approvals.iter().map(|approval| Ok(toml_edit::ser::to_document(approval)?.into_table()));
        let tables = tables.collect::<Result<ArrayOfTables, toml_edit::ser::Error>>();
        document["approve"] = tables.map_err(|why| Error::failed(format!("cannot write an approval: {why}")))?.into();
        Ok(())
    }
}

/// Dependencies are left out of the rule, since those that the run used have rules of their own.
fn exact(version: String, upstream: &str, digests: impl IntoIterator<Item = Digest>) -> Value {
    let mut rule = InlineTable::from_iter([("version", version)]);
    rule.insert("dependencies", false.into());
    if upstream != DEFAULT_UPSTREAM {
        rule.insert("upstream", upstream.into());
    }
    rule.insert("sha256", Value::from_iter(digests.into_iter().map(|digest| digest.to_string())));
    rule.into()
}

fn texts(items: impl IntoIterator<Item = impl ToString>) -> Item {
    value(Array::from_iter(items.into_iter().map(|item| item.to_string()).collect::<BTreeSet<_>>()))
}
