//! What is served: each allowlist of a family intersected with its lock, and the results joined.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::allowlist::{Scripts, Sdists};
use super::rules::Rule;
use super::{Hashes, List, Lock, Snapshot, unapproved};
use crate::ecosystem::{Ecosystem, Package, Pattern, Via, cargo, file, pypi};
use crate::error::{Error, Result};
use crate::text::redact;

/// The snapshot of `family[0]`, given the lists that it extends after it.
pub fn compose(family: &[Arc<List>], now: Timestamp) -> Result<Snapshot> {
    let head = &family[0];
    let mut snapshot = Snapshot::empty(&head.name);
    snapshot.scripts = head.allowlist.scripts;
    for list in family {
        snapshot.deny.extend_from_slice(&list.allowlist.deny);
        snapshot.tripwires.extend_from_slice(&list.allowlist.tripwires);
        snapshot
            .approvals
            .extend(list.allowlist.own_approvals().iter().filter(|approval| approval.in_force(now)).cloned());
    }
    let own_approvals = snapshot.approvals.len();
    snapshot
        .approvals
        .extend(head.allowlist.shared_approvals().iter().filter(|approval| approval.in_force(now)).cloned());
    let (mut pins, mut unlocked) = (Lock::default(), BTreeSet::new());
    for list in family {
        let as_of = [head.allowlist.as_of, list.allowlist.as_of].into_iter().flatten().min();
        let reached = reached(list, &snapshot, &mut unlocked);
        add_pins(list, &reached, as_of, &mut pins, &mut unlocked);
    }
    pins.sort();
    merge(&mut pins).map_err(|why| {
        let names: Vec<_> = family.iter().map(|list| list.name.as_str()).collect();
        Error::usage(format!(
            "{}: {why}. Make the rules of {} agree, and run `door lock --all`",
            head.allowlist.path.display(),
            names.join(", ")
        ))
    })?;
    // Otherwise each shared approval would change the snapshot of every list.
    let mut shared = snapshot.approvals.split_off(own_approvals);
    if !shared.is_empty() {
        let names = pinned_names(&pins);
        shared.retain(|approval| names.contains(&folded(&approval.package)));
        snapshot.approvals.append(&mut shared);
    }
    snapshot.unlocked = unlocked.into_iter().collect();
    snapshot.pypi = pins.pypi.into_iter().map(Arc::new).collect();
    snapshot.cargo = pins.cargo.into_iter().map(Arc::new).collect();
    snapshot.oci = pins.oci.into_iter().map(Arc::new).collect();
    name_redacted_matches(&mut snapshot.deny, &pins.file);
    name_redacted_matches(&mut snapshot.tripwires, &pins.file);
    snapshot.files = pins.file.into_iter().map(Arc::new).collect();
    Ok(snapshot)
}

fn pinned_names(pins: &Lock) -> HashSet<(Ecosystem, String)> {
    let packages = (pins.pypi.iter().map(pypi::Release::package))
        .chain(pins.cargo.iter().map(cargo::Crate::package))
        .chain(pins.oci.iter().map(crate::ecosystem::oci::Image::package))
        .chain(pins.file.iter().map(file::PlainFile::package));
    packages.map(|package| folded(&package)).collect()
}

fn folded(package: &Package) -> (Ecosystem, String) {
    (package.ecosystem, package.ecosystem.fold(&package.name))
}

/// The gate knows a file by its redacted URL, so a pattern that matches only inside a secret would miss it there.
fn name_redacted_matches(patterns: &mut Vec<Pattern>, files: &[file::PlainFile]) {
    for whole in files.iter().map(file::PlainFile::package) {
        let redacted = Package::new(Ecosystem::File, &redact::url(&whole.name), None);
        let is_matched = |package| patterns.iter().any(|pattern| pattern.matches(package));
        if redacted != whole && is_matched(&whole) && !is_matched(&redacted) {
            patterns.extend(redacted.to_string().parse().ok());
        }
    }
}

