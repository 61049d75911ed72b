//! One environment for one subdir, solved from the old pins and, if those will not do, from the channels' indexes.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use rattler_conda_types::version_spec::{EqualityOperator, StrictRangeOperator};
use rattler_conda_types::{MatchSpec, Matches, PackageRecord, RepoDataRecord, VersionSpec};
use rattler_solve::{ChannelPriority, SolverImpl, SolverTask};

use super::CONDA;
use super::index::Index;
use super::record::Record;
use super::rule::CondaRule;
use super::spelling::{Location, NOARCH, depended_on, package_of, stem, weight};
use super::targets::virtual_packages;
use crate::error::{Error, Result};
use crate::model::{Package, Row, Via};
use crate::resolve::{Dates, Job, Request};
use crate::text::{clip, printable_lines};

const TIME_LIMIT: Duration = Duration::from_mins(5);
/// About how much memory the records that one solve looks at may take.
const POOL_LIMIT: usize = 640 << 20;
/// Of the different match specs in those records. The solver may take over 2 KiB for each.
const SPECS_LIMIT: usize = 200_000;
const UNKNOWN_SHOWN: usize = 10;

/// What must install together.
#[derive(Clone)]
pub struct Environment {
    pub place: String,
    pub via: Via,
    pub specs: Vec<MatchSpec>,
    /// The names that must come from one channel.
    pub bound: BTreeMap<String, String>,
    /// Keys of upstreams, the preferred one first.
    pub channels: Vec<String>,
    /// Whether dependencies are left out.
    pub is_alone: bool,
}

/// A file of a solution.
pub struct Solved {
    /// `CHANNEL/SUBDIR/FILE`
    pub name: String,
    pub record: Record,
    pub via: BTreeSet<Via>,
}

/// By channel and subdir. With none, only the old pins are chosen from.
pub type Indexes = HashMap<(String, String), Arc<Index>>;

/// The files that could be chosen, in the solver's form.
struct Pool<'a> {
    job: &'a Job,
    environment: &'a Environment,
    /// Each channel with each of the two subdirs, in the order of preference.
    sources: Vec<(&'a str, &'a str)>,
    indexes: &'a Indexes,
    old: HashMap<&'a str, Vec<Row<'a>>>,
    /// The places of the environment's specs, by their names. A pattern has none.
    asked: HashMap<Option<String>, Vec<usize>>,
    /// A record's URL holds its position here.
    candidates: Vec<Candidate>,
    /// Why the list rules out some files of a name.
    objections: BTreeMap<String, &'static str>,
    /// By the place of one of the environment's specs, a denied release that it takes. `None` if it takes another too.
    denied: HashMap<usize, Option<Package>>,
    size: usize,
    /// The hash of each match spec.
    specs: HashSet<u64>,
}

struct Candidate {
    name: String,
    text: String,
    source: usize,
    is_old: bool,
    solvable: RepoDataRecord,
}

pub fn dates(request: &Request, name: &str) -> Dates {
    let rules = request.allowlist().rules::<CondaRule>().iter().filter(|rule| rule.name == name);
    request.dates(rules.map(|rule| rule.terms.min_age))
}

pub fn solve(job: &Job, environment: &Environment, subdir: &str, indexes: &Indexes) -> Result<Vec<Solved>> {
    let mut pool = Pool::new(job, environment, subdir, indexes);
    pool.gather(environment.specs.iter().filter_map(name_of).collect())?;
    let of_source = |source| pool.candidates.iter().filter(move |it| it.source == source).map(|it| &it.solvable);
    let specs = pool.undenied_specs();
    pool.require_candidates(subdir, &specs)?;
    let task = SolverTask {
        specs,
        virtual_packages: virtual_packages(job.request.allowlist(), subdir)?,
        locked_packages: pool.favoured(),
        channel_priority: ChannelPriority::Flexible,
        timeout: Some(TIME_LIMIT),
        ..SolverTask::from_iter((0..pool.sources.len()).map(of_source))
    };
    let solution = rattler_solve::resolvo::Solver.solve(task).map_err(|why| pool.explain(subdir, &why.to_string()))?;
    let position = |record: &RepoDataRecord| record.url.path().parse::<usize>().ok();
    Ok(pool.with_reasons(&Vec::from_iter(solution.records.iter().filter_map(|it| pool.candidates.get(position(it)?)))))
}

