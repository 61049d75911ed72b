//! Pins crates: those of lockfiles as they stand, and those of rules with their dependencies.

use std::collections::{BTreeMap, HashMap, HashSet, hash_map};
use std::sync::Arc;

use parking_lot::Mutex;
use semver::Version;
use tokio::sync::Semaphore;
use url::Url;

use super::index::{Dependency, Entry};
use super::inspect::crate_subject;
use super::lockfile::{CargoInputs, LockedCrate};
use super::rule::CargoRule;
use super::solve::{self as walker, Catalog, Source, Want};
use super::upstream::Indexes;
use super::{Crate, fold, parse_version};
use crate::ecosystems::CARGO;
use crate::error::{Error, Result};
use crate::model::{DEFAULT_UPSTREAM, Keep, Package, Pin, Rule, Via};
use crate::policy::allowlist::Resolve;
use crate::resolve::{Budget, Claims, Item, Job, changed_hash, require_upstream, solve, upstream_at, wait};

/// Of the lines of all the crates that one list leads to.
const LINES_LIMIT_MIB: usize = 512;
/// How many index files are fetched ahead at once. Each takes memory from its start, and a list may name any number.
const AHEAD_AT_ONCE: usize = 128;
const DENIED: &str = "is denied. Remove the denial, or what needs it";

struct Pick {
    catalog: Arc<Catalog>,
    entry: Entry,
    via: Vec<Via>,
}

struct Planner {
    job: Arc<Job>,
    claims: Claims,
    catalogs: Mutex<HashMap<String, Arc<Catalog>>>,
    lines: Budget,
    turns: Arc<Semaphore>,
    picks: BTreeMap<(String, Version), Pick>,
}

pub async fn pins(job: &Arc<Job>) -> Result<Vec<Crate>> {
    job.session.each(plan(job).await?, |pick| pick.pin(job)).await
}

pub async fn items(job: &Arc<Job>) -> Result<Vec<Item>> {
    let item = |pick: Pick| async move {
        let size = match pick.old(job)? {
            Some(old) => Some(old.size),
            None => Indexes::of(&job.session.upstreams).size(&pick.catalog.upstream, &pick.entry).await?,
        };
        let package = pick.entry.package();
        Ok(Item { file: crate_file(&package), package, sha256: Some(pick.entry.sha256), size })
    };
    job.session.each(plan(job).await?, item).await
}

async fn plan(job: &Arc<Job>) -> Result<Vec<Pick>> {
    let (catalogs, picks) = Default::default();
    let lines =
        Budget::of_memory(LINES_LIMIT_MIB, "the index files that the list leads to", "Split it, and use `extends`");
    let turns = Arc::new(Semaphore::new(AHEAD_AT_ONCE));
    let mut planner = Planner { job: job.clone(), claims: job.request.claims()?, catalogs, lines, turns, picks };
    solve(move || {
        planner.add_lockfiles()?;
        planner.add_rules()?;
        Ok(planner.picks.into_values().collect())
    })
    .await
}

impl Pick {
    /// Its pin in the old lock, which the upstream must still agree with.
    fn old(&self, job: &Job) -> Result<Option<Crate>> {
        let package = self.entry.package();
        let is_same = |old: &&Pin| old.package == package && old.upstream.as_ref() == Some(&self.catalog.upstream);
        let Some(old) = job.old().of(CARGO).find(is_same).map(Crate::from) else { return Ok(None) };
        match self
            .catalog
            .listed
            .iter()
            .flat_map(|listed| listed.iter())
            .find(|listed| listed.version == self.entry.version)
        {
            Some(listed) if listed.sha256 != old.sha256 => {
                return Err(changed_hash(&package, &crate_file(&package), old.sha256, listed.sha256));
            }
            Some(listed) if listed.yanked && !self.entry.yanked => job.warn_yanked(&package),
            Some(_) => {}
            None => job.warn_vanished(&package),
        }
        Ok(Some(old))
    }

    async fn pin(self, job: &Job) -> Result<Crate> {
        let (name, version) = (self.entry.name.clone(), self.entry.version.to_string());
        let (size, findings) = match self.old(job)?.filter(|_| job.is_intact()) {
            Some(old) => (old.size, old.findings),
            None => {
                let blob = Indexes::of(&job.session.upstreams).download(&self.catalog.upstream, &self.entry).await?;
                (blob.size, job.session.examine(crate_subject(&name, &version), blob).await?.findings)
            }
        };
        let Entry { sha256, uploaded, line: index, .. } = self.entry;
        Ok(Crate {
            name,
            version,
            upstream: self.catalog.upstream.clone(),
            via: self.via,
            sha256,
            size,
            uploaded,
            index,
            findings,
        })
    }
}

