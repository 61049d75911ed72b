//! The keeper's way to whichever gate is running.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, mpsc, oneshot};
use tracing_mutex::parkinglot::Mutex;

use crate::digest::Digest;
use crate::link::ToGate;

/// More than a start with the most lists queues. A gate that lets it fill has stopped reading.
const QUEUE_LIMIT: usize = 1 << 17;
const SYNC_WAIT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Channel(Mutex<Option<Attached>>);

struct Attached {
    queue: mpsc::Sender<Outgoing>,
    syncing: VecDeque<oneshot::Sender<()>>,
    stuck: Arc<Notify>,
}

pub enum Outgoing {
    Message(ToGate),
    /// Read from the log when its turn comes, so that all snapshots are never in memory together.
    Table(Digest),
}

impl Channel {
    /// Starts a queue for a new gate. The `Notify` says that this gate must be replaced.
    pub fn attach(&self) -> (mpsc::Receiver<Outgoing>, Arc<Notify>) {
        let ((queue, outgoing), stuck) = (mpsc::channel(QUEUE_LIMIT), Arc::new(Notify::new()));
        *self.0.lock() = Some(Attached { queue, syncing: VecDeque::new(), stuck: stuck.clone() });
        (outgoing, stuck)
    }

    /// Only once the gate is dead: that is what releases those who wait for it.
    pub fn detach(&self) {
        *self.0.lock() = None;
    }

    /// With no gate, nothing is lost: the next is told everything before it opens.
    pub fn send(&self, outgoing: Outgoing) {
        if let Some(gate) = &*self.0.lock() {
            gate.send(outgoing);
        }
    }

    pub fn tell(&self, message: ToGate) {
        self.send(Outgoing::Message(message));
    }

    /// Returns once the gate has all that it was told, or is dead.
    pub async fn sync(&self) {
        let (done, mut synced) = oneshot::channel();
        let stuck = match &mut *self.0.lock() {
            Some(gate) => {
                gate.syncing.push_back(done);
                gate.send(Outgoing::Message(ToGate::Sync));
                gate.stuck.clone()
            }
            None => return,
        };
        if tokio::time::timeout(SYNC_WAIT, &mut synced).await.is_err() {
            stuck.notify_one();
            let _ = synced.await;
        }
    }

    /// Whether anyone had asked.
    pub fn synced(&self) -> bool {
        self.0.lock().as_mut().and_then(|gate| gate.syncing.pop_front()).map(|done| done.send(())).is_some()
    }
}

impl Attached {
    fn send(&self, outgoing: Outgoing) {
        if self.queue.try_send(outgoing).is_err() {
            self.stuck.notify_one();
        }
    }
}
