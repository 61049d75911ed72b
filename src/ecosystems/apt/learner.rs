//! How apt is recorded. It reads the upstream's own indexes, and each deb that it takes is looked up in them, under the
//! upstream's signature.

use std::collections::BTreeSet;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::deb::{self, Listing};
use super::plan::architectures;
use super::spelling::join;
use super::upstream::{Source, Suite, url_below};
use super::{APT, Apt, DEB, OPTIONAL, RELEASE};
use crate::config::Use;
use crate::error::Result;
use crate::model::{Package, Route};
use crate::resolve::learn::{Answer, Learner, Learnt, Rehearsal, Visit};

/// The sources whose `Release` a client has asked for.
#[derive(Default)]
struct Updated(Mutex<BTreeSet<Source>>);

impl Learner for Apt {
    fn answer<'a>(&self, rehearsal: &'a Rehearsal, visit: &'a Visit) -> BoxFuture<'a, Result<Answer>> {
        answer(rehearsal, visit).boxed()
    }
}

async fn answer(rehearsal: &Rehearsal, Visit { route, agent, .. }: &Visit) -> Result<Answer> {
    let (remote, home) = rehearsal.upstreams.registry(APT, route.text("upstream"))?;
    if remote.repository.usage == Use::Never {
        return Ok(if route.is(&DEB) || route.is(&OPTIONAL) { Answer::Missing } else { Answer::empty_page(route) });
    }
    let page = || join(route.text("folder"), if route.is(&RELEASE) { "Release" } else { "Packages" });
    let path = route.get("path").map_or_else(page, str::to_owned);
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", &path));
    if matches!(name, "InRelease" | "Release") {
        let flat = || format!("{}/", if folder.is_empty() { "." } else { folder });
        let suite = folder.strip_prefix("dists/").map_or_else(flat, str::to_owned);
        let (upstream, components) = (remote.key.clone(), remote.repository.components.clone());
        rehearsal.upstreams.memory::<Updated>().0.lock().insert(Source { upstream, suite, components });
    }
    if !route.is(&DEB) {
        return Ok(Answer::forward(remote, url_below(home, &path), None));
    }
    Ok(match look_up(rehearsal, route).await? {
        Some(learnt) => Answer::forward(remote, url_below(home, &path), Some(learnt)),
        // A door would not list it to apt, but serves any other client a plain file.
        None if agent.contains("APT") => Answer::Refused(format!(
            "is in no index for {} that the door reads. Check `components` under [{}]",
            rehearsal.platform, remote.table
        )),
        None => Answer::Missing,
    })
}

async fn look_up(rehearsal: &Rehearsal, route: &Route) -> Result<Option<Learnt>> {
    let (upstream, Some(Package { name, .. })) = (route.text("upstream"), route.package()) else { return Ok(None) };
    let arch = architectures(&rehearsal.platform).first().copied().unwrap_or_default();
    let sources = rehearsal.upstreams.memory::<Updated>().0.lock().clone();
    // One suite that fails must not hide another's debs. It matters only if none has this one.
    let mut absence = Ok(None);
    for source in sources.iter().filter(|source| source.upstream == upstream) {
        let suite = match Suite::read(&rehearsal.upstreams, source, arch, None).await {
            Ok(suite) => suite,
            Err(error) => {
                absence = Err(error);
                continue;
            }
        };
        let listed = suite.indexes.iter().map(|(part, index)| index.debs(&name, arch, upstream, suite.listing(part)));
        let mut debs = listed.flatten().flatten();
        if let Some((version, artifact)) = debs.find(|(_, it)| deb::location(&it.name).1 == route.text("path")) {
            let learnt =
                Learnt::new(Package::new(APT, &name, Some(&version)), Some(artifact.blob.sha256)).for_the_platform();
            let suite = Listing::all(&artifact).next().map(|listing| listing.suite_name()).unwrap_or_default();
            return Ok(Some(learnt.with("dependencies", false).with("upstream", upstream).with("suite", suite)));
        }
    }
    absence
}
