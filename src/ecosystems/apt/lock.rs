//! How rules for debs become pins, and their pins files.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::json;

use super::base::AptInputs;
use super::plan::Sandbox;
use super::rule::AptRule;
use super::{APT, Apt, catalog, choice, plan, upstream};
use crate::digest::stated::Checksum;
use crate::error::Result;
use crate::model::{Pin, Via};
use crate::policy::{Allowlist, Lock, Snapshot, Wanted, reached};
use crate::resolve::{Asked, Inputs, Item, Job, Request, Resolver, solve};
use crate::upstream::{FillError, Upstreams};

impl Resolver for Apt {
    fn inputs(&self, _: &Allowlist) -> Option<Box<dyn Inputs>> {
        Some(Box::new(AptInputs::default()))
    }

    fn asked(&self, request: &Request, _: &Lock, _: &dyn Fn(&Asked) -> bool) -> Asked {
        let AptInputs { bases, lockfiles, .. } = request.inputs();
        let files = [("base", bases), ("lockfile", lockfiles)].into_iter().filter(|_| asks_for_debs(request));
        let files = files
            .flat_map(|(kind, all)| all.iter().map(move |(entry, file)| Asked::line(&(kind, entry, file.digest()))));
        let list = request.allowlist();
        Asked {
            lines: request.rule_lines::<AptRule>().chain(files).collect(),
            settings: json!([request.platform_names(), list.min_age, list.as_of]),
        }
    }

    fn resolve<'a>(&self, job: &'a Arc<Job>) -> BoxFuture<'a, Result<Vec<Pin>>> {
        let pins = async {
            let (pins, sandboxes) = choose(job).await?;
            bring_files(job, pins, &sandboxes).await
        };
        pins.boxed()
    }

    fn preview<'a>(&self, job: &'a Arc<Job>) -> BoxFuture<'a, Result<Vec<Item>>> {
        async { Ok(choose(job).await?.0.iter().flat_map(Item::of_pin).collect()) }.boxed()
    }

    fn download<'a>(&self, upstreams: &'a Upstreams, wanted: &'a Wanted) -> BoxFuture<'a, Result<(), FillError>> {
        upstream::download(upstreams, wanted, &[]).boxed()
    }
}

/// The bases of a list that this one extends are no reason to.
fn asks_for_debs(request: &Request) -> bool {
    let list = request.allowlist();
    !list.rules::<AptRule>().is_empty() || !list.bases.is_empty() || !request.inputs::<AptInputs>().lockfiles.is_empty()
}

/// With what they were chosen from.
async fn choose(job: &Arc<Job>) -> Result<(Vec<Pin>, Vec<Sandbox>)> {
    if !asks_for_debs(&job.request) {
        return Ok(Default::default());
    }
    if job.from_pins {
        return Ok((still_reached(job), Vec::new()));
    }
    let dates = job.request.dates(job.request.allowlist().rules::<AptRule>().iter().map(|rule| rule.terms.min_age));
    let (sandboxes, job) = (plan::sandboxes(job, dates).await?, job.clone());
    solve(move || Ok((choice::pins(&job, &sandboxes, dates)?, sandboxes))).await
}

/// The lock's pins, less those that only what was removed asked for.
fn still_reached(job: &Job) -> Vec<Pin> {
    let (list, inputs) = (job.request.list(), job.request.inputs::<AptInputs>());
    let reached = reached(list, &job.request.family, &Snapshot::default(), &mut BTreeSet::new());
    let holds = |pin: &Pin, via: &Via| match via {
        Via::Rule => list.allowlist.rules_of(APT).any(|rule| rule.admits(pin)),
        Via::Provides(name) => list.allowlist.rules_of(APT).any(|rule| rule.name == name.name),
        Via::Base(entry) => inputs.bases.contains_key(entry),
        Via::Lockfile(entry) => inputs.lockfiles.contains_key(entry),
        Via::Dependency(parent) => reached.contains(parent),
        Via::Project(_) | Via::Build(_) => false,
    };
    let pins = job.old().of(APT).filter(|pin| reached.contains(&pin.package));
    pins.map(|pin| Pin { via: pin.via.iter().filter(|via| holds(pin, via)).cloned().collect(), ..pin.clone() })
        .collect()
}

/// A deb that the lock has already keeps its findings, and needs no download.
async fn bring_files(job: &Job, mut pins: Vec<Pin>, sandboxes: &[Sandbox]) -> Result<Vec<Pin>> {
    let old = job.old().of(APT).flat_map(Pin::rows).filter(|_| job.is_intact());
    let known: HashMap<_, _> = old.map(|row| ((row.package(), row.sha256()), row.findings())).collect();
    for Pin { package, artifacts, .. } in &mut pins {
        for artifact in artifacts {
            artifact.findings = known.get(&(&*package, artifact.blob.sha256)).map_or(Vec::new(), |it| it.to_vec());
        }
    }
    let new = pins.iter().flat_map(Pin::rows).filter(|row| !known.contains_key(&(row.package(), row.sha256())));
    let download = |file: Wanted| async move {
        let checksums = stated(sandboxes, &file)?;
        Ok(upstream::download(&job.session.upstreams, &file, &checksums).await?)
    };
    job.session.each(new.flat_map(Wanted::all).collect(), download).await?;
    Ok(pins)
}

/// The other hashes that any suite gives for a deb.
fn stated(sandboxes: &[Sandbox], deb: &Wanted) -> Result<Vec<Checksum>> {
    let (mut all, mut seen) = (Vec::new(), BTreeSet::new());
    let indexes = sandboxes.iter().flat_map(|it| &it.suites).flat_map(|suite| &suite.indexes);
    for (_, index) in indexes.filter(|(_, index)| seen.insert(Arc::as_ptr(index))) {
        let own = index.checksums(&deb.package.name, deb.blob);
        let own = own.map_err(|why| catalog::unusable(&deb.package.to_string(), &why))?;
        all.extend(Vec::from_iter(own.into_iter().filter(|hash| !all.contains(hash))));
    }
    Ok(all)
}
