//! How rules for repositories become pins. A name has one pin, whatever asks for it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::json;

use super::pinned::{self, SEVERAL};
use super::repository::{self, Order, SUBMODULE, UNKNOWN};
use super::rule::GitRule;
use super::{GIT, Git};
use crate::error::{Error, Result};
use crate::model::{Names, Package, Pin, Via};
use crate::policy::{Lock, Wanted};
use crate::resolve::{Asked, Item, Job, Request, Resolver, require_upstream};
use crate::upstream::{FillError, Upstreams};

/// Of submodules within submodules.
const DEPTH_LIMIT: usize = 20;
const REPOSITORY_LIMIT: usize = 2000;
/// The key of a pin's notes for the list's `as_of` when it was made.
const AS_OF: &str = "as_of";

/// What one repository is wanted for.
#[derive(Default)]
struct Want {
    name: String,
    place: String,
    order: Order,
    via: BTreeSet<Via>,
    has_submodules: bool,
}

impl Resolver for Git {
    fn asked(&self, request: &Request, _: &Lock, _: &dyn Fn(&Asked) -> bool) -> Asked {
        let list = request.allowlist();
        Asked { lines: request.rule_lines::<GitRule>().collect(), settings: json!([list.min_age, list.as_of]) }
    }

    fn resolve<'a>(&self, job: &'a Arc<Job>) -> BoxFuture<'a, Result<Vec<Pin>>> {
        pins(job).boxed()
    }

    /// Only fetching a repository tells its size, and its submodules.
    fn preview<'a>(&self, job: &'a Arc<Job>) -> BoxFuture<'a, Result<Vec<Item>>> {
        let items = |want: Want| match kept(job, &want) {
            Some(pin) => Item::of_pin(pin).collect(),
            None => {
                let package = Package::new(GIT, &want.name, want.order.revisions.keys().next().map(String::as_str));
                vec![Item { file: format!("{}.pack", want.name), package, sha256: None, size: None }]
            }
        };
        let wants = wants(job, &Vec::from_iter(job.old().of(GIT)));
        async move { Ok(wants?.into_values().flat_map(items).collect()) }.boxed()
    }

    fn warnings(&self, request: &Request, lock: &Lock) -> Vec<String> {
        let all = || lock.rows().chain(request.family[1..].iter().flat_map(|list| list.lock.rows()));
        let plain = |name: &str| name.to_ascii_lowercase().replace(['_', '.'], "-");
        let warning = |repository: crate::model::Row<'_>| {
            let project = plain(repository.package().name.rsplit('/').next()?);
            let mut others = all().filter(|row| row.ecosystem() != GIT && plain(&row.package().name) == project);
            let later = others.find(|row| row.artifact.uploaded > repository.artifact.uploaded)?;
            Some(format!(
                "{} was published after {}, and may hold its later commits. Deny it, or set `as_of`",
                later.package(),
                repository.package()
            ))
        };
        all().filter(|row| row.ecosystem() == GIT).filter_map(warning).collect()
    }

    fn download<'a>(&self, upstreams: &'a Upstreams, wanted: &'a Wanted) -> BoxFuture<'a, Result<(), FillError>> {
        repository::download(upstreams, wanted).boxed()
    }
}

/// Each round pins the submodules that the last one found.
async fn pins(job: &Job) -> Result<Vec<Pin>> {
    let mut made = BTreeMap::<String, (Order, Pin)>::new();
    for _ in 0..DEPTH_LIMIT {
        let wants = wants(job, &Vec::from_iter(made.values().map(|(_, pin)| pin)))?;
        let is_open = |(key, want): &(&String, &Want)| made.get(*key).is_none_or(|(order, _)| *order != want.order);
        let open = Vec::from_iter(wants.iter().filter(is_open).map(|(key, _)| key.clone()));
        if open.is_empty() {
            return Ok(wants
                .iter()
                .map(|(key, it)| Pin { via: Vec::from_iter(it.via.clone()), ..made[key].1.clone() })
                .collect());
        }
        let wants = &wants;
        let make = |key: String| async move {
            let want = &wants[&key];
            pin(job, want).await.map(|pin| (key, (want.order.clone(), pin))).map_err(|error| error.context(&want.place))
        };
        made.extend(job.session.each(open, make).await?);
    }
    Err(Error::failed(format!(
        "submodules go over the limit of {DEPTH_LIMIT} deep. Give a rule `dependencies = false`"
    )))
}

async fn pin(job: &Job, want: &Want) -> Result<Pin> {
    if let Some(pin) = kept(job, want) {
        return Ok(pin.clone());
    }
    if job.from_pins {
        return Err(Error::failed(format!("git:{} must be fetched again", want.name)));
    }
    let mut order = want.order.clone();
    for (revision, commit) in old(job, want).into_iter().flat_map(|pin| pinned::revisions(&pin.artifacts[0])) {
        order.revisions.entry(revision.into()).and_modify(|kept| *kept = Some(commit.into()));
    }
    let mut pin = repository::pin(&job.session.upstreams, &want.name, &order).await?;
    let as_of = job.request.allowlist().as_of.map(|as_of| (AS_OF.to_owned(), as_of.to_string()));
    pin.notes = pin.notes.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).chain(as_of).collect();
    Ok(pin)
}

