//! The accounts, as `door sandbox list` shows them.

use jiff::Timestamp;

use super::{KEEP_EXPIRED, PassUsage};
use crate::link::{SandboxState, SandboxStatus};
use crate::policy::RevokedPasses;
use crate::policy::pass::{Controls, Pass, Spent};

impl PassUsage {
    /// Those of one name, or about `count` of all from the cursor `from` on, in no order; and the next cursor.
    pub fn list(
        &mut self,
        controls: &Controls,
        passes: &RevokedPasses,
        name: Option<&str>,
        (from, count): (u32, usize),
    ) -> (Vec<SandboxStatus>, Option<u32>) {
        let (mut slots, next) = match name {
            Some(name) => (self.accounts.named(name).collect(), None),
            None => self.accounts.page(from, count),
        };
        let now = Timestamp::now();
        let is_over = self.is_over(now);
        slots.retain(|slot| !is_over(&self.accounts[*slot]));
        let seen = |slot| Some(status(self.terms(slot)?, self.accounts[slot].spent, controls, passes, now));
        let mut found: Vec<_> = slots.into_iter().filter_map(seen).collect();
        if from == 0 {
            let revoked: Box<dyn Iterator<Item = (&String, &Timestamp)>> = match name {
                Some(name) => Box::new(controls.revoked.get_key_value(name).into_iter()),
                None => Box::new(controls.revoked.iter()),
            };
            let unseen = revoked.filter(|(name, until)| {
                now.duration_since(**until).as_secs() < i64::from(KEEP_EXPIRED)
                    && self.accounts.named(name).all(|slot| is_over(&self.accounts[slot]))
            });
            found.extend(unseen.map(|(name, _)| SandboxStatus { name: name.clone(), ..SandboxStatus::default() }));
        }
        (found, next)
    }
}

fn status(pass: Pass, spent: Spent, controls: &Controls, passes: &RevokedPasses, now: Timestamp) -> SandboxStatus {
    SandboxStatus {
        state: match () {
            () if controls.revokes(&pass) || passes.names(&pass) => SandboxState::Revoked,
            () if pass.expires <= now || passes.ends(&pass) => SandboxState::Expired,
            () if !pass.affords(spent, 0) => SandboxState::Spent,
            () => SandboxState::Active,
        },
        name: pass.name,
        pass: Some(pass.id.to_string()),
        list: Some(pass.list),
        requests: spent.requests,
        bytes: spent.bytes,
        max_requests: Some(pass.max_requests),
        max_bytes: pass.max_bytes,
        labels: pass.labels,
        issued: Some(pass.issued),
        expires: Some(pass.expires),
    }
}
