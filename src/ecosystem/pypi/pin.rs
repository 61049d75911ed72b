//! What a lock holds for a Python release.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::digest::{Blob, Digest};
use crate::ecosystem::{Ecosystem, Finding, Package, Via};

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Release {
    pub name: String,
    pub version: String,
    pub upstream: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub via: Vec<Via>,
    pub files: Vec<Distribution>,
}

/// A wheel or an sdist.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Distribution {
    pub name: String,
    pub sha256: Digest,
    pub size: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uploaded: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub requires_python: Option<String>,
    /// The reason, which may be empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub yanked: Option<String>,
    /// The wheel's own `METADATA` file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Blob>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

impl Release {
    pub fn package(&self) -> Package {
        Package::new(Ecosystem::Pypi, &self.name, Some(&self.version))
    }
}

impl Distribution {
    pub fn blob(&self) -> Blob {
        Blob { sha256: self.sha256, size: self.size }
    }

    pub fn is_wheel(&self) -> bool {
        self.name.ends_with(".whl")
    }
}
