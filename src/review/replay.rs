//! Decides recorded requests again, with the gate's own `decide`, and compares the answers.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::{fmt, fs::File, io};

use jiff::Timestamp;
use serde::Serialize;

use super::history::{self, History, Terms};
use crate::audit::record::Request;
use crate::audit::{Decision, Event, Folder, Reason};
use crate::digest::{Blob, Digest};
use crate::error::{AtPath, Result};
use crate::model::{Package, Route};
use crate::policy::{Content, Table};
use crate::text::redact;

/// The most distinct changes that are listed, and sandboxes named in each. All are counted.
const CHANGE_LIMIT: usize = 10_000;
const SANDBOXES_NAMED: usize = 10;
/// The most answers that are remembered, so that a page is not rebuilt for each request.
const ANSWER_LIMIT: usize = 20_000;

#[derive(Default)]
pub struct Options<'a> {
    pub sandbox: Option<&'a str>,
    /// Decides in place of the recorded snapshots.
    pub against: Option<Table>,
    /// The folder of files by digest, in which to hash those that were served.
    pub store: Option<&'a Path>,
}

#[derive(Default, Serialize)]
pub struct Replay {
    pub requests: u64,
    /// Those that were decided again.
    pub replayed: u64,
    /// Those that no allowlist decided: failures, and refusals for the client's identity, method or budget.
    pub as_recorded: u64,
    pub changed_requests: u64,
    pub changed: Vec<Change>,
    pub store: Option<StoreCheck>,
}

/// Requests whose answers differ in the same way.
#[derive(Serialize)]
pub struct Change {
    pub package: Option<String>,
    pub why: &'static str,
    pub recorded: Answer,
    /// Missing where the record gives too little to decide by.
    pub replayed: Option<Answer>,
    pub requests: u64,
    pub sandboxes: BTreeSet<String>,
    /// The log, `seq` and path of the first.
    pub log: String,
    pub seq: u64,
    pub path: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub struct Answer {
    pub decision: Decision,
    pub reason: Reason,
    pub status: u16,
    pub sha256: Option<Digest>,
    pub size: Option<u64>,
}

#[derive(Default, Serialize)]
pub struct StoreCheck {
    pub checked: usize,
    pub missing: Vec<Digest>,
    pub altered: Vec<Digest>,
}

#[derive(Clone)]
struct Decided {
    answer: Answer,
    package: Option<String>,
    is_file: bool,
    list: String,
}

type Difference = (&'static str, Option<Answer>);

struct Replayer<'a> {
    options: &'a Options<'a>,
    replay: Replay,
    change_index: HashMap<(Option<String>, Answer, Difference), usize>,
    answers: HashMap<(Digest, usize, Route), Decided>,
    served: BTreeSet<Digest>,
}

pub fn replay(paths: &[PathBuf], options: &Options<'_>) -> Result<Replay> {
    let (replay, change_index, answers, served) = Default::default();
    let mut replayer = Replayer { options, replay, change_index, answers, served };
    for folder in Folder::chains(paths)? {
        let mut history = History::new(&folder);
        replayer.answers.clear();
        for record in history::records(&folder)? {
            let record = record?;
            match &record.event {
                Event::Request(request) if options.sandbox.is_none_or(|name| name == request.sandbox) => {
                    replayer.replay.requests += 1;
                    if let Some(difference) = replayer.difference(request, record.time, &mut history)? {
                        replayer.note(&folder.path, record.seq, request, difference);
                    }
                }
                _ => history.learn(&record)?,
            }
        }
    }
    let Replayer { mut replay, served, .. } = replayer;
    if let Some(name) = options.sandbox.filter(|_| replay.requests == 0) {
        return Err(history::no_such_sandbox(name));
    }
    replay.replayed = replay.requests - replay.as_recorded;
    replay.store = options.store.map(|store| check_store(store, &served)).transpose()?;
    Ok(replay)
}

impl Replayer<'_> {
    fn difference(&mut self, request: &Request, time: Timestamp, history: &mut History) -> Result<Option<Difference>> {
        let unfounded = |why| Ok(Some((why, None)));
        let allowed = request.decision == Decision::Allow;
        if request.decision != request.reason.decision() {
            return unfounded("its reason does not give its decision");
        }
        if !allowed && (request.status < 400 || request.sha256.is_some()) {
            return unfounded("it was refused, yet answered");
        }
        if let Some(why) = history.contradicts(request, time) {
            return unfounded(why);
        }
        let (Some(policy), Some(route), true) = (request.policy, &request.route, allowlist_decides(request.reason))
        else {
            // A tunnel carries no bytes of its own: each request inside it has a record.
            if allowed && (request.method != "CONNECT" || request.sha256.is_some()) {
                return unfounded("it was allowed without a policy or a route");
            }
            if matches!(request.reason, Reason::NotPinned | Reason::Denied | Reason::InstallScript) {
                return unfounded("an allowlist refused it without a policy or a route");
            }
            self.replay.as_recorded += 1;
            return Ok(None);
        };
        let Some(terms) = history.terms(request) else {
            return unfounded("no earlier record gives the terms of its pass");
        };
        let decided = self.decide(policy, &terms, route, history)?;
        if decided.is_file {
            self.served.extend(request.sha256);
        }
        let why = match self.options.against {
            Some(_) => would_change(request, &decided.answer),
            None if !history.was_in_force(policy, time) => Some("its policy was not in force"),
            None if terms.list.as_ref().is_some_and(|list| *list != decided.list) => {
                Some("its pass is for another list")
            }
            None => departs(request, &decided),
        };
        Ok(why.map(|why| (why, Some(decided.answer))))
    }

