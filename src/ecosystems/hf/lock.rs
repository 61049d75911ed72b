//! How rules for models and data sets become pins.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::json;
use wildmatch::WildMatch;

use super::rule::HfRule;
use super::spelling::{DATASETS, REVISIONS, ending, is_commit, is_weights};
use super::upstream::{Commit, Listed, Repository};
use super::{HF, HuggingFace};
use crate::error::{Error, Result};
use crate::model::{Artifact, Meta, Package, Pin, Rule, Terms, Via};
use crate::policy::{Lock, Wanted};
use crate::resolve::{Asked, Item, Job, Request, Resolver, changed_hash, require_upstream};
use crate::upstream::{FillError, Upstreams};

/// The largest tokenizers have half of this.
const SMALL: u64 = 64 << 20;

/// One commit, with all that its rules take of it.
struct Pick {
    upstream: String,
    commit: Arc<Commit>,
    names: BTreeSet<String>,
    /// Positions in the commit's files.
    files: BTreeSet<usize>,
}

impl Resolver for HuggingFace {
    fn asked(&self, request: &Request, _: &Lock, _: &dyn Fn(&Asked) -> bool) -> Asked {
        let list = request.allowlist();
        Asked { lines: request.rule_lines::<HfRule>().collect(), settings: json!([list.min_age, list.as_of]) }
    }

    fn resolve<'a>(&self, job: &'a Arc<Job>) -> BoxFuture<'a, Result<Vec<Pin>>> {
        let pins = async move {
            let mut pins = Vec::new();
            for (package, pick) in choose(job).await? {
                let positions = Vec::from_iter(pick.files.iter().copied());
                let artifacts =
                    job.session.each(positions, |at| artifact(job, &package, &pick, &pick.commit.files[at])).await?;
                pins.push(Pin::new(package, Some(pick.upstream), vec![Via::Rule], artifacts));
            }
            Ok(pins)
        };
        pins.boxed()
    }

    fn preview<'a>(&self, job: &'a Arc<Job>) -> BoxFuture<'a, Result<Vec<Item>>> {
        let items = |(package, pick): (Package, Pick)| {
            let item = |file: &Listed| {
                let sha256 = old(job, &package, file).map(|old| old.blob.sha256).or(file.sha256());
                Item { package: package.clone(), file: file.path.clone(), sha256, size: Some(file.size) }
            };
            Vec::from_iter(pick.files.iter().map(|at| item(&pick.commit.files[*at])))
        };
        async move { Ok(choose(job).await?.into_iter().flat_map(items).collect()) }.boxed()
    }

    fn download<'a>(&self, upstreams: &'a Upstreams, wanted: &'a Wanted) -> BoxFuture<'a, Result<(), FillError>> {
        async { Repository::at(upstreams, wanted.upstream(), &wanted.package.name)?.fill(wanted).await }.boxed()
    }
}

async fn choose(job: &Job) -> Result<BTreeMap<Package, Pick>> {
    let (allowlist, mut picks) = (job.request.allowlist(), BTreeMap::<_, Pick>::new());
    for rule in allowlist.rules::<HfRule>() {
        let (place, asked) = (allowlist.place(rule), Package::new(HF, &rule.name, Some(&rule.terms.version)));
        if job.request.denies(&asked) {
            job.warn_denied(&place, &asked);
            continue;
        }
        require_upstream(&job.session.config, HF, &rule.terms.upstream, &place)?;
        let commit = commit(job, rule, &asked).await.map_err(|error| error.context(&place))?;
        let files = files(rule, &commit.files).map_err(|why| Error::failed(format!("{place}: {asked} {why}")))?;
        if rule.terms.files.is_empty()
            && !rule.name.starts_with(DATASETS)
            && !files.iter().any(|at| is_weights(&commit.files[*at].path))
        {
            job.warn(format!("{place}: {asked} has no safetensors, so no weights are pinned. Name them with --files"));
        }
        let (package, upstream) = (Package::new(HF, &rule.name, Some(&commit.id)), rule.terms.upstream.clone());
        let pick =
            picks.entry(package).or_insert(Pick { upstream, commit, names: BTreeSet::new(), files: BTreeSet::new() });
        pick.names.extend(asked.version.filter(|revision| !is_commit(revision)));
        pick.names.extend(rule.terms.revisions.iter().cloned());
        pick.files.extend(files);
    }
    Ok(picks)
}