impl Planner {
    fn add_lockfiles(&mut self) -> Result<()> {
        let job = self.job.clone();
        let all = || job.request.inputs::<CargoInputs>().crates();
        for (_, locked) in all() {
            let named = locked.index.as_ref().and_then(|index| upstream_at(&job.session.config, CARGO, index));
            let upstream = named.or(self.claims.of(CARGO, &locked.name)).unwrap_or(DEFAULT_UPSTREAM).to_owned();
            require_upstream(&job.session.config, CARGO, &upstream, &locked.place)?;
            self.claims.claim(CARGO, &locked.name, &upstream, &locked.place)?;
            self.fetch_ahead(&upstream, &locked.name);
        }
        all().try_for_each(|(entry, locked)| {
            self.add_locked(entry, locked).map_err(|error| error.context(&locked.place))
        })
    }

    fn add_locked(&mut self, lockfile: &str, locked: &LockedCrate) -> Result<()> {
        let package = Package::new(CARGO, &locked.name, Some(&locked.version));
        if self.job.request.denies(&package) {
            self.job.warn_denied(&locked.place, &package);
            return Ok(());
        }
        let catalog = self.load(DEFAULT_UPSTREAM, &locked.name)?;
        let version = parse_version(&locked.version).map_err(Error::usage)?;
        let upstream = &catalog.upstream;
        let Some(entry) = catalog.ranked().into_iter().find(|entry| entry.version.cmp_precedence(&version).is_eq())
        else {
            return Err(Error::failed(format!(
                "the upstream `{upstream}` does not have {package}. If it is from another registry, add that to \
                 door.toml"
            )));
        };
        if let Some(sha256) = locked.sha256.filter(|sha256| *sha256 != entry.sha256) {
            return Err(Error::failed(format!(
                "{package} has the checksum {sha256} here, but {} at the upstream `{upstream}`. One of them has \
                 been tampered with, or it is from another registry",
                entry.sha256
            )));
        }
        if let Some(objection) = (catalog.check)(entry) {
            return Err(Error::failed(format!("{package} {objection}")));
        }
        self.pick(&catalog, entry, [Via::Lockfile(lockfile.to_owned())]);
        Ok(())
    }

    /// The first rule for each name is walked with the others. Further rules and kept versions are walked alone.
    fn add_rules(&mut self) -> Result<()> {
        let job = self.job.clone();
        let allowlist = job.request.allowlist();
        for rule in allowlist.rules::<CargoRule>() {
            require_upstream(&job.session.config, CARGO, &rule.terms.upstream, &allowlist.place(rule))?;
            self.fetch_ahead(&rule.terms.upstream, &rule.name);
        }
        let (mut together, mut alone, mut names) = (Vec::new(), Vec::new(), HashSet::new());
        for rule in allowlist.rules::<CargoRule>() {
            let wants = self.wants(rule).map_err(|error| error.context(allowlist.place(rule)))?;
            for want in wants {
                if !rule.terms.dependencies {
                    want.candidates().take(1).for_each(|entry| self.pick(&want.catalog, entry, [Via::Rule]));
                } else if allowlist.resolve == Resolve::Together && names.insert(fold(&rule.name)) {
                    together.push(want);
                } else {
                    alone.push(vec![want]);
                }
            }
        }
        for roots in [together].into_iter().chain(alone) {
            let solution = walker::walk(self, &roots).map_err(|error| error.context(allowlist.path.display()))?;
            solution.clashes.iter().for_each(|clash| job.warn(clash));
            for reached in solution.crates {
                let via = reached.wanted_by.into_iter().map(|(parent, _)| parent.map_or(Via::Rule, Via::Dependency));
                self.pick(&reached.catalog, &reached.entry, via);
            }
        }
        Ok(())
    }

    /// The rule itself, and then one want for each version if it keeps several. A denied rule has none.
    fn wants(&self, rule: &Rule<CargoRule>) -> Result<Vec<Want>> {
        let CargoRule { version, keep, features, default_features, upstream, .. } = rule.terms.clone();
        // A registry removes malware, so its index cannot say that the one version is denied.
        let only = version.to_string().strip_prefix('=').and_then(|text| Version::parse(text).ok());
        let name = Package::new(CARGO, &rule.name, only.map(|version| version.to_string()).as_deref());
        let want = Want {
            catalog: self.load(&upstream, &rule.name)?,
            requirement: version,
            features,
            default_features,
            parent: None,
        };
        if want.candidates().next().is_none() {
            let denied = |entry: &Entry| self.job.request.denies(&entry.package());
            if !self.job.request.denies(&name) && !want.matching().map(denied).reduce(|a, b| a && b).unwrap_or(false) {
                return Err(Error::failed(want.why_none()));
            }
            self.job.warn_denied(
                &self.job.request.allowlist().place(rule),
                &want.matching().next().map_or(name, Entry::package),
            );
            return Ok(Vec::new());
        }
        let count = match keep {
            Keep::Newest(1) => 0,
            Keep::Newest(count) => count,
            Keep::All => usize::MAX,
        };
        let versions = want.candidates().take(count).map(|entry| want.at(&entry.version));
        Ok([want.clone()].into_iter().chain(versions).collect())
    }

    fn pick(&mut self, catalog: &Arc<Catalog>, entry: &Entry, via: impl IntoIterator<Item = Via>) {
        let new = || Pick { catalog: catalog.clone(), entry: entry.clone(), via: Vec::new() };
        self.picks.entry((fold(&entry.name), entry.version.clone())).or_insert_with(new).via.extend(via);
    }

