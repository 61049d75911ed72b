//! What only the state's one writer may touch: the log, the kill switches and the spent budgets.
//! Nothing here needs a running door.

use std::collections::VecDeque;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::metrics::Metrics;
use super::pass_usage::{Entry, KEEP_EXPIRED, PassUsage, Sum};
use super::reserve;
use super::restore::{Restored, Saved, restore};
use crate::audit::record::{Sandbox, SandboxAction, Targets};
use crate::audit::{Event, Log, Sink};
use crate::config::State;
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::link::Attribution;
use crate::link::{JUST_CLOSED, Order, Outcome, StateLock};
use crate::policy::pass::{Controls, Pass, PassId, Spent};

/// So many names or passes keep a `carried` record well within the limit of a line.
const CARRIED_AT_ONCE: usize = 2000;
/// A request that waits for a download may still name a snapshot that was replaced this long ago.
const POLICY_GRACE: Duration = Duration::from_secs(6 * 3600);

/// A list's snapshot, and what its files were chosen for.
type InForce = (Digest, Option<Targets>);

pub struct StateWriter {
    pub log: Log,
    pub usage: PassUsage,
    pub controls: Controls,
    pub switches: Switches,
    /// Why the last records could not be written.
    pub fault: Option<String>,
    /// Set while free space is under the floor.
    pub no_room: Option<Error>,
    /// The tripwires and networks that the gate may name. Alerts leave the machine, so they hold no other words of the gate's.
    pub operators_words: HashSet<String>,
    pub metrics: Arc<Metrics>,
    /// The door has written its last record. A download that ends later must leave none unsigned.
    stopped: bool,
    lists: BTreeMap<String, InForce>,
    /// The gate numbers records through all the logs of this run. Each after the first starts at one of these.
    log_starts: Vec<u64>,
    /// The snapshots that the gate may name, each with when it was last in force if it no longer is.
    policies: HashMap<Digest, Option<Instant>>,
    /// The passes whose terms this log holds, each with when the gate was last given it.
    opened: HashMap<PassId, Timestamp>,
    pub state: State,
    _lock: StateLock,
}

/// What the writer keeps of the switches, beside the controls themselves.
#[derive(Default)]
pub struct Switches {
    pub lockdown_by: Option<Attribution>,
    /// Of the latest revocations, newest first.
    pub revoked_by: VecDeque<(String, Attribution)>,
    /// In force, and not yet in the log.
    pub unrecorded: Vec<Event>,
    /// Whether the reserve has all of those.
    pub reserved: bool,
    /// How far into which log `controls.json` has reached, if it has every switch.
    pub saved: Option<(String, u64)>,
}

impl StateWriter {
    pub fn open(state: &State, lock: StateLock) -> Result<Self> {
        let log = Log::resume(state)?;
        let unrecorded = reserve::read(state)?;
        let Restored { saved: Saved { controls, lockdown_by, reached, .. }, log_lacks_some } =
            restore(state, &log, &unrecorded)?;
        let mut writer = Self {
            usage: PassUsage::open(state, &log)?,
            controls,
            switches: Switches { lockdown_by, unrecorded, saved: reached, ..Switches::default() },
            log,
            fault: None,
            no_room: None,
            operators_words: HashSet::new(),
            metrics: Arc::new(Metrics::new()),
            stopped: false,
            lists: BTreeMap::new(),
            log_starts: Vec::new(),
            policies: HashMap::new(),
            opened: HashMap::new(),
            state: state.clone(),
            _lock: lock,
        };
        writer.record_switches()?;
        if log_lacks_some {
            writer.append(writer.carried())?;
        }
        Ok(writer)
    }

    /// Signs the log, and saves the files that spare the next start from reading it.
    pub fn close(&mut self) -> Result<()> {
        let saved =
            [self.save_controls(), self.make_reserve(), self.unsaved().map_or(Ok(()), |unsaved| unsaved.save())];
        saved.into_iter().filter_map(Result::err).for_each(|error| tracing::warn!("{error}"));
        self.log.close()
    }

