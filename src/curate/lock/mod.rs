//! Editing allowlists, and turning their rules into pins.
//!
//! A [`Transaction`] holds the folder of allowlists against other commands, and writes nothing until all has succeeded.

mod edit;
mod freshness;
mod job;
#[cfg(test)]
mod lockfile_tests;
mod outcome;
mod request;
mod terms;
mod transaction;

pub use self::freshness::stale;
pub use self::outcome::Outcome;
pub use self::request::{empty_inputs, read_request};
pub use self::terms::SpecTerms;
pub use self::transaction::{Locked, Transaction};
pub use crate::model::Spec;
pub use crate::resolve::Options;
