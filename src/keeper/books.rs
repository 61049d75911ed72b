//! What only the state's one writer may touch: the log, the kill switches and the spent budgets.
//! Nothing here needs a running door.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::PassKey;
use super::ledger::{Entry, Ledger, Sum};
use super::metrics::Metrics;
use crate::audit::record::{Sandbox, SandboxAction};
use crate::audit::{Event, Log, Sink};
use crate::config::State;
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::files;
use crate::link::{Attribution, Order, Outcome, StateLock};
use crate::policy::pass::{Controls, Pass, PassId, Spent};

const CONTROLS_FILE: &str = "controls.json";
const FORMAT_VERSION: u32 = 1;
/// A request that waits for a download may still name a snapshot that was replaced this long ago.
const POLICY_GRACE: Duration = Duration::from_secs(6 * 3600);

pub struct Books {
    pub log: Log,
    pub ledger: Ledger,
    pub controls: Controls,
    /// Why the last records could not be written.
    pub fault: Option<String>,
    /// Set while free space is under the floor.
    pub no_room: Option<Error>,
    /// The tripwires and networks that the gate may name. Alerts leave the machine, so they hold no other words of the gate's.
    pub operators_words: HashSet<String>,
    pub metrics: Arc<Metrics>,
    /// The door has written its last record. A download that ends later must leave none unsigned.
    stopped: bool,
    lists: BTreeMap<String, Digest>,
    /// The snapshots that the gate may name, each with when it was last in force if it no longer is.
    policies: HashMap<Digest, Option<Instant>>,
    /// The passes whose terms this log holds.
    opened: HashSet<PassId>,
    state: State,
    _lock: StateLock,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

impl Books {
    pub fn open(state: &State, lock: StateLock) -> Result<Self> {
        let log = Log::resume(state)?;
        let saved: Controls = read_json(&state.root().join(CONTROLS_FILE))?.unwrap_or_default();
        Ok(Self {
            ledger: Ledger::open(state, &log)?,
            controls: Controls { cut_off: false, ..saved },
            log,
            fault: None,
            no_room: None,
            operators_words: HashSet::new(),
            metrics: Arc::new(Metrics::new()),
            stopped: false,
            lists: BTreeMap::new(),
            policies: HashMap::new(),
            opened: HashSet::new(),
            state: state.clone(),
            _lock: lock,
        })
    }

    /// Signs the log and saves the budgets.
    pub fn close(&mut self) -> Result<()> {
        self.log.close()?;
        self.unsaved().map_or(Ok(()), |unsaved| unsaved.save())
    }

    /// The budgets, if they have moved. Passes that expired long ago are forgotten.
    pub fn unsaved(&mut self) -> Option<Sum> {
        let sum = self.ledger.unsaved(&self.log);
        self.opened.retain(|id| self.ledger.pass(*id).is_some());
        sum
    }

    pub fn stop(&mut self) -> Result<()> {
        let recorded = self.append([Event::Stop]);
        self.stopped = true;
        recorded.and(self.close())
    }

