//! Checks pins again, against advisories and against what their upstreams list today.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::path::PathBuf;

use futures_util::{StreamExt, stream};
use serde::Serialize;

use super::osv::{Record, Tally};
use crate::audit::Reason;
use crate::digest::Digest;
use crate::ecosystems::{self};
use crate::error::{Error, Result};
use crate::model::{Package, Row};
use crate::policy::Table;
use crate::resolve::Budget;
pub use crate::resolve::State;
use crate::text::{clip, printable};
use crate::upstream::Upstreams;

const QUERIES_AT_ONCE: usize = 16;
const SUMMARY_LIMIT: usize = 300;
const MATCHES_LIMIT_MIB: usize = 256;
/// Stands where an advisory has its id.
const QUARANTINE: &str = "QUARANTINED";

/// An OSV export.
pub enum Export {
    Path(PathBuf),
    Downloaded { name: String, file: File },
}

#[derive(Default, Serialize)]
pub struct Scan {
    /// How many releases, crates and images were checked.
    pub pins: usize,
    /// How many OSV records were read.
    pub records: usize,
    pub unreadable: Vec<String>,
    pub malware: Vec<Advisory>,
    pub advisories: Vec<Advisory>,
    /// What has changed at the upstreams since locking.
    pub upstream: Vec<Change>,
    /// Why some pins could not be looked up, or some records read.
    pub errors: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct Advisory {
    pub package: Package,
    pub id: String,
    pub aliases: Vec<String>,
    pub summary: String,
    pub fixed_in: Vec<String>,
    pub every_version: bool,
    /// The lists that pin it and do not deny it.
    pub lists: BTreeSet<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Change {
    pub package: Package,
    pub state: State,
    pub detail: String,
}

/// The pins of some lists, each once.
pub struct Subjects<'a>(BTreeMap<(Package, Digest), Subject<'a>>);

struct Subject<'a> {
    /// As each list has it, since the same deb may be from another suite in each. With the list, unless that denies it.
    rows: Vec<(Row<'a>, Option<&'a String>)>,
}

impl<'a> Subjects<'a> {
    pub fn new(tables: &'a [Table]) -> Self {
        let mut subjects = BTreeMap::new();
        for table in tables {
            for pin in table.snapshot().rows().filter(|pin| !releases_of(pin).is_empty()) {
                let subject =
                    subjects.entry((pin.package().clone(), pin.sha256())).or_insert(Subject { rows: Vec::new() });
                let is_denied =
                    table.refusal(pin).is_some_and(|denial| matches!(denial.reason, Reason::Denied | Reason::Tripwire));
                subject.rows.push((pin, (!is_denied).then_some(&table.snapshot().list)));
            }
        }
        Self(subjects)
    }

    pub fn files(&self) -> usize {
        self.0.len()
    }

    pub fn against_advisories(&self, exports: Vec<Export>) -> Result<Scan> {
        let mut by_name: HashMap<Package, BTreeMap<(&Package, Package), Vec<&Subject>>> = HashMap::new();
        for ((package, _), subject) in &self.0 {
            for release in releases_of(&subject.pin()) {
                by_name.entry(release.folded_name()).or_default().entry((package, release)).or_default().push(subject);
            }
        }
        let (mut found, mut refusal) = (BTreeMap::new(), None);
        let advice = "Not all are listed. Scan one list or one export at a time";
        let budget = Budget::of_memory(MATCHES_LIMIT_MIB, "the matches", advice);
        let mut visit = |record: &Record| {
            let summary = LazyCell::new(|| clip(&record.description(), SUMMARY_LIMIT).to_owned());
            for (name, affected) in record.affected() {
                let is_malware = LazyCell::new(|| record.is_malware(affected));
                for ((package, _), subjects) in
                    by_name.get(&name).into_iter().flatten().filter(|((_, release), _)| affected.includes(release))
                {
                    let reviewer = ecosystems::resolver(package.ecosystem);
                    let rows = subjects.iter().flat_map(|subject| &subject.rows);
                    let mut meant = rows.filter(|(row, _)| reviewer.is_meant_by(*row, affected.ecosystem())).peekable();
                    if meant.peek().is_none() {
                        continue;
                    }
                    let lists = lists_of(meant);
                    let fixed_in = affected.fixed_in();
                    let texts = record.aliases.iter().flatten().chain(&fixed_in).chain([&record.id]).chain(&lists);
                    if let Err(error) = budget.spend(1024 + texts.map(|text| 64 + text.len()).sum::<usize>()) {
                        refusal = Some(error.to_string());
                        return;
                    }
                    let new = || Advisory {
                        package: (*package).clone(),
                        id: record.id.clone(),
                        aliases: record.aliases.clone().unwrap_or_default(),
                        summary: summary.clone(),
                        fixed_in: Vec::new(),
                        every_version: false,
                        lists: BTreeSet::new(),
                    };
                    // A record has an entry for each range or distribution, and exports may repeat a record.
                    let advisory = found.entry((*is_malware, *package, record.id.clone())).or_insert_with(new);
                    advisory.lists.extend(lists);
                    advisory.fixed_in.extend(fixed_in);
                    advisory.every_version |= affected.includes_every_version();
                }
            }
        };
        let mut scan = Scan { pins: by_name.values().map(BTreeMap::len).sum(), ..Scan::default() };
        let tallies = exports.into_iter().map(|export| read(export, &mut visit)).collect::<Result<Vec<_>>>()?;
        let has_records = tallies.iter().any(|(_, tally)| tally.records > 0);
        for (name, tally) in tallies {
            // An export with no record would pass every pin in silence. A damaged one fails the scan as it is.
            if tally.records == 0 && (!has_records || tally.damaged.is_empty()) {
                let damaged = |first: &String| {
                    format!(", and {} is damaged or too large. Download the export again", printable(first))
                };
                let advice =
                    tally.damaged.first().map_or(". Give a folder or a ZIP of OSV's JSON files".into(), damaged);
                return Err(Error::usage(format!("{name} holds no OSV record{advice}")));
            }
            scan.records += tally.records;
            scan.unreadable.extend(tally.unreadable);
            let fault =
                |name: String| format!("{} is damaged or too large. Download the export again", printable(&name));
            scan.errors.extend(tally.damaged.into_iter().map(fault));
        }
        scan.errors.extend(refusal);
        for ((is_malware, ..), mut advisory) in found {
            let mut seen = HashSet::new();
            advisory.fixed_in.retain(|version| seen.insert(version.clone()));
            if is_malware { &mut scan.malware } else { &mut scan.advisories }.push(advisory);
        }
        Ok(scan)
    }