/// The pins whose `via` still leads back to a rule, a lockfile or a project of the allowlist.
fn reached(list: &List, snapshot: &Snapshot, unlocked: &mut BTreeSet<Package>) -> HashSet<Package> {
    let (rules, lock) = (&list.allowlist, &list.lock);
    let mut walk = Walk::default();
    walk.start(Ecosystem::Pypi, &rules.pypi, &lock.pypi, unlocked, pypi::Release::package, |rule, pin| {
        rule.admits(pin).then_some(rule.terms.dependencies)
    });
    walk.start(Ecosystem::Cargo, &rules.cargo, &lock.cargo, unlocked, cargo::Crate::package, |rule, pin| {
        rule.admits(pin).then_some(rule.terms.dependencies)
    });
    walk.start(Ecosystem::Oci, &rules.oci, &lock.oci, unlocked, image_key, |rule, pin| {
        rule.admits(pin).then_some(false)
    });

    let buildable: HashSet<_> = lock
        .pypi
        .iter()
        .filter(|release| rules.sdists != Sdists::Never && has_served_sdist(release, snapshot))
        .map(pypi::Release::package)
        .collect();
    let reasons = (lock.pypi.iter().map(|pin| (pin.package(), &pin.via)))
        .chain(lock.cargo.iter().map(|pin| (pin.package(), &pin.via)))
        .chain(lock.oci.iter().map(|pin| (image_key(pin), &pin.via)));
    let mut needs: HashMap<&Package, Vec<Package>> = HashMap::new();
    for (package, via) in reasons {
        for reason in via {
            match reason {
                Via::Lockfile(path) if rules.lockfiles.contains(path) => walk.open.push(package.clone()),
                Via::Project(path) if rules.projects.contains(path) => walk.open.push(package.clone()),
                Via::Dependency(parent) => needs.entry(parent).or_default().push(package.clone()),
                // An sdist must build whether or not its rule brings dependencies.
                Via::Build(parent) if buildable.contains(parent) && walk.reached.contains(parent) => {
                    walk.open.push(package.clone())
                }
                Via::Build(parent) if buildable.contains(parent) => {
                    needs.entry(parent).or_default().push(package.clone())
                }
                _ => {}
            }
        }
    }
    while let Some(package) = walk.open.pop() {
        walk.open.extend(needs.remove(&package).unwrap_or_default());
        walk.reached.insert(package);
    }
    walk.reached
}

#[derive(Default)]
struct Walk {
    reached: HashSet<Package>,
    /// Reached, with dependencies still to follow.
    open: Vec<Package>,
}

impl Walk {
    /// Reaches the pins that rules admit. `admits` says whether their dependencies come too.
    fn start<R, P>(
        &mut self,
        ecosystem: Ecosystem,
        rules: &[Rule<R>],
        pins: &[P],
        unlocked: &mut BTreeSet<Package>,
        package: fn(&P) -> Package,
        admits: impl Fn(&Rule<R>, &P) -> Option<bool>,
    ) {
        let mut by_name: HashMap<String, Vec<&P>> = HashMap::new();
        for pin in pins {
            by_name.entry(ecosystem.fold(&package(pin).name)).or_default().push(pin);
        }
        for rule in rules {
            let mut met = false;
            for pin in by_name.get(&ecosystem.fold(&rule.name)).into_iter().flatten() {
                let Some(dependencies) = admits(rule, pin) else { continue };
                met = true;
                self.reached.insert(package(pin));
                self.open.extend(dependencies.then(|| package(pin)));
            }
            if !met {
                unlocked.insert(Package::new(ecosystem, &rule.name, None));
            }
        }
    }
}

/// Tag and digest both, since a lock may hold one tag at two digests for two sources.
fn image_key(image: &crate::ecosystem::oci::Image) -> Package {
    Package::new(
        Ecosystem::Oci,
        &image.name,
        Some(&format!("{}@{}", image.tag.as_deref().unwrap_or_default(), image.sha256)),
    )
}

fn has_served_sdist(release: &pypi::Release, snapshot: &Snapshot) -> bool {
    release.files.iter().filter(|file| !file.is_wheel()).any(|file| {
        snapshot.scripts == Scripts::Allow
            || unapproved(&snapshot.approvals, &release.package(), file.sha256, &file.findings).next().is_none()
    })
}

