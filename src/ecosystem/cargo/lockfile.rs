//! Cargo.lock.
