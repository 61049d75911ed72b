//! What is served: each allowlist of a family intersected with its lock, and the results joined.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::allowlist::Sdists;
use super::merge::merge;
use super::reach::reached;
use super::{Approval, Hashes, List, Lock, Snapshot};
use crate::error::{Error, Result};
use crate::model::{Ecosystem, Package, Pattern, Pin, Row};
use crate::text::redact;

/// The snapshot of `family[0]`, given the lists that it extends after it.
pub fn compose(family: &[Arc<List>], now: Timestamp) -> Result<Snapshot> {
    let head = &family[0].allowlist;
    let in_force = |approvals: &[Approval]| Vec::from_iter(approvals.iter().filter(|one| one.in_force(now)).cloned());
    let mut snapshot = Snapshot { scripts: head.scripts, ..Snapshot::empty(&family[0].name) };
    for list in family {
        snapshot.deny.extend_from_slice(&list.allowlist.deny);
        snapshot.tripwires.extend_from_slice(&list.allowlist.tripwires);
        snapshot.approvals.extend(in_force(list.allowlist.own_approvals()));
    }
    let own_approvals = snapshot.approvals.len();
    snapshot.approvals.extend(in_force(head.shared_approvals()));

    let (mut served, mut unlocked) = (Lock::default(), BTreeSet::new());
    for list in family {
        let as_of = [head.as_of, list.allowlist.as_of].into_iter().flatten().min();
        served.pins.extend(served_pins(list, family, &snapshot, as_of, &mut unlocked));
    }
    served.sort();
    merge(&mut served.pins).map_err(|why| {
        let names = Vec::from_iter(family.iter().map(|list| list.name.as_str())).join(", ");
        let path = head.path.display();
        Error::usage(format!("{path}: {why}. Make the rules of {names} agree, and run `door lock --all`"))
    })?;

    // Otherwise each shared approval would change the snapshot of every list.
    let mut shared = snapshot.approvals.split_off(own_approvals);
    if !shared.is_empty() {
        let names: HashSet<_> = served.pins.iter().map(|pin| pin.package.folded_name()).collect();
        shared.retain(|approval| names.contains(&approval.package.folded_name()));
        snapshot.approvals.append(&mut shared);
    }
    name_redacted_matches(&mut snapshot.deny, &served);
    name_redacted_matches(&mut snapshot.tripwires, &served);
    snapshot.unlocked = unlocked.into_iter().collect();
    snapshot.pins = served.pins.into_iter().map(Arc::new).collect();
    Ok(snapshot)
}

/// The pins that one list still asks for, without the artifacts that its settings leave out.
fn served_pins(
    list: &List,
    family: &[Arc<List>],
    snapshot: &Snapshot,
    as_of: Option<Timestamp>,
    unlocked: &mut BTreeSet<Package>,
) -> Vec<Pin> {
    let (reached, hashes) = (reached(list, family, snapshot, unlocked), Hashes::of(&list.allowlist));
    let is_served = |row: &Row<'_>| {
        hashes.excluding(*row).is_none()
            && published_by(*row, as_of)
            && !(row.is_source() && list.allowlist.sdists == Sdists::Never)
    };
    let mut pins = Vec::new();
    for pin in list.lock.pins.iter().filter(|pin| reached.contains(&pin.identity())) {
        let artifacts: Vec<_> = pin.rows().filter(is_served).map(|row| row.artifact.clone()).collect();
        if artifacts.is_empty() {
            unlocked.insert(pin.package.without_version());
        } else {
            pins.push(Pin::new(pin.package.clone(), pin.upstream.clone(), Vec::new(), artifacts));
        }
    }
    pins
}

/// The gate knows a file by its redacted URL, so a pattern that matches only inside a secret would miss it there.
pub fn name_redacted_matches(patterns: &mut Vec<Pattern>, served: &Lock) {
    Pattern::add_query_readings(patterns);
    for whole in served.of(Ecosystem::of_urls()).map(|pin| &pin.package) {
        let redacted = Package::new(whole.ecosystem, &redact::url(&whole.name), None);
        let is_matched = |package| patterns.iter().any(|pattern| pattern.matches(package));
        if redacted != *whole && is_matched(whole) && !is_matched(&redacted) {
            patterns.extend(redacted.to_string().parse().ok());
        }
    }
}

/// Where the ecosystem has dates, an unknown one never counts as old.
pub(super) fn published_by(row: Row<'_>, as_of: Option<Timestamp>) -> bool {
    let as_of = as_of.filter(|_| row.ecosystem().info().has_dates);
    as_of.is_none_or(|as_of| row.artifact.uploaded.is_some_and(|uploaded| uploaded <= as_of))
}
