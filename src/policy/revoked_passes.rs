//! Passes that were revoked one by one. Unlike a name, each has a known expiry, after which it can be forgotten.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::pass::Pass;
use crate::audit::record::{Latest, OnePass};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RevokedPasses {
    /// The first to expire comes first.
    live: BTreeSet<OnePass>,
    /// Stands in for those that were dropped: a pass within both of its times has ended, whatever the clock says.
    /// The time of issue keeps a clock that once jumped ahead from ending passes that are minted later.
    lapsed: Option<Latest>,
}

impl RevokedPasses {
    /// Says whether that is news.
    pub fn add(&mut self, pass: OnePass) -> bool {
        !self.has_lapsed(pass.issued, pass.expires) && self.live.insert(pass)
    }

    /// Whether it was revoked, or has expired as surely as one that was.
    pub fn ends(&self, pass: &Pass) -> bool {
        self.has_lapsed(pass.issued, pass.expires) || self.names(pass)
    }

    pub fn names(&self, pass: &Pass) -> bool {
        self.live.contains(&pass.in_short())
    }

    /// Drops those that have expired by `now`, and says how many.
    pub fn prune(&mut self, now: Timestamp) -> usize {
        let before = self.live.len();
        while self.live.first().is_some_and(|pass| pass.expires <= now) {
            let dropped = self.live.pop_first();
            self.lapse(dropped.map(|OnePass { issued, expires, .. }| Latest { issued, expires }));
        }
        before - self.live.len()
    }

    /// For when every pass that was issued up to `until` has ended by other means.
    pub fn drop_issued_by(&mut self, until: Option<Timestamp>) {
        self.live.retain(|pass| Some(pass.issued) > until);
    }

    pub fn lapse(&mut self, more: Option<Latest>) {
        let later = |a: Latest, b: Latest| Latest { issued: a.issued.max(b.issued), expires: a.expires.max(b.expires) };
        self.lapsed = self.lapsed.into_iter().chain(more).reduce(later);
    }

    pub fn lapsed(&self) -> Option<Latest> {
        self.lapsed
    }

    pub fn live(&self) -> &BTreeSet<OnePass> {
        &self.live
    }

    pub fn is_unused(&self) -> bool {
        self.live.is_empty() && self.lapsed.is_none()
    }

    fn has_lapsed(&self, issued: Timestamp, expires: Timestamp) -> bool {
        self.lapsed.is_some_and(|lapsed| issued <= lapsed.issued && expires <= lapsed.expires)
    }
}