    fn decide(&mut self, policy: Digest, terms: &Terms, route: &Route, history: &mut History) -> Result<Decided> {
        let key = (policy, terms.id, route.clone());
        if let Some(known) = self.answers.get(&key) {
            return Ok(known.clone());
        }
        let decided = match &self.options.against {
            Some(table) => Decided::by(table, route, terms),
            None => Decided::by(&*history.table(policy)?, route, terms),
        };
        if self.answers.len() >= ANSWER_LIMIT {
            self.answers.clear();
        }
        self.answers.insert(key, decided.clone());
        Ok(decided)
    }

    fn note(&mut self, log: &Path, seq: u64, request: &Request, difference: Difference) {
        let (changed, recorded, (why, replayed)) = (&mut self.replay.changed, Answer::recorded(request), difference);
        self.replay.changed_requests += 1;
        let key = (request.package.clone(), recorded, difference);
        if changed.len() < CHANGE_LIMIT && !self.change_index.contains_key(&key) {
            self.change_index.insert(key.clone(), changed.len());
            let (package, log, path) = (request.package.clone(), log.display().to_string(), request.path.clone());
            changed.push(Change {
                package,
                why,
                recorded,
                replayed,
                requests: 0,
                sandboxes: [].into(),
                log,
                seq,
                path,
            });
        }
        if let Some(change) = self.change_index.get(&key).map(|at| &mut changed[*at]) {
            change.requests += 1;
            if change.sandboxes.len() < SANDBOXES_NAMED {
                change.sandboxes.insert(request.sandbox.clone());
            }
        }
    }
}

fn allowlist_decides(reason: Reason) -> bool {
    use Reason::{Denied, InstallScript, NotAllowed, NotPinned, Pinned, Tripwire};
    matches!(reason, Pinned | NotAllowed | NotPinned | Denied | InstallScript | Tripwire)
}

/// How a record departs from what its own snapshot gives.
fn departs(request: &Request, Decided { answer, package, .. }: &Decided) -> Option<&'static str> {
    // Ranges and conditions change only how much of an allowed body is sent.
    let partial = answer.status == 200 && matches!(request.status, 206 | 304 | 416);
    let allowed = request.decision == Decision::Allow;
    let checks = [
        (request.decision == answer.decision, "the decision differs"),
        (request.reason == answer.reason, "the reason differs"),
        ((request.sha256, request.size) == (answer.sha256, answer.size), "the bytes differ"),
        (request.status == answer.status || partial, "the status differs"),
        (
            !allowed || request.package.as_deref().map(redact::url).as_deref() == package.as_deref(),
            "the package differs",
        ),
        (
            !allowed || request.asks_for_a_body() || request.method == "HEAD",
            "only GET and HEAD are allowed, and git's one POST",
        ),
    ];
    checks.into_iter().find_map(|(holds, otherwise)| (!holds).then_some(otherwise))
}

/// What another list would have changed for the client or the operator. One refusal is as good as another.
fn would_change(request: &Request, answer: &Answer) -> Option<&'static str> {
    match (request.decision, answer.decision) {
        _ if answer.reason == Reason::Tripwire && request.reason != Reason::Tripwire => {
            Some("it would trip a tripwire")
        }
        (Decision::Allow, Decision::Allow) => (request.sha256 != answer.sha256).then_some("it would get other bytes"),
        (Decision::Allow, _) => Some("it would be refused"),
        (_, Decision::Allow) => Some("it would be allowed"),
        _ => None,
    }
}

/// Reads only: a damaged file is evidence, which the store's own check would remove.
fn check_store(store: &Path, served: &BTreeSet<Digest>) -> Result<StoreCheck> {
    let mut check = StoreCheck { checked: served.len(), ..StoreCheck::default() };
    for digest in served {
        let path = store.join(digest.to_string());
        match File::open(&path).and_then(Blob::read) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => check.missing.push(*digest),
            found => check.altered.extend((found.at("read", &path)?.sha256 != *digest).then_some(digest)),
        }
    }
    Ok(check)
}

impl Decided {
    fn by(table: &Table, route: &Route, terms: &Terms) -> Self {
        let decision = table.decide(route, &terms.narrowing);
        let (reason, status, body) = match decision.as_ref().map(|permit| permit.content()) {
            Ok(Content::Page(page)) => (Reason::Pinned, 200, Some(Blob::of(&page.body))),
            Ok(Content::File { blob, .. }) => (Reason::Pinned, 200, Some(*blob)),
            Ok(Content::Redirect(_)) => (Reason::Pinned, 301, None),
            Err(denial) => (denial.reason, denial.status, None),
        };
        let (sha256, size) = body.map(|blob| (blob.sha256, blob.size)).unzip();
        Self {
            answer: Answer { decision: reason.decision(), reason, status, sha256, size },
            package: decision.as_ref().ok().and_then(|permit| permit.package()).map(Package::to_string),
            is_file: route.kind().role.is_file(),
            list: table.snapshot().list.clone(),
        }
    }
}

impl Answer {
    fn recorded(&Request { decision, reason, status, sha256, size, .. }: &Request) -> Self {
        Self { decision, reason, status, sha256, size }
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.decision, self.reason, self.status)?;
        self.sha256.map_or(Ok(()), |sha256| write!(f, " {sha256:.12}"))
    }
}
