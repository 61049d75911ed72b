//! Decides which upstream each name of a lockfile or a project comes from.

use std::collections::BTreeSet;

use url::Url;

use super::targets::targets;
use crate::digest::Digest;
use crate::ecosystems::PYPI;
use crate::ecosystems::pypi::index::File;
use crate::ecosystems::pypi::inputs::PythonInputs;
use crate::ecosystems::pypi::lockfiles::{Lockfile, Pin};
use crate::ecosystems::pypi::solve::{Requirement, Target, Truth};
use crate::ecosystems::pypi::upstream::Indexes;
use crate::error::{Error, Result};
use crate::model::{DEFAULT_UPSTREAM, Package};
use crate::resolve::{Claims, Job, upstream_at};
use crate::text::clip;

/// The most bytes of hosts that a warning repeats.
const HOSTS_SHOWN_LIMIT: usize = 400;

/// An entry, and the indexes that its input names for it.
struct Sourced<'a> {
    wanted: Requirement,
    hashes: &'a [Digest],
    indexes: &'a [Url],
    keeps_default_index: bool,
    place: &'a str,
}

/// The upstream of each name that a rule or an input speaks for. A rule comes first.
pub async fn claims(job: &Job) -> Result<Claims> {
    let (mut claims, targets) = (job.request.claims()?, targets(&job.request)?);
    let is_open = |entry: &Sourced| {
        let name = Package::new(PYPI, &entry.wanted.name, None);
        entry.upstreams(job).next().is_some()
            && targets.iter().any(|target| entry.wanted.holds(target) != Truth::No)
            && claims.of(PYPI, &name.name).is_none()
            && !job.request.denies(&name)
    };
    let open: Vec<_> =
        PythonInputs::of(&job.request).all().flat_map(|(.., lockfile)| entries(lockfile)).filter(is_open).collect();
    let found = job.session.each(open.iter().collect(), |entry| entry.upstream(job)).await?;
    for (entry, upstream) in open.iter().zip(found) {
        claims.claim(PYPI, &entry.wanted.name, upstream, entry.place).map_err(|error| {
            let mut inputs = PythonInputs::of(&job.request).all();
            inputs.find_map(|(.., lockfile)| two_indexes(job, &entry.wanted.name, &lockfile.pins)).unwrap_or(error)
        })?;
    }
    for (entry, _, lockfile) in PythonInputs::of(&job.request).all() {
        warn_of_unknown_indexes(job, &claims, entry, lockfile);
        warn_of_dialled_indexes(job, entry, lockfile);
        warn_of_locked_hosts(job, entry, lockfile, &targets);
    }
    Ok(claims)
}

/// The way out, if a lock takes one name from several indexes.
pub fn two_indexes<'a>(job: &Job, name: &str, pins: impl IntoIterator<Item = &'a Pin>) -> Option<Error> {
    let own = pins.into_iter().filter(|pin| pin.name == name && pin.indexes.len() == 1).collect::<Vec<_>>();
    if own.iter().map(|pin| &pin.indexes).collect::<BTreeSet<_>>().len() < 2 {
        return None;
    }
    let rules = own.iter().map(|pin| {
        let (upstream, origin) = (upstream_at(&job.session.config, PYPI, &pin.indexes[0]), pin.indexes[0].origin());
        let lacking =
            format!("  # once door.toml has the index at {} as [upstream.pypi.KEY]", origin.ascii_serialization());
        format!(
            "\n  {name} = {{ version = \"=={}\", upstream = \"{}\", dependencies = false }}{}",
            pin.version,
            upstream.unwrap_or("KEY"),
            if upstream.is_some() { "" } else { &lacking }
        )
    });
    Some(Error::usage(format!(
        "{}: the lock takes pypi:{name} from two indexes or more, and a name has one upstream. Narrow `platforms` \
         to those that use one index, or choose with one of these rules under [pypi]:{}",
        own[0].place,
        rules.collect::<String>()
    )))
}

fn entries(lockfile: &Lockfile) -> impl Iterator<Item = Sourced<'_>> {
    let keeps_default_index = lockfile.keeps_default_index;
    let pins = lockfile.pins.iter().map(move |pin| Sourced {
        wanted: pin.into(),
        hashes: &pin.hashes,
        indexes: &pin.indexes,
        keeps_default_index,
        place: &pin.place,
    });
    let unpinned = lockfile.requirements.iter().map(move |entry| Sourced {
        wanted: entry.into(),
        hashes: &[],
        indexes: &entry.indexes,
        keeps_default_index,
        place: &entry.place,
    });
    let needs = lockfile.all_needs().filter(|need| !need.requirement.is_url).map(|need| Sourced {
        wanted: need.requirement.clone(),
        hashes: &[],
        indexes: &need.indexes,
        keeps_default_index: need.keeps_default_index,
        place: &need.place,
    });
    let is_local = |entry: &Sourced| lockfile.settings.provided.get(&entry.wanted.name).is_some_and(|on| on.is_true());
    pins.chain(unpinned).chain(needs).filter(move |entry| !is_local(entry))
}

