//! What the door tells its operator on standard error, as text or as JSON Lines.

use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use jiff::Timestamp;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use serde_json::json;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// What a pipe that can be written to is sure to take.
const PIECE: usize = 512;
const READER_WAIT: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };

/// Since the last that was written.
static DROPPED: AtomicU64 = AtomicU64::new(0);
static FORMAT: OnceLock<Format> = OnceLock::new();

/// Standard error for a running door, where a reader that has stalled must not hold up an alert or a switch.
struct NeverBlocking;

/// JSON always has times. So has text if the door `is_serving`.
pub fn start(format: Format, is_serving: bool) {
    let writer = if is_serving { BoxMakeWriter::new(|| NeverBlocking) } else { BoxMakeWriter::new(io::stderr) };
    let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false).log_internal_errors(false);
    let lines = lines.with_ansi(io::stderr().is_terminal());
    let lines = match format {
        Format::Json => lines.json().flatten_event(true).boxed(),
        Format::Text if is_serving => lines.boxed(),
        Format::Text => lines.without_time().boxed(),
    };
    let _ = FORMAT.set(format);
    // Libraries would tell of each retry, and quote addresses and answers as they came.
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("necessary_door", Level::INFO)).init();
}

impl Write for NeverBlocking {
    /// `message` is a whole one.
    fn write(&mut self, message: &[u8]) -> io::Result<usize> {
        let mut stderr = io::stderr().lock();
        let dropped = DROPPED.load(Ordering::Relaxed);
        let (notice, wait) =
            if dropped > 0 { (notice(dropped), Timespec::default()) } else { (String::new(), READER_WAIT) };
        for piece in [notice.as_bytes(), message].concat().chunks(PIECE) {
            if retry_on_intr(|| poll(&mut [PollFd::new(&stderr, PollFlags::OUT)], Some(&wait))) == Ok(0) {
                DROPPED.store(dropped + 1, Ordering::Relaxed);
                return Ok(message.len());
            }
            stderr.write_all(piece)?;
        }
        DROPPED.store(0, Ordering::Relaxed);
        Ok(message.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// It starts a line of its own, since the last may have been cut.
fn notice(dropped: u64) -> String {
    let text = format!("standard error went unread, so {dropped} messages were dropped. The log has every alert");
    match FORMAT.get() {
        Some(Format::Json) => {
            format!("\n{}\n", json!({"timestamp": Timestamp::now(), "level": "WARN", "message": text}))
        }
        _ => format!("\n{text}\n"),
    }
}
