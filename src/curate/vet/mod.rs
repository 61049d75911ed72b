//! Reviewing what a lock pins: its install-time code, its changes, its advisories, and what it lacks.

pub mod code;
pub mod diff;
pub mod explain;
mod inspector;
mod needed;
mod osv;
mod pending;
mod pin;
mod remedy;
pub mod scan;
pub mod suggest;

pub use self::inspector::Inspector;
pub use self::pending::{Pending, pending};
pub use self::pin::Pin;
pub use self::remedy::command;