/// The one that the lock has for the rule, or else the newest that may be had.
async fn commit(job: &Job, rule: &Rule<HfRule>, asked: &Package) -> Result<Arc<Commit>> {
    let rules = job.request.allowlist().rules::<HfRule>().iter().filter(|other| other.name == rule.name);
    let dates = job.request.dates(rules.map(|rule| rule.terms.min_age));
    let stays = |pin: &&Pin| {
        !job.upgrade
            && pin.package.name == rule.name
            && rule.terms.admits(pin)
            && dates.objection(pin.artifacts[0].uploaded).is_none()
    };
    // A list that extends another adds files to the same commit.
    let kept = job.request.family.iter().flat_map(|list| list.lock.of(HF)).find(stays);
    let revision = kept.map_or(&*rule.terms.version, |pin| pin.package.version_text());
    let commit = Repository::at(&job.session.upstreams, &rule.terms.upstream, &rule.name)?
        .commit(revision, dates.latest())
        .await?;
    let commit =
        commit.ok_or_else(|| Error::failed(format!("{asked} is not at its upstream. Check its name and revision")))?;
    match dates.objection(commit.date) {
        Some(objection) => Err(Error::failed(format!("{asked} {objection}"))),
        None => Ok(commit),
    }
}

/// The error follows the package's name.
fn files(rule: &Rule<HfRule>, listed: &[Listed]) -> Result<BTreeSet<usize>, String> {
    let those =
        |is_taken: &dyn Fn(&Listed) -> bool| BTreeSet::from_iter((0..listed.len()).filter(|at| is_taken(&listed[*at])));
    let is_usual = |file: &Listed| {
        rule.name.starts_with(DATASETS)
            || ending(&file.path) == "safetensors"
            || file.size <= SMALL && !is_weights(&file.path)
    };
    let mut taken = if rule.terms.files.is_empty() { those(&is_usual) } else { BTreeSet::new() };
    for pattern in &rule.terms.files {
        let wildcard = WildMatch::new(pattern);
        let matching = those(&|file| wildcard.matches(&file.path));
        if matching.is_empty() {
            return Err(format!("has no file that matches {pattern:?}. Check `files`"));
        }
        taken.extend(matching);
    }
    if taken.is_empty() { Err("has none of the usual files. Name some with --files".into()) } else { Ok(taken) }
}

fn old<'a>(job: &'a Job, package: &Package, file: &Listed) -> Option<&'a Artifact> {
    job.old().of(HF).find(|pin| pin.package == *package)?.artifacts.iter().find(|old| old.name == file.path)
}

async fn artifact(job: &Job, package: &Package, pick: &Pick, file: &Listed) -> Result<Artifact> {
    let (old, repository) =
        (old(job, package, file), Repository::at(&job.session.upstreams, &pick.upstream, &package.name)?);
    let artifact = match old {
        Some(old) if job.is_intact() && repository.difference(file, old.blob).await?.is_none() => old.clone(),
        _ => Artifact::new(file.path.clone(), repository.download(package, file).await?),
    };
    if let Some(old) = old.filter(|old| old.blob != artifact.blob) {
        return Err(changed_hash(package, &file.path, old.blob.sha256, artifact.blob.sha256));
    }
    let names = Some(Vec::from_iter(pick.names.clone()).join(" ")).filter(|names| !names.is_empty());
    Ok(Artifact { uploaded: pick.commit.date, meta: Meta::of([(REVISIONS, names)]), ..artifact })
}
