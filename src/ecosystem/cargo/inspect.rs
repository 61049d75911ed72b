//! Build-time code in crates.
