//! Allowing and locking.