pub fn name_of(spec: &MatchSpec) -> Option<String> {
    spec.name.as_exact().map(|name| name.as_normalized().to_owned())
}

fn named_release(spec: &MatchSpec) -> Option<Package> {
    let version = match spec.version.as_ref()? {
        VersionSpec::Exact(EqualityOperator::Equals, version) => version.to_string(),
        VersionSpec::StrictRange(StrictRangeOperator::StartsWith, version) => version.to_string(),
        _ => return None,
    };
    Some(Package::new(CONDA, &name_of(spec)?, Some(&version)))
}

fn needs(record: &PackageRecord) -> impl Iterator<Item = String> {
    record.depends.iter().chain(record.extra_depends.values().flatten()).map(|spec| depended_on(spec))
}

fn specs(record: &PackageRecord) -> impl Iterator<Item = &String> {
    record.depends.iter().chain(&record.constrains).chain(record.extra_depends.values().flatten())
}

impl<'a> Pool<'a> {
    fn new(job: &'a Job, environment: &'a Environment, subdir: &'a str, indexes: &'a Indexes) -> Self {
        let sources =
            environment.channels.iter().flat_map(|key| [(key.as_str(), subdir), (key.as_str(), NOARCH)]).collect();
        let mut old = HashMap::<_, Vec<_>>::new();
        // `--upgrade` is for this list alone, so what it extends stays.
        let lists = job.request.family.iter().skip(usize::from(job.upgrade));
        for row in lists.flat_map(|list| list.lock.of(CONDA)).flat_map(|pin| pin.rows()) {
            old.entry(row.package().name.as_str()).or_default().push(row);
        }
        let mut asked = HashMap::<_, Vec<_>>::new();
        environment.specs.iter().enumerate().for_each(|(at, spec)| asked.entry(name_of(spec)).or_default().push(at));
        let (candidates, objections, denied, size, specs) = Default::default();
        Self { job, environment, sources, indexes, old, asked, candidates, objections, denied, size, specs }
    }

    /// The environment's specs that are about a record's name, each with its place.
    fn specs_about(&self, record: &PackageRecord) -> Vec<(usize, &'a MatchSpec)> {
        let places = [Some(record.name.as_normalized().to_owned()), None].map(|name| self.asked.get(&name));
        let specs = places.into_iter().flatten().flatten().map(|at| (*at, &self.environment.specs[*at]));
        specs.filter(|(_, spec)| spec.name.matches(&record.name)).collect()
    }

    /// Adds the files of these names, and of all that any of them depends on.
    fn gather(&mut self, mut open: Vec<String>) -> Result<()> {
        let mut seen = HashSet::new();
        while let Some(name) = open.pop() {
            let first = self.candidates.len();
            if seen.insert(name.clone()) {
                (0..self.sources.len()).try_for_each(|source| self.add_name(&name, source))?;
            }
            let needed = self.candidates[first..].iter().flat_map(|it| needs(&it.solvable.package_record));
            open.extend(
                needed
                    .chain((name == "python" && !self.environment.is_alone).then(|| "pip".into()))
                    .filter(|it| !seen.contains(it))
                    .collect::<HashSet<_>>(),
            );
        }
        // conda and mamba install it with every Python, though no record says so.
        let has_pip = self.candidates.iter().any(|it| it.solvable.package_record.name.as_normalized() == "pip");
        let must_look = self.indexes.is_empty()
            && !self.job.from_pins
            && !self.job.request.denies(&Package::new(CONDA, "pip", None));
        for record in self.candidates.iter_mut().map(|it| &mut it.solvable.package_record) {
            if record.name.as_normalized() == "python" && !self.environment.is_alone && (has_pip || must_look) {
                record.depends.push("pip".into());
            }
        }
        Ok(())
    }

