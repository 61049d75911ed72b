//! All that one sandbox was given, rebuilt from the snapshots that decided its requests.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use jiff::Timestamp;

use super::aborts::Aborts;
use super::describe::delivered_package;
use super::history::{self, History};
use super::sent::Sent;
use crate::audit::record::{Request, Targets};
use crate::audit::verify::Verdict;
use crate::audit::{Decision, Event, Folder};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::model::{Package, Pins, Role, Route, Row, Selection};
use crate::policy::{Content, Permit, Snapshot, Table};

pub struct Run {
    pub sandbox: String,
    /// The time of its last request.
    pub ended: Timestamp,
    /// The allowlists that served it.
    pub lists: BTreeSet<String>,
    /// What those were locked for, where the log says.
    pub targets: Vec<Targets>,
    /// The first of its requests that is unsigned or adopted, with no running door to explain it.
    pub doubtful: Option<u64>,
    /// For each list, what decided its last request. A replay, which has no tripwires, counts only if it is all.
    last_tables: BTreeMap<String, (Rank, Rc<Table>)>,
    /// One for each route and body, in the order of their last requests.
    pub(super) given: Vec<Given>,
}

/// Whether a snapshot is no replay's, and when it decided.
type Rank = (bool, Timestamp);

pub(super) struct Given {
    pub route: Route,
    pub permit: Permit,
    pub sha256: Option<Digest>,
    /// Whether it took a package's bytes, and not just a page, metadata or headers.
    pub delivered: bool,
    /// By those responses.
    pub sent: Sent,
    table: Rc<Table>,
    /// Its place among the run's requests: by time, since several replicas may have served them, and then by count.
    order: (Timestamp, u64),
}

impl Run {
    pub fn of(folders: &[Folder], sandbox: &str, verdict: Option<&Verdict>) -> Result<Self> {
        let (mut given, mut ended, mut count, mut doubtful) = (HashMap::new(), None, 0, None);
        let (mut targets, mut last_tables) = (Vec::new(), BTreeMap::new());
        let mut reached = Timestamp::MIN;
        for (place, (folder, aborts)) in folders.iter().zip(Aborts::of(folders)).enumerate() {
            // Within one door's logs the order holds even if its clock was set back.
            if place > 0 && !folder.continues(&folders[place - 1]) {
                reached = Timestamp::MIN;
            }
            let (mut history, checked) = (History::new(folder), verdict.and_then(|verdict| verdict.of(folder)));
            let is_doubtful = |seq| checked.is_some_and(|log| log.doubts(seq));
            for record in history::records(folder)? {
                let record = record?;
                match &record.event {
                    Event::Request(request) if request.sandbox == sandbox => {
                        (ended, reached, count) = (ended.max(Some(record.time)), reached.max(record.time), count + 1);
                        doubtful = doubtful.or(is_doubtful(record.seq).then_some(record.seq));
                        let named = request.policy.and_then(|policy| history.targets(policy));
                        targets.extend(named.filter(|named| !targets.contains(*named)).cloned());
                        if let Some(table) = request.policy.and_then(|policy| history.table(policy).ok()) {
                            let (list, rank) = (table.snapshot().list.clone(), (!is_replay(&table), reached));
                            if last_tables.get(&list).is_none_or(|(last, _)| *last <= rank) {
                                last_tables.insert(list, (rank, table));
                            }
                        }
                        note(&mut given, request, (reached, count), aborts.sent(record.seq, request), &mut history)
                            .map_err(|error| error.context(format_args!("record {}", record.seq)))?;
                    }
                    _ => history.learn(&record)?,
                }
            }
        }
        let mut given: Vec<Given> = given.into_values().collect();
        given.sort_by_key(|given| given.order);
        Ok(Self {
            sandbox: sandbox.to_owned(),
            ended: ended.ok_or_else(|| history::no_such_sandbox(sandbox))?,
            lists: given.iter().map(|given| given.snapshot().list.clone()).collect(),
            targets,
            doubtful,
            last_tables,
            given,
        })
    }

    pub fn last_snapshots(&self) -> impl Iterator<Item = &Snapshot> {
        self.last_tables.values().map(|(_, table)| table.snapshot())
    }
}

fn is_replay(table: &Table) -> bool {
    !table.snapshot().recorded.is_empty()
}

fn note(
    all: &mut HashMap<(Route, Option<Digest>), Given>,
    request: &Request,
    order: (Timestamp, u64),
    aborted_after: Option<u64>,
    history: &mut History,
) -> Result<()> {
    if request.decision != Decision::Allow || request.method == "CONNECT" {
        return Ok(());
    }
    let unfounded = || Error::failed("its policy does not give what it was sent. `door audit replay` says more");
    let (route, policy) = request.route.clone().zip(request.policy).ok_or_else(unfounded)?;
    let key = (route, request.sha256);
    // The approval that counts is the one that let the bytes through, and not one that answered a HEAD or a 304.
    let is_settled =
        |known: &&mut Given| !delivered_package(request) || known.sent.has_bytes() && !is_replay(&known.table);
    if let Some(known) = all.get_mut(&key).filter(is_settled) {
        known.add(request, order, aborted_after);
        return Ok(());
    }
    let (table, terms) = (history.table(policy)?, history.terms(request).ok_or_else(unfounded)?);
    let permit = table.decide(&key.0, &terms.narrowing).map_err(|_| unfounded())?;
    let sha256 = match permit.content() {
        Content::Page(page) => Some(Digest::of(&page.body)),
        Content::File { blob, .. } => Some(blob.sha256),
        Content::Redirect(_) => None,
    };
    if sha256 != request.sha256 {
        return Err(unfounded());
    }
    let mut given =
        Given { route: key.0.clone(), permit, sha256, delivered: false, sent: Sent::default(), table, order };
    match all.remove(&key) {
        Some(known) if is_replay(&given.table) => given = known,
        Some(Given { delivered, sent, order, .. }) => given = Given { delivered, sent, order, ..given },
        None => {}
    }
    given.add(request, order, aborted_after);
    all.insert(key, given);
    Ok(())
}

impl Given {
    fn add(&mut self, request: &Request, order: (Timestamp, u64), aborted_after: Option<u64>) {
        self.order = self.order.max(order);
        if delivered_package(request) {
            self.delivered = true;
            self.sent.add(request, aborted_after);
        }
    }

    pub fn snapshot(&self) -> &Snapshot {
        self.table.snapshot()
    }

    pub fn package(&self) -> Option<&Package> {
        self.permit.package()
    }

    /// The body, if this is an index page.
    pub fn index_page(&self) -> Option<&[u8]> {
        let Content::Page(page) = self.permit.content() else { return None };
        (self.route.kind().role == Role::Index).then_some(&page.body)
    }

    /// The row that this is a file of. What only a replay served has none.
    pub fn row(&self) -> Option<Row<'_>> {
        let (package, sha256) = (self.package()?, self.sha256?);
        // Two files of one pin may have the same bytes, so only the route tells them apart.
        let pins = Pins::of(&self.snapshot().pins, package.ecosystem);
        let Selection::File(files) = package.ecosystem.protocol().select(&self.route, pins) else { return None };
        files
            .into_iter()
            .find(|file| file.row.package() == package && file.blob().sha256 == sha256)
            .map(|file| file.row)
    }
}
