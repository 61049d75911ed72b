//! The passes that the door has seen, and what each has spent.
//!
//! The log is the truth. `passes.json` is its sum up to some record, so that a start reads only what came after.

mod accounts;
mod ledger;
mod listing;
mod opening;
mod recovery;
mod saving;

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use jiff::Timestamp;

use self::accounts::{Account, Accounts, Lifetime, Place};
use self::ledger::{Ledger, Reached, Row};
use crate::audit::record::{Latest, SandboxAction};
use crate::audit::{Event, Reason};
use crate::policy::pass::{Pass, PassId, Spent};

/// Seconds for which `sandbox list` still shows a pass that has expired, and for which the gate may still name one.
const KEEP_EXPIRED: u32 = 24 * 3600;
/// More passes than a door has connections. The names of any others are read from the ledger.
const NAMES_KEPT: usize = 50_000;

pub struct PassUsage {
    accounts: Accounts,
    ledger: Ledger,
    /// The ledger's last mark.
    saved: Option<Reached>,
    /// A ledger that is to take its place, and where that has the terms of the first accounts.
    next: Option<(Ledger, Vec<Place>)>,
    /// No account that was pruned had later times, so a pass within them has ended whatever the clock says.
    pruned: Option<Lifetime>,
    /// Of passes that the gate was given, and whose terms are in the current log.
    names: HashMap<PassId, String>,
    started: Instant,
    saved_at: Instant,
    reviewed_at: Option<Instant>,
    recovered_at: Option<Instant>,
}

/// What a record means for the accounts, once it is on disk.
pub enum Entry {
    Request {
        pass: PassId,
        reason: Reason,
        bytes: u64,
    },
    Pass(Box<Pass>, SandboxAction),
    /// The requests and bytes of each pass, by the end of earlier logs.
    Carried {
        spent: BTreeMap<String, (u64, u64)>,
        latest: Option<Lifetime>,
        ended: Option<Lifetime>,
    },
}

/// What one `carried` record says of budgets.
#[derive(Default)]
pub struct Budgets {
    pub spent: BTreeMap<String, (u64, u64)>,
    pub latest: Option<Latest>,
}

impl PassUsage {
    pub fn enter(&mut self, entry: Entry) {
        match entry {
            Entry::Request { pass, reason, bytes } => {
                if let Some(slot) = self.accounts.find(pass) {
                    self.accounts.spend(slot, |spent| spent.charge(reason, bytes));
                }
            }
            Entry::Pass(pass, action) => {
                let slot = self.add(&pass, false);
                self.accounts[slot].is_in_log |= action == SandboxAction::Opened;
            }
            Entry::Carried { spent, latest, ended } => {
                self.pruned = ended.map(|ended| ended.or_later(self.pruned)).or(self.pruned);
                let latest = latest.unwrap_or(Lifetime::of(Timestamp::MAX, Timestamp::MAX));
                for (id, (requests, bytes)) in spent {
                    let Ok(id) = id.parse() else { continue };
                    let slot = self.accounts.find_or_add(id, latest);
                    let raised =
                        |spent: Spent| Spent { requests: requests.max(spent.requests), bytes: bytes.max(spent.bytes) };
                    if raised(self.accounts[slot].spent) != self.accounts[slot].spent {
                        self.accounts.spend(slot, |spent| *spent = raised(*spent));
                    }
                }
            }
        }
    }

    /// Whether `passes.json` has been unwritable for so long that no more passes can be taken in.
    pub fn is_full(&self) -> bool {
        self.ledger.is_overfull()
    }

    pub fn is_in_log(&self, id: PassId) -> bool {
        self.accounts.find(id).is_some_and(|slot| self.accounts[slot].is_in_log)
    }

    pub fn note_new_log(&mut self) {
        self.accounts.note_new_log();
        self.names.clear();
    }

    /// What the gate is to count on from, unless the current log lacks the pass's terms.
    pub fn give(&mut self, pass: &Pass) -> Option<Spent> {
        let slot = self.accounts.find(pass.id).filter(|slot| self.accounts[*slot].is_in_log)?;
        self.accounts[slot].given = self.uptime();
        self.keep_name(pass);
        // What it had spent may be forgotten, so a clock that was set back must find nothing left.
        let has_ended = self.pruned.is_some_and(|pruned| Lifetime::of(pass.issued, pass.expires).is_within(pruned));
        Some(if has_ended { Spent { requests: u64::MAX, bytes: u64::MAX } } else { self.accounts[slot].spent })
    }

    /// The name of a pass that the gate was given. `lacking` gets its terms if the current log does not have them.
    pub fn name_of(&mut self, id: PassId, lacking: impl FnOnce(&Pass)) -> Option<String> {
        if let Some(name) = self.names.get(&id) {
            return Some(name.clone());
        }
        let slot = self.accounts.find(id).filter(|slot| self.accounts[*slot].given > 0)?;
        let pass = self.terms(slot)?;
        if self.accounts[slot].is_in_log {
            self.keep_name(&pass);
        } else {
            lacking(&pass);
        }
        Some(pass.name)
    }

    pub fn pass(&mut self, id: PassId) -> Option<Pass> {
        self.terms(self.accounts.find(id)?)
    }

    /// How many passes have this name, and a time that is neither before `now` nor before any of them was issued.
    pub fn issued_to(&mut self, name: &str, now: Timestamp) -> (usize, Timestamp) {
        let (slots, mut until) = (Vec::from_iter(self.accounts.named(name)), now);
        for slot in slots.iter().copied() {
            let rounded = self.accounts[slot].lifetime.times().issued;
            if rounded > now {
                until = until.max(self.terms(slot).map_or(rounded, |pass| pass.issued));
            }
        }
        (slots.len(), until)
    }

