//! Reviewing what a lock pins: its install-time code, its changes, its advisories, and what it lacks.

pub mod code;
mod coverage;
pub mod diff;
pub mod explain;
mod osv;
mod pending;
pub mod reach;
pub mod remedy;
pub mod scan;
pub mod suggest;

pub use self::coverage::{Composer, Coverage};
pub use self::pending::{Pending, pending, pending_in};
pub use self::remedy::command;
