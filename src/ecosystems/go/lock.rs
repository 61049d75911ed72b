//! How rules and `go.sum` files become pins.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::json;

use super::files::{Files, dates};
use super::go_sum::GoInputs;
use super::graph::{Node, requirements};
use super::rule::GoRule;
use super::spelling::{Kind, Query};
use super::upstream::Proxy;
use super::{GO, Go, key, query};
use crate::error::{Error, Result};
use crate::model::{Artifact, Meta, Package, Pin, Via};
use crate::policy::{Allowlist, Lock, Wanted};
use crate::resolve::{Asked, Inputs, Item, Job, Request, Resolver};
use crate::upstream::{FillError, Upstreams};

#[derive(Default)]
struct Planned {
    node: Node,
    revisions: BTreeSet<String>,
    /// Of the rule or the line that names it. Only what is merely required may be missing.
    place: Option<String>,
    /// Whether that names its ZIP too.
    must_have_zip: bool,
}

impl Resolver for Go {
    fn inputs(&self, _: &Allowlist) -> Option<Box<dyn Inputs>> {
        Some(Box::new(GoInputs::default()))
    }

    fn asked(&self, request: &Request, _: &Lock, _: &dyn Fn(&Asked) -> bool) -> Asked {
        let (list, entries) = (request.allowlist(), request.inputs::<GoInputs>().entries());
        let lines = request.rule_lines::<GoRule>().chain(entries.map(|entry| Asked::line(&entry))).collect();
        Asked { lines, settings: json!([list.min_age, list.as_of]) }
    }

    fn resolve<'a>(&self, job: &'a Arc<Job>) -> BoxFuture<'a, Result<Vec<Pin>>> {
        let pins = async move {
            let files = Files::new(job)?;
            let plan = plan(&files).await?;
            let pins = job.session.each((0..plan.len()).collect(), |at| pin(&files, &plan[at].0, &plan[at].1)).await?;
            Ok(pins.into_iter().flatten().collect())
        };
        pins.boxed()
    }

    fn preview<'a>(&self, job: &'a Arc<Job>) -> BoxFuture<'a, Result<Vec<Item>>> {
        let items = async move {
            let (files, mut items) = (Files::new(job)?, Vec::new());
            for (package, planned) in plan(&files).await? {
                for kind in [Kind::Mod].into_iter().chain(planned.node.needs_zip.then_some(Kind::Zip)) {
                    let blob = files.old(&package, kind).map(|row| row.artifact.blob);
                    let (file, sha256, size) =
                        (kind.artifact_name(&package), blob.map(|it| it.sha256), blob.map(|it| it.size));
                    items.push(Item { package: package.clone(), file, sha256, size });
                }
            }
            Ok(items)
        };
        items.boxed()
    }

    fn download<'a>(&self, upstreams: &'a Upstreams, wanted: &'a Wanted) -> BoxFuture<'a, Result<(), FillError>> {
        async { Proxy::at(upstreams, wanted.upstream())?.fill(wanted).await }.boxed()
    }
}

async fn plan(files: &Files<'_>) -> Result<Vec<(Package, Planned)>> {
    let (job, mut plan) = (files.job, BTreeMap::<Package, Planned>::new());
    let (list, rules) = (job.request.allowlist(), job.request.allowlist().rules::<GoRule>());
    let choose = |at: usize| {
        query::choose(files, &rules[at]).map(move |it| it.map_err(|error| error.context(list.place(&rules[at]))))
    };
    for (rule, chosen) in rules.iter().zip(job.session.each((0..rules.len()).collect(), choose).await?) {
        let Some(package) = chosen else {
            job.warn_denied(&list.place(rule), &Package::new(GO, &rule.name, None));
            continue;
        };
        if rule.terms.dependencies && !rule.terms.mod_only {
            for (package, node) in requirements(files, &package).await? {
                plan.entry(package).or_default().add(node);
            }
        }
        let revision = match &rule.terms.version.1 {
            Query::Exact(asked) | Query::Revision(asked) if asked != package.version_text() => Some(asked.clone()),
            _ => None,
        };
        let planned = plan.entry(package).or_default();
        planned.add(Node { via: [Via::Rule].into(), needs_zip: !rule.terms.mod_only });
        planned.revisions.extend(revision);
        planned.must_have_zip |= !rule.terms.mod_only;
        planned.place = Some(list.place(rule));
    }
    for (file, package, entry) in job.request.inputs::<GoInputs>().entries() {
        let planned = plan.entry(package.clone()).or_default();
        planned.add(Node { via: [Via::Lockfile(file.clone())].into(), needs_zip: entry.needs_zip });
        planned.must_have_zip |= entry.zip_hash.is_some();
        planned.place = Some(entry.place.clone());
    }
    for (package, planned) in plan.extract_if(.., |package, _| job.request.denies(package)) {
        job.warn_denied(&planned.origin(), &package);
    }
    Ok(plan.into_iter().collect())
}

async fn pin(files: &Files<'_>, package: &Package, planned: &Planned) -> Result<Option<Pin>> {
    let missing = |what: &str, is_needed: bool| {
        let fault = format!("{}: {what}{package} is not at its upstream", planned.origin());
        if is_needed {
            return Err(Error::failed(format!("{fault}. If it is private, give it a rule with its `upstream`")));
        }
        files.job.warn(format!("{fault}, so it is not pinned. A project that has a `replace` for it does without"));
        Ok(())
    };
    let Some((go_mod, _)) = files.go_mod(package).await? else {
        return missing("", planned.place.is_some()).map(|()| None);
    };
    if let Some(why) = dates(&files.job.request, &package.name).objection(go_mod.uploaded) {
        return Err(Error::failed(format!("{}: {package} {why}", planned.origin())));
    }
    let zip = if planned.node.needs_zip { files.zip(package).await? } else { None };
    if planned.node.needs_zip && zip.is_none() {
        missing("the ZIP of ", planned.must_have_zip)?;
    }
    let revisions = Some(Vec::from_iter(planned.revisions.clone()).join(" ")).filter(|all| !all.is_empty());
    let uploaded = go_mod.uploaded;
    let complete = |artifact: Artifact| {
        let meta =
            Meta::of([(key::H1, artifact.meta.get(key::H1).map(str::to_owned)), (key::REVISIONS, revisions.clone())]);
        Artifact { uploaded, meta, ..artifact }
    };
    let (upstream, via) = (files.upstream(&package.name).to_owned(), planned.node.via.iter().cloned().collect());
    Ok(Some(Pin::new(package.clone(), Some(upstream), via, [go_mod].into_iter().chain(zip).map(complete).collect())))
}

impl Planned {
    fn add(&mut self, Node { via, needs_zip }: Node) {
        self.node.via.extend(via);
        self.node.needs_zip |= needs_zip;
    }

    fn origin(&self) -> String {
        let parent = || self.node.via.first().map(|parent| format!("a requirement of {parent}"));
        self.place.clone().or_else(parent).unwrap_or_default()
    }
}
