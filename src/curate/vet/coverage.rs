//! A lock's findings are only its author's word. This adds what inspecting the pinned files here finds, alone and
//! beside each other, and keeps track of the files that are yet to arrive.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use crate::config::Config;
use crate::digest::{Blob, Digest};
use crate::ecosystems;
use crate::error::Result;
use crate::inspect::{Examined, Inspected, Inspector, Subject};
use crate::model::{Finding, FindingKind, Package, Pin, Row, file_url};
use crate::policy::{List, Lock, Snapshot, compose};
use crate::store::Store;

/// How far the findings of one snapshot rest on inspection.
#[derive(Default)]
pub struct Coverage {
    /// The files that could not be inspected, since the store lacked them.
    absent: HashMap<Digest, Vec<Arc<Part>>>,
    /// The inspected wheels, by each area that they install into and then by project.
    wheels: HashMap<String, BTreeMap<String, Vec<Arc<Part>>>>,
    /// The blocking findings that the snapshot has.
    stated: HashSet<(Owner, Finding)>,
}

/// One file of a pin.
struct Part {
    owner: Owner,
    file: Examined,
    /// What the lock says is derived from it.
    derived: Option<Blob>,
}

/// A pin, as an approval names it.
type Owner = (Package, Digest);
type Found = Vec<(Owner, Finding)>;

/// Gives commands the snapshot that a door on this state folder would serve.
pub struct Composer(Option<Inspector>);

impl Composer {
    /// It makes no state folder: without one, the locks are all that is known.
    pub fn new(config: &Config) -> Result<Self> {
        Ok(Self(config.state.store().exists().then(|| Store::open(config)).transpose()?.map(Inspector::new)))
    }

    pub fn snapshot(&self, family: &[Arc<List>], now: Timestamp) -> Result<Snapshot> {
        let mut snapshot = compose(family, now)?;
        self.0.as_ref().map(|inspector| Coverage::complete(&mut snapshot, inspector)).transpose()?;
        Ok(snapshot)
    }
}

impl Coverage {
    /// Adds to `snapshot` the blocking findings that it lacks. None is ever taken away.
    pub fn complete(snapshot: &mut Snapshot, inspector: &Inspector) -> Result<Self> {
        let (mut coverage, lacking) = Self::survey(snapshot.rows(), inspector)?;
        let lacking = by_owner(lacking);
        let lacks = |pin: &Pin| pin.rows().any(|row| lacking.contains_key(&owner(row)));
        snapshot
            .pins
            .iter_mut()
            .filter(|pin| !lacking.is_empty() && lacks(pin))
            .for_each(|pin| add(Arc::make_mut(pin), &lacking));
        // These are only needed for files that are yet to arrive.
        if coverage.absent.is_empty() {
            coverage = Self::default();
        }
        Ok(coverage)
    }

    /// As [`Self::complete`], for a new lock. A wheel no longer overwrites a package that has left it.
    pub fn complete_lock(lock: &mut Lock, inspector: &Inspector) -> Result<()> {
        let lacking = by_owner(Self::survey(lock.rows(), inspector)?.1);
        let names: HashSet<_> = lock.rows().map(|pin| other(pin.package())).collect();
        let is_past = |found: &Finding| {
            found.kind == FindingKind::OVERWRITES && found.detail.as_ref().is_some_and(|other| !names.contains(other))
        };
        for pin in &mut lock.pins {
            pin.artifacts.iter_mut().for_each(|artifact| artifact.findings.retain(|found| !is_past(found)));
            add(pin, &lacking);
        }
        Ok(())
    }

    /// The files that the snapshot's findings do not rest on yet.
    pub fn absent(&self) -> impl Iterator<Item = Digest> {
        self.absent.keys().copied()
    }

    /// What `digest` is still to be inspected as.
    pub fn awaited(&self, digest: Digest) -> Vec<Examined> {
        self.absent.get(&digest).into_iter().flatten().map(|part| part.file.clone()).collect()
    }

    /// Takes in a file that may have arrived. If it has a finding that the snapshot lacks, the answer is false and
    /// the file stays awaited: the snapshot has to be completed again before the file is served.
    pub fn admit(&mut self, digest: Digest, inspector: &Inspector) -> Result<bool> {
        for part in self.absent.get(&digest).cloned().unwrap_or_default() {
            let Some(inspected) = inspector.result(&part.file)? else { continue };
            if !self.lacking(&part, &inspected, inspector)?.is_empty() {
                return Ok(false);
            }
            self.enter(&part, &inspected);
            self.absent.entry(digest).or_default().retain(|waiting| !Arc::ptr_eq(waiting, &part));
        }
        if self.absent.get(&digest).is_some_and(Vec::is_empty) {
            self.absent.remove(&digest);
        }
        Ok(true)
    }

