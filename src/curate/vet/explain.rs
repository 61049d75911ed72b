//! Whether a package is served and why, by the gate's own decision.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::Composer;
use super::remedy::remedy;
use crate::audit::Reason;
use crate::digest::Digest;
use crate::error::Result;
use crate::model::{Finding, Package, Pin, Row, Via};
use crate::policy::{Allowlist, Approval, Denial, List, Narrowing, Table, unapproved};

#[derive(Serialize)]
pub struct Explanation {
    pub package: Package,
    pub list: String,
    /// Whether any file of it is.
    pub served: bool,
    /// What the log would say of a request for it.
    pub reason: Reason,
    pub why: Option<String>,
    pub pins: Vec<Pinned>,
    /// The versions of the name that are pinned, where the one asked for is not.
    pub other_versions: Vec<Package>,
    /// The commands that would allow what is refused.
    pub commands: Vec<String>,
}

#[derive(Serialize)]
pub struct Pinned {
    pub package: Package,
    pub upstream: Option<String>,
    pub via: Vec<Chain>,
    pub files: Vec<File>,
}

/// One way from an allowlist to a pin.
#[derive(Serialize)]
pub struct Chain {
    /// What needs the pin, then what needs that, and so on. The last is a rule, a lockfile or a project.
    pub steps: Vec<Via>,
    /// The allowlist that has it, and for a rule the line.
    pub place: String,
}

#[derive(Serialize)]
pub struct File {
    pub name: String,
    pub sha256: Digest,
    pub size: u64,
    pub served: bool,
    pub reason: Reason,
    pub why: Option<String>,
    pub findings: Vec<Finding>,
    /// Those that cover any of the findings, expired ones too.
    pub approvals: Vec<Approval>,
}

pub fn explain(composer: &Composer, family: &[Arc<List>], asked: &Package, now: Timestamp) -> Result<Explanation> {
    let table = Table::new(composer.snapshot(family, now)?);
    let snapshot = table.snapshot();
    let (matching, others): (Vec<_>, Vec<_>) =
        snapshot.rows().filter(|pin| pin.package().same_name(asked)).partition(|pin| pin.is(asked));
    let pins: Vec<_> = (matching.chunk_by(|a, b| a.package() == b.package()))
        .map(|files| Pinned {
            package: files[0].package().clone(),
            upstream: files[0].pin.upstream.clone(),
            via: family.iter().flat_map(|list| chains(list, files[0].package())).collect(),
            files: files.iter().map(|pin| explain_file(&table, family, *pin)).collect(),
        })
        .collect();
    let files = || pins.iter().flat_map(|pin| pin.files.iter().map(|file| (&pin.package, file)));
    let mut commands: Vec<_> = files().filter_map(|(package, file)| remedy(snapshot, package, file.reason)).collect();
    let (reason, why) = match files().find(|(_, file)| file.served).or(files().next()) {
        Some((_, file)) => (file.reason, file.why.clone()),
        None => {
            let denial = table.decide(&asked.ecosystem.protocol().route_to(asked, None), &Narrowing::default()).err();
            let reason = denial.as_ref().map_or(Reason::NotPinned, |denial| denial.reason);
            commands.extend(remedy(snapshot, asked, reason));
            (reason, Some(why_absent(&table, family, asked, denial)))
        }
    };
    commands.dedup();
    let mut other_versions: Vec<_> =
        others.iter().filter(|_| pins.is_empty()).map(|pin| pin.package().clone()).collect();
    other_versions.dedup();
    let (package, list, served) = (asked.clone(), snapshot.list.clone(), reason == Reason::Pinned);
    Ok(Explanation { package, list, served, reason, why, pins, other_versions, commands })
}

fn explain_file(table: &Table, family: &[Arc<List>], pin: Row) -> File {
    let (package, denial) = (pin.package(), table.refusal(pin));
    let blocking = |approvals| unapproved(approvals, package, pin.sha256(), pin.findings()).count();
    let approvals =
        family.iter().flat_map(|list| list.allowlist.own_approvals()).chain(family[0].allowlist.shared_approvals());
    let approvals = approvals.filter(|approval| blocking(std::slice::from_ref(approval)) < blocking(&[]));
    File {
        name: pin.artifact.name.clone(),
        sha256: pin.sha256(),
        size: pin.size(),
        served: denial.is_none(),
        reason: denial.as_ref().map_or(Reason::Pinned, |denial| denial.reason),
        why: denial.map(|denial| {
            ruled_out(family, package, &denial).unwrap_or_else(|| "its install-time code is not approved".into())
        }),
        findings: pin.findings().to_vec(),
        approvals: approvals.cloned().collect(),
    }
}

