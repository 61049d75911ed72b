//! Takes from the logs the terms that `passes.json` has lost under a running door.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::accounts::Place;
use super::{Entry, PassUsage};
use crate::audit::Folder;
use crate::config::State;
use crate::error::Result;
use crate::files;
use crate::policy::pass::PassId;

/// Requests wait while the logs are read, so a disk that keeps failing must not have them read again and again.
const RECOVER_AGAIN_AFTER: Duration = Duration::from_secs(60);

impl PassUsage {
    /// Says whether it tried. The file is then written anew.
    pub(super) fn recover_terms(&mut self) -> bool {
        if self.recovered_at.is_some_and(|at| at.elapsed() < RECOVER_AGAIN_AFTER) {
            return false;
        }
        tracing::warn!("{} is damaged, and is being rebuilt from the log", self.ledger.path.display());
        let mut lost = HashSet::new();
        for slot in 0..self.accounts.all().len() {
            if self.accounts[slot].terms != Place::default() && self.saved_terms(slot).is_none() {
                self.accounts[slot].terms = Place::default();
                lost.insert(self.accounts[slot].id);
            }
        }
        self.find_in_logs(&mut lost).unwrap_or_else(|error| tracing::warn!("{error}"));
        for id in lost {
            if let Some(slot) = self.accounts.find(id) {
                self.accounts[slot].is_in_log = false;
            }
        }
        self.start_anew();
        self.recovered_at = Some(Instant::now());
        true
    }

    fn find_in_logs(&mut self, lost: &mut HashSet<PassId>) -> Result<()> {
        let state = State(files::parent(&self.ledger.path).into());
        for folder in Folder::chain(&state.audit())?.into_iter().rev() {
            let adopted = folder.adopted_since(0)?;
            for record in folder.records_since(0)? {
                if lost.is_empty() {
                    return Ok(());
                }
                let record = record?;
                if let Some(Entry::Pass(pass, _)) = Entry::of(&record.event)
                    && lost.remove(&pass.id)
                {
                    self.add(&pass, adopted.covers(record.seq));
                }
            }
        }
        Ok(())
    }
}