fn add_pins(
    list: &List,
    reached: &HashSet<Package>,
    as_of: Option<Timestamp>,
    pins: &mut Lock,
    unlocked: &mut BTreeSet<Package>,
) {
    let (old_enough, hashes) = (|uploaded| published_by(uploaded, as_of), Hashes::of(&list.allowlist));
    for pin in list.lock.pypi.iter().filter(|pin| reached.contains(&pin.package())) {
        let mut release = pypi::Release { via: Vec::new(), ..pin.clone() };
        release.files.retain(|file| hashes.excluding_file(pin, file).is_none());
        release
            .files
            .retain(|file| old_enough(file.uploaded) && (file.is_wheel() || list.allowlist.sdists != Sdists::Never));
        if release.files.is_empty() {
            unlocked.insert(release.package().without_version());
        } else {
            pins.pypi.push(release);
        }
    }
    for pin in list.lock.cargo.iter().filter(|pin| reached.contains(&pin.package())) {
        if old_enough(pin.uploaded) && hashes.excluding_crate(pin).is_none() {
            pins.cargo.push(cargo::Crate { via: Vec::new(), ..pin.clone() });
        } else {
            unlocked.insert(pin.package().without_version());
        }
    }
    for image in list.lock.oci.iter().filter(|pin| reached.contains(&image_key(pin))) {
        pins.oci.push(crate::ecosystem::oci::Image { via: Vec::new(), referrers: None, ..image.clone() });
    }
    let files: HashMap<_, _> = list.lock.file.iter().map(|pin| (&pin.url, pin)).collect();
    for rule in &list.allowlist.files {
        match files.get(&rule.name).filter(|pin| rule.terms.sha256.is_none_or(|digest| digest == pin.sha256)) {
            Some(pin) => pins.file.push((*pin).clone()),
            None => drop(unlocked.insert(Package::new(Ecosystem::File, &rule.name, None))),
        }
    }
}

/// An unknown date never counts as old.
pub(super) fn published_by(uploaded: Option<Timestamp>, as_of: Option<Timestamp>) -> bool {
    as_of.is_none_or(|as_of| uploaded.is_some_and(|uploaded| uploaded <= as_of))
}

/// Joins what several lists pin alike, and refuses what they pin differently. `pins` is sorted.
fn merge(pins: &mut Lock) -> Result<(), String> {
    let mut claims: HashMap<(&str, String), String> = HashMap::new();
    let mut claim = |what: &'static str, subject: String, value: String| match claims
        .insert((what, subject.clone()), value.clone())
    {
        Some(other) if other != value => Err(format!("{subject} is pinned with two {what}, {other} and {value}")),
        _ => Ok(()),
    };
    for release in &pins.pypi {
        claim("upstreams", format!("pypi:{}", release.name), release.upstream.clone())?;
        release.files.iter().try_for_each(|file| claim("digests", file.name.clone(), file.sha256.to_string()))?;
    }
    for pin in &pins.cargo {
        claim("upstreams", format!("cargo:{}", cargo::fold(&pin.name)), pin.upstream.clone())?;
        claim("digests", pin.package().to_string(), pin.sha256.to_string())?;
    }
    pins.oci.iter().try_for_each(|image| claim("digests", image.package().to_string(), image.sha256.to_string()))?;
    pins.file.iter().try_for_each(|pin| {
        claim("digests", redact::url(file::location(&pin.url)).into_owned(), pin.sha256.to_string())
    })?;

    // Where two locks inspected the same bytes, every finding of either counts.
    fn join<T: PartialEq>(kept: &mut Vec<T>, more: &mut Vec<T>) {
        more.retain(|item| !kept.contains(item));
        kept.append(more);
    }
    pins.pypi.dedup_by(|next, kept| {
        let same = (&next.name, &next.version) == (&kept.name, &kept.version);
        if same {
            for mut file in next.files.drain(..) {
                match kept.files.iter_mut().find(|known| known.name == file.name) {
                    Some(known) => join(&mut known.findings, &mut file.findings),
                    None => kept.files.push(file),
                }
            }
        }
        same
    });
    pins.cargo.dedup_by(|next, kept| {
        let same = next.package() == kept.package();
        if same {
            join(&mut kept.findings, &mut next.findings);
        }
        same
    });
    pins.oci.dedup_by(|next, kept| {
        let same = next.package() == kept.package();
        if same {
            join(&mut kept.manifests, &mut next.manifests);
            join(&mut kept.blobs, &mut next.blobs);
            join(&mut kept.findings, &mut next.findings);
        }
        same
    });
    pins.file.dedup_by(|next, kept| {
        let same = next.url == kept.url;
        if same {
            join(&mut kept.findings, &mut next.findings);
        }
        same
    });
    Ok(())
}