/// The operator's view of a tripwire or a denial, which the client's message may hide.
fn ruled_out(family: &[Arc<List>], package: &Package, denial: &Denial) -> Option<String> {
    let mut allowlists = family.iter().map(|list| &list.allowlist);
    match denial.reason {
        Reason::Tripwire => allowlists.find_map(|allowlist| {
            let rule = allowlist.tripwires.iter().find(|rule| Some(rule.to_string()) == denial.tripwire)?;
            Some(format!(
                "it matches the tripwire {rule} in {}, so a request raises an alert",
                allowlist.path.display()
            ))
        }),
        Reason::Denied => allowlists
            .find_map(|allowlist| {
                let rule = allowlist.deny.iter().find(|rule| rule.matches(package))?;
                Some(format!("it is denied by {rule} in {}, which beats every rule", allowlist.path.display()))
            })
            .or_else(|| Some(denial.message.clone())),
        _ => None,
    }
}

fn why_absent(table: &Table, family: &[Arc<List>], asked: &Package, denial: Option<Denial>) -> String {
    if let Some(why) = denial.as_ref().and_then(|denial| ruled_out(family, asked, denial)) {
        return why;
    }
    let why = if family.iter().any(|list| list.lock.rows().any(|pin| pin.is(asked))) {
        "it is in the lock, but no rule leads to it any more, or `as_of` or `sdists` leaves its files out"
    } else if table.snapshot().unlocked.iter().any(|name| name.same_name(asked)) {
        "it has a rule that the lock does not meet"
    } else if denial.is_some_and(|denial| denial.reason == Reason::NotAllowed) {
        "no rule names it, and no pin depends on it"
    } else {
        "that version is not pinned"
    };
    why.into()
}

/// For each reason that a list's lock gives for `package`, the shortest way on to the allowlist.
fn chains(list: &List, package: &Package) -> Vec<Chain> {
    let pins: HashMap<_, _> = list.lock.pins.iter().map(|pin| (&pin.package, pin)).collect();
    let Some(&start) = pins.get(package) else {
        return Vec::new();
    };
    let shortest = |first: &Via| {
        let (mut open, mut seen) = (VecDeque::from([(start, vec![first.clone()])]), HashSet::from([package.clone()]));
        while let Some((pin, steps)) = open.pop_front() {
            match steps.last()? {
                Via::Dependency(parent) | Via::Build(parent) => {
                    if let Some(&parent) = pins.get(parent).filter(|_| seen.insert(parent.clone())) {
                        let longer = |via: &Via| (parent, [&steps[..], std::slice::from_ref(via)].concat());
                        open.extend(parent.via.iter().map(longer));
                    }
                }
                origin => match place(&list.allowlist, pin, origin) {
                    Some(place) => return Some(Chain { steps, place }),
                    None => continue,
                },
            }
        }
        None
    };
    start.via.iter().filter_map(shortest).collect()
}

/// Where the allowlist asks for `pin`, if it still does.
fn place(allowlist: &Allowlist, pin: &Pin, origin: &Via) -> Option<String> {
    let path = allowlist.path.display().to_string();
    match origin {
        Via::Lockfile(written) => allowlist.lockfiles.contains(written).then_some(path),
        Via::Project(written) => allowlist.projects.contains(written).then_some(path),
        // It may be a base of a list that this one extends.
        Via::Base(_) => Some(path),
        Via::Provides(name) => {
            allowlist.rules_of(name.ecosystem).find(|rule| rule.name == name.name).map(|rule| allowlist.place(rule))
        }
        _ => allowlist.rules_of(pin.ecosystem()).find(|rule| rule.admits(pin)).map(|rule| allowlist.place(rule)),
    }
}
