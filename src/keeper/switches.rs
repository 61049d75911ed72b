//! Throwing a kill switch. It takes effect in memory first, and then goes to the log and to `controls.json`. What
//! the log cannot take waits in the reserve, and is tried again until it is on record.

use std::time::Instant;

use jiff::Timestamp;

use super::recent_revocations::{self, Revocation};
use super::restore::{self, Saved};
use super::state_writer::StateWriter;
use super::{PassKey, reserve, state_file};
use crate::audit::Event;
use crate::audit::record::{Sandbox, SandboxAction};
use crate::config::State;
use crate::config::units::Period;
use crate::error::{Error, Result};
use crate::link::{Attribution, Order, Outcome, ToGate};
use crate::policy::pass::{Controls, Pass, PassId};

/// More than are revoked between two posts to a fleet's bucket.
const ATTRIBUTIONS_KEPT: usize = 256;
/// What a start after a crash may have to read again.
const RECORDS_BETWEEN_SAVES: u64 = 1_000_000;
/// With more revocations than this, a new one goes to `controls.recent`.
const REWRITTEN_UP_TO: usize = 1000;

impl StateWriter {
    /// `tell` gets what a gate must hear, before anything waits for the disk.
    pub fn switch(&mut self, order: Order, attribution: Attribution, tell: impl FnOnce(ToGate)) -> Result<Outcome> {
        self.require_running()?;
        match order {
            Order::Revoke(name) => return self.revoke(name, attribution, tell),
            Order::RevokePass { name, pass } => return self.revoke_pass(name, pass, attribution, tell),
            Order::Lockdown(true) => {
                let event = self.set_lockdown(true, Some(attribution));
                tell(ToGate::Controls(self.controls.clone()));
                self.keep_switches([event])?;
            }
            Order::Lockdown(false) => {
                self.end_lockdown(attribution)?;
                self.switches.alert_in_lockdown = None;
                tell(ToGate::Controls(self.controls.clone()));
            }
            Order::RotatePassKey => {
                let rotated = self.rotate_pass_key()?;
                tell(ToGate::Controls(self.controls.clone()));
                // A later time would end the new key's passes too, so those from a clock that is ahead end one by one.
                let ahead = self.usage.issued_after(rotated);
                let ahead = Vec::from_iter(ahead.into_iter().map(|pass| self.end_pass(pass, attribution.clone())));
                self.keep_switches([passes_ended(None, rotated, attribution)].into_iter().chain(ahead))?;
            }
            _ => return Err(Error::failed("this order is no switch")),
        }
        Ok(Outcome::Done)
    }

    fn revoke(&mut self, name: String, attribution: Attribution, tell: impl FnOnce(ToGate)) -> Result<Outcome> {
        // The clock of the machine that minted a pass may be ahead of this one.
        let (known, until) = self.usage.issued_to(&name, Timestamp::now());
        let until = self.controls.revoked.get(&name).map_or(until, |earlier| until.max(*earlier));
        self.controls.revoke(&name, until);
        tell(ToGate::Revoke { name: name.clone(), until });
        self.switches.revoked_by.truncate(ATTRIBUTIONS_KEPT - 1);
        self.switches.revoked_by.push_front((name.clone(), attribution.clone()));
        self.keep_switches([passes_ended(Some(name), until, attribution)])?;
        Ok(Outcome::Revoked(known))
    }

    /// Without the pass's terms there is no telling when it expires, so its name is revoked.
    fn revoke_pass(
        &mut self,
        name: String,
        id: PassId,
        attribution: Attribution,
        tell: impl FnOnce(ToGate),
    ) -> Result<Outcome> {
        let Some(pass) = self.usage.pass(id) else {
            return self.revoke(name, attribution, tell);
        };
        if pass.name != name {
            let owner = pass.name;
            return Err(Error::usage(format!(
                "nothing was revoked: that pass is of the sandbox {owner}, not {name}. Name {owner}, or leave out `--pass`"
            )));
        }
        let event = self.end_pass(pass, attribution);
        tell(ToGate::RevokePass(id));
        self.keep_switches([event]).map(|()| Outcome::RevokedPass)
    }

    fn end_pass(&mut self, pass: Pass, Attribution { by, why }: Attribution) -> Event {
        self.revoked_passes.add(pass.in_short());
        let (action, only) = (SandboxAction::Revoked, Some(pass.in_short().into()));
        Event::Sandbox(Sandbox { action, sandbox: Some(pass.name), terms: None, until: None, only, by: Some(by), why })
    }