    /// The budgets, if they have moved. Passes that expired long ago are forgotten, unless the gate may still name them.
    pub fn unsaved(&mut self) -> Option<Sum> {
        let now = Timestamp::now();
        let sum = self
            .usage
            .unsaved(&self.log, |id| self.opened.get(&id).is_some_and(|last| now.duration_since(*last) < KEEP_EXPIRED));
        self.opened.retain(|id, _| self.usage.pass(*id).is_some());
        sum
    }

    pub fn stop(&mut self) -> Result<()> {
        let recorded = self.record_switches().and_then(|()| self.append([Event::Stop]));
        self.stopped = true;
        recorded.and(self.close())
    }

    pub fn require_running(&self) -> Result<()> {
        if self.stopped { Err(Error::failed(JUST_CLOSED)) } else { Ok(()) }
    }

    pub fn append(&mut self, events: impl IntoIterator<Item = Event>) -> Result<u64> {
        self.require_running()?;
        let mut entries = Vec::new();
        let appended = self.log.append(events.into_iter().inspect(|event| match event {
            Event::Alert(alert) => self.metrics.count_alerts(alert.kind, alert.count),
            _ => entries.extend(Entry::of(event)),
        }));
        if appended.is_ok() {
            entries.into_iter().for_each(|entry| self.usage.enter(entry));
        }
        self.note_fault(appended.as_ref().err());
        appended
    }

    /// Says so when the log stops taking records, and when it takes them again.
    pub fn note_fault(&mut self, error: Option<&Error>) {
        let fault = error.or(self.no_room.as_ref()).map(Error::to_string);
        match (&self.fault, &fault) {
            (None, Some(fault)) => tracing::error!("every request gets 503 until the log can be written: {fault}"),
            (Some(_), None) => tracing::info!("the log can be written again"),
            _ => {}
        }
        self.fault = fault;
    }

    /// Records which lists have changed. It comes before the gate decides anything by them.
    pub fn put_in_force(&mut self, lists: BTreeMap<String, InForce>) -> Result<()> {
        let changed = lists.iter().filter(|(list, in_force)| self.lists.get(*list) != Some(in_force));
        let removed = self.lists.keys().filter(|list| !lists.contains_key(*list)).map(|list| policy_record(list, None));
        let events: Vec<_> =
            changed.map(|(list, in_force)| policy_record(list, Some(in_force))).chain(removed).collect();
        if !events.is_empty() {
            self.append(events)?;
        }
        self.policies.retain(|_, retired| retired.get_or_insert_with(Instant::now).elapsed() < POLICY_GRACE);
        self.policies.extend(lists.values().map(|(policy, _)| (*policy, None)));
        self.lists = lists;
        Ok(())
    }

    /// A number for a record of the current log that stays its own through rotations.
    pub fn number_for_gate(&self, seq: u64) -> u64 {
        self.log_starts.last().unwrap_or(&0) + seq
    }

    /// The `seq` that such a number stands for, and how many rotations ago it was written.
    pub fn seq_of(&self, number: u64) -> (u64, usize) {
        let logs_ago = self.log_starts.iter().filter(|start| **start > number).count();
        (number - self.log_starts.iter().rfind(|start| **start <= number).unwrap_or(&0), logs_ago)
    }

    pub fn knows_policy(&self, policy: Digest) -> bool {
        self.policies.contains_key(&policy)
    }

