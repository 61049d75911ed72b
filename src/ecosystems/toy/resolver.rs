//! How toys are pinned, downloaded and inspected.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use serde::Deserialize;

use super::names::ToyRule;
use super::{RUN, TOY, Toy};
use crate::archive::read_member;
use crate::digest::{Blob, Digest};
use crate::error::{Error, Result};
use crate::inspect::{Code, Contents, Subject};
use crate::model::{Artifact, DEFAULT_UPSTREAM, Finding, Package, Pin, Row, Via};
use crate::policy::{Lock, Wanted};
use crate::resolve::{Asked, Item, Job, Request, Resolver, Reviewer, State};
use crate::upstream::{Delivery, Fault, FillError, UpstreamRequest, Upstreams, below, if_present};

const PAGE_LIMIT: u64 = 1 << 20;

#[derive(Deserialize)]
struct Listed {
    version: u32,
    blob: Blob,
    uploaded: Option<Timestamp>,
}

impl Resolver for Toy {
    fn asked(&self, request: &Request, _: &Lock, _: &dyn Fn(&Asked) -> bool) -> Asked {
        Asked { lines: request.rule_lines::<ToyRule>().collect(), settings: request.solver_settings() }
    }

    fn resolve<'a>(&self, job: &'a Arc<Job>) -> BoxFuture<'a, Result<Vec<Pin>>> {
        let pins = async move {
            let pins = choose(job).await?;
            let files = pins.iter().flat_map(Pin::rows).flat_map(Wanted::all).collect();
            job.session
                .each(files, |file| async move { Ok(Toy.download(&job.session.upstreams, &file).await?) })
                .await?;
            Ok(pins)
        };
        pins.boxed()
    }

    fn preview<'a>(&self, job: &'a Arc<Job>) -> BoxFuture<'a, Result<Vec<Item>>> {
        async { Ok(choose(job).await?.iter().flat_map(Item::of_pin).collect()) }.boxed()
    }

    fn download<'a>(&self, upstreams: &'a Upstreams, wanted: &'a Wanted) -> BoxFuture<'a, Result<(), FillError>> {
        let download = async {
            let (remote, home) = upstreams.registry(TOY, wanted.upstream())?;
            let delivery = Delivery::new(remote, &wanted.package, wanted.blob.into());
            let request = UpstreamRequest::get(below(home, &wanted.artifact));
            upstreams.fill(delivery, upstreams.deliver(delivery, &request)).await
        };
        download.boxed()
    }
}

impl Reviewer for Toy {
    fn subject(&self, _: Row<'_>) -> Option<Subject> {
        Some(Subject::new(TOY, "findings", None::<String>))
    }

    fn inspect(&self, subject: &Subject, file: &File) -> Contents {
        let text = match read_member("the toy", file) {
            Ok(text) => text,
            Err(doubt) => return doubt.into(),
        };
        let runs = text.split(|byte| *byte == b'\n').any(|line| line.starts_with(b"run "));
        match subject.kind.as_str() {
            "findings" => Vec::from_iter(runs.then(|| Finding::new(RUN))).into(),
            "code" => Ok(Code::from(BTreeMap::from([("toy".to_owned(), text)]))).into(),
            _ => Contents::unknown(),
        }
    }

    fn code_subject(&self, _: Row<'_>) -> Option<Subject> {
        Some(Subject::new(TOY, "code", None::<String>))
    }

    fn look_up<'a>(&self, upstreams: &'a Upstreams, row: Row<'a>) -> BoxFuture<'a, Result<Option<(State, String)>>> {
        let look_up = async move {
            let digests: Vec<Digest> =
                releases(upstreams, &row.package().name).await?.iter().map(|one| one.blob.sha256).collect();
            Ok((!digests.contains(&row.sha256())).then(|| (State::Vanished, "it is no longer listed".into())))
        };
        look_up.boxed()
    }
}

/// For each rule, the pin that the lock has, or else the newest release that may be had.
async fn choose(job: &Job) -> Result<Vec<Pin>> {
    let (mut pins, dates) = (BTreeMap::new(), job.request.dates(std::iter::empty()));
    for rule in job.request.allowlist().rules::<ToyRule>() {
        let kept =
            job.old().of(TOY).find(|old| old.package.name == rule.name && rule.terms.takes(old.package.version_text()));
        let pin = match kept.filter(|_| !job.upgrade) {
            Some(kept) => kept.clone(),
            None => {
                let listed = releases(&job.session.upstreams, &rule.name).await?.into_iter();
                let listed = listed.filter(|one| {
                    rule.terms.takes(&one.version.to_string()) && dates.objection(one.uploaded).is_none()
                });
                let place = job.request.allowlist().place(rule);
                let newest = listed.max_by_key(|one| one.version);
                pin(
                    &rule.name,
                    newest.ok_or_else(|| Error::failed(format!("{place}: toy:{} has no such release", rule.name)))?,
                )
            }
        };
        pins.insert(pin.package.clone(), pin);
    }
    Ok(pins.into_values().collect())
}

fn pin(name: &str, Listed { version, blob, uploaded }: Listed) -> Pin {
    let artifact = Artifact { uploaded, ..Artifact::new(format!("{name}-{version}.toy"), blob) };
    Pin::new(
        Package::new(TOY, name, Some(&version.to_string())),
        Some(DEFAULT_UPSTREAM.into()),
        vec![Via::Rule],
        vec![artifact],
    )
}

async fn releases(upstreams: &Upstreams, name: &str) -> Result<Vec<Listed>> {
    let (remote, home) = upstreams.registry(TOY, DEFAULT_UPSTREAM)?;
    let read = async {
        let request = UpstreamRequest::page(below(home, &format!("{name}.json")), "application/json");
        let Some(page) = if_present(remote.page(&request, PAGE_LIMIT).await)? else { return Ok(Vec::new()) };
        serde_json::from_slice(&page.body).map_err(|why| Fault::unreadable("its page", &why.to_string()))
    };
    read.await.map_err(|fault| remote.context(format!("toy:{name}"), fault))
}
