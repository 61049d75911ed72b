//! Throwing a kill switch. It takes effect in memory first, and then goes to the log and to `controls.json`. What
//! the log cannot take waits in the reserve, and is tried again until it is on record.

use jiff::Timestamp;

use super::restore::{self, Saved};
use super::state_writer::StateWriter;
use super::{PassKey, reserve, state_file};
use crate::audit::Event;
use crate::audit::record::{Sandbox, SandboxAction};
use crate::config::State;
use crate::error::{Error, Result};
use crate::link::{Attribution, Order, Outcome, ToGate};
use crate::policy::pass::Controls;

/// More than are revoked between two posts to a fleet's bucket.
const ATTRIBUTIONS_KEPT: usize = 256;
/// What a start after a crash may have to read again.
const RECORDS_BETWEEN_SAVES: u64 = 1_000_000;

impl StateWriter {
    /// `tell` gets what a gate must hear, before anything waits for the disk.
    pub fn switch(&mut self, order: Order, attribution: Attribution, tell: impl FnOnce(ToGate)) -> Result<Outcome> {
        self.require_running()?;
        match order {
            Order::Revoke(name) => return self.revoke(name, attribution, tell),
            Order::Lockdown(true) => {
                let event = self.set_lockdown(true, Some(attribution));
                tell(ToGate::Controls(self.controls.clone()));
                self.keep_switches([event])?;
            }
            Order::Lockdown(false) => {
                self.end_lockdown(attribution)?;
                tell(ToGate::Controls(self.controls.clone()));
            }
            Order::RotatePassKey => {
                let rotated = self.rotate_pass_key()?;
                tell(ToGate::Controls(self.controls.clone()));
                self.keep_switches([passes_ended(None, rotated, attribution)])?;
            }
            _ => return Err(Error::failed("this order is no switch")),
        }
        Ok(Outcome::Done)
    }

    fn revoke(&mut self, name: String, attribution: Attribution, tell: impl FnOnce(ToGate)) -> Result<Outcome> {
        // The clock of the machine that minted a pass may be ahead of this one.
        let issued: Vec<_> = self.usage.passes().filter(|pass| pass.name == name).map(|pass| pass.issued).collect();
        let until =
            issued.iter().chain(self.controls.revoked.get(&name)).copied().fold(Timestamp::now(), Timestamp::max);
        self.controls.revoke(&name, until);
        tell(ToGate::Revoke { name: name.clone(), until });
        self.switches.revoked_by.truncate(ATTRIBUTIONS_KEPT - 1);
        self.switches.revoked_by.push_front((name.clone(), attribution.clone()));
        self.keep_switches([passes_ended(Some(name), until, attribution)])?;
        Ok(Outcome::Revoked(issued.len()))
    }

    fn set_lockdown(&mut self, on: bool, attribution: Option<Attribution>) -> Event {
        let set = restore::after(self.controls.lockdown_set, Timestamp::now());
        (self.controls.lockdown, self.controls.lockdown_set) = (on, Some(set));
        (self.switches.lockdown_by, self.switches.saved) = (attribution, None);
        self.lockdown_record()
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
        PassKey::replace(&key)?;
        self.controls.key_rotated = self.controls.key_rotated.max(Some(now));
        Ok(now)
    }

    pub fn lockdown_record(&self) -> Event {
        lockdown(&self.controls, self.switches.lockdown_by.clone())
    }

    /// Makes lasting what is already in force. It fails if that is not on record.
    pub fn keep_switches(&mut self, events: impl IntoIterator<Item = Event>) -> Result<()> {
        self.switches.unrecorded.extend(events);
        (self.switches.saved, self.switches.reserved) = (None, false);
        let (recorded, saved) = (self.record_switches(), self.save_controls());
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
        let is_behind = |(_, seq): &(String, u64)| self.log.next_seq().saturating_sub(*seq) >= RECORDS_BETWEEN_SAVES;
        if self.switches.saved.as_ref().is_none_or(is_behind) || !restore::path(&self.state).exists() {
            self.switches.saved = None;
            let _ = self.save_controls();
        }
        let _ = (self.record_switches(), self.make_reserve());
    }

    pub fn make_reserve(&self) -> Result<()> {
        if reserve::is_ready(&self.state) { Ok(()) } else { reserve::write(&self.state, &self.switches.unrecorded) }
    }

    pub fn save_controls(&mut self) -> Result<()> {
        let reached = Some((self.log.verifier_key(), self.log.next_seq()));
        if self.switches.saved != reached {
            let (controls, lockdown_by) = (self.controls.clone(), self.switches.lockdown_by.clone());
            state_file::write(&restore::path(&self.state), &Saved::new(controls, lockdown_by, reached.clone()))?;
            self.switches.saved = reached;
        }
        Ok(())
    }
}

/// For a state whose writer does not open: no door can start on it without finding this.
pub fn leave_in_reserve(state: &State, order: Order, attribution: Attribution) -> Result<()> {
    let event = match order {
        Order::Revoke(name) => passes_ended(Some(name), Timestamp::now(), attribution),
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
    Event::Sandbox(Sandbox { action, sandbox, terms: None, until: Some(until), by: Some(by), why })
}

fn lockdown(controls: &Controls, attribution: Option<Attribution>) -> Event {
    let (by, why) = attribution.map_or((None, None), |Attribution { by, why }| (Some(by), why));
    Event::Lockdown { on: controls.lockdown, set: controls.lockdown_set, by, why }
}
