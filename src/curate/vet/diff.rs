//! What a reviewer must know of a change to a lock.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Serialize;

use crate::digest::Digest;
use crate::model::{Finding, Package, Row, Via};
use crate::policy::Lock;

#[derive(Default, Serialize)]
pub struct Diff {
    /// The same name and version, but other bytes.
    pub changed_hashes: Vec<ChangedHash>,
    /// The same bytes, but without a finding that blocked them.
    pub dropped_findings: Vec<Found>,
    pub changed_upstreams: Vec<ChangedUpstream>,
    /// Every version of each name that is new.
    pub added: Vec<Added>,
    pub removed: Vec<Package>,
    pub changed_versions: Vec<ChangedVersions>,
    /// Of versions that are in both locks.
    pub added_files: Vec<File>,
    pub removed_files: Vec<File>,
    /// The same bytes, of which clients are told something else: that they are yanked, or which branch they are of.
    pub changed_facts: Vec<File>,
    /// In files that are new or changed.
    pub findings: Vec<Found>,
    pub old: Total,
    pub new: Total,
}

#[derive(Serialize)]
pub struct ChangedHash {
    pub package: Package,
    pub file: String,
    pub old: Digest,
    pub new: Digest,
}

#[derive(Serialize)]
pub struct ChangedUpstream {
    pub package: Package,
    pub old: String,
    pub new: String,
}

#[derive(Serialize)]
pub struct Added {
    pub package: Package,
    pub via: Vec<Via>,
    pub size: u64,
}

#[derive(Serialize)]
pub struct ChangedVersions {
    pub package: Package,
    pub old: Vec<String>,
    pub new: Vec<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct File {
    pub package: Package,
    pub file: String,
}

#[derive(Serialize)]
pub struct Found {
    pub package: Package,
    #[serde(flatten)]
    pub finding: Finding,
    pub blocks: bool,
    /// Whether the old lock has this very finding for the same name.
    pub seen_before: bool,
}

#[derive(Default, PartialEq, Serialize)]
pub struct Total {
    pub files: usize,
    pub size: u64,
}

impl Diff {
    pub fn between(old: &Lock, new: &Lock) -> Self {
        let mut names: BTreeMap<Package, [Vec<Row>; 2]> = BTreeMap::new();
        for (side, lock) in [old, new].into_iter().enumerate() {
            for pin in lock.rows() {
                names.entry(pin.package().without_version()).or_default()[side].push(pin);
            }
        }
        let mut diff = Self { old: Total::of(old), new: Total::of(new), ..Self::default() };
        for (name, [old, new]) in &names {
            diff.compare_versions(name, old, new);
            diff.compare_files(old, new);
            diff.compare_facts(old, new);
            diff.compare_findings(old, new);
        }
        diff
    }

    fn compare_versions(&mut self, name: &Package, old: &[Row], new: &[Row]) {
        let same_release = |a: &Row, b: &Row| a.package() == b.package();
        let releases =
            |pins: &[Row]| pins.chunk_by(same_release).map(|files| files[0].package().clone()).collect::<Vec<_>>();
        let versions = |pins| releases(pins).into_iter().filter_map(|package| package.version).collect::<Vec<_>>();
        if old.is_empty() {
            self.added.extend(new.chunk_by(same_release).map(|files| Added {
                package: files[0].package().clone(),
                via: files[0].pin.via.clone(),
                size: files.iter().map(|file| file.size()).fold(0, u64::saturating_add),
            }));
        } else if new.is_empty() {
            self.removed.extend(releases(old));
        } else if versions(old) != versions(new) {
            self.changed_versions.push(ChangedVersions {
                package: name.clone(),
                old: versions(old),
                new: versions(new),
            });
        }
        if let Some(before) = old.first().and_then(|pin| pin.pin.upstream.as_deref())
            && let Some(after) = new.iter().filter_map(|pin| pin.pin.upstream.as_deref()).find(|after| *after != before)
        {
            self.changed_upstreams.push(ChangedUpstream {
                package: name.clone(),
                old: before.into(),
                new: after.into(),
            });
        }
    }