/// The pin whose commits are to stay.
fn old<'a>(job: &'a Job, want: &Want) -> Option<&'a Pin> {
    let as_of = job.request.allowlist().as_of.map(|as_of| as_of.to_string());
    let is_in_time = |pin: &&Pin| want.order.latest.is_none_or(|latest| pin.artifacts[0].uploaded <= Some(latest));
    let pin = job.old().of(GIT).find(|pin| pin.package.name == want.name).filter(|_| !job.upgrade);
    pin.filter(is_in_time).filter(|pin| pin.notes.get(AS_OF) == as_of.as_deref())
}

/// That pin, if it is just what is wanted.
fn kept<'a>(job: &'a Job, want: &Want) -> Option<&'a Pin> {
    let (pin, order) = (old(job, want).filter(|_| job.is_intact())?, &want.order);
    let (artifact, pack) = (&pin.artifacts[0], pinned::pack(&pin.artifacts[0])?);
    let is_same = pinned::revisions(artifact).map(|(revision, _)| revision).eq(order.revisions.keys())
        && order.names.keys().all(|name| pack.meta.get(name).is_some())
        && artifact.meta.get(SEVERAL).is_some() == order.allows_several;
    is_same.then_some(pin)
}

/// By folded name: the rules, and the submodules of those of `pins` that they lead to.
fn wants(job: &Job, pins: &[&Pin]) -> Result<BTreeMap<String, Want>> {
    let (allowlist, mut wants) = (job.request.allowlist(), BTreeMap::new());
    for rule in allowlist.rules::<GitRule>() {
        let (terms, place) = (&rule.terms, allowlist.place(rule));
        let Some(want) = add(job, &mut wants, &Package::new(GIT, &rule.name, Some(&terms.version)), &place)? else {
            continue;
        };
        let names = [("heads", &terms.branch), ("tags", &terms.tag)].into_iter();
        let names =
            names.filter_map(|(kind, name)| Some((format!("refs/{kind}/{}", name.as_ref()?), terms.version.clone())));
        want.order.names.extend(names);
        want.order.allows_several |= terms.several_commits;
        want.has_submodules |= terms.dependencies;
        want.via.insert(Via::Rule);
    }
    let mut waiting = pins.to_vec();
    let is_wanted = |wants: &BTreeMap<_, Want>, pin: &Pin| {
        wants.get(&Git.fold(&pin.package.name)).is_some_and(|it| it.has_submodules)
    };
    while let Some(position) = waiting.iter().position(|pin| is_wanted(&wants, pin)) {
        let parent = waiting.swap_remove(position);
        for (key, name) in parent.notes.iter() {
            let Some((commit, path)) = key.strip_prefix(SUBMODULE).and_then(|rest| rest.split_once(' ')) else {
                continue;
            };
            let place =
                format!("the submodule {path} of {}, which `dependencies = false` would leave out", parent.package);
            if name == UNKNOWN {
                return Err(Error::failed(format!("{place}: its URL is not that of a repository on a host")));
            }
            if let Some(want) = add(job, &mut wants, &Package::new(GIT, name, Some(commit)), &place)? {
                want.has_submodules = true;
                want.via.insert(Via::Dependency(parent.package.clone()));
            }
        }
    }
    Ok(wants)
}

/// `None` if it is denied.
fn add<'a>(
    job: &Job,
    wants: &'a mut BTreeMap<String, Want>,
    asked: &Package,
    place: &str,
) -> Result<Option<&'a mut Want>> {
    if job.request.denies(asked) {
        job.warn_denied(place, asked);
        return Ok(None);
    }
    require_upstream(&job.session.config, GIT, asked.name.split('/').next().unwrap_or_default(), place)?;
    if wants.len() == REPOSITORY_LIMIT {
        return Err(Error::failed(format!("{place}: the list is over the limit of {REPOSITORY_LIMIT} repositories")));
    }
    let rules = job.request.allowlist().rules::<GitRule>().iter().filter(|rule| rule.name == asked.name);
    let latest = job.request.dates(rules.map(|rule| rule.terms.min_age)).latest();
    let order = Order { latest, has_as_of: job.request.allowlist().as_of.is_some(), ..Order::default() };
    let new = Want { name: asked.name.clone(), place: place.to_owned(), order, ..Want::default() };
    let want = wants.entry(Git.fold(&asked.name)).or_insert(new);
    want.order.revisions.insert(asked.version_text().to_owned(), None);
    Ok(Some(want))
}
