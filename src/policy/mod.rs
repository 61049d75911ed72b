//! Allowlists, locks, and the decision that follows from them. Nothing here sees a socket or the clock.

pub mod allowlist;
mod approval;
mod compose;
mod denial;
mod hashes;
mod lists;
pub mod lock;
mod merge;
pub mod pass;
mod reach;
mod revoked_passes;
mod snapshot;
mod table;
#[cfg(test)]
mod tests;
mod wanted;

pub use self::allowlist::Allowlist;
pub use self::approval::{Approval, unapproved};
pub use self::compose::compose;
pub(crate) use self::compose::name_redacted_matches;
pub use self::denial::{Denial, list_flag};
pub use self::hashes::Hashes;
pub use self::lists::{List, Lists};
pub use self::lock::Lock;
pub use self::reach::reached;
pub use self::revoked_passes::RevokedPasses;
pub use self::snapshot::{Recorded, RecordedAnswer, Snapshot};
pub use self::table::{Content, Narrowing, Permit, Table};
pub use self::wanted::Wanted;
