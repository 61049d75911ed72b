//! Writes `fetch` records. Those that come while one is being synced share the next sync.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::blocking;
use super::fault::Fault;
use crate::audit::{Event, Sink};
use crate::error::Result;

pub struct Recorder(Arc<Queue>);

struct Queue {
    waiting: Mutex<Vec<(Event, oneshot::Sender<Result<()>>)>>,
    sink: Mutex<Arc<dyn Sink>>,
}

impl Recorder {
    pub fn new(sink: Arc<dyn Sink>) -> Self {
        Self(Arc::new(Queue { waiting: Mutex::default(), sink: Mutex::new(sink) }))
    }

    /// Returns once the record is on disk.
    pub async fn record(&self, event: Event) -> Result<(), Fault> {
        let (done, written) = oneshot::channel();
        self.0.waiting.lock().push((event, done));
        let queue = self.0.clone();
        blocking(move || queue.flush()).await?;
        let outcome = written.await.map_err(|_| Fault::lasting("the log's writer stopped. Try again"))?;
        Ok(outcome.map_err(|error| error.context("the download cannot be recorded, so it was thrown away"))?)
    }
}

impl Queue {
    fn flush(&self) {
        let sink = self.sink.lock();
        let batch = std::mem::take(&mut *self.waiting.lock());
        let (events, waiters): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        if !events.is_empty() {
            let outcome = sink.record(events);
            for waiter in waiters {
                // One that has left needs no answer.
                let _ = waiter.send(outcome.clone());
            }
        }
    }
}