    fn add_name(&mut self, name: &str, source: usize) -> Result<()> {
        let ((channel, subdir), indexes) = (self.sources[source], self.indexes);
        if self.environment.bound.get(name).is_some_and(|own| own != channel) {
            return Ok(());
        }
        let (dates, mut seen) = (dates(&self.job.request, name), HashSet::new());
        // A pin keeps its record, whatever the channel has made of it since.
        for row in self.old.get(name).cloned().unwrap_or_default() {
            let place = Location::of(&row.artifact.name);
            if let Some(record) =
                Record::pinned(row.artifact).filter(|_| (place.channel, place.subdir) == (channel, subdir))
                && seen.insert(place.file.to_owned())
            {
                self.add(source, place.file, record.to_text(), dates.objection(row.artifact.uploaded), true);
            }
        }
        for line in
            indexes.get(&(channel.to_owned(), subdir.to_owned())).into_iter().flat_map(|index| index.records(name))
        {
            let (file, text) = line?;
            // Each entry of a list takes its own allocation, however short it is.
            self.size += 1024 + (3 * text.len()).max(64 * text.matches(',').count());
            let uploaded = dates.latest().and_then(|_| Record::parse(&file, &text)?.uploaded());
            if seen.insert(file.clone()) {
                self.add(source, &file, text, dates.objection(uploaded), false);
            }
            self.require_room()?;
        }
        self.require_room()
    }

    fn require_room(&self) -> Result<()> {
        let excess = match () {
            () if self.size > POOL_LIMIT => "640 MiB of records. Name fewer channels".into(),
            () if self.specs.len() > SPECS_LIMIT => {
                format!(
                    "the limit of {SPECS_LIMIT} different dependencies. Name fewer channels, or give an explicit list"
                )
            }
            () => return Ok(()),
        };
        Err(Error::failed(format!("{}: it leads to over {excess}", self.environment.place)))
    }

    fn add(&mut self, source: usize, file: &str, text: String, objection: Option<&'static str>, is_old: bool) {
        let (channel, subdir) = self.sources[source];
        let parsed = package_of(file).zip(serde_json::from_str::<PackageRecord>(&text).ok()).zip(file.parse().ok());
        let is_usable = |((package, record), _): &((Package, PackageRecord), _)| {
            record.name.as_normalized() == package.name
                && record.version.as_str() == package.version_text()
                && specs(record).all(|it| weight(it).is_some())
        };
        let name = super::spelling::parts(file).map(|[name, ..]| name.to_owned()).unwrap_or_default();
        let Some(((package, mut package_record), identifier)) = parsed.filter(is_usable) else {
            self.objections.entry(name).or_insert("has a record that cannot be read");
            return;
        };
        let is_denied = self.job.request.denies(&package);
        for (at, _) in self.specs_about(&package_record).into_iter().filter(|(_, spec)| spec.matches(&package_record)) {
            self.denied.entry(at).or_insert_with(|| Some(package.clone())).take_if(|_| !is_denied);
        }
        if let Some(why) = is_denied.then_some("is denied by the list").or(objection) {
            self.objections.insert(name, why);
            return;
        }
        if self.environment.is_alone {
            package_record.depends.clear();
        }
        for spec in specs(&package_record) {
            if self.specs.insert(self.specs.hasher().hash_one(spec)) {
                self.size += weight(spec).unwrap_or_default();
            }
        }
        let url = format!("candidate:{}", self.candidates.len()).parse().expect("this is a URL");
        let solvable = RepoDataRecord { package_record, identifier, url, channel: Some(channel.to_owned()) };
        self.candidates.push(Candidate { name: format!("{channel}/{subdir}/{file}"), text, source, is_old, solvable });
    }

