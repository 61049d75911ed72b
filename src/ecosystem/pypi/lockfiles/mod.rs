//! Requirements files and Python locks.

use url::Url;
use uv_pep508::{MarkerTree, Requirement};

use crate::digest::Digest;

/// A release, and the only files of it that may be served. One name may have several.
#[derive(Debug, Clone)]
pub struct Pin {
    /// Both normalised.
    pub name: String,
    pub version: String,
    /// Never empty.
    pub hashes: Vec<Digest>,
    /// Where the release is needed. It asks about the environment only, never about extras or groups.
    pub marker: MarkerTree,
    /// The indexes that the file names for it, without credentials.
    pub indexes: Vec<Url>,
    pub place: String,
}

/// A requirement by name, never by URL.
#[derive(Debug, Clone)]
pub struct Unpinned {
    pub requirement: Requirement<Url>,
    pub indexes: Vec<Url>,
    pub place: String,
}
