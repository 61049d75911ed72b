//! Takes a request out of its pass's budget. The check and the count are one step, so requests on different loops
//! cannot both have the last of it.

use std::sync::atomic::Ordering;

use super::clients::Identity;
use crate::audit::Reason;
use crate::policy::pass::Spent;

/// What a client has paid for a request that is not on record yet.
pub struct Charge {
    identity: Identity,
    cost: Spent,
    /// Whether the budget had room for it. A refusal is counted either way.
    pub was_afforded: bool,
}

impl Charge {
    /// `None`, and nothing is counted, if the budget has no room for it.
    pub fn for_grant(identity: &Identity, bytes: u64) -> Option<Self> {
        Some(Self::take(identity, Reason::Pinned, bytes)).filter(|charge| charge.was_afforded)
    }

    pub fn for_refusal(identity: &Identity, reason: Reason) -> Self {
        Self::take(identity, reason, 0)
    }

    fn take(identity: &Identity, reason: Reason, bytes: u64) -> Self {
        let (mut cost, mut was_afforded) = (Spent::default(), true);
        cost.charge(reason, bytes);
        if let Some(held) = identity.pass() {
            let mut spent = held.spent.lock();
            was_afforded = held.pass.affords(*spent, bytes);
            if was_afforded || reason != Reason::Pinned {
                spent.charge(reason, bytes);
                held.unrecorded.fetch_add(1, Ordering::SeqCst);
            }
        }
        Self { identity: identity.clone(), cost, was_afforded }
    }

    /// Refunds what got no record.
    pub fn settle(self, is_recorded: bool) {
        let Some(held) = self.identity.pass() else { return };
        if !is_recorded {
            let mut spent = held.spent.lock();
            spent.requests = spent.requests.saturating_sub(self.cost.requests);
            spent.bytes = spent.bytes.saturating_sub(self.cost.bytes);
        }
        held.unrecorded.fetch_sub(1, Ordering::SeqCst);
    }
}
