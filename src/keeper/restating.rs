//! Rotates the log, and tells the next all that its requests will refer to, so that it can be replayed alone and can
//! alone restore every switch and budget.

use std::collections::BTreeMap;
use std::ops::Bound;

use jiff::Timestamp;

use super::pass_usage::Budgets;
use super::state_writer::{StateWriter, Unrestated, policy_record, with_terms};
use crate::audit::record::{OnePass, SandboxAction};
use crate::audit::{Event, Folder};
use crate::error::Result;
use crate::link::Outcome;

/// So many names and passes keep a `carried` record well within the limit of a line.
const CARRIED_AT_ONCE: usize = 2000;
/// Any other pass has its budget carried, and its terms recorded again when it is next used.
const TERMS_REPEATED: usize = 10_000;
const TERMS_AT_ONCE: usize = 500;

impl StateWriter {
    pub fn rotate_log(&mut self) -> Result<Outcome> {
        self.require_running()?;
        if !self.log.is_sealed() {
            self.restate()?;
            self.close()?;
            self.policies.keys().try_for_each(|policy| self.log.policy(*policy).map(drop))?;
        }
        let end = self.number_for_gate(self.log.next_seq());
        let rotation = self.log.rotate()?;
        self.log_starts.push(end);
        self.usage.note_new_log();
        self.unrestated = Some(Unrestated { snapshots_in: Folder::at(&rotation.sealed) });
        self.restate()?;
        self.close()?;
        Ok(Outcome::LogRotated { sealed: rotation.sealed, key: rotation.key })
    }

    /// Until this has succeeded, the log takes no other record. Saying any of it twice does no harm.
    pub fn restate(&mut self) -> Result<()> {
        let Some(unrestated) = self.unrestated.take() else { return Ok(()) };
        let restated = self.restate_lists(&unrestated.snapshots_in).and_then(|()| self.restate_passes());
        if let Err(error) = &restated {
            self.unrestated = Some(unrestated);
            self.note_fault(Some(error));
        }
        restated
    }

    fn restate_lists(&mut self, snapshots_in: &Folder) -> Result<()> {
        self.policies.keys().try_for_each(|policy| self.log.save_policy(&snapshots_in.policy(*policy)?).map(drop))?;
        let lists: Vec<_> = self.lists.iter().map(|(list, in_force)| policy_record(list, Some(in_force))).collect();
        self.append(lists).map(drop)
    }

    /// In batches of a bounded size. The last `carried` record says that it is the last, and there is always one.
    fn restate_passes(&mut self) -> Result<()> {
        let now = Timestamp::now();
        for ids in self.usage.worth_repeating(TERMS_REPEATED, now).chunks(TERMS_AT_ONCE) {
            let passes: Vec<_> = ids.iter().filter_map(|id| self.usage.pass(*id)).collect();
            self.append(passes.iter().map(|pass| with_terms(SandboxAction::Opened, pass)))?;
        }
        self.append(self.controls.lockdown.then(|| self.lockdown_record()))?;
        let (mut after, mut next_account, ended) = (Bound::<String>::Unbounded, 0, self.usage.ended(now));
        let mut last_pass = Bound::<OnePass>::Unbounded;
        loop {
            let revoked = self.controls.revoked.range((after.clone(), Bound::Unbounded)).take(CARRIED_AT_ONCE);
            let revoked: BTreeMap<_, _> = revoked.map(|(name, until)| (name.clone(), *until)).collect();
            after = revoked.last_key_value().map_or(after, |(name, _)| Bound::Excluded(name.clone()));
            let revoked_passes = self.revoked_passes.live().range((last_pass.clone(), Bound::Unbounded));
            let revoked_passes = Vec::from_iter(revoked_passes.take(CARRIED_AT_ONCE).cloned());
            last_pass = revoked_passes.last().cloned().map_or(last_pass, Bound::Excluded);
            let Budgets { spent, latest } = self.usage.budgets(&mut next_account, CARRIED_AT_ONCE, now);
            let (rotated, lapsed) = (self.controls.key_rotated, self.revoked_passes.lapsed());
            let more = [revoked.len(), revoked_passes.len(), spent.len()].contains(&CARRIED_AT_ONCE);
            // Not by `append`: the accounts have nothing to learn from it.
            self.log.append([Event::Carried {
                revoked,
                revoked_passes,
                lapsed,
                rotated,
                spent,
                latest,
                ended,
                more,
                running: self.has_started && !more,
            }])?;
            if !more {
                return Ok(());
            }
        }
    }
}
