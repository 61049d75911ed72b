//! Turns events into the lines of a segment.

use std::io::Write;

use jiff::Timestamp;

use super::Event;
use super::reader::LINE_LIMIT;
use crate::error::{Error, Result};

/// Writes what serialising a [`Record`](super::Record) would, but formats the time once for the batch.
pub(super) fn write_lines(
    lines: &mut Vec<u8>,
    first: u64,
    time: Timestamp,
    events: impl IntoIterator<Item = Event>,
) -> Result<()> {
    let time = format!("{time:.6}");
    for (event, seq) in events.into_iter().zip(first..) {
        let start = lines.len();
        write!(lines, r#"{{"seq":{seq},"time":"{time}""#).expect("a vector takes every write");
        let brace = lines.len();
        serde_json::to_writer(&mut *lines, &event).expect("an event has only text keys");
        lines[brace] = b',';
        lines.push(b'\n');
        if lines.len() - start > LINE_LIMIT {
            return Err(Error::failed("a record would be over the limit of 1 MiB"));
        }
    }
    Ok(())
}
