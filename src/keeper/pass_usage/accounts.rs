//! What is held in memory for each pass: a fixed 80 bytes, and a place in two lookups. Its terms stay on disk.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::ops::{Index, IndexMut};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::audit::record::Latest;
use crate::policy::pass::{PassId, Spent};

pub struct Account {
    pub id: PassId,
    pub spent: Spent,
    pub lifetime: Lifetime,
    pub terms: Place,
    /// When the gate was last given it, in seconds of this run from 1; or 0.
    pub given: u32,
    /// Whether this run has put its terms in the current log.
    pub is_in_log: bool,
    /// Only an adopted record gave its terms, so the door must not sign them as its own.
    pub is_adopted: bool,
    is_unsaved: bool,
    /// A keyed hash, or 0 while no record has named it.
    name: u64,
}

/// When a pass was issued and when it expires, in whole seconds, rounded up.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Lifetime(pub i64, pub i64);

/// A row of the ledger. The default is none.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C, packed(4))]
pub struct Place {
    pub offset: u64,
    pub length: u32,
    /// The file may be damaged after it was checked.
    pub crc: u32,
}

/// In the order in which they were first seen. An account's slot holds until [`Accounts::retain`].
#[derive(Default)]
pub struct Accounts {
    all: Vec<Account>,
    /// Each is 32 bits of a key, and a slot. A hash table would take several times as much, and more as it grows.
    by_id: BTreeSet<(u32, u32)>,
    by_name: BTreeSet<(u32, u32)>,
    unsaved: Vec<usize>,
    hasher: RandomState,
}

impl Accounts {
    pub fn all(&self) -> &[Account] {
        &self.all
    }

    pub fn find(&self, id: PassId) -> Option<usize> {
        slots(&self.by_id, short(id)).find(|slot| self.all[*slot].id == id)
    }

    pub fn find_or_add(&mut self, id: PassId, lifetime: Lifetime) -> usize {
        self.find(id).unwrap_or_else(|| {
            let (spent, terms, given, is_in_log, is_adopted, is_unsaved, name) = Default::default();
            self.by_id.insert((short(id), self.all.len() as u32));
            self.all.push(Account { id, spent, lifetime, terms, given, is_in_log, is_adopted, is_unsaved, name });
            self.all.len() - 1
        })
    }

    pub fn set_name(&mut self, slot: usize, name: &str) {
        self.all[slot].name = self.hasher.hash_one(name);
        self.by_name.insert((self.all[slot].name as u32, slot as u32));
    }

    pub fn named(&self, name: &str) -> impl Iterator<Item = usize> + use<'_> {
        let hash = self.hasher.hash_one(name);
        slots(&self.by_name, hash as u32).filter(move |slot| self.all[*slot].name == hash)
    }

    /// About `count` slots from the cursor `from` on, and the next cursor. A cursor outlasts pruning and restarts.
    pub fn page(&self, from: u32, count: usize) -> (Vec<usize>, Option<u32>) {
        let (mut page, mut last) = (Vec::new(), from);
        for (key, slot) in self.by_id.range((from, 0)..) {
            if page.len() >= count && *key != last {
                return (page, Some(*key));
            }
            page.push(*slot as usize);
            last = *key;
        }
        (page, None)
    }

    pub fn spend(&mut self, slot: usize, change: impl FnOnce(&mut Spent)) {
        change(&mut self.all[slot].spent);
        if !std::mem::replace(&mut self.all[slot].is_unsaved, true) {
            self.unsaved.push(slot);
        }
    }

    /// Those that have spent something since the last call.
    pub fn take_unsaved(&mut self) -> Vec<usize> {
        self.unsaved.iter().for_each(|slot| self.all[*slot].is_unsaved = false);
        std::mem::take(&mut self.unsaved)
    }

    pub fn note_new_log(&mut self) {
        self.all.iter_mut().for_each(|account| account.is_in_log = false);
    }

    pub fn retain(&mut self, keep: impl FnMut(&Account) -> bool) {
        self.all.retain(keep);
        self.all.shrink_to_fit();
        (self.by_id, self.by_name) = Default::default();
        let numbered = || self.all.iter().zip(0_u32..);
        self.by_id = numbered().map(|(account, slot)| (short(account.id), slot)).collect();
        self.by_name = numbered().filter(|(it, _)| it.name != 0).map(|(it, slot)| (it.name as u32, slot)).collect();
        self.unsaved = numbered().filter(|(account, _)| account.is_unsaved).map(|(_, slot)| slot as usize).collect();
    }
}

impl Index<usize> for Accounts {
    type Output = Account;

    fn index(&self, slot: usize) -> &Account {
        &self.all[slot]
    }
}

impl IndexMut<usize> for Accounts {
    fn index_mut(&mut self, slot: usize) -> &mut Account {
        &mut self.all[slot]
    }
}

impl Lifetime {
    pub fn of(issued: Timestamp, expires: Timestamp) -> Self {
        let round_up = |time: Timestamp| time.as_second() + i64::from(time.subsec_nanosecond() > 0);
        Self(round_up(issued), round_up(expires))
    }

    /// The later of each time.
    pub fn or_later(self, other: Option<Self>) -> Self {
        other.map_or(self, |other| Self(self.0.max(other.0), self.1.max(other.1)))
    }

    pub fn is_within(self, bound: Self) -> bool {
        self.0 <= bound.0 && self.1 <= bound.1
    }

    pub fn times(self) -> Latest {
        let time = |second| Timestamp::from_second(second).unwrap_or(Timestamp::MAX);
        Latest { issued: time(self.0), expires: time(self.1) }
    }
}

fn slots(lookup: &BTreeSet<(u32, u32)>, key: u32) -> impl Iterator<Item = usize> {
    lookup.range((key, 0)..).take_while(move |(found, _)| *found == key).map(|(_, slot)| *slot as usize)
}

/// Ids are random, and only whoever has the pass key chooses one.
fn short(id: PassId) -> u32 {
    id.0 as u32
}
