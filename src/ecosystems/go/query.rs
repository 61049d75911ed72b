//! From a rule's query to one version, as the go command would choose it.

use std::cmp::{Ordering, Reverse};

use super::GO;
use super::files::{Files, dates};
use super::rule::GoRule;
use super::spelling::{Kind, Query, commit_of, rank, version};
use super::upstream::Proxy;
use crate::error::{Error, Result};
use crate::model::{Package, Pin, Rule, Terms, Via};

/// How many versions are asked for their dates, in search of one that is old enough.
const TRY_LIMIT: usize = 2000;

/// `None` if the list denies all that the rule would take.
pub async fn choose(files: &Files<'_>, rule: &Rule<GoRule>) -> Result<Option<Package>> {
    let (job, name, query) = (files.job, Package::new(GO, &rule.name, None), &rule.terms.version.1);
    let (dates, at) = (dates(&job.request, &rule.name), |version: &str| Package::new(GO, &rule.name, Some(version)));
    let stays = |pin: &&Pin| {
        !job.upgrade
            && pin.package.name == rule.name
            && pin.via.contains(&Via::Rule)
            && rule.terms.admits(pin)
            && files.old(&pin.package, Kind::Mod).is_some_and(|row| dates.objection(row.artifact.uploaded).is_none())
            && !job.request.denies(&pin.package)
    };
    if let Some(kept) = job.old().of(GO).rfind(stays) {
        return Ok(Some(kept.package.clone()));
    }
    if !job.asks_about(&name) || matches!(query, Query::Exact(asked) if job.request.denies(&at(asked))) {
        return Ok(None);
    }
    let proxy = files.proxy(&rule.name)?;
    let candidates = match query {
        Query::Exact(asked) | Query::Revision(asked) => {
            Vec::from_iter(proxy.info(&at(asked)).await?.map(|info| info.version))
        }
        _ => listed(&proxy, &name, query).await?,
    };
    let mut objection = None;
    for package in candidates.iter().map(|version| at(version)).filter(|it| !job.request.denies(it)).take(TRY_LIMIT) {
        let time = if dates.latest().is_some() { proxy.info(&package).await?.and_then(|info| info.time) } else { None };
        match dates.objection(time) {
            None => return Ok(Some(package)),
            Some(why) => objection = objection.or(Some(format!("{package} {why}"))),
        }
    }
    match objection {
        Some(objection) => Err(Error::failed(objection)),
        None if candidates.is_empty() => Err(absence(&proxy, rule).await),
        None => Ok(None),
    }
}

/// The best first.
async fn listed(proxy: &Proxy<'_>, name: &Package, query: &Query) -> Result<Vec<String>> {
    let Some(mut versions) = proxy.versions(&name.name).await? else { return Ok(Vec::new()) };
    let newest = proxy.newest_go_mod(&name.name, &versions).await?;
    // An author who has taken up modules has left the older major versions behind.
    let is_left = |text: &str| matches!(query, Query::Latest) && newest.is_real && text.ends_with("+incompatible");
    versions.retain(|it| query.takes(it) && commit_of(it).is_none() && !newest.retracts(it) && !is_left(it));
    match query {
        // The nearest to the bound.
        Query::Compared(orders, _) if orders.contains(&Ordering::Greater) => {
            versions.sort_by_cached_key(|it| version(it).map(|version| (!version.pre.is_empty(), version)));
        }
        _ => versions.sort_by_cached_key(|it| Reverse(rank(it))),
    }
    if versions.is_empty() && matches!(query, Query::Latest) {
        versions.extend(proxy.info(name).await?.map(|info| info.version));
    }
    Ok(versions)
}

/// `go install` takes a package's path, which is often not its module's.
async fn absence(proxy: &Proxy<'_>, rule: &Rule<GoRule>) -> Error {
    let (name, upstream) = (&rule.name, proxy.remote.name());
    let is_there = async |path: &str| proxy.versions(path).await.is_ok_and(|versions| versions.is_some());
    if is_there(name).await {
        return Error::failed(format!("go:{name} has no version for {} at {upstream}", rule.terms.version));
    }
    for parent in
        Vec::from_iter(name.rmatch_indices('/').map(|(at, _)| &name[..at]).filter(|it| it.contains('/')).take(8))
    {
        if is_there(parent).await {
            return Error::failed(format!("go:{name} is no module. If it is a package of go:{parent}, allow that"));
        }
    }
    Error::failed(format!("go:{name} is not at {upstream}. Check its path"))
}
