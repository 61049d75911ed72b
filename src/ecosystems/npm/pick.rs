//! Which versions answer one wish. Versions of a name live side by side, so no choice limits another.

use std::collections::{BTreeMap, HashMap};

use nodejs_semver::Version;

use super::NPM;
use super::manifest::{Manifest, Need};
use super::rule::NpmRule;
use super::spelling::{LATEST, Wish, parse_version, scope};
use super::upstream::{Registry, Release};
use crate::digest::stated::Checksum;
use crate::error::{Error, Result};
use crate::model::{DEFAULT_UPSTREAM, Keep, Package, Pin, Via};
use crate::resolve::{Budget, Claims, Dates, Job, Request, require_upstream};

/// How many deprecated versions are passed over in search of one that is not.
const DEPRECATED_LIMIT: usize = 100;
const RELEASES_LIMIT_MIB: usize = 256;

/// A rule, an entry of a lockfile, or a dependency.
pub struct Want {
    pub name: String,
    pub wish: Wish,
    pub keep: Keep,
    pub need: Need,
    pub via: Via,
    pub place: String,
    /// Whether its dependencies are wanted too.
    pub follows: bool,
    /// What a lockfile states of it.
    pub hashes: Vec<Checksum>,
    /// The upstream at the address that a lockfile gives.
    pub upstream: Option<String>,
}

pub struct Picked<'a> {
    pub package: Package,
    pub upstream: String,
    /// Its pin in the lock, or in that of a list which this one extends.
    pub old: Option<&'a Pin>,
    /// `None` if the registry was not asked.
    pub release: Option<Release>,
}

pub struct Picker<'a> {
    job: &'a Job,
    owners: Owners,
    /// By name, the newest first.
    old: HashMap<&'a str, Vec<&'a Pin>>,
}

/// The upstream of each name that a rule speaks for.
pub struct Owners {
    claims: Claims,
    /// A private scope's other names must not be asked of a public registry, where anyone may have taken them.
    scopes: HashMap<String, String>,
}

impl Owners {
    pub fn of(request: &Request) -> Result<Self> {
        let rules = request.family.iter().rev().flat_map(|list| list.allowlist.rules::<NpmRule>());
        let scopes = rules.filter_map(|rule| Some((scope(&rule.name)?.to_owned(), rule.terms.upstream.clone()?)));
        Ok(Self { claims: request.claims()?, scopes: scopes.filter(|(_, key)| key != DEFAULT_UPSTREAM).collect() })
    }

    pub fn upstream(&self, name: &str) -> Option<&str> {
        self.claims.of(NPM, name).or_else(|| self.scopes.get(scope(name)?).map(String::as_str))
    }
}

impl Want {
    pub fn new(name: &str, wish: Wish, via: Via, place: String) -> Self {
        let (keep, need) = (Keep::Newest(1), Need::Required);
        Self { name: name.to_owned(), wish, keep, need, via, place, follows: true, hashes: Vec::new(), upstream: None }
    }
}

impl<'a> Picker<'a> {
    pub fn new(job: &'a Job) -> Result<Self> {
        let mut old = HashMap::<_, Vec<_>>::new();
        for pin in job.request.family.iter().flat_map(|list| list.lock.of(NPM)) {
            old.entry(pin.package.name.as_str()).or_default().push(pin);
        }
        old.values_mut().for_each(|pins| pins.sort_by_cached_key(|pin| std::cmp::Reverse(version_of(&pin.package))));
        Ok(Self { job, owners: Owners::of(&job.request)?, old })
    }

