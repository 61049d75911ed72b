//! Choosing crates.
