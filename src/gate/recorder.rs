//! Sends records to the keeper in batches, and wakes each request when its record is on disk.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;

use futures_util::StreamExt;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::sync::{Notify, oneshot};
use tokio_util::codec::FramedRead;

use super::delivery::Delivery;
use crate::link::{Entry, Receipt, frame};

#[derive(Default)]
pub struct Recorder {
    unsent: RefCell<Vec<u8>>,
    waiting: RefCell<VecDeque<Waiting>>,
    has_unsent: Notify,
}

/// The delivery learns of its record even if its connection has ended meanwhile.
type Waiting = (oneshot::Sender<Recorded>, Option<Rc<Delivery>>);

/// Evidence that a request's record is on disk.
pub struct Recorded(());

impl Recorder {
    /// Queues `entry` at once. The receiver fails if the log could not be written.
    pub fn record(&self, entry: &Entry, delivery: Option<Rc<Delivery>>) -> oneshot::Receiver<Recorded> {
        let mut unsent = self.unsent.borrow_mut();
        if unsent.is_empty() {
            self.has_unsent.notify_one();
        }
        frame::write(entry, &mut unsent);
        let (done, recorded) = oneshot::channel();
        self.waiting.borrow_mut().push_back((done, delivery));
        recorded
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.borrow().is_empty()
    }

    /// Returns when the link closes.
    pub async fn run(&self, mut link: UnixStream) -> io::Result<()> {
        let (reader, mut writer) = link.split();
        let sending = async {
            let mut batch = Vec::new();
            loop {
                self.has_unsent.notified().await;
                std::mem::swap(&mut batch, &mut self.unsent.borrow_mut());
                writer.write_all(&batch).await?;
                batch.clear();
            }
        };
        let receiving = async {
            let mut receipts = FramedRead::new(reader, frame::codec(64));
            while let Some(bytes) = receipts.next().await {
                let receipt: Receipt = frame::read(&bytes?)?;
                for offset in 0..receipt.entries as u64 {
                    // One at a time, since dropping a delivery may queue a record.
                    let (done, delivery) = self.waiting.borrow_mut().pop_front().ok_or(io::ErrorKind::InvalidData)?;
                    if let Some(first) = receipt.first_seq {
                        delivery.inspect(|delivery| delivery.request.set(Some(first + offset)));
                        let _ = done.send(Recorded(()));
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
