//! Cargo.lock, versions 1 to 4.

use url::Url;

use crate::digest::Digest;

/// A crate from a registry.
#[derive(Debug, Clone)]
pub struct LockedCrate {
    pub name: String,
    pub version: String,
    /// Very old locks have none.
    pub sha256: Option<Digest>,
    /// The registry's index, without `sparse+` or credentials. `None` is crates.io.
    pub index: Option<Url>,
    /// Whether a local or git package depends on it, so that no index says on which platforms.
    pub direct: bool,
    pub place: String,
}
