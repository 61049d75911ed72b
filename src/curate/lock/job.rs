//! Locks one list. An ecosystem whose inputs have not changed keeps its pins, and costs no request.

use std::sync::Arc;

use futures_util::future::try_join_all;

use super::freshness;
use super::outcome::Outcome;
use crate::curate::vet::Coverage;
use crate::ecosystems;
use crate::error::{Error, Result};
use crate::model::Ecosystem;
use crate::policy::{Hashes, Lock};
use crate::resolve::{Item, Job};

/// The new lock, which a dry run does not have.
pub async fn run(job: Arc<Job>) -> Result<(Option<Lock>, Outcome)> {
    let (lock, items) = if job.dry_run {
        (None, preview(&job).await?)
    } else {
        let lock = lock(&job).await?;
        let items = Item::of_lock(&lock);
        (Some(lock), items)
    };
    let mut outcome = Outcome::new(job.request.list(), &items);
    outcome.changed = lock.as_ref().map_or(outcome.changed || !job.changed.is_empty(), |lock| lock != job.old());
    if job.dry_run {
        outcome.list_downloads(items, |item| job.session.has(item.sha256));
    }
    outcome.warnings = job.warnings();
    Ok((lock, outcome))
}

async fn lock(job: &Arc<Job>) -> Result<Lock> {
    let pins = try_join_all(Ecosystem::all().map(|ecosystem| async move {
        match is_kept(job, ecosystem) {
            true => Ok(job.old().of(ecosystem).cloned().collect()),
            false => ecosystems::resolver(ecosystem).resolve(job).await,
        }
    }));
    let mut lock = Lock { pins: pins.await?.concat(), ..Lock::default() };
    hold_to_listed_digests(job, &mut lock)?;
    lock.sort();
    let complete = move |inspector: &_, _: &_| Coverage::complete_lock(&mut lock, inspector).map(|()| lock);
    let mut lock = job.session.inspect(complete).await?;
    Ecosystem::all().flat_map(|it| ecosystems::resolver(it).warnings(&job.request, &lock)).for_each(|it| job.warn(it));
    lock.inputs = freshness::of(&job.request, &lock);
    Ok(lock)
}

async fn preview(job: &Arc<Job>) -> Result<Vec<Item>> {
    let items = try_join_all(Ecosystem::all().map(|ecosystem| async move {
        match is_kept(job, ecosystem) {
            true => Ok(job.old().of(ecosystem).flat_map(Item::of_pin).collect()),
            false => ecosystems::resolver(ecosystem).preview(job).await,
        }
    }));
    Ok(items.await?.concat())
}

fn is_kept(job: &Job, ecosystem: Ecosystem) -> bool {
    !job.upgrade && job.is_intact() && !job.changed.contains(ecosystem.as_str())
}

/// As in pip, a file that its rule does not list is left out, and a release of which none is listed is an error.
fn hold_to_listed_digests(job: &Job, lock: &mut Lock) -> Result<()> {
    let (hashes, path) = (Hashes::of(job.request.allowlist()), job.request.allowlist().path.display());
    for pin in &mut lock.pins {
        let excluded =
            pin.rows().filter_map(|row| Some((hashes.excluding(row)?, row.artifact.name.clone(), row.sha256())));
        for (line, name, sha256) in Vec::from_iter(excluded) {
            pin.artifacts.retain(|kept| kept.name != name);
            if pin.artifacts.is_empty() {
                return Err(Error::failed(format!(
                    "{path}:{line}: the upstream's {} has sha256 {sha256}, which the rule does not list. Find out why \
                     it has other bytes. To accept them, add that digest to `sha256`",
                    pin.package
                )));
            }
            job.warn(format!("{path}:{line}: {name} is not pinned: the rule lacks its sha256 {sha256}"));
        }
    }
    Ok(())
}