/// With no hash to hold it to, a name from an index that door.toml lacks may be a stranger's at the default upstream.
fn warn_of_unknown_indexes(job: &Job, claims: &Claims, entry: &str, lockfile: &Lockfile) {
    let is_unknown = |index: &&Url| upstream_at(&job.session.config, PYPI, index).is_none();
    let from_default = entries(lockfile).filter(|one| {
        one.hashes.is_empty() && claims.of(PYPI, &one.wanted.name).is_none_or(|key| key == DEFAULT_UPSTREAM)
    });
    for index in from_default.flat_map(|one| one.indexes).filter(is_unknown) {
        job.warn(format!(
            "{entry} names an index at {} that door.toml lacks, so its entries without hashes come from \
             `{DEFAULT_UPSTREAM}`, where a name may be a stranger's. Unless that is the same registry, add the \
             index under [upstream.pypi] and run `door lock --upgrade`",
            index.origin().ascii_serialization()
        ));
    }
}

/// An index in a project's own files beats the one that `door env` sets.
fn warn_of_dialled_indexes(job: &Job, entry: &str, lockfile: &Lockfile) {
    let config = &job.session.config;
    let aliases: Vec<_> = config.upstream.registries().flat_map(|(.., upstream)| &upstream.aliases).collect();
    for index in lockfile.dialled_indexes.iter().chain(lockfile.all_needs().flat_map(|need| need.indexes.iter())) {
        let is_proxied = config.proxy.is_some() && aliases.iter().any(|alias| *alias == index.authority());
        if !is_proxied && !index.as_str().starts_with(&config.client_url()) {
            job.warn(format!(
                "{entry} makes its installer dial {} itself, which works only in proxy mode. Add [proxy] to \
                 door.toml, with that host among an upstream's `aliases`, or take the index out of the file",
                index.authority()
            ));
        }
    }
}

/// An installer takes a lock's entries from the addresses in it, whichever index it is given.
fn warn_of_locked_hosts(job: &Job, entry: &str, lockfile: &Lockfile, targets: &[Target]) {
    let config = &job.session.config;
    let own = Url::parse(&config.client_url()).ok();
    let mut known: BTreeSet<_> = own.iter().map(Url::authority).collect();
    for (.., upstream) in config.upstream.registries().filter(|(of, ..)| *of == PYPI) {
        known.extend(upstream.aliases.iter().map(String::as_str).chain([upstream.url.authority()]));
    }
    let is_needed = |pin: &&Pin| targets.iter().any(|target| target.decide(pin.marker, &[]) != Truth::No);
    let mut hosts = BTreeSet::new();
    for pin in lockfile.pins.iter().filter(is_needed) {
        let indexes = pin.indexes.iter().filter(|index| !lockfile.dialled_indexes.contains(index));
        hosts.extend(indexes.map(Url::authority).chain(pin.file_hosts.iter().map(String::as_str)));
    }
    let unknown: Vec<_> = hosts.difference(&known).copied().collect();
    if !unknown.is_empty() {
        job.warn(format!(
            "{entry} makes its installer dial {}, for which the door does not answer. Add each to the `aliases` of \
             an upstream under [upstream.pypi] in door.toml, and install in proxy mode",
            clip(&unknown.join(", "), HOSTS_SHOWN_LIMIT)
        ));
    }
}

impl Sourced<'_> {
    fn upstreams<'a>(&self, job: &'a Job) -> impl Iterator<Item = &'a str> {
        let configured = self.indexes.iter().filter_map(|index| upstream_at(&job.session.config, PYPI, index));
        configured.filter(|upstream| *upstream != DEFAULT_UPSTREAM)
    }

    /// A requirements file names its indexes for all its entries, so each is asked whether it has this one.
    /// Without hashes, the default upstream never stands in for an only index: a stranger may own the name there.
    async fn upstream<'a>(&self, job: &'a Job) -> Result<&'a str> {
        for upstream in self.upstreams(job).collect::<Vec<_>>() {
            let project = Indexes::of(&job.session.upstreams).project(upstream, &self.wanted.name).await?;
            let is_hashed = |file: &File| {
                self.wanted.admits(&file.version) && file.sha256.is_none_or(|sha256| self.hashes.contains(&sha256))
            };
            let has_it = match self.hashes {
                [] => project.is_some() || self.indexes.len() == 1 && !self.keeps_default_index,
                _ => project.is_some_and(|project| project.files.iter().any(is_hashed)),
            };
            if has_it {
                return Ok(upstream);
            }
        }
        Ok(DEFAULT_UPSTREAM)
    }
}
