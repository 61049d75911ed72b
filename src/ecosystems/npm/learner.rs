//! How npm, pnpm and Yarn are recorded.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::pages::{self, Entry};
use super::pick::{Owners, budget_of_releases, dates};
use super::upstream::{Registry, Release};
use super::{AUDIT, NPM, Npm, TARBALL, key};
use crate::error::Result;
use crate::model::{Package, Reply};
use crate::resolve::learn::{Answer, Learner, Learnt, Lessons, Rehearsal, Seen, Visit, downloads_by_digest};

impl Learner for Npm {
    fn answer<'a>(&self, rehearsal: &'a Rehearsal, visit: &'a Visit) -> BoxFuture<'a, Result<Answer>> {
        answer(rehearsal, visit).boxed()
    }

    fn conclude<'a>(&self, _: &'a Rehearsal, seen: &'a [Seen]) -> BoxFuture<'a, Result<Lessons>> {
        async { Ok(Lessons { rules: downloads_by_digest(seen).collect(), ..Lessons::default() }) }.boxed()
    }
}

async fn answer(rehearsal: &Rehearsal, visit: &Visit) -> Result<Answer> {
    let (route, name, owners) = (&visit.route, visit.route.text("name"), Owners::of(&rehearsal.request)?);
    if route.is(&AUDIT) {
        return Ok(Answer::Absent);
    }
    let upstream = owners.upstream(name).unwrap_or(&visit.upstream);
    let (registry, dates) = (Registry::at(&rehearsal.upstreams, upstream)?, dates(&rehearsal.request, name));
    let Some(packument) = registry.packument(name).await? else { return Ok(Answer::Missing) };
    let versions = packument.versions().into_iter().map(|version| version.to_string());
    let (mut releases, mut objection, budget) = (Vec::new(), None, budget_of_releases());
    for version in versions.filter(|version| route.get("version").is_none_or(|asked| asked == version)) {
        let package = Package::new(NPM, name, Some(&version));
        let late = dates
            .objection(packument.uploaded(&version))
            .filter(|_| !rehearsal.pins(NPM).named(name).any(|row| row.is(&package)));
        match (
            rehearsal.request.denies(&package).then_some("is denied by the list").or(late),
            registry.release(&packument, &package),
        ) {
            (None, Ok(release)) => {
                budget.spend(release.as_ref().map_or(0, Release::weight))?;
                releases.extend(release.map(|release| (package, release)));
            }
            (None, Err(_)) => objection = objection.or(Some("has no tarball or no hash at its upstream")),
            (why, _) => objection = objection.or(why),
        }
    }
    let mut entries = Vec::from_iter(releases.iter().map(|(package, release)| entry(package, release)));
    entries.retain(|entry| route.get("asked").is_none_or(|asked| entry.answers_to(asked)));
    Ok(match releases.first().filter(|_| !entries.is_empty()) {
        None => objection.map_or(Answer::Missing, |why| Answer::Refused(why.into())),
        Some((package, release)) if route.is(&TARBALL) => {
            let learnt = Learnt::new(package.clone(), None).with("dependencies", false).at_upstream(upstream);
            Answer::forward(registry.remote, release.tarball.clone(), Some(learnt))
        }
        Some(_) => Answer::Page(Reply::Page(pages::render(route, entries)), None),
    })
}

fn entry<'a>(package: &'a Package, release: &'a Release) -> Entry<'a> {
    let hash = |algorithm| release.hashes.iter().find(|hash| hash.algorithm() == algorithm).map(|hash| hash.hex());
    Entry {
        version: package.version_text(),
        manifest: release.declared.clone(),
        has_script: release.has_script,
        sha512: hash(key::SHA512),
        sha1: hash(key::SHA1),
        uploaded: release.uploaded,
        tags: release.tags.iter().map(String::as_str).collect(),
    }
}
