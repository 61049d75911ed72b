//! Pins Python releases: solves for each Python and platform, and then downloads and inspects the union.

mod asked;
mod claims;
mod hashed;
mod installs;
mod met;
mod metadata_cache;
mod misfits;
mod narrowed;
mod patches;
mod plan;
mod rules;
mod targets;

use std::sync::Arc;

pub use self::asked::asked;
use self::metadata_cache::MetadataCache;
use self::plan::{Pick, Planner};
use super::findings::SDIST;
use super::inspect::confined::distribution_subject;
use super::solve::{Choice, Offer};
use super::upstream::Indexes;
use super::{Distribution, Release};
use crate::error::{Error, Result};
use crate::model::Finding;
use crate::resolve::{Item, Job, changed_hash, solve};
use crate::text::count;

/// How often solving starts again because a wheel's own metadata was not what the solver had been told.
const ROUND_LIMIT: usize = 12;
const NAMES_SHOWN: usize = 5;

pub async fn pins(job: &Arc<Job>) -> Result<Vec<Release>> {
    let cache = MetadataCache::open(job).await?;
    for _ in 0..ROUND_LIMIT {
        let (picks, warnings) = plan(&cache).await?;
        let mut files =
            job.session.each(files_of(&picks), |(choice, offer)| pin(&cache, choice, offer)).await?.into_iter();
        if cache.take_corrections() {
            continue;
        }
        warnings.iter().for_each(|warning| job.warn(warning));
        warn_unhashed(job, &picks);
        let release = |Pick { choice, via }: Pick| Release {
            name: choice.catalog.name.clone(),
            version: choice.version.to_string(),
            upstream: choice.catalog.terms.upstream.clone(),
            via: via.into_iter().collect(),
            files: files.by_ref().take(choice.files.len()).collect(),
        };
        return Ok(picks.into_iter().map(release).collect());
    }
    Err(Error::failed("the wheels keep needing other things than the upstream's metadata says. Use `lockfiles`"))
}

pub async fn items(job: &Arc<Job>) -> Result<Vec<Item>> {
    let (picks, warnings) = plan(&MetadataCache::open(job).await?).await?;
    warnings.iter().for_each(|warning| job.warn(warning));
    job.session.each(files_of(&picks), |(choice, offer)| item(job, choice, offer)).await
}

async fn plan(cache: &Arc<MetadataCache>) -> Result<(Vec<Pick>, Vec<String>)> {
    let cache = cache.clone();
    solve(move || Planner::run(&cache)).await
}

fn files_of(picks: &[Pick]) -> Vec<(&Choice, &Offer)> {
    picks.iter().flat_map(|pick| pick.choice.files.iter().map(|offer| (&pick.choice, offer))).collect()
}

/// Only a new file can have no digest: a lock or a lockfile gives the others one.
fn warn_unhashed(job: &Job, picks: &[Pick]) {
    let unhashed = files_of(picks).into_iter().filter(|(_, offer)| offer.sha256().is_none());
    let names: Vec<_> = unhashed.map(|(_, offer)| offer.name.as_str()).collect();
    if !names.is_empty() {
        let (shown, rest) = names.split_at(names.len().min(NAMES_SHOWN));
        job.warn(format!(
            "the upstream gives no SHA-256 to compare for {}, pinned as downloaded: {}{}",
            count(names.len(), "file"),
            shown.join(", "),
            if rest.is_empty() { "" } else { ", ..." }
        ));
    }
}

async fn item(job: &Job, choice: &Choice, offer: &Offer) -> Result<Item> {
    compare_with_lock(job, choice, offer)?;
    let (package, mut size) = (choice.package(), offer.size());
    if let (None, Some(file)) = (size, &offer.listed) {
        size = Indexes::of(&job.session.upstreams).size(&choice.catalog.terms.upstream, &package, file).await?;
    }
    Ok(Item { package, file: offer.name.clone(), sha256: offer.sha256(), size })
}

async fn pin(cache: &MetadataCache, choice: &Choice, offer: &Offer) -> Result<Distribution> {
    let job = &cache.job;
    compare_with_lock(job, choice, offer)?;
    let yanked = match (&offer.locked, &offer.listed) {
        (Some(locked), _) if !job.upgrade => locked.yanked.clone(),
        (_, listed) => listed.as_ref().and_then(|file| file.yanked.clone()),
    };
    let (blob, metadata, findings) = match offer.locked.as_ref().filter(|_| job.is_intact()) {
        Some(locked) => (locked.blob(), locked.metadata, locked.findings.clone()),
        None => {
            let blob = cache.download(choice, offer).await?;
            let mut inspected =
                job.session.examine(distribution_subject(&choice.catalog.name, &offer.name), blob).await?;
            // Its name alone makes it one, even where the child crashed or lied.
            if !offer.is_wheel() && inspected.findings.iter().all(|finding| finding.kind != SDIST) {
                inspected.findings.insert(0, Finding::new(SDIST));
            }
            (blob, inspected.metadata, inspected.findings)
        }
    };
    let own = cache.own_metadata(offer, metadata).await?;
    // Installers would otherwise learn only after a download that the file is for another Python.
    let requires_python = offer.requires_python().map(str::to_owned).or_else(|| own?.requires_python.clone());
    let (name, uploaded) = (offer.name.clone(), offer.uploaded());
    Ok(Distribution {
        name,
        sha256: blob.sha256,
        size: blob.size,
        uploaded,
        requires_python,
        yanked,
        metadata,
        findings,
    })
}

fn compare_with_lock(job: &Job, choice: &Choice, offer: &Offer) -> Result<()> {
    let Some(locked) = &offer.locked else { return Ok(()) };
    let Some(listed) = &offer.listed else {
        job.warn_vanished(&offer.name);
        return Ok(());
    };
    if let Some(other) = listed.sha256.filter(|sha256| *sha256 != locked.sha256) {
        return Err(changed_hash(&choice.package(), &offer.name, locked.sha256, other));
    }
    if listed.yanked.is_some() && locked.yanked.is_none() && !job.upgrade {
        job.warn_yanked(&choice.package());
    }
    Ok(())
}
