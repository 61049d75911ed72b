//! The digests by which a lock knows that it is fresh.
//!
//! They are taken from parsed values, so comments, order, line endings, hashed URLs and the machine make no difference.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::request::Request;
use crate::digest::Digest;
use crate::ecosystem::Ecosystem;
use crate::ecosystem::pypi::lockfiles::local::Need;
use crate::ecosystem::pypi::lockfiles::settings::Settings;
use crate::ecosystem::pypi::solve::Requirement;
use crate::error::Result;
use crate::policy::rules::Rule;
use crate::policy::{List, Lock};

/// Raising it makes every lock stale, which is only worth it when a lock's findings must be taken away.
const PINS_VERSION: u32 = 2;
/// The pins themselves.
pub const PINS: &str = "pins";
/// The settings that say which files of a release or an image are wanted.
pub const TARGETS: &str = "targets";

/// Why the lock of `family[0]` is stale, if it is. It makes no request.
pub fn stale(family: Vec<Arc<List>>, now: Timestamp) -> Result<Option<String>> {
    let request = Request::read(family, now)?;
    let changed = changed(&request);
    let parts: Vec<_> = changed.iter().map(String::as_str).filter(|key| ![PINS, TARGETS].contains(key)).collect();
    Ok(if changed.is_empty() {
        None
    } else if request.list().lock == Lock::default() {
        Some("it has not been locked".into())
    } else if parts.is_empty() {
        Some("its lock was edited, or made by another version of door".into())
    } else {
        Some(format!("what it asks of {} has changed since it was locked", parts.join(" and ")))
    })
}

/// The keys whose digest is not the lock's.
pub fn changed(request: &Request) -> BTreeSet<String> {
    let lock = &request.list().lock;
    let (mut now, key) = (of(request, lock), Ecosystem::Pypi.as_str());
    if now.get(key) != lock.inputs.get(key) {
        // The first release read less of Python's inputs. Its lock stays fresh while it holds what the rest asks.
        let first = digests(request, lock, pypi_entries(request));
        if first.get(key) == lock.inputs.get(key) && super::pypi::is_met(request) {
            now = first;
        }
    }
    now.keys().chain(lock.inputs.keys()).filter(|key| now.get(*key) != lock.inputs.get(*key)).cloned().collect()
}

/// What `lock.inputs` is when `lock` answers `request`.
pub fn of(request: &Request, lock: &Lock) -> BTreeMap<String, Digest> {
    digests(request, lock, pypi_entries(request).into_iter().chain(pypi_installs(request)).collect())
}

fn digests(request: &Request, lock: &Lock, pypi: BTreeSet<String>) -> BTreeMap<String, Digest> {
    let list = request.allowlist();
    let platforms: BTreeSet<_> = list.platforms.iter().map(ToString::to_string).collect();
    let targets = json!([platforms, list.python.parsed().to_string(), list.sdists]);
    let solving = json!([list.resolve, list.min_age, list.as_of]);
    let mut inputs = BTreeMap::new();
    for (ecosystem, asked, settings) in [
        (Ecosystem::Pypi, pypi, json!([targets, solving, buildable(request, lock)])),
        (Ecosystem::Cargo, cargo(request), solving.clone()),
        (Ecosystem::Oci, oci(request), json!(platforms)),
        (Ecosystem::File, rules(&list.files).collect(), json!(null)),
    ] {
        if !asked.is_empty() {
            inputs.insert(ecosystem.to_string(), digest(&(asked, settings, inherited(request, ecosystem))));
        }
    }
    let pins = (&lock.pypi, &lock.cargo, &lock.oci, &lock.file);
    if !inputs.is_empty() || lock.pypi.len() + lock.cargo.len() + lock.oci.len() + lock.file.len() > 0 {
        inputs.insert(TARGETS.into(), digest(&targets));
        inputs.insert(PINS.into(), digest(&(PINS_VERSION, pins)));
    }
    inputs
}

