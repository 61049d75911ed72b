//! Keeps the gate's core awake while a crowd waits for a quick disk.
//!
//! Waking an idle core takes about as long as such a sync, above all in a virtual machine, and the kernel then
//! tends to run the gate and the keeper on the one core that is awake.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// Fewer waiting requests than this are no load, and are not worth a core.
const CROWD: usize = 8;
/// The longest wait that is spent awake. A disk that is slower than this is slept through.
const LONGEST: Duration = Duration::from_millis(1);
/// A turn that was given away for this long went to other work, behind which a sleeper would not have had to queue.
const TAKEN: Duration = Duration::from_micros(1500);
/// So that such turns cost at most a sixteenth of the time.
const REST_FACTOR: u32 = 16;

#[derive(Default)]
pub struct BusyPoll {
    disk_is_quick: Cell<bool>,
    resting_until: Cell<Option<Instant>>,
}

impl BusyPoll {
    pub fn note_sync(&self, took: Duration) {
        self.disk_is_quick.set(took < LONGEST);
    }

    /// Lets every other task and thread run, and never sleeps, for as long as `waiting` counts a crowd.
    pub async fn spin_while(&self, waiting: impl Fn() -> usize) {
        let start = Instant::now();
        if !self.disk_is_quick.get() || self.resting_until.get().is_some_and(|until| start < until) {
            return;
        }
        while waiting() >= CROWD && start.elapsed() < LONGEST {
            let given = Instant::now();
            std::thread::yield_now();
            let away = given.elapsed();
            if away > TAKEN {
                self.resting_until.set(Some(given + away * REST_FACTOR));
            }
            tokio::task::yield_now().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn only_a_crowd_at_a_quick_disk_keeps_it_and_never_for_good() {
        let poll = BusyPoll::default();
        poll.note_sync(LONGEST);
        assert!(poll.spin_while(|| unreachable!("the disk is slow")).now_or_never().is_some());
        poll.note_sync(Duration::ZERO);
        assert!(poll.spin_while(|| CROWD - 1).now_or_never().is_some());
        let start = Instant::now();
        poll.spin_while(|| CROWD).await;
        assert!(start.elapsed() >= LONGEST);
    }
}
