//! What sandboxes asked for and were refused. Every name here is a sandbox's text, so nothing is looked up.

mod agent;
mod stalled;

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;
use serde::Serialize;

use self::stalled::Readings;
pub use self::stalled::{PinnedFile, Stalled};
use super::remedy::{particular_remedy, remedy};
use crate::audit::record::Request;
use crate::audit::{Event, Reason, Record};
use crate::digest::Digest;
use crate::error::Result;
use crate::model::{Ecosystem, Package, Route};
use crate::policy::{Lists, Narrowing, Table, compose};
use crate::text::CLIENT_TEXT_LIMIT;

/// What the names that `door probe` asks for have in them.
const PROBED: [&str; 3] = [":door-probe-unlisted", "/door-probe/unlisted", "://door-probe.invalid/"];

/// The most distinct refusals that are counted, since a sandbox can invent names without end.
const DISTINCT_LIMIT: usize = 100_000;

/// Which refusals to count, and how many packages to name.
pub struct Filter {
    pub list: Option<String>,
    pub sandbox: Option<String>,
    pub since: Option<Timestamp>,
    pub limit: usize,
}

#[derive(Default, Serialize)]
pub struct Suggestions {
    /// The most frequent first.
    pub suggestions: Vec<Suggestion>,
    /// Packages beyond the filter's limit.
    pub more: usize,
    /// Refused requests that the allowlists would serve today.
    pub allowed_since: u64,
    /// Refused requests for yet other packages, once too many had been seen.
    pub uncounted: u64,
    /// Pages that were read with no download after them.
    pub stalled: Vec<Stalled>,
    /// Such pages beyond the filter's limit, and readings that were too many to follow.
    pub more_stalled: u64,
    /// How often the proxy port refused each `HOST:PORT` that it does not answer for. At most the filter's limit.
    pub unknown_hosts: BTreeMap<String, u64>,
    /// The repositories whose indexes were asked for, and that no upstream answers to. At most the filter's limit.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unknown_sources: BTreeMap<String, Ecosystem>,
}

#[derive(Serialize)]
pub struct Suggestion {
    pub package: Package,
    pub list: String,
    pub reason: Reason,
    pub count: u64,
    pub sandboxes: BTreeMap<String, u64>,
    pub last_seen: Timestamp,
    /// None for a tripwire or a denial, or if the list is gone.
    pub command: Option<String>,
    /// An allowed name that this one may be a misspelling or an imitation of.
    pub looks_like: Option<Package>,
    #[serde(skip)]
    route: Route,
}

pub fn suggest(
    records: impl Iterator<Item = Result<Record>>,
    lists: &mut Lists,
    filter: &Filter,
    now: Timestamp,
) -> Result<Suggestions> {
    let mut tally = Tally::default();
    for record in records {
        tally.add(record?, filter);
    }
    let mut tables = HashMap::new();
    for name in lists.names()?.into_iter().filter(|name| tally.lists.values().any(|list| list == name)) {
        let table = Table::new(compose(&lists.family(&name)?, now)?);
        tables.insert(name, table);
    }
    let mut report = Suggestions { uncounted: tally.uncounted, ..Suggestions::default() };
    for mut refused in tally.refused.into_values() {
        if let Some(table) = tables.get(&refused.list) {
            let was_ruled_out = tally.ruled_out.contains(&folded(&refused.package));
            match table.decide(&refused.route, &Narrowing::default()) {
                Ok(_) if !is_ruled_out(refused.reason) => {
                    report.allowed_since += refused.count;
                    continue;
                }
                Err(today) if !was_ruled_out => {
                    refused.reason = today.reason;
                    refused.command = remedy(table.snapshot(), &refused.package, today.reason);
                    if refused.command.is_some() && today.reason == Reason::NotPinned {
                        refused.command = particular_remedy(table.snapshot(), &refused.route).or(refused.command);
                    }
                }
                _ => {}
            }
        }
        match source_of(&refused).filter(|_| report.unknown_sources.len() < filter.limit) {
            Some((source, ecosystem)) => drop(report.unknown_sources.insert(source.to_owned(), ecosystem)),
            None => report.suggestions.push(refused),
        }
    }
    report.suggestions.sort_by(|a, b| (b.count, &a.package, &a.list).cmp(&(a.count, &b.package, &b.list)));
    report.more = report.suggestions.len().saturating_sub(filter.limit);
    report.suggestions.truncate(filter.limit);
    for suggestion in &mut report.suggestions {
        suggestion.looks_like = tables.get(&suggestion.list).and_then(|table| look_alike(table, &suggestion.package));
    }
    report.more_stalled = tally.readings.uncounted;
    report.stalled = tally.readings.stalled();
    report.more_stalled += report.stalled.len().saturating_sub(filter.limit) as u64;
    report.stalled.truncate(filter.limit);
    for stalled in &mut report.stalled {
        if let Some(table) = tables.get(&stalled.list) {
            stalled.compare(table, &lists.get(&stalled.list)?.allowlist);
        }
    }
    let mut hosts = Vec::from_iter(tally.hosts);
    hosts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    report.unknown_hosts = hosts.into_iter().take(filter.limit).collect();
    Ok(report)
}