/// The rules, and the entries of each input. These lines are as the first release wrote them.
fn pypi_entries(request: &Request) -> BTreeSet<String> {
    let mut asked: BTreeSet<_> = rules(&request.allowlist().pypi).collect();
    for (entry, lockfile) in &request.lockfiles {
        for pin in &lockfile.pins {
            asked.insert(line(&(entry, Requirement::from(pin).to_string(), BTreeSet::from_iter(&pin.hashes))));
        }
        for (kind, entries) in [("requirement", &lockfile.requirements), ("constraint", &lockfile.constraints)] {
            asked.extend(entries.iter().map(|unpinned| line(&(entry, kind, Requirement::from(unpinned).to_string()))));
        }
        // Without a hash, only its index says whose package an entry is.
        for unpinned in lockfile.requirements.iter().filter(|unpinned| !unpinned.indexes.is_empty()) {
            asked.insert(line(&(
                entry,
                unpinned.requirement.name.as_str(),
                &unpinned.indexes,
                lockfile.keeps_default_index,
            )));
        }
    }
    for project in &request.projects {
        let pyproject = &project.pyproject;
        let texts = |all: &[Requirement]| all.iter().map(ToString::to_string).collect::<BTreeSet<_>>();
        let (runs, builds) = (texts(&pyproject.requires), texts(&pyproject.editable_requires()));
        asked.insert(line(&(&project.entry, &pyproject.requires_python, runs, builds)));
    }
    asked
}

/// All else that the inputs say: their local projects, their installers' settings, and files without a hash.
fn pypi_installs(request: &Request) -> BTreeSet<String> {
    let mut asked = BTreeSet::new();
    for (entry, _, lockfile) in request.inputs() {
        let of_need = |need: &Need| line(&(need.requirement.to_string(), &need.indexes, need.keeps_default_index));
        let mut lines: BTreeSet<_> = lockfile.needs.iter().map(of_need).collect();
        for build in &lockfile.builds {
            lines.insert(line(&("build", &build.label, BTreeSet::from_iter(build.needs.iter().map(of_need)))));
        }
        let unhashed = lockfile.pins.iter().flat_map(|pin| &pin.files).filter(|(_, sha256)| sha256.is_none());
        lines.extend(unhashed.map(|(name, _)| name.clone()));
        lines.extend(lockfile.settings.lines());
        lines.extend(lockfile.uv_settings.iter().flat_map(Settings::lines).map(|setting| format!("uv {setting}")));
        lines.extend(lockfile.pythons.iter().map(|(_, python)| format!("python {}", python.written)));
        lines.extend(lockfile.chosen_python.iter().map(|python| format!("chosen python {}", python.written)));
        // With no lines it still counts, so that a lock of today is never taken for one of the first release.
        if !(lines.is_empty() && lockfile.pins.is_empty() && lockfile.requirements.is_empty()) {
            asked.insert(line(&(entry, lines)));
        }
    }
    asked
}

fn cargo(request: &Request) -> BTreeSet<String> {
    let locked = request.lockfiles.iter().flat_map(|(entry, lockfile)| {
        lockfile.crates.iter().map(move |locked| line(&(entry, &locked.name, &locked.version, locked.sha256)))
    });
    rules(&request.allowlist().cargo).chain(locked).collect()
}

fn oci(request: &Request) -> BTreeSet<String> {
    let named = request.lockfiles.iter().flat_map(|(entry, lockfile)| {
        lockfile.images.iter().flat_map(move |image| {
            let further = image.platforms.iter().map(move |one| line(&(entry, &image.name, &image.reference, one)));
            further.chain([line(&(entry, &image.name, &image.reference))])
        })
    });
    rules(&request.allowlist().oci).chain(named).collect()
}

/// The sdists that may be served. No other approval changes what is pinned.
fn buildable(request: &Request, lock: &Lock) -> Vec<Digest> {
    let served = lock.pypi.iter().flat_map(|release| {
        let sdists = release.files.iter().filter(|file| !file.is_wheel()).map(|file| file.sha256);
        sdists.filter(|sha256| request.serves_sdist(&release.package(), *sha256))
    });
    served.collect()
}

/// What the whole family has a say in: denials, and the names that come from other upstreams.
fn inherited(request: &Request, ecosystem: Ecosystem) -> BTreeSet<String> {
    let denials = request.deny.iter().map(ToString::to_string);
    let claims = request.family.iter().flat_map(|list| {
        let pypi = list.allowlist.pypi.iter().map(|rule| (Ecosystem::Pypi, &rule.name, &rule.terms.upstream));
        pypi.chain(list.allowlist.cargo.iter().map(|rule| (Ecosystem::Cargo, &rule.name, &rule.terms.upstream)))
    });
    let claims = claims.filter(|(_, _, upstream)| *upstream != crate::ecosystem::DEFAULT_UPSTREAM);
    let claims = claims.map(|(of, name, upstream)| format!("{of}:{name} from {upstream}"));
    denials.chain(claims).filter(|line| line.starts_with(ecosystem.as_str())).collect()
}

fn rules<T: Serialize>(rules: &[Rule<T>]) -> impl Iterator<Item = String> {
    rules.iter().map(line)
}

fn line(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("these have only text keys")
}

fn digest(value: &impl Serialize) -> Digest {
    Digest::of(line(value))
}
