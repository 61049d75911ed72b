//! Sends records to the keeper in batches, and wakes each request when its record is on disk.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;

use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::sync::{Notify, oneshot};
use tokio_util::codec::FramedRead;

use super::vigil::Vigil;
use crate::link::{Entry, Receipt, frame};

#[derive(Default)]
pub struct Recorder {
    unsent: RefCell<Vec<u8>>,
    waiting: RefCell<VecDeque<oneshot::Sender<Recorded>>>,
    has_unsent: Notify,
}

/// Evidence that a request's record is on disk.
pub struct Recorded(u64);

impl Recorded {
    pub fn seq(&self) -> u64 {
        self.0
    }
}

impl Recorder {
    /// Queues `entry` at once. The receiver fails if the log could not be written.
    pub fn record(&self, entry: &Entry) -> oneshot::Receiver<Recorded> {
        let mut unsent = self.unsent.borrow_mut();
        if unsent.is_empty() {
            self.has_unsent.notify_one();
        }
        frame::write(entry, &mut unsent);
        let (done, recorded) = oneshot::channel();
        self.waiting.borrow_mut().push_back(done);
        recorded
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.borrow().is_empty()
    }

    /// Returns when the link closes.
    pub async fn run(&self, mut link: UnixStream) -> io::Result<()> {
        let (reader, mut writer) = link.split();
        let vigil = Vigil::default();
        let sending = async {
            let mut batch = Vec::new();
            loop {
                self.has_unsent.notified().await;
                std::mem::swap(&mut batch, &mut self.unsent.borrow_mut());
                writer.write_all(&batch).await?;
                batch.clear();
                vigil.keep(|| if self.unsent.borrow().is_empty() { self.waiting.borrow().len() } else { 0 }).await;
            }
        };
        let receiving = async {
            let mut receipts = FramedRead::new(reader, frame::codec(64));
            while let Some(bytes) = receipts.next().await {
                let receipt: Receipt = frame::read(&bytes?)?;
                vigil.note_sync(receipt.sync);
                for (offset, done) in self.waiting.borrow_mut().drain(..receipt.entries).enumerate() {
                    if let Some(first) = receipt.first_seq {
                        let _ = done.send(Recorded(first + offset as u64));
                    }
                }
            }
            Ok(())
        };
        tokio::select! {
            biased;
            ended = sending => ended,
            ended = receiving => ended,
        }
    }
}