    fn survey<'a>(pins: impl Iterator<Item = Row<'a>>, inspector: &Inspector) -> Result<(Self, Found)> {
        let (mut coverage, mut parts, mut lacking) = (Self::default(), Vec::new(), Found::new());
        for pin in pins {
            let owner = owner(pin);
            let blocking = pin.findings().iter().filter(|finding| finding.kind.blocks());
            coverage.stated.extend(blocking.map(|finding| (owner.clone(), finding.clone())));
            let derived = pin.artifact.parts.iter().find(|part| pin.is_derived(part)).map(|part| part.blob);
            parts.extend(examined(pin).map(|file| Arc::new(Part { owner: owner.clone(), file, derived })));
        }
        inspector.prepare(parts.iter().map(|part| &part.file))?;
        for part in parts {
            match inspector.result(&part.file)? {
                Some(inspected) => {
                    lacking.extend(coverage.lacking(&part, &inspected, inspector)?);
                    coverage.enter(&part, &inspected);
                }
                None => coverage.absent.entry(part.file.sha256()).or_default().push(part),
            }
        }
        coverage.stated.extend(lacking.iter().cloned());
        Ok((coverage, lacking))
    }

    /// The blocking findings that `part` brings, for its own pin or for a wheel before it, and that are not stated.
    fn lacking(&self, part: &Part, inspected: &Inspected, inspector: &Inspector) -> Result<Found> {
        let own = inspected.findings.iter().filter(|finding| finding.kind.blocks());
        let mut found: Found = own.map(|finding| (part.owner.clone(), finding.clone())).collect();
        found.extend(part.derived.and_then(|stated| inspected.doubt_of(stated)).map(|it| (part.owner.clone(), it)));
        if let Some((project, areas)) = &inspected.installs {
            let projects = areas.iter().filter_map(|area| self.wheels.get(area)).flatten();
            let neighbours = projects.filter(|(name, _)| *name != project).flat_map(|(_, wheels)| wheels);
            let neighbours: BTreeMap<_, _> = neighbours.map(|wheel| (&wheel.owner, wheel.as_ref())).collect();
            for (wheel, victim) in neighbours.into_values().flat_map(|wheel| [(part, wheel), (wheel, part)]) {
                if let Some(member) = inspector.overwrites(&wheel.file, &victim.file)? {
                    let finding = Finding::new(FindingKind::OVERWRITES).at(&member).because(&other(&victim.owner.0));
                    found.push((wheel.owner.clone(), finding));
                }
            }
        }
        found.retain(|found| !self.stated.contains(found));
        Ok(found)
    }

    fn enter(&mut self, part: &Arc<Part>, inspected: &Inspected) {
        let Some((project, areas)) = &inspected.installs else { return };
        for area in areas {
            self.wheels.entry(area.clone()).or_default().entry(project.clone()).or_default().push(part.clone());
        }
    }
}

/// What the files of `row` have by themselves, whatever the lock says. `None` if one is yet to arrive.
pub fn found_in(row: Row<'_>, inspector: &Inspector) -> Result<Option<Vec<Finding>>> {
    let mut found = Vec::new();
    for file in examined(row) {
        let Some(inspected) = inspector.result(&file)? else { return Ok(None) };
        found.extend_from_slice(&inspected.findings);
    }
    Ok(Some(found))
}

/// How a finding names the package that is overwritten. A URL may hold a secret, so only its last part is given.
fn other(package: &Package) -> String {
    match package.ecosystem.names_are_urls() {
        true => file_url::file_name(&package.name).to_owned(),
        false => package.without_version().to_string(),
    }
}

/// Every file that a client can get through a row, with what it is inspected as.
fn examined(row: Row<'_>) -> impl Iterator<Item = Examined> {
    let own = ecosystems::resolver(row.ecosystem()).subject(row);
    // A lock that gives a part the artifact's own digest must not get it inspected as a mere part.
    let of_part = if own.is_some() { Subject::plain("part") } else { Subject::part() };
    let parts = row.files().filter(|(_, part)| part.is_some());
    let parts = parts.map(move |(blob, _)| Examined::new(blob.sha256, of_part.clone()));
    [Examined::new(row.sha256(), own.unwrap_or_else(Subject::part))].into_iter().chain(parts)
}

fn owner(row: Row<'_>) -> Owner {
    (row.package().clone(), row.sha256())
}

fn by_owner(found: Found) -> HashMap<Owner, Vec<Finding>> {
    let mut by_owner: HashMap<_, Vec<_>> = HashMap::new();
    found.into_iter().for_each(|(owner, finding)| by_owner.entry(owner).or_default().push(finding));
    by_owner
}

fn add(pin: &mut Pin, lacking: &HashMap<Owner, Vec<Finding>>) {
    for artifact in &mut pin.artifacts {
        if let Some(more) = lacking.get(&(pin.package.clone(), artifact.blob.sha256)) {
            artifact.findings.extend_from_slice(more);
            artifact.findings.sort();
            artifact.findings.dedup();
        }
    }
}
