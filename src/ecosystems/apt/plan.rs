//! The kinds of sandbox that a list is locked for, and the suites that each has. Each is solved apart.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::try_join_all;

use super::APT;
use super::base::{AptInputs, Base};
use super::deb::{self, Listing};
use super::rule::AptRule;
use super::spelling::normal_path;
use super::upstream::{Source, Suite};
use crate::config::{Repository, Use};
use crate::error::{Error, Result};
use crate::model::{Pin, Platform, Row, Rule};
use crate::resolve::{Dates, Job, require_upstream};

/// A rule's `upstream` and `suite`, which add to a sandbox's sources.
pub type Extra = (Option<String>, Option<String>);

pub struct Sandbox {
    /// Its entry of `bases`.
    pub base: Option<String>,
    /// For messages.
    pub name: String,
    pub arch: String,
    pub suites: Vec<Arc<Suite>>,
    /// The rules that are solved here have this.
    pub extra: Extra,
}

struct Planner<'a> {
    job: &'a Job,
    dates: Dates,
    repositories: BTreeMap<&'a str, Repository>,
}

pub fn extra_of(rule: &AptRule) -> Extra {
    (rule.upstream.clone(), rule.suite.clone())
}

pub async fn sandboxes(job: &Job, dates: Dates) -> Result<Vec<Sandbox>> {
    let own = job.session.config.upstream.registries().filter(|(ecosystem, ..)| *ecosystem == APT);
    let repositories = own.map(|(_, key, upstream)| (key.as_str(), upstream.repository())).collect();
    let planner = Planner { job, dates, repositories };
    planner.check()?;
    let (inputs, rules) = (job.request.inputs::<AptInputs>(), job.request.allowlist().rules::<AptRule>());
    // An exported list names each deb's suite, and needs no other.
    let is_exact = |rule: &Rule<AptRule>| !rule.terms.dependencies && rule.terms.upstream.is_some();
    let mut plain = Vec::new();
    for (entry, base) in &inputs.bases {
        plain.push(planner.on_base(entry, base).await?);
    }
    if inputs.bases.is_empty() {
        let is_needed = !inputs.lockfiles.is_empty() || !rules.iter().all(is_exact);
        plain = planner.without_bases(inputs, is_needed).await?;
    }
    let extras = BTreeSet::from_iter(rules.iter().map(|rule| extra_of(&rule.terms)));
    let mut all = Vec::new();
    for extra in extras.into_iter().filter(|extra| *extra != (None, None)) {
        for sandbox in &plain {
            all.extend(planner.with_extra(sandbox, &extra).await?);
        }
    }
    Ok(plain.into_iter().chain(all).collect())
}

