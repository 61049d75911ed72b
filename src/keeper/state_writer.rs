//! What only the state's one writer may touch: the log, the kill switches and the spent budgets.
//! Nothing here needs a running door.

use std::collections::VecDeque;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing_mutex::parkinglot::Mutex;

use super::key_in_use::KeyInUse;
use super::metrics::Metrics;
use super::pass_usage::{Entry, PassUsage};
use super::reserve;
use super::restore::{Restored, Saved, restore};
use crate::audit::record::{Sandbox, SandboxAction, Targets};
use crate::audit::{Event, Folder, Log, Sink};
use crate::config::State;
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::link::Attribution;
use crate::link::{JUST_CLOSED, Order, Outcome, StateLock};
use crate::policy::RevokedPasses;
use crate::policy::pass::{Controls, Pass, PassId};

/// The passes in one answer to `sandbox list`.
const LISTED_AT_ONCE: usize = 5000;
/// A request that waits for a download may still name a snapshot that was replaced this long ago.
const POLICY_GRACE: Duration = Duration::from_secs(6 * 3600);

/// A list's snapshot, and what its files were chosen for.
type InForce = (Digest, Option<Targets>);

pub struct StateWriter {
    pub log: Log,
    pub usage: PassUsage,
    pub controls: Controls,
    pub revoked_passes: RevokedPasses,
    pub switches: Switches,
    pub unrecorded_aborts: Vec<Abort>,
    /// Why the last records could not be written.
    pub fault: Option<String>,
    /// Set while free space is under the floor.
    pub no_room: Option<Error>,
    /// The tripwires and networks that the gate may name. Alerts leave the machine, so they hold no other words of the gate's.
    pub operators_words: HashSet<String>,
    pub metrics: Arc<Metrics>,
    /// Why the newest records have no checkpoint.
    pub unsigned: Option<Error>,
    /// Whether this is a door's writer, and its `start` is on record.
    pub has_started: bool,
    /// The door has written its last record. A download that ends later must leave none unsigned.
    stopped: bool,
    pub lists: BTreeMap<String, InForce>,
    /// The gate numbers records through all the logs of this run. Each after the first starts at one of these.
    pub log_starts: Vec<u64>,
    /// The snapshots that the gate may name, each with when it was last in force if it no longer is.
    pub policies: HashMap<Digest, Option<Instant>>,
    pub unrestated: Option<Unrestated>,
    /// The terms of passes that the gate holds from before a rotation, to go ahead of its next records.
    unopened: BTreeMap<PassId, Event>,
    pub state: State,
    lock: StateLock,
}

/// The log has yet to be told what earlier ones established.
pub struct Unrestated {
    pub snapshots_in: Folder,
}

/// A response that ended early.
pub struct Abort {
    /// By the gate's numbers.
    pub request: u64,
    pub sandbox: String,
    pub pass: Option<PassId>,
    pub sent: u64,
}

/// What the writer keeps of the switches, beside the controls themselves.
#[derive(Default)]
pub struct Switches {
    pub lockdown_by: Option<Attribution>,
    /// The last alert that would have locked the door down. The fleet may have ended the lockdown just before it.
    pub alert_in_lockdown: Option<(Instant, Attribution)>,
    /// Of the latest revocations, newest first.
    pub revoked_by: VecDeque<(String, Attribution)>,
    /// In force, and not yet in the log.
    pub unrecorded: Vec<Event>,
    /// Whether the reserve has all of those.
    pub reserved: bool,
    /// How far into which log `controls.json` has reached, if it and `controls.recent` have every switch.
    pub saved: Option<(String, u64)>,
    /// How many revocations have gone to `controls.recent`, or been dropped, since.
    pub recent: usize,
    /// What `pass-key.json` has yet to take.
    pub unsaved_key: Option<KeyInUse>,
}

/// A command that fails may have written records, which would look like tampering if they stayed unsigned.
impl Drop for StateWriter {
    fn drop(&mut self) {
        if self.require_own_state().is_ok() {
            let _ = self.log.sign();
        }
    }
}

impl StateWriter {
    pub fn open(state: &State, lock: StateLock) -> Result<Self> {
        let log = Log::resume(state)?;
        let unrecorded = reserve::read(state)?;
        let Restored { saved: Saved { controls, revoked_passes, lockdown_by, reached, .. }, log_lacks_some } =
            restore(state, &log, &unrecorded)?;
        let mut writer = Self {
            usage: PassUsage::open(state, &log)?,
            controls,
            revoked_passes,
            switches: Switches { lockdown_by, unrecorded, saved: reached, ..Switches::default() },
            unrecorded_aborts: Vec::new(),
            log,
            fault: None,
            no_room: None,
            unsigned: None,
            operators_words: HashSet::new(),
            metrics: Arc::new(Metrics::new()),
            has_started: false,
            stopped: false,
            lists: BTreeMap::new(),
            log_starts: Vec::new(),
            policies: HashMap::new(),
            unrestated: log_lacks_some.then(|| Unrestated { snapshots_in: Folder::at(state.audit()) }),
            unopened: BTreeMap::new(),
            state: state.clone(),
            lock,
        };
        writer.settle_reserve();
        writer.restate()?;
        writer.record_switches()?;
        Ok(writer)
    }

