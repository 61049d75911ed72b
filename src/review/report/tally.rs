//! Counts a log's records for the report. Every table has a limit, since clients choose what goes into them.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use jiff::Timestamp;

use super::sandboxes::Sandboxes;
use super::timeline::Timeline;
use crate::audit::record::{Alert, Fetch, Request, Sandbox};
use crate::audit::{Decision, Event, Folder, Reason, Record};
use crate::digest::Digest;
use crate::policy::allowlist::Scripts;
use crate::policy::{Approval, Snapshot};
use crate::text::{CLIENT_TEXT_LIMIT, clip};

/// Of each kind, so that a flood of one hides no other.
const ALERT_LIMIT: usize = 100;
const EVENT_LIMIT: usize = 200;
/// At this many distinct refusals, the rarer half is forgotten.
const REFUSAL_LIMIT: usize = 20_000;

#[derive(Default)]
pub struct Tally {
    pub records: u64,
    pub unreadable: u64,
    pub span: Option<(Timestamp, Timestamp)>,
    pub requests: Counts,
    pub timeline: Timeline,
    pub sandboxes: Sandboxes,
    /// The first ones, with the `seq` and time of each.
    pub alerts: Vec<(u64, Timestamp, Alert)>,
    pub alert_count: u64,
    pub refusals: HashMap<(String, Reason), Refusals>,
    /// Whether counts in `refusals` may be too low.
    pub refusals_thinned: bool,
    /// The latest records about the door itself.
    pub events: VecDeque<Record>,
    pub event_count: u64,
    /// By list and package.
    pub approvals: BTreeMap<(String, String, Option<Digest>), Granted>,
    /// Lists that need no approvals, and whether they are still in force.
    pub open_lists: BTreeMap<String, bool>,
    in_force: BTreeMap<String, Digest>,
    /// The snapshots that decided a request of the log in hand.
    used: BTreeSet<Digest>,
}

#[derive(Default, Clone, Copy)]
pub struct Counts {
    pub allowed: u64,
    pub refused: u64,
    pub failed: u64,
    pub bytes: u64,
}

pub struct Refusals {
    pub count: u64,
    pub last_sandbox: String,
}

pub struct Granted {
    pub approval: Approval,
    /// At the log's end, as opposed to only earlier.
    pub in_force: bool,
}

impl Tally {
    pub fn add(&mut self, record: Record) {
        let time = record.time;
        self.records += 1;
        self.span = Some(self.span.map_or((time, time), |(first, last)| (first.min(time), last.max(time))));
        match record.event {
            Event::Request(request) => self.add_request(time, request),
            Event::Alert(alert) => {
                self.alert_count += 1;
                self.timeline.at(time).alerts += 1;
                if self.alerts.iter().filter(|(.., known)| known.kind == alert.kind).count() < ALERT_LIMIT {
                    self.sandboxes.alert(alert.sandbox.as_deref());
                    self.alerts.push((record.seq, time, alert));
                } else {
                    self.sandboxes.alert_if_known(alert.sandbox.as_deref());
                }
            }
            Event::Sandbox(Sandbox { sandbox: Some(name), terms: Some(terms), .. }) => {
                self.sandboxes.open(&name, &terms)
            }
            Event::Fetch(Fetch { expected: None, .. }) | Event::Aborted { .. } | Event::Heartbeat => {}
            _ => self.add_event(record),
        }
    }

    /// Reads the approvals of the log that has just ended. `is_last` says that no log continues it.
    pub fn end_log(&mut self, folder: &Folder, is_last: bool) {
        let current: BTreeSet<_> = std::mem::take(&mut self.in_force).into_values().filter(|_| is_last).collect();
        for digest in std::mem::take(&mut self.used).union(&current) {
            let Ok(snapshot) = folder.policy(*digest).and_then(|json| Snapshot::from_json(&json)) else {
                self.unreadable += 1;
                continue;
            };
            let in_force = current.contains(digest);
            if snapshot.scripts == Scripts::Allow {
                *self.open_lists.entry(snapshot.list.clone()).or_default() |= in_force;
            }
            for approval in snapshot.approvals {
                let key =
                    (snapshot.list.clone(), approval.package.to_string(), approval.sha256.or(approval.finding_sha256));
                if in_force || !self.approvals.contains_key(&key) {
                    self.approvals.insert(key, Granted { approval, in_force });
                }
            }
        }
    }

    fn add_request(&mut self, time: Timestamp, request: Request) {
        self.requests.add(&request);
        self.timeline.at(time).requests.add(&request);
        self.used.extend(request.policy);
        self.sandboxes.add(time, &request);
        if request.decision == Decision::Allow {
            return;
        }
        let key = (refused_subject(&request), request.reason);
        let refusals = self.refusals.entry(key).or_insert(Refusals { count: 0, last_sandbox: String::new() });
        *refusals = Refusals { count: refusals.count + 1, last_sandbox: request.sandbox };
        if self.refusals.len() >= REFUSAL_LIMIT {
            let mut counts: Vec<_> = self.refusals.values().map(|refusals| refusals.count).collect();
            let median = *counts.select_nth_unstable(REFUSAL_LIMIT / 2).1;
            self.refusals.retain(|_, refusals| refusals.count > median);
            self.refusals_thinned = true;
        }
    }

    fn add_event(&mut self, record: Record) {
        match &record.event {
            Event::Policy { list, policy: Some(policy) } => drop(self.in_force.insert(list.clone(), *policy)),
            Event::Start { .. } => self.in_force.clear(),
            Event::Policy { list, policy: None } => drop(self.in_force.remove(list)),
            _ => {}
        }
        self.event_count += 1;
        self.events.truncate(EVENT_LIMIT - 1);
        self.events.push_front(record);
    }
}

/// Refusals of a package's page and of its files count together.
pub fn refused_subject(request: &Request) -> String {
    let subject = match &request.package {
        Some(package) if request.reason != Reason::Method => package.clone(),
        _ => format!("{} {}", request.method, request.path),
    };
    clip(&subject, CLIENT_TEXT_LIMIT).to_owned()
}

impl Counts {
    pub fn add(&mut self, request: &Request) {
        self.bytes = self.bytes.saturating_add(request.body_bytes());
        match request.decision {
            Decision::Allow => self.allowed += 1,
            Decision::Deny => self.refused += 1,
            Decision::Error => self.failed += 1,
        }
    }

    pub fn total(&self) -> u64 {
        self.allowed + self.refused + self.failed
    }
}