    /// Puts each pass's terms in the log ahead of its first request. If that fails, they stay unopened.
    pub fn open_passes<'a>(&mut self, passes: impl Iterator<Item = &'a Pass>) {
        let (mut new, now) = (HashSet::new(), Timestamp::now());
        let mut renew = |id| self.opened.get_mut(&id).map(|last| *last = now).is_some();
        let unopened = passes.filter(|pass| !renew(pass.id) && new.insert(pass.id));
        let events: Vec<_> = unopened.map(|pass| with_terms(SandboxAction::Opened, pass)).collect();
        if !events.is_empty() && self.append(events).is_ok() {
            self.opened.extend(new.into_iter().map(|id| (id, now)));
        }
    }

    pub fn spent_if_opened(&self, id: PassId) -> Option<Spent> {
        self.opened.contains_key(&id).then(|| self.usage.spent(id))
    }

    /// A pass that the gate has been given.
    pub fn opened_pass(&self, id: PassId) -> Option<&Pass> {
        self.usage.pass(id).filter(|_| self.opened.contains_key(&id))
    }

    /// For any order but a switch.
    pub fn carry_out(&mut self, order: Order) -> Result<Outcome> {
        match order {
            Order::Record(events) => drop(self.append(events)?),
            Order::Announce(pass) => drop(self.append([with_terms(SandboxAction::Created, &pass)])?),
            Order::ListSandboxes => return Ok(Outcome::Sandboxes(self.usage.list(&self.controls, Timestamp::now()))),
            Order::RotateLog => return self.rotate_log(),
            Order::Recheck => {}
            Order::Revoke(_) | Order::Lockdown(_) | Order::RotatePassKey | Order::Remarked(..) => {
                return Err(Error::failed("this order is a switch"));
            }
            Order::Status | Order::Reload | Order::ListFiles => {
                return Err(Error::failed("no door is running on this state. Start one with `door serve`"));
            }
        }
        Ok(Outcome::Done)
    }

    /// The next log gets all that its requests will refer to, so that it can be replayed alone.
    fn rotate_log(&mut self) -> Result<Outcome> {
        self.require_running()?;
        self.close()?;
        let snapshots = self.policies.keys().map(|policy| self.log.policy(*policy)).collect::<Result<Vec<_>>>()?;
        let end = self.number_for_gate(self.log.next_seq());
        let rotation = self.log.rotate()?;
        self.log_starts.push(end);
        snapshots.iter().try_for_each(|json| self.log.save_policy(json).map(drop))?;
        let lists = self.lists.iter().map(|(list, in_force)| policy_record(list, Some(in_force)));
        // `passes.json` has terms for all that it counts, and so must a log from which it is to be rebuilt.
        let is_needed =
            |pass: &&Pass| self.opened.contains_key(&pass.id) || self.usage.spent(pass.id) != Spent::default();
        let passes = self.usage.passes().filter(is_needed).map(|pass| with_terms(SandboxAction::Opened, pass));
        let carried: Vec<_> = lists.chain(passes).chain(self.carried()).collect();
        self.append(carried)?;
        self.close()?;
        Ok(Outcome::LogRotated { sealed: rotation.sealed, key: rotation.key })
    }

    /// Records that let the current log alone restore every switch and budget. There is always one.
    fn carried(&self) -> Vec<Event> {
        let mut revoked = self.controls.revoked.iter().map(|(name, until)| (name.clone(), *until)).peekable();
        let spent = self.usage.passes().map(|pass| (pass.id, self.usage.spent(pass.id)));
        let mut spent = spent
            .filter(|(_, spent)| spent.requests > 0)
            .map(|(id, spent)| (id.to_string(), (spent.requests, spent.bytes)))
            .peekable();
        let mut events = Vec::new();
        while events.is_empty() || revoked.peek().is_some() || spent.peek().is_some() {
            events.push(Event::Carried {
                revoked: revoked.by_ref().take(CARRIED_AT_ONCE).collect(),
                rotated: self.controls.key_rotated,
                spent: spent.by_ref().take(CARRIED_AT_ONCE).collect(),
            });
        }
        events.extend(self.controls.lockdown.then(|| self.lockdown_record()));
        events
    }
}

impl Sink for Mutex<StateWriter> {
    fn record(&self, events: Vec<Event>) -> Result<()> {
        self.lock().append(events).map(drop)
    }
}

fn policy_record(list: &str, in_force: Option<&InForce>) -> Event {
    let (policy, targets) = in_force.cloned().unzip();
    Event::Policy { list: list.to_owned(), policy, targets: targets.flatten() }
}

fn with_terms(action: SandboxAction, pass: &Pass) -> Event {
    Event::Sandbox(Sandbox::with_terms(action, pass.name.clone(), pass.terms()))
}
