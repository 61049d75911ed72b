//! Counts a log's records for the report. Every table has a limit, since clients choose what goes into them.

use std::collections::{BTreeMap, HashMap, VecDeque};

use jiff::Timestamp;

use super::approvals::Approvals;
use super::counts::{Counts, Refused, Seen};
use super::sandboxes::Sandboxes;
use super::timeline::Timeline;
use crate::audit::record::{Alert, Fetch, Request, Sandbox};
use crate::audit::{Decision, Event, Folder};
use crate::digest::Digest;
use crate::review::aborts::Aborts;
use crate::review::describe::delivered_package;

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
    /// The first ones.
    pub alerts: Vec<(Seen, Alert)>,
    pub alert_count: u64,
    pub refusals: HashMap<Refused, Refusals>,
    /// Whether counts in `refusals` may be too low.
    pub refusals_thinned: bool,
    /// The latest records about the door itself.
    pub events: VecDeque<(Seen, Event)>,
    pub event_count: u64,
    pub approvals: Approvals,
    /// By list, as the signed records of the chain in hand have it.
    in_force: BTreeMap<String, Digest>,
    is_replaying: bool,
}

pub struct Refusals {
    pub count: u64,
    pub last_sandbox: String,
}

impl Tally {
    pub fn add(&mut self, folder: &Folder, aborts: &Aborts, seen: Seen, event: Event) {
        let time = seen.time;
        self.records += 1;
        self.span = Some(self.span.map_or((time, time), |(first, last)| (first.min(time), last.max(time))));
        if let Some(policy) = event.policy()
            && (matches!(event, Event::Policy { .. }) || !self.approvals.knows(policy))
        {
            self.unreadable += u64::from(!self.approvals.name(folder, policy, seen));
        }
        match event {
            Event::Request(request) => {
                let sent = aborts.sent(seen.seq, &request);
                self.add_request(seen, request, sent);
            }
            Event::Alert(alert) => {
                self.alert_count += 1;
                self.timeline.at(time).alerts += 1;
                if self.alerts.iter().filter(|(_, known)| known.kind == alert.kind).count() < ALERT_LIMIT {
                    self.sandboxes.alert(alert.sandbox.as_deref());
                    self.alerts.push((seen, alert));
                } else {
                    self.sandboxes.alert_if_known(alert.sandbox.as_deref());
                }
            }
            Event::Sandbox(Sandbox { sandbox: Some(name), terms: Some(terms), .. }) => {
                self.sandboxes.open(&name, &terms, seen)
            }
            Event::Fetch(Fetch { expected: None, .. }) | Event::Aborted { .. } | Event::Heartbeat => {}
            _ => self.add_event(seen, event),
        }
    }

    /// `is_last` says that its end is here, and not in a log that was left out.
    pub fn end_chain(&mut self, is_last: bool) {
        self.is_replaying = false;
        for policy in std::mem::take(&mut self.in_force).into_values().filter(|_| is_last) {
            self.approvals.mark_in_force(policy);
        }
    }

    fn add_request(&mut self, seen: Seen, request: Request, sent: Option<u64>) {
        if request.is_for_absent_file() {
            return;
        }
        self.requests.add(&request, sent);
        self.timeline.at(seen.time).requests.add(&request, sent);
        let code = delivered_package(&request).then(|| self.approvals.serve(&request, seen, sent.is_some())).flatten();
        self.sandboxes.add(seen, &request, sent, code);
        if request.decision == Decision::Allow {
            return;
        }
        let key = Refused::of(&request, seen.signed);
        let refusals = self.refusals.entry(key).or_insert(Refusals { count: 0, last_sandbox: String::new() });
        *refusals = Refusals { count: refusals.count + 1, last_sandbox: request.sandbox };
        if self.refusals.len() >= REFUSAL_LIMIT {
            let mut counts: Vec<_> = self.refusals.values().map(|refusals| refusals.count).collect();
            let median = *counts.select_nth_unstable(REFUSAL_LIMIT / 2).1;
            self.refusals.retain(|_, refusals| refusals.count > median);
            self.refusals_thinned = true;
        }
    }

    fn add_event(&mut self, seen: Seen, event: Event) {
        match &event {
            Event::Sandbox(Sandbox { sandbox: Some(name), .. }) => self.sandboxes.revoke(name, &event, seen),
            _ if !seen.signed => {}
            // A replay serves in place of the lists, and changes none of them.
            Event::Start { replay: Some(_), .. } => self.is_replaying = true,
            Event::Start { .. } => (self.in_force, self.is_replaying) = Default::default(),
            Event::Stop => self.is_replaying = false,
            _ if self.is_replaying => {}
            Event::Policy { list, policy: Some(policy), .. } => drop(self.in_force.insert(list.clone(), *policy)),
            Event::Policy { list, policy: None, .. } => drop(self.in_force.remove(list)),
            _ => {}
        }
        self.event_count += 1;
        if self.events.len() == EVENT_LIMIT {
            let oldest_unsigned = self.events.iter().rposition(|(known, _)| !known.signed);
            let Some(place) = oldest_unsigned.or(seen.signed.then_some(EVENT_LIMIT - 1)) else { return };
            self.events.remove(place);
        }
        self.events.push_front((seen, event));
    }
}