impl Planner<'_> {
    fn check(&self) -> Result<()> {
        let (config, allowlist) = (&self.job.session.config, self.job.request.allowlist());
        if self.repositories.is_empty() {
            return Err(Error::usage(format!(
                "{} has no apt upstream. Adopt this machine's with `door init --add`, or an image's with `door allow \
                 --base IMAGE`",
                config.path.display()
            )));
        }
        let is_plain = |key: &&&str| !key.contains(['/', '%', '?', '#']) && normal_path(key).as_deref() == Some(key);
        if let Some(key) = self.repositories.keys().find(|key| !is_plain(key) || key.is_empty()) {
            return Err(Error::usage(format!(
                "the apt upstream {key:?} needs a key that can be a part of a path. Rename it"
            )));
        }
        for rule in allowlist.rules::<AptRule>() {
            rule.terms
                .upstream
                .iter()
                .try_for_each(|key| require_upstream(config, APT, key, &allowlist.place(rule)))?;
        }
        Ok(())
    }

    async fn on_base(&self, entry: &str, base: &Base) -> Result<Sandbox> {
        let suites = match &base.sources {
            Some(sources) => {
                let config = &self.job.session.config;
                let advice = |error: Error| Error::usage(format!("{error}, or give `door allow` that --base again"));
                sources.iter().try_for_each(|it| require_upstream(config, APT, &it.upstream, entry).map_err(advice))?;
                for Source { upstream, .. } in sources.iter().filter(|source| !self.has(source, &base.arch)) {
                    let advice = format!("Add {} to its `architectures`", base.arch);
                    self.job.warn(format!("{entry}: nothing is taken from the upstream `{upstream}`. {advice}"));
                }
                self.read(sources.clone(), &base.arch).await?
            }
            None => self.closest_distribution(entry, base).await?,
        };
        let (name, arch) = (format!("the base {entry}"), base.arch.clone());
        Ok(Sandbox { base: Some(entry.into()), name, arch, suites, extra: (None, None) })
    }

    /// A bare status file has no sources, so it goes with the distribution that has most of its versions.
    async fn closest_distribution(&self, entry: &str, base: &Base) -> Result<Vec<Arc<Suite>>> {
        let shared = |suites: &[Arc<Suite>]| {
            let is_listed = |name: &str, version: String| {
                let mut indexes = suites.iter().flat_map(|suite| suite.indexes.iter().map(move |it| (suite, &it.1)));
                indexes.any(|(suite, index)| {
                    let debs = index.debs(name, &base.arch, &suite.source.upstream, suite.listing(""));
                    debs.is_ok_and(|debs| debs.iter().any(|(own, _)| *own == version))
                })
            };
            base.installed.values().filter(|own| is_listed(&own.name, own.version.to_string())).count()
        };
        let distributions = self.distributions(&base.arch).await?.into_values();
        let (count, suites) =
            distributions.map(|it| (shared(&it), it)).max_by_key(|(count, _)| *count).unwrap_or_default();
        if count * 10 < base.installed.len() {
            let advice = "Check `suites`, or name the base by its image";
            self.job.warn(format!(
                "{entry}: the configured suites have few of its versions, so they may not be its own. {advice}"
            ));
        }
        Ok(suites)
    }

    async fn without_bases(&self, inputs: &AptInputs, needs_suites: bool) -> Result<Vec<Sandbox>> {
        let allowlist = self.job.request.allowlist();
        if allowlist.rules::<AptRule>().iter().any(|rule| rule.terms.dependencies) {
            self.job.warn(format!(
                "{} names no base, so apt may remove packages of an outdated image to install these. Name the image \
                 with `door allow --base IMAGE`",
                allowlist.path.display()
            ));
        }
        let listed = allowlist.platforms.iter().flat_map(architectures).map(str::to_owned);
        let mut sandboxes = Vec::new();
        for arch in BTreeSet::from_iter(listed.chain(inputs.lockfiles.values().map(|file| file.arch.clone()))) {
            let none = || BTreeMap::from([("apt".into(), Vec::new())]);
            for (name, suites) in if needs_suites { self.distributions(&arch).await? } else { none() } {
                let name = format!("{name} on {arch}");
                sandboxes.push(Sandbox { base: None, name, arch: arch.clone(), suites, extra: (None, None) });
            }
        }
        Ok(sandboxes)
    }

    /// The configured suites, by the codename of the distribution that they add to. One that has `dpkg` is a
    /// distribution, and a third party's with no such codename goes with them all.
    async fn distributions(&self, arch: &str) -> Result<BTreeMap<String, Vec<Arc<Suite>>>> {
        let used = self.repositories.iter().filter(|(_, repository)| repository.usage == Use::Always);
        let suites = self.read(used.flat_map(|(key, _)| self.sources(key, None)).collect(), arch).await?;
        let codename = |suite: &Suite| {
            let name = suite.listing("").suite_field("Codename").unwrap_or(&suite.source.suite);
            name.split(['-', '/']).next().unwrap_or_default().to_owned()
        };
        let has_dpkg = |suite: &&Arc<Suite>| suite.indexes.iter().any(|(_, index)| index.has("dpkg"));
        let mut names = BTreeSet::from_iter(suites.iter().filter(has_dpkg).map(|suite| codename(suite)));
        names.extend(names.is_empty().then(|| "the configured suites".into()));
        let suites_of = |name: &String| {
            let is_own = |suite: &&Arc<Suite>| codename(suite) == *name || !names.contains(&codename(suite));
            (name.clone(), suites.iter().filter(is_own).cloned().collect())
        };
        Ok(names.iter().map(suites_of).collect())
    }

    /// `None` if the extra suite is of another distribution than the sandbox.
    async fn with_extra(&self, sandbox: &Sandbox, extra: &Extra) -> Result<Option<Sandbox>> {
        let has = |source: &Source| {
            sandbox.suites.iter().any(|own| own.source.upstream == source.upstream && own.source.suite == source.suite)
        };
        let sources = match extra {
            (Some(upstream), None) if sandbox.suites.iter().any(|own| own.source.upstream == *upstream) => Vec::new(),
            (Some(upstream), suite) => self.sources(upstream, suite.as_deref()),
            // Such as bookworm-backports, which lies beside bookworm.
            (None, suite) => {
                let suite = suite.as_deref().unwrap_or_default();
                let beside = sandbox.suites.iter().map(|own| &own.source).filter(|own| suite.starts_with(&own.suite));
                let Some(beside) = beside.max_by_key(|own| own.suite.len()) else { return Ok(None) };
                vec![Source { suite: suite.into(), ..beside.clone() }]
            }
        };
        let more = self.read(sources.into_iter().filter(|source| !has(source)).collect(), &sandbox.arch).await?;
        let (base, name, arch) = (sandbox.base.clone(), sandbox.name.clone(), sandbox.arch.clone());
        Ok(Some(Sandbox { base, name, arch, suites: [sandbox.suites.clone(), more].concat(), extra: extra.clone() }))
    }

    /// Those of one upstream: for `suite`, or else as it is configured.
    fn sources(&self, key: &str, suite: Option<&str>) -> Vec<Source> {
        let Repository { suites, components, .. } = &self.repositories[key];
        let source = |suite: &str| Source { upstream: key.into(), suite: suite.into(), components: components.clone() };
        suite.map_or_else(|| suites.iter().map(|suite| source(suite)).collect(), |suite| vec![source(suite)])
    }

    fn has(&self, source: &Source, arch: &str) -> bool {
        let Repository { architectures, .. } = &self.repositories[source.upstream.as_str()];
        architectures.is_empty() || architectures.iter().any(|own| own == arch)
    }

    async fn read(&self, mut sources: Vec<Source>, arch: &str) -> Result<Vec<Arc<Suite>>> {
        sources.retain(|it| self.repositories[it.upstream.as_str()].usage != Use::Never && self.has(it, arch));
        let read =
            sources.iter().map(|source| Suite::read(&self.job.session.upstreams, source, arch, self.dates.latest()));
        let suites = try_join_all(read).await?;
        suites.iter().flat_map(|suite| &suite.warnings).for_each(|warning| self.job.warn(warning));
        suites.iter().try_for_each(|suite| self.check_order(suite))?;
        Ok(suites.into_iter().map(Arc::new).collect())
    }

    /// A signature does not show that a `Release` is the newest, and an old one lists versions with known faults.
    fn check_order(&self, Suite { source, folder, release, .. }: &Suite) -> Result<()> {
        let is_from_it = |row: &Row<'_>| {
            deb::location(&row.artifact.name).0 == source.upstream
                && Listing::all(row.artifact).any(|listing| listing.folder == folder)
        };
        let pinned =
            self.job.old().of(APT).flat_map(Pin::rows).filter(is_from_it).filter_map(|it| it.artifact.uploaded);
        let Some(known) = pinned.max().filter(|known| self.dates.latest().is_none() && release.date < Some(*known))
        else {
            return Ok(());
        };
        let Source { upstream, suite, .. } = source;
        let fault = format!(
            "the suite {suite} of `{upstream}` is older than the one of {known:.0} that the lock was made from. The \
             mirror lags, or was tampered with"
        );
        if self.job.upgrade {
            return Err(Error::failed(format!("{fault}. Upgrade from another mirror, or later")));
        }
        self.job.warn(fault);
        Ok(())
    }
}

/// As Debian spells them.
pub fn architectures(platform: &Platform) -> Vec<&str> {
    match platform {
        Platform::All => vec!["amd64", "arm64"],
        Platform::One { os, .. } if os != "linux" => Vec::new(),
        Platform::One { arch, .. } => vec![match arch.as_str() {
            "arm" => "armhf",
            "386" => "i386",
            "ppc64le" => "ppc64el",
            same => same,
        }],
    }
}