    /// Signs the log, and saves the files that spare the next start from reading it.
    pub fn close(&mut self) -> Result<()> {
        self.require_own_state()?;
        let saved = [self.save_controls(), self.save_key(), self.make_reserve(), self.usage.save(&self.log)];
        saved.into_iter().filter_map(Result::err).for_each(|error| tracing::warn!("{error}"));
        self.log.close()
    }

    pub fn stop(&mut self) -> Result<()> {
        let recorded =
            self.record_switches().and_then(|()| self.record_aborts()).and_then(|()| self.append([Event::Stop]));
        self.stopped = true;
        recorded.and(self.close())
    }

    pub fn require_own_state(&self) -> Result<()> {
        self.lock.require_held(&self.state)
    }

    pub fn require_running(&self) -> Result<()> {
        if self.stopped { Err(Error::failed(JUST_CLOSED)) } else { Ok(()) }
    }

    pub fn append(&mut self, events: impl IntoIterator<Item = Event>) -> Result<u64> {
        self.require_running()?;
        self.restate()?;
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
        let mut new = HashSet::new();
        let unopened = passes.filter(|pass| !self.usage.is_in_log(pass.id) && new.insert(pass.id));
        let events: Vec<_> = unopened.map(|pass| with_terms(SandboxAction::Opened, pass)).collect();
        if !events.is_empty() && !self.usage.is_full() {
            // The failure is noted, and the gate is given none of them.
            let _ = self.append(events);
        }
    }

    /// The name of a pass that the gate was given.
    pub fn name_for_gate(&mut self, id: PassId) -> Option<String> {
        self.usage.name_of(id, |pass| drop(self.unopened.insert(id, with_terms(SandboxAction::Opened, pass))))
    }

    /// As [`Self::append`], for records whose passes were named by [`Self::name_for_gate`].
    pub fn append_for_gate(&mut self, events: impl IntoIterator<Item = Event>) -> Result<u64> {
        let terms = std::mem::take(&mut self.unopened);
        let ahead = terms.len() as u64;
        self.append(terms.into_values().chain(events)).map(|first| first + ahead)
    }

    /// For any order but a switch.
    pub fn carry_out(&mut self, order: Order) -> Result<Outcome> {
        match order {
            Order::Record(events) => drop(self.append(events)?),
            Order::Announce(pass) => drop(self.append([with_terms(SandboxAction::Created, &pass)])?),
            Order::ListSandboxes => {
                let (mut all, _) = self.usage.list(&self.controls, &self.revoked_passes, None, (0, usize::MAX));
                all.sort_by(|a, b| (&a.name, a.issued).cmp(&(&b.name, b.issued)));
                return Ok(Outcome::Sandboxes(all));
            }
            Order::FindSandboxes { name, from } => {
                let (found, next) =
                    self.usage.list(&self.controls, &self.revoked_passes, name.as_deref(), (from, LISTED_AT_ONCE));
                return Ok(Outcome::SomeSandboxes { found, next });
            }
            Order::RotateLog => return self.rotate_log(),
            Order::Recheck => {}
            Order::Revoke(_)
            | Order::RevokePass { .. }
            | Order::Lockdown(_)
            | Order::RotatePassKey
            | Order::Remarked(..) => {
                return Err(Error::failed("this order is a switch"));
            }
            Order::Status | Order::Reload | Order::ListFiles => {
                return Err(Error::failed("no door is running on this state. Start one with `door serve`"));
            }
        }
        Ok(Outcome::Done)
    }
}

impl Sink for Mutex<StateWriter> {
    fn record(&self, events: Vec<Event>) -> Result<()> {
        self.lock().append(events).map(drop)
    }
}

pub fn policy_record(list: &str, in_force: Option<&InForce>) -> Event {
    let (policy, targets) = in_force.cloned().unzip();
    Event::Policy { list: list.to_owned(), policy, targets: targets.flatten() }
}

pub fn with_terms(action: SandboxAction, pass: &Pass) -> Event {
    Event::Sandbox(Sandbox::with_terms(action, pass.name.clone(), pass.terms()))
}
