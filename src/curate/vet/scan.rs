//! Checks pins again, against advisories and against what their upstreams list today.

use std::collections::{BTreeMap, BTreeSet, HashMap};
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
pub use crate::resolve::State;
use crate::text::{clip, printable};
use crate::upstream::Upstreams;

const QUERIES_AT_ONCE: usize = 16;
const SUMMARY_LIMIT: usize = 300;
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
    pin: Row<'a>,
    lists: BTreeSet<String>,
}

impl<'a> Subjects<'a> {
    pub fn new(tables: &'a [Table]) -> Self {
        let mut subjects = BTreeMap::new();
        for table in tables {
            for pin in table.snapshot().rows().filter(|pin| release_of(pin).is_some()) {
                let subject = subjects
                    .entry((pin.package().clone(), pin.sha256()))
                    .or_insert(Subject { pin, lists: BTreeSet::new() });
                if !table.refusal(pin).is_some_and(|denial| matches!(denial.reason, Reason::Denied | Reason::Tripwire))
                {
                    subject.lists.insert(table.snapshot().list.clone());
                }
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
            let Some(release) = release_of(&subject.pin) else { continue };
            by_name.entry(release.folded_name()).or_default().entry((package, release)).or_default().push(subject);
        }
        let mut found = BTreeMap::new();
        let mut visit = |record: &Record| {
            for (name, affected) in record.affected() {
                for ((package, _), subjects) in
                    by_name.get(&name).into_iter().flatten().filter(|((_, release), _)| affected.includes(release))
                {
                    let reviewer = ecosystems::resolver(package.ecosystem);
                    let meant =
                        subjects.iter().filter(|subject| reviewer.is_meant_by(subject.pin, affected.ecosystem()));
                    let Some(lists) = meant.map(|subject| subject.lists.clone()).reduce(|all, more| &all | &more)
                    else {
                        continue;
                    };
                    let advisory = Advisory {
                        package: (*package).clone(),
                        id: record.id.clone(),
                        aliases: record.aliases.clone().unwrap_or_default(),
                        summary: clip(&record.description(), SUMMARY_LIMIT).to_owned(),
                        fixed_in: affected.fixed_in(),
                        every_version: affected.includes_every_version(),
                        lists,
                    };
                    found.insert((record.is_malware(affected), *package, record.id.clone()), advisory);
                }
            }
        };
        let mut scan = Scan { pins: by_name.values().map(BTreeMap::len).sum(), ..Scan::default() };
        for export in exports {
            let tally = read(export, &mut visit)?;
            scan.records += tally.records;
            scan.unreadable.extend(tally.unreadable);
            let fault =
                |name: String| format!("{} is damaged or too large. Download the export again", printable(&name));
            scan.errors.extend(tally.damaged.into_iter().map(fault));
        }
        for ((is_malware, ..), advisory) in found {
            if is_malware { &mut scan.malware } else { &mut scan.advisories }.push(advisory);
        }
        Ok(scan)
    }

    /// Calls `step` after each file.
    pub async fn against_upstreams(&self, upstreams: &Upstreams, scan: &mut Scan, step: impl Fn()) {
        let lookups = self.0.values().map(|subject| async {
            let outcome = ecosystems::resolver(subject.pin.ecosystem()).look_up(upstreams, subject.pin).await;
            (subject.pin.package().clone(), &subject.lists, outcome)
        });
        let mut outcomes = stream::iter(lookups).buffer_unordered(QUERIES_AT_ONCE);
        while let Some((package, lists, outcome)) = outcomes.next().await {
            match outcome {
                Ok(Some((state, detail))) => scan.note(Change { package, state, detail }, lists),
                Ok(None) => {}
                Err(error) => drop(scan.errors.insert(error.to_string())),
            }
            // An upstream that is down would otherwise be waited for once for each pin.
            if scan.errors.len() >= QUERIES_AT_ONCE {
                scan.errors.insert("the remaining pins were not looked up".into());
                break;
            }
            step();
        }
        scan.upstream.sort();
        scan.upstream.dedup();
        scan.malware.sort_by(|a, b| (&a.package, &a.id).cmp(&(&b.package, &b.id)));
    }
}

impl Scan {
    /// An index quarantines a project as malware, often before any advisory exists.
    fn note(&mut self, change: Change, lists: &BTreeSet<String>) {
        if change.state == State::Quarantined {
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
                    every_version: true,
                    lists: lists.clone(),
                }),
            }
        }
        self.upstream.push(change);
    }
}

fn release_of(row: &Row<'_>) -> Option<Package> {
    ecosystems::resolver(row.ecosystem()).release(*row)
}

/// An export with no record would pass every pin in silence, so it is an error.
fn read(export: Export, visit: &mut impl FnMut(&Record)) -> Result<Tally> {
    let mut tally = Tally::default();
    let name = match export {
        Export::Path(path) => tally.read_path(&path, visit).map(|()| path.display().to_string())?,
        Export::Downloaded { name, file } => tally.read_file(file, &name, visit).map(|()| name)?,
    };
    if tally.records == 0 {
        return Err(Error::usage(format!("{name} holds no OSV record. Give a folder or a ZIP of OSV's JSON files")));
    }
    Ok(tally)
}