    fn compare_files(&mut self, old: &[Row], new: &[Row]) {
        let [old, new] = [old, new].map(digests);
        let only_in = |one: &BTreeMap<File, BTreeSet<Digest>>, other: &BTreeMap<File, BTreeSet<Digest>>| {
            let releases: HashSet<_> = other.keys().map(|file| &file.package).collect();
            let files = one.keys().filter(|file| releases.contains(&file.package) && !other.contains_key(file));
            // A derived part comes and goes with its artifact.
            let files = files.filter(|File { package, file }| {
                !package.ecosystem.info().derived_parts.iter().any(|kind| file.ends_with(&format!(".{kind}")))
            });
            files.map(|file| File { package: file.package.clone(), file: file.file.clone() }).collect::<Vec<_>>()
        };
        self.added_files.extend(only_in(&new, &old));
        self.removed_files.extend(only_in(&old, &new));
        for (key, after) in &new {
            let Some(before) = old.get(key) else { continue };
            self.changed_hashes.extend(after.difference(before).zip(before.iter().cycle()).map(|(new, old)| {
                ChangedHash { package: key.package.clone(), file: key.file.clone(), old: *old, new: *new }
            }));
        }
    }

    fn compare_facts(&mut self, old: &[Row], new: &[Row]) {
        let file = |row: &Row| File { package: row.package().clone(), file: row.artifact.name.clone() };
        let old = BTreeMap::from_iter(old.iter().map(|row| ((file(row), row.sha256()), row.artifact)));
        let has_changed = |row: &&Row| {
            old.get(&(file(row), row.sha256())).is_some_and(|old| {
                let mut parts = old.parts.iter().zip(&row.artifact.parts);
                (&old.meta, old.uploaded) != (&row.artifact.meta, row.artifact.uploaded)
                    || parts.any(|(old, new)| old.blob == new.blob && old.meta != new.meta)
            })
        };
        self.changed_facts.extend(new.iter().filter(has_changed).map(file));
    }

    fn compare_findings(&mut self, old: &[Row], new: &[Row]) {
        let before: HashSet<_> = old.iter().flat_map(|pin| pin.findings()).collect();
        let by_digest: BTreeMap<_, _> = old.iter().map(|pin| (pin.sha256(), pin.findings())).collect();
        let mut reported = HashSet::new();
        for pin in new {
            let found = |finding: &Finding| Found {
                package: pin.package().clone(),
                finding: finding.clone(),
                blocks: finding.kind.blocks(),
                // An sdist's finding is the same whatever its code.
                seen_before: before.contains(finding) && (finding.sha256.is_some() || !finding.kind.blocks()),
            };
            let known = by_digest.get(&pin.sha256()).copied().unwrap_or_default();
            let fresh = pin.findings().iter().filter(|finding| !known.contains(finding));
            self.findings.extend(fresh.filter(|finding| reported.insert((pin.package(), *finding))).map(found));
            let dropped = known.iter().filter(|finding| finding.kind.blocks() && !pin.findings().contains(finding));
            self.dropped_findings.extend(dropped.map(found));
        }
    }
}

/// Everything that pins make servable, by name.
fn digests(pins: &[Row]) -> BTreeMap<File, BTreeSet<Digest>> {
    let mut digests: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for pin in pins {
        let mut add =
            |file, sha256| digests.entry(File { package: pin.package().clone(), file }).or_default().insert(sha256);
        add(pin.artifact.name.clone(), pin.sha256());
        for part in &pin.artifact.parts {
            let sha256 = part.blob.sha256;
            if pin.is_derived(part) {
                add(format!("{}.{}", pin.artifact.name, part.kind), sha256);
            } else if sha256 != pin.sha256() {
                add(sha256.prefixed(), sha256);
            }
        }
    }
    digests
}

impl Total {
    fn of(lock: &Lock) -> Self {
        let blobs: HashSet<_> = lock.rows().flat_map(Row::downloads).map(|(blob, _)| blob).collect();
        Self { files: blobs.len(), size: blobs.iter().map(|blob| blob.size).fold(0, u64::saturating_add) }
    }
}