    /// The environment's specs, less those that denials leave no file for, which get a warning.
    fn undenied_specs(&self) -> Vec<MatchSpec> {
        let mut specs = self.environment.specs.clone();
        // The old pins alone do not tell what else the channels have.
        if self.indexes.is_empty() && !self.job.from_pins {
            return specs;
        }
        for (at, spec) in self.environment.specs.iter().enumerate().rev() {
            // A channel may have removed what is denied.
            let named = named_release(spec).filter(|package| self.job.request.denies(package));
            if let Some(denied) = self.denied.get(&at).unwrap_or(&named) {
                self.job.warn_denied(&self.environment.place, denied);
                specs.remove(at);
            }
        }
        specs
    }

    /// The solver takes minutes to explain thousands of names that no channel has.
    fn require_candidates(&self, subdir: &str, specs: &[MatchSpec]) -> Result<()> {
        let known =
            HashSet::<_>::from_iter(self.candidates.iter().map(|it| it.solvable.package_record.name.as_normalized()));
        let needed = specs.iter().filter(|spec| spec.condition.is_none()).filter_map(name_of);
        let unknown = Vec::from_iter(needed.filter(|name| !name.starts_with("__") && !known.contains(&**name)));
        match unknown.split_at_checked(UNKNOWN_SHOWN) {
            Some((shown, more @ [_, ..])) => Err(self.explain(
                subdir,
                &format!("No candidates were found for {} and {} more.", shown.join(", "), more.len()),
            )),
            _ => Ok(()),
        }
    }

    /// For each name, the newest old pin that the specs allow.
    fn favoured(&self) -> Vec<&RepoDataRecord> {
        let is_allowed = |record: &&RepoDataRecord| {
            let own = &record.package_record;
            self.specs_about(own).iter().all(|(_, spec)| spec.matches(own))
        };
        let mut old =
            Vec::from_iter(self.candidates.iter().filter(|it| it.is_old).map(|it| &it.solvable).filter(is_allowed));
        old.sort();
        HashMap::<_, _>::from_iter(old.into_iter().map(|it| (&it.package_record.name, it))).into_values().collect()
    }

    /// Each chosen build, in every format that its channel has it in.
    fn with_reasons(&self, chosen: &[&Candidate]) -> Vec<Solved> {
        let mut reasons = HashMap::<String, BTreeSet<Via>>::new();
        for name in self.environment.specs.iter().filter_map(name_of) {
            reasons.entry(name).or_default().insert(self.environment.via.clone());
        }
        for parent in chosen {
            let via = package_of(Location::of(&parent.name).file).map(Via::Dependency);
            needs(&parent.solvable.package_record)
                .for_each(|name| reasons.entry(name).or_default().extend(via.clone()));
        }
        let stems: HashSet<_> = chosen.iter().map(|it| stem(&it.name)).collect();
        let solved = |it: &Candidate| {
            let via = reasons.get(it.solvable.package_record.name.as_normalized()).cloned().unwrap_or_default();
            Some(Solved { name: it.name.clone(), record: Record::parse(Location::of(&it.name).file, &it.text)?, via })
        };
        self.candidates.iter().filter(|it| stems.contains(&stem(&it.name))).filter_map(solved).collect()
    }

    fn explain(&self, subdir: &str, why: &str) -> Error {
        let is_named = |name: &str| why.split(|c: char| c.is_whitespace() || c == ',').any(|word| word == name);
        let ruled_out = self.objections.iter().filter(|(name, _)| is_named(name)).take(5);
        let ruled_out = String::from_iter(ruled_out.map(|(name, why)| format!("\nA file of conda:{name} {why}.")));
        let (place, channels) = (&self.environment.place, self.environment.channels.join(", "));
        Error::failed(printable_lines(&format!(
            "{place}: this cannot be solved for {subdir} from {channels}. {}{ruled_out}\nCheck the names and versions, and the \
             list's `channels` and `virtual_packages`. For rules that need not install together, set `resolve = \"each\"`",
            clip(why.trim_end(), 4000)
        )))
    }
}
