//! How a plan becomes pins, and pins files.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::json;

use super::lockfiles::CondaInputs;
use super::plan::{Planned, old, plan};
use super::record::{self, Record};
use super::rule::CondaRule;
use super::spelling::{Location, package_of};
use super::targets::subdirs;
use super::{CONDA, Conda};
use crate::digest::stated::Checksum;
use crate::error::{Error, Result};
use crate::model::{Artifact, Meta, Package, Pin, Via};
use crate::policy::{Allowlist, Lock, Wanted};
use crate::resolve::{Asked, Inputs, Item, Job, Request, Resolver, changed_hash};
use crate::upstream::{Delivery, Expected, FillError, UpstreamRequest, Upstreams, below};

impl Resolver for Conda {
    fn inputs(&self, allowlist: &Allowlist) -> Option<Box<dyn Inputs>> {
        Some(Box::new(CondaInputs { subdirs: subdirs(allowlist), lockfiles: Vec::new() }))
    }

    fn asked(&self, request: &Request, _: &Lock, _: &dyn Fn(&Asked) -> bool) -> Asked {
        let (list, lockfiles) = (request.allowlist(), &request.inputs::<CondaInputs>().lockfiles);
        let entries =
            lockfiles.iter().flat_map(|(entry, lockfile)| lockfile.lines().map(move |it| Asked::line(&(entry, it))));
        let settings = json!([subdirs(list), list.channels, list.virtual_packages, request.solver_settings()]);
        Asked { lines: request.rule_lines::<CondaRule>().chain(entries).collect(), settings }
    }

    fn resolve<'a>(&self, job: &'a Arc<Job>) -> BoxFuture<'a, Result<Vec<Pin>>> {
        let pins = async move {
            let plan = Vec::from_iter(plan(job).await?);
            let artifacts =
                job.session.each((0..plan.len()).collect(), |at| bring(job, &plan[at].0, &plan[at].1)).await?;
            let mut pins = BTreeMap::new();
            for ((name, planned), artifact) in plan.into_iter().zip(artifacts) {
                let pin = pins
                    .entry(package(&name))
                    .or_insert_with(|| Pin::new(package(&name), None, Vec::new(), Vec::new()));
                pin.via.extend(planned.via);
                pin.artifacts.push(artifact);
            }
            Ok(pins.into_values().collect())
        };
        pins.boxed()
    }

    fn preview<'a>(&self, job: &'a Arc<Job>) -> BoxFuture<'a, Result<Vec<Item>>> {
        let item = |(file, planned): (String, Planned)| {
            let Expected { sha256, size } = expected(&planned);
            Item { package: package(&file), file, sha256, size }
        };
        async move { Ok(plan(job).await?.into_iter().map(item).collect()) }.boxed()
    }

    /// An environment's `pip:` section is pinned for the list's Pythons, which conda's choice may not be among.
    fn warnings(&self, request: &Request, lock: &Lock) -> Vec<String> {
        let (python, lockfiles) = (&request.allowlist().python, &request.inputs::<CondaInputs>().lockfiles);
        let is_shared = |(entry, _): &(String, _)| {
            lock.pins.iter().any(|pin| pin.ecosystem() != CONDA && pin.via.contains(&Via::Lockfile(entry.clone())))
        };
        let pythons = lock
            .of(CONDA)
            .map(|pin| &pin.package)
            .filter(|it| it.name == "python" && !python.matches(it.version_text()));
        let warning = |it: &Package| {
            format!("{it} is not among the list's Pythons, {python}, so wheels for it may lack. Set them with --python")
        };
        pythons.filter(|_| lockfiles.iter().any(is_shared)).map(warning).collect()
    }

    fn download<'a>(&self, upstreams: &'a Upstreams, wanted: &'a Wanted) -> BoxFuture<'a, Result<(), FillError>> {
        let download = async {
            let place = Location::of(&wanted.artifact);
            let (remote, home) = upstreams.registry(CONDA, place.channel)?;
            let delivery =
                Delivery { file: Some(place.file), ..Delivery::new(remote, &wanted.package, wanted.blob.into()) };
            upstreams
                .fill(delivery, upstreams.deliver(delivery, &UpstreamRequest::get(below(home, &place.path()))))
                .await
        };
        download.boxed()
    }
}

fn package(name: &str) -> Package {
    package_of(Location::of(name).file).expect("a plan has only packages")
}

fn expected(Planned { record, sha256, .. }: &Planned) -> Expected {
    let stated = sha256.first().map(|(digest, _)| *digest);
    Expected {
        sha256: record.as_ref().and_then(Record::sha256).or(stated),
        size: record.as_ref().and_then(Record::size),
    }
}

async fn bring(job: &Job, name: &str, planned: &Planned) -> Result<Artifact> {
    let (place, package, old) = (Location::of(name), package(name), old(job, name).map(|row| row.artifact));
    let (mut expected, record) = (expected(planned), planned.record.as_ref());
    if let Some((old, listed)) =
        old.zip(record.and_then(Record::sha256)).filter(|(old, listed)| old.blob.sha256 != *listed)
    {
        return Err(changed_hash(&package, name, old.blob.sha256, listed));
    }
    expected.sha256 = old.map(|old| old.blob.sha256).or(expected.sha256);
    if let Some((stated, at)) = planned.sha256.iter().find(|(stated, _)| Some(*stated) != expected.sha256) {
        return Err(Error::failed(format!(
            "{at}: hash mismatch: its channel's {name} does not have sha256 {stated}. Find out which is wrong"
        )));
    }
    let listed = |field| record.and_then(|record| record.text(field)).filter(|hex| !hex.is_empty());
    // A pin was held to the MD5 of its record. Any other takes the file itself.
    let is_known = |stated: &String| listed("md5").is_some_and(|own| own.eq_ignore_ascii_case(stated));
    let kept = old.filter(|_| job.is_intact() && (job.from_pins || planned.md5.iter().all(is_known)));
    let artifact = match kept {
        Some(kept) => kept.clone(),
        None => {
            let md5s = planned.md5.iter().map(String::as_str).chain(listed("md5")).map(|hex| ("md5", hex));
            // A digest that cannot be read must not pass for no digest.
            let unread = listed("sha256").filter(|_| record.and_then(Record::sha256).is_none());
            let stated = md5s.chain(unread.map(|hex| ("sha256", hex)));
            let checksums = Vec::from_iter(stated.filter_map(|(algorithm, hex)| Checksum::new(algorithm, hex)));
            if expected.sha256.is_none() && checksums.is_empty() {
                return Err(Error::failed(format!(
                    "the index gives no hash for {name}. Deny {package}, or tell its channel's owner"
                )));
            }
            let (upstreams, (remote, home)) =
                (&job.session.upstreams, job.session.upstreams.registry(CONDA, place.channel)?);
            let delivery =
                Delivery { file: Some(place.file), checksums: &checksums, ..Delivery::new(remote, &package, expected) };
            let request = UpstreamRequest::get(below(home, &place.path()));
            let blob = upstreams.once(delivery, upstreams.deliver(delivery, &request)).await;
            Artifact::new(name.to_owned(), blob.map_err(|fault| remote.context(&package, fault))?)
        }
    };
    let uploaded = old.and_then(|old| old.uploaded).or(record.and_then(Record::uploaded));
    Ok(Artifact { uploaded, meta: Meta::of([(record::KEY, record.map(Record::to_pinned))]), ..artifact })
}