    /// A command that could not open the state had only its own clock, which may be behind what the state knows.
    pub fn settle_reserve(&mut self) {
        // The fleet's orders have their true times, and a later one may have ended them.
        let is_local = |by: &Option<String>| !by.as_ref().is_some_and(|by| by.starts_with("reserve, from fleet"));
        for event in &mut self.switches.unrecorded {
            match event {
                Event::Sandbox(Sandbox { sandbox: Some(name), until: Some(until), .. }) => {
                    *until = self.usage.issued_to(name, *until).1;
                    self.controls.revoke(name, *until);
                }
                Event::Lockdown { set, by, why, .. } if is_local(by) && !self.controls.lockdown => {
                    *set = Some(restore::after(self.controls.lockdown_set, set.unwrap_or(Timestamp::MIN)));
                    (self.controls.lockdown, self.controls.lockdown_set) = (true, *set);
                    self.switches.lockdown_by = by.clone().map(|by| Attribution { by, why: why.clone() });
                }
                _ => {}
            }
        }
    }

    /// Ends the passes that were issued over `after` ago, seen or not, so that their revocations can be dropped.
    pub fn end_old_passes(&mut self, after: Period, tell: impl FnOnce(ToGate)) -> Result<()> {
        // No later than the last that is known, or a clock that jumps ahead would end passes yet to be minted.
        let newest = self.usage.last_issue().max(self.controls.revoked.values().copied().max());
        let until = newest.map(|newest| newest.min(Timestamp::now() - after.0));
        let Some(until) = until.filter(|_| until > self.controls.key_rotated) else { return Ok(()) };
        self.end_passes(until, Attribution { by: "revoke_after".into(), why: Some(after.to_string()) }, tell)
    }

    /// Of every name.
    pub fn end_passes(&mut self, until: Timestamp, attribution: Attribution, tell: impl FnOnce(ToGate)) -> Result<()> {
        self.end_all(until);
        tell(ToGate::Controls(self.controls.clone()));
        self.keep_switches([passes_ended(None, until, attribution)])
    }

    fn end_all(&mut self, until: Timestamp) {
        self.controls.end_all(Some(until));
        self.revoked_passes.drop_issued_by(Some(until));
    }

    fn set_lockdown(&mut self, on: bool, attribution: Option<Attribution>) -> Event {
        let set = restore::after(self.controls.lockdown_set, Timestamp::now());
        (self.controls.lockdown, self.controls.lockdown_set) = (on, Some(set));
        (self.switches.lockdown_by, self.switches.saved) = (attribution, None);
        self.lockdown_record()
    }

    /// For a lockdown that the fleet may have ended before an alert. Clocks differ, so only a read of the bucket that
    /// began after the alert, and did not find that order, shows otherwise.
    pub fn lock_down_for_later_alert(&mut self, has_read_since: impl Fn(Instant) -> bool) -> Option<Event> {
        let (raised, attribution) = self.switches.alert_in_lockdown.take()?;
        let is_later = !self.controls.lockdown && !has_read_since(raised);
        is_later.then(|| self.set_lockdown(true, Some(attribution)))
    }

    /// The alert that this lockdown has passed over since `ended`, when replicas with another pass key opened.
    pub fn alert_since(&self, ended: Timestamp) -> Option<Attribution> {
        let (raised, attribution) = self.switches.alert_in_lockdown.as_ref()?;
        let is_later = self.controls.lockdown_set < Some(ended) && ended < Timestamp::now() - raised.elapsed();
        (self.controls.lockdown && is_later).then(|| attribution.clone())
    }

    /// It ends only once both the log and the file say so.
    fn end_lockdown(&mut self, attribution: Attribution) -> Result<()> {
        let stays = |error: Error| error.context("lockdown stays as it was");
        self.record_switches().map_err(stays)?;
        let (before, before_by) = (self.controls.clone(), self.switches.lockdown_by.clone());
        let event = self.set_lockdown(false, Some(attribution));
        if let Err(error) = self.append([event]) {
            (self.controls, self.switches.lockdown_by) = (before, before_by);
            return Err(stays(error));
        }
        if let Err(error) = self.save_controls()
            && before.lockdown
        {
            let event = self.set_lockdown(true, before_by);
            return self.keep_switches([event]).and(Err(stays(error)));
        }
        Ok(())
    }

    fn rotate_pass_key(&mut self) -> Result<Timestamp> {
        let key = self.state.pass_key();
        if !key.exists() {
            return Err(Error::usage(format!(
                "there is no {} to replace. Set DOOR_PASS_KEY_FILE as the door has it",
                key.display()
            )));
        }
        // Taken first, so that it ends no pass that is minted with the new key.
        let now = Timestamp::now();
        PassKey::replace(&key)
            .map_err(|error| error.context("NO PASS HAS ENDED, though `door lockdown on` would hold"))?;
        self.end_all(now);
        Ok(now)
    }

    pub fn lockdown_record(&self) -> Event {
        lockdown(&self.controls, self.switches.lockdown_by.clone())
    }