    pub fn append(&mut self, events: impl IntoIterator<Item = Event>) -> Result<u64> {
        if self.stopped {
            return Err(Error::failed("the door has just closed. Try again"));
        }
        let mut entries = Vec::new();
        let appended = self.log.append(events.into_iter().inspect(|event| match event {
            Event::Alert(alert) => self.metrics.count_alerts(alert.kind, alert.count),
            _ => entries.extend(Entry::of(event)),
        }));
        if appended.is_ok() {
            entries.into_iter().for_each(|entry| self.ledger.enter(entry));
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
    pub fn put_in_force(&mut self, lists: BTreeMap<String, Digest>) -> Result<()> {
        let changed = lists
            .iter()
            .filter(|(list, policy)| self.lists.get(*list) != Some(policy))
            .map(|(list, policy)| (list, Some(*policy)));
        let removed = self.lists.keys().filter(|list| !lists.contains_key(*list)).map(|list| (list, None));
        let events: Vec<_> =
            changed.chain(removed).map(|(list, policy)| Event::Policy { list: list.clone(), policy }).collect();
        if !events.is_empty() {
            self.append(events)?;
        }
        self.policies.retain(|_, retired| retired.get_or_insert_with(Instant::now).elapsed() < POLICY_GRACE);
        self.policies.extend(lists.values().map(|policy| (*policy, None)));
        self.lists = lists;
        Ok(())
    }

    pub fn knows_policy(&self, policy: Digest) -> bool {
        self.policies.contains_key(&policy)
    }

    /// Puts each pass's terms in the log ahead of its first request. If that fails, they stay unopened.
    pub fn open_passes<'a>(&mut self, passes: impl Iterator<Item = &'a Pass>) {
        let mut new = HashSet::new();
        let unopened = passes.filter(|pass| !self.opened.contains(&pass.id) && new.insert(pass.id));
        let events: Vec<_> = unopened.map(|pass| with_terms(SandboxAction::Opened, pass)).collect();
        if !events.is_empty() && self.append(events).is_ok() {
            self.opened.extend(new);
        }
    }

    pub fn spent_if_opened(&self, id: PassId) -> Option<Spent> {
        self.opened.contains(&id).then(|| self.ledger.spent(id))
    }

    /// The name of a pass that the gate has been given.
    pub fn opened_name(&self, id: PassId) -> Option<&str> {
        self.ledger.pass(id).filter(|_| self.opened.contains(&id)).map(|pass| pass.name.as_str())
    }

    pub fn carry_out(&mut self, order: Order) -> Result<Outcome> {
        let (order, remarks) = order.into_parts();
        match order {
            Order::Record(events) => drop(self.append(events)?),
            Order::Announce(pass) => drop(self.append([with_terms(SandboxAction::Created, &pass)])?),
            Order::ListSandboxes => return Ok(Outcome::Sandboxes(self.ledger.list(&self.controls, Timestamp::now()))),
            Order::Revoke(_) | Order::Lockdown(_) | Order::RotatePassKey => {
                return self.switch(order, Attribution::this_user(remarks));
            }
            Order::RotateLog => return self.rotate_log(),
            Order::Recheck => {}
            Order::Remarked(..) => return Err(Error::failed("an order has remarks twice")),
            Order::Status | Order::Reload | Order::ListFiles => {
                return Err(Error::failed("no door is running on this state. Start one with `door serve`"));
            }
        }
        Ok(Outcome::Done)
    }

    /// A switch is thrown in memory first, so that it holds even if the disk then fails.
    pub fn switch(&mut self, order: Order, attribution: Attribution) -> Result<Outcome> {
        match order {
            Order::Revoke(name) => return self.revoke(name, attribution, |_, _| ()),
            Order::Lockdown(on) => self.set_lockdown(on, attribution)?,
            _ => {
                // Revocations stay even so: an old key can come back from a backup.
                let key = self.state.pass_key();
                if !key.exists() {
                    return Err(Error::usage(format!(
                        "there is no {} to replace. Set DOOR_PASS_KEY_FILE as the door has it",
                        key.display()
                    )));
                }
                PassKey::replace(&key)?;
                let now = Timestamp::now();
                self.controls.key_rotated = Some(now);
                self.save_controls([passes_ended(None, now, attribution)])?;
            }
        }
        Ok(Outcome::Done)
    }

    /// `enforce` gets the name and the last issue time that is revoked, before anything waits for the disk.
    pub fn revoke(
        &mut self,
        name: String,
        attribution: Attribution,
        enforce: impl FnOnce(String, Timestamp),
    ) -> Result<Outcome> {
        // The clock of the machine that minted a pass may be ahead of this one.
        let issued: Vec<_> = self.ledger.passes().filter(|pass| pass.name == name).map(|pass| pass.issued).collect();
        let until =
            issued.iter().chain(self.controls.revoked.get(&name)).copied().fold(Timestamp::now(), Timestamp::max);
        self.controls.revoked.insert(name.clone(), until);
        enforce(name.clone(), until);
        self.save_controls([passes_ended(Some(name), until, attribution)])?;
        Ok(Outcome::Revoked(issued.len()))
    }

    /// Both ways fail closed: it starts before it is on record, and ends only after.
    fn set_lockdown(&mut self, on: bool, attribution: Attribution) -> Result<()> {
        // The last setting may have come from a clock that is ahead of this one.
        let after_last = self.controls.lockdown_set.and_then(|set| set.checked_add(Duration::from_micros(1)).ok());
        let lockdown_set = after_last.max(Some(Timestamp::now()));
        let controls = Controls { lockdown: on, lockdown_set, ..self.controls.clone() };
        let event = lockdown(&controls, Some(attribution));
        if on {
            self.controls = controls;
            return self.save_controls([event]);
        }
        self.append([event])?;
        if let Err(error) = write_json(&self.state.root().join(CONTROLS_FILE), &controls) {
            return self.append([lockdown(&self.controls, None)]).and(Err(error));
        }
        self.controls = controls;
        Ok(())
    }

    pub fn save_controls(&mut self, events: impl IntoIterator<Item = Event>) -> Result<()> {
        write_json(&self.state.root().join(CONTROLS_FILE), &self.controls)?;
        self.append(events).map(drop)
    }

    /// The next log gets all that its requests will refer to, so that it can be replayed alone.
    fn rotate_log(&mut self) -> Result<Outcome> {
        self.close()?;
        let snapshots = self.policies.keys().map(|policy| self.log.policy(*policy)).collect::<Result<Vec<_>>>()?;
        let rotation = self.log.rotate()?;
        snapshots.iter().try_for_each(|json| self.log.save_policy(json).map(drop))?;
        let lists = self.lists.iter().map(|(list, policy)| Event::Policy { list: list.clone(), policy: Some(*policy) });
        let passes = self
            .opened
            .iter()
            .filter_map(|id| self.ledger.pass(*id))
            .map(|pass| with_terms(SandboxAction::Opened, pass));
        let carried: Vec<_> =
            lists.chain(passes).chain(self.controls.lockdown.then(|| lockdown(&self.controls, None))).collect();
        if !carried.is_empty() {
            self.append(carried)?;
        }
        self.close()?;
        Ok(Outcome::LogRotated { sealed: rotation.sealed, key: rotation.key })
    }
}

impl Sink for Mutex<Books> {
    fn record(&self, events: Vec<Event>) -> Result<()> {
        self.lock().append(events).map(drop)
    }
}

fn with_terms(action: SandboxAction, pass: &Pass) -> Event {
    Event::Sandbox(Sandbox::with_terms(action, pass.name.clone(), pass.terms()))
}

/// Those of one name were revoked or, with none, the key of all was replaced.
pub(super) fn passes_ended(sandbox: Option<String>, until: Timestamp, Attribution { by, why }: Attribution) -> Event {
    let action = if sandbox.is_some() { SandboxAction::Revoked } else { SandboxAction::Rotated };
    Event::Sandbox(Sandbox { action, sandbox, terms: None, until: Some(until), by: Some(by), why })
}

pub(super) fn lockdown(controls: &Controls, attribution: Option<Attribution>) -> Event {
    let (by, why) = attribution.map_or((None, None), |Attribution { by, why }| (Some(by), why));
    Event::Lockdown { on: controls.lockdown, set: controls.lockdown_set, by, why }
}

/// A damaged file stops the door: starting without it would lift revocations or refill budgets.
pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    if !path.exists() {
        return Ok(None);
    }
    match serde_json::from_str::<Versioned<T>>(&files::read_text(path)?) {
        Ok(Versioned { version: FORMAT_VERSION, content }) => Ok(Some(content)),
        Ok(Versioned { version, .. }) => {
            Err(Error::failed(format!("{} has version {version}. Upgrade door", path.display())))
        }
        Err(why) => Err(Error::failed(format!(
            "{} is damaged ({why}). Restore it from a backup, or delete it and end every pass with `door sandbox rotate`",
            path.display()
        ))),
    }
}

pub(super) fn write_json(path: &Path, content: &impl Serialize) -> Result<()> {
    let json =
        serde_json::to_vec(&Versioned { version: FORMAT_VERSION, content }).expect("these files have only text keys");
    files::replace_secret(path, &json)
}
