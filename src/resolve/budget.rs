//! A limit on a total. A limit on each page or entry bounds nothing where an input says how many there are.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::error::{Error, Result};

pub struct Budget {
    spent: Arc<AtomicUsize>,
    limit: usize,
    refusal: String,
}

/// A part of a budget, which goes back when this is dropped.
pub struct Share {
    spent: Arc<AtomicUsize>,
    cost: usize,
}

impl Budget {
    /// `refusal` names the cause and the next step.
    pub fn new(limit: usize, refusal: String) -> Self {
        Self { spent: Arc::default(), limit, refusal }
    }

    /// One of bytes. `what` is a plural.
    pub fn of_memory(mebibytes: usize, what: impl Display, advice: &str) -> Self {
        Self::new(mebibytes << 20, format!("{what} are over the limit of {mebibytes} MiB of memory. {advice}"))
    }

    pub fn spend(&self, cost: usize) -> Result<()> {
        self.spend_beyond(0, cost)
    }

    /// For things of which a list may need any number. Each brings an allowance, and what it leaves of that makes up for
    /// earlier ones that took more.
    pub fn spend_beyond(&self, allowance: usize, cost: usize) -> Result<()> {
        let after =
            |spent: usize| Some(spent.saturating_add(cost).saturating_sub(allowance)).filter(|it| *it <= self.limit);
        self.spent.fetch_update(Relaxed, Relaxed, after).map(drop).map_err(|_| Error::failed(&self.refusal))
    }

    /// For what is dropped before the budget is.
    pub fn share(&self, cost: usize) -> Result<Share> {
        self.spend(cost).map(|()| Share { spent: self.spent.clone(), cost })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.spent.fetch_sub(self.cost, Relaxed);
    }
}

/// About how many bytes JSON takes once it is parsed. Each value has an allocation, however short it is.
pub fn json_weight(text: &str) -> usize {
    let count = |byte| memchr::memchr_iter(byte, text.as_bytes()).count();
    text.len() + 96 * count(b',') + 128 * count(b'[') + 512 * count(b'{')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_costs_nothing_and_a_share_goes_back() {
        let budget = Budget::new(10, String::new());
        let share = budget.share(6).unwrap();
        assert!(budget.spend(5).is_err() && budget.spend(4).is_ok() && budget.spend(1).is_err());
        drop(share);
        assert!(budget.spend(6).is_ok());
    }

    #[test]
    fn an_allowance_pays_for_earlier_things_and_not_for_later_ones() {
        let budget = Budget::new(10, String::new());
        let outcomes = [0, 0, 16, 15, 6, 4, 6].map(|cost| budget.spend_beyond(5, cost).is_ok());
        assert_eq!(outcomes, [true, true, false, true, false, true, true]);
    }
}
