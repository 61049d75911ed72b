//! An allowlist of just what a run used, with the approvals, denials and tripwires that it ran under.

use std::collections::{BTreeMap, BTreeSet};

use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, Table, Value, value};

use super::{Run, checked, used};
use crate::ecosystems::{self};
use crate::error::{Error, Result};
use crate::model::{Ecosystem, Package, Pin, Role, Row};
use crate::policy::allowlist::Scripts;
use crate::policy::{Allowlist, Approval, Snapshot, unapproved};
use crate::review::run::Given;
use crate::text::redact;

type Versions = BTreeMap<(String, String), Value>;

#[derive(Default)]
struct Draft<'a> {
    /// By table, name, and version with the rule's own text.
    rules: BTreeMap<Ecosystem, BTreeMap<String, Versions>>,
    /// Those that the rules are for.
    pins: BTreeMap<&'a Package, &'a Pin>,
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
    // Such as a `go.mod`, which an install needs although it brings no code.
    let is_pinned_metadata = |given: &Given| {
        given.route.kind().role == Role::Metadata && given.row().is_some_and(|row| Some(row.sha256()) == given.sha256)
    };
    for given in run.given.iter().filter(|given| given.delivered || is_pinned_metadata(given)) {
        draft.add(given)?;
    }
    for (pin, snapshot) in only_resolved(run, &Vec::from_iter(used.keys())) {
        pin.rows().try_for_each(|row| draft.add_row(row, snapshot))?;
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
    let denials = || run.last_snapshots().flat_map(|snapshot| &snapshot.deny);
    let tripwires = || run.last_snapshots().flat_map(|snapshot| &snapshot.tripwires);
    let is_denied = |package: &&Package| denials().chain(tripwires()).any(|pattern| pattern.matches(package));
    for package in run.given.iter().filter(|given| given.delivered).filter_map(Given::package).filter(is_denied) {
        tracing::warn!(
            "the run took {package} before it was denied, or from another list. Remove that denial or tripwire to serve it"
        );
    }
    document["deny"] = texts(denials());
    document["tripwires"] = texts(tripwires());
    for url in draft.files.iter().filter_map(|rule| rule.split('#').next()).filter(|url| redact::is_redacted(url)) {
        tracing::warn!("the log does not hold the secret of {url}. Put its signed URL in the list before you lock it");
    }
    let pins = Vec::from_iter(draft.pins.values().copied());
    for own in pins.chunk_by(|a, b| a.ecosystem() == b.ecosystem()) {
        if let Err(why) = own[0].ecosystem().protocol().check_together(own) {
            tracing::warn!("the run took what one list cannot serve: {why}. Keep one of them before you lock it");
        }
    }
    draft.write(&mut document)?;
    document.retain(|_, item| item.as_array().is_none_or(|array| !array.is_empty()));
    Ok(format!("# Just what the sandbox \"{}\" used.\n{document}", run.sandbox.escape_default()))
}

/// The pins that the run needed without downloading them.
fn only_resolved<'a>(run: &'a Run, used: &[&Package]) -> Vec<(&'a Pin, &'a Snapshot)> {
    let of_ecosystem = |ecosystem| {
        let given = run.given.iter().filter(|given| given.route.ecosystem() == ecosystem);
        let pages: Vec<_> = given.filter_map(|given| Some((given.index_page()?, given.snapshot()))).collect();
        ecosystems::resolver(ecosystem).only_resolved(&pages, used)
    };
    Ecosystem::all().flat_map(of_ecosystem).collect()
}

impl<'a> Draft<'a> {
    fn add(&mut self, given: &'a Given) -> Result<()> {
        let (Some(package), Some(sha256)) = (given.package(), given.sha256) else { return Ok(()) };
        // A URL and a digest are a whole rule, pinned or not.
        if package.ecosystem.names_are_urls() {
            self.files.insert(format!("{}#sha256={sha256}", package.name));
            given.row().into_iter().for_each(|row| self.approve(given.snapshot(), row));
        } else if let Some(row) = given.row() {
            self.add_row(row, given.snapshot())?;
        } else {
            tracing::warn!("{package} is left out: only `serve --replay` served it, which knows no pins");
        }
        Ok(())
    }

    fn add_row(&mut self, row: Row<'a>, snapshot: &'a Snapshot) -> Result<()> {
        self.pins.insert(row.package(), row.pin);
        let Package { ecosystem, name, version } = checked(row.package())?;
        let rule = ecosystems::resolver(ecosystem).exact_rule(row);
        let place = (version.unwrap_or_default(), rule.to_string());
        self.rules.entry(ecosystem).or_default().entry(name).or_default().insert(place, rule);
        self.every_sdist |= row.is_source() && row.pin.rows().any(|other| !other.is_source());
        self.approve(snapshot, row);
        Ok(())
    }

    fn approve(&mut self, snapshot: &'a Snapshot, row: Row<'_>) {
        let blocking = |approvals| unapproved(approvals, row.package(), row.sha256(), row.findings()).count();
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
        document[Ecosystem::of_urls().info().table] = texts(&self.files);
        for (ecosystem, names) in self.rules {
            let one_or_list =
                |versions: BTreeMap<_, Value>| match <[Value; 1]>::try_from(Vec::from_iter(versions.into_values())) {
                    Ok([only]) => only,
                    Err(several) => Value::from_iter(several),
                };
            let rules = names.into_iter().map(|(name, versions)| (name, one_or_list(versions)));
            document[ecosystem.info().table] = Item::Table(Table::from_iter(rules));
        }
        let tables = self.approvals.iter().map(|approval| Ok(toml_edit::ser::to_document(approval)?.into_table()));
        let tables = tables.collect::<Result<ArrayOfTables, toml_edit::ser::Error>>();
        document["approve"] = tables.map_err(|why| Error::failed(format!("cannot write an approval: {why}")))?.into();
        Ok(())
    }
}

fn texts(items: impl IntoIterator<Item = impl ToString>) -> Item {
    value(Array::from_iter(items.into_iter().map(|item| item.to_string()).collect::<BTreeSet<_>>()))
}
