//! The files that a list's rules and lockfiles come to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::try_join_all;

use super::CONDA;
use super::channels;
use super::index::Index;
use super::lockfiles::{CondaInputs, Exact, Lockfile};
use super::record::Record;
use super::rule::CondaRule;
use super::solve::{Environment, Indexes, Solved, dates, name_of, solve};
use super::spelling::{Location, NOARCH, match_spec, package_of, takes};
use super::targets::subdirs;
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::model::{Package, Row, Rule, Via};
use crate::policy::allowlist::Resolve;
use crate::resolve::lockfile::wrong;
use crate::resolve::{Budget, Job, fault_at_key, json_weight};

/// Of the records of the files that are named one by one.
const RECORDS_LIMIT_MIB: usize = 384;

/// By artifact.
pub type Plan = BTreeMap<String, Planned>;

#[derive(Default)]
pub struct Planned {
    /// `None` for a file that its channel no longer lists.
    pub record: Option<Record>,
    pub via: BTreeSet<Via>,
    /// What lockfiles state of it, each with its place.
    pub sha256: Vec<(Digest, String)>,
    pub md5: Vec<String>,
}

pub async fn plan(job: &Arc<Job>) -> Result<Plan> {
    let (list, inputs, mut plan) = (job.request.allowlist(), job.request.inputs::<CondaInputs>(), Plan::new());
    let mut environments = of_rules(job)?;
    let records =
        Budget::of_memory(RECORDS_LIMIT_MIB, "the records of the list's files", "Split it, and use `extends`");
    for (entry, lockfile) in &inputs.lockfiles {
        environments.extend(of_file(job, entry, lockfile)?);
        for file in &lockfile.files {
            let name = format!("{}/{}", channels::key(job, &file.channel, &file.place)?, file.path);
            add_exact(job, &mut plan, &records, name, file, Via::Lockfile(entry.clone())).await?;
        }
    }
    for rule in list.rules::<CondaRule>() {
        for name in &rule.terms.files {
            let place = list.place(rule);
            let spec = match_spec(&rule.name, &rule.terms.version.0).map_err(|why| wrong(&place, why))?;
            let is_own = |it: Package| it.name == rule.name && takes(&spec, it.version_text());
            if !Location::of(name).is_valid() || !package_of(Location::of(name).file).is_some_and(is_own) {
                return Err(wrong(&place, "each of `files` is CHANNEL/SUBDIR/FILE, of the rule's name and version"));
            }
            channels::key(job, Location::of(name).channel, &place)?;
            add_exact(job, &mut plan, &records, name.clone(), &Exact { place, ..Exact::default() }, Via::Rule).await?;
        }
    }
    if !environments.is_empty() && subdirs(list).is_empty() {
        return Err(fault_at_key(&list.path, "platforms", "conda has no packages for musl. Add linux/amd64".into()));
    }
    for environment in environments {
        for subdir in subdirs(list) {
            for Solved { name, record, via } in solve_for(job, &environment, &subdir).await? {
                let planned = plan.entry(name).or_default();
                planned.record = Some(record);
                planned.via.extend(via);
            }
        }
    }
    Ok(plan)
}

/// What the lock has under this name, or that of a list which this one extends.
pub fn old<'a>(job: &'a Job, name: &str) -> Option<Row<'a>> {
    job.request
        .family
        .iter()
        .flat_map(|list| list.lock.of(CONDA))
        .flat_map(|pin| pin.rows())
        .find(|row| row.artifact.name == name)
}

/// Where a name has several rules, each is in an environment of its own with the other names' rules.
fn of_rules(job: &Job) -> Result<Vec<Environment>> {
    let (list, mut by_name) = (job.request.allowlist(), BTreeMap::<_, Vec<_>>::new());
    let mut groups: Vec<Vec<&Rule<CondaRule>>> = Vec::new();
    for rule in list.rules::<CondaRule>().iter().filter(|rule| rule.terms.files.is_empty()) {
        let name = Package::new(CONDA, &rule.name, None);
        if job.request.denies(&name) {
            job.warn_denied(&list.place(rule), &name);
        } else if list.resolve == Resolve::Each || !rule.terms.dependencies {
            groups.push(vec![rule]);
        } else {
            by_name.entry(&rule.name).or_default().push(rule);
        }
    }
    let count = by_name.values().map(Vec::len).max().unwrap_or(0);
    groups.extend((0..count).map(|at| by_name.values().map(|rules| rules[at.min(rules.len() - 1)]).collect()));
    let environment = |rules: Vec<&Rule<CondaRule>>| {
        let place = if let [only] = rules[..] { list.place(only) } else { list.path.display().to_string() };
        let (channels, is_alone) = (channels::of_list(job)?, !rules[0].terms.dependencies);
        let mut environment =
            Environment { place, via: Via::Rule, specs: Vec::new(), bound: BTreeMap::new(), channels, is_alone };
        for rule in rules {
            let place = list.place(rule);
            environment.specs.push(match_spec(&rule.name, &rule.terms.version.0).map_err(|why| wrong(&place, why))?);
            if let Some(upstream) = &rule.terms.upstream {
                bind(&mut environment, &rule.name, channels::key(job, upstream, &place)?);
            }
        }
        Ok(environment)
    };
    groups.into_iter().map(environment).collect()
}

