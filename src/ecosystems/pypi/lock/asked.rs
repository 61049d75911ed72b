//! All that a list's Python pins depend on, from which its lock's digest is taken.

use std::collections::BTreeSet;

use serde_json::json;

use super::met::is_met;
use crate::digest::Digest;
use crate::ecosystems::PYPI;
use crate::ecosystems::pypi::findings::SDIST;
use crate::ecosystems::pypi::inputs::PythonInputs;
use crate::ecosystems::pypi::lockfiles::local::Need;
use crate::ecosystems::pypi::lockfiles::settings::Settings;
use crate::ecosystems::pypi::rule::PypiRule;
use crate::ecosystems::pypi::solve::Requirement;
use crate::model::{Pin, Row};
use crate::policy::Lock;
use crate::resolve::{Asked, Request};

pub fn asked(request: &Request, lock: &Lock, is_recorded: &dyn Fn(&Asked) -> bool) -> Asked {
    let settings = json!([request.target_settings(), request.solver_settings(), buildable(request, lock)]);
    let first = Asked { lines: entries(request), settings: settings.clone() };
    let today = Asked { lines: first.lines.iter().cloned().chain(installs(request)).collect(), settings };
    // The first release read less of these inputs. Its lock stays fresh while it holds what the rest asks.
    if !is_recorded(&today) && is_recorded(&first) && is_met(request) { first } else { today }
}

/// The sdists that may be served. No other approval changes what is pinned.
fn buildable(request: &Request, lock: &Lock) -> Vec<Digest> {
    let sdists = lock.of(PYPI).flat_map(Pin::rows).filter(|row| row.is_source());
    sdists.filter(|row| request.serves(row.package(), row.sha256(), SDIST)).map(Row::sha256).collect()
}

/// The rules, and the entries of each input. These lines are as the first release wrote them.
fn entries(request: &Request) -> BTreeSet<String> {
    let mut asked: BTreeSet<_> = request.rule_lines::<PypiRule>().collect();
    for (entry, lockfile) in &PythonInputs::of(request).lockfiles {
        for pin in &lockfile.pins {
            asked.insert(Asked::line(&(entry, Requirement::from(pin).to_string(), BTreeSet::from_iter(&pin.hashes))));
        }
        for (kind, entries) in [("requirement", &lockfile.requirements), ("constraint", &lockfile.constraints)] {
            asked.extend(
                entries.iter().map(|unpinned| Asked::line(&(entry, kind, Requirement::from(unpinned).to_string()))),
            );
        }
        // Without a hash, only its index says whose package an entry is.
        for unpinned in lockfile.requirements.iter().filter(|unpinned| !unpinned.indexes.is_empty()) {
            asked.insert(Asked::line(&(
                entry,
                unpinned.requirement.name.as_str(),
                &unpinned.indexes,
                lockfile.keeps_default_index,
            )));
        }
    }
    for project in &PythonInputs::of(request).projects {
        let pyproject = &project.pyproject;
        let texts = |all: &[Requirement]| all.iter().map(ToString::to_string).collect::<BTreeSet<_>>();
        let (runs, builds) = (texts(&pyproject.requires), texts(&pyproject.editable_requires()));
        asked.insert(Asked::line(&(&project.entry, &pyproject.requires_python, runs, builds)));
    }
    asked
}

/// All else that the inputs say: their local projects, their installers' settings, and files without a hash.
fn installs(request: &Request) -> BTreeSet<String> {
    let mut asked = BTreeSet::new();
    for (entry, _, lockfile) in PythonInputs::of(request).all() {
        let of_need =
            |need: &Need| Asked::line(&(need.requirement.to_string(), &need.indexes, need.keeps_default_index));
        let mut lines: BTreeSet<_> = lockfile.needs.iter().map(of_need).collect();
        for build in &lockfile.builds {
            lines.insert(Asked::line(&("build", &build.label, BTreeSet::from_iter(build.needs.iter().map(of_need)))));
        }
        let unhashed = lockfile.pins.iter().flat_map(|pin| &pin.files).filter(|(_, sha256)| sha256.is_none());
        lines.extend(unhashed.map(|(name, _)| name.clone()));
        lines.extend(lockfile.settings.lines());
        lines.extend(lockfile.uv_settings.iter().flat_map(Settings::lines).map(|setting| format!("uv {setting}")));
        lines.extend(lockfile.pythons.iter().map(|(_, python)| format!("python {}", python.written)));
        lines.extend(lockfile.chosen_python.iter().map(|python| format!("chosen python {}", python.written)));
        // With no lines it still counts, so that a lock of today is never taken for one of the first release.
        if !(lines.is_empty() && lockfile.pins.is_empty() && lockfile.requirements.is_empty()) {
            asked.insert(Asked::line(&(entry, lines)));
        }
    }
    asked
}
