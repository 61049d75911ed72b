//! Keeps `passes.json` up to date with what has changed, and prunes the passes that have ended.
//!
//! The file is written anew only once half of it is out of date, and then a little at a time, so that no request
//! waits for all of it.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::value::RawValue;

use super::PassUsage;
use super::accounts::Place;
use super::ledger::{Ledger, Reached, Row};
use crate::audit::Log;
use crate::error::{AtPath, Result};
use crate::files;
use crate::store::free_space;

const SAVE_EVERY: Duration = Duration::from_secs(5);
const REVIEW_EVERY: Duration = Duration::from_secs(60);
/// Pruning goes through every account, so it waits until one in so many has ended.
const PRUNED_ONE_IN: usize = 8;
const COPIED_AT_ONCE: usize = 10_000;
/// About the size of a row without terms.
const SHORTEST_ROW: u32 = 100;
/// Below this much, waste is not worth a new file.
const WASTE_ALLOWED: u64 = 64 << 10;
/// What a second copy of the file must leave for the log.
const SPACE_LEFT: u64 = 256 << 20;

impl PassUsage {
    /// For the timer. The caller syncs the file that comes back, once requests no longer wait for it.
    pub fn tend(&mut self, log: &Log) -> Result<Option<Arc<File>>> {
        if self.next.is_some() {
            return self.copy_some(log);
        }
        let is_wasteful = self.reviewed_at.is_none_or(|at| at.elapsed() >= REVIEW_EVERY) && self.review();
        if !is_wasteful && self.saved_at.elapsed() < SAVE_EVERY {
            return Ok(None);
        }
        self.saved_at = Instant::now();
        let is_lost = self.ledger.is_lost();
        let unsynced = if is_lost { None } else { self.mark(log)? };
        if is_lost || is_wasteful {
            self.start_anew();
        }
        Ok(unsynced)
    }

    /// Returns once the file has everything, and is on disk.
    pub fn save(&mut self, log: &Log) -> Result<()> {
        self.next = None;
        if self.ledger.is_lost() {
            self.start_anew();
        }
        while self.next.is_some() {
            self.copy_some(log)?;
        }
        self.mark(log)?.map_or(Ok(()), |file| file.sync_data().at("write", &self.ledger.path))
    }

    /// Prunes, and says whether the file should be written anew.
    fn review(&mut self) -> bool {
        self.reviewed_at = Some(Instant::now());
        let is_over = self.is_over(Timestamp::now());
        let over = || self.accounts.all().iter().filter(|account| is_over(account));
        if over().count() > self.accounts.all().len() / PRUNED_ONE_IN {
            self.pruned = over().fold(self.pruned, |pruned, account| Some(account.lifetime.or_later(pruned)));
            self.accounts.retain(|account| !is_over(account));
            self.names.clear();
        }
        let needed: u64 = self.accounts.all().iter().map(|it| u64::from(SHORTEST_ROW.max(it.terms.length))).sum();
        self.ledger.size() > 2 * needed + WASTE_ALLOWED
            && free_space(files::parent(&self.ledger.path)).is_ok_and(|free| free > needed + SPACE_LEFT)
    }

    pub(super) fn start_anew(&mut self) {
        self.next = Some((Ledger::new(&self.ledger.path), Vec::new()));
    }

    /// No mark is made meanwhile, so whatever an account spends after it was copied is still unsaved at the end.
    fn copy_some(&mut self, log: &Log) -> Result<Option<Arc<File>>> {
        let Some((mut next, mut copied)) = self.next.take() else { return Ok(None) };
        for slot in (copied.len()..self.accounts.all().len()).take(COPIED_AT_ONCE) {
            let (id, old) = (self.accounts[slot].id, self.accounts[slot].terms);
            let row = self.ledger.row(old).unwrap_or_default();
            let row = serde_json::from_slice::<Row<&RawValue>>(&row).ok().filter(|row| row.id == id);
            let terms = row.and_then(|row| row.pass);
            if terms.is_none() && old != Place::default() && self.recover_terms() {
                return Ok(None);
            }
            let place = next.push(&self.accounts[slot], terms);
            copied.push(terms.map_or(Place::default(), |_| place));
        }
        let unsynced = next.write()?;
        if copied.len() < self.accounts.all().len() {
            self.next = Some((next, copied));
            return Ok(Some(unsynced));
        }
        for (slot, place) in copied.into_iter().enumerate() {
            self.accounts[slot].terms = place;
            self.accounts[slot].is_in_log &= place != Place::default();
        }
        (self.ledger, self.saved) = (next, None);
        self.mark(log)
    }

    fn mark(&mut self, log: &Log) -> Result<Option<Arc<File>>> {
        let reached = Reached { log: log.verifier_key(), next_seq: log.next_seq(), pruned: self.pruned };
        if self.saved.as_ref() == Some(&reached) {
            return Ok(None);
        }
        // The rows would only pile up in memory behind those that the disk has refused.
        self.ledger.write()?;
        for slot in self.accounts.take_unsaved() {
            self.ledger.push(&self.accounts[slot], None::<()>);
        }
        let unsynced = self.ledger.mark(reached.clone())?;
        self.saved = Some(reached);
        Ok(Some(unsynced))
    }
}
