//! Reviewing what a lock pins: its install-time code, its changes, its advisories, and what it lacks.

mod inspector;

pub use self::inspector::{Inspected, Inspector};
