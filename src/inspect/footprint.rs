//! The files that a package installs, in a form in which two packages can be compared.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::digest::Digest;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Footprint {
    /// Normalised.
    pub project: String,
    /// By the place that a file takes, in parts with `/` between them.
    slots: BTreeMap<String, Occupant>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Occupant {
    /// The first member that goes there.
    member: String,
    /// Of the paths and contents of all that do.
    digest: Digest,
}

impl Footprint {
    pub fn new(project: &str) -> Self {
        Self { project: project.to_owned(), slots: BTreeMap::new() }
    }

    pub fn occupy(&mut self, slot: String, member: &str, content: &str) {
        let empty = || Occupant { member: member.to_owned(), digest: Digest::of("") };
        let occupant = self.slots.entry(slot).or_insert_with(empty);
        occupant.digest = Digest::of(format!("{} {content}", occupant.digest));
    }

    /// The first two parts of each slot. Packages that share none of these cannot clash.
    pub fn areas(&self) -> BTreeSet<&str> {
        self.slots.keys().map(|slot| area(slot)).collect()
    }

    /// A member of this package that would take the place of a different one of `other`. Neither counts as the owner:
    /// anyone can name a package after the one that it replaces.
    pub fn overwrites(&self, other: &Self) -> Option<&str> {
        let fewer = if self.slots.len() < other.slots.len() { self } else { other };
        fewer.slots.keys().find_map(|slot| {
            let (ours, theirs) = (self.slots.get(slot)?, other.slots.get(slot)?);
            (ours.digest != theirs.digest).then_some(ours.member.as_str())
        })
    }
}

fn area(slot: &str) -> &str {
    slot.match_indices('/').nth(1).map_or(slot, |(at, _)| &slot[..at])
}
