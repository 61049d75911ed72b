//! What a lock holds for an image.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::digest::{Blob, Digest};
use crate::ecosystem::{Ecosystem, Finding, Package, Via};

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Image {
    /// `REGISTRY/REPOSITORY`. The registry is the upstream's key.
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    /// The manifest or index that the tag names. Approvals name this.
    pub sha256: Digest,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub via: Vec<Via>,
    /// That one, its descendants for the listed platforms, and any pinned referrers.
    pub manifests: Vec<Manifest>,
    /// Their configurations and layers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blobs: Vec<Blob>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub sha256: Digest,
    pub size: u64,
    pub media_type: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refers: Option<Referrer>,
}

/// What the referrers page says of a manifest that has a `subject`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Referrer {
    pub subject: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub artifact_type: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

impl Image {
    pub fn package(&self) -> Package {
        let reference = self.tag.clone().unwrap_or_else(|| self.sha256.prefixed());
        Package::new(Ecosystem::Oci, &self.name, Some(&reference))
    }
}

impl Manifest {
    pub fn blob(&self) -> Blob {
        Blob { sha256: self.sha256, size: self.size }
    }
}
