//! The audit log: records, the Merkle tree over them, and signed checkpoints.

mod chain;
mod checkpoint;
mod edge;
mod excerpt;
mod folder;
mod gzip;
pub mod index;
mod keys;
mod leaves;
mod line;
mod log;
mod note;
pub mod proof;
pub mod reader;
pub mod record;
mod records;
mod recovery;
mod ring;
mod rotation;
pub mod sealed;
mod segment;
mod signer;
mod stored;
mod tree;
pub mod verify;

pub use self::checkpoint::Checkpoint;
pub use self::folder::Folder;
pub use self::keys::VerifierKey;
pub use self::log::Log;
pub use self::note::Note;
pub use self::record::{Decision, Event, Reason, Record};
pub use self::records::{records, records_from};
pub use self::ring::Ring;
pub use self::rotation::between_rotations;
pub use self::signer::Signer;
pub use self::stored::Stored;
use crate::error::Result;

/// Somewhere that records go: the log itself, or the running door that holds it.
pub trait Sink: Send + Sync {
    /// Blocks until `events` are on disk.
    fn record(&self, events: Vec<Event>) -> Result<()>;
}
