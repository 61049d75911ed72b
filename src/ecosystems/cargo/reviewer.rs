//! What operators and auditors learn of a crate.

use std::collections::HashSet;
use std::fs::File;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::index::{Entry, Kind};
use super::inspect::{BUILD_DEPENDENCIES, crate_code, crate_subject, dependency_line, findings};
use super::unused_crates::unneeded_crates;
use super::upstream::Indexes;
use super::{Cargo, Crate};
use crate::ecosystems::CARGO;
use crate::error::Result;
use crate::inspect::{Code, Contents, Subject};
use crate::model::v1::key;
use crate::model::{Package, Pin, Row};
use crate::policy::{List, Snapshot};
use crate::resolve::{Reviewer, State, not_a_listing, whole_semver};
use crate::upstream::Upstreams;

impl Reviewer for Cargo {
    fn subject(&self, row: Row<'_>) -> Option<Subject> {
        Some(crate_subject(&row.package().name, row.package().version_text()))
    }

    fn inspect(&self, subject: &Subject, file: &File) -> Contents {
        match subject.kind.as_str() {
            "crate" => findings(file, subject.field(0), subject.field(1)).into(),
            "code" => crate_code(file).into(),
            _ => Contents::unknown(),
        }
    }

    fn may_hide_a_zip(&self, subject: &Subject) -> bool {
        subject.kind == "crate"
    }

    fn code_subject(&self, _: Row<'_>) -> Option<Subject> {
        Some(Subject::new(CARGO, "code", None::<String>))
    }

    /// Cargo links what the index line names, whatever the manifest says.
    fn add_listed_code(&self, row: Row<'_>, code: &mut Code) {
        let Ok(entry) = Entry::parse(line(row.pin)) else {
            code.has_gaps = true;
            return;
        };
        let declared = String::from_utf8_lossy(code.files.get(BUILD_DEPENDENCIES).map_or(&[], Vec::as_slice));
        let declared = HashSet::<_>::from_iter(declared.lines());
        let needs = entry.needs().dependencies;
        let listed = needs.iter().filter(|need| need.kind == Kind::Build);
        let others = listed.map(|need| dependency_line(&need.name, need.crate_name()));
        let others = String::from_iter(others.filter(|it| !declared.contains(&**it)).map(|it| it + "\n"));
        if !others.is_empty() {
            code.files.insert("/build-dependencies that only the index names".into(), others.into());
            code.has_gaps = true;
        }
    }

    fn look_up<'a>(&self, upstreams: &'a Upstreams, row: Row<'a>) -> BoxFuture<'a, Result<Option<(State, String)>>> {
        look_up(upstreams, row.pin.into()).boxed()
    }

    fn advisory_version(&self, version: &str) -> String {
        whole_semver(version)
    }

    /// The index needs every target's crates.
    fn unneeded(&self, family: &[Arc<List>], snapshot: &Snapshot) -> HashSet<Package> {
        unneeded_crates(family, &Vec::from_iter(crates(snapshot).map(Crate::from)))
    }

    /// Cargo reads the index of every target's dependencies, and fails without one, but downloads only what it builds.
    /// So these count as used: the crates of which only the index was read, and any version that another needs.
    fn only_resolved<'a>(&self, pages: &[(&[u8], &'a Snapshot)], used: &[&Package]) -> Vec<(&'a Pin, &'a Snapshot)> {
        let listed = pages.iter().flat_map(|&(page, snapshot)| {
            let is_listed = |pin: &&Pin| page.split(|byte| *byte == b'\n').any(|found| found == line(pin).as_bytes());
            crates(snapshot).filter(is_listed).map(move |pin| (pin, snapshot))
        });
        let (mut kept, mut spare): (Vec<_>, Vec<_>) = listed.partition(|(pin, _)| {
            used.contains(&&pin.package) || !used.iter().any(|package| package.same_name(&pin.package))
        });
        let mut next = 0;
        while let Some((pin, _)) = kept.get(next) {
            next += 1;
            let needs = Entry::parse(line(pin)).map(|entry| entry.needs().dependencies).unwrap_or_default();
            for need in needs.iter().filter(|need| need.kind != Kind::Dev) {
                let meets = |(Pin { package, .. }, _): &(&Pin, _)| {
                    package.name == need.crate_name()
                        && package.version_text().parse().is_ok_and(|version| need.req.matches(&version))
                };
                if !kept.iter().any(meets) {
                    kept.extend(spare.iter().rposition(meets).map(|at| spare.remove(at)));
                }
            }
        }
        kept
    }
}

fn crates(snapshot: &Snapshot) -> impl Iterator<Item = &Pin> {
    snapshot.pins.iter().map(Arc::as_ref).filter(|pin| pin.ecosystem() == CARGO)
}

fn line(pin: &Pin) -> &str {
    pin.artifacts[0].meta.get(key::INDEX).unwrap_or_default()
}

async fn look_up(upstreams: &Upstreams, pin: Crate) -> Result<Option<(State, String)>> {
    let entries = Indexes::of(upstreams).index(&pin.upstream, &pin.name).await?;
    if entries.as_ref().is_some_and(|entries| entries.is_empty()) {
        return Err(not_a_listing(&Package::new(CARGO, &pin.name, Some(&pin.version))));
    }
    let entries = entries.unwrap_or_default();
    Ok(match entries.iter().find(|entry| entry.version.to_string() == pin.version) {
        None => Some((State::Vanished, "the index no longer lists it".into())),
        Some(entry) if entry.sha256 != pin.sha256 => {
            Some((State::Changed, format!("it was sha256 {}, and is now {}", pin.sha256, entry.sha256)))
        }
        Some(entry) => entry.yanked.then(|| (State::Yanked, String::new())),
    })
}