impl Filter {
    fn admits(&self, list: &str, sandbox: &str, time: Timestamp) -> bool {
        self.list.as_ref().is_none_or(|wanted| wanted == list)
            && self.sandbox.as_ref().is_none_or(|wanted| wanted == sandbox)
            && self.since.is_none_or(|since| time >= since)
    }
}

#[derive(Default)]
struct Tally {
    lists: HashMap<Digest, String>,
    /// By list and package. Cargo tries each spelling of a name that it cannot find.
    refused: HashMap<(String, Package), Suggestion>,
    /// What any request met a tripwire or a denial for. A pass's own denials are in no allowlist.
    ruled_out: HashSet<Package>,
    uncounted: u64,
    readings: Readings,
    hosts: BTreeMap<String, u64>,
}

impl Tally {
    fn add(&mut self, record: Record, filter: &Filter) {
        match record.event {
            Event::Policy { list, policy: Some(policy), .. } => drop(self.lists.insert(policy, list)),
            // `door probe` asks for made-up names, which anyone could register.
            Event::Request(request)
                if request.package.as_ref().is_some_and(|package| PROBED.iter().any(|name| package.contains(name))) => {
            }
            Event::Request(request) if request.is_for_absent_file() => {}
            Event::Request(request) => {
                let list = request.policy.and_then(|policy| self.lists.get(&policy));
                if let Some(list) = list.filter(|list| filter.admits(list, &request.sandbox, record.time)) {
                    self.readings.add(&request, list, record.time);
                    let has_room = self.hosts.len() < DISTINCT_LIMIT || self.hosts.contains_key(&request.path);
                    if request.method == "CONNECT" && request.reason == Reason::NotAllowed && has_room {
                        *self.hosts.entry(request.path.clone()).or_default() += 1;
                    }
                }
                self.count(request, record.time, filter);
            }
            _ => {}
        }
    }

    fn count(&mut self, request: Request, time: Timestamp, filter: &Filter) -> Option<()> {
        let reason = request.reason;
        if !is_ruled_out(reason) && !matches!(reason, Reason::NotAllowed | Reason::NotPinned | Reason::InstallScript) {
            return None;
        }
        // A record's `package` may be cut short, and would then be another. Its route is whole.
        let package = match request.package.filter(|package| package.len() != CLIENT_TEXT_LIMIT) {
            Some(package) => package.parse().ok()?,
            None => request.route.as_ref()?.package()?,
        };
        let list = self.lists.get(&request.policy?)?;
        let key = (list.clone(), folded(&package));
        if self.refused.len().max(self.ruled_out.len()) >= DISTINCT_LIMIT && !self.refused.contains_key(&key) {
            self.uncounted += 1;
            return None;
        }
        if is_ruled_out(reason) {
            self.ruled_out.insert(key.1.clone());
        }
        if !filter.admits(list, &request.sandbox, time) {
            return None;
        }
        let (list, route, sandboxes) = (list.clone(), request.route?, BTreeMap::new());
        let first = Suggestion {
            package,
            list,
            reason,
            count: 0,
            sandboxes,
            last_seen: time,
            command: None,
            looks_like: None,
            route,
        };
        let refused = self.refused.entry(key).or_insert(first);
        refused.count += 1;
        *refused.sandboxes.entry(request.sandbox).or_default() += 1;
        refused.last_seen = time;
        if is_ruled_out(reason) {
            refused.reason = reason;
        }
        Some(())
    }
}