fn of_file(job: &Job, entry: &str, lockfile: &Lockfile) -> Result<Option<Environment>> {
    if lockfile.specs.is_empty() {
        return Ok(None);
    }
    let place = lockfile.place.clone();
    let channels = Some(channels::keys(job, &lockfile.channels, &place)?).filter(|own| !own.is_empty());
    let channels = channels.map_or_else(|| channels::of_list(job), Ok)?;
    let (via, specs, bound) = (Via::Lockfile(entry.to_owned()), Vec::new(), BTreeMap::new());
    let mut environment = Environment { place, via, specs, bound, channels, is_alone: false };
    for wanted in &lockfile.specs {
        let name = Package::new(CONDA, &name_of(&wanted.spec).unwrap_or_default(), None);
        if job.request.denies(&name) {
            job.warn_denied(&wanted.place, &name);
            continue;
        }
        environment.specs.push(wanted.spec.clone());
        if let Some(key) = channels::keys(job, wanted.channel.as_slice(), &wanted.place)?.into_iter().next() {
            bind(&mut environment, &name.name, key);
        }
    }
    Ok(Some(environment))
}

fn bind(environment: &mut Environment, name: &str, channel: String) {
    if !environment.channels.contains(&channel) {
        environment.channels.push(channel.clone());
    }
    environment.bound.insert(name.to_owned(), channel);
}

async fn solve_for(job: &Arc<Job>, environment: &Environment, subdir: &str) -> Result<Vec<Solved>> {
    let attempt = |indexes: Indexes| {
        let (job, environment, subdir) = (job.clone(), environment.clone(), subdir.to_owned());
        crate::resolve::solve(move || solve(&job, &environment, &subdir, &indexes))
    };
    if !job.upgrade {
        let from_pins = attempt(Indexes::new()).await;
        if from_pins.is_ok() || job.from_pins {
            return from_pins;
        }
    }
    let mut reads = Vec::new();
    for (channel, subdir) in environment
        .channels
        .iter()
        .flat_map(|key| [(key.clone(), subdir.to_owned()), (key.clone(), NOARCH.to_owned())])
        .collect::<Vec<_>>()
    {
        reads.push(async move {
            Index::of(&job.session.upstreams, &channel, &subdir).await.map(|index| ((channel, subdir), index))
        });
    }
    attempt(try_join_all(reads).await?.into_iter().collect()).await
}

async fn add_exact(job: &Job, plan: &mut Plan, records: &Budget, name: String, file: &Exact, via: Via) -> Result<()> {
    let (place, old) = (Location::of(&name), old(job, &name).filter(|_| !job.upgrade));
    let package = package_of(place.file).expect("it was checked when it was read");
    if job.request.denies(&package) {
        job.warn_denied(&file.place, &package);
        return Ok(());
    }
    let record = match old {
        Some(row) => Record::pinned(row.artifact),
        None => {
            let index = Index::of(&job.session.upstreams, place.channel, place.subdir).await?;
            let text = index.record(place.file)?;
            let weight = text.as_deref().filter(|_| !plan.contains_key(&name)).map_or(0, json_weight);
            records.spend(weight).map_err(|error| error.context(&file.place))?;
            text.and_then(|text| Record::parse(place.file, &text))
        }
    };
    if record.is_none() && old.is_none() && file.sha256.is_none() && file.md5.is_none() {
        return Err(Error::failed(format!(
            "{}: {name} is not in its channel's index, and nothing here gives its hash",
            file.place
        )));
    }
    let uploaded = old.map_or(record.as_ref().and_then(Record::uploaded), |row| row.artifact.uploaded);
    if let Some(why) = dates(&job.request, &package.name).objection(uploaded) {
        return Err(Error::failed(format!("{}: {package} {why}", file.place)));
    }
    let planned = plan.entry(name).or_default();
    planned.record = record;
    planned.via.insert(via);
    planned.sha256.extend(file.sha256.map(|digest| (digest, file.place.clone())));
    planned.md5.extend(file.md5.clone());
    Ok(())
}