    /// The passes that a clock which is ahead has minted.
    pub fn issued_after(&mut self, now: Timestamp) -> Vec<Pass> {
        let slots = 0..self.accounts.all().len();
        let slots = Vec::from_iter(slots.filter(|slot| self.accounts[*slot].lifetime.0 > now.as_second()));
        slots.into_iter().filter_map(|slot| self.terms(slot)).filter(|pass| pass.issued > now).collect()
    }

    /// A time that is not before any pass that the door has seen was issued.
    pub fn last_issue(&self) -> Option<Timestamp> {
        let lifetimes = self.accounts.all().iter().map(|account| account.lifetime).chain(self.pruned);
        lifetimes.max_by_key(|lifetime| lifetime.0).map(|lifetime| lifetime.times().issued)
    }

    /// The passes whose terms a new log repeats: the newest `limit` that are in use, and any from a clock that is
    /// ahead, which a revocation must reach.
    pub fn worth_repeating(&self, limit: usize, now: Timestamp) -> Vec<PassId> {
        let has_terms = |account: &Account| account.terms != Place::default() && !account.is_adopted;
        let in_use = self.accounts.all().iter().rev().filter(|it| carries_on(it, now) && has_terms(it));
        let chosen = in_use.enumerate().filter(|(rank, it)| *rank < limit || it.lifetime.0 > now.as_second());
        let mut ids: Vec<_> = chosen.map(|(_, account)| account.id).collect();
        ids.reverse();
        ids
    }

    /// Up to `count` budgets that are in use, from the account `next` on, which is moved past them.
    pub fn budgets(&self, next: &mut usize, count: usize, now: Timestamp) -> Budgets {
        let (mut spent, mut latest) = (BTreeMap::new(), None);
        while let Some(account) = self.accounts.all().get(*next).filter(|_| spent.len() < count) {
            if carries_on(account, now) {
                spent.insert(account.id.to_string(), (account.spent.requests, account.spent.bytes));
                latest = Some(account.lifetime.or_later(latest));
            }
            *next += 1;
        }
        Budgets { spent, latest: latest.map(Lifetime::times) }
    }

    /// Stands in for the budgets of all the passes that have expired.
    pub fn ended(&self, now: Timestamp) -> Option<Latest> {
        let expired = self.accounts.all().iter().filter(|account| account.lifetime.1 <= now.as_second());
        expired.fold(self.pruned, |ended, account| Some(account.lifetime.or_later(ended))).map(Lifetime::times)
    }

    fn add(&mut self, pass: &Pass, is_adopted: bool) -> usize {
        let lifetime = Lifetime::of(pass.issued, pass.expires);
        let slot = self.accounts.find_or_add(pass.id, lifetime);
        if self.accounts[slot].terms == Place::default() || self.accounts[slot].is_adopted && !is_adopted {
            (self.accounts[slot].lifetime, self.accounts[slot].is_adopted) = (lifetime, is_adopted);
            self.accounts[slot].terms = self.ledger.push(&self.accounts[slot], Some(pass));
            self.accounts.set_name(slot, &pass.name);
            // It was copied without them.
            self.next.take_if(|(_, copied)| slot < copied.len());
        }
        slot
    }

    /// Terms that both the ledger and the logs have lost come back with the token. The budget never depends on them.
    fn terms(&mut self, slot: usize) -> Option<Pass> {
        let pass = self.saved_terms(slot).or_else(|| {
            (self.accounts[slot].terms != Place::default() && self.recover_terms()).then(|| self.saved_terms(slot))?
        });
        if pass.is_none() {
            (self.accounts[slot].terms, self.accounts[slot].is_in_log) = (Place::default(), false);
        }
        pass
    }

    fn saved_terms(&self, slot: usize) -> Option<Pass> {
        let account = &self.accounts[slot];
        let row = serde_json::from_slice::<Row<Pass>>(&self.ledger.row(account.terms)?).ok()?;
        row.pass.filter(|pass| pass.id == account.id)
    }

    fn keep_name(&mut self, pass: &Pass) {
        if self.names.len() >= NAMES_KEPT {
            self.names.clear();
        }
        self.names.insert(pass.id, pass.name.clone());
    }

    fn uptime(&self) -> u32 {
        u32::try_from(self.started.elapsed().as_secs() + 1).unwrap_or(u32::MAX)
    }

    /// Says of an account whether it expired long ago, and the gate can no longer name it.
    fn is_over(&self, now: Timestamp) -> impl Fn(&Account) -> bool + use<> {
        let (expired_by, uptime) = (now.as_second() - i64::from(KEEP_EXPIRED), self.uptime());
        move |account| {
            account.lifetime.1 <= expired_by && (account.given == 0 || uptime - account.given >= KEEP_EXPIRED)
        }
    }
}

fn carries_on(account: &Account, now: Timestamp) -> bool {
    account.lifetime.1 > now.as_second() && (account.spent.requests > 0 || account.lifetime.0 > now.as_second() + 1)
}

impl Entry {
    pub fn of(event: &Event) -> Option<Self> {
        let lifetime = |latest: &Option<Latest>| latest.map(|Latest { issued, expires }| Lifetime::of(issued, expires));
        match event {
            Event::Request(request) => {
                let pass = request.pass.as_ref()?.parse().ok()?;
                Some(Self::Request { pass, reason: request.reason, bytes: request.body_bytes() })
            }
            Event::Sandbox(sandbox) => {
                let pass = Pass::from_terms(sandbox.sandbox.clone()?, sandbox.terms.clone()?).ok()?;
                Some(Self::Pass(pass.into(), sandbox.action))
            }
            Event::Carried { spent, latest, ended, .. } => {
                Some(Self::Carried { spent: spent.clone(), latest: lifetime(latest), ended: lifetime(ended) })
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests;