/// Allowing such an index as a plain file would pin a list that expires, and none of its packages.
fn source_of(Suggestion { package, reason, .. }: &Suggestion) -> Option<(&str, Ecosystem)> {
    let url = Some(&package.name).filter(|_| package.ecosystem.names_are_urls() && *reason == Reason::NotAllowed)?;
    let location = crate::model::file_url::location(url);
    Ecosystem::all().find_map(|it| Some((location.split_once(it.info().index_folder?)?.0, it)))
}

impl Suggestions {
    /// A line for each of `unknown_sources`. It has a sandbox's text.
    pub fn advice_on_sources(&self) -> impl Iterator<Item = String> {
        self.unknown_sources.iter().map(|(source, ecosystem)| {
            format!(
                "{source} looks like a source of {ecosystem}, and no upstream answers to it. Add an \
                 [upstream.{ecosystem}.NAME] with that alias, or give `door allow` the image as --base"
            )
        })
    }
}

fn is_ruled_out(reason: Reason) -> bool {
    matches!(reason, Reason::Tripwire | Reason::Denied)
}

fn folded(package: &Package) -> Package {
    Package { name: package.ecosystem.fold(&package.name), ..package.clone() }
}

fn look_alike(table: &Table, asked: &Package) -> Option<Package> {
    let pinned = table.snapshot().rows().map(|pin| pin.package().without_version());
    let pinned: Vec<_> = pinned.filter(|name| name.ecosystem == asked.ecosystem).collect();
    if pinned.iter().any(|name| name.same_name(asked)) {
        return None;
    }
    let near = pinned.into_iter().filter_map(|name| Some((distance(asked.ecosystem, &asked.name, &name.name)?, name)));
    near.min().map(|(_, name)| name)
}

/// How many slips apart two names are, if so few that one could pass for the other.
fn distance(ecosystem: Ecosystem, asked: &str, allowed: &str) -> Option<usize> {
    let outline = |name: &str| {
        let name = ecosystem.fold(name);
        let name = ["python-", "py-", "rust-", "docker.io/library/"]
            .iter()
            .find_map(|start| name.strip_prefix(start))
            .unwrap_or(&name);
        let name = ["-python", "-py", "-rs"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name);
        name.replace(['-', '.'], "").replace('0', "o").replace(['1', 'i'], "l").replace("rn", "m")
    };
    let (asked, allowed) = (outline(asked), outline(allowed));
    let slips = match allowed.len() {
        0..=3 => 0,
        4..=7 => 1,
        _ => 2,
    };
    (asked.len().abs_diff(allowed.len()) <= slips)
        .then(|| strsim::osa_distance(&asked, &allowed))
        .filter(|found| *found <= slips)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slips_and_imitations_look_alike_and_other_names_do_not() {
        for (asked, allowed, expected) in [
            ("reqeusts", "requests", true),
            ("request", "requests", true),
            ("nurnpy", "numpy", true),
            ("pand4s", "pandas", true),
            ("python-requests", "requests", true),
            ("dateutil", "python-dateutil", true),
            ("scikitlearn", "scikit-learn", true),
            ("s1x", "six", true),
            ("tox", "six", false),
            ("flask", "black", false),
            ("requests-mock", "requests", false),
        ] {
            assert_eq!(distance(crate::ecosystems::PYPI, asked, allowed).is_some(), expected, "{asked} and {allowed}");
        }
    }
}
