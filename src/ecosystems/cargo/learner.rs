//! How cargo is recorded. It resolves for every target, so it also needs the lines of crates that it never downloads.

use std::collections::{BTreeMap, HashSet};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, try_join_all};
use semver::VersionReq;

use super::index::{Dependency, Entry, Kind};
use super::routes::{CONFIG, CRATE, INDEX};
use super::rule::CargoRule;
use super::upstream::Indexes;
use super::{Cargo, fold, parse_version};
use crate::ecosystems::CARGO;
use crate::error::Result;
use crate::model::{Page, Reply};
use crate::resolve::learn::{Answer, Learner, Learnt, Lessons, Rehearsal, Remark, Seen, Visit, downloads};
use crate::text::count;

const SERIES_LIMIT: usize = 8;

impl Learner for Cargo {
    fn answer<'a>(&self, rehearsal: &'a Rehearsal, visit: &'a Visit) -> BoxFuture<'a, Result<Answer>> {
        answer(rehearsal, visit).boxed()
    }

    fn conclude<'a>(&self, rehearsal: &'a Rehearsal, seen: &'a [Seen]) -> BoxFuture<'a, Result<Lessons>> {
        conclude(rehearsal, seen).boxed()
    }
}

/// The versions of one crate that a request is about.
struct Listed<'a> {
    upstream: &'a str,
    entries: Vec<Entry>,
    /// Why the newest of the others could not be pinned.
    objection: Option<&'static str>,
}

async fn answer(rehearsal: &Rehearsal, visit: &Visit) -> Result<Answer> {
    if visit.route.is(&CONFIG) {
        return Ok(Answer::empty_page(&visit.route));
    }
    let Listed { upstream, entries, objection } = list(rehearsal, visit).await?;
    let Some(entry) = entries.first() else {
        return Ok(objection.map_or(Answer::Missing, |why| Answer::Refused(why.into())));
    };
    if !visit.route.is(&CRATE) {
        let lines: String = entries.iter().flat_map(|entry| [entry.line.as_str(), "\n"]).collect();
        return Ok(Answer::Page(Reply::Page(Page::new("text/plain; charset=utf-8", lines)), None));
    }
    let ((remote, _), package) = (rehearsal.upstreams.registry(CARGO, upstream)?, entry.package());
    let request = Indexes::of(&rehearsal.upstreams).crate_request(upstream, &package, entry.sha256).await;
    let request = request.map_err(|fault| remote.context(&package, fault))?;
    Ok(Answer::forward(remote, request, Some(rule(entry, upstream))))
}

async fn list<'a>(rehearsal: &'a Rehearsal, visit: &'a Visit) -> Result<Listed<'a>> {
    let (name, version, request) = (visit.route.text("name"), visit.route.get("version"), &rehearsal.request);
    let mut listed = Listed { upstream: rehearsal.upstream_of(name, visit), entries: Vec::new(), objection: None };
    let rules = request.allowlist().rules::<CargoRule>().iter().filter(|rule| fold(&rule.name) == fold(name));
    let dates = request.dates(rules.map(|rule| rule.terms.min_age));
    let is_asked = |entry: &&Entry| {
        entry.name.eq_ignore_ascii_case(name) && version.is_none_or(|version| entry.version.to_string() == version)
    };
    let all = Indexes::of(&rehearsal.upstreams).index(listed.upstream, name).await?;
    for entry in all.as_deref().unwrap_or_default().iter().filter(is_asked) {
        let is_pinned = rehearsal.pins(CARGO).named(name).any(|row| row.sha256() == entry.sha256);
        let late = dates.objection(entry.uploaded).filter(|_| !is_pinned);
        match request.denies(&entry.package()).then_some("is denied by the list").or(late) {
            None => listed.entries.push(entry.clone()),
            objection => listed.objection = objection,
        }
    }
    Ok(listed)
}

fn rule(entry: &Entry, upstream: &str) -> Learnt {
    Learnt::new(entry.package(), Some(entry.sha256)).with("dependencies", false).at_upstream(upstream)
}

async fn conclude(rehearsal: &Rehearsal, seen: &[Seen]) -> Result<Lessons> {
    let pages = seen.iter().filter(|seen| seen.visit.route.is(&INDEX)).map(|seen| async {
        list(rehearsal, &seen.visit).await.map(|listed| (fold(seen.visit.route.text("name")), listed))
    });
    let pages = BTreeMap::from_iter(try_join_all(pages).await?);
    let mut rules = Vec::from_iter(downloads(seen).cloned());
    let downloaded = rules.len();
    let taken: HashSet<_> = rules.iter().filter_map(|rule| rule.sha256).collect();
    let mut open =
        Vec::from_iter(pages.values().flat_map(|page| &page.entries).filter(|it| taken.contains(&it.sha256)));
    let mut names = pages.iter();
    loop {
        let wanted: Vec<_> = match open.pop() {
            Some(entry) => needs(entry).map(|dependency| (fold(dependency.crate_name()), dependency.req)).collect(),
            None => match names.find(|(name, _)| !is_met(rehearsal, &rules, name, &VersionReq::STAR)) {
                Some((name, page)) => series(page, &pages).into_iter().map(|it| (name.clone(), it)).collect(),
                None => break,
            },
        };
        for (name, requirement) in wanted {
            let Some(page) = pages.get(&name).filter(|_| !is_met(rehearsal, &rules, &name, &requirement)) else {
                continue;
            };
            let fitting = page.entries.iter().filter(|entry| !entry.yanked && requirement.matches(&entry.version));
            if let Some(newest) = fitting.max_by_key(|entry| &entry.version) {
                rules.push(rule(newest, page.upstream));
                open.push(newest);
            }
        }
    }
    let guessed = (rules.len() > downloaded).then(|| {
        let why = "were not downloaded, so their newest versions are pinned for cargo to resolve with. If the script \
                   builds from a Cargo.lock, give that to `door allow --from` too";
        Remark::new(format!("{} for other targets", count(rules.len() - downloaded, "crate")), why)
    });
    Ok(Lessons { rules, cautions: Vec::from_iter(guessed), ..Lessons::default() })
}

fn needs(entry: &Entry) -> impl Iterator<Item = Dependency> {
    entry.needs().dependencies.into_iter().filter(|dependency| dependency.kind != Kind::Dev)
}

/// For a crate that only the script's own project can have led to, which may ask for any series of it. cargo would have
/// read the pages of all that the right one needs.
fn series(page: &Listed, pages: &BTreeMap<String, Listed>) -> Vec<VersionReq> {
    let is_read = |dependency: Dependency| dependency.optional || pages.contains_key(&fold(dependency.crate_name()));
    let mut fitting = Vec::from_iter(
        page.entries.iter().filter(|it| !it.yanked && it.version.pre.is_empty() && needs(it).all(is_read)),
    );
    fitting.sort_by(|a, b| b.version.cmp(&a.version));
    fitting.dedup_by_key(|entry| (entry.version.major, (entry.version.major == 0).then_some(entry.version.minor)));
    fitting.iter().take(SERIES_LIMIT).filter_map(|entry| format!("={}", entry.version).parse().ok()).collect()
}

fn is_met(rehearsal: &Rehearsal, rules: &[Learnt], name: &str, requirement: &VersionReq) -> bool {
    let pinned = rehearsal.pins(CARGO).named(name).map(|row| row.package());
    let mut known = rules.iter().map(|rule| &rule.package).filter(|package| fold(&package.name) == name).chain(pinned);
    known.any(|package| parse_version(package.version_text()).is_ok_and(|version| requirement.matches(&version)))
}
