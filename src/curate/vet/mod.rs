//! Reviewing what a lock pins: its install-time code, its changes, its advisories, and what it lacks.

pub mod code;
mod coverage;
pub mod diff;
pub mod explain;
mod inspector;
mod osv;
mod pending;
mod pin;
pub mod reach;
pub mod remedy;
pub mod scan;
pub mod suggest;
mod unused_crates;

pub use self::coverage::{Composer, Coverage};
pub use self::inspector::Inspector;
pub use self::pending::{Pending, pending, pending_in};
pub use self::pin::Pin;
pub use self::remedy::command;
