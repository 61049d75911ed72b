//! Pins plain files. One is pinned as it is first found, unless its URL ends in `#sha256=`.

use std::collections::BTreeMap;

use super::job::Job;
use super::outcome::Item;
use crate::digest::Digest;
use crate::ecosystem::file::PlainFile;
use crate::ecosystem::{Ecosystem, Package};
use crate::error::{Error, Result};
use crate::policy::Wanted;
use crate::policy::rules::Rule;

type FileRule = Rule<Option<Digest>>;

pub async fn pins(job: &Job) -> Result<Vec<PlainFile>> {
    job.session.each(rules(job)?, |rule| pin(job, rule)).await
}

pub async fn items(job: &Job) -> Result<Vec<Item>> {
    job.session.each(rules(job)?, |rule| item(job, rule)).await
}

async fn pin(job: &Job, rule: &FileRule) -> Result<PlainFile> {
    let place = job.request.allowlist().place(rule);
    if let Some(kept) = kept(job, rule) {
        if job.is_intact() {
            return Ok(kept.clone());
        }
        // Its findings are not this inspector's, and are made again from the store.
        job.session.upstreams.fill(&Wanted::of_file(kept)).await.map_err(|error| Error::from(error).context(&place))?;
        return Ok(PlainFile { findings: Vec::new(), ..kept.clone() });
    }
    let blob =
        job.session.upstreams.file_download(&rule.name, rule.terms).await.map_err(|error| error.context(&place))?;
    if let Some(old) = job.old().file.iter().find(|old| old.url == rule.name && old.sha256 != blob.sha256) {
        job.warn(format!(
            "{place}: HASH CHANGED for {}: it was {} and is now {}",
            old.package(),
            old.sha256,
            blob.sha256
        ));
    }
    Ok(PlainFile { url: rule.name.clone(), sha256: blob.sha256, size: blob.size, findings: Vec::new() })
}

async fn item(job: &Job, rule: &FileRule) -> Result<Item> {
    let (sha256, size) = match kept(job, rule) {
        Some(kept) => (Some(kept.sha256), Some(kept.size)),
        None => (rule.terms, job.session.upstreams.file_size(&rule.name).await?),
    };
    Ok(Item { package: package(rule), file: rule.name.clone(), sha256, size })
}

/// One rule for each URL that is not denied: the one with a digest, if there is one.
fn rules(job: &Job) -> Result<Vec<&FileRule>> {
    let allowlist = job.request.allowlist();
    let mut rules: BTreeMap<&str, &FileRule> = BTreeMap::new();
    for rule in &allowlist.files {
        if job.request.denies(&package(rule)) {
            job.warn_denied(&allowlist.place(rule), &package(rule));
            continue;
        }
        let known = rules.entry(&rule.name).or_insert(rule);
        match (known.terms, rule.terms) {
            (None, _) => *known = rule,
            (Some(first), Some(second)) if first != second => {
                let fault = format!("line {} gives this URL another #sha256=. Keep one", known.line);
                return Err(Error::usage(format!("{}: {fault}", allowlist.place(rule))));
            }
            _ => {}
        }
    }
    Ok(rules.into_values().collect())
}

fn kept<'a>(job: &'a Job, rule: &FileRule) -> Option<&'a PlainFile> {
    let old = job.old().file.iter().find(|old| old.url == rule.name)?;
    rule.terms.map_or(!job.upgrade, |digest| digest == old.sha256).then_some(old)
}

fn package(rule: &FileRule) -> Package {
    Package::new(Ecosystem::File, &rule.name, None)
}
