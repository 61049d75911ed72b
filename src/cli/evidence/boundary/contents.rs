//! What a list serves and what it withholds, by the table that the gate decides with.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::digest::Digest;
use crate::model::{FindingKind, Package, Pattern};
use crate::policy::{Narrowing, RecordedAnswer, Snapshot, Table};

#[derive(Serialize)]
pub struct Allowed {
    pub package: Package,
    pub bytes: u64,
    /// Of each of its files.
    pub sha256: Vec<Digest>,
}

/// Besides these, everything that is not allowed is refused.
#[derive(Serialize)]
pub struct Refused {
    pub denied: Vec<Pattern>,
    pub tripwires: Vec<Pattern>,
    /// Pinned files with install-time code that nobody has approved.
    pub blocked: Vec<Blocked>,
    /// Names that have a rule but no pin.
    pub unlocked: Vec<Package>,
}

#[derive(Serialize)]
pub struct Blocked {
    pub package: Package,
    pub sha256: Digest,
    pub findings: BTreeSet<FindingKind>,
}

pub fn of(table: &Table) -> (Vec<Allowed>, Refused) {
    let snapshot = table.snapshot();
    let refused = Refused {
        denied: snapshot.deny.clone(),
        tripwires: snapshot.tripwires.clone(),
        blocked: blocked(snapshot),
        unlocked: snapshot.unlocked.clone(),
    };
    (allowed(table), refused)
}

fn allowed(table: &Table) -> Vec<Allowed> {
    // A wheel's metadata is a part of that wheel.
    let pinned = table.wanted().into_iter().filter(|wanted| wanted.derived_from().is_none());
    let served = table.snapshot().recorded.iter().filter(|it| table.decide(&it.route, &Narrowing::default()).is_ok());
    let replayed = served.filter_map(|recorded| match recorded.answer {
        RecordedAnswer::File(blob) => Some((recorded.package.clone()?, blob)),
        _ => None,
    });
    let mut packages: BTreeMap<Package, BTreeMap<Digest, u64>> = BTreeMap::new();
    for (package, blob) in pinned.map(|wanted| (wanted.package, wanted.blob)).chain(replayed) {
        packages.entry(package).or_default().insert(blob.sha256, blob.size);
    }
    let allowed = |(package, files): (_, BTreeMap<_, u64>)| Allowed {
        package,
        bytes: files.values().fold(0, |sum, size| sum.saturating_add(*size)),
        sha256: files.into_keys().collect(),
    };
    packages.into_iter().map(allowed).collect()
}

fn blocked(snapshot: &Snapshot) -> Vec<Blocked> {
    let blocked = snapshot.rows().map(|row| Blocked {
        package: row.package().clone(),
        sha256: row.sha256(),
        findings: snapshot.blocking(row).map(|found| found.kind).collect(),
    });
    blocked.filter(|file| !file.findings.is_empty()).collect()
}