    /// `chosen` has what earlier wishes got. The answer is empty where the list does without.
    pub async fn pick<T>(
        &self,
        want: &Want,
        chosen: &BTreeMap<Package, T>,
        releases: &Budget,
    ) -> Result<Vec<Picked<'a>>> {
        let (job, name) = (self.job, Package::new(NPM, &want.name, None));
        // A registry removes malware, so its list cannot say that the one version is denied.
        let exact = match &want.wish {
            Wish::Range(range) => parse_version(&range.to_string()).ok(),
            _ => None,
        };
        let exact = exact.map(|version| Package::new(NPM, &want.name, Some(&version.to_string())));
        if let Some(denied) = [&name].into_iter().chain(&exact).find(|it| job.request.denies(it)) {
            job.warn_denied(&want.place, denied);
            return Ok(Vec::new());
        }
        let upstream = self.owners.upstream(&want.name).or(want.upstream.as_deref()).unwrap_or(DEFAULT_UPSTREAM);
        require_upstream(&job.session.config, NPM, upstream, &want.place)?;
        let dates = dates(&job.request, &want.name);
        let old = self.old.get(want.name.as_str()).map_or(&[][..], Vec::as_slice);
        let old = Vec::from_iter(old.iter().copied().filter(|pin| pin.upstream.as_deref() == Some(upstream)));
        let picked = |package: Package, release| {
            let old = old.iter().copied().find(|pin| pin.package == package);
            Picked { package, upstream: upstream.to_owned(), old, release }
        };
        let kept = self.kept(want, &old, dates);
        if !kept.is_empty() || job.from_pins && want.need != Need::Required {
            let kept = kept.into_iter().filter(|pin| self.is_of_use(want, &Manifest::pinned(&pin.artifacts[0])));
            return Ok(kept.map(|pin| picked(pin.package.clone(), None)).collect());
        }
        let same_name = chosen.range(name.clone()..).map(|(package, _)| package).take_while(|it| it.name == want.name);
        let shared = same_name.filter(|package| match &want.wish {
            Wish::Any => true,
            Wish::Range(range) => version_of(package).is_some_and(|version| range.satisfies(&version)),
            Wish::Tag(_) => false,
        });
        if let Some(package) = shared.max_by_key(|package| version_of(package)) {
            return Ok(vec![picked(package.clone(), None)]);
        }
        match self.listed(want, upstream, dates, releases).await? {
            Ok(releases) => {
                let useful = releases.into_iter().filter(|(_, release)| self.is_of_use(want, &release.declared));
                Ok(useful.map(|(package, release)| picked(package, Some(release))).collect())
            }
            Err(why) if want.need == Need::Required => Err(Error::failed(format!("{}: {why}", want.place))),
            Err(why) => {
                job.warn(format!("{}: {why}. An install may do without it", want.place));
                Ok(Vec::new())
            }
        }
    }

    /// The old pins that answer a wish, so that the registry need not be asked.
    fn kept(&self, want: &Want, old: &[&'a Pin], dates: Dates) -> Vec<&'a Pin> {
        let fits = |pin: &&Pin| {
            want.wish.takes(pin.package.version_text(), &pin.artifacts[0])
                && dates.objection(pin.artifacts[0].uploaded).is_none()
                && !self.job.request.denies(&pin.package)
        };
        let fitting = old.iter().copied().filter(fits).filter(|_| !self.job.upgrade);
        let (mut kept, others): (Vec<_>, Vec<_>) = fitting.partition(|pin| pin.via.contains(&want.via));
        if kept.is_empty() && (want.via != Via::Rule || self.job.from_pins) {
            kept = others;
        }
        kept.dedup_by_key(|pin| &pin.package);
        match want.keep {
            Keep::Newest(count) if kept.len() >= count => kept.truncate(count),
            _ if self.job.from_pins => {}
            _ => kept.clear(),
        }
        kept
    }

    /// The inner error says why there are none.
    async fn listed(
        &self,
        want: &Want,
        upstream: &str,
        dates: Dates,
        releases: &Budget,
    ) -> Result<Result<Vec<(Package, Release)>, String>> {
        let (name, registry) =
            (Package::new(NPM, &want.name, None), Registry::at(&self.job.session.upstreams, upstream)?);
        if self.job.from_pins {
            return Ok(Err(format!("the lock has no pin of {name} for this. Run `door lock`")));
        }
        let Some(packument) = registry.packument(&want.name).await? else {
            return Ok(Err(format!("{name} is not at {}. Check its name", registry.remote.name())));
        };
        let (latest, mut versions) = (packument.tagged(LATEST), packument.versions());
        match &want.wish {
            Wish::Any => versions.retain(|it| !it.is_prerelease() || Some(it) == latest.as_ref()),
            Wish::Range(range) => versions.retain(|version| range.satisfies(version)),
            Wish::Tag(tag) => versions = Vec::from_iter(packument.tagged(tag)),
        }
        // As in npm, what was published ahead of the tag comes last.
        versions.sort_by_key(|version| latest.as_ref().is_some_and(|latest| version > latest));
        let count = match want.keep {
            Keep::Newest(count) => count,
            Keep::All => usize::MAX,
        };
        let (mut taken, mut deprecated, mut avoided, mut objection) = (Vec::new(), Vec::new(), 0, None);
        for package in versions.iter().map(|version| Package::new(NPM, &want.name, Some(&version.to_string()))) {
            if self.job.request.denies(&package) {
                objection.get_or_insert((package, None));
            } else if let Some(why) = dates.objection(packument.uploaded(package.version_text())) {
                objection.get_or_insert((package, Some(why)));
            } else if let Some(release) = registry.release(&packument, &package)? {
                let is_avoided = release.deprecation.is_some() && count == 1;
                avoided += usize::from(is_avoided);
                if !is_avoided || avoided == 1 {
                    releases.spend(release.weight()).map_err(|error| error.context(&package))?;
                    if is_avoided { &mut deprecated } else { &mut taken }.push((package, release));
                }
            }
            if taken.len() == count || avoided == DEPRECATED_LIMIT {
                break;
            }
        }
        Ok(match (if taken.is_empty() { deprecated } else { taken }, objection) {
            (taken, _) if !taken.is_empty() => Ok(taken),
            (_, Some((package, Some(why)))) => Err(format!("{package} {why}")),
            (_, Some((package, None))) => {
                self.job.warn_denied(&want.place, &package);
                Ok(Vec::new())
            }
            (_, None) => Err(match &want.wish {
                Wish::Any => format!("{name} has no release"),
                Wish::Range(range) => format!("{name} has no version in {range}"),
                Wish::Tag(tag) => format!("{name} has no tag {tag}"),
            }),
        })
    }

    /// With a lock, a client passes over an optional package for another platform. Without one, Yarn needs them all.
    fn is_of_use(&self, want: &Want, manifest: &Manifest) -> bool {
        want.follows
            || want.need != Need::Optional
            || self.job.request.allowlist().platforms.iter().any(|it| manifest.runs_on(it))
    }
}

/// For the releases that are held at one time.
pub fn budget_of_releases() -> Budget {
    Budget::of_memory(RELEASES_LIMIT_MIB, "the registry's entries", "Keep fewer versions, or split the list")
}

pub fn dates(request: &Request, name: &str) -> Dates {
    let rules = request.allowlist().rules::<NpmRule>().iter().filter(|rule| rule.name == name);
    request.dates(rules.map(|rule| rule.terms.min_age))
}

fn version_of(package: &Package) -> Option<Version> {
    parse_version(package.version_text()).ok()
}
