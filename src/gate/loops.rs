//! How the first event loop gives work to any of them.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{Barrier, mpsc, oneshot};
use tokio::task::spawn_local;

use super::Gate;

type Job = Box<dyn FnOnce(&'static Gate) + Send>;
pub type Inbox = mpsc::UnboundedReceiver<Job>;

/// Each loop does its jobs in the order in which they were given.
pub struct Loops {
    jobs: Vec<mpsc::UnboundedSender<Job>>,
    turns: AtomicUsize,
    pub drained: Barrier,
}

impl Loops {
    pub fn new(count: usize) -> (Self, Vec<Inbox>) {
        let (jobs, inboxes) = (0..count).map(|_| mpsc::unbounded_channel()).unzip();
        (Self { jobs, turns: AtomicUsize::new(0), drained: Barrier::new(count) }, inboxes)
    }

    /// The loop that gets the next connection. They take turns, where the kernel would favour one that is awake.
    pub fn next_turn(&self) -> usize {
        self.turns.fetch_add(1, Ordering::Relaxed) % self.jobs.len()
    }

    pub fn give(&self, number: usize, job: impl FnOnce(&'static Gate) + Send + 'static) {
        // A loop that has ended takes the process with it.
        let _ = self.jobs[number].send(Box::new(job));
    }

    pub fn give_each(&self, job: impl FnOnce(&'static Gate) + Clone + Send + 'static) {
        (0..self.jobs.len()).for_each(|number| self.give(number, job.clone()));
    }

    /// Returns once every loop has done all its jobs so far, and the connections that those cut have closed.
    pub async fn settle(&self) -> io::Result<()> {
        let ask = |number| {
            let (settle, settled) = oneshot::channel();
            // A new task queues behind those that were aborted.
            self.give(number, |_| drop(spawn_local(async move { settle.send(()) })));
            settled
        };
        for settled in Vec::from_iter((0..self.jobs.len()).map(ask)) {
            settled.await.map_err(|_| io::Error::other("an event loop has ended"))?;
        }
        Ok(())
    }
}

pub async fn do_jobs(gate: &'static Gate, mut inbox: Inbox) {
    while let Some(job) = inbox.recv().await {
        job(gate);
    }
}