    /// Makes lasting what is already in force. It fails if that is not on record.
    pub fn keep_switches(&mut self, events: impl IntoIterator<Item = Event>) -> Result<()> {
        let events = Vec::from_iter(events);
        self.switches.unrecorded.extend(events.clone());
        self.switches.reserved = false;
        let recorded = self.record_switches();
        if recorded.is_ok() && self.add_to_recent(&events) {
            return Ok(());
        }
        self.switches.saved = None;
        let saved = self.save_controls();
        let Err(error) = recorded else {
            saved.unwrap_or_else(|error| tracing::warn!("the switch is in the log alone for now: {error}"));
            return Ok(());
        };
        self.switches.reserved = reserve::write(&self.state, &self.switches.unrecorded).is_ok();
        Err(error.context(if self.switches.reserved || saved.is_ok() {
            "this is in force and will outlast a restart, but is not on record yet"
        } else {
            "this is in force, but WILL BE LOST if the door stops before it is on record"
        }))
    }

    /// Whether that has spared writing `controls.json` again, which is then left until it would be half as long again.
    fn add_to_recent(&mut self, events: &[Event]) -> bool {
        let Some(revoked) = events.iter().map(Revocation::of).collect::<Option<Vec<_>>>() else { return false };
        self.switches.recent += revoked.len();
        self.switches.saved.is_some()
            && self.is_mostly_saved()
            && recent_revocations::add(&self.state, &revoked).is_ok()
    }

    /// Whether `controls.json` is too large to write again for what has changed.
    fn is_mostly_saved(&self) -> bool {
        self.controls.revoked.len() + self.revoked_passes.live().len() > REWRITTEN_UP_TO.max(3 * self.switches.recent)
    }

    pub fn record_switches(&mut self) -> Result<()> {
        if self.switches.unrecorded.is_empty() {
            return Ok(());
        }
        self.append(self.switches.unrecorded.clone())?;
        self.switches.unrecorded.clear();
        // If this fails, the next start records them once more.
        reserve::write(&self.state, &[]).unwrap_or_else(|error| tracing::warn!("{error}"));
        Ok(())
    }

    /// For the timer: makes up for deleted files, and for earlier failures, which were reported then.
    pub fn tend_switches(&mut self) {
        self.prune_revoked_passes();
        let is_behind = |(_, seq): &(String, u64)| self.log.next_seq().saturating_sub(*seq) >= RECORDS_BETWEEN_SAVES;
        if self.switches.saved.as_ref().is_none_or(is_behind) || !restore::path(&self.state).exists() {
            self.switches.saved = None;
            let _ = self.save_controls();
        }
        let _ = (self.record_switches(), self.save_key(), self.make_reserve());
    }

    /// It needs no record: a start that finds them again in the log drops them again.
    fn prune_revoked_passes(&mut self) {
        let dropped = self.revoked_passes.prune(Timestamp::now());
        self.switches.recent += dropped;
        if dropped > 0 && !self.is_mostly_saved() {
            self.switches.saved = None;
        }
    }

    pub fn make_reserve(&self) -> Result<()> {
        if reserve::is_ready(&self.state) { Ok(()) } else { reserve::write(&self.state, &self.switches.unrecorded) }
    }

    pub fn save_controls(&mut self) -> Result<()> {
        self.require_own_state()?;
        // A start that trusts the file's place in the log would not see that the log lacks something before it.
        let reached = self.unrestated.is_none().then(|| (self.log.verifier_key(), self.log.next_seq()));
        if reached.is_none() || self.switches.saved != reached {
            let (controls, lockdown_by) = (self.controls.clone(), self.switches.lockdown_by.clone());
            state_file::write(
                &restore::path(&self.state),
                &Saved::new(controls, self.revoked_passes.clone(), lockdown_by, reached.clone()),
            )?;
            (self.switches.saved, self.switches.recent) = (reached, 0);
            recent_revocations::clear(&self.state);
        }
        Ok(())
    }
}

/// For a state whose writer does not open: no door can start on it without finding this.
pub fn leave_in_reserve(state: &State, order: Order, attribution: Attribution) -> Result<()> {
    let event = match order {
        Order::Revoke(name) | Order::RevokePass { name, .. } => passes_ended(Some(name), Timestamp::now(), attribution),
        _ => {
            let saved = state_file::read::<Saved>(&restore::path(state)).ok().and_then(state_file::Found::whole);
            let set = restore::after(saved.and_then(|saved| saved.controls.lockdown_set), Timestamp::now());
            lockdown(&Controls { lockdown: true, lockdown_set: Some(set), ..Controls::default() }, Some(attribution))
        }
    };
    reserve::write(state, &[reserve::read(state)?, vec![event]].concat())
}

/// Those of one name were revoked or, with none, the key of all was replaced.
pub fn passes_ended(sandbox: Option<String>, until: Timestamp, Attribution { by, why }: Attribution) -> Event {
    let action = if sandbox.is_some() { SandboxAction::Revoked } else { SandboxAction::Rotated };
    Event::Sandbox(Sandbox { action, sandbox, terms: None, until: Some(until), only: None, by: Some(by), why })
}

fn lockdown(controls: &Controls, attribution: Option<Attribution>) -> Event {
    let (by, why) = attribution.map_or((None, None), |Attribution { by, why }| (Some(by), why));
    Event::Lockdown { on: controls.lockdown, set: controls.lockdown_set, by, why }
}