    fn fetch_ahead(&self, upstream: &str, name: &str) {
        let is_known = self.catalogs.lock().contains_key(&fold(name));
        if !is_known && self.job.asks_about(&Package::new(CARGO, name, None)) {
            let upstream = self.claims.of(CARGO, name).unwrap_or(upstream).to_owned();
            let (upstreams, name) = (self.job.session.upstreams.clone(), name.to_owned());
            let turns = self.turns.clone();
            tokio::spawn(async move {
                let _turn = turns.acquire().await;
                Box::pin(Indexes::of(&upstreams).index(&upstream, &name)).await.is_ok()
            });
        }
    }

    /// `upstream` counts only where no rule or lockfile has spoken for the name.
    fn load(&self, upstream: &str, name: &str) -> Result<Arc<Catalog>> {
        let upstream = self.claims.of(CARGO, name).unwrap_or(upstream);
        let mut catalogs = self.catalogs.lock();
        let catalog = match catalogs.entry(fold(name)) {
            hash_map::Entry::Occupied(known) => known.into_mut(),
            hash_map::Entry::Vacant(slot) => {
                let new = catalog(&self.job, upstream, name)?;
                let weight = new.listed.iter().flat_map(|entries| entries.iter()).map(Entry::weight).sum();
                self.lines.spend(weight).map_err(|error| error.context(format_args!("cargo:{name}")))?;
                slot.insert(Arc::new(new))
            }
        };
        if catalog.upstream != upstream {
            return Err(Error::failed(format!(
                "cargo:{name} is needed from both `{upstream}` and `{}`, but a name has one upstream. Give it a \
                 rule that names one",
                catalog.upstream
            )));
        }
        Ok(catalog.clone())
    }

    /// A dependency that names no registry is from its parent's.
    fn upstream_of<'a>(&'a self, parent: &'a Catalog, dependency: &Dependency) -> Result<&'a str> {
        let claimed = self.claims.of(CARGO, dependency.crate_name());
        let Some(registry) = dependency.registry.as_deref().filter(|_| claimed.is_none()) else {
            return Ok(claimed.unwrap_or(&parent.upstream));
        };
        let index = Url::parse(registry.trim_start_matches("sparse+")).ok();
        let is_crates_io = [tame_index::CRATES_IO_INDEX, tame_index::CRATES_IO_HTTP_INDEX].contains(&registry);
        let configured = index.and_then(|index| upstream_at(&self.job.session.config, CARGO, &index));
        configured.or(is_crates_io.then_some(DEFAULT_UPSTREAM)).ok_or_else(|| {
            Error::failed(format!(
                "it needs cargo:{} from a registry that door.toml does not have. Give that crate a rule that \
                 names its `upstream`",
                dependency.crate_name()
            ))
        })
    }
}

impl Source for Planner {
    fn catalog(&self, parent: &Catalog, dependency: &Dependency) -> Result<Arc<Catalog>> {
        let name = Package::new(CARGO, dependency.crate_name(), None);
        if self.job.request.denies(&name) {
            return Err(Error::failed(format!("its dependency {name} {DENIED}")));
        }
        self.load(self.upstream_of(parent, dependency)?, &name.name)
    }

    fn foresee(&self, parent: &Catalog, dependency: &Dependency) {
        if let Ok(upstream) = self.upstream_of(parent, dependency) {
            self.fetch_ahead(upstream, dependency.crate_name());
        }
    }
}

fn crate_file(package: &Package) -> String {
    format!("{}-{}.crate", package.name, package.version_text())
}

fn catalog(job: &Arc<Job>, upstream: &str, name: &str) -> Result<Catalog> {
    let listed = match job.asks_about(&Package::new(CARGO, name, None)) {
        false => None,
        true => wait(Indexes::of(&job.session.upstreams).index(upstream, name))?,
    };
    let is_kept =
        |old: &&Pin| !job.upgrade && old.upstream.as_deref() == Some(upstream) && fold(&old.package.name) == fold(name);
    let mut kept: Vec<_> = job.old().of(CARGO).rev().filter(is_kept).map(Crate::from).collect();
    kept.sort_by_key(|old| !old.via.contains(&Via::Rule));
    // An edited lock keeps its versions, but its lines are the upstream's again.
    let relisted = |old: Entry| {
        let mut lines = listed.iter().flat_map(|listed| listed.iter()).filter(|_| !job.is_intact());
        lines.find(|entry| entry.version == old.version).cloned().unwrap_or(old)
    };
    let kept = kept.iter().filter_map(|old| Entry::parse(&old.index).ok()).map(relisted).collect();
    let rules = job.request.allowlist().rules::<CargoRule>().iter().filter(|rule| fold(&rule.name) == fold(name));
    let (dates, job) = (job.request.dates(rules.map(|rule| rule.terms.min_age)), job.clone());
    let check =
        move |entry: &Entry| job.request.denies(&entry.package()).then_some(DENIED).or(dates.objection(entry.uploaded));
    Ok(Catalog { name: name.to_owned(), upstream: upstream.to_owned(), listed, kept, check: Box::new(check) })
}
