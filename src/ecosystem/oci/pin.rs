//! What a lock holds for an image.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::digest::{Blob, Digest};
use crate::ecosystem::{Ecosystem, Finding, Package, Via};

/// BuildKit puts these in the image's own index, and gives them a `subject` too.
const BUILDKIT_ATTESTATION: &str = "application/vnd.docker.attestation.manifest.v1+json";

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
    /// Whether the registry was asked for its referrers, where the manifests would suggest otherwise. Only in locks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub referrers: Option<bool>,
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

    /// Whether it was pinned with whatever referrers it had.
    pub fn has_referrers(&self) -> bool {
        let others = self.manifests.iter().filter(|manifest| manifest.sha256 != self.sha256);
        let mut referrers = others.filter_map(|manifest| manifest.refers.as_ref());
        self.referrers.unwrap_or_else(|| referrers.any(|of| of.artifact_type.as_deref() != Some(BUILDKIT_ATTESTATION)))
    }

    pub fn set_has_referrers(&mut self, asked: bool) {
        self.referrers = None;
        self.referrers = (self.has_referrers() != asked).then_some(asked);
    }
}

impl Manifest {
    pub fn blob(&self) -> Blob {
        Blob { sha256: self.sha256, size: self.size }
    }
}
