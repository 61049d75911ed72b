//! What the door tells its operator on standard error, as text or as JSON Lines.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

const READER_WAIT: Duration = Duration::from_millis(200);
const QUEUE_LIMIT: usize = 1000;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// A message, and where to say that it is written.
type Queued = (Vec<u8>, SyncSender<()>);

/// Standard error for a running door, where a reader that has stalled must not hold up an alert or a switch. A message
/// is still waited for while the reader keeps up, so that a crash loses none.
struct Queue {
    messages: SyncSender<Queued>,
    is_stalled: AtomicBool,
    dropped: AtomicU64,
}

/// JSON always has times. So has text if the door `is_serving`.
pub fn start(format: Format, is_serving: bool) {
    let writer = if is_serving { BoxMakeWriter::new(Queue::start()) } else { BoxMakeWriter::new(io::stderr) };
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false).log_internal_errors(false);
    let lines = lines.with_ansi(io::stderr().is_terminal());
    let lines = match format {
        Format::Json => lines.json().flatten_event(true).boxed(),
        Format::Text if is_serving => lines.boxed(),
        Format::Text => lines.without_time().boxed(),
    };
    // Libraries would tell of each retry, and quote addresses and answers as they came.
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("necessary_door", Level::INFO)).init();
}

/// For an error that is written where nothing can be formatted. Its time is the command's start.
pub fn error_line(format: Format, message: &str) -> String {
    match format {
        Format::Text => format!("error: {message}"),
        Format::Json => {
            serde_json::json!({"timestamp": jiff::Timestamp::now(), "level": "ERROR", "message": message}).to_string()
        }
    }
}

impl Queue {
    fn start() -> Arc<Self> {
        let (messages, waiting) = sync_channel(QUEUE_LIMIT);
        let queue = Arc::new(Self { messages, is_stalled: false.into(), dropped: 0.into() });
        let own = queue.clone();
        std::thread::spawn(move || own.write_out(waiting));
        queue
    }

    fn write_out(&self, waiting: Receiver<Queued>) {
        for (message, written) in waiting {
            let _ = (io::stderr().write_all(&message), written.send(()));
            if let dropped @ 1.. = self.dropped.swap(0, Relaxed) {
                tracing::warn!(
                    "standard error went unread, so {dropped} messages were dropped. The log has every alert"
                );
            }
            self.is_stalled.store(false, Relaxed);
        }
    }
}

impl Write for &Queue {
    /// `message` is a whole one.
    fn write(&mut self, message: &[u8]) -> io::Result<usize> {
        let (written, wait) = sync_channel(1);
        if self.messages.try_send((message.to_vec(), written)).is_err() {
            self.dropped.fetch_add(1, Relaxed);
        } else if !self.is_stalled.load(Relaxed) && wait.recv_timeout(READER_WAIT).is_err() {
            self.is_stalled.store(true, Relaxed);
        }
        Ok(message.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
