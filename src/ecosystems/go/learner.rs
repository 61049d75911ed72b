//! How the go command is recorded.

use std::cmp::Reverse;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::files::{Owners, dates};
use super::protocol::{info, list};
use super::spelling::{Kind, version};
use super::upstream::Proxy;
use super::{GO, Go, LIST, MOD, SUMDB, ZIP};
use crate::error::Result;
use crate::model::{Package, Reply};
use crate::resolve::learn::{Answer, Learner, Learnt, Lessons, Rehearsal, Seen, Visit, downloads_by_digest};

impl Learner for Go {
    fn answer<'a>(&self, rehearsal: &'a Rehearsal, visit: &'a Visit) -> BoxFuture<'a, Result<Answer>> {
        answer(rehearsal, visit).boxed()
    }

    /// A rule for a ZIP brings its `go.mod`, and a revision needs one of its own.
    fn conclude<'a>(&self, _: &'a Rehearsal, seen: &'a [Seen]) -> BoxFuture<'a, Result<Lessons>> {
        let (mods, mut rules): (Vec<_>, Vec<_>) =
            downloads_by_digest(seen).partition(|it| it.keys.contains_key("mod_only"));
        let alone = Vec::from_iter(mods.into_iter().filter(|it| !rules.iter().any(|zip| zip.package == it.package)));
        let revisions =
            seen.iter().filter(|it| !it.visit.route.kind().role.is_file()).filter_map(|it| it.learnt.clone());
        rules.extend(alone.into_iter().chain(revisions));
        async { Ok(Lessons { rules, ..Lessons::default() }) }.boxed()
    }
}

async fn answer(rehearsal: &Rehearsal, visit: &Visit) -> Result<Answer> {
    let (route, request, owners) = (&visit.route, &rehearsal.request, Owners::of(&rehearsal.request)?);
    let Some(asked) = route.package().filter(|_| !route.is(&SUMDB)) else { return Ok(Answer::Absent) };
    let upstream = owners.upstream(&asked.name).unwrap_or(&visit.upstream);
    let (proxy, dates) = (Proxy::at(&rehearsal.upstreams, upstream)?, dates(request, &asked.name));
    let at = |version: &str| Package::new(GO, &asked.name, Some(version));
    let rule = |package: Package| Learnt::new(package, None).with("dependencies", false).at_upstream(upstream);
    if route.is(&LIST) {
        let Some(mut versions) = proxy.versions(&asked.name).await? else { return Ok(Answer::Absent) };
        versions.retain(|it| !request.denies(&at(it)));
        versions.sort_by_cached_key(|it| Reverse(version(it)));
        // Each date costs a request, so only those ahead of the first that is old enough are left out.
        while dates.latest().is_some()
            && let Some(newest) = versions.first()
            && dates.objection(proxy.info(&at(newest)).await?.and_then(|info| info.time)).is_some()
        {
            versions.remove(0);
        }
        return Ok(Answer::Page(Reply::Page(list(versions.iter().map(String::as_str))), None));
    }
    let Some(found) = proxy.info(&asked).await? else { return Ok(Answer::Absent) };
    if let Some(why) =
        request.denies(&at(&found.version)).then_some("is denied by the list").or(dates.objection(found.time))
    {
        return Ok(Answer::Refused(why.into()));
    }
    Ok(if route.is(&ZIP) {
        Answer::forward(proxy.remote, proxy.file(&asked, Kind::Zip), Some(rule(asked.clone())))
    } else if route.is(&MOD) {
        Answer::forward(proxy.remote, proxy.file(&asked, Kind::Mod), Some(rule(asked.clone()).with("mod_only", true)))
    } else {
        let is_revision = asked.version.as_ref().is_some_and(|asked| *asked != found.version);
        Answer::Page(
            Reply::Page(info(&found.version, found.time)),
            is_revision.then(|| rule(asked.clone()).with("mod_only", true)),
        )
    })
}
