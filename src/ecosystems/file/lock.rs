//! Pins plain files. One is pinned as it is first found, unless its URL ends in a hash such as `#sha256=`.

use std::collections::BTreeMap;

use crate::digest::Blob;
use crate::digest::stated::Stated;
use crate::ecosystems::{FILE, fill};
use crate::error::{Error, Result};
use crate::model::v1::PlainFile;
use crate::model::{Package, Rule, file_url};
use crate::policy::Wanted;
use crate::resolve::{Item, Job};
use crate::text::{printable, redact};

type FileRule = Rule<Stated>;

pub async fn pins(job: &Job) -> Result<Vec<PlainFile>> {
    job.session.each(rules(job)?, |rule| async move { pin(job, &rule).await }).await
}

pub async fn items(job: &Job) -> Result<Vec<Item>> {
    job.session.each(rules(job)?, |rule| async move { item(job, &rule).await }).await
}

async fn pin(job: &Job, rule: &FileRule) -> Result<PlainFile> {
    let place = job.request.allowlist().place(rule);
    for (algorithm, _) in rule.terms.unknown.iter().filter_map(|hash| hash.split_once('=')) {
        job.warn(format!("{place}: door cannot compute {}, so that hash is not checked", printable(algorithm)));
    }
    if let Some(kept) = kept(job, rule) {
        if !rule.terms.others.is_empty() {
            let stated = Stated { sha256: Some(kept.sha256), ..rule.terms.clone() };
            let checked = job.session.upstreams.file_download(&rule.name, &stated).await;
            checked
                .map_err(|error| error.context(format_args!("{place}: as pinned (`door lock --upgrade` moves on)")))?;
        }
        if job.is_intact() {
            return Ok(kept);
        }
        let wanted = Wanted::unpinned(package(rule), Blob { sha256: kept.sha256, size: kept.size });
        // Its findings are not this inspector's, and are made again from the store.
        fill(&job.session.upstreams, &wanted).await.map_err(|error| Error::from(error).context(&place))?;
        return Ok(PlainFile { findings: Vec::new(), ..kept });
    }
    if redact::url(&rule.name) != rule.name {
        job.warn(format!(
            "{place}: if this URL is signed, the allowlist and its lock now hold that secret. Sandboxes need not have \
             it: they can ask for /files/{}",
            redact::url(file_url::location(&rule.name))
        ));
    }
    let blob =
        job.session.upstreams.file_download(&rule.name, &rule.terms).await.map_err(|error| error.context(&place))?;
    if let Some(old) = old(job, rule).filter(|old| old.sha256 != blob.sha256) {
        job.warn(format!(
            "{place}: HASH CHANGED for {}: it was {} and is now {}",
            package(rule),
            old.sha256,
            blob.sha256
        ));
    }
    Ok(PlainFile { url: rule.name.clone(), sha256: blob.sha256, size: blob.size, findings: Vec::new() })
}

async fn item(job: &Job, rule: &FileRule) -> Result<Item> {
    let (sha256, size) = match kept(job, rule) {
        Some(kept) => (Some(kept.sha256), Some(kept.size)),
        None => (rule.terms.sha256, job.session.upstreams.file_size(&rule.name).await?),
    };
    Ok(Item { package: package(rule), file: redact::url(&rule.name).into_owned(), sha256, size })
}

/// One rule for each URL that is not denied: it has the hashes of them all.
fn rules(job: &Job) -> Result<Vec<FileRule>> {
    let allowlist = job.request.allowlist();
    let mut rules: BTreeMap<&str, FileRule> = BTreeMap::new();
    for rule in allowlist.rules::<Stated>() {
        if job.request.denies(&package(rule)) {
            job.warn_denied(&allowlist.place(rule), &package(rule));
            continue;
        }
        let known = rules.entry(&rule.name).or_insert_with(|| Rule { terms: Stated::default(), ..rule.clone() });
        known.terms.others.extend_from_slice(&rule.terms.others);
        known.terms.unknown.extend_from_slice(&rule.terms.unknown);
        match (known.terms.sha256, rule.terms.sha256) {
            (None, sha256) => (known.line, known.terms.sha256) = (rule.line, sha256),
            (Some(first), Some(second)) if first != second => {
                let fault = format!("line {} gives this URL another #sha256=. Keep one", known.line);
                return Err(Error::usage(format!("{}: {fault}", allowlist.place(rule))));
            }
            _ => {}
        }
    }
    Ok(rules.into_values().collect())
}

fn old(job: &Job, rule: &FileRule) -> Option<PlainFile> {
    job.old().of(FILE).find(|old| old.package.name == rule.name).map(PlainFile::from)
}

fn kept(job: &Job, rule: &FileRule) -> Option<PlainFile> {
    let old = old(job, rule)?;
    rule.terms.sha256.map_or(!job.upgrade, |digest| digest == old.sha256).then_some(old)
}

fn package(rule: &FileRule) -> Package {
    Package::new(FILE, &rule.name, None)
}
