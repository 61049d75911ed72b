//! The audit log: records, the Merkle tree over them, and signed checkpoints.

pub mod record;

pub use self::record::{Decision, Event, Reason, Record};
use crate::error::Result;

/// Somewhere that records go: the log itself, or the running door that holds it.
pub trait Sink: Send + Sync {
    /// Blocks until `events` are on disk.
    fn record(&self, events: Vec<Event>) -> Result<()>;
}