    /// Calls `step` after each file.
    pub async fn against_upstreams(&self, upstreams: &Upstreams, scan: &mut Scan, step: impl Fn()) {
        let pins = self.0.values().flat_map(|subject| subject.at_each_upstream().map(move |pin| (subject, pin)));
        // An upstream that is down would otherwise be waited for once for each pin.
        let failures = parking_lot::Mutex::new(BTreeMap::<_, usize>::new());
        let upstream_of = |row: Row<'_>| (row.ecosystem(), row.pin.upstream.clone());
        let is_down = |row| failures.lock().get(&upstream_of(row)).is_some_and(|count| *count >= QUERIES_AT_ONCE);
        let lookups = pins.filter(|(_, pin)| !is_down(*pin)).map(|(subject, pin)| async move {
            (pin, lists_of(&subject.rows), ecosystems::resolver(pin.ecosystem()).look_up(upstreams, pin).await)
        });
        let mut outcomes = stream::iter(lookups).buffer_unordered(QUERIES_AT_ONCE);
        while let Some((pin, lists, outcome)) = outcomes.next().await {
            match outcome {
                Ok(Some((state, detail))) => {
                    scan.note(Change { package: pin.package().clone(), state, detail }, &lists)
                }
                Ok(None) => {}
                Err(error) => {
                    *failures.lock().entry(upstream_of(pin)).or_default() +=
                        usize::from(scan.errors.insert(error.to_string()));
                }
            }
            if is_down(pin) {
                scan.errors
                    .insert(format!("the remaining pins of that {} upstream were not looked up", pin.ecosystem()));
            }
            step();
        }
        scan.upstream.sort();
        scan.upstream.dedup();
        scan.malware.sort_by(|a, b| (&a.package, &a.id).cmp(&(&b.package, &b.id)));
    }
}

impl<'a> Subject<'a> {
    fn pin(&self) -> Row<'a> {
        self.rows[0].0
    }

    /// A mirror may go on serving what its index has quarantined.
    fn at_each_upstream(&self) -> impl Iterator<Item = Row<'a>> {
        let mut seen = HashSet::new();
        self.rows.iter().map(|(row, _)| *row).filter(move |row| seen.insert(&row.pin.upstream))
    }
}

impl Scan {
    /// An index quarantines a project as malware, often before any advisory exists.
    fn note(&mut self, change: Change, lists: &BTreeSet<String>) {
        if matches!(change.state, State::Quarantined | State::VersionQuarantined) {
            let known = self.malware.iter_mut().find(|found| found.id == QUARANTINE && found.package == change.package);
            match known {
                Some(found) => found.lists.extend(lists.clone()),
                None => self.malware.push(Advisory {
                    package: change.package.clone(),
                    id: QUARANTINE.into(),
                    aliases: Vec::new(),
                    summary: clip(&format!("Its index has quarantined it. {}", change.detail), SUMMARY_LIMIT)
                        .trim_end()
                        .to_owned(),
                    fixed_in: Vec::new(),
                    every_version: change.state == State::Quarantined,
                    lists: lists.clone(),
                }),
            }
        }
        self.upstream.push(change);
    }
}

fn lists_of<'a>(rows: impl IntoIterator<Item = &'a (Row<'a>, Option<&'a String>)>) -> BTreeSet<String> {
    rows.into_iter().filter_map(|(_, list)| list.cloned()).collect()
}

fn releases_of(row: &Row<'_>) -> Vec<Package> {
    ecosystems::resolver(row.ecosystem()).releases(*row)
}

/// With the export's name.
fn read(export: Export, visit: &mut impl FnMut(&Record)) -> Result<(String, Tally)> {
    let mut tally = Tally::default();
    let name = match export {
        Export::Path(path) => tally.read_path(&path, visit).map(|()| path.display().to_string())?,
        Export::Downloaded { name, file } => tally.read_file(file, &name, visit).map(|()| name)?,
    };
    Ok((name, tally))
}
