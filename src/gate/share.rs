//! How many connections are open, in all and of each client, and how fast a client is refused. Each check and its
//! count are one step, so two event loops cannot both take the last place.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use tracing_mutex::parkinglot::Mutex;

use crate::config::Limits;

/// So long a run of refusals goes at once.
const BURST: Duration = Duration::from_secs(1);

/// What one pass, or one address, is using.
#[derive(Default)]
pub struct Share {
    connections: AtomicU32,
    /// When its refusals so far will have been paid for, at its rate.
    refusals_paid: Mutex<Option<Instant>>,
}

pub struct Places {
    taken: Mutex<u64>,
    /// What the limit on descriptors leaves for connections.
    most: u64,
}

/// One connection or stream, counted in all and against a share.
pub struct Place {
    /// Over a limit when it was taken: it gets one refusal.
    pub crowded: bool,
    share: RefCell<Arc<Share>>,
    /// `None` once it is given up.
    among: Cell<Option<&'static Places>>,
}

impl Share {
    /// Counts a refusal, and says how long to hold it back.
    pub fn refuse(&self, per_second: u32) -> Duration {
        add_refusal(&mut self.refusals_paid.lock(), per_second)
    }

    pub fn owes(&self, now: Instant) -> bool {
        self.refusals_paid.lock().is_some_and(|paid| paid > now)
    }

    /// Counts a refusal, unless the client is past its rate already.
    fn try_refuse(&self, per_second: u32) -> bool {
        let mut paid = self.refusals_paid.lock();
        let is_within_rate = paid.is_none_or(|paid| paid <= Instant::now() + BURST);
        if is_within_rate {
            add_refusal(&mut paid, per_second);
        }
        is_within_rate
    }

    fn try_enter(&self, limits: &Limits) -> bool {
        let one_more = |count| (count < limits.connections_per_identity.get()).then(|| count + 1);
        self.connections.try_update(Ordering::SeqCst, Ordering::SeqCst, one_more).is_ok()
    }

    fn leave(&self) {
        self.connections.fetch_sub(1, Ordering::SeqCst);
    }
}

fn add_refusal(paid: &mut Option<Instant>, per_second: u32) -> Duration {
    let now = Instant::now();
    let until = paid.map_or(now, |paid| paid.max(now)) + Duration::from_secs(1) / per_second;
    *paid = Some(until);
    (until - now).saturating_sub(BURST)
}

impl Places {
    pub fn new(most: u64) -> Self {
        Self { taken: Mutex::new(0), most }
    }

    /// Past a limit a client is told so, at its rate of refusals; the rest get no place, and are closed unanswered.
    pub fn take(&'static self, share: Arc<Share>, limits: &Limits) -> Option<Place> {
        let mut taken = self.taken.lock();
        let crowded = *taken >= self.most.min(limits.connections.get().into()) || !share.try_enter(limits);
        if crowded {
            if !share.try_refuse(limits.refusals_per_second.get()) {
                return None;
            }
            share.connections.fetch_add(1, Ordering::SeqCst);
        }
        *taken += 1;
        Some(Place { crowded, share: RefCell::new(share), among: Cell::new(Some(self)) })
    }
}

impl Place {
    pub fn share(&self) -> Arc<Share> {
        self.share.borrow().clone()
    }

    /// Counts against `share` from now on, if that has room for it.
    pub fn join(&self, share: &Arc<Share>, limits: &Limits) -> bool {
        if !Arc::ptr_eq(&self.share.borrow(), share) {
            if self.among.get().is_none() || !share.try_enter(limits) {
                return false;
            }
            self.share.replace(share.clone()).leave();
        }
        true
    }

    /// How many connections its client has, this one included.
    pub fn siblings(&self) -> u32 {
        self.share.borrow().connections.load(Ordering::SeqCst)
    }

    pub fn give_up(&self) {
        if let Some(places) = self.among.take() {
            self.share.borrow().leave();
            *places.taken.lock() -= 1;
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.give_up();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_that_race_for_places_get_exactly_as_many_as_there_are() {
        let limits = Limits { connections_per_identity: 500.try_into().unwrap(), ..Limits::default() };
        for (most, expected) in [(100_000, 500), (300, 300)] {
            let (places, share): (&'static _, Arc<Share>) = (Box::leak(Box::new(Places::new(most))), Arc::default());
            let take = || Vec::from_iter((0..1000).filter_map(|_| places.take(share.clone(), &limits)));
            let taken: Vec<_> = std::thread::scope(|scope| {
                [(); 4].map(|()| scope.spawn(take)).into_iter().flat_map(|thread| thread.join().unwrap()).collect()
            });
            assert_eq!(taken.iter().filter(|place| !place.crowded).count(), expected);
            taken.iter().step_by(2).for_each(Place::give_up);
            drop(taken);
            assert_eq!((*places.taken.lock(), share.connections.load(Ordering::SeqCst)), (0, 0));
        }
    }
}
