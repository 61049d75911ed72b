//! Editing allowlists, and turning their rules into pins.
//!
//! A [`Transaction`] holds the folder of allowlists against other commands, and writes nothing until all has succeeded.

mod cargo;
mod edit;
mod files;
mod hashes;
mod inputs;
mod job;
mod oci;
mod outcome;
mod project;
mod pypi;
mod request;
mod session;
mod spec;
mod transaction;

pub use self::inputs::stale;
pub use self::outcome::Outcome;
pub use self::project::with_groups;
pub use self::spec::{Spec, SpecTerms};
pub use self::transaction::{Locked, Options, Transaction};
